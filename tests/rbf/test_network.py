from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from speechnlp.rbf.network import GaussianNetwork
from speechnlp.util.checks import InputError

SEEDS = st.integers(0, 2**32 - 1)


def predict_with_numpy(network, X):
    distances = (((X[:, None] - network.centers) * network.sharpness) ** 2).sum(axis=2)
    return np.exp(-distances) @ network.weights + X @ network.linear + network.bias


@given(SEEDS, st.integers(0, 9), st.integers(1, 13), st.integers(1, 3), st.integers(0, 700))
def test_predict_matches_numpy(make_random_network, seed, n_units, n_inputs, n_outputs, n_samples):
    rng = np.random.default_rng(seed)
    network = make_random_network(rng, n_units, n_inputs, n_outputs, isotropic=False)
    X = rng.normal(size=(n_samples, n_inputs)) * rng.choice([0.3, 3, 1e9], (n_samples, 1))
    assert_allclose(network.predict(X), predict_with_numpy(network, X), rtol=1e-9, atol=1e-11)


@given(SEEDS, st.booleans())
def test_compute_jacobian_matches_finite_differences(make_random_network, seed, isotropic):
    rng = np.random.default_rng(seed)
    network, X_T = make_random_network(rng, 4, 5, 1, isotropic=isotropic), rng.normal(size=(5, 30))
    jacobian, parameter_units = network.compute_jacobian(X_T, network.compute_activations(X_T))
    assert len(jacobian) == network.parameters_per_unit.sum() - network.n_units
    steps = 1e-5 * np.eye(len(jacobian))
    for derivative, unit_index, step in zip(jacobian, parameter_units, steps, strict=True):
        forward = network.apply_step(step).compute_activations(X_T)
        backward = network.apply_step(-step).compute_activations(X_T)
        expected = np.outer(np.arange(4) == unit_index, derivative)
        assert_allclose((forward - backward) / 2e-5, expected, atol=1e-7)


def test_run_in_place_matches_python_loop(make_random_network):
    rng = np.random.default_rng(0)
    network, delays = make_random_network(rng, 11, 3, 1, isotropic=True), np.array([1, 4, 7])
    signal = rng.normal(size=40)
    expected = signal.copy()
    for t in range(7, 40):
        expected[t] += predict_with_numpy(network, expected[None, t - delays])[0, 0]
    network.run_in_place(signal, delays)
    assert_allclose(signal, expected, atol=1e-8)


def test_n_parameters_matches_thesis_table_3_1():
    input_mask = np.arange(4) < np.repeat([1, 2, 3], [4, 124, 115])[:, None]
    network = GaussianNetwork.from_units(
        np.zeros(input_mask.shape), 1.0 * input_mask, 1, isotropic=True
    )
    assert network.n_parameters == 1083
    assert replace(network, linear=np.ones((4, 1))).n_parameters == 1083 + 4 + 1
    assert replace(network, tied=False).n_parameters == 2 * input_mask.sum() + 243


def test_gaussian_network_rejects_invalid_shapes_and_delays(make_random_network):
    network = make_random_network(np.random.default_rng(0), 3, 2, 1, isotropic=True)
    for parameter_name, invalid_call in (
        ("weights", lambda: replace(network, weights=np.zeros((2, 1)))),
        ("X", lambda: network.predict(np.zeros((5, 3)))),
        ("X_T", lambda: network.compute_activations(np.zeros((3, 5)))),
        ("phi", lambda: network.compute_jacobian(np.zeros((2, 5)), np.zeros((3, 4)))),
        ("delays", lambda: network.run_in_place(np.zeros(9), np.array([1, 2, 3]))),
        ("delays", lambda: network.run_in_place(np.zeros(9), np.array([-1, 2]))),
    ):
        with pytest.raises(InputError, match=f"^{parameter_name} must"):
            invalid_call()
