"""The spectral envelope and the formants of an all-pole model."""

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.jit.compiler import kernel
from speechnlp.lpc.conversions import as_coefficients
from speechnlp.util.checks import (
    MAX_ORDER,
    Array,
    InputError,
    check_integer,
    check_number,
    check_rate,
)
from speechnlp.util.decibels import MAX_GAIN_DB

_BAND_EDGE_MARGIN_HZ = 50  # poles this close to 0 Hz or Nyquist model spectral tilt, not formants
_MAX_ITERATIONS = 300
_STEP_TOLERANCE = 1e-7  # relative; convergence is cubic, so the next step is below rounding error


def spectral_envelope(
    coefficients: ArrayLike, rate: int, *, error_power: ArrayLike = 1.0, n_fft: int = 512
) -> tuple[Array, Array]:
    """Evaluate the power spectrum `error_power` / |A(e^jω)|² of an all-pole model.

    Parameters
    ----------
    coefficients : array_like, shape (..., order + 1)
        The prediction-error filter A(z) = [1, a₁, …, aₚ], or a stack of them.
    rate : int
        The sample rate in hertz.
    error_power : float or array_like of shape (...)
        The variance of the excitation: one value, or one per model.
    n_fft : int
        The FFT length, at least order + 1.

    Returns
    -------
    frequencies : ndarray, shape (n_fft // 2 + 1,)
        The bin frequencies in hertz.
    power : ndarray, shape (..., n_fft // 2 + 1)
        The power at each frequency, on a linear scale.

    Raises
    ------
    InputError
        If `coefficients` is not finite or lacks the leading 1, `error_power` is negative or has
        another shape, or `rate` or `n_fft` is out of range.

    Examples
    --------
    >>> sn.lpc.spectral_envelope([1, -0.5], 8000, n_fft=2)[1].round(2)
    array([4.  , 0.44])
    """
    a = as_coefficients(coefficients)
    check_integer("n_fft", n_fft, a.shape[-1])
    power = np.asarray(error_power, dtype=np.float64)
    if power.shape not in ((), a.shape[:-1]):
        raise InputError(
            f"error_power must be a scalar or have shape {a.shape[:-1]}, not {power.shape}"
        )
    if (power < 0).any():
        raise InputError(f"error_power must be at least 0, not {power.min():g}")
    response = np.maximum(np.abs(np.fft.rfft(a, n_fft)) ** 2, 10 ** (-MAX_GAIN_DB / 10))
    frequencies = np.arange(n_fft // 2 + 1, dtype=np.float64) * check_rate(rate) / n_fft
    return frequencies, power[..., None] / response


def formants(
    coefficients: ArrayLike, rate: int, *, max_bandwidth: float | None = None
) -> tuple[Array, Array]:
    """Compute the frequencies and bandwidths of the complex pole pairs of 1/A(z).

    A pole z has the frequency arg(z)·rate / 2π and the bandwidth |ln |z||·rate / π. Poles within
    50 Hz of 0 Hz or of the Nyquist frequency are excluded. To analyse a recording, use
    `track_formants`.

    Parameters
    ----------
    coefficients : array_like, shape (..., order + 1)
        The prediction-error filter A(z) = [1, a₁, …, aₚ], or a stack of them.
    rate : int
        The sample rate in hertz.
    max_bandwidth : float, optional
        Exclude poles with a larger bandwidth, in hertz.

    Returns
    -------
    frequencies, bandwidths : ndarray, shape (..., order // 2)
        In hertz, by ascending frequency, padded with NaN.

    Raises
    ------
    InputError
        If `coefficients` is not finite or lacks the leading 1, the order exceeds 512, or `rate` or
        `max_bandwidth` is out of range.

    Examples
    --------
    >>> sn.lpc.formants([1, 0, 0.81], 8000)[0].round()
    array([2000.])
    """
    a, rate = as_coefficients(coefficients), check_rate(rate)
    order = check_integer("order", a.shape[-1] - 1, 1, MAX_ORDER)
    poles = _find_poles(a.reshape(-1, order + 1)).reshape(*a.shape[:-1], order)
    frequencies = np.angle(poles) * rate / (2 * np.pi)
    with np.errstate(divide="ignore"):
        bandwidths = np.abs(np.log(np.abs(poles))) * rate / np.pi
    is_formant = frequencies > _BAND_EDGE_MARGIN_HZ
    is_formant &= frequencies < rate / 2 - _BAND_EDGE_MARGIN_HZ
    if max_bandwidth is not None:
        is_formant &= bandwidths <= check_number(
            "max_bandwidth", max_bandwidth, 0, exclude_low=True
        )
    stacked = np.where(is_formant, [frequencies, bandwidths], np.nan)
    by_frequency = np.take_along_axis(stacked, np.argsort(stacked[:1])[..., : order // 2], axis=-1)
    return by_frequency[0], by_frequency[1]


@kernel
def _find_poles(coefficients: Array) -> np.ndarray:
    """Return the roots (n_models, order) of each row's polynomial P, by the Aberth-Ehrlich method.

    The update is zᵢ ← zᵢ − P / (P′ − P·Σₖ 1/(zᵢ − zₖ)) over k ≠ i. Repeated roots converge slowly.
    """
    poles = np.zeros((len(coefficients), coefficients.shape[1] - 1), np.complex128)
    for row, a in enumerate(coefficients):
        n = len(a) - 1
        while n and a[n] == 0:  # poles at the origin
            n -= 1
        z = poles[row]
        for i in range(n):
            z[i] = abs(a[n]) ** (1 / n) * np.exp(1j * (2 * np.pi * i + 1) / n)
        for _ in range(_MAX_ITERATIONS):
            has_converged = True
            for i in range(n):
                value, derivative, repulsion = 1.0 + 0j, 0j, 0j
                for k in range(n):
                    derivative, value = derivative * z[i] + value, value * z[i] + a[k + 1]
                    repulsion += _invert(z[i] - z[k])
                step = value * _invert(derivative - value * repulsion)
                z[i] -= step
                squared_tolerance = _STEP_TOLERANCE**2 * _compute_squared_magnitude(z[i])
                has_converged &= _compute_squared_magnitude(step) <= squared_tolerance
            if has_converged:
                break
    return poles


@kernel
def _compute_squared_magnitude(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@kernel
def _invert(z: complex) -> complex:
    """Return 1/z, or 0 for z = 0."""
    scale = 1.0 / max(_compute_squared_magnitude(z), 1e-300)
    return complex(z.real * scale, -z.imag * scale)
