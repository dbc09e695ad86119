import numpy as np
import pytest
from scipy.signal import lfilter

import speechnlp as sn


def test_predict_ahead_of_first_order_model_uses_power_of_coefficient(vowel):
    prediction = sn.predict_ahead(sn.FixedLinearPredictor([1, -0.9]), vowel, 3)
    assert np.allclose(prediction, np.r_[0, 0, 0, 0.9**3 * vowel[:-3]])


@pytest.mark.parametrize("name", ["lpc", "lowd", "rls", "online"])
def test_predict_ahead_matches_predict_and_ignores_samples_within_horizon(vowel, name):
    model = sn.make_predictor(name).fit(vowel, 8000)
    segment = vowel[:300]
    assert np.allclose(sn.predict_ahead(model, segment, 1)[12:], model.predict(segment)[12:])
    modified = np.r_[segment[:200], -segment[200:]]
    prediction = sn.predict_ahead(model, segment, 5)
    modified_prediction = sn.predict_ahead(model, modified, 5)
    assert np.array_equal(prediction[:205], modified_prediction[:205])
    assert prediction[205] != modified_prediction[205]


def test_gain_by_horizon_matches_cumulative_impulse_response_energy(ar2):
    signal, a = ar2
    error_power = np.cumsum(lfilter([1], a, np.eye(1, 8)[0]) ** 2)
    gains = sn.gain_by_horizon("lpc:order=2", signal, 8000, 8)
    assert np.allclose(gains, 10 * np.log10(signal.var() / error_power), atol=0.5)


def test_free_runs_searches_horizon_settings_on_training_segment_only(vowel, monkeypatch):
    searches, scored_predictors = {}, []

    def record_search(predictor, samples, *arguments, **options):
        searches[len(samples)] = sn.synthesize(predictor, samples, *arguments, **options)
        return searches[len(samples)]

    def record_predictor(predictor, *arguments, **options):
        scored_predictors.append(predictor)
        return np.zeros(1)

    monkeypatch.setattr("speechnlp.experiments.iterate.synthesize", record_search)
    monkeypatch.setattr("speechnlp.experiments.iterate.gain_by_horizon", record_predictor)
    sn.free_runs(["lowd"], vowel, 8000, start=0, duration=0.3)
    training_length = sn.evaluate("lpc", vowel, 8000).scored.start
    assert scored_predictors[0] is searches[training_length].predictor
    assert searches[len(vowel)].predictor not in scored_predictors
