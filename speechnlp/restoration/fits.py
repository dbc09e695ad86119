"""Time-varying LPC models for restoration, by the autocorrelation method, and FIR kernels."""

import numpy as np

from speechnlp.jit.compiler import kernel
from speechnlp.lpc.autocorrelation import autocorrelate_frames, solve_yule_walker
from speechnlp.util.checks import Array

# White-noise correction, relative to a frame's power. It regularises band-limited frames.
NOISE_FLOOR = 1e-7


def fit_filters(frames: Array, order: int) -> tuple[Array, Array]:
    """Return A(z) (n, order + 1) and the relative residual energy (n,) of `frames` (n, length)."""
    frame_length = frames.shape[1]
    starts = np.arange(len(frames)) * frame_length
    return _fit_shared_filters(frames.reshape(1, -1), starts, frame_length, order)


def fit_hop_filters(signals: Array, order: int, frame_length: int, hop_length: int) -> Array:
    """Return A(z) (n_hops, order + 1), each fitted on the frame that is centred on its hop.

    `signals` (n_versions, n) holds versions of one signal, which share the filters.
    """
    padded = np.pad(signals, ((0, 0), ((frame_length - hop_length) // 2, frame_length)))
    starts = np.arange(0, signals.shape[1], hop_length)
    return _fit_shared_filters(padded, starts, frame_length, order)[0]


def _fit_shared_filters(
    signals: Array, starts: np.ndarray, frame_length: int, order: int
) -> tuple[Array, Array]:
    """Like `fit_filters`, for the Hann-windowed frames at `starts`, pooled over all `signals`."""
    window = np.hanning(frame_length + 2)[1:-1]
    r = np.zeros((order + 1, len(starts)))
    for signal in signals:
        r += autocorrelate_frames(signal, starts, window, order, remove_mean=False)[0]
    r[0] = r[0] * (1 + NOISE_FLOOR) + np.finfo(float).tiny
    filters, energies = solve_yule_walker(r)
    return filters, energies / r[0]


@kernel
def compute_residual(signal: Array, filters: Array, hop_length: int) -> Array:
    """Return the residual of `signal`, where hop i is filtered by the A(z) in `filters[i]`."""
    order = filters.shape[1] - 1
    residual, padded = np.empty(len(signal)), np.zeros(order + len(signal))
    for t in range(len(signal)):
        padded[order + t] = signal[t]
    for i in range(len(filters)):
        output = residual[i * hop_length : i * hop_length + hop_length]
        errors = cross_correlate(filters[i, ::-1].copy(), padded[i * hop_length :], len(output))
        for t in range(len(output)):
            output[t] = errors[t]
    return residual


@kernel
def cross_correlate(taps: Array, signal: Array, length: int) -> Array:
    """Return Σₖ taps[k]·signal[t + k] for 0 ≤ t < `length`."""
    output, remainder = np.zeros(length), len(taps) % 4
    for index in range(np.uintp(remainder)):
        tap = taps[index]
        for t in range(np.uintp(length)):
            output[t] += tap * signal[t + index]
    one, two, three = np.uintp(1), np.uintp(2), np.uintp(3)
    for block in range(len(taps) // 4):  # unrolled: 4 taps per pass over the output
        k = np.uintp(remainder + 4 * block)
        a0, a1, a2, a3 = taps[k], taps[k + one], taps[k + two], taps[k + three]
        for t in range(np.uintp(length)):
            i = t + k
            output[t] += (
                a0 * signal[i]
                + a1 * signal[i + one]
                + a2 * signal[i + two]
                + a3 * signal[i + three]
            )
    return output


@kernel
def dot(first: Array, second: Array) -> float:
    """Return the inner product over the length of `first`."""
    total = 0.0
    for t in range(len(first)):
        total += first[t] * second[t]
    return total
