"""The reference LowD trainer: least mean squares (LMS) with unit growth and pruning.

It implements chapter 2 of Jones Chui, "Function Approximation in High-Dimensional Spaces Using
Lower-Dimensional Gaussian RBF Networks" (1992). Equation and step numbers are the thesis's, whose
"node" is a unit and whose "learning period" is an epoch. In this module σ follows the thesis:

    φ = exp(−‖x − μ‖² / 2σ²), with the norm taken over the unit's active inputs

docs/lowd.md lists how the misprints and omissions of the thesis are resolved.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from speechnlp.jit.compiler import kernel, make_aligned_zeros
from speechnlp.rbf.history import compute_mean_variance
from speechnlp.rbf.kernels import approximate_exp_negative
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.scaling import Scaling
from speechnlp.rbf.trainer import Trainer, TrainingResult, TrainingState, TrainingTask
from speechnlp.util.checks import Array, check_integer, check_number, check_range

MAX_INITIAL_WEIGHT = 0.01  # the thesis specifies only "small random values"
# `GaussianNetwork` has no factor 2 in its exponent, so σ = SIGMA_PER_WIDTH / inverse width.
SIGMA_PER_WIDTH = np.sqrt(0.5)
# The limit on α‖φ‖². LMS is unstable above 2, which occurs only with many inputs.
MAX_NORMALISED_STEP_SIZE = 1.5

UnitStatistics = np.ndarray  # a structured array, (n_units,); see `init_unit_statistics`


@dataclass(frozen=True, kw_only=True)
class LMSTrainer(Trainer):
    """`trainer="lms"`, with the thesis's settings for speech. `LowDRBFRegressor` lists them."""

    NAME = "lms"
    ISOTROPIC = True
    DEFAULT_MAX_PARAMETERS = 4000
    NORMALISATION = "minmax"

    nodes_per_input: int = 2
    input_range: tuple[float, float] | None = None
    sigma_max: float | None = None
    sigma_min: float | None = None
    decay: float = 20.0
    learning_rate: float = 0.025
    tolerance: float = 0.01
    initial_threshold: float = 0.00025
    final_threshold: float = 0.000115
    max_periods: int = 450

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("nodes_per_input", self.nodes_per_input, 1, 1000)
        sigma_max, sigma_min = self._get_sigma_limits()
        check_number("sigma_min", sigma_min, 0, sigma_max, exclude_low=True)
        check_number("decay", self.decay, 0, exclude_low=True)
        check_number("learning_rate", self.learning_rate, 0, 1, exclude_low=True)
        check_number("tolerance", self.tolerance, 0)
        check_number("initial_threshold", self.initial_threshold, 0)
        check_number("final_threshold", self.final_threshold, 0)
        check_integer("max_periods", self.max_periods)

    def scale_iteration_limit(self, factor: float) -> Self:
        return replace(self, max_periods=max(1, round(factor * self.max_periods)))

    def _get_input_range(self) -> tuple[float, float]:
        return (0, 1) if self.input_range is None else check_range("input_range", self.input_range)

    def _get_sigma_limits(self) -> tuple[float, float]:
        """Return (σ_max, σ_min). The defaults are half the centre spacing, and σ_max / 4."""
        low, high = self._get_input_range()
        spacing = (high - low) / self.nodes_per_input
        sigma_max = spacing / 2 if self.sigma_max is None else self.sigma_max
        sigma_max = check_number("sigma_max", sigma_max, 0, exclude_low=True)
        return sigma_max, sigma_max / 4 if self.sigma_min is None else self.sigma_min

    def _fit_scaling(self, X: Array, y: Array) -> Scaling:
        return (Scaling.fit_min_max if self.input_range is None else Scaling.make_identity)(X, y)

    def _train_scaled(self, task: TrainingTask, state: TrainingState) -> TrainingResult:
        """Grow until the loss ½·mean(e²) meets `initial_threshold`; prune to `final_threshold`."""
        X, y, _, initial_network, max_parameters = task
        rng, history = state.rng, state.history
        sigma_max, sigma_min = self._get_sigma_limits()
        network = initial_network.truncate_units(max_parameters)
        if not network.n_units:  # growth step 2, as the children of a parent without inputs
            origin = np.zeros(X.shape[1])
            initial_units = self._make_children(origin, origin != 0, sigma_max, y.shape[1], rng)
            network = initial_units.truncate_units(max_parameters)
        statistics = init_unit_statistics(network)
        target_variance = compute_mean_variance(y)
        is_growing, growth_count, previous_loss = True, 0, np.inf
        for epoch in range(1, self.max_periods + 1):
            sample_order = rng.permutation(len(X))
            network, update_energy, loss = run_epoch(  # growth step 4, pruning step 2
                network, X, y, sample_order, self.learning_rate
            )
            statistics["epoch_update_energy"] = update_energy
            statistics["total_update_energy"] += update_energy
            statistics["epoch_count"] += 1
            history.record_step(network, 2 * loss, target_variance)
            is_growing = is_growing and loss > self.initial_threshold  # growth step 5
            if not is_growing and loss <= self.final_threshold:  # pruning step 3
                return TrainingResult(network, "final threshold reached")
            has_converged = abs(loss - previous_loss) <= self.tolerance * loss  # growth step 6
            previous_loss = loss
            if not has_converged or epoch == self.max_periods:
                continue
            if is_growing:  # growth step 7
                growth_count += 1
                sigma = max(sigma_max * np.exp(-growth_count / self.decay), sigma_min)
                network, statistics = self.split_unit(
                    network, statistics, sigma, max_parameters, rng
                )
            elif network.n_units > 1:  # pruning step 4
                network, statistics = prune_unit(network, statistics)
        phase = "growing" if is_growing else "pruning"
        return TrainingResult(network, f"period limit reached while {phase}")

    def split_unit(
        self,
        network: GaussianNetwork,
        statistics: UnitStatistics,
        sigma: float,
        max_parameters: int,
        rng: np.random.Generator,
    ) -> tuple[GaussianNetwork, UnitStatistics]:
        """Replace the unit of largest E[(Δw)²] (equation 2.3) by children of width `sigma`.

        E[(Δw)²] is that of the last epoch, and the parent must have an inactive input. Nothing
        changes if there is no such unit, or if the result would exceed `max_parameters`.
        """
        mask = network.input_mask
        if mask.all():
            return network, statistics
        parent = int(np.where(mask.all(axis=1), -1, statistics["epoch_update_energy"]).argmax())
        n_outputs = len(network.bias)
        children = self._make_children(network.centers[parent], mask[parent], sigma, n_outputs, rng)
        grown_network = network.remove_unit(parent).append_units(children)
        if grown_network.parameters_per_unit.sum() > max_parameters:
            return network, statistics
        return grown_network, np.concatenate(
            [np.delete(statistics, parent), init_unit_statistics(children)]
        )

    def _make_children(
        self,
        parent_center: Array,
        parent_mask: np.ndarray,
        sigma: float,
        n_outputs: int,
        rng: np.random.Generator,
    ) -> GaussianNetwork:
        """Return the products of a parent with m 1-D Gaussians on every inactive input.

        The m = `nodes_per_input` centres are the midpoints of equal intervals of the input range.
        """
        low, high = self._get_input_range()
        m = self.nodes_per_input
        midpoints = low + (high - low) * (np.arange(m) + 0.5) / m
        added_inputs = np.repeat(np.flatnonzero(~parent_mask), m)
        n_children = len(added_inputs)
        child_indices = np.arange(n_children)
        centers = np.tile(parent_center, (n_children, 1))
        mask = np.tile(parent_mask, (n_children, 1))
        centers[child_indices, added_inputs] = midpoints[child_indices % m]
        mask[child_indices, added_inputs] = True
        inverse_widths = mask * (SIGMA_PER_WIDTH / sigma)
        weights = rng.uniform(-MAX_INITIAL_WEIGHT, MAX_INITIAL_WEIGHT, (n_children, n_outputs))
        children = GaussianNetwork.from_units(centers, inverse_widths, n_outputs, isotropic=True)
        return replace(children, weights=weights)


def init_unit_statistics(network: GaussianNetwork) -> UnitStatistics:
    """Return the growth and pruning statistics of newly created units."""
    dtype = [
        ("epoch_update_energy", float),  # Σ(Δw)² over the last epoch
        ("total_update_energy", float),  # Σ(Δw)² since the unit was created
        ("epoch_count", int),  # since the unit was created
        ("initial_weights", float, network.bias.shape),  # w(S) in equation 2.30
    ]
    statistics = np.zeros(network.n_units, dtype)
    statistics["initial_weights"] = network.weights
    return statistics


def prune_unit(
    network: GaussianNetwork, statistics: UnitStatistics
) -> tuple[GaussianNetwork, UnitStatistics]:
    """Remove the unit of lowest sensitivity s = E[(Δw)²] · ‖w(E)‖ / ‖w(E) − w(S)‖.

    This is the magnitude of equation 2.30 without its constant factor 1/α. w(S) and w(E) are the
    initial and current weights, and E[(Δw)²] is averaged over the unit's lifetime.
    """
    displacement = np.linalg.norm(network.weights - statistics["initial_weights"], axis=1)
    weight_norm = np.linalg.norm(network.weights, axis=1)
    mean_update_energy = statistics["total_update_energy"] / statistics["epoch_count"]
    sensitivity = mean_update_energy * weight_norm / np.maximum(displacement, 1e-12)
    index = int(sensitivity.argmin())
    return network.remove_unit(index), np.delete(statistics, index)


class _PackedUnits(NamedTuple):
    """A network in the kernel's sparse layout. Units are the last axis, so that loops vectorise.

    Slot s holds a unit's s-th active input. A unit of fewer dimensions has its last slots masked.
    """

    input_indices: np.ndarray  # (n_slots, n_units)
    slot_mask: Array  # (n_slots, n_units): 1 if active, otherwise 0
    centers: Array  # μ: (n_slots, n_units)
    sigmas: Array  # σ: (n_units,)
    weights: Array  # w: (n_outputs, n_units)
    update_energy: Array  # Σ(Δw)²: (n_units,)


class _Workspace(NamedTuple):
    """The kernel's intermediate values for one sample, of shape (n_units,) unless stated."""

    offsets: Array  # x − μ: (n_slots, n_units)
    distances: Array  # ‖x − μ‖²/σ²
    phi: Array  # φ = exp(−distances/2)
    inverse_sigmas: Array  # 1/σ
    update_factors: Array  # Σ Δw·w/σ over the outputs; common to equations 2.13 and 2.14


def run_epoch(
    network: GaussianNetwork, X: Array, y: Array, sample_order: np.ndarray, learning_rate: float
) -> tuple[GaussianNetwork, Array, float]:
    """Apply one LMS update for every sample index in `sample_order`.

    Returns the updated network, Σ(Δw)² per unit, and the mean of the a priori loss ½e²
    (equation 2.8).
    """
    # Pad to a multiple of the SIMD width, 8, with copies of the last unit.
    n_units = network.n_units
    unit_indices = np.minimum(np.arange(-(-n_units // 8) * 8), n_units - 1)
    n_padded = len(unit_indices)
    mask = network.input_mask[unit_indices]
    n_slots = int(mask.sum(axis=1).max(initial=0))
    active_first = np.argsort(~mask, axis=1, kind="stable")
    input_indices = active_first[:, :n_slots].T.astype(np.uint32, order="C")
    slot_mask, centers = make_aligned_zeros(2, n_slots, n_padded)
    sigmas, update_energy = make_aligned_zeros(2, n_padded)
    slot_mask[:] = network.input_mask[unit_indices, input_indices]
    centers[:] = network.centers[unit_indices, input_indices]
    sigmas[:] = initial_sigmas = SIGMA_PER_WIDTH / network.sharpness.max(axis=1)[unit_indices]
    centers[:, n_units:] += 1e6 * sigmas[n_units:]  # makes φ = 0 for the padding
    weights = network.weights[unit_indices].T.copy()
    errors, X_shuffled = (np.take(data, sample_order, axis=0) for data in (y, X))
    workspace = _Workspace(make_aligned_zeros(n_slots, n_padded), *make_aligned_zeros(4, n_padded))
    units = _PackedUnits(input_indices, slot_mask, centers, sigmas, weights, update_energy)
    _apply_lms_updates(X_shuffled, errors, units, learning_rate, workspace)
    dense_centers = network.centers.copy()
    dense_centers[unit_indices[:n_units], input_indices[:, :n_units]] = centers[:, :n_units]
    inverse_widths = network.sharpness * (initial_sigmas / sigmas)[:n_units, None]
    updated_network = replace(
        network, centers=dense_centers, sharpness=inverse_widths, weights=weights.T[:n_units]
    )
    return updated_network, update_energy[:n_units], 0.5 * float(np.mean(errors**2))


@kernel
def _apply_lms_updates(
    X: Array, errors: Array, units: _PackedUnits, alpha: float, workspace: _Workspace
) -> None:
    """Update `units` in place by equations 2.12 to 2.14, without their misprinted minus sign.

    `errors` holds the targets on entry, and the a priori errors e = y − ŷ on exit.
    """
    input_indices, slot_mask, centers, sigmas, weights, update_energy = units
    offsets, distances, phi, inverse_sigmas, update_factors = workspace
    n_slots, n_units = input_indices.shape
    for t in range(len(X)):
        for k in range(n_units):
            distances[k] = 0.0
            update_factors[k] = 0.0
        for s in range(n_slots):
            slot_offsets = offsets[s]
            for k in range(n_units):
                slot_offsets[k] = X[t, input_indices[s, k]]
            for k in range(n_units):
                slot_offsets[k] = (slot_offsets[k] - centers[s, k]) * slot_mask[s, k]
                distances[k] += slot_offsets[k] * slot_offsets[k]
        phi_energy = 0.0
        for k in range(n_units):
            inverse_sigmas[k] = 1 / sigmas[k]
            distances[k] *= inverse_sigmas[k] * inverse_sigmas[k]
            phi[k] = approximate_exp_negative(0.5 * distances[k])
            phi_energy += phi[k] * phi[k]
        step_size = (
            alpha
            if alpha * phi_energy < MAX_NORMALISED_STEP_SIZE
            else MAX_NORMALISED_STEP_SIZE / phi_energy
        )
        for j in range(len(weights)):
            error = errors[t, j]
            for k in range(n_units):
                error -= weights[j, k] * phi[k]
            errors[t, j] = error
            for k in range(n_units):
                delta_w = step_size * error * phi[k]  # equation 2.12: Δw = α·e·φ
                update_factors[k] += delta_w * weights[j, k] * inverse_sigmas[k]
                weights[j, k] += delta_w
                update_energy[k] += delta_w * delta_w
        for k in range(n_units):
            # Equation 2.13: Δσ = Δw·w·‖x − μ‖²/σ³. The lower bound of σ/2 keeps σ positive.
            sigma, lower_bound = sigmas[k] + update_factors[k] * distances[k], 0.5 * sigmas[k]
            sigmas[k] = sigma if sigma > lower_bound else lower_bound
            update_factors[k] *= inverse_sigmas[k]
        for s in range(n_slots):
            for k in range(n_units):
                # Equation 2.14: Δμ = Δw·w·(x − μ)/σ²
                centers[s, k] += update_factors[k] * offsets[s, k]
