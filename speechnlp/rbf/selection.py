"""Model selection for the default trainers.

`ridge_selection` fits many wide units, and `greedy_selection` searches for few units of any width.
The result of lower score, on the scale of the Bayesian information criterion, is returned.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from speechnlp.rbf.gp_augmentation import augment_problem
from speechnlp.rbf.greedy_selection import GreedySearch, is_exact_fit
from speechnlp.rbf.history import Checkpoint
from speechnlp.rbf.initialisation import MAX_PEAKS, initialise_from_peaks
from speechnlp.rbf.least_squares import (
    LeastSquaresFit,
    LeastSquaresProblem,
    clip_widths,
    solve_in_chunks,
)
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.ridge_selection import fit_wide_units
from speechnlp.rbf.scaling import Scaling
from speechnlp.rbf.trainer import Trainer, TrainingResult, TrainingState, TrainingTask
from speechnlp.util.checks import Array, check_flag, check_integer, check_number

MAX_SELECTION_SAMPLES = 4096  # units are selected on a random subset; weights use all samples
# The remaining constants were tuned on Mackey-Glass, sums of Gaussians, and the loudest 100 ms of
# spoken digits.
# Narrow units are the most sensitive to distribution shift, so `shrinkage` times this is added to
# the greedy search's score, per target value.
SHIFT_PENALTY = 5.0
# An evidence gain per target value above this indicates low noise, and disables the early exit.
FULL_SEARCH_EVIDENCE_GAIN = 0.6
N_RESTART_PASSES = 2
UNREGULARISED_COMPLEXITY_PENALTY = 1e-3  # only breaks ties in favour of the smaller network


class _SelectionResult(NamedTuple):
    checkpoints: list[Checkpoint]  # the last is the result
    stop_reason: str
    problem: LeastSquaresProblem  # has the result's `ridge` and `linear_inputs`


@dataclass(frozen=True, kw_only=True)
class LeastSquaresTrainer(Trainer):
    """The base of `OLSTrainer` and `LMTrainer`, which differ in their candidate units."""

    IS_REFERENCE_IMPLEMENTATION = False
    SPEECH_DEFAULTS = frozendict({"shrinkage": 0.3, "fill_gaps": False})
    prune = True  # not a field here: only `LMTrainer` makes it an option

    regularize: bool = True
    shrinkage: float = 0.0
    linear_term: bool = True
    sharp_units: bool = True
    fill_gaps: bool = True
    candidates: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("regularize", self.regularize)
        check_number("shrinkage", self.shrinkage, 0)
        check_flag("linear_term", self.linear_term)
        check_flag("sharp_units", self.sharp_units)
        check_flag("fill_gaps", self.fill_gaps)
        check_integer("candidates", self.candidates, 1, 2000)

    @property
    def supports_sample_weight(self) -> bool:
        return self.regularize

    def draw_wide_candidates(
        self, fit: LeastSquaresFit, count: int, rng: np.random.Generator
    ) -> GaussianNetwork:
        """Draw `count` wide units for ridge selection, centred where the residual is large."""
        raise NotImplementedError

    def draw_multiscale_candidates(
        self, fit: LeastSquaresFit, count: int, rng: np.random.Generator
    ) -> GaussianNetwork:
        """Draw `count` units of varied width for the greedy search, centred likewise."""
        raise NotImplementedError

    def _fit_scaling(self, X: Array, y: Array) -> Scaling:
        return Scaling.fit_standard(X, y)

    def _train_scaled(self, task: TrainingTask, state: TrainingState) -> TrainingResult:
        """Select units on at most MAX_SELECTION_SAMPLES samples, then solve the weights on all."""
        X, y, sample_weight, initial_network, max_parameters = task
        n_inputs, n_outputs = initial_network.linear.shape
        has_linear_term = self.linear_term and (n_inputs + 1) * n_outputs <= max_parameters
        linear_inputs = np.arange(n_inputs if has_linear_term else 0)
        sqrt_sample_weight = np.sqrt(sample_weight / sample_weight.mean())
        full_problem = LeastSquaresProblem(
            X.T.copy(), y.T.copy(), sqrt_sample_weight, linear_inputs
        )
        problem = full_problem
        if len(X) > MAX_SELECTION_SAMPLES:
            indices = state.rng.choice(len(X), MAX_SELECTION_SAMPLES, replace=False)
            problem = full_problem.select_samples(np.sort(indices))
        initial_fit = _fit_initial_units(problem, initial_network, max_parameters)
        result = _select_model(initial_fit, self, state.rng)
        target_variance = float(np.mean(problem.weighted_targets**2))
        for network, mse in result.checkpoints:
            state.history.record_step(network, mse, target_variance)
        network, _ = result.checkpoints[-1]
        if problem is not full_problem:
            full_problem = replace(
                full_problem, ridge=result.problem.ridge, linear_inputs=result.problem.linear_inputs
            )
            network = solve_in_chunks(full_problem, network)
        return TrainingResult(network, result.stop_reason)


def _fit_initial_units(
    problem: LeastSquaresProblem, units: GaussianNetwork, max_parameters: int
) -> LeastSquaresFit:
    """Fit as many of `units` as `max_parameters` allows after the linear term and bias."""
    parameter_budget = max_parameters - problem.n_affine * len(problem.y_T)
    return LeastSquaresFit(problem, clip_widths(units.truncate_units(parameter_budget)))


def _select_model(
    initial_fit: LeastSquaresFit, trainer: LeastSquaresTrainer, rng: np.random.Generator
) -> _SelectionResult:
    """Run ridge selection and a greedy search from `initial_fit`, and return the better result."""
    problem, n_values = initial_fit.problem, initial_fit.residual.size
    n_initial_units = initial_fit.network.n_units
    penalty = float(np.log(n_values)) if trainer.regularize else UNREGULARISED_COMPLEXITY_PENALTY
    search = GreedySearch(
        draw_candidates=partial(trainer.draw_multiscale_candidates, rng=rng),
        max_parameters=trainer.parameter_limit,
        complexity_penalty=penalty,
        regularize=trainer.regularize,
        prune=trainer.prune,
    )
    if n_initial_units and is_exact_fit(initial_fit):
        return _make_search_result(search, search.prune_units(initial_fit, exhaustive=False))
    if not trainer.regularize:
        return _make_search_result(search, search.run_rounds(initial_fit))

    affine_fit = initial_fit
    if n_initial_units:
        affine_fit = LeastSquaresFit(problem, initial_fit.network.truncate_units(0))
    draw_candidates = partial(trainer.draw_wide_candidates, count=trainer.candidates, rng=rng)
    evidence_gain, ridge, checkpoints = fit_wide_units(
        affine_fit, draw_candidates, trainer.parameter_limit, trainer.shrinkage
    )
    stop_reason = "broad units complete" if evidence_gain else "nothing beyond linear"
    ridge_result = _SelectionResult(checkpoints, stop_reason, replace(problem, ridge=ridge))
    shift_penalty = SHIFT_PENALTY * trainer.shrinkage * n_values
    if not trainer.sharp_units or evidence_gain < shift_penalty:
        return ridge_result

    reference_score = search.compute_score(affine_fit) - evidence_gain - shift_penalty
    is_low_noise = evidence_gain > FULL_SEARCH_EVIDENCE_GAIN * n_values + 2 * shift_penalty
    fit = search.run_rounds(initial_fit, np.inf if is_low_noise else reference_score)
    must_keep_units = n_initial_units and not trainer.prune
    if search.compute_score(fit) >= reference_score and not (is_exact_fit(fit) or must_keep_units):
        return ridge_result
    if fit.network.n_units != n_initial_units and not must_keep_units:
        search, fit = _restart_from_peaks(search, fit)
    fit = search.prune_inputs_and_units(fit)
    if trainer.fill_gaps:
        return _retrain_with_augmentation(search, fit, rng)
    return _make_search_result(search, fit)


def _make_search_result(search: GreedySearch, fit: LeastSquaresFit) -> _SelectionResult:
    checkpoints = [*search.checkpoints, (fit.network, fit.mse)]
    return _SelectionResult(checkpoints, search.get_stop_reason(fit), fit.problem)


def _restart_from_peaks(
    search: GreedySearch, fit: LeastSquaresFit
) -> tuple[GreedySearch, LeastSquaresFit]:
    """Return the best of `fit` and of searches from the targets' peaks, with its checkpoints.

    A restart may not exceed the size of `fit`. After the first pass, restarts stop once two exact
    fits agree on the smallest unit count.
    """
    results = [(search, fit)]
    initial_networks = list(initialise_from_peaks(fit.problem, isotropic=fit.network.tied))
    for index, units in enumerate(initial_networks * N_RESTART_PASSES):
        unit_counts = [trial.network.n_units for _, trial in results if is_exact_fit(trial)]
        if index >= len(initial_networks) and unit_counts.count(min(unit_counts, default=0)) > 1:
            break
        limit = fit.problem.n_affine * len(units.bias) + MAX_PEAKS * units.parameters_per_unit[0]
        max_parameters = min(limit, fit.network.n_parameters)
        restart = replace(search, max_parameters=max_parameters, checkpoints=[])
        initial_fit = _fit_initial_units(fit.problem, units, max_parameters)
        results.append((restart, restart.run_rounds(initial_fit)))
    best_search, best_fit = min(results, key=lambda result: search.compute_score(result[1]))
    return replace(search, checkpoints=best_search.checkpoints), best_fit


def _retrain_with_augmentation(
    search: GreedySearch, fit: LeastSquaresFit, rng: np.random.Generator
) -> _SelectionResult:
    """Repeat the search on sparsely augmented data, and refine the result on densely augmented.

    The search starts from `fit` and, if pruning is enabled, also from an empty network. The last
    checkpoint has the MSE on the real samples.
    """
    augmented_problems = None if is_exact_fit(fit) else augment_problem(fit, rng)
    if augmented_problems is None:
        return _make_search_result(search, fit)
    sparse_problem, dense_problem = augmented_problems
    # Pseudo-labels are noise-free, so a small complexity penalty suffices.
    retraining = replace(search, complexity_penalty=1.0, checkpoints=[])
    initial_networks = [fit.network]
    if search.prune:
        initial_networks.append(fit.network.truncate_units(0))
    fits = (
        retraining.run_rounds(LeastSquaresFit(sparse_problem, units)) for units in initial_networks
    )
    best_fit = min(fits, key=retraining.compute_score)
    network = retraining.finalise_fit(LeastSquaresFit(dense_problem, best_fit.network)).network
    problem = fit.problem
    residual = (problem.y_T - network.predict(problem.X_T.T).T) * problem.sqrt_sample_weight
    checkpoints = [*search.checkpoints, (network, float(np.mean(residual**2)))]
    return _SelectionResult(checkpoints, search.get_stop_reason(fit), problem)
