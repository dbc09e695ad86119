import numpy as np
import pytest
from scipy.signal import freqz, lfilter

import speechnlp as sn
from speechnlp import lpc

FRAMING = {"frame_length": 205, "hop_length": 80}


def make_resonator(frequencies, bandwidths, rate):
    """Return the A(z) whose pole pairs have these `frequencies` and `bandwidths` in hertz."""
    poles = np.exp((2j * np.array(frequencies) - bandwidths) * np.pi / rate)
    return np.poly(np.r_[poles, poles.conj()]).real


def test_spectral_envelope_matches_freqz(ar2):
    _, a = ar2
    frequencies, power = lpc.spectral_envelope([a, a], 8000, error_power=[1, 3], n_fft=64)
    _, response = freqz([1], a, frequencies, fs=8000)
    assert frequencies[-1] == 4000
    assert np.allclose(power, np.outer([1, 3], abs(response) ** 2))


def test_formants_recovers_resonances_of_synthetic_vowel():
    frequencies, bandwidths = [700, 1200, 2600], [80, 90, 120]
    a = make_resonator(frequencies, bandwidths, 8000)
    assert np.allclose(lpc.formants(a, 8000), [frequencies, bandwidths])
    assert np.isnan(lpc.formants(a, 8000, max_bandwidth=100)[0]).tolist() == [False, False, True]
    vowel = lfilter([1], a, np.arange(2000) % 80 == 0)
    estimated, _ = lpc.formants(sn.lpc_frames(vowel, 6, **FRAMING).coefficients, 8000)
    assert np.allclose(estimated, frequencies, rtol=0.02)
    assert np.isnan(lpc.formants([1, 0, 0, 0, 0], 8000)).all()


@pytest.mark.parametrize(
    ("order", "method"), [(2, "burg"), (11, "autocorrelation"), (48, "covariance")]
)
def test_formants_matches_numpy_roots_on_speech(speech_8k, order, method):
    coefficients = sn.lpc_frames(speech_8k, order, method=method, **FRAMING).coefficients
    for a, actual in zip(coefficients, lpc.formants(coefficients, 8000)[0], strict=True):
        pole_hz = np.sort(np.angle(np.roots(a))) * 4000 / np.pi
        assert np.allclose(actual[~np.isnan(actual)], pole_hz[(pole_hz > 50) & (pole_hz < 3950)])


def test_formants_rejects_nan():
    with pytest.raises(sn.InputError, match="NaN"):
        lpc.formants([1, np.nan], 8000)
