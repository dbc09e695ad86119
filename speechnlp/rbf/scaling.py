"""Affine scaling of training data, and the equivalent transformation of a network's parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from speechnlp.rbf.network import GaussianNetwork
from speechnlp.util.checks import Array


@dataclass(frozen=True)
class Scaling:
    """Maps every input and output to (value − offset) / scale."""

    input_offset: Array
    input_scale: Array
    output_offset: Array
    output_scale: Array

    @classmethod
    def fit_standard(cls, X: Array, y: Array) -> Self:
        """Scale to zero mean and a standard deviation of about 1."""
        return cls(*_fit_columns(X, np.mean, np.std), *_fit_columns(y, np.mean, np.std))

    @classmethod
    def fit_min_max(cls, X: Array, y: Array) -> Self:
        """Scale to a minimum of 0 and a range of about 1."""
        return cls(*_fit_columns(X, np.min, np.ptp), *_fit_columns(y, np.min, np.ptp))

    @classmethod
    def fit_max_abs(cls, X: Array, y: Array) -> Self:
        """Scale `X` as `fit_min_max` does, and `y` to a maximum magnitude of 1.

        `y` is not centred, so that a sum of Gaussians still needs no bias, unless its distance
        from zero exceeds its range.
        """
        min_max = cls.fit_min_max(X, y)
        needs_centring = np.abs(y).min(axis=0) > np.ptp(y, axis=0)
        offset = needs_centring * y.mean(axis=0)
        peak = np.abs(y - offset).max(axis=0)
        return replace(min_max, output_offset=offset, output_scale=np.where(peak > 0, peak, 1.0))

    @classmethod
    def make_identity(cls, X: Array, y: Array) -> Self:
        """Leave the data unchanged."""
        n_inputs, n_outputs = X.shape[1], y.shape[1]
        return cls(np.zeros(n_inputs), np.ones(n_inputs), np.zeros(n_outputs), np.ones(n_outputs))

    def scale_data(self, X: Array, y: Array) -> tuple[Array, Array]:
        return (
            (X - self.input_offset) / self.input_scale,
            (y - self.output_offset) / self.output_scale,
        )

    def unscale_network(self, network: GaussianNetwork) -> GaussianNetwork:
        """Convert a network for scaled data to the equivalent network for the original data."""
        linear = network.linear * self.output_scale / self.input_scale[:, None]
        return replace(
            network,
            centers=network.centers * self.input_scale + self.input_offset,
            sharpness=network.sharpness / self.input_scale,
            weights=network.weights * self.output_scale,
            linear=linear,
            bias=network.bias * self.output_scale + self.output_offset - self.input_offset @ linear,
        )

    def scale_network(self, network: GaussianNetwork) -> GaussianNetwork:
        """Invert `unscale_network`."""
        inverse = Scaling(
            -self.input_offset / self.input_scale,
            1 / self.input_scale,
            -self.output_offset / self.output_scale,
            1 / self.output_scale,
        )
        return inverse.unscale_network(network)


def round_to_grid(values: Array, bits: int) -> Array:
    """Round `values`, of magnitude about 1, to multiples of π / 2**bits.

    This removes the rounding errors of scaling, so that rescaled data train an identical network.
    The spacing is irrational so that quantised data do not fall on the rounding boundaries.
    """
    spacing = np.pi / 2**bits
    return np.round(values / spacing) * spacing


def _fit_columns(
    values: Array, compute_offset: Callable[..., Array], compute_spread: Callable[..., Array]
) -> tuple[Array, Array]:
    """Return the offset and scale of every column of `values`.

    Columns whose spreads are all within a factor of e get their mean spread as a common scale, so
    that a unit on delayed samples of one signal stays isotropic. A constant column gets the scale
    max(|value|, 1), which does not amplify its rounding error.
    """
    spread = compute_spread(values, axis=0)
    is_varying = (np.ptp(values, axis=0) > 0) & (spread > 0)
    scale = np.maximum(np.abs(values[0]), 1.0)
    if is_varying.any():
        use_common_scale = spread[is_varying].max() < np.e * spread[is_varying].min()
        scale[is_varying] = spread[is_varying].mean() if use_common_scale else spread[is_varying]
    return compute_offset(values, axis=0), scale
