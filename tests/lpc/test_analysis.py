import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter, resample_poly

import speechnlp as sn
from speechnlp.lpc.analysis import METHODS

parametrize_methods = pytest.mark.parametrize("method", METHODS)


def fit_frames(samples, order=12, **options):
    return sn.lpc_frames(samples, order, frame_length=205, hop_length=80, **options)


@given(st.integers(1, 24), st.integers(0, 7))
def test_lpc_frames_autocorrelation_matches_scipy(vowel, order, index):
    windowed = vowel[80 * index :][:205] * np.hamming(205)
    r = np.correlate(windowed, windowed, "full")[204 : 205 + order]
    a = np.r_[1, -solve_toeplitz(r[:-1], r[1:])]
    frames = fit_frames(vowel, order)
    assert np.allclose(frames.coefficients[index], a, atol=1e-8)
    assert frames.error_power[index] == pytest.approx(a @ r / np.sum(np.hamming(205) ** 2))


@given(st.integers(1, 24), st.integers(0, 7))
def test_lpc_frames_covariance_matches_least_squares(vowel, order, index):
    X = np.lib.stride_tricks.sliding_window_view(vowel[80 * index :][:205], order + 1)[:, ::-1]
    expected, (residual_energy,), *_ = np.linalg.lstsq(X[:, 1:], -X[:, 0])
    frames = fit_frames(vowel, order, method="covariance")
    assert np.allclose(frames.coefficients[index, 1:], expected, atol=1e-7)
    assert frames.error_power[index] == pytest.approx(residual_energy / len(X))


def test_lpc_frames_burg_matches_librosa(vowel):
    windowed = librosa.util.frame(vowel, frame_length=205, hop_length=80, axis=0) * np.hamming(205)
    expected = [librosa.lpc(frame, order=13) for frame in windowed]
    assert np.allclose(fit_frames(vowel, 13, method="burg").coefficients, expected, atol=1e-7)


@parametrize_methods
def test_lpc_frames_identifies_ar_process(ar2, method):
    signal, a = ar2
    frames = sn.lpc_frames(signal, 2, frame_length=len(signal), hop_length=1, method=method)
    assert np.allclose(frames.coefficients, a, atol=0.02)
    assert frames.error_power == pytest.approx([1], abs=0.05)


@parametrize_methods
def test_lpc_frames_is_invariant_to_scale_and_dtype(vowel, method):
    integers = np.rint(vowel / abs(vowel).max() * 32767).astype(np.int16)
    loud = fit_frames(integers, method=method)
    quiet = fit_frames(integers * 1e-12, method=method)
    assert np.allclose(loud.coefficients, quiet.coefficients, atol=1e-7)


@parametrize_methods
def test_lpc_frames_returns_identity_filter_for_silence(vowel, method):
    frames = fit_frames(np.r_[np.zeros(205), vowel], method=method)
    assert list(frames.coefficients[0]) == [1] + [0] * 12
    assert np.isfinite(frames.coefficients).all()


@pytest.mark.parametrize("method", ["autocorrelation", "burg"])
def test_lpc_frames_is_stable_on_upsampled_float32_speech(speech_8k, method):
    upsampled = resample_poly(speech_8k[:16000], 6, 1).astype(np.float32)
    frames = sn.lpc_frames(upsampled, 40, frame_length=1229, hop_length=480, method=method)
    assert max(abs(np.roots(a)).max() for a in frames.coefficients) < 1


def test_lpc_frames_pre_emphasis_matches_lfilter(vowel):
    framing = {"frame_length": 200, "hop_length": 100}
    actual = sn.lpc_frames(vowel, pre_emphasis=0.97, **framing)
    expected = sn.lpc_frames(lfilter([1, -0.97], 1, vowel), **framing)
    np.testing.assert_allclose(actual.coefficients[1:], expected.coefficients[1:], atol=1e-9)
    np.testing.assert_allclose(actual.times(8000)[:2], [99.5 / 8000, 199.5 / 8000])


def test_lpc_frames_rejects_excessive_order_and_short_signal(vowel):
    with pytest.raises(sn.InputError, match=r"order 205 .* 205"):
        fit_frames(vowel, 205)
    with pytest.raises(sn.InputError, match=r"100 samples.* 205"):
        fit_frames(vowel[:100])
