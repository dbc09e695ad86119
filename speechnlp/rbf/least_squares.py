"""Weighted, ridge-regularised least squares for a `GaussianNetwork`.

The weights, linear term and bias solve the normal equations. Centres and widths are optimised by
Levenberg-Marquardt with variable projection. Units are selected by orthogonal least squares (OLS).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from speechnlp.jit.compiler import kernel
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.util.checks import Array

EXACT_FIT_MSE = 1e-10  # on standardised targets, a smaller MSE is rounding error
MIN_RIDGE = 1e-12  # per sample; keeps the normal equations positive definite
INVERSE_WIDTH_RANGE = (0.02, 200.0)  # on standardised inputs
CHUNK_SIZE = 4096  # samples processed at once, to bound memory


@dataclass(frozen=True)
class LeastSquaresProblem:
    """Standardised data, with the cost Σ (sqrt_sample_weight · e)² + ridge · Σ w².

    The basis functions are, in order: the linear inputs, the constant, and the units. A basis is
    stored as (n_functions, n_samples), multiplied by `sqrt_sample_weight`.
    """

    X_T: Array  # (n_inputs, n_samples)
    y_T: Array  # (n_outputs, n_samples)
    sqrt_sample_weight: Array  # (n_samples,)
    linear_inputs: np.ndarray  # indices of the inputs in the linear term
    ridge: float = 0.0  # applies to the unit weights w only

    @property
    def n_samples(self) -> int:
        return len(self.sqrt_sample_weight)

    @property
    def n_affine(self) -> int:
        """The number of basis functions of the linear term and bias."""
        return len(self.linear_inputs) + 1

    @cached_property
    def affine_basis(self) -> Array:
        """The weighted basis of the linear term and bias: (n_affine, n_samples)."""
        return np.vstack(
            [self.X_T[self.linear_inputs] * self.sqrt_sample_weight, self.sqrt_sample_weight]
        )

    @cached_property
    def weighted_targets(self) -> Array:
        return self.y_T * self.sqrt_sample_weight

    def select_samples(self, indices: np.ndarray | slice) -> Self:
        return replace(
            self,
            X_T=np.ascontiguousarray(self.X_T[:, indices]),
            y_T=self.y_T[:, indices],
            sqrt_sample_weight=self.sqrt_sample_weight[indices],
        )

    def compute_unit_basis(self, network: GaussianNetwork) -> Array:
        """Return the weighted activations: (n_units, n_samples)."""
        return network.compute_activations(self.X_T) * self.sqrt_sample_weight

    def compute_basis(self, network: GaussianNetwork) -> Array:
        """Return the full weighted basis: (n_affine + n_units, n_samples)."""
        if not network.n_units:
            return self.affine_basis
        return np.vstack([self.affine_basis, self.compute_unit_basis(network)])

    def compute_penalties(self, network: GaussianNetwork) -> Array:
        """Return the ridge penalty of every basis function."""
        ridges = np.repeat([0.0, self.ridge], [self.n_affine, network.n_units])
        return ridges + MIN_RIDGE * self.n_samples

    def build_network(self, units: GaussianNetwork, coefficients: Array) -> GaussianNetwork:
        """Return `units` with `coefficients`, (n_affine + n_units, n_outputs), in basis order."""
        bias_index = self.n_affine - 1
        linear = np.zeros_like(units.linear)
        linear[self.linear_inputs] = coefficients[:bias_index]
        weights = coefficients[bias_index + 1 :]
        return replace(units, weights=weights, linear=linear, bias=coefficients[bias_index])


def compute_inverse_cholesky(gram: Array) -> Array:
    """Return W with WᵀW = gram⁻¹: the inverse Cholesky factor of the positive definite `gram`.

    If rounding has made `gram` indefinite, W comes from a clipped eigendecomposition instead, and
    is not triangular.
    """
    factor, info = dpotrf(gram, lower=True)
    if info:
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        return (eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-14 * eigenvalues[-1]))).T
    return dtrtri(factor, lower=True)[0]


class LeastSquaresFit:
    """The optimal weights, linear term and bias for the fixed centres and widths of `units`.

    With the basis B and penalties Λ, the coefficients are θ = A⁻¹By, where A = BBᵀ + Λ.
    `residual`, (n_outputs, n_samples), and `mse` are weighted; `cost` includes the penalties.
    """

    def __init__(self, problem: LeastSquaresProblem, units: GaussianNetwork) -> None:
        self.problem, self.basis = problem, problem.compute_basis(units)
        penalties = problem.compute_penalties(units)
        self.inverse_cholesky = compute_inverse_cholesky(
            self.basis @ self.basis.T + np.diag(penalties)
        )
        projections = self.inverse_cholesky @ (self.basis @ problem.weighted_targets.T)
        self.coefficients = self.inverse_cholesky.T @ projections
        self.residual = problem.weighted_targets - self.coefficients.T @ self.basis
        self.mse = float(np.mean(self.residual**2))
        self.cost = float(np.sum(self.residual**2) + np.sum(penalties @ self.coefficients**2))
        self.network = problem.build_network(units, self.coefficients)

    @property
    def saliencies(self) -> Array:
        """The cost increase if basis function j is removed and the rest refitted: θⱼ² / A⁻¹ⱼⱼ."""
        return np.sum(self.coefficients**2, axis=1) / np.sum(self.inverse_cholesky**2, axis=0)

    def draw_centers(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` input vectors, with probabilities proportional to their residual norms."""
        norms = np.sqrt(np.sum(self.residual**2, axis=0) + MIN_RIDGE)
        return self.problem.X_T.T[rng.choice(len(norms), count, p=norms / norms.sum())]

    def project_out_basis(self, regressors: Array) -> Array:
        """Return weighted `regressors`, (n, n_samples), minus their ridge fit by the basis."""
        coefficients = (regressors @ self.basis.T) @ self.inverse_cholesky.T @ self.inverse_cholesky
        return regressors - coefficients @ self.basis

    def compute_normal_equations(self) -> tuple[Array, Array]:
        """Return the Gauss-Newton Hessian and negative gradient of cost / 2 in centres and widths.

        Variable projection: the coefficients are re-solved after every step, so the span of the
        basis is projected out of the Jacobian.
        """
        unit_basis = self.basis[self.problem.n_affine :]
        jacobian, parameter_units = self.network.compute_jacobian(self.problem.X_T, unit_basis)
        weights = self.network.weights[parameter_units]
        projections = self.inverse_cholesky @ (self.basis @ jacobian.T)
        hessian = (jacobian @ jacobian.T - projections.T @ projections) * (weights @ weights.T)
        return hessian, np.sum((jacobian @ self.residual.T) * weights, axis=1)


def solve_in_chunks(problem: LeastSquaresProblem, units: GaussianNetwork) -> GaussianNetwork:
    """Return `LeastSquaresFit(problem, units).network`, in memory independent of n_samples."""
    gram = np.diag(problem.compute_penalties(units))
    correlations = np.zeros((len(gram), len(problem.y_T)))
    for start in range(0, problem.n_samples, CHUNK_SIZE):
        chunk = problem.select_samples(slice(start, start + CHUNK_SIZE))
        basis = chunk.compute_basis(units)
        gram += basis @ basis.T
        correlations += basis @ chunk.weighted_targets.T
    inverse_cholesky = compute_inverse_cholesky(gram)
    return problem.build_network(units, inverse_cholesky.T @ (inverse_cholesky @ correlations))


def refine_units(fit: LeastSquaresFit, max_iterations: int, tolerance: float) -> LeastSquaresFit:
    """Optimise the centres and widths by Levenberg-Marquardt.

    Stops after `max_iterations`, when eight damping values in succession fail to lower the cost,
    or when a lightly damped step lowers it by a fraction below `tolerance`.
    """
    damping = 1.0
    for _ in range(max_iterations if fit.network.n_units else 0):
        hessian, negative_gradient = fit.compute_normal_equations()
        for _ in range(8):
            # The damping is proportional to the cost, so that it vanishes as the fit becomes exact.
            damped_hessian = hessian + damping * fit.cost * np.eye(len(negative_gradient))
            _, step, info = dposv(damped_hessian.T, negative_gradient, lower=True, overwrite_a=True)
            if not info:
                units = clip_widths(fit.network.apply_step(np.clip(step, -1, 1)))
                trial = LeastSquaresFit(fit.problem, units)
                if trial.cost < fit.cost:
                    break
            damping *= 5
        else:
            break
        relative_decrease, fit = 1 - trial.cost / fit.cost, trial
        if relative_decrease < tolerance and damping < 0.1:
            break
        damping /= 3
    return fit


def clip_widths(network: GaussianNetwork) -> GaussianNetwork:
    """Clip to INVERSE_WIDTH_RANGE, so that no unit degenerates to an impulse or a constant."""
    return replace(
        network, sharpness=np.clip(network.sharpness, *INVERSE_WIDTH_RANGE) * network.input_mask
    )


@kernel
def select_regressors(
    gram: Array,
    correlations: Array,
    ridge: float,
    parameter_counts: np.ndarray,
    parameter_budget: int,
    max_selected: int,
    required_reduction: float,
) -> np.ndarray:
    """Return candidate indices in the order of OLS forward selection.

    `gram` is the candidates' Gram matrix, and `correlations`, (n_candidates, n_outputs), their
    inner products with the residual. Every step selects the largest reduction in squared error per
    parameter, and orthogonalises the other candidates by one step of a pivoted Cholesky
    factorisation. Selection stops when no candidate fits in `parameter_budget`, at `max_selected`
    candidates, or when the total reduction reaches `required_reduction`.
    """
    n, correlations = len(gram), correlations.copy()
    energies, factor = np.empty(n), np.empty((min(max_selected, n), n))
    selected, is_selected = np.empty(n, np.int64), np.zeros(n, np.bool_)
    for i in range(n):
        energies[i] = gram[i, i] + ridge
    n_selected = 0
    while n_selected < len(factor) and required_reduction > 0:
        best, best_reduction = -1, 0.0
        for i in range(n):
            reduction = 0.0
            for j in range(correlations.shape[1]):
                reduction += correlations[i, j] ** 2 / energies[i]
            is_eligible = not is_selected[i] and parameter_counts[i] <= parameter_budget
            if is_eligible and (
                best < 0
                or reduction * parameter_counts[best] > best_reduction * parameter_counts[i]
            ):
                best, best_reduction = i, reduction
        if best < 0:
            break
        pivot, factor_row = np.sqrt(energies[best]), factor[n_selected]
        for i in range(n):
            factor_row[i] = gram[best, i] / pivot
        for k in range(n_selected):
            multiplier = factor[k, best] / pivot
            for i in range(n):
                factor_row[i] -= multiplier * factor[k, i]
        for j in range(correlations.shape[1]):
            projection = correlations[best, j] / pivot
            for i in range(n):
                correlations[i, j] -= factor_row[i] * projection
        for i in range(n):
            energies[i] = max(energies[i] - factor_row[i] ** 2, ridge)
        selected[n_selected], is_selected[best] = best, True
        n_selected += 1
        parameter_budget -= parameter_counts[best]
        required_reduction -= best_reduction
    return selected[:n_selected]
