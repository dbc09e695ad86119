"""Interpolation of short runs, from the weighted residuals of two time-varying LPC models.

Each residual is divided by its local level, so that a pitch pulse may keep a large one. That makes
the unknown samples Gaussian, with a banded precision matrix. Each round solves for them, and
refits the models on random draws, since the posterior mean is smoother than speech.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.lapack import dtbtrs
from scipy.ndimage import uniform_filter1d
from scipy.special import erfcx

from speechnlp.jit.compiler import kernel
from speechnlp.restoration.fits import compute_residual, fit_hop_filters
from speechnlp.util.checks import Array
from speechnlp.util.intervals import intervals_to_mask, merge_intervals


class Model(NamedTuple):
    """The order, framing and relative weight of a time-varying LPC model."""

    order_ms: float
    frame_ms: float
    hop_ms: float
    weight: float


class Schedule(NamedTuple):
    """Two models, and the numbers of rounds: with the first, with both, and finally averaged."""

    formant_model: Model
    harmonic_model: Model
    formant_rounds: int
    full_rounds: int
    averaged_rounds: int


# Tuned on LibriSpeech's training speakers.
_MODELS = Model(1.5, 20, 10, 0.5), Model(16, 88, 32, 0.5)
CLICK_SCHEDULE = Schedule(*_MODELS, 0, 5, 3)
LIGHT_SCHEDULE = Schedule(*_MODELS, 1, 8, 4)
# Above this rate a click spans so many samples that its initial estimate is poor.
HIGH_RATE = 24_000
HIGH_RATE_CLICK_SCHEDULE = Schedule(*_MODELS, 4, 5, 4)
HEAVY_SCHEDULE = Schedule(Model(1.2, 16, 8, 0.5), Model(12, 80, 32, 0.6), 4, 4, 3)
HEAVY_FRACTION = 0.2  # of unknown samples; the cost of a full round grows with its square
MAX_ORDER = 256
CONTEXT_SECONDS = 0.05  # on each side of a run
# The local residual power is a weighted sum of its averages over a pitch pulse and a pitch period.
PULSE_MS = 0.44
PERIOD_MS = 10
PERIOD_WEIGHT = 0.05
MOMENTUM = 0.3  # the draws anticipate this fraction of the last update, which speeds convergence
DRAW_COUNT = 12  # posterior draws that estimate the variances
FITTED_DRAW_COUNT = 2  # of those, the draws that the models are refitted on


def interpolate_short_runs(
    estimate: Array, rate: int, unknown: np.ndarray, polarity: np.ndarray, bounds: Array
) -> Array:
    """Return the posterior mean of `estimate[unknown]`, for a signal that peaks at about 1.

    `unknown` holds ascending indices, and `polarity` and `bounds` have one element for each. Where
    `polarity` is 1 or −1, the sample is constrained to lie above or below its bound.
    """
    context = round(CONTEXT_SECONDS * rate)
    spans = merge_intervals(np.column_stack([unknown, unknown + 1]), 2 * context)
    spans = (spans + np.array([-context, context])).clip(0, len(estimate))
    is_near = intervals_to_mask(spans, len(estimate))
    signal = estimate[is_near]
    unknown = is_near.cumsum()[unknown] - 1
    schedule = HEAVY_SCHEDULE if len(unknown) > HEAVY_FRACTION * len(signal) else LIGHT_SCHEDULE
    if not polarity.any():
        schedule = HIGH_RATE_CLICK_SCHEDULE if rate > HIGH_RATE else CLICK_SCHEDULE
    rounds = [[schedule.formant_model._replace(weight=1)]] * schedule.formant_rounds
    rounds += [[schedule.formant_model, schedule.harmonic_model]] * schedule.full_rounds
    rng = np.random.default_rng(0)
    draws = signal[None]
    estimates = []
    factors = _BoundFactors(polarity, bounds)
    for models in rounds:
        precision, gradient = _build_normal_equations(signal, draws, rate, unknown, models)
        previous = signal[unknown]
        precision[:, 0] += factors.precision
        cholesky = cholesky_banded(precision.T, overwrite_ab=True, lower=True, check_finite=False)
        right_hand_side = factors.shift - factors.precision * previous - gradient
        mean = previous + cho_solve_banded((cholesky, True), right_hand_side, check_finite=False)
        noise = rng.standard_normal((DRAW_COUNT, len(unknown))).T
        deviations = dtbtrs(cholesky, noise, uplo="L", trans="T")[0].T
        factors.update(mean, np.mean(deviations**2, axis=0))
        signal[unknown] = np.where(polarity * (mean - bounds) < 0, bounds, mean)
        estimates.append(signal[unknown])
        draws = np.tile(signal, (FITTED_DRAW_COUNT, 1))
        draws[:, unknown] += deviations[:FITTED_DRAW_COUNT]
        if len(estimates) > 1:
            draws[:, unknown] += MOMENTUM * (estimates[-1] - estimates[-2])
    return np.mean(estimates[-schedule.averaged_rounds :], axis=0)


class _BoundFactors:
    """Expectation propagation: a Gaussian factor approximates each bound on a sample.

    It gives the mean beyond the bound, where constrained least squares would stay at the bound.
    See Minka, "Expectation Propagation for Approximate Bayesian Inference".
    """

    def __init__(self, polarity: Array, bounds: Array) -> None:
        self.polarity, self.bounds = polarity, bounds
        self.precision, self.shift = np.zeros((2, len(bounds)))  # the shift is precision · mean

    def update(self, mean: Array, variance: Array) -> None:
        """Match the truncated Gaussian's moments, given the posterior `mean` and `variance`."""
        total = np.maximum(1 / variance, self.precision / 0.9)  # the variance is only an estimate
        cavity_variance = 1 / (total - self.precision)
        cavity_mean = cavity_variance * (mean * total - self.shift)
        deviation = np.sqrt(cavity_variance)
        z = np.clip(self.polarity * (cavity_mean - self.bounds) / deviation, -30, 30)
        hazard = np.abs(self.polarity) * np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
        truncated_mean = cavity_mean + self.polarity * deviation * hazard
        truncated_variance = cavity_variance * np.clip(1 - hazard * (hazard + z), 1e-3, 1)
        self.precision = 1 / truncated_variance - 1 / cavity_variance
        self.shift = truncated_mean / truncated_variance - cavity_mean / cavity_variance


def _build_normal_equations(
    signal: Array, draws: Array, rate: int, unknown: np.ndarray, models: Sequence[Model]
) -> tuple[Array, Array]:
    """Return the precision matrix and the gradient with respect to `signal[unknown]`.

    The matrix is banded, with element (i, i + j) at [i, j]. The `models` and the local residual
    power are estimated from `draws` (n_draws, len(signal)).
    """

    def to_samples(milliseconds: float) -> int:
        return max(1, round(milliseconds * rate / 1000))

    def smooth_power(power: Array, milliseconds: float) -> Array:
        width = to_samples(milliseconds) | 1
        return np.maximum(uniform_filter1d(uniform_filter1d(power, width), width), 1e-12)

    orders = [min(to_samples(model.order_ms), MAX_ORDER) for model in models]
    widths = np.searchsorted(unknown, unknown + max(orders), "right") - np.arange(len(unknown))
    precision, gradient = np.zeros((len(unknown), widths.max())), np.zeros(len(unknown))
    for model, order in zip(models, orders, strict=True):
        hop = to_samples(model.hop_ms)
        filters = fit_hop_filters(draws, order, to_samples(model.frame_ms), hop)
        power = np.mean([compute_residual(draw, filters, hop) ** 2 for draw in draws], axis=0)
        level = smooth_power(power, PULSE_MS) + PERIOD_WEIGHT * smooth_power(power, PERIOD_MS)
        residual = compute_residual(signal, filters, hop)
        weights = np.sqrt(model.weight / level)
        _accumulate_residuals(precision, gradient, unknown, filters, hop, residual, weights)
    return precision, gradient


@kernel
def _accumulate_residuals(
    precision: Array,
    gradient: Array,
    unknown: np.ndarray,
    filters: Array,
    hop: int,
    residual: Array,
    weights: Array,
) -> None:
    """Add JᵀJ to the banded `precision`, and Jᵀe to `gradient`.

    e is `weights`·`residual`, and J is its Jacobian with respect to the `unknown` samples.
    """
    order, block_length = filters.shape[1] - 1, 48
    padded = np.zeros(order + 1 + 2 * block_length)  # one filter, reversed, between zeros
    first, last, filter_index = 0, 0, -1
    for start in range(0, len(residual), block_length):
        stop = min(start + block_length, len(residual))
        while first < len(unknown) and unknown[first] < start - order:
            first += 1
        while last < len(unknown) and unknown[last] < stop:
            last += 1
        if first == last:
            continue
        jacobian = np.empty((stop - start, last - first))
        local_unknown, local_gradient = unknown[first:last], gradient[first:last]
        for t in range(start, stop):
            if t // hop != filter_index:
                filter_index = t // hop
                for k in range(order + 1):
                    padded[block_length + order - k] = filters[filter_index, k]
            row, weight = jacobian[t - start], weights[t]
            for i in range(len(local_unknown)):
                row[i] = weight * padded[np.uintp(block_length + order - t + local_unknown[i])]
            for i in range(len(local_unknown)):
                local_gradient[i] += weight * residual[t] * row[i]
        products = jacobian.T @ jacobian
        for i in range(last - first):
            band, upper_row = precision[first + i], products[i, i:]
            for j in range(min(len(band), len(upper_row))):
                band[j] += upper_row[j]
