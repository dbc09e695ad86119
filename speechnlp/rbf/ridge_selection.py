"""Ridge regression on many wide units, followed by subset selection, which suits noisy data.

All candidates are fitted jointly, with the ridge that maximises the marginal likelihood (the
Bayesian evidence). Orthogonal least squares then selects a subset that reproduces that fit.
Selecting against the ridge fit rather than the targets keeps the selection from fitting noise.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speechnlp.rbf.history import Checkpoint
from speechnlp.rbf.least_squares import (
    EXACT_FIT_MSE,
    MIN_RIDGE,
    LeastSquaresFit,
    LeastSquaresProblem,
    select_regressors,
)
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.util.checks import Array

# Search grids, per sample.
UNIT_RIDGE_GRID = np.logspace(-6, 3, 37)
AFFINE_RIDGE_GRID = np.logspace(np.log10(MIN_RIDGE), 0, 13)
# Tuned on the loudest 100 ms of the spoken digits and the twelve sentences.
SUBSET_RIDGE_FRACTION = 0.02  # of the optimal ridge; the subset's target is already smooth
INPUT_ATTENUATION = 0.55  # the amplitude factor in `_compute_level_penalty`
MAX_UNEXPLAINED_FRACTION = 0.01  # see `_select_subset`
MIN_EVIDENCE_GAIN = 4.0  # with a smaller `evidence_gain`, no units are added


class RidgeSelectionResult(NamedTuple):
    evidence_gain: float  # 2·ln(Bayes factor) over the affine model; 0 if that model is retained
    ridge: float
    checkpoints: list[Checkpoint]  # the last is the result


def fit_wide_units(
    affine_fit: LeastSquaresFit,
    draw_candidates: Callable[[LeastSquaresFit], GaussianNetwork],
    max_parameters: int,
    shrinkage: float,
) -> RidgeSelectionResult:
    """Extend `affine_fit`, which has no units, by those that the marginal likelihood supports.

    `shrinkage` scales a penalty on the units' output energy and on their effect at other input
    levels. The checkpoints are the affine model, then a quarter, half and all of the subset.
    """
    problem = affine_fit.problem
    scaled_eigenvectors, rotated_basis = _factorise_affine_solver(problem)
    affine_coefficients = scaled_eigenvectors @ (rotated_basis @ problem.weighted_targets.T)
    residual = problem.weighted_targets - affine_coefficients.T @ problem.affine_basis
    residual_energy = float(np.sum(residual**2))
    parameter_budget = max_parameters - affine_coefficients.size
    affine_network = problem.build_network(affine_fit.network, affine_coefficients)
    checkpoints = [(affine_network, residual_energy / residual.size)]
    # The smallest unit has 3 parameters.
    if residual_energy <= EXACT_FIT_MSE * residual.size or parameter_budget < 3:
        return RidgeSelectionResult(0.0, 0.0, checkpoints)

    candidates = draw_candidates(affine_fit)
    regressors = problem.compute_unit_basis(candidates)
    # Subtract every candidate's affine fit, whose coefficients are (n_candidates, n_affine).
    affine_components = regressors @ rotated_basis.T @ scaled_eigenvectors.T
    regressors -= affine_components @ problem.affine_basis
    gram, correlations = regressors @ regressors.T, regressors @ residual.T
    ridge, evidence_gain = _select_ridge(gram, correlations, residual_energy, problem)
    if evidence_gain < MIN_EVIDENCE_GAIN:
        return RidgeSelectionResult(0.0, 0.0, checkpoints)

    if shrinkage:
        gram += shrinkage * (gram + _compute_level_penalty(problem, candidates, affine_components))
    identity = np.eye(len(gram))
    ridge_weights: np.ndarray = np.linalg.solve(gram + ridge * identity, correlations)
    metric = gram + (SUBSET_RIDGE_FRACTION * ridge + MIN_RIDGE * np.trace(gram)) * identity
    selected = _select_subset(
        metric, ridge_weights, residual_energy, candidates.parameters_per_unit, parameter_budget
    )
    for n_units in sorted({len(selected) // divisor for divisor in (4, 2, 1)} - {0}):
        subset = selected[:n_units]
        weights = np.linalg.solve(metric[np.ix_(subset, subset)], metric[subset] @ ridge_weights)
        coefficients = np.vstack(
            [affine_coefficients - affine_components[subset].T @ weights, weights]
        )
        mse = float(np.mean((residual - weights.T @ regressors[subset]) ** 2))
        checkpoints.append((problem.build_network(candidates.take(subset), coefficients), mse))
    return RidgeSelectionResult(evidence_gain, ridge, checkpoints)


def _compute_level_penalty(
    problem: LeastSquaresProblem, candidates: GaussianNetwork, affine_components: Array
) -> Array:
    """Return P such that wᵀPw is the squared deviation from the affine model at other levels.

    The low-level term evaluates the candidates on attenuated inputs; it uses every second sample,
    hence the factor 2. At much higher levels the activations vanish, so the high-level term is the
    change that the candidates make to the linear coefficients.
    """
    subsampled = problem.select_samples(slice(None, None, 2))
    attenuated = replace(subsampled, X_T=subsampled.X_T * INPUT_ATTENUATION)
    deviation = (
        attenuated.compute_unit_basis(candidates) - affine_components @ attenuated.affine_basis
    )
    slopes, linear_basis = affine_components[:, :-1], problem.affine_basis[:-1]
    return 2 * (deviation @ deviation.T) + slopes @ (linear_basis @ linear_basis.T) @ slopes.T


def _select_subset(
    metric: Array,
    ridge_weights: Array,
    residual_energy: float,
    parameter_counts: np.ndarray,
    parameter_budget: int,
) -> np.ndarray:
    """Select candidates that approximate the ridge fit, in the norm ‖w‖² = wᵀ·metric·w.

    Selection stops when the approximation error is MAX_UNEXPLAINED_FRACTION of the fit's energy,
    or of the energy that the fit leaves in the residual if that is smaller.
    """
    correlations = metric @ ridge_weights
    fit_energy = float(np.sum(ridge_weights * correlations))
    max_error = MAX_UNEXPLAINED_FRACTION * min(fit_energy, residual_energy - fit_energy)
    return select_regressors(
        metric,
        correlations,
        1e-6 * metric.diagonal().min(),
        parameter_counts,
        int(parameter_budget),
        len(parameter_counts),
        fit_energy - max_error,
    )


def _factorise_affine_solver(problem: LeastSquaresProblem) -> tuple[Array, Array]:
    """Return U(S + λI)⁻¹ and UᵀB, whose product maps targets to ridge-fitted affine coefficients.

    B is the affine basis, and BBᵀ = USUᵀ. λ minimises the leave-one-out error Σ(e / (1 − h))²;
    it matters when a few samples have a high leverage h.
    """
    basis = problem.affine_basis
    eigenvalues, eigenvectors = np.linalg.eigh(basis @ basis.T)
    eigenvalues, rotated_basis = np.maximum(eigenvalues, 0), eigenvectors.T @ basis
    ridges = problem.n_samples * AFFINE_RIDGE_GRID
    inverse_eigenvalues = 1 / (eigenvalues + ridges[:, None])
    one_minus_leverage = np.maximum(
        1 - inverse_eigenvalues @ (rotated_basis * rotated_basis), 1e-12
    )
    leave_one_out_errors = np.zeros(len(ridges))
    for target in problem.weighted_targets:
        residuals = target - (inverse_eigenvalues * (rotated_basis @ target)) @ rotated_basis
        leave_one_out_errors += np.sum((residuals / one_minus_leverage) ** 2, axis=1)
    return eigenvectors * inverse_eigenvalues[leave_one_out_errors.argmin()], rotated_basis


def _select_ridge(
    gram: Array, correlations: Array, residual_energy: float, problem: LeastSquaresProblem
) -> tuple[float, float]:
    """Return the ridge λ of highest marginal likelihood, and 2·ln(Bayes factor) over no units.

    The latter is −n_outputs · ((n_samples − n_affine)·ln ρ + Σ ln(1 + s/λ)), where s are the
    eigenvalues of `gram`, and ρ is the minimum ridge cost divided by `residual_energy`.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    eigenvalues = np.maximum(eigenvalues, 0)
    squared_projections = np.sum((eigenvectors.T @ correlations) ** 2, axis=1)
    ridges = problem.n_samples * UNIT_RIDGE_GRID[:, None]
    explained_energy = np.sum(squared_projections / (eigenvalues + ridges), axis=1)
    cost_ratios = np.maximum(1 - explained_energy / residual_energy, 1e-12)
    degrees_of_freedom = max(problem.n_samples - problem.n_affine, 0)
    log_determinants = np.log1p(eigenvalues / ridges).sum(1)
    gains = -len(problem.y_T) * (degrees_of_freedom * np.log(cost_ratios) + log_determinants)
    return float(ridges[gains.argmax(), 0]), float(gains.max())
