"""The per-sample pipeline of the `online` predictor.

    kernel regression → experts (RLS ensembles) → combiner → correction network → fallback mixer

Every stage except the fallback works in float32, on normalised samples.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.online.config import OnlineConfig
from speechnlp.adaptive.online.correction_gain import (
    CorrectionGainState,
    compute_correction_gain,
    init_correction_gain_state,
    update_correction_gain,
)
from speechnlp.adaptive.online.correction_network import (
    CORRECTION,
    N_OUTPUTS,
    NetworkState,
    Weights,
    evaluate_network,
    init_network_state,
)
from speechnlp.adaptive.online.fallback_mixer import (
    FALLBACK_ORDER,
    MixerState,
    get_fallback_options,
    init_mixer_state,
    mix_with_fallback,
)
from speechnlp.adaptive.online.features import (
    FeatureState,
    init_feature_state,
    reset_feature_statistics,
    track_level_drop,
    update_features,
)
from speechnlp.adaptive.online.kernel_regression import (
    LOOKAHEAD,
    DictionaryState,
    KernelState,
    compute_kernel_estimates,
    init_dictionary_state,
    reset_dictionary,
    round_up_to_lanes,
)
from speechnlp.adaptive.rls import RLSState, init_rls_state
from speechnlp.adaptive.rls_ensemble import (
    EnsembleConfig,
    RLSEnsembles,
    init_ensembles,
    reset_ensemble_statistics,
    update_ensembles,
)
from speechnlp.adaptive.running_normalisation import (
    NormaliserState,
    SampleKind,
    UpdateParameters,
    compute_decay_factor,
    denormalise_prediction,
    get_samples_per_ms,
    init_normaliser_state,
    normalise_sample,
    reset_stale_mean,
)
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record, get_field_view
from speechnlp.jit.sample_loop import register_update, update_state
from speechnlp.jit.simd import Float32Array, clear, make_aligned_float32, push_sample
from speechnlp.util.checks import Array, InputError

MIN_UNITS_PER_MS = 32  # four fractional lags per sample at 8 kHz
COMBINER_MEMORY_RANGE_MS = (4, 1000)
MAX_SPAN_SAMPLES = 128  # of an expert's history or estimate; its cost is quadratic in the order

# Indices into `next_prediction`, whose element 0 is the prediction. The codec reads these too.
CENTRE = 1  # the combiner's prediction
SCALE = 2  # polarity · error deviation, the unit of the network's outputs; 0 if there are none
OUTPUTS = 3  # the first output of the network


class Estimates(Record):
    """Intermediate estimates for the next sample."""

    expert_mean: float = 0.0  # normalised
    combined: float = 0.0  # the combiner's prediction, normalised
    deviation: float = 0.0  # running standard deviation of the combiner's error, normalised
    uncorrected: float = 0.0  # the combiner's prediction, in signal units


class OnlineState(NamedTuple):
    """The state of one `online` predictor."""

    normaliser: NormaliserState
    dictionary: DictionaryState
    experts: RLSEnsembles
    combiner: RLSEnsembles
    features: FeatureState
    network: NetworkState
    correction_gain: CorrectionGainState
    fallback: RLSState
    mixer: MixerState
    estimates: Estimates
    history_length: int
    regressor_buffer: Float32Array  # `history_length` past samples, then the kernel estimates
    expert_predictions: Float32Array  # (experts,): centred on their mean by `_update_combiner`
    combiner_output: Float32Array  # (1,): the term that the combiner adds to that mean
    next_prediction: Array  # (OUTPUTS + N_OUTPUTS,)

    def get_persistent_state(self) -> dict[str, np.ndarray]:
        """Return views of the arrays that persist between signals, by saved-model key."""
        fallback_arrays = self.fallback.get_persistent_state()
        arrays = {f"rls_{name}": array for name, array in fallback_arrays.items()}
        arrays |= self.experts.get_persistent_state("experts")
        arrays |= self.combiner.get_persistent_state("blend")
        return arrays | {"level": get_field_view(self.normaliser, "scale")}

    def n_parameters(self) -> int:
        """Count the RLS coefficients, the samples in the dictionary and the network's weights."""
        n_coefficients = self.experts.energies.size + self.combiner.energies.size
        n_coefficients += len(self.fallback.history)
        n_samples = self.dictionary.delay_lines.size // 2
        return n_coefficients + n_samples + self.network.count_parameters()

    def get_diagnostics(self) -> dict[str, float]:
        """Return no diagnostics."""
        return {}


def init_online_state(rate: int, config: OnlineConfig, weights: Weights | None) -> OnlineState:
    """Return the state before the first sample. `weights=None` omits the correction network."""
    samples_per_ms, experts = get_samples_per_ms(rate), config.experts

    def get_order(span_ms: float) -> int:
        taps_per_ms = min(samples_per_ms, config.max_order_rate / 1000)
        return min(round(span_ms * taps_per_ms), MAX_SPAN_SAMPLES)

    history_length = round_up_to_lanes(max(get_order(expert.history_ms) for expert in experts))
    max_estimate_order = max(get_order(expert.estimate_ms) for expert in experts)
    estimate_length = round_up_to_lanes(LOOKAHEAD + 1 + max_estimate_order)
    ensemble_configs = []
    estimate_index = history_length + LOOKAHEAD  # of the estimate of the next sample
    for expert in experts:
        # Ranked by distance from the predicted sample, so that every prefix is a useful model.
        ranked = [(age + 1.0, age) for age in range(get_order(expert.history_ms))]
        if expert.estimate_ms:
            # An estimated sample ranks just after the past sample that it estimates. Distances
            # into the future count double, and the 0.7 breaks their ties.
            ages = range(-LOOKAHEAD, get_order(expert.estimate_ms) + 1)
            ranked += [(max(age + 0.5, -2 * age + 0.7), estimate_index + age) for age in ages]
            estimate_index += estimate_length
        regressor_indices = [index for _, index in sorted(ranked)]
        memory_range = expert.min_memory_ms * samples_per_ms, expert.max_memory_ms * samples_per_ms
        ensemble_configs.append(EnsembleConfig(regressor_indices, *memory_range))
    kernels = [
        KernelState(
            n_lags=round_up_to_lanes(expert.max_lag_ms * samples_per_ms),
            decay=compute_decay_factor(expert.window_ms, rate),
            prefilter_coefficient=expert.prefilter_coefficient,
            inverse_bandwidth=expert.inverse_bandwidth,
        )
        for expert in experts
        if expert.estimate_ms
    ]
    if weights is not None and len(kernels) < 2:
        raise InputError(
            "the stage_* weights require a design with at least 2 experts that use kernel"
            f" regression, not {len(kernels)}"
        )
    n_feature_lags = max((kernel.n_lags for kernel in kernels[:2]), default=0)
    features = init_feature_state(rate, len(experts), n_feature_lags)
    n_phases = ceil(MIN_UNITS_PER_MS / samples_per_ms)
    combiner_memory_range = (ms * samples_per_ms for ms in COMBINER_MEMORY_RANGE_MS)
    return OnlineState(
        normaliser=init_normaliser_state(rate, history_length),
        dictionary=init_dictionary_state(kernels, n_phases, estimate_length),
        experts=init_ensembles(ensemble_configs),
        combiner=init_ensembles([EnsembleConfig(range(len(experts)), *combiner_memory_range)]),
        features=features,
        network=init_network_state(weights, len(features.values)),
        correction_gain=init_correction_gain_state(rate),
        fallback=init_rls_state(
            rate,
            FALLBACK_ORDER,
            **get_fallback_options(rate),
            remove_offset=config.fallback_removes_offset,
        ),
        mixer=init_mixer_state(rate),
        estimates=Estimates(),
        history_length=history_length,
        regressor_buffer=make_aligned_float32(history_length + len(kernels) * estimate_length),
        expert_predictions=make_aligned_float32(len(experts)),
        combiner_output=make_aligned_float32(1),
        next_prediction=np.zeros(OUTPUTS + N_OUTPUTS),
    )


@register_update(OnlineState)
def update_online(state: OnlineState, sample: float) -> None:
    """Adapt every stage to `sample`, and set `state.next_prediction`."""
    normaliser, estimates = state.normaliser, state.estimates
    regressors, next_prediction = state.regressor_buffer, state.next_prediction
    kind, target, update = normalise_sample(normaliser, sample, estimates.uncorrected)
    if kind == SampleKind.RESCALED:
        clear(regressors)
        reset_dictionary(state.dictionary)
        reset_ensemble_statistics(state.experts)
        reset_ensemble_statistics(state.combiner)
        reset_feature_statistics(state.features)
        estimates.expert_mean = estimates.combined = estimates.deviation = 0.0

    estimates.uncorrected = corrected = sample  # digital silence predicts itself
    next_prediction[SCALE] = 0
    if kind != SampleKind.SILENT:
        error = target - estimates.combined
        kernel_estimates = regressors[state.history_length :]
        push_sample(regressors, state.history_length, target)
        compute_kernel_estimates(state.dictionary, regressors, kernel_estimates)
        predictions, combiner_output = state.expert_predictions, state.combiner_output
        update_ensembles(state.experts, target, update, regressors, predictions)
        _update_combiner(state.combiner, estimates, target, update, predictions, combiner_output)
        corrected = denormalise_prediction(normaliser, estimates.combined, update)
        estimates.uncorrected = corrected

        if state.network.output_weights.size:
            features, outputs = state.features, state.network.outputs
            gain_state = state.correction_gain
            if estimates.deviation:
                scaled_error = error / estimates.deviation
                update_correction_gain(gain_state, scaled_error, state.mixer.primary_weight)
            power_ratio = track_level_drop(features)
            if power_ratio < 1:  # otherwise the loud past would dominate the sums
                gain_state.correlation *= power_ratio
                gain_state.energy *= power_ratio
                reset_stale_mean(normaliser.offset)
            estimates.deviation = np.sqrt(normaliser.variance)
            update_features(
                features,
                error,
                estimates.deviation,
                estimates.combined,
                regressors,
                kernel_estimates,
                state.dictionary.kernels,
                state.experts,
            )
            evaluate_network(state.network, features.values)

            polarity, deviation = features.scalars.polarity, estimates.deviation * normaliser.scale
            next_prediction[CENTRE] = estimates.uncorrected
            next_prediction[SCALE] = polarity * deviation
            for i in range(N_OUTPUTS):
                next_prediction[OUTPUTS + i] = outputs[i]
            correction = polarity * outputs[CORRECTION]
            gain = compute_correction_gain(gain_state, correction, deviation)
            normalised = estimates.combined + gain * correction * estimates.deviation
            corrected = denormalise_prediction(normaliser, normalised, update)

    update_state(state.fallback, sample)
    next_prediction[0] = mix_with_fallback(state.mixer, state.fallback, sample, corrected)


@inlined_kernel
def _update_combiner(
    combiner: RLSEnsembles,
    estimates: Estimates,
    target: float,
    update: UpdateParameters,
    predictions: Float32Array,
    output: Float32Array,
) -> None:
    """Adapt the weights wₖ to `target`, and set `estimates.combined` to m + Σ wₖ·(pₖ − m).

    pₖ are the experts' `predictions`, which are centred in place, and m is their mean.
    """
    mean = 0.0
    for i in range(len(predictions)):
        mean += predictions[i] / len(predictions)
    for i in range(len(predictions)):
        predictions[i] -= mean
    update_ensembles(combiner, target - estimates.expert_mean, update, predictions, output)
    estimates.expert_mean = mean
    estimates.combined = min(max(mean + output[0], -update.limit), update.limit)
