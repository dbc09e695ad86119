"""The contract that every built-in predictor satisfies."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import speechnlp as sn

SPECS = [
    "lpc",
    "lpc:method=covariance",
    "lpc:method=burg",
    "lpc:pitch=true",
    "lowd",
    "lowd:trainer=ols,regularize=false,max_parameters=60",
    "lowd:trainer=ols,order=6,lag=3",
    "lowd:trainer=ols,normalisation=running",
    "lowd:trainer=lms,max_periods=30",
    "dynamic",
    "dynamic:trainer=gd,max_epochs=40",
    "lowd:trainer=sequential",
    "dynamic:trainer=sequential",
    "rls",
    "online",
    "online:effort=best",
    Ridge(),
]


@pytest.fixture(scope="module", params=SPECS, ids=str)
def spec(request):
    return request.param


@pytest.fixture(scope="module")
def make_predictor(spec):
    return partial(sn.make_predictor, spec)


@pytest.fixture(scope="module")
def fitted(make_predictor, vowel):
    return make_predictor().fit(vowel, 8000)


def test_predictor_satisfies_protocol_and_has_gain(fitted, vowel):
    assert isinstance(fitted, sn.Predictor)
    assert np.var(vowel - fitted.predict(vowel)) < np.var(vowel) / 4


@given(t=st.integers(0, 399))
def test_predict_ignores_current_and_future_samples(fitted, vowel, t):
    perturbed = np.r_[vowel[:t], 9 - 50 * vowel[t:400]]
    assert np.array_equal(fitted.predict(perturbed)[: t + 1], fitted.predict(vowel[:400])[: t + 1])


def test_evaluate_causal_mode_ignores_future_samples(make_predictor, speech_8k):
    signal = speech_8k[6400:8400]
    perturbed = np.r_[signal[:1230], 9 - 50 * signal[1230:]]
    first, second = (
        sn.evaluate(make_predictor(), x, 8000, mode="causal") for x in (signal, perturbed)
    )
    assert first.scored.start == 240
    assert np.array_equal(first.prediction[:991], second.prediction[:991])


@pytest.mark.parametrize("level", [1e-9, -0.1, 3e4])
def test_evaluate_is_invariant_to_level(spec, make_predictor, vowel, level):
    gains = [sn.evaluate(make_predictor(), x, 8000).gain_db for x in (vowel, level * vowel)]
    is_linear = str(spec).startswith(("lpc", "rls", "Ridge"))
    assert gains[1] == pytest.approx(gains[0], abs=0.01 if is_linear else 0.2)


def test_evaluate_gives_equal_gain_for_integers_and_floats(make_predictor, vowel):
    integers = np.rint(vowel / abs(vowel).max() * 32767).astype(np.int16)
    gains = [
        sn.evaluate(make_predictor(), x, 8000).gain_db for x in (integers, integers.astype(float))
    ]
    assert gains[0] == gains[1]


@pytest.mark.parametrize("shape", [(-1, 1), (1, -1)])
def test_predict_accepts_column_and_row_vectors(make_predictor, fitted, vowel, shape):
    shaped = vowel.reshape(shape)
    assert np.array_equal(make_predictor().fit(shaped, 8000).predict(shaped), fitted.predict(vowel))


def test_fit_and_iterate_are_deterministic(make_predictor, fitted, vowel):
    assert np.array_equal(make_predictor().fit(vowel, 8000).predict(vowel), fitted.predict(vowel))
    assert np.array_equal(fitted.iterate(vowel, 50), fitted.iterate(vowel, 50))


def test_fit_on_constant_frame_predicts_the_constant(make_predictor):
    constant = np.full(800, 0.25)
    model = make_predictor().fit(constant, 8000)
    assert model.predict(constant)[400:] == pytest.approx(0.25, abs=1e-3)
    assert np.isfinite(make_predictor().fit(0 * constant, 8000).iterate(0 * constant, 100)).all()


def test_stream_recovers_after_digital_silence(make_predictor, speech_8k):
    speech = speech_8k[6400:8000]
    signal = np.r_[speech, np.zeros(8000), speech]
    residual = signal - sn.stream(make_predictor(), 8000).predict(signal)
    assert np.isfinite(residual).all()
    assert 10 * np.log10(residual[-800:].var() / residual[800:1600].var()) < 1.5


def test_iterate_agrees_with_predict(fitted, vowel):
    seed, excitation = vowel[:400], np.random.default_rng(0).normal(0, 1e-3, 60)
    for excitation_argument in (None, excitation):
        run = fitted.iterate(seed, 60, excitation_argument)
        predicted = fitted.predict(np.r_[seed, run])[400:]
        assert np.allclose(
            run - predicted, 0 if excitation_argument is None else excitation_argument, atol=1e-9
        )


def test_fit_accepts_list_of_signals(make_predictor, vowel):
    model = make_predictor().fit([vowel[:400], vowel[400:]], 8000)
    assert np.var(vowel - model.predict(vowel)) < np.var(vowel) / 4


def test_predictor_errors_name_their_cause(make_predictor, fitted, vowel):
    with pytest.raises(sn.InputError, match="not fitted"):
        make_predictor().predict(vowel)
    with pytest.raises(sn.InputError, match=f"1 samples.*{fitted.context}"):
        fitted.iterate(vowel[:1], 5)
    with pytest.raises(sn.InputError, match=r"excitation has 4 samples.*n_samples=5"):
        fitted.iterate(vowel, 5, np.zeros(4))
    for invalid_samples, cause in ((np.ones((9, 2)), "1-D"), ([np.nan] * 99, "NaN"), ([], "empty")):
        for call in (fitted.predict, partial(make_predictor().fit, rate=8000)):
            with pytest.raises(sn.InputError, match=cause):
                call(invalid_samples)


def test_fit_subsamples_large_design_matrix(ar2, monkeypatch):
    monkeypatch.setattr("speechnlp.frontend.design_matrix.MAX_TRAINING_VALUES", 6000)
    signal, a = ar2
    model = sn.make_predictor("lowd", order=2).fit([signal[:9001], signal[9001:]], 8000)
    assert model.network_.linear[:, 0] == pytest.approx(-a[1:], abs=0.05)
