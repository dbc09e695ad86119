import numpy as np
import pytest
import soundfile

import speechnlp as sn
from speechnlp.frontend.segments import loudest_voiced, most_noise_like


@pytest.mark.parametrize("name", ["lowd", "dynamic"])
def test_synthesize_search_sustains_vowel_without_excitation(vowel, name):
    sound = sn.synthesize(name, vowel, 8000)
    context, tail = sound.predictor.context, sound.samples[-800:]
    assert (sound.verdict, len(sound.samples)) == ("sustained", 8000)
    assert np.array_equal(sound.samples[:context], vowel[:context])
    assert np.allclose(sound.predictor.predict(sound.samples)[context:], sound.samples[context:])
    assert sound.judgement.spectral_distance_db < 3
    assert 0.5 < tail.std() / vowel.std() < 2
    periods = [40 + np.correlate(x, x[:600], "valid")[40:90].argmax() for x in (tail, vowel)]
    assert periods[0] == pytest.approx(periods[1], rel=0.1)


def test_synthesize_without_search_uses_configured_options(vowel):
    predictor = sn.make_predictor("lowd", order=7)
    sound = sn.synthesize(predictor, vowel, 8000, search=False, duration=0.1)
    assert (sound.predictor.options, len(sound.trials)) == (predictor.options, 1)


def test_synthesize_lpc_decays_unless_excited(vowel):
    assert sn.synthesize("lpc", vowel, 8000).verdict == "decayed"
    assert sn.synthesize("lpc", vowel, 8000, excitation="pulses").verdict == "sustained"
    noise_excited = sn.synthesize("lpc", vowel, 8000, excitation="noise")
    assert abs(noise_excited.judgement.level_db) < 6
    residual_excited = sn.synthesize("lpc", vowel, 8000, excitation="residual")
    assert np.allclose(residual_excited.samples[:800], vowel)


def test_synthesize_reports_divergence_and_limits_playback_level(tmp_path, vowel):
    sound = sn.synthesize(sn.FixedLinearPredictor([1, -2]), vowel, 8000)
    sound.write(tmp_path / "run.wav")
    assert sound.verdict == "diverged"
    assert np.isfinite(sound.samples).all()
    assert np.abs(soundfile.read(tmp_path / "run.wav")[0]).max() <= 0.5
    assert "<audio" in sound._repr_html_()


@pytest.mark.parametrize("duration", [0, 0.001, 601, np.nan])
def test_synthesize_rejects_invalid_duration(vowel, duration):
    with pytest.raises(sn.InputError, match="duration"):
        sn.synthesize("lpc", vowel, 8000, duration=duration)


def test_synthesize_defaults_to_loudest_voiced_segment(speech_8k):
    vowel = speech_8k[loudest_voiced(speech_8k, 8000)]
    assert np.array_equal(*(sn.synthesize("lpc", x, 8000).samples for x in (speech_8k, vowel)))


@pytest.mark.parametrize("name", ["lpc", "lowd", "dynamic"])
def test_synthesize_matches_unvoiced_spectrum_with_noise_excitation(speech_8k, name):
    sound = sn.synthesize(name, speech_8k[most_noise_like(speech_8k, 8000)], 8000)
    assert (sound.excitation, sound.verdict) == ("noise", "sustained")
    assert sound.judgement.spectral_distance_db < 3


def test_synthesize_sustains_pitch_above_500_hz():
    t = np.arange(800) / 8000
    tone = np.sin(2 * np.pi * 650 * t) + 0.5 * np.sin(4 * np.pi * 650 * t)
    sound = sn.synthesize("lowd", tone, 8000)
    assert sound.verdict == "sustained"
    assert sound.judgement.source_pitch_hz == pytest.approx(650, rel=0.01)
