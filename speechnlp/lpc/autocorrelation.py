"""The autocorrelation method of linear prediction, in two steps.

`autocorrelate_frames` windows and autocorrelates the frames, and `solve_yule_walker` fits A(z).
A caller may modify the autocorrelation in between, for example by a lag window.
"""

import numpy as np

from speechnlp.jit.compiler import kernel
from speechnlp.lpc.correlation import correlate
from speechnlp.lpc.solvers import solve_levinson
from speechnlp.util.checks import Array


@kernel
def apply_window(frame: Array, window: Array, remove_mean: bool, windowed: Array) -> float:
    """Write (`frame` − m)·`window` to `windowed`, and return m: the frame's mean, or 0."""
    length, mean = len(window), 0.0
    if remove_mean:
        for t in range(length):
            mean += frame[t] - frame[0]  # exact for a constant frame
        mean = frame[0] + mean / length
    for t in range(length):
        windowed[t] = (frame[t] - mean) * window[t]
    return mean


@kernel
def autocorrelate_frames(
    signal: Array, starts: np.ndarray, window: Array, order: int, remove_mean: bool
) -> tuple[Array, Array]:
    """Return the autocorrelations (order + 1, n_frames) and the subtracted means (n_frames,).

    Frame i is `signal[starts[i]:starts[i] + len(window)]`, which must lie inside the signal.
    """
    r, means = np.empty((order + 1, len(starts))), np.empty(len(starts))
    buffer, sums = np.zeros(order + len(window)), np.zeros(order + 1)
    windowed = buffer[order:]
    for i in range(len(starts)):
        means[i] = apply_window(signal[starts[i] :], window, remove_mean, windowed)
        correlate(buffer, order, len(buffer), sums)
        for k in range(order + 1):
            r[k, i], sums[k] = sums[k], 0.0
    return r, means


@kernel
def solve_yule_walker(r: Array) -> tuple[Array, Array]:
    """Return A(z) (n, order + 1) and the residual energies (n,) for `r` (order + 1, n)."""
    lag_count, n = r.shape
    a, energies = np.empty((lag_count, n)), np.empty(n)
    solve_levinson(r, a, energies, np.empty((2, n)))
    coefficients = np.empty((n, lag_count))
    for i in range(n):
        for k in range(lag_count):
            coefficients[i, k] = a[k, i]
    return coefficients, energies
