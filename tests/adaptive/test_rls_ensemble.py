import numpy as np
import pytest
from numba import njit

from speechnlp.adaptive import rls_ensemble
from speechnlp.adaptive.rls_ensemble import N_ORDERS, EnsembleConfig, init_ensembles
from speechnlp.adaptive.running_normalisation import UpdateParameters
from speechnlp.jit.simd import LANES, make_aligned_float32


@njit
def update_ensembles(*arguments):
    """Call the inlined kernel, which has no Python entry point."""
    rls_ensemble.update_ensembles(*arguments)


def test_update_ensembles_matches_weighted_least_squares_in_every_lane():
    rng = np.random.default_rng(0)
    regressors = rng.standard_normal((601, 6)).astype(np.float32)
    targets = regressors[:, 4] - 0.5 * regressors[:, 1] + rng.standard_normal(601)
    weights = rng.uniform(0.2, 2, 601)
    configs = [EnsembleConfig([4, 0, 1, 5], 20, 200), EnsembleConfig([1, 2, 3, 4, 0], 30, 90)]
    state, outputs = init_ensembles(configs), make_aligned_float32(2)
    for t in range(601):
        # The last weight is negligible, which disables the leverage shrinkage.
        update = UpdateParameters(weights[t - 1] if t < 600 else 1e-9, 1e-9, 0.98, 100.0)
        update_ensembles(state, targets[t - 1], update, regressors[t], outputs)

    for ensemble, order_index, lane in np.ndindex(2, N_ORDERS, LANES):
        indices = configs[ensemble].regressor_indices
        X = regressors[:, indices[: len(indices) * (order_index + 1) // N_ORDERS]]
        forgetting = float(state.forgetting[ensemble, lane])
        scale = np.sqrt(weights[:599] * forgetting ** np.arange(599)[::-1])
        solution = np.linalg.lstsq(X[:599] * scale[:, None], targets[:599] * scale)[0]
        prediction = state.predictions[ensemble, order_index, lane]
        assert prediction == pytest.approx(X[600] @ solution, abs=1e-4)
