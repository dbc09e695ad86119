"""The default dynamic trainer, whose candidates are anisotropic units on all inputs."""

from dataclasses import dataclass

import numpy as np

from speechnlp.rbf.gd import GDTrainer
from speechnlp.rbf.least_squares import LeastSquaresFit
from speechnlp.rbf.network import GaussianNetwork
from speechnlp.rbf.selection import LeastSquaresTrainer
from speechnlp.util.checks import Array, check_flag


@dataclass(frozen=True, kw_only=True)
class LMTrainer(LeastSquaresTrainer):
    """`trainer="lm"` (Levenberg-Marquardt): least squares on units with one width per input."""

    NAME = "lm"
    ISOTROPIC = False
    DEFAULT_MAX_PARAMETERS = 1200

    prune: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("prune", self.prune)

    def draw_wide_candidates(
        self, fit: LeastSquaresFit, count: int, rng: np.random.Generator
    ) -> GaussianNetwork:
        """Draw strongly anisotropic units of one overall width."""
        return _draw_units(fit, np.full(count, 1.3), 0.8, rng)

    def draw_multiscale_candidates(
        self, fit: LeastSquaresFit, count: int, rng: np.random.Generator
    ) -> GaussianNetwork:
        """Draw mildly anisotropic units of log-uniform overall width."""
        return _draw_units(fit, np.exp(rng.uniform(np.log(0.08), np.log(2.0), count)), 0.4, rng)


DYNAMIC_TRAINERS = LMTrainer, GDTrainer


def _draw_units(
    fit: LeastSquaresFit, widths: Array, anisotropy: float, rng: np.random.Generator
) -> GaussianNetwork:
    """Draw one unit per element of `widths`, with ‖1/σ‖ = 1 / width.

    `anisotropy` is the standard deviation of ln σ across a unit's inputs.
    """
    centers = fit.draw_centers(len(widths), rng)
    axis_scales = rng.lognormal(0, anisotropy, centers.shape)
    inverse_widths = axis_scales / (np.linalg.norm(axis_scales, axis=1) * widths)[:, None]
    return GaussianNetwork.from_units(centers, inverse_widths, len(fit.residual), isotropic=False)
