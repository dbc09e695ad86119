"""Correlation, the inner loop of LPC analysis. Indices are unsigned, so that loops vectorise."""

import numpy as np

from speechnlp.jit.compiler import kernel
from speechnlp.util.checks import Array

Vector4 = tuple[float, float, float, float]


@kernel
def correlate(signal: Array, start: int, stop: int, sums: Array) -> None:
    """Add Σ signal[t]·signal[t − k] over start ≤ t < stop to `sums[k]`, for every lag k.

    `start` must be at least len(sums) − 1.
    """
    first_lag = 0
    while len(sums) - first_lag > 2 and stop - start > 3:
        _correlate_16_lags(signal, start, stop, first_lag, sums)
        first_lag += 16
    for k in range(first_lag, len(sums)):
        total = 0.0
        for t in range(np.uintp(start), np.uintp(stop)):
            total += signal[t] * signal[t - np.uintp(k)]
        sums[k] += total


@kernel
def _correlate_16_lags(signal: Array, start: int, stop: int, first_lag: int, sums: Array) -> None:
    """Compute `correlate` for up to 16 lags from `first_lag`.

    Memory loads are the bottleneck, so the loop is register-blocked: 4 consecutive samples times
    4 samples at a stride of 4 give 16 products from 8 loads.
    """
    max_lag = len(sums) - 1
    lag0 = np.uintp(first_lag)
    lag1 = np.uintp(min(first_lag + 4, max_lag))
    lag2 = np.uintp(min(first_lag + 8, max_lag))
    lag3 = np.uintp(min(first_lag + 12, max_lag))
    sums0 = sums1 = sums2 = sums3 = (0.0, 0.0, 0.0, 0.0)
    for t in range(np.uintp(start), np.uintp(stop - 3)):
        block = signal[t], signal[t + np.uintp(1)], signal[t + np.uintp(2)], signal[t + np.uintp(3)]
        sums0 = _add_scaled(sums0, block, signal[t - lag0])
        sums1 = _add_scaled(sums1, block, signal[t - lag1])
        sums2 = _add_scaled(sums2, block, signal[t - lag2])
        sums3 = _add_scaled(sums3, block, signal[t - lag3])
    totals = sums0 + sums1 + sums2 + sums3
    for k in range(first_lag, min(first_lag + 16, len(sums))):
        total = totals[k - first_lag]
        for edge in range(3):  # the products that the blocked loop omits at either end
            index = np.uintp(start + edge if edge < k % 4 else stop - 3 + edge)
            total += signal[index] * signal[index - np.uintp(k)]
        sums[k] += total


@kernel
def _add_scaled(sums: Vector4, values: Vector4, factor: float) -> Vector4:
    """Return sums + factor·values."""
    return (
        sums[0] + factor * values[0],
        sums[1] + factor * values[1],
        sums[2] + factor * values[2],
        sums[3] + factor * values[3],
    )
