"""Greedy search for a small network, which suits low-noise data (the `sharp_units` option).

Every round adds candidates by orthogonal least squares, refines all centres and widths by
Levenberg-Marquardt, and prunes units by an information criterion.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from speechnlp.rbf.history import Checkpoint
from speechnlp.rbf.least_squares import (
    EXACT_FIT_MSE,
    MIN_RIDGE,
    LeastSquaresFit,
    LeastSquaresProblem,
    refine_units,
    select_regressors,
)
from speechnlp.rbf.network import GaussianNetwork

# Tuned on Mackey-Glass and on sums of Gaussians.
CANDIDATES_PER_ROUND = 300
MAX_ROUNDS = 60
MAX_STALLED_ROUNDS = 4  # consecutive
MIN_IMPROVEMENT = 0.005  # in score per target value; a round that improves less has stalled
MIN_IMPROVEMENT_ABOVE_REFERENCE = 0.05  # the same, while the score exceeds `reference_score`
MAX_EXHAUSTIVE_UNITS = 12  # up to this size, it is cheap to try the removal of every unit


def is_exact_fit(fit: LeastSquaresFit) -> bool:
    """Return whether the error is only rounding, with fewer parameters than target values."""
    return fit.mse <= EXACT_FIT_MSE and fit.network.n_parameters < fit.residual.size


@dataclass
class GreedySearch:
    """The settings of a search, and one checkpoint per completed round."""

    draw_candidates: Callable[[LeastSquaresFit, int], GaussianNetwork]
    max_parameters: int
    complexity_penalty: float  # per parameter; ln N gives the Bayesian information criterion
    regularize: bool
    prune: bool
    checkpoints: list[Checkpoint] = field(default_factory=list)

    def compute_score(self, fit: LeastSquaresFit) -> float:
        """Return N·ln(MSE) + complexity_penalty·n_parameters for N target values; lower wins."""
        deviance = fit.residual.size * np.log(max(fit.mse, EXACT_FIT_MSE))
        return float(deviance + self.complexity_penalty * fit.network.n_parameters)

    def run_rounds(self, fit: LeastSquaresFit, reference_score: float = np.inf) -> LeastSquaresFit:
        """Search from `fit`, and return the fit of lowest score.

        Two stalled rounds end the search early while the best score exceeds `reference_score`.
        """
        best = fit = self._refine_and_prune(fit, reference_score)
        stalled_rounds = 0
        for _ in range(MAX_ROUNDS):
            if is_exact_fit(best) or stalled_rounds == MAX_STALLED_ROUNDS:
                break
            fit = self._refine_and_prune(self._add_units(fit), reference_score)
            improvement = (self.compute_score(best) - self.compute_score(fit)) / fit.residual.size
            best = fit if improvement > 0 else best
            above_reference = self.compute_score(best) > reference_score
            threshold = MIN_IMPROVEMENT_ABOVE_REFERENCE if above_reference else MIN_IMPROVEMENT
            stalled_rounds = 0 if improvement > threshold else stalled_rounds + 1
            if above_reference and stalled_rounds >= 2:
                return best
        return self.finalise_fit(best)

    def prune_inputs_and_units(self, fit: LeastSquaresFit) -> LeastSquaresFit:
        """Remove linear coefficients, inputs and then units, while that lowers the score."""
        if not (self.prune and self.regularize):
            return fit
        for _ in range(fit.network.n_parameters):
            score = self.compute_score(fit)
            trials = (refine_units(trial, 10, 1e-2) for trial in _iter_input_removals(fit))
            accepted = next((trial for trial in trials if self.compute_score(trial) < score), None)
            if accepted is None:
                break
            fit = accepted
        return self.finalise_fit(self.prune_units(self.finalise_fit(fit), exhaustive=True))

    def prune_units(self, fit: LeastSquaresFit, *, exhaustive: bool) -> LeastSquaresFit:
        """Remove the least salient unit repeatedly, while that lowers the score.

        If `exhaustive`, the remaining units are refined before a removal is scored, and every unit
        of a small network is tried.
        """
        while self.prune and fit.network.n_units:
            try_all = exhaustive and fit.network.n_units <= MAX_EXHAUSTIVE_UNITS
            for index in _rank_units_by_saliency(fit)[: MAX_EXHAUSTIVE_UNITS if try_all else 1]:
                trial = LeastSquaresFit(fit.problem, fit.network.remove_unit(index))
                trial = refine_units(trial, 30, 2e-2) if exhaustive else trial
                if self.compute_score(trial) < self.compute_score(fit):
                    fit = trial
                    break
            else:
                break
        return fit

    def finalise_fit(self, fit: LeastSquaresFit) -> LeastSquaresFit:
        """Re-estimate the ridge, and refine the units to a tight tolerance."""
        if self.regularize:  # the ridge was estimated before the last growth, from a larger MSE
            fit = LeastSquaresFit(_reestimate_ridge(fit), fit.network)
        return refine_units(fit, 40, 3e-4)

    def get_stop_reason(self, fit: LeastSquaresFit) -> str:
        if is_exact_fit(fit):
            return "exact fit"
        is_full = self._get_remaining_budget(fit) < fit.network.parameters_per_unit.max(initial=1)
        return "parameter limit reached" if is_full else "no further gain"

    def _get_remaining_budget(self, fit: LeastSquaresFit) -> int:
        """Return how many parameters may be added, within `max_parameters` and the data's size."""
        n_values = fit.residual.size
        limit = min(self.max_parameters, n_values * 3 // 4 if self.regularize else n_values)
        n_affine_parameters = fit.problem.n_affine * len(fit.residual)
        return int(limit - n_affine_parameters - fit.network.parameters_per_unit.sum())

    def _refine_and_prune(self, fit: LeastSquaresFit, reference_score: float) -> LeastSquaresFit:
        """Complete a round and record it. A small fit below `reference_score` gets more effort."""
        fit = refine_units(fit, 8, 3e-3)
        is_small = fit.network.n_units <= MAX_EXHAUSTIVE_UNITS
        exhaustive = self.regularize and is_small and self.compute_score(fit) < reference_score
        fit = self.prune_units(
            refine_units(fit, 50, 1e-3) if exhaustive else fit, exhaustive=exhaustive
        )
        self.checkpoints.append((fit.network, fit.mse))
        return fit

    def _add_units(self, fit: LeastSquaresFit) -> LeastSquaresFit:
        """Add up to 1 + n_units // 3 candidates. A full network first loses its least salient."""
        max_added = 1 + fit.network.n_units // 3
        if (
            self.prune
            and fit.network.n_units
            and self._get_remaining_budget(fit) < fit.network.parameters_per_unit.max()
        ):
            retained = _rank_units_by_saliency(fit)[1 + max_added // 3 :]
            fit = LeastSquaresFit(fit.problem, fit.network.take(retained))
        problem = _reestimate_ridge(fit) if self.regularize else fit.problem
        candidates = self.draw_candidates(fit, CANDIDATES_PER_ROUND)
        regressors = fit.project_out_basis(problem.compute_unit_basis(candidates))
        selected = select_regressors(
            regressors @ regressors.T,
            regressors @ fit.residual.T,
            problem.ridge + 1e-6 * problem.n_samples,
            candidates.parameters_per_unit,
            self._get_remaining_budget(fit),
            max_added,
            np.inf,
        )
        return LeastSquaresFit(problem, fit.network.append_units(candidates.take(selected)))


def _iter_input_removals(fit: LeastSquaresFit) -> Iterator[LeastSquaresFit]:
    """Yield refits with one input removed.

    The first lacks the least salient linear coefficient. For isotropic units, up to three follow in
    which an input of low total saliency is deactivated in all units.
    """
    problem, network = fit.problem, fit.network
    if problem.n_affine > 1:
        index = fit.saliencies[: problem.n_affine - 1].argmin()
        linear_inputs = np.delete(problem.linear_inputs, index)
        yield LeastSquaresFit(replace(problem, linear_inputs=linear_inputs), network)
    if network.tied:
        input_saliencies = fit.saliencies[problem.n_affine :] @ network.input_mask
        active_inputs = np.flatnonzero(input_saliencies)
        for input_index in active_inputs[np.argsort(input_saliencies[active_inputs])][:3]:
            reduced = replace(network, sharpness=network.sharpness.copy())
            reduced.sharpness[:, input_index] = 0
            yield LeastSquaresFit(problem, reduced.take(reduced.input_mask.sum(axis=1) > 0))


def _rank_units_by_saliency(fit: LeastSquaresFit) -> np.ndarray:
    """Return the unit indices in ascending order of saliency per parameter."""
    return np.argsort(fit.saliencies[fit.problem.n_affine :] / fit.network.parameters_per_unit)


def _reestimate_ridge(fit: LeastSquaresFit) -> LeastSquaresProblem:
    """Return the problem with the empirical Bayes ridge MSE / min(mean(w²), 1)."""
    weights = fit.network.weights
    weight_variance = np.mean(weights**2) if weights.size else 1.0
    return replace(fit.problem, ridge=fit.mse / min(weight_variance + MIN_RIDGE, 1.0))
