"""The lossy ADPCM loop: causality, error bounds, silence and noise shaping."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

import speechnlp as sn
from speechnlp.coding.quality import compute_stoi

FIXED_RATE, VARIABLE_RATE = {"bitrate": 16000}, {"bitrate": 12000, "entropy": True}
LOSSY_OPTIONS = [
    mode | {"shaping": shaping} for mode in (FIXED_RATE, VARIABLE_RATE) for shaping in (False, True)
]
LOW_LEVEL_NOISE = 1e-4 * np.random.default_rng(0).standard_normal(16_000)


@pytest.mark.parametrize("options", LOSSY_OPTIONS)
def test_code_is_causal(vowel, options):
    extended = sn.code("rls", np.r_[vowel / 50, LOW_LEVEL_NOISE, 1.0], 8000, **options).samples
    assert np.array_equal(extended[:800], sn.code("rls", vowel / 50, 8000, **options).samples)


@pytest.mark.parametrize("spec", ["rls", "online"])
def test_code_variable_rate_preserves_word_after_low_level_noise(spec):
    word, _ = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    encoded = sn.code(spec, np.r_[LOW_LEVEL_NOISE, word], 8000, bitrate=8000, entropy=True)
    assert np.std(word - encoded.samples[16_000:]) < word.std() / 3


@pytest.mark.parametrize("shaping", [False, True])
@pytest.mark.parametrize("spec", ["lpc", "rls", "online"])
@pytest.mark.parametrize(
    "options", [FIXED_RATE, *({"bitrate": bitrate, "entropy": True} for bitrate in (4000, 6000))]
)
def test_code_error_is_within_peak_on_speech(speech_8k, spec, options, shaping):
    decoded = sn.code(spec, speech_8k, 8000, shaping=shaping, **options).samples
    assert np.abs(speech_8k - decoded).max() <= np.abs(speech_8k).max()


@given(
    st.lists(st.tuples(st.floats(-4, 0), st.floats(0, 3.2), st.booleans()), min_size=1, max_size=5),
    st.sampled_from([4000, 6000, 16000]),
    st.booleans(),
)
def test_code_variable_rate_error_is_within_peak(segment_parameters, bitrate, shaping):
    segments = []
    for log_amplitude, omega, is_square in segment_parameters:
        cosine = np.cos(omega * np.arange(500))
        segments.append(10**log_amplitude * (np.sign(cosine) if is_square else cosine))
    samples = np.concatenate(segments)
    decoded = sn.code("rls", samples, 8000, bitrate=bitrate, entropy=True, shaping=shaping).samples
    assert np.abs(samples - decoded).max() <= np.abs(samples).max()


@pytest.mark.parametrize("spec", ["lpc", "rls", "online"])
@pytest.mark.parametrize("options", LOSSY_OPTIONS)
def test_code_preserves_digital_silence(spec, options):
    assert not sn.code(spec, np.zeros(16000), 8000, **options).samples.any()


@pytest.mark.parametrize("options", [FIXED_RATE, VARIABLE_RATE])
def test_code_shaping_flattens_snr_spectrum_and_raises_stoi(speech_8k, options):
    def compute_snr_std_db(decoded):
        speech_psd, noise_psd = (
            welch(x[6400:7600], nperseg=64)[1] for x in (speech_8k, speech_8k - decoded)
        )
        return np.std(10 * np.log10(speech_psd / noise_psd))

    unshaped = sn.code("rls", speech_8k, 8000, shaping=False, **options).samples
    shaped = sn.code("rls", speech_8k, 8000, shaping=True, **options).samples
    assert compute_snr_std_db(shaped) < 0.8 * compute_snr_std_db(unshaped)
    assert compute_stoi(speech_8k, shaped, 8000) > compute_stoi(speech_8k, unshaped, 8000)


@pytest.mark.parametrize("options", [{"bitrate": 96000}, {"bitrate": 64000, "entropy": True}])
def test_code_shaping_is_stable_on_band_limited_speech(options):
    samples = sn.read_audio(sn.bundled("arctic_a0009.wav"), rate=48000)[0][:48000]
    assert sn.code("rls", samples, 48000, shaping=True, **options).snr_db > 15
