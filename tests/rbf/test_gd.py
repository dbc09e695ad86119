"""The gradient against finite differences; the growth and pruning rules on known cases."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from speechnlp.rbf.gd import GDTrainer, compute_descent_direction
from speechnlp.rbf.network import GaussianNetwork

X_GRID = np.linspace(0, 1, 101)[:, None]


def make_1d_network(centers, weights, width=0.08):
    units = GaussianNetwork.from_units(
        np.c_[centers], np.full((len(centers), 1), 1 / width), 1, isotropic=False
    )
    return replace(units, weights=np.c_[weights].astype(float))


def prune_exact_network(network, max_loss=1e-3, **options):
    """Call `prune_unit` with the network's outputs as the targets."""
    y = network.predict(X_GRID)
    return GDTrainer(**options).prune_unit(network, 0.005, max_loss, X_GRID, y)


def test_compute_descent_direction_matches_numerical_gradient(
    make_random_network, compute_numerical_gradient
):
    rng = np.random.default_rng(1)
    network = make_random_network(rng, 3, 2, 2, isotropic=False, affine=False)
    X, y = rng.normal(size=(5000, 2)), rng.normal(size=(5000, 2))  # more than one chunk
    descent = compute_descent_direction(network, X, y)

    def compute_loss(perturbed_network):
        return 0.5 * np.sum((y - perturbed_network.predict(X)) ** 2)

    nonlinear_gradient = compute_numerical_gradient(
        lambda step: compute_loss(network.apply_step(step)), np.zeros_like(descent.nonlinear)
    )
    weight_gradient = compute_numerical_gradient(
        lambda weights: compute_loss(replace(network, weights=weights)), network.weights
    )
    assert descent.loss == pytest.approx(compute_loss(network))
    assert_allclose(-descent.nonlinear, nonlinear_gradient, atol=1e-4)
    assert_allclose(-descent.weights, weight_gradient, atol=1e-4)


def test_grow_unit_cancels_largest_error():
    network = make_1d_network([0.2], [1])
    y = network.predict(X_GRID) + make_1d_network([0.5, 0.8], [0.2, -0.4]).predict(X_GRID)
    grown = GDTrainer().grow_unit(network, X_GRID, y)
    assert (grown.centers[1, 0], grown.weights[1, 0]) == pytest.approx((0.8, -0.4), abs=1e-3)
    assert 1 / grown.sharpness[1, 0] == pytest.approx(np.abs(X_GRID - 0.8).std())  # equation 11


def test_grow_unit_respects_min_distance_and_min_error():
    network, errors = make_1d_network([0.2], [1]), np.zeros_like(X_GRID)
    errors[[22, 70], 0] = 0.5, 0.1
    y = network.predict(X_GRID) + errors
    assert GDTrainer().grow_unit(network, X_GRID, y).centers[1, 0] == pytest.approx(0.7)
    assert GDTrainer(min_error=0.11).grow_unit(network, X_GRID, y) is None


def test_prune_unit_requires_negligible_output_on_every_sample():
    """Equation 12, with the weight variance criterion disabled."""
    overlapping = make_1d_network([0.3, 0.31, 0.7], [1, 0.005, 1])
    pruned = prune_exact_network(overlapping, max_weight_variance=9)
    assert pruned.centers[:, 0].tolist() == [0.3, 0.7]
    # The middle unit is small, but has the largest output near its centre.
    separated = make_1d_network([0.1, 0.5, 0.9], [1, 0.01, 1])
    assert prune_exact_network(separated, max_weight_variance=9) is None


def test_prune_unit_removes_outlying_weight_only_if_loss_recovers():
    """Equations 13 and 14, with the normalised output criterion disabled."""
    redundant = make_1d_network([0.3, 0.3, 0.7], [0.9, 0.3, 0.9])
    pruned = prune_exact_network(redundant, min_output=0)
    assert pruned.weights[:, 0] == pytest.approx([1.2, 0.9], abs=0.03)
    assert prune_exact_network(redundant, min_output=0, max_weight_variance=0.09) is None
    separated = make_1d_network([0.1, 0.5, 0.9], [0.9, 0.3, 0.9])
    assert prune_exact_network(separated, min_output=0) is None
