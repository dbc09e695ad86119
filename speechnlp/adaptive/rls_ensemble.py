"""Ensembles of weighted QR-RLS filters, mixed according to their recent errors.

An ensemble reads its regressors from a shared buffer, in order of relevance. Each SIMD lane runs
the rotations of `speechnlp.adaptive.rls` with a different forgetting factor, and predicts from
the first quarter, half, three quarters and all of the regressors: 16 × 4 predictions in total.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechnlp.adaptive.running_normalisation import UpdateParameters
from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.simd import (
    LANES,
    Float32Array,
    Lanes,
    broadcast,
    clear,
    load,
    make_aligned_float32,
    maximum,
    minimum,
    reduce_min,
    reduce_sum,
    store,
)

N_ORDERS = 4
MIX_SQUARINGS = 5  # a mixing weight is proportional to the recent error to the power −2⁵
LEVERAGE_SHRINKAGE = 0.06  # shrinks predictions from high-leverage regressors, as at an onset
MIN_ERROR_RATIO = 0.25  # before the squarings; a smaller ratio would end as a slow subnormal
TINY = 1e-20  # keeps the error sums, which are divisors, above zero

Rotation = tuple[Lanes, Lanes, Lanes]  # current xᵢ, gain w·xᵢ/dᵢ, next xᵢ


class EnsembleConfig(NamedTuple):
    """The regressors of one ensemble, and the range of its memory lengths 1 / (1 − λ)."""

    regressor_indices: Sequence[int]  # into the regressor buffer
    min_memory: float  # in samples
    max_memory: float


class RLSEnsembles(NamedTuple):
    """The state of several ensembles, concatenated along the first axis of each array."""

    factors: Float32Array  # (entries, LANES): U column by column, then the rotated target column
    energies: Float32Array  # (regressors, LANES): the diagonal of D
    errors: Float32Array  # (ensembles, N_ORDERS, LANES): exponentially weighted sum of |error|
    predictions: Float32Array  # (ensembles, N_ORDERS, LANES)
    regressors: Float32Array  # (regressors,): the inputs of `predictions`
    regressor_indices: NDArray[np.intp]  # (regressors,)
    sizes: NDArray[np.intp]  # (ensembles,): regressor counts
    forgetting: Float32Array  # (ensembles, LANES)
    rotations: Float32Array  # (largest size, 3, LANES): scratch space, one `Rotation` per column

    def get_persistent_state(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the arrays that persist between signals, with keys that start with `prefix`."""
        arrays = {"factors": self.factors, "energies": self.energies, "errors": self.errors}
        return {f"{prefix}_{name}": array for name, array in arrays.items()}


def init_ensembles(configs: Sequence[EnsembleConfig]) -> RLSEnsembles:
    """Return the state before the first sample, with geometrically spaced memory lengths."""
    sizes = np.array([len(config.regressor_indices) for config in configs], np.intp)
    indices = [index for config in configs for index in config.regressor_indices]
    # Rounded to whole samples, since the last bits of a power differ between maths libraries.
    memory_lengths = np.rint(
        [np.geomspace(config.min_memory, config.max_memory, LANES) for config in configs]
    )
    return RLSEnsembles(
        factors=make_aligned_float32((sizes * (sizes + 1) // 2).sum(), LANES),
        energies=make_aligned_float32(sizes.sum(), LANES),
        errors=make_aligned_float32(len(configs), N_ORDERS, LANES),
        predictions=make_aligned_float32(len(configs), N_ORDERS, LANES),
        regressors=make_aligned_float32(sizes.sum()),
        regressor_indices=np.array(indices, np.intp),
        sizes=sizes,
        forgetting=(1 - 1 / memory_lengths).astype(np.float32),
        rotations=make_aligned_float32(sizes.max(), 3, LANES),
    )


@inlined_kernel
def update_ensembles(
    state: RLSEnsembles,
    target: float,
    update: UpdateParameters,
    regressor_buffer: Float32Array,
    outputs: Float32Array,
) -> None:
    """Adapt to `target`, then write each ensemble's next prediction to `outputs`.

    `target` belongs to the regressors of the previous call, and `regressor_buffer` holds those of
    the next sample. Below, `x` is a regressor of `target`, and `z` is one of the next sample.
    """
    weight, ridge, error_decay, limit = update
    factors, energies, errors, predictions, _, _, sizes, forgetting, rotations = state
    entry = base = 0  # offset into `factors`; index of the ensemble's first regressor
    for ensemble in range(len(sizes)):
        size, first_entry = sizes[ensemble], entry
        w, decays = broadcast(weight), load(forgetting, ensemble * LANES)
        if size % 2:
            x, z = _shift_regressor(state, base, regressor_buffer)
            w = _compute_rotation(state, base, 0, x, z, w, decays, ridge)
        # Processing two columns together halves the loads of rotations, and hides latency.
        for j in range(size % 2, size, 2):
            x, z = _shift_regressor(state, base + j, regressor_buffer)
            x_2, z_2 = _shift_regressor(state, base + j + 1, regressor_buffer)
            for i in range(j):
                rotation = _load_rotation(rotations, i)
                x, z = _apply_rotation(factors, entry + i * LANES, rotation, x, z)
                x_2, z_2 = _apply_rotation(factors, entry + (j + i) * LANES, rotation, x_2, z_2)
            w = _compute_rotation(state, base, j, x, z, w, decays, ridge)
            entry += 2 * j * LANES
            x_2, z_2 = _apply_rotation(factors, entry, _load_rotation(rotations, j), x_2, z_2)
            w = _compute_rotation(state, base, j + 1, x_2, z_2, w, decays, ridge)
            entry += LANES

        # The target is the last column. Each quarter of it completes the prediction of one order.
        residual, prediction, leverage = broadcast(target), broadcast(0), broadcast(0)
        min_errors = broadcast(np.inf)
        for order_index in range(N_ORDERS):
            for j in range(size * order_index // N_ORDERS, size * (order_index + 1) // N_ORDERS):
                (pivot, gain, z), factor = _load_rotation(rotations, j), load(factors, entry)
                residual -= pivot * factor
                factor += gain * residual
                # hⱼ = Σᵢ₌₀..ⱼ w·zᵢ²/dᵢ; the prediction is Σ zⱼ·uⱼ / (1 + LEVERAGE_SHRINKAGE·hⱼ).
                leverage += weight * z * z / load(energies, (base + j) * LANES)
                prediction += z * factor / (1 + LEVERAGE_SHRINKAGE * leverage)
                store(factors, entry, factor)
                entry += LANES
            offset = (ensemble * N_ORDERS + order_index) * LANES
            error = target - load(predictions, offset)
            error_sum = error_decay * load(errors, offset) + maximum(error, 0 - error) + TINY
            min_errors = minimum(error_sum, min_errors)
            store(errors, offset, error_sum)
            store(predictions, offset, minimum(maximum(prediction, -limit), limit))

        # The output is Σ s·prediction / Σ s, with the mixing weight s = (min error / error)³².
        min_error, weight_sum, weighted_sum = reduce_min(min_errors), broadcast(0), broadcast(0)
        for offset in range(ensemble * N_ORDERS * LANES, (ensemble + 1) * N_ORDERS * LANES, LANES):
            mixing_weight = maximum(min_error / load(errors, offset), MIN_ERROR_RATIO)
            for _ in range(MIX_SQUARINGS):
                mixing_weight *= mixing_weight
            weight_sum += mixing_weight
            weighted_sum += mixing_weight * load(predictions, offset)
        outputs[ensemble] = reduce_sum(weighted_sum) / reduce_sum(weight_sum)

        if not np.isfinite(reduce_sum(prediction)):  # overflow: reset this ensemble
            for offset in range(first_entry, entry, LANES):
                store(factors, offset, broadcast(0))
            for j in range(size):
                store(energies, (base + j) * LANES, broadcast(0))
        base += size


@inlined_kernel
def _shift_regressor(
    state: RLSEnsembles, index: int, regressor_buffer: Float32Array
) -> tuple[Lanes, Lanes]:
    """Return regressor `index` of the current and of the next sample, and store the latter."""
    x, z = state.regressors[index], regressor_buffer[state.regressor_indices[index]]
    state.regressors[index] = z
    return broadcast(x), broadcast(z)


@inlined_kernel
def _load_rotation(rotations: Float32Array, i: int) -> Rotation:
    """Return the rotation that `_compute_rotation` stored for column `i`."""
    offset = 3 * LANES * i
    return (
        load(rotations, offset),
        load(rotations, offset + LANES),
        load(rotations, offset + 2 * LANES),
    )


@inlined_kernel
def _apply_rotation(
    factors: Float32Array, entry: int, rotation: Rotation, x: Lanes, z: Lanes
) -> tuple[Lanes, Lanes]:
    """xⱼ ← xⱼ − xᵢ·uᵢⱼ, uᵢⱼ ← uᵢⱼ + (w·xᵢ/dᵢ)·xⱼ, zⱼ ← zⱼ − zᵢ·uᵢⱼ. Return xⱼ and zⱼ."""
    (pivot, gain, next_pivot), factor = rotation, load(factors, entry)
    x -= pivot * factor
    factor += gain * x
    store(factors, entry, factor)
    return x, z - next_pivot * factor


@inlined_kernel
def _compute_rotation(
    state: RLSEnsembles,
    base: int,
    j: int,
    x: Lanes,
    z: Lanes,
    weight: Lanes,
    forgetting: Lanes,
    ridge: float,
) -> Lanes:
    """dⱼ ← λdⱼ + ridge + w·xⱼ². Store the rotation of column `j`, and return w for the next."""
    decayed_energy = forgetting * load(state.energies, (base + j) * LANES) + ridge
    energy = decayed_energy + weight * x * x
    weight_per_energy = weight / energy
    store(state.energies, (base + j) * LANES, energy)
    store(state.rotations, 3 * LANES * j, x)
    store(state.rotations, 3 * LANES * j + LANES, weight_per_energy * x)
    store(state.rotations, 3 * LANES * j + 2 * LANES, z)
    return weight_per_energy * decayed_energy


@inlined_kernel
def reset_ensemble_statistics(state: RLSEnsembles) -> None:
    """Clear the arrays that depend on the scale. The factors are scale-invariant, and remain."""
    clear(state.energies)
    clear(state.errors)
    clear(state.predictions)
    clear(state.regressors)
