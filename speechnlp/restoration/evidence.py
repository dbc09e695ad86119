"""Local hypothesis tests: is an interval consistent with a model of the adjacent samples?

An autoregressive (AR) model is fitted to the samples on both sides, by Burg's method. The test
statistics are in standard deviations under that model.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from speechnlp.jit.compiler import kernel
from speechnlp.lpc.solvers import solve_burg
from speechnlp.restoration.fits import dot
from speechnlp.util.checks import Array

ORDER_SECONDS = 0.001
MIN_ORDER = 10
MAX_ORDER = 24
SIDE_SECONDS = 0.012  # of training samples on each side
MAX_INTERPOLATED_SECONDS = 0.02
MIN_JUMP = 15  # standard deviations, at the edge of a run that overwrote the signal
STEADY_SECONDS = 0.02  # of each of two adjacent frames
TONE_CHANGE = 6e-4  # of `measure_spectral_change`; under 0.1 % of loud speech changes less
ALIASED_TONE_CHANGE = 0.01  # the spectrum of a sampled square or sawtooth wave fluctuates
SQUARE_WAVE_SECONDS = 0.016


class Evidence(NamedTuple):
    """Test statistics, one element per interval. The first three are (model − sample) / σ."""

    entry: Array  # forward prediction of the first sample
    exit: Array  # backward prediction of the last sample
    excess: Array  # least-squares interpolation, averaged over the interval; 0 if it is too long
    deviation: Array  # the model's error standard deviation, in the signal's units


def measure_evidence(samples: Array, rate: int, intervals: np.ndarray, steps: Array) -> Evidence:
    """Compute the test statistics for `intervals` (n, 2) of `samples`, at about unit RMS.

    `steps` (n,) is the quantiser step at each interval, which sets a floor on the error variance.
    """
    order = min(max(round(ORDER_SECONDS * rate), MIN_ORDER), MAX_ORDER)
    side_length = max(round(SIDE_SECONDS * rate), 4 * order)
    max_length = round(MAX_INTERPOLATED_SECONDS * rate)
    return Evidence(*_test_intervals(samples, intervals, steps, order, side_length, max_length))


@kernel
def _test_intervals(
    samples: Array,
    intervals: np.ndarray,
    steps: Array,
    order: int,
    side_length: int,
    max_length: int,
) -> Array:
    """Return the fields of `Evidence` as (4, n); zeros within `order` samples of either end."""
    statistics = np.zeros((4, len(intervals)))
    for i in range(len(intervals)):
        start, stop = intervals[i, 0], intervals[i, 1]
        if start < order or stop > len(samples) - order:
            continue
        before = samples[max(start - side_length, 0) : start]
        after = samples[stop : stop + side_length]
        a, variance = fit_both_sides(before, after, order)
        variance += steps[i] ** 2 / 4 + 1e-12
        forward = backward = 0.0
        for k in range(order + 1):
            forward -= a[k] * samples[start - k]
            backward -= a[k] * samples[stop - 1 + k]
        statistics[0, i], statistics[1, i] = forward / variance**0.5, backward / variance**0.5
        statistics[3, i] = variance**0.5
        if stop - start <= max_length:
            change, variance_factor = _interpolate(samples[start - order : stop + order], a)
            statistics[2, i] = change / np.sqrt(variance_factor * variance + steps[i] ** 2)
    return statistics


@kernel
def fit_both_sides(before: Array, after: Array, order: int) -> tuple[Array, float]:
    """Return the A(z) that Burg's method fits to both segments jointly, and its error variance."""
    middle = order + len(before)
    buffer, a = np.zeros(middle + order + len(after)), np.zeros(order + 1)
    for t in range(len(before)):
        buffer[order + t] = before[t]
    for t in range(len(after)):
        buffer[middle + order + t] = after[t]
    a[0] = 1.0
    energy = solve_burg(buffer, np.array([0, middle, len(buffer)]), a, np.empty(len(buffer)))
    return a, energy / (len(before) + len(after))


@kernel
def _interpolate(window: Array, a: Array) -> tuple[float, float]:
    """Interpolate all but the `order` samples at each end, by Janssen's normal equations B·d = −g.

    Return the mean change, and its variance for a unit error variance. With B = L·Lᵀ, these are
    (L⁻¹·1)ᵀ(−L⁻¹·g) / n and |L⁻¹·1|² / n².
    """
    order = len(a) - 1
    length = len(window) - 2 * order
    b = autocorrelate_filter(a)
    factor = np.zeros((length, order + 1))  # banded: factor[i, d] = L[i, i − d]
    solved = np.zeros((2, length))  # L⁻¹·1 and −L⁻¹·g
    change = variance = 0.0
    for i in range(length):
        width, ones, gradient = min(i, order), 1.0, 0.0
        for lag in range(-order, order + 1):
            gradient -= b[abs(lag)] * window[order + i + lag]
        for d in range(width, -1, -1):
            total = b[d]
            for k in range(d + 1, width + 1):
                total -= factor[i, k] * factor[i - d, k - d]
            factor[i, d] = total / factor[i - d, 0] if d else np.sqrt(max(total, 1e-12))
        for d in range(1, width + 1):
            ones -= factor[i, d] * solved[0, i - d]
            gradient -= factor[i, d] * solved[1, i - d]
        solved[0, i], solved[1, i] = ones / factor[i, 0], gradient / factor[i, 0]
        change += solved[0, i] * solved[1, i]
        variance += solved[0, i] ** 2
    return change / length, variance / length**2


@kernel
def autocorrelate_filter(a: Array) -> Array:
    """Return Σₖ a[k]·a[k + lag] for each lag from 0 to the order."""
    return np.array([dot(a[lag:], a) for lag in range(len(a))])


def measure_spectral_change(samples: Array, rate: int, intervals: np.ndarray) -> Array:
    """Return (n, 2): the spectral flux just before, and just after, each of `intervals` (n, 2).

    The flux is the squared difference between the magnitude spectra of two adjacent frames, over
    their energy. The peaks, edges and pauses of a beep resemble damage, but its flux is lower than
    that of speech.
    """
    length = round(STEADY_SECONDS * rate)
    window, changes = np.hanning(length), []
    for batch in np.array_split(intervals, 1 + len(intervals) // 256):
        indices = (batch - [2 * length, 0])[..., None] + np.arange(2 * length)
        frames = samples.take(indices, mode="clip").reshape(len(batch), 2, 2, length)
        spectra = np.abs(fft.rfft((frames - frames.mean(axis=3, keepdims=True)) * window))
        difference = (np.diff(spectra, axis=2) ** 2).sum(axis=(2, 3))
        changes.append((difference + 1e-20) / ((spectra**2).sum(axis=(2, 3)) + 1e-20))
    return np.concatenate(changes)


def is_in_square_wave(samples: Array, rate: int, intervals: np.ndarray) -> np.ndarray:
    """Return whether the signal alternates between two values on either side of each interval."""
    length, results = round(SQUARE_WAVE_SECONDS * rate), []
    for batch in np.array_split(intervals, 1 + len(intervals) // 1024):
        centres = batch.sum(axis=1) // 2
        indices = (centres[:, None] + [-length, 0])[..., None] + np.arange(length)
        sides = samples.take(indices, mode="clip")
        low, high = sides.min(axis=2, keepdims=True), sides.max(axis=2, keepdims=True)
        is_high, is_low = sides > high - (high - low) / 8, sides < low + (high - low) / 8
        is_balanced = np.minimum(is_high.mean(axis=2), is_low.mean(axis=2)) > 0.3
        has_periods = np.count_nonzero(np.diff([is_high, is_low]), axis=3).min(axis=0) >= 2
        is_two_level = (is_high | is_low).mean(axis=2) > 0.95
        results.append((is_balanced & has_periods & is_two_level).any(axis=1))
    return np.concatenate(results)
