"""Speech activity: which samples are scored, and the energy-based train/test split.

Constant padding, interior digital silence and a predictor's warm-up are excluded from scoring.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.audio.digital_silence import find_interior_silences, remove_silence
from speechnlp.util.checks import Array, InputError
from speechnlp.util.decibels import ratio_to_db

UNSCORED_SAMPLE_COUNT = 32  # the first samples of a signal have no context to be predicted from
WARM_UP_SECONDS = 0.03  # a causal predictor needs one training frame, which is 25.6 ms for `lpc`
BLOCK_SECONDS = 0.02
ACTIVITY_THRESHOLD_DB = 16.0  # below the active speech level, as in ITU-T P.56
ACTIVITY_TRANSITION_DB = 8.0  # width of the soft threshold
MIN_ACTIVITY_DETECTION_SECONDS = 0.15  # a shorter span is assumed to contain no pause


class CompactedSignal(NamedTuple):
    """A signal without its interior digital silences."""

    samples: Array
    silences: np.ndarray  # (n, 2): start and stop of each removed run, in the original signal
    valid_slice: slice  # of `samples`, without the constant padding at either end


def compact_signal(samples: Array, rate: int) -> CompactedSignal:
    """Remove the interior digital silences of `samples`, and locate its constant padding."""
    silences = find_interior_silences(samples, rate)
    compacted = remove_silence(samples, silences)
    return CompactedSignal(compacted, silences, find_unpadded_slice(compacted))


def extract_nonsilent(samples: Array, rate: int, selection: slice) -> Array:
    """Return `samples[selection]` without the signal's padding and without digital silence."""
    span = get_scoring_slice(selection, find_unpadded_slice(samples))
    return compact_signal(samples[span], rate).samples


def get_warm_up_length(rate: int) -> int:
    """Return the number of samples that a causal predictor reads before scoring starts."""
    return max(round(WARM_UP_SECONDS * rate), 2)


def find_unpadded_slice(samples: Array) -> slice:
    """Return the slice that excludes a run of two or more equal samples at either end.

    For a constant signal, it is the whole signal.
    """
    leading, trailing = (int((x != x[0]).argmax()) for x in (samples, samples[::-1]))
    return slice(leading * (leading > 1), len(samples) - trailing * (trailing > 1))


def trim_constant_end(frame: Array, left_context: int) -> Array:
    """Remove trailing constant padding, which a model would fit as perfectly predictable signal.

    Padding of up to `UNSCORED_SAMPLE_COUNT` samples is retained, and so are the first
    `left_context + UNSCORED_SAMPLE_COUNT` samples of `frame`.
    """
    stop = find_unpadded_slice(frame).stop
    if len(frame) - stop <= UNSCORED_SAMPLE_COUNT:
        return frame
    return frame[: max(stop, left_context + UNSCORED_SAMPLE_COUNT)]


def get_scoring_slice(selection: slice, valid_slice: slice, warm_up_length: int = 0) -> slice:
    """Intersect `selection` with `valid_slice`, less the latter's first `warm_up_length` samples.

    Raise `InputError` if the slices are disjoint, or if fewer than 2 samples follow the warm-up.
    """
    start = max(selection.start, valid_slice.start)
    stop = min(selection.stop, valid_slice.stop)
    if start >= stop:
        raise InputError(
            "the selected samples are silent or constant, so there is nothing to predict"
        )
    if valid_slice.start + warm_up_length >= stop - 1:
        raise InputError(
            f"{stop - start} samples are too few: scoring needs at least 2 samples after the"
            f" signal's first {warm_up_length}, which serve only as context"
        )
    return slice(max(start, valid_slice.start + warm_up_length), stop)


def get_block_length(rate: int) -> int:
    """Return the length of a 20 ms block in samples, at least 2."""
    return max(2, round(BLOCK_SECONDS * rate))


def compute_block_powers(samples: Array, rate: int) -> Array:
    """Return the variance of each complete 20 ms block. A shorter signal is one block."""
    length = min(get_block_length(rate), len(samples))
    blocks = samples[: len(samples) // length * length].reshape(-1, length)
    # In batches, since `var` allocates a temporary of the size of its input.
    return np.concatenate([blocks[i : i + 512].var(axis=1) for i in range(0, len(blocks), 512)])


def split_train_test(
    samples: Array, rate: int, span: slice, training_fraction: float
) -> tuple[slice, slice]:
    """Return adjacent (training, test) slices that divide the active speech in `span`.

    The training slice holds `training_fraction` of the active duration, as measured on 20 ms
    blocks. Leading and trailing pauses are excluded. A span of at most 0.15 s is split by length.
    """
    block_length = get_block_length(rate)
    n_samples = span.stop - span.start
    if n_samples <= MIN_ACTIVITY_DETECTION_SECONDS * rate or n_samples < 2 * block_length:
        boundary = span.start + round(training_fraction * n_samples)
        return slice(span.start, boundary), slice(boundary, span.stop)
    powers = compute_block_powers(samples[span], rate)
    # The amplitude-weighted median of the block powers is robust to pauses and to a loud click.
    sorted_powers = np.sort(powers)
    cumulative_rms = np.cumsum(np.sqrt(sorted_powers))
    active_level = sorted_powers[np.searchsorted(cumulative_rms, cumulative_rms[-1] / 2)]
    # A soft threshold, so that a small change in one block cannot make the boundary jump.
    activity = np.clip(
        (ratio_to_db(powers, active_level) + ACTIVITY_THRESHOLD_DB) / ACTIVITY_TRANSITION_DB + 0.5,
        0,
        1,
    )
    edges = span.start + np.append(np.arange(len(powers)) * block_length, n_samples)
    active_counts = np.append(0, np.cumsum(activity * np.diff(edges)))
    start, stop = edges[np.flatnonzero(activity >= 0.5)[[0, -1]] + [0, 1]].tolist()
    boundary = round(np.interp(training_fraction * active_counts[-1], active_counts, edges))
    boundary = min(max(boundary, start + 1), stop - 2)
    return slice(start, boundary), slice(boundary, stop)
