"""Gains are invariant to padding, DC offset, level, polarity, pauses and digital silence."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import speechnlp as sn
from speechnlp.frontend.segments import loudest_voiced

parametrize_modes = pytest.mark.parametrize("mode", ["in-sample", "held-out", "causal"])


@cache
def read_speech_segment(rate):
    return sn.read_audio(sn.bundled("arctic_a0009.wav"), rate)[0][rate // 8 : rate * 6 // 8]


def compute_gains(spec, samples, rate, mode):
    result = sn.evaluate(spec, samples, rate, mode=mode)
    return result.gain_db, result.segmental_gain_db


@parametrize_modes
@pytest.mark.parametrize("spec", ["lpc", "lpc:pitch=true", "rls", "lowd", "dynamic", "online"])
@settings(max_examples=6)
@given(
    padding=st.tuples(*[st.integers(2, 9000) | st.just(0)] * 2),
    offsets=st.tuples(*[st.floats(-0.5, 0.5)] * 2),
    level=st.floats(1e-4, 1e4),
    sign=st.sampled_from([1, -1]),
    rate=st.sampled_from([8000, 11025, 16000]),
)
def test_evaluate_is_invariant_to_padding_and_affine_transform(
    spec, mode, padding, offsets, level, sign, rate
):
    original = read_speech_segment(rate)
    transformed = sign * level * (np.pad(original + offsets[0], padding) + offsets[1])
    expected = compute_gains(spec, original, rate, mode)
    assert compute_gains(spec, transformed, rate, mode) == pytest.approx(expected, abs=0.3)


def test_lpc_gains_is_invariant_to_padding_and_offset():
    original = read_speech_segment(8000)
    expected, _ = compute_gains("lpc", original, 8000, "in-sample")
    assert sn.lpc.lpc_gains(np.pad(original + 0.1, 3000), 8000, 12)[-1] == pytest.approx(expected)


def test_evaluate_excludes_silence_with_offset_from_segmental_gain():
    original = read_speech_segment(8000)
    offset = 0.3 * np.repeat([1, 0.9, 1], [5000, 8000, 5000])
    with_silence = np.r_[original, np.zeros(8000), original] + offset
    _, segmental_gain = compute_gains("lpc", with_silence, 8000, "in-sample")
    _, original_segmental_gain = compute_gains("lpc", original, 8000, "in-sample")
    assert segmental_gain < original_segmental_gain + 3


@pytest.mark.parametrize("mode", ["causal", "in-sample"])
def test_compare_gain_improvement_is_insensitive_to_cold_start(mode):
    samples, rate = sn.read_audio(sn.bundled("arctic_a0009.wav"))
    no_history = sn.compare(["rls"], samples[7520:9120], rate, mode=mode).rows()[0]
    with_history = sn.compare(["rls"], samples, rate, mode=mode, start=0.5, end=0.57).rows()[0]
    assert no_history["margin_db"] == pytest.approx(with_history["margin_db"], abs=1.5)


@pytest.mark.parametrize("noise_level", [0, 3e-4, 3e-3])
@pytest.mark.parametrize("is_leading", [True, False])
def test_evaluate_held_out_split_ignores_pause(speech_8k, noise_level, is_leading):
    pause = np.random.default_rng(0).normal(0, noise_level, 80_000)
    with_pause = np.r_[pause, speech_8k] if is_leading else np.r_[speech_8k, pause]
    offset = len(pause) if is_leading else 0
    expected = sn.evaluate("lpc", speech_8k, 8000)
    result = sn.evaluate("lpc", with_pause, 8000)
    assert result.scored.start - offset == pytest.approx(expected.scored.start, abs=400)
    assert result.gain_db == pytest.approx(expected.gain_db, abs=0.5)


@parametrize_modes
@pytest.mark.parametrize("spec", ["lpc", "rls", "lowd", "online"])
@settings(max_examples=4)
@given(
    indices=st.lists(st.integers(1, 4999), min_size=1, max_size=3),
    length=st.integers(160, 20_000),
    offset=st.floats(0.01, 0.3),
)
def test_evaluate_is_invariant_to_interior_digital_silence(spec, mode, indices, length, offset):
    original = read_speech_segment(8000) + offset
    with_silence = np.insert(original, np.repeat(indices, length), 0)
    expected_gains = compute_gains(spec, original, 8000, mode)
    assert compute_gains(spec, with_silence, 8000, mode) == expected_gains
    result = sn.evaluate(spec, with_silence, 8000, mode=mode)
    assert np.allclose(result.prediction + result.residual, with_silence[result.scored])
    expected_residual = sn.evaluate(spec, original, 8000, mode=mode).residual
    assert np.array_equal(result.residual[with_silence[result.scored] != 0], expected_residual)


def test_lpc_gains_gain_by_horizon_and_compare_are_invariant_to_digital_silence():
    original = read_speech_segment(8000) + 0.1
    with_silence = np.insert(original, [2000] * 8000, 0)
    model = sn.make_predictor("lpc").fit(original, 8000)
    for measure_gain in (
        lambda x: sn.lpc.lpc_gains(x, 8000, 4),
        lambda x: sn.gain_by_horizon("lpc", x, 8000, 2),
        lambda x: sn.compare([model], x, 8000, mode="pretrained").rows()[0]["gain_db"],
    ):
        assert np.array_equal(measure_gain(with_silence), measure_gain(original))


def test_evaluate_selection_times_include_digital_silence():
    original = read_speech_segment(8000) + 0.1
    with_silence = np.insert(original, [2000] * 8000, 0)
    result = sn.evaluate("lpc", with_silence, 8000, mode="causal", start=1.3, end=1.5)
    expected = sn.evaluate("lpc", original, 8000, mode="causal", start=0.3, end=0.5)
    assert result.scored == slice(10_400, 12_000)
    assert result.gain_db == expected.gain_db


def test_gain_in_noise_and_synthesize_are_invariant_to_digital_silence_in_vowel(speech_8k):
    original = speech_8k + 0.01
    with_silence = np.insert(original, [loudest_voiced(original, 8000).start + 300] * 4000, 0)
    signals = original, with_silence
    rows = [sn.gain_in_noise(["lpc"], x, 8000, snrs=[10]).rows() for x in signals]
    assert [row["gain_db"] for row in rows[0]] == [row["gain_db"] for row in rows[1]]
    free_runs = [sn.synthesize("lpc", x, 8000, duration=0.1).samples for x in signals]
    assert np.array_equal(*free_runs)
