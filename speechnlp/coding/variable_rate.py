"""Variable-rate quantisation: a dead-zone uniform quantiser, range coding and rate control.

A bit reservoir controls the step size. It fills in quiet speech and drains in loud speech, and
only bits already in it are spent. Encoder and decoder charge it the ideal code length, −log₂ p, so
packet boundaries do not affect the reconstructed samples.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.running_normalisation import compute_decay_factor
from speechnlp.coding.distribution import (
    Mixture,
    code_integer,
    mixture_cdf,
    portable_exp,
    portable_log,
    update_fallback_weight,
)
from speechnlp.coding.error_statistics import MIN_STEP, SLOW_MS, ErrorStatistics, clamp
from speechnlp.coding.range_coder import RangeCoder, code_bit
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record
from speechnlp.util.checks import Array

LN_2 = 0.693147181
# Coefficients of the step-size rule in `_update_step_size`.
LOG_STEP_OFFSET, ENVELOPE_EXPONENT = 0.34, 0.27
LOG_RESERVOIR_GAIN, LINEAR_RESERVOIR_GAIN, RESERVOIR_OFFSET_SECONDS = 0.38, 0.59, 0.002
# The reservoir is measured in seconds at the target bit rate, capped at this many bits per sample.
MAX_RESERVOIR_SECONDS, MAX_RESERVOIR_BITS_PER_SAMPLE = 1.0, 1.25
# Decay of `log_envelope` per second. A full reservoir indicates that the envelope is too high.
ENVELOPE_DECAY, ENVELOPE_DECAY_WHEN_FULL = 0.4, 10.0
# Biases towards zero, in steps: of the thresholds without and with noise shaping, and of the
# reconstruction levels.
DEAD_ZONE, SHAPED_DEAD_ZONE, CENTROID_OFFSET = 0.1, 0.18, 0.05
# Errors in the dead zone are reconstructed as 0, so this fraction of the step is added to the error
# level. With noise shaping at 1 bit per sample or more, the quality is better without it.
LEVEL_BIAS_FRACTION = 0.25
HEADROOM = 2.0  # maximum of |prediction| over the peak envelope
DEFICIT_SCALE_BITS = 8  # this deficit multiplies the step by e; a large one makes every index 0
RESERVE_FRACTION = 0.15  # of the bit budget, withheld until the header and the margin are covered
RESERVE_MARGIN_BITS = 160  # covers a final deficit and the termination of the range coder
CODE_EFFICIENCY = 0.999  # ideal code length over actual code length
LEARNING_RATE, N_FEATURES = 0.01, 7  # of the logistic regression in `_code_flag`
NONZERO_FLAG, POSITIVE_FLAG, GREATER_THAN_ONE_FLAG = 0, 1, 2  # the first decisions of an index


class RateControl(Record):
    """The bit reservoir, and the other inputs of the step-size rule."""

    bits_per_sample: float
    rate: int
    bits_per_reservoir_second: float
    activity_decay: float
    dead_zone: float
    level_bias_fraction: float
    reserved_bits: float  # still to be withheld from the reservoir
    reservoir_bits: float = 0.0  # negative in a deficit
    level_bias: float = 0.0
    log_envelope: float = -14.0  # ln of the decaying peak of the error level
    activity: float = 0.0  # exponential mean of min(|index|, 2)


class VariableRateState(NamedTuple):
    """The state of the variable-rate quantiser and its context model."""

    control: RateControl
    past_indices: Array  # (3,): newest first, clamped to ±2
    features: Array  # (N_FEATURES,)
    weights: Array  # (3, N_FEATURES): one logistic regression per flag


def init_variable_rate_state(
    bits_per_sample: float, shaping: bool, rate: int, header_bytes: int
) -> VariableRateState:
    """Return the initial state. `header_bytes` are deducted from the bit budget."""
    control = RateControl(
        bits_per_sample=CODE_EFFICIENCY * bits_per_sample,
        rate=rate,
        bits_per_reservoir_second=min(bits_per_sample, MAX_RESERVOIR_BITS_PER_SAMPLE) * rate,
        activity_decay=compute_decay_factor(SLOW_MS, rate),
        dead_zone=SHAPED_DEAD_ZONE if shaping else DEAD_ZONE,
        level_bias_fraction=(
            min(max(1 - bits_per_sample, 0), LEVEL_BIAS_FRACTION)
            if shaping
            else LEVEL_BIAS_FRACTION
        ),
        reserved_bits=8 * header_bytes + RESERVE_MARGIN_BITS,
    )
    return VariableRateState(control, np.zeros(3), np.zeros(N_FEATURES), np.zeros((3, N_FEATURES)))


@inlined_kernel
def code_variable_rate_sample(
    state: VariableRateState,
    coder: RangeCoder,
    stats: ErrorStatistics,
    mixture: Mixture,
    sample: float,
    feedback: float,
    max_error: float,
) -> float:
    """Encode or decode sample + feedback, update the reservoir, and return the reconstruction.

    The noise `feedback` and the dead zone are dropped if the error could exceed `max_error`.
    Sets `stats.prediction` and `stats.step` to the values used.
    """
    control, rounding_offset = state.control, 0.5 - state.control.dead_zone
    step = stats.step = _update_step_size(control, stats)
    # With a step above the peak, a zero prediction bounds the error by |sample|. Otherwise rounding
    # can bound it by step / 2. So the error never exceeds the peak.
    stats.prediction = (
        clamp(stats.prediction, HEADROOM * stats.peak) if step < stats.global_peak else 0.0
    )
    if step + abs(feedback) > max_error:
        feedback, rounding_offset = 0.0, 0.5
    error = sample + feedback - stats.prediction
    input_index = int(min(abs(error), 2.0) / step + rounding_offset) * (1 if error > 0 else -1)
    coder.registers.probability = 1.0
    index = _code_index(state, coder, stats, mixture, input_index)
    if control.reservoir_bits < 0:  # zeros forced by a deficit must not lower the error level
        stats.slow_mean = min(stats.slow_mean / stats.slow_decay, 1.0)

    withheld_bits = min(RESERVE_FRACTION * control.bits_per_sample, control.reserved_bits)
    control.reserved_bits -= withheld_bits
    control.reservoir_bits += (
        control.bits_per_sample
        - withheld_bits
        + portable_log(max(coder.registers.probability, 1e-300)) / LN_2
    )
    control.reservoir_bits = min(
        control.reservoir_bits, MAX_RESERVOIR_SECONDS * control.bits_per_reservoir_second
    )
    history, magnitude = state.past_indices, min(abs(index), 2)
    history[0], history[1], history[2] = clamp(float(index), 2.0), history[0], history[1]
    control.activity = magnitude + control.activity_decay * (control.activity - magnitude) + 1e-30
    return stats.prediction + (index - np.sign(index) * CENTROID_OFFSET) * step


@inlined_kernel
def _update_step_size(control: RateControl, stats: ErrorStatistics) -> float:
    """Update the envelope and the level bias in `control`, and return the step size Δ.

    With error level L, its envelope T, b bits per sample, S seconds in the reservoir and a deficit
    of D bits: ln Δ = ln L + LOG_STEP_OFFSET − b·ln 2 + ENVELOPE_EXPONENT·ln(T/L)
    − LOG_RESERVOIR_GAIN·ln(S + RESERVOIR_OFFSET_SECONDS) − LINEAR_RESERVOIR_GAIN·S
    + D / DEFICIT_SCALE_BITS.
    """
    level = stats.slow_mean + control.level_bias + MIN_STEP
    log_level = portable_log(level)
    reservoir_seconds = max(control.reservoir_bits, 0.0) / control.bits_per_reservoir_second
    is_full = reservoir_seconds > 0.9 * MAX_RESERVOIR_SECONDS
    decay = ENVELOPE_DECAY_WHEN_FULL if is_full else ENVELOPE_DECAY
    control.log_envelope = max(log_level, control.log_envelope - decay / control.rate)
    log_step = (
        log_level
        + LOG_STEP_OFFSET
        - LN_2 * control.bits_per_sample
        + ENVELOPE_EXPONENT * (control.log_envelope - log_level)
    )
    log_step -= (
        LOG_RESERVOIR_GAIN * portable_log(reservoir_seconds + RESERVOIR_OFFSET_SECONDS)
        + LINEAR_RESERVOIR_GAIN * reservoir_seconds
    )
    log_step += max(-control.reservoir_bits, 0.0) / DEFICIT_SCALE_BITS
    step = min(max(portable_exp(log_step), MIN_STEP), 4.0)
    control.level_bias = control.level_bias_fraction * min(step, 2 * level)
    return step


@inlined_kernel
def _code_index(
    state: VariableRateState,
    coder: RangeCoder,
    stats: ErrorStatistics,
    mixture: Mixture,
    index: int,
) -> int:
    """Encode or decode `index` as nonzero, sign and greater-than-one flags, then its value."""
    centre, step, features = stats.prediction, stats.step, state.features
    cdf_low = mixture_cdf(mixture, centre - step / 2)
    cdf_high = mixture_cdf(mixture, centre + step / 2)
    _set_magnitude_features(state, stats)
    if not _code_flag(state, coder, NONZERO_FLAG, index != 0, 1 - cdf_high + cdf_low, 1.0):
        update_fallback_weight(mixture, centre, step, cdf_high - cdf_low)
        return 0

    # Features of the sign: the predicted slope, the relative prediction and the last three signs.
    features[1], features[5] = 0.0, clamp((centre - stats.last_sample) / (4 * step), 1.0)
    features[6] = centre / (stats.peak + MIN_STEP)
    for k in range(3):
        features[2 + k] = np.sign(state.past_indices[k])
    is_positive = _code_flag(
        state, coder, POSITIVE_FLAG, index > 0, 1 - cdf_high, 1 - cdf_high + cdf_low
    )
    sign = 1 if is_positive else -1

    cdf_edge = mixture_cdf(mixture, centre + sign * 1.5 * step)
    outer_mass, tail_mass = (1 - cdf_edge, 1 - cdf_high) if sign > 0 else (cdf_edge, cdf_low)
    _set_magnitude_features(state, stats)
    if not _code_flag(state, coder, GREATER_THAN_ONE_FLAG, abs(index) > 1, outer_mass, tail_mass):
        update_fallback_weight(mixture, centre + sign * step, step, tail_mass - outer_mass)
        return sign
    max_index = int(2 / step) + 2
    bounds, cdf_bounds = (
        ((2, max_index), (cdf_edge, 1.0)) if sign > 0 else ((-max_index, -2), (0.0, cdf_edge))
    )
    return code_integer(coder, index, mixture, centre, step, bounds, cdf_bounds)


@inlined_kernel
def _set_magnitude_features(state: VariableRateState, stats: ErrorStatistics) -> None:
    """Set features 1 to 6 for the nonzero and greater-than-one flags. Feature 1 is the bias."""
    features, activity, level = state.features, state.control.activity, stats.slow_mean + MIN_STEP
    features[1] = 1.0
    features[2] = abs(state.past_indices[0]) - activity
    features[3] = abs(state.past_indices[1]) - activity
    features[4] = activity - 0.5
    features[5] = clamp(portable_log(level / stats.step), 3.0)
    features[6] = portable_log(stats.fast_mean / level + 0.1)


@inlined_kernel
def _code_flag(
    state: VariableRateState,
    coder: RangeCoder,
    flag_index: int,
    bit: bool,
    true_mass: float,
    total_mass: float,
) -> bool:
    """Encode or decode a flag whose probability under the mixture is true_mass / total_mass.

    The mixture models unquantised speech, so online logistic regression corrects that probability:
    p = sigmoid(f₀ + w·f), where f is `state.features` and f₀ is the mixture's logit.
    """
    features, weights = state.features, state.weights[flag_index]
    prior = min(max((true_mass + 1e-12) / (total_mass + 2e-12), 1e-4), 1 - 1e-4)
    logit = features[0] = portable_log(prior / (1 - prior))
    for k in range(N_FEATURES):
        logit += weights[k] * features[k]
    probability = 1 / (1 + portable_exp(-logit))
    bit = code_bit(coder, bit, probability)
    for k in range(N_FEATURES):
        weights[k] += LEARNING_RATE * (bit - probability) * features[k]
    return bit
