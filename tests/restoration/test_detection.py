"""Detection of damage from devices and networks, and of undamaged signals that resemble it."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import speechnlp as sn
from speechnlp.coding.quality import compute_snr_db

CASES = runpy.run_path(Path(__file__).parents[2] / "recipes/benchmarks/repair_cases.py")
RATE = CASES["RATE"]
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


@pytest.fixture(scope="module", params=["arctic_a0007.wav", "arctic_a0009.wav"])
def speech(request):
    samples, _ = sn.read_audio(sn.bundled(request.param))
    return samples / np.abs(samples).max()


@pytest.fixture(scope="module")
def damaged_cases(speech):
    return CASES["make_damaged"](speech, np.random.default_rng(0))


def measure_improvement_db(damaged, reference):
    repaired = sn.repair(damaged, RATE).samples
    return compute_snr_db(reference, repaired) - compute_snr_db(reference, damaged)


def list_confirmed_kinds(samples):
    return {row["kind"] for row in sn.detect_damage(samples, RATE) if row["confirmed"]}


@needs_ffmpeg
@pytest.mark.parametrize("seed", range(2))
def test_repair_preserves_signals_that_resemble_damage(speech, seed):
    for name, samples in CASES["make_undamaged"](speech, np.random.default_rng(seed)).items():
        assert np.array_equal(sn.repair(samples, RATE).samples, samples), name
        assert not list_confirmed_kinds(samples), name


def test_repair_improves_snr_of_every_damaged_case(damaged_cases):
    improvements = {name: measure_improvement_db(*case) for name, case in damaged_cases.items()}
    assert improvements.pop("Packets of 20 ms, zeroed") > 3  # the error energy is halved
    assert min(improvements.values()) > 5, improvements
    assert improvements["Clipping, then 1 LSB of noise"] > improvements["Clipping"] - 2


def test_detect_damage_classifies_damaged_cases(damaged_cases):
    expected = {"Clip": "clipping", "Wrap": "wraparound", "Pack": "dropout", "Full": "dropout"}
    for name, (samples, _) in damaged_cases.items():
        assert list_confirmed_kinds(samples) == {expected[name[:4]]}, name


@pytest.mark.parametrize("gain", [1.2, 1.5, 2])
def test_repair_inverts_integer_wraparound_exactly(speech, gain):
    expected = np.rint(gain * 2**15 * speech).astype(np.int32)
    assert np.array_equal(sn.repair(expected.astype(np.int16), RATE).samples, expected)


@given(
    start=st.integers(2000, 45000),
    length=st.integers(320, 1280),
    padding=st.sampled_from([0, 8000]),
)
def test_detect_damage_lists_every_zeroed_gap(speech, start, length, padding):
    samples = np.pad(CASES["round_to_16_bits"](0.9 * speech), (0, padding))
    samples[start : start + length] = 0
    (row,) = sn.detect_damage(samples, RATE)
    assert row["kind"] == "dropout"
    assert (row["start"] * RATE, row["end"] * RATE) == pytest.approx((start, start + length), abs=3)


def test_repair_lists_gap_in_tone_as_suspected_and_preserves_it():
    tone = CASES["round_to_16_bits"](0.5 * np.sin(0.17 * np.arange(RATE)))
    tone[8000:8320] = 0
    result = sn.repair(tone, RATE)
    assert [(row["confirmed"], row["restored"]) for row in result.rows()] == [(False, False)]
    assert np.array_equal(result.samples, tone)
    assert "suspected only" in result.answer[0]


def test_repair_replaces_first_sample_of_overwritten_packet_below_peak(speech):
    samples, start = 0.9 * speech, 3000
    samples[start : start + 320] = -0.5
    assert np.abs(sn.repair(samples, RATE).samples[start : start + 320]).max() < 0.4


@pytest.mark.parametrize("waveform", [signal.square, signal.sawtooth])
@pytest.mark.parametrize("amplitude", [0.35, 0.5, 0.7, 0.95])
def test_repair_preserves_noiseless_beeps(speech, waveform, amplitude):
    for frequency_hz in (100, 150, 440, 500, 1000, 2000):
        samples = 0.8 * amplitude * speech
        cycles = frequency_hz * np.arange(1600) % RATE / RATE  # exact, so that no edge jitters
        samples[:1600] = amplitude * waveform(2 * np.pi * cycles)
        samples = CASES["round_to_16_bits"](samples[:RATE])
        assert np.array_equal(sn.repair(samples, RATE).samples, samples), frequency_hz


def test_detect_damage_confirms_nothing_in_looped_speech(speech):
    rows = sn.detect_damage(np.tile(CASES["round_to_16_bits"](0.9 * speech), 6), RATE)
    assert not any(row["confirmed"] or row["kind"] == "clipping" for row in rows)


def test_detect_damage_confirms_packet_loss_despite_long_gap(speech):
    samples = speech.copy()
    samples[24000:27200] = 0
    for start in range(1600, 46400, 3200):
        samples[start : start + 320] = 0
    rows = sn.detect_damage(samples, RATE)
    assert len(rows) >= 13 and sum(row["confirmed"] for row in rows) >= 11


def test_repair_inverts_unsigned_wraparound(speech):
    expected = np.rint(2**15 * (1 + 1.5 * speech)).astype(np.int32)
    assert np.array_equal(sn.repair(expected.astype(np.uint16), RATE).samples, expected)


def test_detect_damage_lists_zeroed_gap_before_nan(speech):
    samples = speech.copy()
    samples[20000:20320] = 0
    samples[20320] = np.nan
    assert sn.detect_damage(samples, RATE)[0]["start"] == 20000 / RATE
