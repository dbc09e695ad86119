import numpy as np
import pytest
from numpy.testing import assert_allclose

from speechnlp.rbf.scaling import Scaling


@pytest.mark.parametrize(
    "fit_scaling", [Scaling.fit_standard, Scaling.fit_min_max, Scaling.fit_max_abs]
)
def test_unscale_network_and_scale_network_preserve_predictions(make_random_network, fit_scaling):
    rng = np.random.default_rng(0)
    X, y = rng.normal(5, [1, 100, 0.01], (50, 3)), rng.normal(-90, [2, 30], (50, 2))
    scaling, network = fit_scaling(X, y), make_random_network(rng, 5, 3, 2, isotropic=False)
    unscaled_network = scaling.unscale_network(network)
    X_scaled, scaled_outputs = scaling.scale_data(X, unscaled_network.predict(X))
    assert_allclose(scaled_outputs, network.predict(X_scaled), atol=1e-9)
    rescaled_network = scaling.scale_network(unscaled_network)
    assert_allclose(rescaled_network.predict(X_scaled), scaled_outputs, atol=1e-9)
