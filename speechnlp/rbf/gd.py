"""The reference dynamic trainer: batch gradient descent with unit growth and pruning.

It implements Somwang Arisariyawong and Siam Charoenseang, "Dynamic Self-organized Learning for
Optimizing the Complexity Growth of Radial Basis Function Neural Networks". Equation numbers are the
paper's. Thresholds apply to the scaled data: inputs in about [0, 1], and targets of peak magnitude
1. docs/dynamic.md lists the deviations from the paper.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.spatial.distance import cdist

from speechnlp.rbf.history import compute_mean_variance
from speechnlp.rbf.least_squares import CHUNK_SIZE, clip_widths
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.scaling import Scaling, round_to_grid
from speechnlp.rbf.trainer import Trainer, TrainingResult, TrainingState, TrainingTask
from speechnlp.util.checks import Array, check_flag, check_integer, check_number

STEPS_PER_EPOCH = 10
MAX_STEP_SIZE = 1e3
MAX_RETRAINING_EPOCHS = 15  # after a tentative removal, before it is reverted


@dataclass(frozen=True, kw_only=True)
class GDTrainer(Trainer):
    """Batch gradient descent on centres, widths and weights, with growth and pruning of units.

    This is `trainer="gd"`. `DynamicRBFRegressor` lists the options.
    """

    NAME = "gd"
    ISOTROPIC = False
    DEFAULT_MAX_PARAMETERS = 500
    SPEECH_DEFAULTS = frozendict({"max_epochs": 60})

    prune: bool = True
    learning_rate: float = 0.5
    error_goal: float = 0.0125
    min_error: float = 0.02
    stall_percent: float = 0.2
    min_distance: float = 0.03
    min_output: float = 0.05
    max_weight_variance: float = 0.02
    max_epochs: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("prune", self.prune)
        check_number("learning_rate", self.learning_rate, 0, exclude_low=True)
        check_number("error_goal", self.error_goal, 0)
        check_number("min_error", self.min_error, 0)
        check_number("stall_percent", self.stall_percent, 0)
        check_number("min_distance", self.min_distance, 0)
        check_number("min_output", self.min_output, 0, 1)
        check_number("max_weight_variance", self.max_weight_variance, 0)
        check_integer("max_epochs", self.max_epochs)

    def scale_iteration_limit(self, factor: float) -> Self:
        return replace(self, max_epochs=max(1, round(factor * self.max_epochs)))

    def _fit_scaling(self, X: Array, y: Array) -> Scaling:
        return Scaling.fit_max_abs(X, y)

    def _train_scaled(self, task: TrainingTask, state: TrainingState) -> TrainingResult:
        """Descend the squared error, and prune or add a unit whenever it stalls.

        Stop after `max_epochs`, or when the normalised RMS error (NRMS) meets `error_goal` and no
        unit can be pruned.
        """
        # Barzilai-Borwein step sizes amplify rounding errors, so round the data to 14 bits.
        X, y = round_to_grid(task.X, 14), round_to_grid(task.y, 14)
        network = task.initial_network.truncate_units(task.max_parameters)
        target_variance = compute_mean_variance(y)
        parameters_per_unit = 2 * X.shape[1] + y.shape[1]
        max_units = task.max_parameters // parameters_per_unit
        if not network.n_units:  # section 4: the network starts with two units
            for index in state.rng.choice(len(X), min(2, max_units, len(X)), replace=False):
                network = _add_unit(network, X, y, index)
        target_loss = 0.5 * self.error_goal**2 * target_variance * y.size
        step_size = state.step_size or self.learning_rate / len(X)
        descent = compute_descent_direction(network, X, y)
        for epoch in range(1, self.max_epochs + 1):
            previous_loss = descent.loss
            if descent.loss > target_loss:
                network, descent, step_size = _run_epoch(network, descent, step_size, X, y)
            loss = descent.loss
            state.step_size = step_size
            state.history.record_step(network, 2 * loss / y.size, target_variance)
            goal_met = loss <= target_loss
            # Equation 10, second criterion: keep the structure while the loss falls by at least
            # `stall_percent` % per epoch (the paper's R ≥ ε_R).
            if not goal_met and 100 * (previous_loss - loss) >= self.stall_percent * previous_loss:
                continue
            resized_network = None
            # Pruning is costly, so retry a failed attempt only after the loss has changed by 2 %.
            if self.prune and abs(loss - state.loss_at_failed_pruning) > 0.02 * loss:
                max_loss = max(target_loss, loss)
                resized_network = self.prune_unit(network, step_size, max_loss, X, y)
                state.loss_at_failed_pruning = np.inf if resized_network else loss
            if not resized_network and goal_met:
                return TrainingResult(network, "error goal reached")
            # A unit added last would stay untrained, except in the single epochs of `partial_fit`.
            is_final_epoch = epoch == self.max_epochs > 1
            if not resized_network and network.n_units < max_units and not is_final_epoch:
                resized_network = self.grow_unit(network, X, y)
            if resized_network:
                network = resized_network
                descent = compute_descent_direction(network, X, y)
        return TrainingResult(network, "epoch limit reached")

    def grow_unit(self, network: GaussianNetwork, X: Array, y: Array) -> GaussianNetwork | None:
        """Add a unit at the eligible sample of largest error; return None if there is none.

        Equation 10, first and third criteria: a sample is eligible if |e| > `min_error` (e_min) and
        its distance from the nearest centre exceeds `min_distance` (ε_n).
        """
        errors = y - network.predict(X)
        magnitudes = np.abs(errors).max(axis=1)
        magnitudes[cdist(X, network.centers).min(axis=1, initial=np.inf) <= self.min_distance] = 0
        if magnitudes.max() <= self.min_error:
            return None
        return _add_unit(network, X, errors, int(magnitudes.argmax()))

    def prune_unit(
        self, network: GaussianNetwork, step_size: float, max_loss: float, X: Array, y: Array
    ) -> GaussianNetwork | None:
        """Remove one unit by either criterion of section 4; return None if neither applies.

        (a) Equation 12: the unit's output, relative to the largest unit output, is below
        `min_output` (the paper's δ_r) on every sample.
        (b) Equations 13 and 14: ‖w − mean(w)‖² / (n_units − 1) exceeds `max_weight_variance`
        (the paper's δ_HOWV), and retraining without the unit reaches `max_loss`.
        """
        if network.n_units < 2:
            return None
        X_subset = X[:: 1 + len(X) // CHUNK_SIZE]
        outputs = (
            network.compute_activations(X_subset.T) * np.abs(network.weights).max(axis=1)[:, None]
        )
        max_outputs = np.maximum(outputs.max(axis=0), self.min_error + 1e-12)
        normalised_outputs = (outputs / max_outputs).max(axis=1)
        if normalised_outputs.min() < self.min_output:
            return network.remove_unit(int(normalised_outputs.argmin()))
        deviations = network.weights - network.weights.mean(axis=0)
        weight_variances = np.sum(deviations**2, axis=1) / (network.n_units - 1)
        outliers = np.flatnonzero(weight_variances > self.max_weight_variance)
        # Try only the two outliers of smallest total output.
        for index in outliers[np.argsort(outputs[outliers].sum(axis=1))][:2]:
            trial, trial_step_size = network.remove_unit(index), step_size
            descent = compute_descent_direction(trial, X, y)
            for _ in range(MAX_RETRAINING_EPOCHS):
                trial, descent, trial_step_size = _run_epoch(trial, descent, trial_step_size, X, y)
                if descent.loss <= max_loss:
                    return trial
        return None


class DescentDirection(NamedTuple):
    """The loss E = ½Σe² and its negative gradient."""

    loss: float
    nonlinear: Array  # for the centres and widths, in the parametrisation of `compute_jacobian`
    weights: Array  # (n_units, n_outputs)


def compute_descent_direction(network: GaussianNetwork, X: Array, y: Array) -> DescentDirection:
    """Return the loss (equation 7) and its negative gradient (equation 8), summed over chunks."""
    chunk_terms = []
    for start in range(0, len(X), CHUNK_SIZE):
        chunk = slice(start, start + CHUNK_SIZE)
        X_T = np.ascontiguousarray(X[chunk].T)
        phi = network.compute_activations(X_T)
        errors = y[chunk] - phi.T @ network.weights
        jacobian, parameter_units = network.compute_jacobian(X_T, phi)
        nonlinear = np.sum((jacobian @ errors) * network.weights[parameter_units], axis=1)
        chunk_terms.append((0.5 * float(np.sum(errors**2)), nonlinear, phi @ errors))
    return DescentDirection._make(map(sum, zip(*chunk_terms, strict=True)))


def _run_epoch(
    network: GaussianNetwork, descent: DescentDirection, step_size: float, X: Array, y: Array
) -> tuple[GaussianNetwork, DescentDirection, float]:
    """Take STEPS_PER_EPOCH steps of equation 9, from `network` and its direction `descent`.

    Returns the iterate of lowest loss, its direction, and the next step size. Step sizes follow
    Barzilai and Borwein: α ← min(α / max(1 − d_newᵀd / dᵀd, 0.02), MAX_STEP_SIZE). Steps of centres
    and widths are clipped to ±1. The rule is not monotone, so a step is rejected, and α divided by
    4, only if it reaches twice the epoch's initial loss.
    """
    best, max_loss = (network, descent), 2 * descent.loss
    for _ in range(STEPS_PER_EPOCH):
        trial = clip_widths(network.apply_step(np.clip(step_size * descent.nonlinear, -1, 1)))
        trial = replace(trial, weights=network.weights + step_size * descent.weights)
        trial_descent = compute_descent_direction(trial, X, y)
        if trial_descent.loss >= max_loss:
            step_size /= 4
            continue
        d = np.append(descent.nonlinear, descent.weights)
        d_new = np.append(trial_descent.nonlinear, trial_descent.weights)
        relative_curvature = 1 - float((d_new @ d) / (d @ d + np.finfo(float).tiny))
        network, descent = trial, trial_descent
        step_size = min(step_size / max(relative_curvature, 0.02), MAX_STEP_SIZE)
        if descent.loss < best[1].loss:
            best = network, descent
    return *best, step_size


def _add_unit(network: GaussianNetwork, X: Array, errors: Array, index: int) -> GaussianNetwork:
    """Add a unit by equation 11: c = X[index], and σ = the standard deviation of ‖x − c‖.

    Its weight is errors[index], which cancels the error at c. The paper uses the target.
    """
    center = X[[index]]
    width = float(np.linalg.norm(X - center, axis=1).std()) or 1.0
    unit = GaussianNetwork.from_units(
        center, np.full_like(center, 1 / width), errors.shape[1], isotropic=False
    )
    return network.append_units(replace(unit, weights=errors[[index]]))
