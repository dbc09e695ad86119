"""`LPCPredictor` and `FixedLinearPredictor`, beyond the contract that all predictors share."""

import numpy as np
import pytest
from scipy.signal import lfilter

import speechnlp as sn
from speechnlp.lpc.analysis import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_lpc_predictor_pools_signals_without_concatenating(ar2, method):
    def fit_coefficients(signals):
        return sn.LPCPredictor(method=method).fit(signals, 8000).coefficients_

    first, second = ar2[0][:500], ar2[0][5000:5700]
    pooled = fit_coefficients([first, second])
    assert np.allclose(pooled, fit_coefficients([second, first]), atol=1e-10)
    assert not np.allclose(pooled, fit_coefficients(first))


@pytest.mark.parametrize("mode", ["in-sample", "held-out", "causal"])
def test_lpc_predictor_with_pitch_predicts_periodic_excitation(ar2, mode):
    signal = lfilter([1], ar2[1], np.tile(np.random.default_rng(0).standard_normal(71), 60))
    short_term_gain_db, long_term_gain_db = (
        sn.evaluate(f"lpc:order=2,pitch={pitch}", signal, 8000, mode=mode, start=0.1).gain_db
        for pitch in (False, True)
    )
    assert long_term_gain_db > short_term_gain_db + 5


def test_fixed_linear_predictor_is_not_refitted(ar2):
    signal, _ = ar2
    result = sn.evaluate(sn.FixedLinearPredictor([1, -1]), signal, 8000)
    assert np.allclose(result.residual, np.diff(signal, prepend=0)[result.scored])
