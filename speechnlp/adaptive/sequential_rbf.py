"""A normalised RBF network with a sliding dictionary, followed by an RLS ensemble.

Each sample with a nonzero prediction error adds a unit. Its centre cₖ is the input vector that
preceded the sample, and its output yₖ is the waveform around the sample. For the current input x,
the kernel estimate is Σφₖ·yₖ / Σφₖ, with dₖ = ‖x − cₖ‖ and a truncated Gaussian
φₖ = max(exp(−INVERSE_BANDWIDTH·(dₖ² / min d² − 1)) − exp(−CUTOFF), 0).

The RLS ensemble is a mixture of RLS filters with different forgetting factors and orders. It
predicts from the kernel estimate and from the past samples, which form the linear term.

A unit is pruned when it expires, or when x duplicates its centre, since x itself becomes a centre
INSERTION_DELAY_MS later.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.adaptive.online.kernel_regression import compute_truncated_kernel, round_up_to_lanes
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
    denormalise_prediction,
    get_samples_per_ms,
    init_normaliser_state,
    normalise_sample,
)
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record, get_field_view
from speechnlp.jit.sample_loop import register_update
from speechnlp.jit.simd import (
    LANES,
    Float32Array,
    broadcast,
    clear,
    load,
    make_aligned_float32,
    mask_less_than,
    maximum,
    minimum,
    push_sample,
    reduce_min,
    reduce_sum,
    store,
)
from speechnlp.util.checks import Array

# Tuned on LibriSpeech's training speakers. docs/online.md gives the gain of the insertion delay,
# the time to live and the pruning of duplicates.
MAX_UNITS = 320
# The delay from a sample to the insertion of its unit, and the unit's time to live. Together they
# cover the pitch periods of 500 to 50 Hz.
INSERTION_DELAY_MS, TIME_TO_LIVE_MS = 2, 18
DUPLICATE_THRESHOLD = 0.004  # x duplicates a centre if d² is below this fraction of ‖x‖²
INVERSE_BANDWIDTH = 2.0  # 1 and 4 lose up to 0.16 dB
MEMORY_RANGE_MS = (3, 200)  # the range of the RLS filters' time constants
N_OUTPUTS = 13  # the sample after the predicted one, the predicted one, and those before it

EMPTY_DISTANCE = 1e30  # the d² of an empty slot; its inverse keeps divisors above zero


class UnitCounts(Record):
    """The number of live units, and its maximum so far."""

    current: int = 0
    peak: int = 0


class SequentialRBFState(NamedTuple):
    """The state of one network. Units occupy slots, whose number is a multiple of LANES."""

    normaliser: NormaliserState
    ensemble: RLSEnsembles
    projection: Float32Array  # (inputs, padded order): maps past samples to the input vector
    centres: Float32Array  # (inputs, slots)
    outputs: (
        Float32Array  # (slots, LANES): element j is x[t + 1 − j], where x[t] follows the centre
    )
    time_to_live: Float32Array  # (slots,): in samples; 0 marks an empty slot
    distances: Float32Array  # (slots,): d², overwritten by φ
    inputs: Float32Array  # (inputs,): x
    regressor_buffer: Float32Array  # LANES values of the kernel estimate, then past samples
    ensemble_output: Float32Array  # (1,)
    error_flags: Float32Array  # newest first: 1 for each sample that differed from its prediction
    insertion_delay: int  # in samples
    initial_time_to_live: int  # in samples
    duplicate_threshold: float
    unit_counts: UnitCounts
    next_prediction: Array  # (1,)

    def get_persistent_state(self) -> dict[str, np.ndarray]:
        """Return views of the arrays that persist between signals, by saved-model key."""
        scale = get_field_view(self.normaliser, "scale")
        return self.ensemble.get_persistent_state("bank") | {"level": scale}

    def n_parameters(self) -> int:
        """Count the RLS coefficients, and the centres and outputs at the peak unit count."""
        parameters_per_unit = len(self.inputs) + N_OUTPUTS
        return self.ensemble.energies.size + int(self.unit_counts.peak) * parameters_per_unit

    def get_diagnostics(self) -> dict[str, float]:
        """Return the number of live units, unless `max_units` is 0."""
        return {"units": float(self.unit_counts.current)} if len(self.time_to_live) else {}


def init_sequential_rbf_state(
    rate: int, order: int, n_inputs: int, max_units: int = MAX_UNITS
) -> SequentialRBFState:
    """Return a network without units.

    If `n_inputs` < `order`, the inputs are the lowest DCT-II coefficients of the past samples.
    """
    padded_order, samples_per_ms = round_up_to_lanes(order), get_samples_per_ms(rate)
    projection = make_aligned_float32(n_inputs, padded_order)
    cosines = np.cos(np.pi * np.outer(np.arange(n_inputs), np.arange(order) + 0.5) / order)
    # Rounded, since the last bits of a cosine differ between maths libraries.
    projection[:, :order] = np.eye(order) if n_inputs == order else np.rint(cosines * 4096) / 4096
    # Estimated and past samples alternate, newest first, so that every prefix is a useful model.
    ranked = [(age + 1.0, LANES + age) for age in range(order)]
    if max_units:
        ranked += [(output - 0.5, output) for output in range(min(order + 1, N_OUTPUTS))]
    regressor_indices = [index for _, index in sorted(ranked)]
    memory_range = (ms * samples_per_ms for ms in MEMORY_RANGE_MS)
    delay, time_to_live = (
        round(ms * samples_per_ms) for ms in (INSERTION_DELAY_MS, TIME_TO_LIVE_MS)
    )
    n_slots = min(max_units, round_up_to_lanes(time_to_live))
    return SequentialRBFState(
        normaliser=init_normaliser_state(rate, padded_order + LANES),
        ensemble=init_ensembles([EnsembleConfig(regressor_indices, *memory_range)]),
        projection=projection,
        centres=make_aligned_float32(n_inputs, n_slots),
        outputs=make_aligned_float32(n_slots, LANES),
        time_to_live=make_aligned_float32(n_slots),
        distances=make_aligned_float32(n_slots),
        inputs=make_aligned_float32(n_inputs),
        regressor_buffer=make_aligned_float32(LANES + round_up_to_lanes(delay) + padded_order),
        ensemble_output=make_aligned_float32(1),
        error_flags=make_aligned_float32(round_up_to_lanes(delay)),
        insertion_delay=delay,
        initial_time_to_live=time_to_live,
        duplicate_threshold=DUPLICATE_THRESHOLD,
        unit_counts=UnitCounts(),
        next_prediction=np.zeros(1),
    )


@register_update(SequentialRBFState)
def update_sequential_rbf(state: SequentialRBFState, sample: float) -> None:
    """Adapt to `sample`, and set `state.next_prediction`; in digital silence, to `sample`."""
    history = state.regressor_buffer[LANES:]
    kind, target, update = normalise_sample(state.normaliser, sample, state.next_prediction[0])
    has_error = sample != state.next_prediction[0]
    state.next_prediction[0] = sample
    if kind == SampleKind.SILENT:
        return
    if kind == SampleKind.RESCALED:
        clear(state.regressor_buffer)
        clear(state.time_to_live)
        clear(state.error_flags)
        reset_ensemble_statistics(state.ensemble)
    push_sample(history, len(history), target)
    if len(state.time_to_live):
        push_sample(state.error_flags, len(state.error_flags), has_error)
        # A free run has no error, and units made from its output would destabilise it.
        if state.error_flags[state.insertion_delay - 1]:
            _insert_unit(state)
        _compute_kernel_estimate(state, _compute_distances_and_prune(state))
    update_ensembles(state.ensemble, target, update, state.regressor_buffer, state.ensemble_output)
    state.next_prediction[0] = denormalise_prediction(
        state.normaliser, state.ensemble_output[0], update
    )


@inlined_kernel
def _insert_unit(state: SequentialRBFState) -> None:
    """Store the unit of `insertion_delay` samples ago in an empty slot, or replace the oldest."""
    time_to_live, lane_minima = state.time_to_live, broadcast(np.inf)
    for start in range(0, len(time_to_live), LANES):
        lane_minima = minimum(load(time_to_live, start), lane_minima)
    slot, min_time_to_live = 0, reduce_min(lane_minima)
    while time_to_live[slot] != min_time_to_live:
        slot += 1
    _project_inputs(state, state.insertion_delay)
    for i in range(len(state.inputs)):
        state.centres[i, slot] = state.inputs[i]
    waveform = load(state.regressor_buffer, LANES + state.insertion_delay - 2)
    store(state.outputs, slot * LANES, waveform)
    time_to_live[slot] = state.initial_time_to_live


@inlined_kernel
def _project_inputs(state: SequentialRBFState, age: int) -> float:
    """Set `state.inputs` to the input vector of `age` samples ago, and return its energy."""
    width, energy = state.projection.shape[1], 0.0
    for i in range(len(state.inputs)):
        sums = broadcast(0)
        for start in range(0, width, LANES):
            history = load(state.regressor_buffer, LANES + age + start)
            sums += load(state.projection, i * width + start) * history
        state.inputs[i] = reduce_sum(sums)
        energy += state.inputs[i] * state.inputs[i]
    return energy


@inlined_kernel
def _compute_distances_and_prune(state: SequentialRBFState) -> float:
    """Store every dₖ², and return the minimum. Pruning takes effect from the next sample."""
    n_slots, energy = len(state.time_to_live), _project_inputs(state, 0)
    min_distances, count = broadcast(EMPTY_DISTANCE), broadcast(0)
    for start in range(0, n_slots, LANES):
        distance, time_to_live = broadcast(1 / EMPTY_DISTANCE), load(state.time_to_live, start)
        for i in range(len(state.inputs)):
            difference = load(state.centres, i * n_slots + start) - state.inputs[i]
            distance += difference * difference
        is_live = mask_less_than(0, time_to_live)
        distance += (1 - is_live) * EMPTY_DISTANCE
        store(state.distances, start, distance)
        is_duplicate = mask_less_than(distance, state.duplicate_threshold * energy)
        store(state.time_to_live, start, maximum(time_to_live - 1, 0) * (1 - is_duplicate))
        min_distances, count = minimum(distance, min_distances), count + is_live
    state.unit_counts.current = int(reduce_sum(count))
    state.unit_counts.peak = max(state.unit_counts.peak, state.unit_counts.current)
    return reduce_min(min_distances)


@inlined_kernel
def _compute_kernel_estimate(state: SequentialRBFState, min_distance: float) -> None:
    """Write Σφₖ·yₖ / Σφₖ to the regressor buffer, with φ scaled to 1 for the nearest unit."""
    activation_sum, weighted_sum = broadcast(1 / EMPTY_DISTANCE), broadcast(0)
    for start in range(0, len(state.time_to_live), LANES):
        distance = load(state.distances, start)
        exponent = (distance - min_distance) / min_distance * INVERSE_BANDWIDTH
        activation = compute_truncated_kernel(exponent) * mask_less_than(distance, EMPTY_DISTANCE)
        store(state.distances, start, activation)
        activation_sum += activation
        if reduce_sum(activation) > 0:
            for slot in range(start, start + LANES):
                weighted_sum += state.distances[slot] * load(state.outputs, slot * LANES)
    store(state.regressor_buffer, 0, weighted_sum / reduce_sum(activation_sum))
