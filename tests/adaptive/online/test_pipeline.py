"""Prediction gain of `online`, and of `rls` as its baseline, on speech and synthetic signals."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter, sawtooth

from speechnlp import evaluate, load
from speechnlp.adaptive.online.fallback_mixer import FALLBACK_ORDER, get_fallback_options
from speechnlp.audio.reading import bundled, read_audio
from speechnlp.audio.resampling import resample
from speechnlp.evaluation.measures import compute_prediction_gain, compute_segmental_gain
from speechnlp.predictors.adaptive import OnlinePredictor, RLSPredictor
from speechnlp.util.checks import InputError

RLS, ONLINE, BEST = RLSPredictor(), OnlinePredictor(), OnlinePredictor(effort="best")
FALLBACK = RLSPredictor(order=FALLBACK_ORDER, **get_fallback_options(8000))
parametrize_predictors = pytest.mark.parametrize("predictor", [RLS, ONLINE], ids=["rls", "online"])

TIME = np.arange(6000)
NOISE = np.random.default_rng(0).standard_normal(len(TIME))
SYNTHETIC_SIGNALS = {
    "noise": NOISE,
    "brief noise": NOISE[:100],
    "resonance": lfilter([1], [1, -1.8, 0.95], NOISE),
    "random walk": NOISE.cumsum(),
    "tone": np.sin(np.pi / 4 * TIME),
    "high tone": np.cos(3 * TIME),
    "two tones": np.sin(0.345 * TIME) + 0.5 * np.sin(1.1 * TIME + 1),
    "tone with a gap": np.sin(0.345 * TIME) * (abs(TIME - 3000) > 500),
    "chirp": np.sin(1e-4 * TIME**2),
    "square": np.sign(np.sin(0.345 * TIME)),
    "clicks": 1.0 * (TIME % 80 == 0),
    "step": 1.0 * (TIME > 3000),
    "growth": np.sin(0.345 * TIME) * 1.01**TIME,
}


def compute_residual(predictor, samples, rate=8000):
    return samples - predictor.fit(np.zeros(4), rate).predict(samples)


def compute_gains(predictor, samples, rate=8000):
    """Return the pooled and the segmental prediction gain in dB, from a cold start."""
    error = compute_residual(predictor, samples, rate)
    return np.array(
        [compute_prediction_gain(samples, error), compute_segmental_gain(samples, error, rate)]
    )


def test_online_gain_increases_with_every_stage(speech_8k):
    variants = [RLS, OnlinePredictor(stages="short-term"), OnlinePredictor(stages="pitch")]
    variants += [OnlinePredictor(stages="memory"), ONLINE]
    gains_db = np.array([compute_gains(predictor, speech_8k) for predictor in [*variants, BEST]])
    assert (np.diff(gains_db, axis=0) > 0.05).all()
    assert (gains_db[4] - gains_db[0] > [3.5, 2.4]).all()


def test_ablation_preserves_predictions_and_matches_stages_memory(speech_8k):
    speech = speech_8k[5000:9000]
    stream = ONLINE.make_ablation_variants()[0].fit(np.zeros(4), 8000).stream()
    assert np.array_equal(speech - stream.predict(speech), compute_residual(ONLINE, speech))
    uncorrected_residual = compute_residual(OnlinePredictor(stages="memory"), speech)
    expected_energy = uncorrected_residual @ uncorrected_residual
    assert stream.get_diagnostics()["uncorrected_error_energy"] == pytest.approx(expected_energy)


def test_online_best_outperforms_rls_on_logistic_map():
    orbit = [0.3]
    for _ in range(5999):
        orbit.append(3.99 * orbit[-1] * (1 - orbit[-1]))
    # The maximum lag is 250 ms. With 1000 ms the improvement is 6.6 dB, but the cost is higher.
    assert compute_gains(BEST, np.array(orbit))[1] > compute_gains(RLS, np.array(orbit))[1] + 5.4


@pytest.mark.parametrize("name", SYNTHETIC_SIGNALS)
@pytest.mark.parametrize("predictor", [ONLINE, BEST], ids=["normal", "best"])
def test_online_is_no_worse_than_rls_on_synthetic_signals(predictor, name):
    # The fallback dominates in the first 12 ms and at gains above 130 dB, where its order of 16
    # is worse than the 40 of `rls`.
    baseline = FALLBACK if name in ("brief noise", "chirp") else RLS
    signal = SYNTHETIC_SIGNALS[name]
    assert (compute_gains(predictor, signal) > compute_gains(baseline, signal) - 0.2).all()


def test_online_residual_approaches_innovation_variance_of_ar_process():
    error = compute_residual(ONLINE, SYNTHETIC_SIGNALS["resonance"])
    assert 0.99 < error[1000:].var() / NOISE[1000:].var() < 1.04


@parametrize_predictors
@pytest.mark.parametrize("scale", [1e-90, 1e-9, -1, 0.37, -1e9, 1e90])
def test_predict_gain_is_invariant_to_scale_and_polarity(predictor, speech_8k, scale):
    speech = speech_8k[3000:9000]
    expected = compute_gains(predictor, speech)
    assert compute_gains(predictor, scale * speech) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("level_factor", "offset"), [(1e-3, 0), (1e-3, 0.25), (1e3, 0), (1e12, 0)])
def test_online_recovers_from_level_step(speech_8k, level_factor, offset):
    speech = speech_8k[:16000] + offset
    error = compute_residual(ONLINE, np.r_[speech, level_factor * speech])[-12000:] / level_factor
    assert error.std() < 1.05 * compute_residual(ONLINE, speech)[-12000:].std()


def test_online_correction_gain_recovers_after_loud_noise(speech_8k):
    error = compute_residual(ONLINE, np.r_[300 * NOISE, speech_8k[:16000]])[-12000:]
    assert error.std() < 1.05 * compute_residual(ONLINE, speech_8k[:16000])[-12000:].std()


@parametrize_predictors
@pytest.mark.parametrize("level", [1e-12, 32768])
def test_predict_recovers_from_fit_at_different_level(predictor, speech_8k, level):
    speech = speech_8k[:12_000]
    error = speech - predictor.fit(level * speech, 8000).predict(speech)
    assert error[4000:].std() < 1.05 * compute_residual(predictor, speech)[4000:].std()


@parametrize_predictors
def test_predict_gain_is_insensitive_to_dc_offset(predictor, speech_8k):
    expected = compute_gains(predictor, speech_8k)
    assert compute_gains(predictor, speech_8k + 0.25) == pytest.approx(expected, abs=0.3)


@parametrize_predictors
@pytest.mark.parametrize("gap_start", [5000, 7000, 9000, 20_000])
def test_predict_recovers_after_digital_silence(predictor, speech_8k, gap_start):
    speech = speech_8k[gap_start - 3000 : gap_start + 3000]
    resumed = compute_residual(predictor, np.insert(speech, 3000, np.zeros(8000)))[-3000:]
    assert np.abs(resumed).max() < 2 * np.abs(speech[3000:]).max()
    assert resumed[800:].std() < 1.03 * compute_residual(predictor, speech)[-2200:].std()


@parametrize_predictors
@pytest.mark.parametrize("constant", [0, 0.5, -1e-200])
def test_predict_converges_on_constant_signal(predictor, constant):
    error = compute_residual(predictor, np.full(3000, float(constant)))
    assert np.abs(error).max() <= 2 * abs(constant)
    assert np.abs(error[1000:]).max() <= max(1e-6 * abs(constant), 1e-200)


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000, 96_000])
def test_predict_handles_clipped_and_upsampled_speech(rate):
    speech = read_audio(bundled("arctic_a0009.wav"))[0][:10_000]
    for source in speech, np.clip(8 * speech, -1, 1):
        samples = resample(source, 16_000, rate)
        fallback = RLSPredictor(order=FALLBACK_ORDER, **get_fallback_options(rate))
        fallback_gains = compute_gains(fallback, samples, rate)
        assert (compute_gains(RLS, samples, rate) > 5).all()
        assert (compute_gains(ONLINE, samples, rate) > fallback_gains + np.array([-0.2, 0.5])).all()


@pytest.mark.parametrize("rate", [1, 768_000])
def test_online_best_handles_extreme_rates(vowel, rate):
    assert compute_gains(BEST, vowel, rate)[0] > 3


def test_online_suggests_nearest_choice_for_misspelled_option():
    with pytest.raises(InputError, match="did you mean 'best'"):
        OnlinePredictor(effort="bets")
    with pytest.raises(InputError, match="did you mean 'short-term'"):
        OnlinePredictor(stages="short")


@pytest.mark.parametrize("name", SYNTHETIC_SIGNALS)
def test_correction_network_does_not_degrade_synthetic_signals(name):
    uncorrected_gain = compute_gains(OnlinePredictor(stages="memory"), SYNTHETIC_SIGNALS[name])[0]
    assert compute_gains(ONLINE, SYNTHETIC_SIGNALS[name])[0] > uncorrected_gain - 0.1


def test_correction_network_does_not_degrade_square_waves():
    """The residual consists of rare, large errors."""
    time = np.arange(32_000) / 16_000
    for frequency_hz in np.random.default_rng(0).uniform(100, 3000, 6):
        noise = 1e-4 * np.resize(NOISE, len(time))
        square = np.sign(np.sin(2 * np.pi * frequency_hz * time)) + noise
        uncorrected_gain = compute_gains(OnlinePredictor(stages="memory"), square, 16_000)[0]
        assert compute_gains(ONLINE, square, 16_000)[0] > uncorrected_gain - 0.1


def test_correction_network_does_not_degrade_noisy_sawtooth():
    """This requires the correction gain to weight samples as the prediction gain does."""
    time = np.arange(32_000) / 16_000
    noise = np.random.default_rng(0).standard_normal(len(time))
    wave = sawtooth(2 * np.pi * 1810 * time) + 1e-3 * noise
    uncorrected_gain, corrected_gain = (
        evaluate(predictor, wave, 16_000, mode="causal").gain_db
        for predictor in (OnlinePredictor(stages="memory"), ONLINE)
    )
    assert corrected_gain > uncorrected_gain - 0.1


def test_online_version_2_model_loses_under_0_1_db_across_level_drop():
    square = SYNTHETIC_SIGNALS["square"] + 1e-3 * NOISE
    signal = np.r_[square, 1e-3 * square, 1e-3 * NOISE]
    model = load(Path(__file__).parents[2] / "fixtures" / "models-v2" / "online.npz")
    errors = (signal - model.predict(signal)).reshape(3, -1)[:, 1000:].std(axis=1)
    released_errors = [0.204364007, 0.000222756287, 0.00101765129]  # from release 0.3.0
    # Version 2 weights run in the current pipeline, so the errors are not bit-exact. This square
    # wave loses up to 0.08 dB; test_models.py bounds the change on speech by 0.05 dB.
    assert (20 * np.log10(errors / released_errors) < 0.1).all()
