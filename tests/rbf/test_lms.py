"""The LMS updates against finite differences; the growth and pruning rules on known cases."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from speechnlp.rbf.lms import LMSTrainer, init_unit_statistics, prune_unit, run_epoch
from speechnlp.rbf.network import GaussianNetwork


def make_lowd_network(input_mask, weights):
    input_mask = np.array(input_mask, float)
    return replace(
        GaussianNetwork.from_units(0.3 * input_mask, input_mask, 1, isotropic=True),
        weights=np.c_[weights].astype(float),
    )


def split_example_network(update_energy, max_parameters=99):
    """Call `split_unit` on two 1-D units and one unit that has all three inputs."""
    network = make_lowd_network([[1, 0, 0], [0, 1, 0], [1, 1, 1]], [1, 2, 3])
    statistics = init_unit_statistics(network)
    statistics["epoch_update_energy"] = update_energy
    rng = np.random.default_rng(0)
    return LMSTrainer().split_unit(network, statistics, 0.1, max_parameters, rng)[0]


def pack_parameters(network):
    """Return one row per unit: its centre, σ in exp(−d²/2σ²), and its weights."""
    sigmas = 1 / (np.sqrt(2) * network.sharpness.max(axis=1))
    return np.column_stack([network.centers, sigmas, network.weights])


def test_run_epoch_matches_numerical_stochastic_gradient_descent(
    make_random_network, compute_numerical_gradient
):
    rng = np.random.default_rng(0)
    network = make_random_network(rng, 5, 3, 2, isotropic=True, affine=False)
    X, y, sample_order = rng.normal(size=(12, 3)), rng.normal(size=(12, 2)), rng.permutation(12)
    expected_parameters = pack_parameters(network)
    losses, expected_update_energy = [], 0
    for x, target in zip(X[sample_order], y[sample_order], strict=True):

        def compute_loss(parameters, x=x, target=target):
            distances = (network.input_mask * (x - parameters[:, :3]) ** 2).sum(axis=1)
            outputs = np.exp(-distances / (2 * parameters[:, 3] ** 2)) @ parameters[:, 4:]
            return 0.5 * np.sum((target - outputs) ** 2)

        step = -0.025 * compute_numerical_gradient(compute_loss, expected_parameters)
        losses.append(compute_loss(expected_parameters))
        expected_parameters += step
        expected_update_energy += np.sum(step[:, 4:] ** 2, axis=1)
    updated_network, update_energy, mean_loss = run_epoch(network, X, y, sample_order, 0.025)
    assert_allclose(pack_parameters(updated_network), expected_parameters, rtol=1e-6)
    assert_allclose(update_energy, expected_update_energy, rtol=1e-6)
    assert mean_loss == pytest.approx(np.mean(losses) / 2)  # averaged over the two outputs


@pytest.mark.parametrize(
    ("update_energy", "epoch_count", "weight", "initial_weight"),
    [(0.1, 1, 2, 1), (1, 10, 2, 1), (1, 1, 0.1, -0.9), (1, 1, 2, -18)],
    ids=["small updates", "many epochs", "small weight", "large displacement"],
)
def test_prune_unit_removes_lowest_sensitivity(update_energy, epoch_count, weight, initial_weight):
    """Equation 2.30 gives 2 and 3 for units 0 and 2, and at most 0.2 for unit 1."""
    network = make_lowd_network(np.eye(3), [2, weight, 3])
    statistics = init_unit_statistics(network)
    statistics["total_update_energy"] = [1, update_energy, 1]
    statistics["epoch_count"] = [1, epoch_count, 1]
    statistics["initial_weights"][:, 0] = 1, initial_weight, 2
    pruned_network, pruned_statistics = prune_unit(network, statistics)
    assert pruned_network.weights[:, 0].tolist() == [2, 3]
    assert_array_equal(pruned_statistics, statistics[[0, 2]])


def test_split_unit_selects_largest_update_energy_with_inactive_input():
    grown = split_example_network([0.1, 0.5, 9.0])
    assert grown.weights[:2, 0].tolist() == [1, 3]
    assert grown.centers[2:].tolist() == [
        [0.25, 0.3, 0],
        [0.75, 0.3, 0],
        [0, 0.3, 0.25],
        [0, 0.3, 0.75],
    ]
    assert_allclose(grown.sharpness[2:].max(axis=1), 1 / (0.1 * np.sqrt(2)))


def test_split_unit_respects_max_parameters():
    assert split_example_network([0.1, 0.5, 9.0], max_parameters=23).n_units == 3
    assert split_example_network([0.1, 0.5, 9.0], max_parameters=24).n_units == 6
