"""Integer wraparound: samples that overflowed, and reappear at the opposite end of the range.

A wrapped sample is off by one period, which is twice full scale. A beam search finds the offsets
that minimise the LPC residual, alternating with refits of the model on the result.
"""

from math import frexp

import numpy as np
from scipy.ndimage import maximum_filter1d

from speechnlp.jit.compiler import kernel
from speechnlp.restoration.evidence import (
    ALIASED_TONE_CHANGE,
    is_in_square_wave,
    measure_spectral_change,
)
from speechnlp.restoration.fits import compute_residual, fit_hop_filters
from speechnlp.util.checks import Array
from speechnlp.util.decibels import ratio_to_db
from speechnlp.util.intervals import mask_to_intervals, merge_intervals

MIN_JUMP = 1.3  # relative to full scale
MIN_PEAK = 0.7  # relative to full scale
ORDER = 16
FRAME_SECONDS = 0.04
HOP_SECONDS = 0.008
MARGIN_SECONDS = 0.02
BEAM_WIDTH = 6
MAX_ROUNDS = 10
AMPLITUDE_PENALTY = 1e-3  # on squared samples, so that no path keeps an offset
MIN_GAIN_DB = 5  # reduction of the residual energy, in the best segment
MIN_TONE_GAIN_DB = 15  # the same, in each segment that is a steady tone
MIN_FILLED_RANGE = 0.9  # of full scale
MAX_JUMP_FRACTION = 0.1  # of the samples; full-scale noise has more
MAX_WRAPPED_FRACTION = 0.3  # of a segment; unwrapping a square wave would make it constant


def unwrap_samples(samples: Array, rate: int) -> Array:
    """Return `samples` with any wraparound undone; the same array if there is none.

    Full scale is the smallest power of two that contains the samples. They are taken to be unsigned
    if none is negative.
    """
    mantissa, exponent = frexp(max(samples.max(), -samples.min()))
    is_unsigned = bool(samples.min() >= 0)
    full_scale = 2.0 ** (exponent - (mantissa == 0.5) - is_unsigned)
    jumps = np.abs(np.diff(samples)) > MIN_JUMP * full_scale
    # After a change of gain, the period is no longer a power of two.
    if 0.5 < mantissa < MIN_FILLED_RANGE or not 0 < jumps.mean() < MAX_JUMP_FRACTION:
        return samples
    signal = samples / full_scale - is_unsigned
    # An overflow either wraps or saturates. Wrapped samples do not collect at full scale.
    if np.count_nonzero(np.abs(signal) > 0.9999) > 3 + np.count_nonzero(jumps) / 20:
        return samples
    margin = round(MARGIN_SECONDS * rate)
    unwrapped = samples.copy()
    best_gain_db = 0.0
    is_loud = np.abs(signal) > MIN_PEAK
    is_loud[1:] |= jumps
    for start, stop in merge_intervals(mask_to_intervals(is_loud), 2 * margin).tolist():
        span = slice(max(start - margin, 0), stop + margin)
        result, gain_db = _unwrap_segment(signal[span], rate)
        offsets = 2 * np.rint((result - signal[span]) / 2)
        if gain_db <= 0 or np.mean(offsets != 0) > MAX_WRAPPED_FRACTION:
            continue
        # The edges of square and sawtooth waves shrink when they are unwrapped, but they remain.
        runs = mask_to_intervals(offsets != 0) + span.start
        if is_in_square_wave(signal, rate, runs).any():
            continue
        spectral_change = np.median(measure_spectral_change(signal, rate, runs).min(axis=1))
        is_tone = spectral_change < ALIASED_TONE_CHANGE
        if not is_tone or gain_db > MIN_TONE_GAIN_DB:
            unwrapped[span] += offsets * full_scale
            best_gain_db = max(best_gain_db, gain_db)
    return unwrapped if best_gain_db > MIN_GAIN_DB else samples


def _unwrap_segment(segment: Array, rate: int) -> tuple[Array, float]:
    """Return the unwrapped `segment`, and the residual's reduction near the changes, in dB."""
    length = max(round(FRAME_SECONDS * rate), 4 * ORDER)
    hop = round(HOP_SECONDS * rate)
    estimate, energies = segment, []
    for _ in range(MAX_ROUNDS):
        filters = fit_hop_filters(estimate[None], ORDER, length, hop)
        energies.append(compute_residual(estimate, filters, hop) ** 2)
        previous, estimate = estimate, _search_offsets(segment, filters, hop)
        if np.array_equal(previous, estimate):
            break
    is_near = maximum_filter1d(previous != segment, 2 * ORDER + 1)
    if not is_near.any():
        return previous, 0.0
    return previous, float(ratio_to_db(energies[0][is_near].sum(), energies[-1][is_near].sum()))


@kernel
def _search_offsets(segment: Array, filters: Array, hop: int) -> Array:
    """Return `segment` plus the offsets (−2, 0 or 2) with the smallest residual, by beam search."""
    length, order = len(segment), filters.shape[1] - 1
    values, parents = np.zeros((length, BEAM_WIDTH)), np.zeros((length, BEAM_WIDTH), np.int64)
    history, previous = np.zeros((BEAM_WIDTH, order)), np.zeros((BEAM_WIDTH, order))
    costs, candidates = np.full(BEAM_WIDTH, np.inf), np.empty(3 * BEAM_WIDTH)
    costs[0] = 0.0
    for t in range(length):
        a = filters[t // hop]
        previous, history = history, previous
        for path in range(BEAM_WIDTH):
            error = segment[t]
            for k in range(order):
                error += a[k + 1] * previous[path, k]
            for choice in range(3):
                offset = 2.0 * (choice - 1)
                penalty = AMPLITUDE_PENALTY * (segment[t] + offset) ** 2
                candidates[3 * path + choice] = costs[path] + (error + offset) ** 2 + penalty
        for path in range(BEAM_WIDTH):
            best = candidates.argmin()
            costs[path], candidates[best] = candidates[best], np.inf
            parents[t, path] = best // 3
            history[path, 0] = values[t, path] = segment[t] + 2.0 * (best % 3 - 1)
            for k in range(1, order):
                history[path, k] = previous[best // 3, k - 1]
    result, path = np.empty(length), 0
    for t in range(length - 1, -1, -1):
        result[t], path = values[t, path], parents[t, path]
    return result
