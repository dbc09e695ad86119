import numpy as np
import pytest

from speechnlp.rbf.network import GaussianNetwork


@pytest.fixture(scope="session")
def make_random_network():
    """Return a factory of networks whose units have random, non-empty sets of active inputs."""

    def make_network(rng, n_units, n_inputs, n_outputs, *, isotropic, affine=True):
        input_mask = rng.random((n_units, n_inputs)) < 0.6
        input_mask[np.arange(n_units), rng.integers(n_inputs, size=n_units)] = True
        return GaussianNetwork(
            centers=rng.normal(0, 0.5, (n_units, n_inputs)),
            sharpness=input_mask * rng.uniform(0.4, 1.2, (n_units, 1 if isotropic else n_inputs)),
            weights=rng.normal(size=(n_units, n_outputs)),
            linear=affine * rng.normal(0, 0.1, (n_inputs, n_outputs)),
            bias=affine * rng.normal(size=n_outputs),
            tied=isotropic,
        )

    return make_network


@pytest.fixture(scope="session")
def compute_numerical_gradient():
    """Return a function that differentiates a scalar `function` at `x` by central differences."""

    def compute_gradient(function, x):
        steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
        derivatives = [(function(x + step) - function(x - step)) / 2e-6 for step in steps]
        return np.reshape(derivatives, x.shape)

    return compute_gradient
