"""Conversions between LPC coefficients, reflection coefficients and the LPC cepstrum."""

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.jit.compiler import kernel
from speechnlp.util.checks import MAX_CONTEXT, Array, InputError, as_signal, check_integer


def as_finite_array(values: ArrayLike, name: str) -> Array:
    """Return `values` as finite float64 with at least one axis. Error messages cite `name`."""
    array = np.atleast_1d(values)
    return as_signal(array.ravel(), name).reshape(array.shape)


def as_coefficients(coefficients: ArrayLike) -> Array:
    """Validate and return the coefficients of A(z), of shape (..., order + 1)."""
    a = as_finite_array(coefficients, "coefficients")
    requirement = "coefficients must be those of A(z), [1, a1, ..., ap] along the last axis"
    if a.shape[-1] < 2:
        raise InputError(f"{requirement} with p >= 1; got shape {a.shape}")
    if (is_not_monic := a[..., 0] != 1).any():
        raise InputError(f"{requirement}; got a leading {a[is_not_monic][0, 0]}")
    return a


def lpc_to_reflection(coefficients: ArrayLike) -> Array:
    """Convert A(z) to reflection coefficients by the step-down recursion.

    The filter 1/A(z) is stable if and only if every |kₘ| < 1.

    Parameters
    ----------
    coefficients : array_like, shape (..., order + 1)
        The prediction-error filter A(z) = [1, a₁, …, aₚ], or a stack of them.

    Returns
    -------
    ndarray, shape (..., order)
        k₁ … kₚ, with the sign convention kₚ = aₚ.

    Raises
    ------
    InputError
        If `coefficients` is not finite or lacks the leading 1, or if kₘ = ±1 for some m > 1.

    Examples
    --------
    >>> sn.lpc.lpc_to_reflection([1, -0.75, 0.5])
    array([-0.5,  0.5])
    """
    a = as_coefficients(coefficients)
    reflection = a[..., 1:].copy()
    _step_down(reflection.reshape(-1, a.shape[-1] - 1))
    if not np.isfinite(reflection).all():
        raise InputError(
            "coefficients must have no reflection coefficient of ±1, which leaves those of lower"
            " order undefined"
        )
    return reflection


@kernel
def _step_down(coefficients: Array) -> None:
    """Replace each row a₁ … aₚ of `coefficients` by k₁ … kₚ, in place.

    For m from p down to 2: kₘ = aₘ, and aᵢ ← (aᵢ − kₘ·aₘ₋ᵢ) / (1 − kₘ²) for i < m.
    """
    for a in coefficients:
        for m in range(len(a) - 1, 0, -1):
            k = a[m]
            scale = 1.0 / ((1.0 - k) * (1.0 + k))
            for i in range((m + 1) // 2):
                mirror = np.uintp(m - 1 - i)
                a[i], a[mirror] = (a[i] - k * a[mirror]) * scale, (a[mirror] - k * a[i]) * scale


def reflection_to_lpc(reflection: ArrayLike) -> Array:
    """Convert reflection coefficients to A(z) by the step-up recursion.

    For m from 1 to p: aᵢ ← aᵢ + kₘ·aₘ₋ᵢ for 1 ≤ i ≤ m.

    Parameters
    ----------
    reflection : array_like, shape (..., order)
        k₁ … kₚ, with the sign convention kₚ = aₚ.

    Returns
    -------
    ndarray, shape (..., order + 1)
        The coefficients [1, a₁, …, aₚ].

    Raises
    ------
    InputError
        If `reflection` is empty or not finite.

    Examples
    --------
    >>> sn.lpc.reflection_to_lpc([-0.5, 0.5])
    array([ 1.  , -0.75,  0.5 ])
    """
    k = np.moveaxis(as_finite_array(reflection, "reflection"), -1, 0)
    a = _make_unit_polynomials(len(k), k.shape[1:])
    for m in range(1, len(a)):
        a[1 : m + 1] += k[m - 1] * a[m - 1 :: -1]
    return _move_lag_axis_last(a)


def lpc_to_cepstrum(coefficients: ArrayLike, n_terms: int | None = None) -> Array:
    """Convert A(z) to the cepstrum of 1/A(z).

    n·cₙ = −n·aₙ − Σₖ (n − k)·cₙ₋ₖ·aₖ over 0 < k < n, where aₖ = 0 beyond the order.

    Parameters
    ----------
    coefficients : array_like, shape (..., order + 1)
        The prediction-error filter A(z) = [1, a₁, …, aₚ], or a stack of them.
    n_terms : int, optional
        The number of cepstral coefficients, from 1 to 8192. The default is the order.

    Returns
    -------
    ndarray, shape (..., n_terms)
        c₁ … cₙ, without the gain term c₀.

    Raises
    ------
    InputError
        If `coefficients` is not finite or lacks the leading 1, or if `n_terms` is out of range.

    Examples
    --------
    >>> sn.lpc.lpc_to_cepstrum([1, -0.5], 2)
    array([0.5  , 0.125])
    """
    a = np.moveaxis(as_coefficients(coefficients), -1, 0).copy()
    order = len(a) - 1
    n_terms = order if n_terms is None else check_integer("n_terms", n_terms, 1, MAX_CONTEXT)
    weighted = np.zeros((n_terms + 1, *a.shape[1:]))  # n·cₙ
    for n in range(1, n_terms + 1):
        max_lag = min(n, order)
        weighted[n] = -_sum_products_over_lags(a[1 : max_lag + 1], weighted[n - max_lag : n][::-1])
        if n <= order:
            weighted[n] -= n * a[n]
    return _move_lag_axis_last(weighted[1:]) / np.arange(1, n_terms + 1)


def cepstrum_to_lpc(cepstrum: ArrayLike, order: int | None = None) -> Array:
    """Convert the cepstrum of 1/A(z) to A(z).

    n·aₙ = −Σₖ k·cₖ·aₙ₋ₖ over 1 ≤ k ≤ n.

    Parameters
    ----------
    cepstrum : array_like, shape (..., n_terms)
        c₁ … cₙ, without the gain term c₀.
    order : int, optional
        The order of A(z), from 1 to `n_terms`, which is the default.

    Returns
    -------
    ndarray, shape (..., order + 1)
        The coefficients [1, a₁, …, aₚ].

    Raises
    ------
    InputError
        If `cepstrum` is empty or not finite, or if `order` is out of range.

    Examples
    --------
    >>> sn.lpc.cepstrum_to_lpc([0.5, 0.125], 1)
    array([ 1. , -0.5])
    """
    c = as_finite_array(cepstrum, "cepstrum")
    order = c.shape[-1] if order is None else check_integer("order", order, 1, c.shape[-1])
    weighted = np.moveaxis(c[..., :order] * np.arange(1, order + 1), -1, 0).copy()
    a = _make_unit_polynomials(order, c.shape[:-1])
    for n in range(1, order + 1):
        a[n] = -_sum_products_over_lags(weighted[:n], a[n - 1 :: -1]) / n
    return _move_lag_axis_last(a)


def _make_unit_polynomials(order: int, shape: tuple[int, ...]) -> Array:
    """Return A(z) = 1 for a stack of models, of shape (order + 1, *shape).

    The recursions keep the lag on the first axis, so that each step is vectorised over the models.
    """
    a = np.zeros((order + 1, *shape))
    a[0] = 1
    return a


def _sum_products_over_lags(left: Array, right: Array) -> Array:
    return np.einsum("i...,i...->...", left, right)


def _move_lag_axis_last(values: Array) -> Array:
    return np.moveaxis(values, 0, -1).copy()
