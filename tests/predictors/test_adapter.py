"""The members that a user's class needs, and which optional methods are used."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import speechnlp as sn

TWO_TAPS = [1, -0.9, 0.2]


class MinimalPredictor:
    context = n_parameters = 2

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return sn.FixedLinearPredictor(TWO_TAPS).predict(samples)


class Adaptive(MinimalPredictor):
    adaptive = True


class Unstable(MinimalPredictor):
    def predict(self, samples):
        return 10 * super().predict(samples)


class Estimator(BaseEstimator):
    """It has a regressor's `get_params`, and sets `context` only in its constructor."""

    fit, predict = MinimalPredictor.fit, MinimalPredictor.predict

    def __init__(self):
        self.context = self.n_parameters = 2


@pytest.mark.parametrize("predictor_class", [MinimalPredictor, Adaptive, Estimator])
def test_run_free_needs_only_the_required_members(vowel, predictor_class):
    for generate in (
        lambda model: sn.synthesize(model, vowel, 8000, duration=0.02, excitation="noise").samples,
        lambda model: sn.predict_ahead(model, vowel[:40], 3),
        lambda model: sn.resynthesize(model, vowel[:240], 8000, excitation="residual").samples,
    ):
        assert np.allclose(generate(predictor_class()), generate(sn.FixedLinearPredictor(TWO_TAPS)))
    assert (
        isinstance(predictor_class(), sn.Predictor)
        and type(sn.make_predictor(predictor_class)) is predictor_class
    )


def test_run_free_default_may_diverge(vowel):
    assert sn.synthesize(Unstable(), vowel, 8000, search=False).verdict == "diverged"


class Streaming(Adaptive):
    def stream(self):
        return sn.stream(sn.FixedLinearPredictor(TWO_TAPS), 8000)


def test_get_optional_method_ignores_stream_if_predict_is_overridden(vowel):
    class ZeroPredictor(Streaming):
        def predict(self, samples):
            return np.zeros(len(samples))

    assert not sn.evaluate(ZeroPredictor(), vowel, 8000, mode="causal").prediction.any()


@pytest.mark.parametrize("predictor_class", [sn.LPCPredictor, sn.LowDPredictor])
@pytest.mark.parametrize("mode", ["in-sample", "causal"])
def test_get_optional_method_ignores_fast_paths_if_fit_is_overridden(
    speech_8k, predictor_class, mode
):
    class FitCounter(predictor_class):
        fit_count = 0

        def fit(self, signals, rate):
            self.fit_count += 1
            return super().fit(signals, rate)

    model = FitCounter(frame_seconds=0.05, hop_seconds=0.05)
    assert sn.evaluate(model, speech_8k, 8000, mode=mode, start=0.8, end=1).predictor.fit_count >= 4


def test_stream_does_not_call_private_method_of_user_class():
    class Pretrained(MinimalPredictor):
        pretrained = True

        def _iterate(self, seed, excitation):
            return np.full(len(excitation), 123.0)

    assert sn.stream(Pretrained(), 8000).peek() == 0
