import shutil
import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy.signal import firwin, resample, welch

import speechnlp as sn
from speechnlp.audio import reading
from speechnlp.audio.bandwidth import estimate_bandwidth, estimate_effective_rate

SENTENCE_PATH = sn.bundled("arctic_a0007.wav")
requires_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def make_white_noise(n_samples):
    return np.random.default_rng(0).standard_normal(n_samples)


def add_dither(samples):
    """Attenuate by 30 dB, and add noise at the level of 16-bit triangular dither."""
    return samples / 32 + make_white_noise(len(samples)) / 65536


def apply_lowpass(samples, rate, cutoff_hz):
    return np.convolve(samples, firwin(301, cutoff_hz, window=("kaiser", 9), fs=rate), "same")


@pytest.fixture(scope="module")
def speech_16k():
    return sn.read_audio(SENTENCE_PATH)[0]


@requires_ffmpeg
@pytest.mark.parametrize("name", ["a.m4a", "a.mp3", "a.ogg", "a.opus"])
@pytest.mark.parametrize("source_rate", [8000, 11025])
def test_read_recording_detects_stopband_after_lossy_coding(tmp_path, name, source_rate):
    soundfile.write(tmp_path / "a.wav", *sn.read_audio(SENTENCE_PATH, source_rate))
    rate = "48000" if "opus" in name else "44100"
    arguments = ["ffmpeg", "-v", "0", "-i", tmp_path / "a.wav", "-ar", rate, tmp_path / name]
    subprocess.run(arguments, check=True)
    assert reading.read_recording(tmp_path / name).rate == source_rate


def test_read_recording_detects_stopband_near_max_rate(tmp_path, speech_8k):
    soundfile.write(tmp_path / "a.wav", add_dither(resample(speech_8k, 2 * len(speech_8k))), 16000)
    rates = [reading.read_recording(tmp_path / "a.wav", max_rate=hz).rate for hz in (9000, 6000)]
    assert rates == [8000, 6000]


def test_estimate_effective_rate_ignores_leakage_in_few_frames(speech_8k):
    upsampled = resample(speech_8k, 2 * len(speech_8k))
    peak_index = np.abs(upsampled).argmax()
    upsampled[peak_index : peak_index + 800] += 0.004 * make_white_noise(800)
    assert estimate_effective_rate(upsampled, 16000) == 8000


@pytest.mark.parametrize("padding", [0, 100_000])
def test_estimate_effective_rate_ignores_dither(speech_8k, padding):
    quiet = add_dither(resample(speech_8k, 2 * len(speech_8k)))
    assert estimate_effective_rate(np.pad(quiet, padding), 16000) == 8000
    dithered_padding = add_dither(np.pad(resample(speech_8k, 64000), padding))
    assert estimate_effective_rate(dithered_padding, 16000) == 8000


@pytest.mark.parametrize("name", ["one.wav", "arctic_a0007.wav", "arctic_a0009.wav"])
def test_estimate_effective_rate_keeps_short_quiet_or_noisy_wideband_speech(name):
    clean = sn.read_audio(sn.bundled(name), 16000)[0]
    with_tone = clean + np.sin(np.arange(len(clean)))
    with_noise = clean + 0.03 * clean.std() * make_white_noise(len(clean))
    for samples in (clean, add_dither(clean), with_noise, with_tone):
        for length in (1600, 6400, len(samples)):
            for start in range(0, len(samples) - length + 1, 1600):
                assert estimate_effective_rate(samples[start : start + length], 16000) == 16000
                assert estimate_bandwidth(samples[start : start + length], 16000) is None


@pytest.mark.parametrize(("attenuation_db", "rate"), [(36, 8000), (28, 16000)])
def test_estimate_effective_rate_requires_more_attenuation_for_word(
    speech_8k, attenuation_db, rate
):
    word = resample(speech_8k[8000:12000], 8000)
    frequencies, density = welch(word)
    passband = (frequencies > 1 / 8) & (frequencies < 0.21)
    noise_power = np.median(density[passband]) / 2 * 10 ** (-attenuation_db / 10)
    noisy = word + np.sqrt(noise_power) * make_white_noise(8000)
    assert estimate_effective_rate(noisy, 16000) == rate


def test_estimate_effective_rate_keeps_sustained_vowel_with_noise_floor(vowel):
    sustained = resample(np.tile(vowel[:256], 60), 2 * 60 * 256)
    assert estimate_effective_rate(sustained, 16000) == 8000
    noisy = sustained + 3e-4 * make_white_noise(len(sustained))
    assert estimate_effective_rate(noisy, 16000) == 16000


def test_estimate_effective_rate_ignores_leakage_in_single_word(speech_8k):
    word = resample(speech_8k[6000:10_000], 8000)
    word[1200:2200] += 0.004 * np.random.default_rng(0).standard_normal(1000)
    assert estimate_effective_rate(word, 16000) == 8000


def test_estimate_effective_rate_detects_weak_fricatives(speech_8k, speech_16k):
    narrowband = resample(speech_8k, len(speech_16k))
    samples = add_dither(narrowband + (speech_16k - narrowband) / 10)
    assert estimate_effective_rate(samples, 16000) == 16000


@pytest.mark.parametrize(("cutoff_hz", "rate"), [(2000, 8000), (3400, 8000), (5000, 11025)])
def test_estimate_bandwidth_finds_lowpass_cutoff(speech_16k, cutoff_hz, rate):
    samples = apply_lowpass(speech_16k, 16000, cutoff_hz)
    assert estimate_bandwidth(samples, 16000) == pytest.approx(cutoff_hz, abs=100)
    assert 0.85 * cutoff_hz <= estimate_bandwidth(samples[13000:14600], 16000) <= cutoff_hz + 100
    assert estimate_effective_rate(samples, 16000) == rate


def test_estimate_bandwidth_returns_none_unless_clearly_band_limited(speech_8k):
    assert estimate_bandwidth(resample(speech_8k, 4 * 44100), 44100) == 4000
    assert estimate_bandwidth(apply_lowpass(make_white_noise(16000), 16000, 6300), 16000) is None
    for inconclusive in (np.zeros(9000), speech_8k[6000:6050], np.ones(1)):
        assert estimate_bandwidth(inconclusive, 16000) is None


def test_estimate_bandwidth_does_not_copy_long_signal(speech_16k):
    long_signal = np.tile(speech_16k.astype(np.float32), 100)
    tracemalloc.start()
    estimate_bandwidth(long_signal, 16000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < long_signal.nbytes / 3
