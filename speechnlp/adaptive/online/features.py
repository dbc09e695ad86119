"""The input features of the correction network.

Every feature is a ratio, and so invariant to the signal level. Signed features are multiplied by
the sign of the error skewness, which makes them invariant to the polarity too.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.online.kernel_regression import LOOKAHEAD, MIN_LAG, TINY, round_up_to_lanes
from speechnlp.adaptive.rls_ensemble import N_ORDERS, RLSEnsembles
from speechnlp.adaptive.running_normalisation import compute_decay_factor, get_samples_per_ms
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Float32, Record
from speechnlp.jit.simd import (
    LANES,
    Float32Array,
    broadcast,
    clear,
    load,
    make_aligned_float32,
    maximum,
    minimum,
    push_sample,
    reduce_sum,
    sqrt,
    store,
)

# The pretrained weights depend on these features, so retrain them after any change.
# Time constants of the error powers, the signal powers and the skewness:
ERROR_POWER_MS = (0.25, 0.6, 1.5, 15, 50, 300)
SIGNAL_POWER_MS, SKEWNESS_MS = (2, 20), 1500
# A long NLMS filter on the errors models echoes. Tuned on LibriSpeech's training speakers.
NLMS_TAPS, NLMS_STEP_SIZE = 256, 0.01
MAX_SKEWNESS_ERROR = 4.0  # in standard deviations: the cube of one click must not flip the sign
MAX_FEATURE = 1e4  # before compression; bounds the sums in the network
# The slow powers would need seconds to follow a level drop, and give wrong features meanwhile. They
# are reset when the error power over 300 ms exceeds that over 15 ms by this ratio. That costs
# 0.001 dB on LibriSpeech's training speakers, whose pauses seldom reach it.
LEVEL_DROP_RATIO = 1e4

N_POWERS = len(ERROR_POWER_MS + SIGNAL_POWER_MS)
# Indices into `FeatureState.powers`.
FAST_POWER, SLOW_POWER = ERROR_POWER_MS.index(15), ERROR_POWER_MS.index(300)
SIGNAL_POWER = N_POWERS - 1


class FeatureLayout(NamedTuple):
    """The layout of the feature vector: each group of features in order, with its length.

    e is the combiner's error, and σ its running standard deviation. x is the signal, and s is its
    RMS over 20 ms plus σ. The period is the best lag of the first kernel.
    """

    levels: int = N_POWERS  # √(RMS / σ) of e over ERROR_POWER_MS, and of x over SIGNAL_POWER_MS
    period_level: int = 1  # √(RMS / σ) of the 16 errors that end about one period ago
    relative_distances: int = 2  # the fourth root of that of the first two kernels
    period: int = 1  # in tens of milliseconds
    period_fraction: int = 1  # the period in samples minus the nearest integer
    lag_difference: int = 1  # between the first two kernels, in milliseconds, at most 1
    skewness: int = 1  # |mean of (e / σ)³|
    period_error: int = 1  # √(|e| / σ), one period before the next sample
    filter_errors: int = LANES  # error sums of 16 filters of the first expert, relative to one
    errors: int = LANES  # the latest e / σ
    samples: int = LANES  # the latest x / s
    period_errors: int = LANES  # e / σ around one period ago
    estimate_errors: int = LANES  # (estimate of the first kernel − x) / √(σ·s)
    two_period_errors: int = 7  # e / σ around two periods ago
    second_lag_errors: int = 7  # e / σ around the best lag of the second kernel
    prediction: int = 1  # the combiner's prediction / s
    nlms_prediction: int = 1  # the NLMS prediction of e / σ
    experts: int = LANES  # per expert: (prediction of 16 filters − that of the combiner) / σ


OFFSETS = FeatureLayout(
    *accumulate(FeatureLayout()[:-1], initial=0)
)  # the start index of each group


class FeatureScalars(Record):
    """The scalar settings and state of the feature extractor."""

    max_lag: int  # in samples
    samples_per_ms: float
    skewness_decay: Float32
    skewness: float = 0.0
    polarity: float = 0.0  # the sign of `skewness`
    nlms_prediction: float = 0.0


class FeatureState(NamedTuple):
    """The feature vector, and the history that it is computed from."""

    values: Float32Array  # in the layout of `FeatureLayout`
    errors: Float32Array  # of the combiner, newest first
    nlms_taps: Float32Array  # (NLMS_TAPS,)
    powers: Float32Array  # (LANES,): mean squares of the errors, then of the signal
    power_decays: Float32Array  # (N_POWERS,)
    scalars: FeatureScalars


def count_features(n_experts: int) -> int:
    """Return the length of the feature vector for `n_experts` experts."""
    return OFFSETS.experts + LANES * n_experts


def init_feature_state(rate: int, n_experts: int, n_lags: int) -> FeatureState:
    """Return the state before the first sample. `n_lags` covers the first two kernels."""
    max_lag = MIN_LAG + n_lags
    decays = [compute_decay_factor(ms, rate) for ms in ERROR_POWER_MS + SIGNAL_POWER_MS]
    return FeatureState(
        values=make_aligned_float32(count_features(n_experts)),
        errors=make_aligned_float32(round_up_to_lanes(max(2 * max_lag + LANES, NLMS_TAPS))),
        nlms_taps=make_aligned_float32(NLMS_TAPS),
        powers=make_aligned_float32(LANES),
        power_decays=np.array(decays, np.float32),
        scalars=FeatureScalars(
            max_lag=max_lag,
            samples_per_ms=get_samples_per_ms(rate),
            skewness_decay=compute_decay_factor(SKEWNESS_MS, rate),
        ),
    )


@inlined_kernel
def reset_feature_statistics(state: FeatureState) -> None:
    """Clear the history after a change of scale. The NLMS taps are scale-invariant, and remain."""
    clear(state.errors)
    clear(state.powers)
    state.scalars.skewness = state.scalars.nlms_prediction = 0.0


@inlined_kernel
def track_level_drop(state: FeatureState) -> float:
    """After a level drop, reset the slow error powers and return fast / slow power; else 1."""
    powers = state.powers
    fast_power, slow_power = powers[FAST_POWER], powers[SLOW_POWER]
    if not slow_power > LEVEL_DROP_RATIO * fast_power:
        return 1.0
    for i in range(FAST_POWER, SLOW_POWER + 1):
        powers[i] = fast_power
    return fast_power / slow_power


@inlined_kernel
def update_features(
    state: FeatureState,
    error: float,
    deviation: float,
    prediction: float,
    history: Float32Array,
    estimates: Float32Array,
    kernels: np.ndarray,
    experts: RLSEnsembles,
) -> None:
    """Compute `state.values` for the next sample. All arguments are normalised.

    `error` is the combiner's last error, `deviation` is σ, and `prediction` is its next output.
    `history` holds the past samples, newest first, and `estimates` the outputs of the `kernels`.
    The factors 2, 4 and 8 below scale up features that are typically small.
    """
    values, errors, taps, powers, decays, scalars = state
    nlms_error = error - scalars.nlms_prediction
    scalars.nlms_prediction = _update_nlms(errors, taps, nlms_error, error, deviation)
    for i in range(N_POWERS):
        square = error * error if i < len(ERROR_POWER_MS) else history[0] * history[0]
        powers[i] = square + decays[i] * (powers[i] - square) + TINY
    z = min(max(error / deviation, -MAX_SKEWNESS_ERROR), MAX_SKEWNESS_ERROR)
    decay = scalars.skewness_decay
    scalars.skewness = decay * scalars.skewness + (1 - decay) * z * z * z
    scalars.polarity = polarity = -1.0 if scalars.skewness < 0 else 1.0
    signal_level = np.sqrt(powers[SIGNAL_POWER]) + deviation
    error_scale, signal_scale = polarity / deviation, polarity / signal_level
    lag = min(max(kernels[0].best_lag, MIN_LAG), scalars.max_lag)
    period = int(lag + 0.5)
    second_lag = min(max(int(kernels[1].best_lag + 0.5), MIN_LAG), scalars.max_lag)

    # This writes LANES values; the scalar features below overwrite the last eight.
    store(values, OFFSETS.levels, sqrt(sqrt(load(powers, 0)) / deviation))
    delayed = load(errors, period + 1)
    delayed_rms = np.sqrt(reduce_sum(delayed * delayed) / LANES)
    values[OFFSETS.period_level] = np.sqrt(delayed_rms / deviation)
    values[OFFSETS.relative_distances] = np.sqrt(np.sqrt(kernels[0].relative_distance))
    values[OFFSETS.relative_distances + 1] = np.sqrt(np.sqrt(kernels[1].relative_distance))
    values[OFFSETS.period] = lag / (10 * scalars.samples_per_ms)
    values[OFFSETS.period_fraction] = lag - period
    values[OFFSETS.lag_difference] = min(abs(period - second_lag) / scalars.samples_per_ms, 1)
    values[OFFSETS.skewness] = abs(scalars.skewness)
    values[OFFSETS.period_error] = np.sqrt(abs(errors[period - 1]) / deviation)

    store(values, OFFSETS.errors, load(errors, 0) * error_scale)
    store(values, OFFSETS.samples, load(history, 0) * signal_scale)
    store(values, OFFSETS.period_errors, load(errors, period - LANES // 2) * error_scale)
    estimate_scale = polarity / np.sqrt(deviation * signal_level)
    for i in range(LANES):
        reference = prediction if i <= LOOKAHEAD else history[i - LOOKAHEAD - 1]
        values[OFFSETS.estimate_errors + i] = (estimates[i] - reference) * estimate_scale
    for i in range(7):  # centred on errors[lag − 1], which lies one lag before the next sample
        values[OFFSETS.two_period_errors + i] = errors[int(2 * lag + 0.5) - 4 + i] * error_scale
        values[OFFSETS.second_lag_errors + i] = errors[second_lag - 4 + i] * error_scale
    values[OFFSETS.prediction] = prediction * signal_scale
    values[OFFSETS.nlms_prediction] = 8 * scalars.nlms_prediction * error_scale

    # The 16 filters are four forgetting factors of each order. The reference has the full order.
    reference_error = experts.errors[0, N_ORDERS - 1, LANES // 2] + TINY
    for order_index in range(N_ORDERS):
        for i in range(4):
            index, lane = 4 * order_index + i, 1 + 4 * i + order_index % 2
            error_ratio = experts.errors[0, order_index, lane] / reference_error
            values[OFFSETS.filter_errors + index] = 4 * (error_ratio - 1)
            for expert in range(len(experts.sizes)):
                difference = experts.predictions[expert, order_index, lane] - prediction
                values[OFFSETS.experts + LANES * expert + index] = 2 * difference * error_scale

    for start in range(0, len(values), LANES):  # v ← v / √(1 + |v|) compresses large values
        clamped = minimum(maximum(load(values, start), -MAX_FEATURE), MAX_FEATURE)
        store(values, start, clamped / sqrt(1 + maximum(clamped, 0 - clamped)))


@inlined_kernel
def _update_nlms(
    errors: Float32Array, taps: Float32Array, nlms_error: float, error: float, deviation: float
) -> float:
    """Adapt `taps`, push `error` onto `errors`, and return the prediction of the next error.

    w ← w + 2μ·nlms_error·e / (‖e‖² + NLMS_TAPS·deviation²), where e is the vector of past errors.
    """
    energy, prediction = broadcast(deviation * deviation * NLMS_TAPS / LANES), broadcast(0)
    for start in range(0, NLMS_TAPS, LANES):
        energy += load(errors, start) * load(errors, start)
    step = 2 * NLMS_STEP_SIZE * nlms_error / (reduce_sum(energy) + TINY)
    for start in range(0, NLMS_TAPS, LANES):
        store(taps, start, load(taps, start) + step * load(errors, start))
    push_sample(errors, len(errors), error)
    for start in range(0, NLMS_TAPS, LANES):
        prediction += load(taps, start) * load(errors, start)
    return reduce_sum(prediction)
