"""Time-varying analysis and synthesis filters, whose state persists across filter changes."""

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.frontend.framing import count_frames
from speechnlp.jit.compiler import exact_kernel, kernel
from speechnlp.lpc.conversions import as_coefficients
from speechnlp.util.checks import Array, InputError, as_signal, check_integer


def inverse_filter(
    samples: ArrayLike,
    coefficients: ArrayLike,
    *,
    frame_length: int | None = None,
    hop_length: int | None = None,
) -> Array:
    """Compute the LPC residual e[t] = Σₖ aₖ·x[t − k], from a zero initial state.

    Each frame's filter applies to the hop at the frame's centre. The first and last filters extend
    to the ends of the signal.

    Parameters
    ----------
    samples : array_like, shape (n,)
        The signal x.
    coefficients : array_like, shape (order + 1,) or (n_frames, order + 1)
        One filter A(z), or one per frame as from `lpc_frames`.
    frame_length, hop_length : int, optional
        The framing that was passed to `lpc_frames`, in samples. Required for more than one filter.

    Returns
    -------
    ndarray, shape (n,)
        The residual.

    Raises
    ------
    InputError
        If an array is not finite, a filter lacks the leading 1, or the number of filters does not
        match the framing.

    Examples
    --------
    >>> sn.lpc.inverse_filter([4.0, 2.0, 1.0], [1, -0.5])
    array([4., 0., 0.])
    """
    padded, a, bounds = _prepare_filtering(samples, coefficients, frame_length, hop_length)
    prediction = np.empty(bounds[-1])
    predict_hops(padded, a, np.zeros(len(a)), bounds, prediction)
    return np.subtract(padded[a.shape[1] - 1 :], prediction, out=prediction)


def synthesis_filter(
    excitation: ArrayLike,
    coefficients: ArrayLike,
    *,
    frame_length: int | None = None,
    hop_length: int | None = None,
) -> Array:
    """Filter an excitation by 1/A(z), which inverts `inverse_filter` with the same arguments.

    Parameters
    ----------
    excitation : array_like, shape (n,)
        The input of the all-pole filter, such as a residual.
    coefficients : array_like, shape (order + 1,) or (n_frames, order + 1)
        One filter A(z), or one per frame as from `lpc_frames`.
    frame_length, hop_length : int, optional
        The framing that was passed to `lpc_frames`, in samples. Required for more than one filter.

    Returns
    -------
    ndarray, shape (n,)
        The synthesised signal.

    Raises
    ------
    InputError
        If an array is not finite, a filter lacks the leading 1, the number of filters does not
        match the framing, or an unstable filter makes the output overflow.

    Examples
    --------
    >>> sn.lpc.synthesis_filter([4.0, 0.0, 0.0], [1, -0.5])
    array([4., 2., 1.])
    """
    buffer, a, bounds = _prepare_filtering(excitation, coefficients, frame_length, hop_length)
    run_all_pole(buffer, a, bounds)
    if not np.isfinite(buffer).all():
        raise InputError(
            "coefficients contains an unstable filter, so the output overflowed; the poles of"
            " 1/A(z) must lie inside the unit circle"
        )
    return buffer[a.shape[1] - 1 :]


def _prepare_filtering(
    samples: ArrayLike, coefficients: ArrayLike, frame_length: int | None, hop_length: int | None
) -> tuple[Array, Array, np.ndarray]:
    """Validate the arguments, and return (padded signal, filters, bounds).

    The signal is preceded by `order` zeros. Filter i applies to samples bounds[i]:bounds[i + 1].
    """
    signal, a = as_signal(samples), np.atleast_2d(as_coefficients(coefficients))
    if a.ndim > 2:
        raise InputError(
            f"coefficients must have shape (order + 1,) or (n_frames, order + 1), not {a.shape}"
        )
    bounds = np.zeros(len(a) + 1, np.int64)
    if len(a) > 1:
        hop = check_integer("hop_length", hop_length)
        length = check_integer("frame_length", frame_length)
        n_frames = count_frames(len(signal), length, hop)
        if len(a) != n_frames:
            raise InputError(
                f"coefficients must have a row for each of the {n_frames} frames, not {len(a)}"
            )
        bounds[1:] = np.arange(1, len(bounds)) * hop + (length - hop) // 2
    bounds[-1] = len(signal)
    return np.concatenate([np.zeros(a.shape[1] - 1), signal]), a, bounds


@kernel
def predict_hops(
    padded: Array, coefficients: Array, offsets: Array, bounds: np.ndarray, prediction: Array
) -> None:
    """Write x̂[t] = mᵢ − Σₖ aᵢₖ·(x[t − k] − mᵢ) to `prediction`, for each t in hop i.

    Hop i spans bounds[i]:bounds[i + 1], mᵢ is `offsets[i]`, and `padded` is x preceded by `order`
    samples. The loop over k is unrolled by 4.
    """
    order = coefficients.shape[1] - 1
    one, two, three = np.uintp(1), np.uintp(2), np.uintp(3)
    unrolled_order = order // 4 * 4
    for i in range(len(coefficients)):
        a, bias = coefficients[i], offsets[i]
        start, stop = np.uintp(bounds[i]), np.uintp(bounds[i + 1])
        for k in range(1, order + 1):
            bias += offsets[i] * a[k]
        for t in range(start, stop):
            prediction[t] = bias
        for k in range(1, unrolled_order, 4):
            a0, a1, a2, a3 = a[k], a[k + 1], a[k + 2], a[k + 3]
            for t in range(start, stop):
                index = t + np.uintp(order - k)
                partial = a0 * padded[index] + a1 * padded[index - one]
                prediction[t] -= partial + a2 * padded[index - two] + a3 * padded[index - three]
        for k in range(unrolled_order + 1, order + 1):
            a0 = a[k]
            for t in range(start, stop):
                prediction[t] -= a0 * padded[t + np.uintp(order - k)]


@exact_kernel
def run_all_pole(buffer: Array, coefficients: Array, bounds: np.ndarray) -> None:
    """Filter `buffer[order:]` in place by 1/A(z), with `buffer[:order]` as the past outputs.

    Row i of `coefficients` applies to output samples bounds[i]:bounds[i + 1].
    """
    order = coefficients.shape[1] - 1
    for i in range(len(coefficients)):
        for t in range(bounds[i] + order, bounds[i + 1] + order):
            total = buffer[t]
            for k in range(order, 0, -1):  # newest output last: a shorter dependency chain
                total -= coefficients[i, np.uintp(k)] * buffer[np.uintp(t - k)]
            buffer[t] = total
