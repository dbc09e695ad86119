"""Dropout detection: constant runs that are improbable given the adjacent samples.

A noise gate or a speech synthesiser also outputs zeros, but only next to the quietest parts of the
remaining signal, whereas packet loss is independent of the level.
"""

import numpy as np

from speechnlp.restoration.evidence import (
    MIN_JUMP,
    TONE_CHANGE,
    is_in_square_wave,
    measure_evidence,
    measure_spectral_change,
)
from speechnlp.util.checks import Array
from speechnlp.util.intervals import find_flat_intervals, get_lengths, intervals_to_mask

MIN_SECONDS = 0.0005  # of a constant run
MIN_SAMPLES = 4
SIDE_SECONDS = 0.004  # of context on each side of a run
MIN_SURPRISAL_NATS = 25
MIN_LEVEL = 0.01  # of the quieter side, relative to the recording's RMS
PAUSE_SECONDS = 0.11  # a longer run shows that the recording has digital pauses
# A run's rank is the fraction of the intact frames that are quieter than its quieter side. A gate
# is assumed if the median rank is low, or if there are pauses and the 80th percentile is low.
GATE_MEDIAN_RANK = 0.2
GATE_UPPER_RANK = 0.4
MIN_GATE_RUNS = 4  # fewer are listed as suspected, and not dismissed
MIN_RANK_IN_GATE = 0.6
MIN_EDGE_IN_GATE = 3.0  # standard deviations


def detect_dropouts(
    samples: Array, rate: int, excluded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the confirmed and the suspected intervals (n, 2) of `samples`, which have unit RMS.

    Padding at either end and runs within the mask `excluded` are ignored. An interval omits the
    first sample of a held value, which is intact.
    """
    side_length = max(round(SIDE_SECONDS * rate), 8)
    flat = find_flat_intervals(samples)
    flat = flat[get_lengths(flat) >= max(MIN_SECONDS * rate, MIN_SAMPLES)]
    runs = flat[(flat[:, 0] >= side_length) & (flat[:, 1] <= len(samples) - side_length)]
    runs = runs[~(excluded[runs[:, 0] + 1] & excluded[runs[:, 1] - 1])]
    if not len(runs):
        return runs, runs
    has_pauses = get_lengths(runs).max() > PAUSE_SECONDS * rate
    levels, roughness = _measure_sides(samples, runs, side_length)
    values = np.unique(samples)
    spacing = np.diff(values, prepend=-np.inf, append=np.inf)
    value_indices = values.searchsorted(samples[runs[:, 0]])
    steps = np.minimum(spacing[value_indices], spacing[value_indices + 1])
    # An intact sample equals its predecessor with a probability of about 2·step / roughness.
    surprisal = (get_lengths(runs) - 1) * np.log(np.maximum(roughness / steps / 2, 1))
    # A rare amplitude overestimates the step, so a large jump at both edges counts too.
    jumps = np.abs(samples[runs] - samples[runs - 1]).min(axis=1)
    is_improbable = (surprisal > MIN_SURPRISAL_NATS) | (jumps > np.maximum(1, MIN_JUMP * steps))
    runs, levels, steps = (array[is_improbable] for array in (runs, levels, steps))
    if not len(runs):
        return runs, runs

    ranks = _rank_levels(samples, flat, side_length, levels)
    is_tone = measure_spectral_change(samples, rate, runs).min(axis=1) < TONE_CHANGE
    is_tone |= is_in_square_wave(samples, rate, runs)
    median_rank, upper_rank = np.quantile(ranks * ~is_tone, [0.5, 0.8])
    is_gated = median_rank < GATE_MEDIAN_RANK or (has_pauses and upper_rank < GATE_UPPER_RANK)
    is_confirmed = (levels > MIN_LEVEL) & ~is_tone
    is_listed = np.ones(len(runs), bool)
    evidence = measure_evidence(samples, rate, runs, steps)
    edges = np.minimum(np.abs(evidence.entry), np.abs(evidence.exit))
    if is_gated:
        is_confirmed &= (ranks > MIN_RANK_IN_GATE) & (edges > MIN_EDGE_IN_GATE)
        if has_pauses and median_rank < GATE_MEDIAN_RANK and len(runs) >= MIN_GATE_RUNS:
            is_listed = ranks > GATE_UPPER_RANK
    # A gate outputs the signal's mean, so a jump to and from a distant value is a dropout.
    is_distant = np.abs(samples[runs[:, 0]] - samples.mean()) > 1
    is_confirmed |= is_distant & ~is_tone & (edges > MIN_JUMP)
    runs[:, 0] += (samples[runs[:, 0]] != 0) & (np.abs(evidence.entry) < MIN_JUMP)  # a held value
    return runs[is_confirmed], runs[is_listed & ~is_confirmed]


def _measure_sides(samples: Array, runs: np.ndarray, side_length: int) -> Array:
    """Return (2, n): the standard deviation and the mean |second difference| beside `runs` (n, 2).

    Each is the minimum over the `side_length` samples before the run and those after it.
    """
    measures = []
    for batch in np.array_split(runs, 1 + len(runs) // 4096):
        sides = samples[(batch - [side_length, 0])[..., None] + np.arange(side_length)]
        measures.append([sides.std(axis=2), np.abs(np.diff(sides, 2)).mean(axis=2)])
    return np.concatenate(measures, axis=1).min(axis=2)


def _rank_levels(samples: Array, flat: np.ndarray, frame_length: int, levels: Array) -> Array:
    """Return the fraction of the frames outside `flat` that are quieter than each of `levels`."""
    intact = samples[~intervals_to_mask(flat, len(samples))]
    frames = intact[: len(intact) // frame_length * frame_length].reshape(-1, frame_length)
    return np.sort(frames.std(axis=1)).searchsorted(levels) / max(len(frames), 1)
