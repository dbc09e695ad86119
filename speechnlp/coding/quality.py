"""Objective quality measures of decoded speech: SNR, segmental SNR, STOI and PESQ."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
lazy import pesq as pesq_library
lazy from pystoi.stoi import DYN_RANGE as STOI_DYNAMIC_RANGE_DB
lazy from pystoi.stoi import FS as STOI_RATE
lazy from pystoi.stoi import N_FRAME as STOI_FRAME_LENGTH
lazy from pystoi.stoi import N as STOI_MIN_FRAMES
lazy from pystoi.stoi import stoi
lazy from pystoi.utils import remove_silent_frames, resample_oct

from speechnlp.evaluation.measures import compute_prediction_gain, compute_segmental_gain
from speechnlp.util.checks import Array
from speechnlp.util.decibels import MAX_GAIN_DB

PESQ_MODES = {8000: "nb", 16000: "wb"}
# The PESQ implementation handles at most 50 utterances, and STOI's memory grows with the length.
MAX_SEGMENT_SECONDS = 20
MIN_SECONDS = 0.4  # STOI correlates windows of 384 ms


def compute_snr_db(original: Array, decoded: Array) -> float:
    """Return 10·log₁₀(variance of `original` / mean square of original − decoded)."""
    return _measure_snr(compute_prediction_gain, original, decoded)


def compute_segmental_snr_db(original: Array, decoded: Array, rate: int) -> float:
    """Return the mean SNR of the 20 ms blocks within 40 dB of the loudest, each within ±200 dB."""
    return _measure_snr(
        lambda signal, noise: compute_segmental_gain(signal, noise, rate), original, decoded
    )


def has_pesq() -> bool:
    """Return whether the optional `pesq` package is installed."""
    return find_spec("pesq") is not None


def compute_stoi(original: Array, decoded: Array, rate: int) -> float | None:
    """Return the short-time objective intelligibility, or None if there is too little speech."""

    def score_segment(reference: Array, degraded: Array) -> float | None:
        if rate != STOI_RATE:  # as `stoi` would, so that each signal is resampled once
            reference = resample_oct(reference, STOI_RATE, rate)
            degraded = resample_oct(degraded, STOI_RATE, rate)
        # `stoi` warns about too few frames. `warnings.catch_warnings` cannot suppress that safely:
        # it changes the filters of all threads unless `sys.flags.context_aware_warnings` is set,
        # which is the default only in free-threaded builds.
        if _count_stoi_frames(reference) < STOI_MIN_FRAMES:
            return None
        return stoi(reference, degraded, STOI_RATE)

    return _average_over_segments(score_segment, original, decoded, rate)


def compute_pesq(original: Array, decoded: Array, rate: int) -> float | None:
    """Return narrowband PESQ at 8 kHz or wideband PESQ at 16 kHz.

    The result is None at any other `rate`, if `original` is shorter than `MIN_SECONDS`, or if PESQ
    can score no segment, as when there is no speech.
    """

    def score_segment(reference: Array, degraded: Array) -> float | None:
        try:
            return pesq_library.pesq(rate, reference, degraded, PESQ_MODES[rate])
        except pesq_library.PesqError, ValueError:  # ValueError if `degraded` is all zeros
            return None

    if rate not in PESQ_MODES:
        return None
    return _average_over_segments(score_segment, original, decoded, rate)


def _count_stoi_frames(reference: Array) -> int:
    """Return the number of STFT frames that `stoi` analyses in `reference`, at `STOI_RATE`."""
    hop_length = STOI_FRAME_LENGTH // 2
    speech, _ = remove_silent_frames(
        reference, reference, STOI_DYNAMIC_RANGE_DB, STOI_FRAME_LENGTH, hop_length
    )
    return len(range(0, len(speech) - STOI_FRAME_LENGTH, hop_length))


def _measure_snr(
    measure: Callable[[Array, Array], float], original: Array, decoded: Array
) -> float:
    """Return measure(original, noise); `MAX_GAIN_DB` without noise, else 0 for a constant input."""
    noise = original - decoded
    if not noise.any():
        return MAX_GAIN_DB
    return measure(original, noise) if np.ptp(original) else 0.0


def _average_over_segments(
    score_segment: Callable[[Array, Array], float | None],
    original: Array,
    decoded: Array,
    rate: int,
) -> float | None:
    """Return the mean score of equal segments of at most `MAX_SEGMENT_SECONDS`.

    Constant segments and scores of None are skipped. The result is None if no score remains.
    """
    if len(original) < MIN_SECONDS * rate:
        return None
    segment_count = -(-len(original) // (MAX_SEGMENT_SECONDS * rate))
    segments = zip(
        np.array_split(original, segment_count), np.array_split(decoded, segment_count), strict=True
    )
    scores = [
        score_segment(reference, degraded) for reference, degraded in segments if np.ptp(reference)
    ]
    valid_scores = [score for score in scores if score is not None]
    return float(np.mean(valid_scores)) if valid_scores else None
