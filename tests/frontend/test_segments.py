"""Segment selection, including the tone detection that `loudest_voiced` relies on."""

import numpy as np
import pytest
from scipy.signal import get_window, lfilter

from speechnlp.audio.reading import bundled, read_audio
from speechnlp.frontend.segments import loudest_voiced, most_noise_like


def make_tone(frequencies, seconds):
    """Return the sum of unit sinusoids at `frequencies` in hertz, sampled at 8 kHz."""
    times = np.arange(round(8000 * seconds)) / 8000
    return np.sin(2 * np.pi * np.outer(times, frequencies)).sum(axis=1)


TONES = {
    "beep": make_tone([1000], 0.5),
    "short beep": make_tone([440], 0.065),
    "noisy beep": make_tone([900], 0.1) + 0.15 * np.random.default_rng(1).standard_normal(800),
    "low beep": make_tone([130], 0.1),
    "fading beep": make_tone([600], 0.15) * get_window(("tukey", 0.67), 1200),
    "DTMF": make_tone([770, 1336], 0.12),
    "square": np.sign(make_tone([310], 0.3)),
    "hum": make_tone(50.1 * np.arange(1, 12), 1),
    "wide-band hum": make_tone(60 * np.arange(1, 40), 1),
}


def test_loudest_voiced_and_most_noise_like_select_by_voicing(make_synthetic_vowel):
    noise = np.random.default_rng(0).standard_normal(1600)
    lowpass_noise = lfilter([0.02], [1, -0.99], noise)
    vowel = make_synthetic_vowel(120, 8000, 1600)
    vowel /= vowel.std()
    silence = np.zeros(1600)
    signal = np.concatenate([silence, lowpass_noise, vowel / 2, vowel, silence, 3 * noise, silence])
    voiced, unvoiced = loudest_voiced(signal, 8000), most_noise_like(signal, 8000)
    assert 4700 <= voiced.start < voiced.stop <= 6500
    assert 8000 <= unvoiced.start < unvoiced.stop <= 9600


@pytest.mark.parametrize("tone_name", TONES)
@pytest.mark.parametrize(("tone_rms", "noise_rms"), [(0.5, 0), (0.5, 0.02), (30, 0)])
def test_loudest_voiced_prefers_speech_to_louder_tone(speech_8k, tone_name, tone_rms, noise_rms):
    padded_tone = np.pad(tone_rms * TONES[tone_name] / TONES[tone_name].std(), 2000)
    signal = np.concatenate([speech_8k[:800], padded_tone, speech_8k])
    signal += noise_rms * np.random.default_rng(0).standard_normal(len(signal))
    span = loudest_voiced(signal, 8000)
    assert span.start > len(padded_tone) + 800
    assert signal[span].std() > speech_8k.std()


@pytest.mark.parametrize("tone_name", ["beep", "square", "hum"])
def test_loudest_voiced_selects_tone_without_audible_speech(speech_8k, tone_name):
    tone, noise = TONES[tone_name], np.random.default_rng(0).standard_normal(4000)
    for background in (noise / 10, speech_8k / 1e4):
        assert loudest_voiced(np.concatenate([tone, background]), 8000).stop <= len(tone) + 80


@pytest.mark.parametrize(
    ("file_name", "expected_start"),
    [("one.wav", 880), ("arctic_a0007.wav", 6560), ("arctic_a0009.wav", 3760)],
)
def test_loudest_voiced_does_not_exclude_clean_vowel_as_tone(file_name, expected_start):
    assert loudest_voiced(*read_audio(bundled(file_name), 8000)).start == expected_start


def test_loudest_voiced_excludes_fades_of_tone(speech_8k):
    window = get_window(("tukey", 0.67), 1200)
    for frequency in range(300, 2200, 97):
        signal = np.concatenate(
            [speech_8k[:2000], window * make_tone([frequency], 0.15), speech_8k[6000:9200]]
        )
        assert loudest_voiced(signal, 8000).start >= 3200


@pytest.mark.parametrize("modulation", ["hann", "decay", "chirp"])
def test_loudest_voiced_excludes_modulated_tone(speech_8k, modulation):
    t = np.arange(2400) / 8000
    envelope = {"hann": np.hanning(2400), "decay": np.exp(-t / 0.1), "chirp": 1}[modulation]
    chirp_coefficient = 900 if modulation == "chirp" else 0
    tone = envelope * np.sin(2 * np.pi * (440 + chirp_coefficient * t) * t)
    noise = np.random.default_rng(0).normal(0, 1e-4, 3200)
    signal = np.r_[np.pad(tone, (800, 0)) + noise, 0.3 * speech_8k]
    assert loudest_voiced(signal, 8000).start == 3200 + loudest_voiced(speech_8k, 8000).start
