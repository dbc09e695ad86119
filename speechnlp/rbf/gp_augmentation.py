"""Data augmentation with pseudo-labels from a Gaussian process (the `fill_gaps` option).

A network with nearly as many parameters as samples is unconstrained between the samples. Synthetic
samples, interpolated between nearest neighbours and jittered, regularise it there.
"""

from dataclasses import replace
from itertools import product

import numpy as np
lazy from scipy.spatial.distance import cdist

from speechnlp.rbf.least_squares import (
    LeastSquaresFit,
    LeastSquaresProblem,
    compute_inverse_cholesky,
)
from speechnlp.util.checks import Array

MAX_SAMPLES, MAX_INPUTS = 2000, 12  # the hyperparameter search is O(n_inputs · n_samples³)
MIN_PARAMETER_RATIO = 0.25  # unit parameters per target value; smaller networks are not augmented
# The remaining constants were tuned on Mackey-Glass with τ = 17.
N_NEIGHBOURS = 6
MAX_INTERPOLATION = 1.2  # 0 is the source sample and 1 its neighbour; above 1 extrapolates
# (jitter, relative residual scale) for every synthetic copy of the training set in one batch. The
# jitter is a fraction of the distance to the farthest of the N_NEIGHBOURS neighbours.
COPY_SETTINGS = ((0.1, 1.0), (0.1, 1.0), (0.1, 1.0), (0.45, 0.35))
N_DENSE_BATCHES = 4
# Divides the fitted length scales: samples along a trajectory overestimate the smoothness across
# trajectories.
LENGTH_SCALE_DIVISOR = 1.6
# The factor on a synthetic sample's residual in the cost, relative to a real sample's.
MIN_RESIDUAL_SCALE, MAX_RESIDUAL_SCALE = 0.05, 0.4


def augment_problem(
    fit: LeastSquaresFit, rng: np.random.Generator
) -> tuple[LeastSquaresProblem, LeastSquaresProblem] | None:
    """Return `fit.problem` with one batch of synthetic samples, and with N_DENSE_BATCHES.

    Returns None if the network is small, the data are outside the size limits, or the Gaussian
    process is much less accurate than the network.
    """
    problem, network = fit.problem, fit.network
    X, is_active = problem.X_T.T, network.input_mask.sum(axis=0) > 0
    is_large = network.parameters_per_unit.sum() > MIN_PARAMETER_RATIO * fit.residual.size
    if not (is_large and N_NEIGHBOURS < len(X) <= MAX_SAMPLES and is_active.sum() <= MAX_INPUTS):
        return None
    # The process models only the inputs that are active in a unit; the rest stay linear.
    inactive_linear = network.linear * ~is_active[:, None]
    process = _fit_gaussian_process(X[:, is_active], problem.y_T.T - X @ inactive_linear)
    residual_scale = min(MAX_RESIDUAL_SCALE, 3 * np.sqrt(fit.mse / process.leave_one_out_mse))
    if residual_scale < MIN_RESIDUAL_SCALE:
        return None
    distances = cdist(X[:, is_active], X[:, is_active])
    neighbours = np.argsort(distances, axis=1, kind="stable")[:, 1 : N_NEIGHBOURS + 1]
    sources = np.tile(np.arange(len(X)), len(COPY_SETTINGS))
    jitter, relative_scale = np.repeat(COPY_SETTINGS, len(X), axis=0).T
    jitter_std = jitter * distances[sources, neighbours[sources, -1]] / np.sqrt(is_active.sum())

    def draw_batch() -> tuple[Array, Array]:
        """Return the transposed inputs and pseudo-labels of one synthetic sample per source."""
        endpoints = neighbours[sources, rng.integers(N_NEIGHBOURS, size=len(sources))]
        directions = X[endpoints] - X[sources]
        X_new = X[sources] + directions * rng.uniform(0, MAX_INTERPOLATION, (len(sources), 1))
        X_new += jitter_std[:, None] * rng.normal(size=X_new.shape)
        return X_new.T, (process.predict(X_new[:, is_active]) + X_new @ inactive_linear).T

    def append_batches(n_batches: int) -> LeastSquaresProblem:
        """Return the problem with new batches, whose total weight is independent of their count."""
        inputs, labels = zip(*(draw_batch() for _ in range(n_batches)), strict=True)
        batch_scale = residual_scale / np.sqrt(n_batches) * relative_scale
        sqrt_weight = batch_scale * problem.sqrt_sample_weight[sources]
        return replace(
            problem,
            X_T=np.ascontiguousarray(np.hstack([problem.X_T, *inputs])),
            y_T=np.hstack([problem.y_T, *labels]),
            sqrt_sample_weight=np.append(
                problem.sqrt_sample_weight, np.tile(sqrt_weight, n_batches)
            ),
        )

    return append_batches(1), append_batches(N_DENSE_BATCHES)


class _GaussianProcess:
    """Regression with the Matérn 3/2 kernel (1 + r)·exp(−r), r = ‖(x − x′)·inverse_scales‖.

    It oscillates far less between samples than a squared-exponential kernel. scikit-learn's
    implementation takes 7 times as long to fit 500 samples, and gives no leave-one-out error.
    """

    def __init__(self, X: Array, y: Array, inverse_scales: Array, noise_variance: float) -> None:
        self.inverse_scales = inverse_scales
        self.noise_variance = noise_variance
        self.X_scaled = X * inverse_scales
        inverse_cholesky = compute_inverse_cholesky(
            self._compute_kernel(X) + noise_variance * np.eye(len(X))
        )
        y_whitened = inverse_cholesky @ y
        self.coefficients = inverse_cholesky.T @ y_whitened
        inverse_diagonal = np.sum(inverse_cholesky**2, axis=0)[:, None]
        self.leave_one_out_mse = float(np.mean((self.coefficients / inverse_diagonal) ** 2))
        # n·ln(yᵀK⁻¹y) + ln|K|: doubled, up to a constant, with the signal variance profiled out.
        self.negative_log_likelihood = (
            len(X) * np.log(np.sum(y_whitened**2)) - 2 * np.linalg.slogdet(inverse_cholesky)[1]
        )

    def predict(self, X: Array) -> Array:
        """Return the posterior mean: (n_samples, n_outputs)."""
        return self._compute_kernel(X) @ self.coefficients

    def _compute_kernel(self, X: Array) -> Array:
        r = cdist(X * self.inverse_scales, self.X_scaled)
        return (1 + r) * np.exp(-r)


def _fit_gaussian_process(X: Array, y: Array) -> _GaussianProcess:
    """Maximise the likelihood: a grid for the noise, then coordinate search for length scales."""
    inverse_scales = np.ones(X.shape[1])
    processes = (_GaussianProcess(X, y, inverse_scales, noise) for noise in (1e-8, 1e-5, 1e-3))
    best = min(processes, key=lambda process: process.negative_log_likelihood)
    for step, input_index in product((2, 2, 1.4), range(X.shape[1])):
        for factor in (1 / step, step):
            factors = np.where(np.arange(X.shape[1]) == input_index, factor, 1)
            trial = _GaussianProcess(X, y, best.inverse_scales * factors, best.noise_variance)
            if trial.negative_log_likelihood < best.negative_log_likelihood:
                best = trial
                break
    return _GaussianProcess(X, y, LENGTH_SCALE_DIVISOR * best.inverse_scales, best.noise_variance)
