"""Nadaraya-Watson regression on the recent past, with Gaussian kernels at fractional lags.

The dictionary has one unit for each fractional lag up to a maximum. A unit's centre is the waveform
that precedes its lag, and its output is the waveform around that lag. Centres overlap, so they are
stored as one delay line per fractional phase, and each distance is updated recursively.

Several kernels share the dictionary, and differ in lag range, metric and bandwidth. Each estimates
the mean of the outputs, weighted by φ = exp(−inverse_bandwidth · (d² / min d² − 1)).
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Float32, Record
from speechnlp.jit.simd import (
    LANES,
    Float32Array,
    Lanes,
    broadcast,
    clear,
    is_any_less_equal,
    load,
    make_aligned_float32,
    maximum,
    minimum,
    reduce_min,
    reduce_sum,
    sqrt,
    store,
)

LOOKAHEAD = 2  # samples after the predicted one that an estimate includes
INTERPOLATOR_DELAY = LANES // 2 - 1  # in samples
MIN_LAG = INTERPOLATOR_DELAY + LOOKAHEAD + 1
CUTOFF = 5.0  # a unit is inactive where φ < exp(−CUTOFF)
CUTOFF_ACTIVATION = 0.00674  # exp(−CUTOFF)
MAX_GAIN = 4.0  # so that a unit from a pause is not amplified to the level of an onset
TINY = 1e-30  # keeps divisors above zero, and decaying sums out of the slow subnormal range


class KernelState(Record):
    """The lag range, metric and bandwidth of one kernel, and its latest nearest unit."""

    n_lags: int  # integer lags from MIN_LAG; a multiple of LANES
    decay: Float32  # per sample, of the exponential window of the distance
    prefilter_coefficient: Float32  # distances are measured after the filter 1 + coefficient·z⁻¹
    inverse_bandwidth: Float32
    energy: Float32 = 0.0  # of the current input, under the same window and filter
    best_lag: Float32 = 0.0  # of the nearest unit, in samples
    relative_distance: Float32 = 0.0  # of that unit: d² / (d² + energy)


class DictionaryState(NamedTuple):
    """The delay lines and the kernels. Units are ordered by kernel, then phase, then lag."""

    # (phases, 2 · length): ring buffers, newest first from `head`, doubled so that no read wraps
    delay_lines: Float32Array
    distances: Float32Array  # (units,): d²
    energies: Float32Array  # (units,): of the centres
    head: NDArray[np.intp]  # (1,)
    kernels: np.ndarray  # of `KernelState` records
    interpolators: Float32Array  # (phases, LANES): fractional-delay filters
    lag_indices: Float32Array  # 0, 1, 2, …
    scratch: Float32Array  # one value per unit of the current kernel
    active_blocks: NDArray[np.intp]  # (blocks, 2): phase and first lag of LANES units


def init_dictionary_state(
    kernels: Sequence[KernelState], n_phases: int, n_outputs: int
) -> DictionaryState:
    """Return a dictionary of zeros, with `n_phases` units per sample.

    `n_outputs`, the length of each estimate, must be a multiple of LANES.
    """
    n_lags = max((kernel.n_lags for kernel in kernels), default=0)
    n_units = n_phases * sum(kernel.n_lags for kernel in kernels)
    return DictionaryState(
        delay_lines=make_aligned_float32(n_phases, 2 * (n_lags + n_outputs) if kernels else 0),
        distances=make_aligned_float32(n_units),
        energies=make_aligned_float32(n_units),
        head=np.zeros(1, np.intp),
        kernels=np.array(kernels, KernelState.dtype),
        interpolators=np.array([_make_interpolator(i / n_phases) for i in range(n_phases)]),
        lag_indices=np.arange(n_lags, dtype=np.float32),
        scratch=make_aligned_float32(n_phases * n_lags),
        active_blocks=np.zeros((n_phases * n_lags // LANES, 2), np.intp),
    )


def round_up_to_lanes(count: float) -> int:
    """Round `count` up to a multiple of LANES."""
    return LANES * ceil(count / LANES)


def _make_interpolator(fraction: float) -> Float32Array:
    """Return a windowed sinc that delays by INTERPOLATOR_DELAY + `fraction` samples."""
    offsets = np.arange(LANES) - INTERPOLATOR_DELAY - fraction
    taps = np.sinc(offsets) * np.cos(np.pi * offsets / (LANES + 1))
    # Rounded, since the last bits of a sine differ between maths libraries.
    return (np.rint(taps / taps.sum() * 2**16) / 2**16).astype(np.float32)


@inlined_kernel
def compute_kernel_estimates(
    state: DictionaryState, history: Float32Array, outputs: Float32Array
) -> None:
    """Insert the newest sample, `history[0]`, and write one estimate per kernel to `outputs`.

    The estimates have equal lengths. In each, index LOOKAHEAD corresponds to the next sample, and
    higher indices to older samples.
    """
    lines, distances, energies, head, kernels, interpolators, lag_indices, scratch, active = state
    if len(kernels) == 0:
        return
    (n_phases, stride), n_outputs = lines.shape, len(outputs) // len(kernels)
    newest = head[0] = (head[0] if head[0] else stride // 2) - 1
    for phase in range(n_phases):
        value = reduce_sum(load(interpolators, phase * LANES) * load(history, 0))
        lines[phase, newest] = lines[phase, newest + stride // 2] = value

    base = 0  # index of the kernel's first unit
    for index in range(len(kernels)):
        kernel = kernels[index]
        n_lags, decay = kernel.n_lags, kernel.decay
        coefficient, inverse_bandwidth = kernel.prefilter_coefficient, kernel.inverse_bandwidth
        lag_penalty = 1 / n_lags  # doubles d² at the maximum lag
        current = history[0] + coefficient * history[1]
        kernel.energy = decay * kernel.energy + current * current + TINY

        # For each lag, d² ← λd² + (x[t − lag] − x[t])², where x is the prefiltered signal.
        min_distances = broadcast(np.inf)
        for phase in range(n_phases):
            for lag in range(0, n_lags, LANES):
                unit, offset = phase * n_lags + lag, phase * stride + newest + lag + LOOKAHEAD + 1
                delayed = load(lines, offset) + coefficient * load(lines, offset + 1)
                energy = _update_energy(load(energies, base + unit), decay, delayed)
                store(energies, base + unit, energy)
                distance = _update_energy(load(distances, base + unit), decay, delayed - current)
                store(distances, base + unit, distance)
                distance *= 1 + lag_penalty * load(lag_indices, lag)
                store(scratch, unit, distance)
                min_distances = minimum(distance, min_distances)

        # The estimate is Σ φ·gain·waveform / Σ φ.
        min_distance, activation_sum = reduce_min(min_distances), broadcast(0)
        kernel.relative_distance = min_distance / (min_distance + kernel.energy)
        max_distance = min_distance * (1 + CUTOFF / inverse_bandwidth)
        start, stop = index * n_outputs, (index + 1) * n_outputs
        for column in range(start, stop, LANES):
            store(outputs, column, broadcast(0))
        n_active = 0  # listing the blocks with an active unit first avoids branch mispredictions
        for phase in range(n_phases):
            for lag in range(0, n_lags, LANES):
                active[n_active, 0], active[n_active, 1] = phase, lag
                n_active += is_any_less_equal(load(scratch, phase * n_lags + lag), max_distance)
        for block in range(n_active):
            phase, lag = active[block, 0], active[block, 1]
            unit, offset = phase * n_lags + lag, phase * stride + newest + lag
            if is_any_less_equal(load(scratch, unit), min_distance):
                for lane in range(LANES):
                    if scratch[unit + lane] == min_distance:
                        kernel.best_lag = MIN_LAG + lag + lane + phase / n_phases
            exponent = (load(scratch, unit) - min_distance) / min_distance * inverse_bandwidth
            activation = compute_truncated_kernel(exponent)
            activation_sum += activation
            # Compensate half of the level difference in dB, as a short window measures it noisily.
            gain = sqrt(sqrt(kernel.energy / load(energies, base + unit)))
            store(scratch, unit, activation * minimum(gain, MAX_GAIN))
            for column in range(start, stop, LANES):
                block_sum = broadcast(0)
                for lane in range(LANES):
                    block_sum += scratch[unit + lane] * load(lines, offset + column - start + lane)
                store(outputs, column, load(outputs, column) + block_sum)
        for column in range(start, stop, LANES):
            store(outputs, column, load(outputs, column) / reduce_sum(activation_sum))
        base += n_phases * n_lags


@inlined_kernel
def reset_dictionary(state: DictionaryState) -> None:
    """Clear the delay lines, and the distances and energies that derive from them."""
    clear(state.delay_lines)
    clear(state.distances)
    clear(state.energies)
    for index in range(len(state.kernels)):
        state.kernels[index].energy = 0


@inlined_kernel
def _update_energy(energy: Lanes, decay: float, value: Lanes) -> Lanes:
    return decay * energy + value * value + TINY


@inlined_kernel
def compute_truncated_kernel(exponent: Lanes) -> Lanes:
    """Return max(exp(−exponent) − exp(−CUTOFF), 0)."""
    return maximum(approximate_exp_negative(exponent) - CUTOFF_ACTIVATION, 0)


@inlined_kernel
def approximate_exp_negative(exponent: Lanes) -> Lanes:
    """Return exp(−exponent), within 0.1 % up to CUTOFF, and constant beyond 2·CUTOFF."""
    z = minimum(exponent, 2 * CUTOFF) * (1 / 16)  # Taylor series of exp(−z), to the power 16
    value = 1 - z * (1 - z * (1 / 2 - z * (1 / 6 - z * (1 / 24))))
    for _ in range(4):
        value *= value
    return value
