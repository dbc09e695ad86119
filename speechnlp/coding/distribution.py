"""The predictive distribution of the next sample, and range coding of integers under it.

The distribution is a mixture of four logistics. Three come from the predictor's correction
network, if it has one. The fourth is a fallback whose scale follows the mean absolute error, and
whose weight follows its posterior probability (online expectation-maximisation).
"""

from math import frexp

import numpy as np

from speechnlp.adaptive.online.correction_network import (
    LOG_SCALE_LIMIT,
    LOG_SCALES,
    LOGITS,
    MEANS,
    N_COMPONENTS,
)
from speechnlp.adaptive.online.pipeline import CENTRE, OUTPUTS, SCALE
from speechnlp.coding.range_coder import RangeCoder, code_bit
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record
from speechnlp.util.checks import Array

FALLBACK = N_COMPONENTS  # index of the fallback component
# Weights and scales of the first three components without a correction network. Scales are relative
# to the mean absolute error: a logistic of scale 1/(2·ln 2) = 0.72 has a mean absolute value of 1.
DEFAULT_WEIGHTS, DEFAULT_SCALES = (0.3, 0.6, 0.1), (0.5, 0.72, 1.25)
FALLBACK_SCALE = 0.72
FALLBACK_TIME_CONSTANT = 64  # of the fallback's weight, in samples
MIN_WEIGHT = 0.002  # of the fallback, and of the others together: a zero weight would stay zero
MIN_MASS = 1e-12  # added to both branches of a decision, so they are equiprobable far in a tail


class Component(Record):
    """A weighted logistic, which adds weight / (1 + exp((mean − x)/scale)) to the CDF at x."""

    weight: float
    mean: float
    scale: float


Mixture = np.ndarray  # of `Component` records, whose weights sum to 1


def init_mixture() -> Mixture:
    """Return a mixture in which only the fallback's initial weight is set."""
    mixture = np.zeros(N_COMPONENTS + 1, Component.dtype)
    mixture[FALLBACK].weight = 0.1
    return mixture


@inlined_kernel
def portable_exp(x: float) -> float:
    """Approximate eˣ, with `x` clamped to ±60, with identical rounding on every processor.

    The Taylor series of exp(x/1024) is squared ten times.
    """
    z = min(max(x, -60.0), 60.0) / 1024
    value = 1 + z * (1 + z * (1 / 2 + z * (1 / 6 + z * (1 / 24))))
    for _ in range(10):
        value *= value
    return value


@inlined_kernel
def portable_log(x: float) -> float:
    """Approximate ln x with identical rounding on every processor.

    With x = m·2ᵏ and z = (m − 0.75)/(m + 0.75), ln x = k·ln 2 + ln 0.75 + 2·artanh z.
    """
    mantissa, exponent = frexp(x)
    z = (mantissa - 0.75) / (mantissa + 0.75)
    return exponent * 0.693147181 - 0.287682072 + 2 * z * (1 + z * z * (1 / 3 + z * z / 5))


@inlined_kernel
def set_mixture_parameters(
    mixture: Mixture, next_prediction: Array, mean_abs_error: float, min_scale: float
) -> bool:
    """Set `mixture` for the next sample, and return whether a correction network supplied it.

    `next_prediction` holds the prediction at index 0, followed by the network's outputs, if any.
    `min_scale` is added to the scale of every component.
    """
    has_network = len(next_prediction) > SCALE and next_prediction[SCALE] != 0
    weight_sum = 0.0
    for k in range(N_COMPONENTS):
        weight = DEFAULT_WEIGHTS[k]
        mean = next_prediction[0]
        scale = DEFAULT_SCALES[k] * mean_abs_error
        if has_network:
            log_scale = min(
                max(next_prediction[OUTPUTS + LOG_SCALES + k], -LOG_SCALE_LIMIT), LOG_SCALE_LIMIT
            )
            weight = portable_exp(next_prediction[OUTPUTS + LOGITS + k])
            scale = abs(next_prediction[SCALE]) * portable_exp(log_scale)
            mean = (
                next_prediction[CENTRE]
                + next_prediction[SCALE] * next_prediction[OUTPUTS + MEANS + k]
            )
        mixture[k].weight, mixture[k].mean, mixture[k].scale = weight, mean, scale + min_scale
        weight_sum += weight
    for k in range(N_COMPONENTS):
        mixture[k].weight *= (1 - mixture[FALLBACK].weight) / weight_sum
    mixture[FALLBACK].mean = next_prediction[0]
    mixture[FALLBACK].scale = FALLBACK_SCALE * mean_abs_error + min_scale
    return bool(has_network)


@inlined_kernel
def compute_rms_deviation(mixture: Mixture, centre: float) -> float:
    """Return √E[(x − centre)²] for x distributed as `mixture`."""
    mean_square = 0.0
    for k in range(N_COMPONENTS + 1):  # a logistic has the variance scale²·π²/3
        scale, offset = mixture[k].scale, mixture[k].mean - centre
        mean_square += mixture[k].weight * (3.29 * scale * scale + offset * offset)
    return np.sqrt(mean_square)


@inlined_kernel
def _component_cdf(component: Component, x: float) -> float:
    return component.weight / (1 + portable_exp((component.mean - x) / component.scale))


@inlined_kernel
def mixture_cdf(mixture: Mixture, x: float) -> float:
    """Return the cumulative distribution function of `mixture` at `x`."""
    total = 0.0
    for k in range(N_COMPONENTS + 1):
        total += _component_cdf(mixture[k], x)
    return total


@inlined_kernel
def code_integer(
    coder: RangeCoder,
    value: int,
    mixture: Mixture,
    origin: float,
    step: float,
    bounds: tuple[int, int],
    cdf_bounds: tuple[float, float],
) -> int:
    """Encode or decode the integer `value`, which represents the sample origin + value·step.

    The binarisation is an exponential search outward from zero, followed by bisection.
    `bounds` is the inclusive range of `value`, and `cdf_bounds` the CDF at its outer cell edges.
    """
    (low, high), (cdf_low, cdf_high) = bounds, cdf_bounds
    stride = int(min(mixture[FALLBACK].scale / step, 2.0**30)) + 1
    split = min(max(0, low), high - 1)
    while low < high:
        cdf_split = mixture_cdf(mixture, origin + (split + 0.5) * step)
        probability = (max(cdf_split - cdf_low, 0.0) + MIN_MASS) / (
            max(cdf_high - cdf_low, 0.0) + 2 * MIN_MASS
        )
        if code_bit(coder, value <= split, min(probability, 1.0)):
            high, cdf_high = split, cdf_split
        else:
            low, cdf_low = split + 1, cdf_split
        split = (low + high) // 2
        split = min(split, low + stride - 1) if low > 0 else max(split, high - stride)
        stride = min(2 * stride, 2**40)
    update_fallback_weight(mixture, origin + low * step, step, cdf_high - cdf_low)
    return low


@inlined_kernel
def update_fallback_weight(mixture: Mixture, centre: float, step: float, cell_mass: float) -> None:
    """Move the fallback's weight towards its posterior, given the coded cell centre ± step/2.

    `cell_mass` is the probability of that cell under the whole mixture.
    """
    fallback_mass = _component_cdf(mixture[FALLBACK], centre + step / 2)
    fallback_mass -= _component_cdf(mixture[FALLBACK], centre - step / 2)
    posterior = min(max(fallback_mass, 0.0) / (max(cell_mass, 0.0) + MIN_MASS), 1.0)
    weight = (
        mixture[FALLBACK].weight + (posterior - mixture[FALLBACK].weight) / FALLBACK_TIME_CONSTANT
    )
    mixture[FALLBACK].weight = min(max(weight, MIN_WEIGHT), 1 - MIN_WEIGHT)
