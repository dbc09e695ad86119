"""Conversions to and from reflection coefficients, cepstra and line spectral frequencies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import speechnlp as sn
from speechnlp import lpc

reflection_arrays = st.lists(st.floats(-0.8, 0.8), min_size=1, max_size=14).map(np.array)


def test_conversions_match_closed_forms():
    assert lpc.lpc_to_cepstrum([1, -0.5], 3) == pytest.approx([0.5, 0.125, 0.5**3 / 3])
    assert lpc.reflection_to_lpc([0.5, 0.2]) == pytest.approx([1, 0.6, 0.2])
    assert lpc.lpc_to_lsf([1, 0, 0, 0]) == pytest.approx(np.pi * np.arange(1, 4) / 4)


@given(reflection_arrays)
def test_conversions_round_trip(k):
    a = lpc.reflection_to_lpc(k)
    assert np.allclose(lpc.lpc_to_reflection(a), k, atol=1e-6)
    assert np.allclose(lpc.lsf_to_lpc(lpc.lpc_to_lsf(a)), a, atol=1e-6)
    assert np.allclose(lpc.cepstrum_to_lpc(lpc.lpc_to_cepstrum(a, 20), len(k)), a, atol=1e-6)


@pytest.mark.parametrize("order", [1, 9, 16, 60])
def test_conversions_of_stacked_models_match_numpy_roots_and_fft(vowel, order):
    a = sn.lpc_frames(vowel, order, frame_length=205, hop_length=80).coefficients.reshape(2, 4, -1)
    padded = np.r_[a[1, 2], 0]
    roots = np.r_[np.roots(padded + padded[::-1]), np.roots(padded - padded[::-1])]
    angles = np.sort(np.angle(roots))
    assert np.allclose(lpc.lpc_to_lsf(a)[1, 2], angles[(angles > 1e-6) & (angles < np.pi - 1e-6)])
    assert np.allclose(lpc.lsf_to_lpc(lpc.lpc_to_lsf(a)), a, atol=1e-9)
    cepstrum = np.fft.irfft(-2 * np.log(np.abs(np.fft.rfft(a, 2**15))))
    assert np.allclose(lpc.lpc_to_cepstrum(a, 30), cepstrum[..., 1:31], atol=1e-8)
    assert np.allclose(lpc.reflection_to_lpc(lpc.lpc_to_reflection(a)), a)


@pytest.mark.parametrize(
    ("convert", "values", "message"),
    [
        (lpc.lpc_to_lsf, [[1, 0.5], [1, -1.5]], "filter 1 is unstable"),
        (lpc.lpc_to_reflection, [1, 0.3, 1], "±1"),
        (lpc.lpc_to_cepstrum, [0.9, -0.2], r"A\(z\).* leading 0.9"),
        (lpc.lpc_to_cepstrum, [[1, 0.5], [2, 0.5]], r"A\(z\).* leading 2"),
        (lpc.lpc_to_cepstrum, [1], r"A\(z\).* shape \(1,\)"),
        (lpc.lsf_to_lpc, [500, 900], "radians"),
        (lpc.lsf_to_lpc, [2, 1], "ascend"),
    ],
)
def test_conversions_reject_invalid_input(convert, values, message):
    with pytest.raises(sn.InputError, match=message):
        convert(values)
