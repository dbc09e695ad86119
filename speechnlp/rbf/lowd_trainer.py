"""The default LowD trainer, whose candidates are isotropic units on small subsets of the inputs."""

from dataclasses import dataclass

import numpy as np

from speechnlp.rbf.least_squares import LeastSquaresFit
from speechnlp.rbf.lms import LMSTrainer
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.selection import LeastSquaresTrainer
from speechnlp.util.checks import Array, check_integer


@dataclass(frozen=True, kw_only=True)
class OLSTrainer(LeastSquaresTrainer):
    """`trainer="ols"`: orthogonal least squares on units of at most `max_dimensions` inputs."""

    NAME = "ols"
    ISOTROPIC = True
    DEFAULT_MAX_PARAMETERS = 600

    max_dimensions: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("max_dimensions", self.max_dimensions)

    def draw_wide_candidates(
        self, fit: LeastSquaresFit, count: int, rng: np.random.Generator
    ) -> GaussianNetwork:
        """Draw units of log-normal width on `max_dimensions` inputs, or one fewer."""
        dimensions = rng.integers(max(1, self.max_dimensions - 1), self.max_dimensions + 1, count)
        input_mask = _select_inputs(_draw_sort_keys(fit, count, rng), dimensions)
        centers = fit.draw_centers(count, rng)
        return _make_units(fit, centers, input_mask, rng.lognormal(0.2, 0.35, count))

    def draw_multiscale_candidates(
        self, fit: LeastSquaresFit, count: int, rng: np.random.Generator
    ) -> GaussianNetwork:
        """Draw units of log-uniform width on 1 to `max_dimensions` inputs.

        Half are children: they inherit the inputs of an existing unit, and may add one.
        """
        sort_keys = _draw_sort_keys(fit, count, rng)
        dimensions = rng.integers(1, self.max_dimensions + 1, count)
        if fit.network.n_units:
            n_children = count // 2
            parent_mask = fit.network.input_mask[rng.integers(fit.network.n_units, size=n_children)]
            sort_keys[:n_children][parent_mask] *= 1e-6
            added_dimensions = rng.integers(0, 2, n_children)
            dimensions[:n_children] = np.minimum(
                parent_mask.sum(axis=1) + added_dimensions, self.max_dimensions
            )
        widths = np.exp(rng.uniform(np.log(0.2), np.log(2.0), count))
        centers = fit.draw_centers(count, rng)
        return _make_units(fit, centers, _select_inputs(sort_keys, dimensions), widths)


LOWD_TRAINERS = OLSTrainer, LMSTrainer


def _draw_sort_keys(fit: LeastSquaresFit, count: int, rng: np.random.Generator) -> Array:
    """Return exponential variates, (count, n_inputs), whose rates are the inputs' relevance.

    Selecting the smallest keys of a row is weighted sampling without replacement.
    """
    return rng.exponential(size=(count, len(fit.problem.X_T))) / _compute_input_relevance(fit)


def _select_inputs(sort_keys: Array, dimensions: np.ndarray) -> np.ndarray:
    """Return a mask of the `dimensions[k]` smallest keys in row k of `sort_keys`."""
    last_ranks = np.minimum(dimensions, sort_keys.shape[1]) - 1
    return sort_keys <= np.sort(sort_keys, axis=1)[np.arange(len(sort_keys)), last_ranks, None]


def _make_units(
    fit: LeastSquaresFit, centers: Array, input_mask: np.ndarray, widths: Array
) -> GaussianNetwork:
    """Return isotropic units with σ = widths · √(number of active inputs)."""
    inverse_widths = input_mask / (widths * np.sqrt(input_mask.sum(axis=1)))[:, None]
    return GaussianNetwork.from_units(centers, inverse_widths, len(fit.residual), isotropic=True)


def _compute_input_relevance(fit: LeastSquaresFit) -> Array:
    """Return (1 + mean z²) / 2 per input, which is about 1 if the residual is independent of it.

    The z-scores are those of the correlations of x and |x| with e and |e|. The magnitudes detect
    inputs that act only through interactions with other inputs.
    """
    stride = 1 + fit.problem.X_T.size // 2**15  # subsample to bound the cost
    X_T, residual = fit.problem.X_T[:, ::stride], fit.residual[:, ::stride]
    magnitudes = np.abs(residual)
    features = np.stack([X_T, np.abs(X_T)])
    features -= features.mean(axis=2, keepdims=True)
    responses = np.vstack([residual, magnitudes - magnitudes.mean(axis=1, keepdims=True)])
    null_variance = features**2 @ (responses**2).T
    z_squared = (features @ responses.T) ** 2 / np.maximum(null_variance, np.finfo(float).tiny)
    return 0.5 + 0.5 * z_squared.mean(axis=(0, 2))
