import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechnlp.frontend.pitch import estimate_pitch_period, make_pulse_train, track_pitch


@given(st.floats(52, 1400), st.sampled_from([8000, 16000, 44100]))
def test_estimate_pitch_period_matches_synthetic_vowel(make_synthetic_vowel, pitch_hz, rate):
    period = estimate_pitch_period(make_synthetic_vowel(pitch_hz, rate, rate // 10), rate)
    assert rate / period == pytest.approx(pitch_hz, rel=0.02)


@given(st.floats(0.004, 0.47), st.sampled_from([16000, 48000]))
def test_estimate_pitch_period_matches_sinusoid(cycles_per_sample, rate):
    tone = np.sin(2 * np.pi * cycles_per_sample * np.arange(rate // 10) + 1)
    assert 1 / estimate_pitch_period(tone, rate) == pytest.approx(cycles_per_sample, rel=0.02)


def test_estimate_pitch_period_returns_none_for_noise_and_constant():
    assert estimate_pitch_period(np.random.default_rng(0).standard_normal(800), 8000) is None
    assert estimate_pitch_period(np.full(800, 0.1), 8000) is None


def test_track_pitch_matches_librosa_yin(speech_8k):
    periods, periodicity = track_pitch(speech_8k, 8000, slice(0, len(speech_8k)), 0.01)
    expected_hz = librosa.yin(
        speech_8k[40:], fmin=60, fmax=400, sr=8000, frame_length=400, hop_length=80
    )
    is_voiced = periodicity > 0.8
    assert is_voiced.sum() > 100
    assert np.mean(np.abs(8000 / periods[is_voiced] / expected_hz[is_voiced] - 1) < 0.05) > 0.9


@pytest.mark.parametrize("pitch_hz", [300, 233.3])
def test_make_pulse_train_is_harmonic_for_fractional_period(pitch_hz):
    pulses = make_pulse_train(np.full(8000, 8000 / pitch_hz))
    power = np.abs(np.fft.rfft(pulses * np.hanning(8000))) ** 2
    is_harmonic = np.abs((np.arange(len(power)) + pitch_hz / 2) % pitch_hz - pitch_hz / 2) < 10
    assert power[is_harmonic].sum() > 1e4 * power[~is_harmonic].sum()
    assert (pulses.mean(), pulses.var()) == pytest.approx((0, 1), abs=0.02)
