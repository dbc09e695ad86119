"""What the network predictors offer beyond the Predictor protocol."""

import json
import pickle
from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import speechnlp as sn
from speechnlp.predictors.networks import DynamicPredictor, LowDPredictor
from speechnlp.util.checks import InputError

RATE = 8000
DEFAULT_PREDICTORS = [LowDPredictor(), DynamicPredictor()]
REFERENCE_PREDICTORS = [
    LowDPredictor(trainer="lms", max_periods=60),
    DynamicPredictor(trainer="gd", max_epochs=10),
]
parametrize_default_trainers = pytest.mark.parametrize(
    "predictor", DEFAULT_PREDICTORS, ids=lambda p: p.trainer
)
parametrize_all_trainers = pytest.mark.parametrize(
    "predictor", DEFAULT_PREDICTORS + REFERENCE_PREDICTORS, ids=lambda p: p.trainer
)


def measure_gain_improvement(predictor, samples):
    """Return the held-out gain over covariance LPC."""
    gains = (sn.evaluate(p, samples, RATE).gain_db for p in (predictor, "lpc:method=covariance"))
    return next(gains) - next(gains)


@pytest.fixture(scope="module")
def loud_frames(speech_8k):
    frames = speech_8k[: len(speech_8k) // 800 * 800].reshape(-1, 800)
    return frames[np.argsort(frames.std(axis=1))[-10:]]


@parametrize_default_trainers
def test_network_beats_its_linear_term_on_held_out_speech(predictor, loud_frames):
    linear = predictor.with_options(max_parameters=13)
    with_units, without_units = (
        np.mean([measure_gain_improvement(p, x) for x in loud_frames]) for p in (predictor, linear)
    )
    assert with_units > max(1.0, without_units + 0.1)


@parametrize_default_trainers
def test_network_matches_lpc_on_white_noise(predictor):
    noises = np.random.default_rng(0).normal(size=(10, 800))
    assert np.mean([measure_gain_improvement(predictor, noise) for noise in noises]) > -0.1


@parametrize_default_trainers
def test_predict_falls_back_to_linear_term_after_level_jump(predictor, vowel):
    fitted = predictor.with_options().fit(vowel * 1e-4, RATE)
    linear = sn.make_predictor("lpc", method="covariance").fit(vowel * 1e-4, RATE)
    assert np.std(vowel - fitted.predict(vowel)) < 1.2 * np.std(vowel - linear.predict(vowel))


@parametrize_default_trainers
def test_network_predicts_henon_map(predictor):
    henon = [0.3, 0.1]
    for _ in range(500):
        henon.append(1 - 1.4 * henon[-1] ** 2 + 0.3 * henon[-2])
    assert measure_gain_improvement(predictor.with_options(order=4), np.array(henon)) > 40


@parametrize_all_trainers
@pytest.mark.parametrize("levels", [2**15, 8])
def test_fit_is_invariant_to_sign_and_level(predictor, vowel, levels):
    samples = np.round(vowel * levels / np.abs(vowel).max())
    original, rescaled = (predictor.with_options().fit(samples * k, RATE) for k in (1, -0.0037))
    assert_allclose(
        rescaled.predict(samples * -0.0037) / -0.0037, original.predict(samples), atol=1e-4 * levels
    )


@parametrize_all_trainers
def test_get_state_round_trips_through_npz(predictor, vowel, tmp_path):
    fitted = predictor.with_options(order=5, lag=2).fit(-vowel, RATE)
    np.savez(tmp_path / "state.npz", **fitted.get_state())
    restored = type(fitted)(**json.loads(json.dumps(fitted.options)))
    with np.load(tmp_path / "state.npz", allow_pickle=False) as state:
        restored.set_state(dict(state))
    assert_array_equal(restored.iterate(vowel, 50), fitted.iterate(vowel, 50))
    assert_array_equal(restored.history["units"], fitted.history["units"])
    assert list(restored.lag_usage) == [1, 3, 5, 7, 9]
    assert sum(restored.lag_usage.values()) == np.count_nonzero(fitted.get_state()["sharpness"]) > 0


def test_set_state_rejects_corrupt_state(vowel):
    state = LowDPredictor().fit(vowel, RATE).get_state()
    corrupt_states = [{name: state[name] for name in state if name != "bias"}]
    corrupt_states += [
        state | change
        for change in (
            {"weights": state["weights"][1:]},
            {"centers": state["centers"] * np.nan},
            {"scale": np.array("loud")},
            {"rate": np.array([1, 2])},
            {"history_units": np.zeros((2, 2))},
        )
    ]
    for corrupt_state in corrupt_states:
        with pytest.raises(InputError):
            LowDPredictor().set_state(corrupt_state)
    with pytest.raises(InputError, match="11"):
        LowDPredictor(order=11).set_state(state)


@parametrize_all_trainers
def test_refit_recovers_after_constant_frame(predictor, vowel):
    model = predictor.with_options().fit(vowel, RATE).refit(np.full(800, 0.25), RATE)
    assert_array_equal(model.predict(vowel), 0.25)
    assert np.std(vowel - model.refit(vowel, RATE).predict(vowel)) < 0.8 * np.std(vowel)


@pytest.mark.parametrize("predictor", REFERENCE_PREDICTORS, ids=lambda p: p.trainer)
def test_refit_warm_starts_reference_trainers(predictor, vowel):
    model = predictor.with_options().fit(vowel, RATE)
    initial_errors = model.history["error"]
    refit_errors = model.refit(3 * vowel, RATE).history["error"]
    assert len(refit_errors) < len(initial_errors)
    assert refit_errors[0] < 1.1 * initial_errors[-1] < initial_errors[0]


def test_scale_range_replaces_range_of_segment(vowel):
    model = LowDPredictor(trainer="lms", scale_range=(-2, 2), max_periods=2).fit(vowel, RATE)
    assert sorted(model.front_end_.normalisation.apply(np.array([-2.0, 2.0]))) == [0, 1]


@parametrize_default_trainers
def test_trial_variants_sustain_a_vowel(predictor, vowel):
    sound = sn.synthesize(predictor, vowel, RATE)
    context = sound.predictor.context
    assert sound.verdict == "sustained"
    assert_allclose(
        sound.predictor.predict(sound.samples)[context:], sound.samples[context:], atol=1e-9
    )


@parametrize_all_trainers
@pytest.mark.parametrize(("rate", "period"), [(8000, None), (50, None), (768_000, 12_000.0)])
def test_trial_variants_keep_class_and_trainer(predictor, rate, period):
    variants = predictor.trial_variants(rate, period) + predictor.frame_variants(rate, period or 1)
    assert {(type(v), v.trainer) for v in variants} == {(type(predictor), predictor.trainer)}


@pytest.mark.parametrize("option", [{"trainer": "gd"}, {"scale_range": (1, 1)}, {"recency": -1}])
def test_constructor_rejects_invalid_options(option):
    with pytest.raises(InputError, match=next(iter(option))):
        LowDPredictor(**option)


@pytest.mark.parametrize("name", ["lowd", "dynamic"])
def test_fit_ignores_constant_padding_at_frame_end(vowel, name):
    frames = vowel[:200], np.pad(vowel[:200], (0, 600))
    original, padded = (sn.make_predictor(name).fit(frame, 8000).predict(vowel) for frame in frames)
    assert np.array_equal(original, padded)


def test_max_units_applies_only_if_mode_selects_sequential_trainer(vowel):
    default_row, explicit_row = (
        sn.compare([f"lowd:{trainer}max_units=32"], vowel, 8000, mode="causal").rows()[0]
        for trainer in ("", "trainer=sequential,")
    )
    assert default_row["gain_db"] == explicit_row["gain_db"]
    with pytest.raises(sn.InputError, match="default trainer outside causal mode is ols"):
        sn.evaluate("lowd:max_units=32", vowel, 8000)
    with pytest.raises(sn.InputError, match="trainer=lms; set trainer=sequential"):
        sn.make_predictor("lowd:trainer=lms,max_units=32")


@pytest.mark.parametrize("predictor_class", [LowDPredictor, DynamicPredictor])
def test_constructor_with_sequential_trainer_returns_instance_of_same_class(predictor_class, vowel):
    class Subclass(predictor_class):
        pass

    model = predictor_class(trainer="sequential", order=8).fit(vowel, RATE)
    assert type(model) is predictor_class and model.adaptive and model.order == 8
    expected = model.predict(vowel)
    assert_array_equal(model.stream().predict(vowel), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(vowel), expected)
    assert_array_equal(
        Subclass(trainer="sequential", order=8).fit(vowel, RATE).predict(vowel), expected
    )
    assert not hasattr(predictor_class(), "stream")


@parametrize_default_trainers
def test_copy_is_independent_of_original(predictor, vowel):
    original = predictor.with_options().fit(vowel, RATE)
    expected, duplicate = original.predict(vowel), copy(original)
    duplicate.recency = 0.0
    duplicate.fit(vowel, RATE)
    assert_array_equal(original.predict(vowel), expected)
    unweighted = predictor.with_options(recency=0).fit(vowel, RATE)
    assert_array_equal(duplicate.predict(vowel), unweighted.predict(vowel))


def test_subclass_shares_attributes_and_methods_with_its_model(vowel):
    class WarmStarted(LowDPredictor):
        frame_seconds = 0.05

        def __init__(self, **options):
            super().__init__(**options)
            self.network_ = None

        def fit(self, signals, rate):
            return self.refit(signals, rate)

        def get_state(self):
            return super().get_state() | {"extra": np.zeros(1)}

    model = WarmStarted(order=4, frame_seconds=0.02).fit(vowel, RATE)
    assert model.frame_seconds == 0.02 and model.network_.linear.shape == (4, 1)
    assert {"weights", "extra"} <= model.get_state().keys()
    assert {"order", "network_", "history", "lag_usage"} <= set(dir(model))


def test_predict_can_be_wrapped_on_an_instance(vowel):
    model = LowDPredictor(order=4).fit(vowel, RATE)
    predict, expected = model.predict, model.predict(vowel) / 2
    model.predict = lambda samples: predict(samples) / 2
    assert_array_equal(model.predict(vowel), expected)


def test_to_causal_form_applies_options_of_subclass_constructor():
    class Preset(LowDPredictor):
        def __init__(self, order=4, **options):
            super().__init__(order=order, **options)

    class Unweighted(LowDPredictor):
        def __init__(self, **options):
            super().__init__(recency=0, **options)

    causal = Preset().to_causal_form()
    assert (causal.trainer, causal.order) == ("sequential", 4)
    with pytest.raises(InputError, match="in causal mode is sequential: recency"):
        Unweighted().to_causal_form()


@pytest.mark.parametrize(
    "change", [{"order": 4}, {"lag": 2}, {"trainer": "lms"}, {"candidates": 9}]
)
def test_setattr_rejects_option_that_fit_would_ignore(change):
    model, ((name, value),) = LowDPredictor(), change.items()
    setattr(model, name, model.options[name])
    with pytest.raises(AttributeError, match=f"with_options.{name}="):
        setattr(model, name, value)
