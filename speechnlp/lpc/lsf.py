"""Line spectral frequencies: the angles of the roots of A(z) ± z^−(p+1)·A(1/z), in radians."""

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.jit.compiler import kernel
from speechnlp.lpc.conversions import as_finite_array, lpc_to_reflection
from speechnlp.util.checks import Array, InputError

_BISECTION_COUNT = 48
_BATCH_SIZE = 256  # roots that are bisected together


def lpc_to_lsf(coefficients: ArrayLike) -> Array:
    """Convert A(z) to line spectral frequencies (LSFs).

    Parameters
    ----------
    coefficients : array_like, shape (..., order + 1)
        The prediction-error filter A(z) = [1, a₁, …, aₚ], or a stack of them.
        Every 1/A(z) must be stable.

    Returns
    -------
    ndarray, shape (..., order)
        The LSFs in radians, ascending in (0, π).

    Raises
    ------
    InputError
        If `coefficients` is not finite or lacks the leading 1, or if a filter is unstable.

    Examples
    --------
    >>> (sn.lpc.lpc_to_lsf([1, 0, 0]) / np.pi).round(3)
    array([0.333, 0.667])
    """
    reflection = lpc_to_reflection(coefficients)
    rows = reflection.reshape(-1, reflection.shape[-1])
    if np.abs(rows).max() >= 1:
        unstable_index = (np.abs(rows) >= 1).any(axis=1).argmax()
        raise InputError(
            f"coefficients must be stable to have LSFs, but filter {unstable_index} is unstable"
        )
    roots = np.empty_like(rows)
    _bisect_roots(rows, roots)
    return 2 * np.arccos(roots / 2).reshape(reflection.shape)


@kernel
def _bisect_roots(reflection: Array, roots: Array) -> None:
    """Write y = 2·cos(ω/2) for each LSF ω to `roots` (n_frames, order), one root per SIMD lane.

    The sum and difference polynomials obey Pₘ₊₁ = y·Pₘ − (1 ± kₘ₋₁)(1 ∓ kₘ)·Pₘ₋₁, with k₀ = 1.
    This is a Sturm sequence: its sign changes count the roots above y, so bisection separates
    arbitrarily close roots.
    """
    n_frames, order = reflection.shape
    weights = np.empty((order, _BATCH_SIZE))
    root_index, y = np.empty(_BATCH_SIZE), np.empty(_BATCH_SIZE)
    sign_changes = np.empty(_BATCH_SIZE)
    current, previous = np.empty(_BATCH_SIZE), np.empty(_BATCH_SIZE)
    for batch_start in range(0, n_frames * order, _BATCH_SIZE):
        lane_count = min(_BATCH_SIZE, n_frames * order - batch_start)
        for lane in range(lane_count):
            frame, index = divmod(batch_start + lane, order)
            sign, previous_k = 1.0 - 2.0 * (index % 2), 1.0
            root_index[lane], y[lane] = index // 2, 1.0
            for m in range(order):
                weights[m, lane] = (1.0 + sign * previous_k) * (1.0 - sign * reflection[frame, m])
                previous_k = reflection[frame, m]
        step = 0.5
        for _ in range(_BISECTION_COUNT):
            for lane in range(lane_count):
                previous[lane], current[lane], sign_changes[lane] = 1.0, y[lane], 0.0
            for m in range(order):
                for lane in range(lane_count):
                    value = y[lane] * current[lane] - weights[m, lane] * previous[lane]
                    sign_changes[lane] += (value < 0) != (current[lane] < 0)
                    previous[lane], current[lane] = current[lane], value
            for lane in range(lane_count):
                y[lane] += step if sign_changes[lane] > root_index[lane] else -step
            step /= 2
        for lane in range(lane_count):
            frame, index = divmod(batch_start + lane, order)
            roots[frame, index] = y[lane]


def lsf_to_lpc(lsf: ArrayLike) -> Array:
    """Convert line spectral frequencies to A(z).

    Parameters
    ----------
    lsf : array_like, shape (..., order)
        The line spectral frequencies in radians, ascending in (0, π).

    Returns
    -------
    ndarray, shape (..., order + 1)
        The coefficients [1, a₁, …, aₚ].

    Raises
    ------
    InputError
        If `lsf` is empty, not finite, not ascending, or outside (0, π).

    Examples
    --------
    >>> sn.lpc.lsf_to_lpc([np.pi / 3]).round(3)
    array([ 1. , -0.5])
    """
    angles = as_finite_array(lsf, "lsf")
    if angles.min() <= 0 or angles.max() >= np.pi:
        raise InputError(
            f"lsf must lie in (0, π) radians; got values from {angles.min():g} to {angles.max():g}"
        )
    if (steps := np.diff(angles)).min(initial=0) < 0:
        raise InputError(f"lsf must ascend along the last axis; got a step of {steps.min():g}")
    order = angles.shape[-1]
    # Multiply the factors on the unit circle: convolving their coefficients causes cancellation.
    omega = 2 * np.pi * np.fft.rfftfreq(order + 1)
    delay, cosines = np.exp(-1j * omega), 2 * np.cos(angles)
    trivial_factors = (1, 1 - delay**2) if order % 2 else (1 + delay, 1 - delay)
    spectrum = np.zeros((*angles.shape[:-1], len(omega)), complex)
    for parity in (0, 1):
        product = np.ones(spectrum.shape)
        for index in range(parity, order, 2):
            product *= 2 * np.cos(omega) - cosines[..., index, None]
        factor_count = len(range(parity, order, 2))
        spectrum += product * (trivial_factors[parity] * delay**factor_count / 2)
    coefficients = np.fft.irfft(spectrum, order + 1)
    coefficients[..., 0] = 1
    return coefficients
