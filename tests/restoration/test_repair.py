"""`sn.repair`: detection accuracy, preservation of intact samples, and restoration quality."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

import speechnlp as sn
from speechnlp.coding.quality import compute_snr_db
from speechnlp.util.threads import limit_threads

RATE = 8000
VOWEL_START = 6900  # the index of a vowel in `speech_8k`


def get_intervals(result, kind):
    """Return (start, stop) in samples for each finding of `kind`."""
    rows = (row for row in result.rows() if row["kind"] == kind)
    return [(round(row["start"] * result.rate), round(row["end"] * result.rate)) for row in rows]


def add_clicks(samples, count):
    rng, damaged = np.random.default_rng(0), samples.copy()
    for start in rng.integers(0, len(samples) - 8, count):
        damaged[start : start + 4] += 4 * samples.std() * rng.normal(size=4)
    return damaged


def make_tone(frequency_hz):
    return np.rint(2e4 * np.sin(2 * np.pi * frequency_hz * (np.arange(RATE) + 0.5) / RATE)) / 2**15


UNDAMAGED_CASES = {
    "speech": lambda x: x,
    "8 bits": lambda x: np.rint(x * 128) / 128,
    "6 bits": lambda x: np.floor(x * 32) / 32,
    "low-level 16 bits": lambda x: np.rint(x * 60) / 2**15,
    "µ-law": lambda x: np.sign(x) * (256 ** (np.rint(23 * np.log1p(255 * abs(x))) / 127) - 1) / 255,
    "48 kHz": lambda x: resample_poly(x[VOWEL_START:12000], 6, 1),
    "padded": lambda x: np.pad(x[VOWEL_START:12000], 300),
    "pauses": lambda x: np.concatenate([x, np.zeros(400), x, np.zeros(4000), x]),
    "gated": lambda x: x * (x.reshape(-1, 160).std(axis=1) > 0.03 * x.std()).repeat(160),
    "after a beep": lambda x: np.append(0.8 * np.sign(make_tone(500)[:600]), x),
    "offset": lambda x: x + 3,
    "silence": np.zeros_like,
    "noise": lambda x: np.random.default_rng(0).uniform(-1, 1, len(x)),
    "1 kHz": lambda x: make_tone(1000),
    "50 Hz": lambda x: make_tone(50),
    "443 Hz": lambda x: make_tone(443),
    "square wave": lambda x: np.sign(make_tone(100)),
    "one sample": lambda x: x[:1],
}


@pytest.mark.parametrize("name", UNDAMAGED_CASES)
def test_repair_preserves_undamaged_signal(name, speech_8k):
    samples = UNDAMAGED_CASES[name](speech_8k)
    result = sn.repair(samples, 48000 if name == "48 kHz" else RATE)
    assert not any(row["confirmed"] for row in result.rows())
    assert np.array_equal(result.samples, samples)


@pytest.mark.parametrize(("low", "high"), [(-0.15, 0.15), (-9, 0.1), (-0.1, 9), (-0.3, 0.12)])
def test_repair_extends_clipped_samples_and_preserves_others(low, high, speech_8k):
    clipped = speech_8k.clip(low, high)
    restored = sn.repair(clipped, RATE).samples
    assert np.array_equal(np.sign(restored - clipped), np.sign(speech_8k - clipped))
    # With the default LPC predictor, the worst one-sided case gains 7.8 dB (8.7 with `online`).
    assert compute_snr_db(speech_8k, restored) > compute_snr_db(speech_8k, clipped) + 7.5


@pytest.mark.parametrize("second_level", [0.17, 0.3, 9])
def test_repair_detects_separate_clipping_level_per_segment(second_level, speech_8k):
    levels = np.where(np.arange(len(speech_8k)) < 12000, 0.15, second_level)
    clipped = speech_8k.clip(-levels, levels)
    restored = sn.repair(clipped, RATE).samples
    assert np.array_equal(np.sign(restored - clipped), np.sign(speech_8k - clipped))


def test_repair_classifies_held_value_near_peak_as_dropout(speech_8k):
    start, damaged = np.argsort(speech_8k)[-8] + 1, speech_8k.copy()
    damaged[start : start + 80] = damaged[start - 1]
    result = sn.repair(damaged, RATE)
    assert len(result.rows()) == 1
    assert get_intervals(result, "dropout") == [(start, start + 80)]


@pytest.mark.parametrize("milliseconds", [20, 80])
def test_repair_does_not_diverge_on_band_limited_signal(milliseconds, speech_8k):
    x = resample_poly(speech_8k[4000:16000], 6, 1)
    gaps = np.arange(len(x)) % 12000 >= 12000 - 48 * milliseconds
    filled = sn.repair(x, 48000, missing=gaps).samples
    assert compute_snr_db(x[gaps], filled[gaps]) > (5 if milliseconds == 20 else -2)


@pytest.mark.parametrize("offset", [-5, -2, 0, 3])
def test_repair_detects_click_at_block_boundary(offset, speech_8k):
    x, start = np.tile(speech_8k, 3), 10 * RATE + offset
    x[start : start + 4] += [0.4, -0.5, 0.3, 0.4]
    assert get_intervals(sn.repair(x, RATE), "click") == [(start, start + 4)]


def test_repair_detects_dithered_clipping(speech_8k):
    dither = np.random.default_rng(0).triangular(-1, 0, 1, len(speech_8k))
    clipped = np.rint(speech_8k.clip(-0.15, 0.15) * 2**15 + dither) / 2**15
    restored = sn.repair(clipped, RATE).samples
    assert compute_snr_db(speech_8k, restored) > compute_snr_db(speech_8k, clipped) + 8


@pytest.mark.parametrize("value", [0, np.nan, np.inf, "held"])
@pytest.mark.parametrize("length", [16, 80, 800])
def test_repair_locates_dropout_exactly(value, length, speech_8k):
    damaged, gap = speech_8k.copy(), slice(VOWEL_START, VOWEL_START + length)
    damaged[gap] = damaged[VOWEL_START - 1] if value == "held" else value
    result = sn.repair(damaged, RATE)
    assert len(result.rows()) == 1
    assert get_intervals(result, "dropout") == [(gap.start, gap.stop)]
    assert np.array_equal(np.delete(result.samples, gap), np.delete(speech_8k, gap))
    assert 0.3 < result.samples[gap].std() / speech_8k[gap].std() < 1.2
    if length < 800:  # the phase cannot be recovered across 100 ms
        assert compute_snr_db(speech_8k[gap], result.samples[gap]) > 8


def test_repair_lists_long_dropout_without_restoring_it(speech_8k):
    damaged = speech_8k.copy()
    damaged[VOWEL_START : VOWEL_START + 1000] = 0
    damaged[20000:22000] = np.nan
    result = sn.repair(damaged, RATE)
    assert [(row["kind"], row["restored"]) for row in result.rows()] == [("dropout", False)] * 2
    np.testing.assert_array_equal(result.samples, damaged)
    assert "2 dropouts (longer than 100 ms)" in result.answer[0]


@pytest.mark.parametrize("count", [1, 40])
def test_repair_removes_clicks(count, speech_8k):
    damaged = add_clicks(speech_8k, count)
    result = sn.repair(damaged, RATE)
    assert compute_snr_db(speech_8k, result.samples) > compute_snr_db(speech_8k, damaged) + 15
    assert np.sum((result.samples != damaged) & (damaged == speech_8k)) <= count


def test_repair_detects_frequent_clicks_in_noise(speech_8k):
    noisy = speech_8k + np.random.default_rng(1).normal(0, speech_8k.std() / 6, len(speech_8k))
    assert len(get_intervals(sn.repair(add_clicks(noisy, 40), RATE), "click")) > 25


def test_repair_handles_clipping_dropout_and_clipped_clicks_together(speech_8k):
    damaged = add_clicks(speech_8k, 20).clip(-0.2, 0.2)
    damaged[VOWEL_START : VOWEL_START + 40] = 0
    result = sn.repair(damaged, RATE)
    assert {row["kind"] for row in result.rows()} == {"clipping", "dropout", "click"}
    assert compute_snr_db(speech_8k, result.samples) > compute_snr_db(speech_8k, damaged) + 8
    assert sum(row["n_samples"] for row in result.rows()) == np.sum(result.samples != damaged)


@given(st.integers(1, 1500), st.lists(st.tuples(st.floats(0, 1), st.integers(1, 300)), max_size=5))
def test_repair_changes_only_missing_samples_and_ignores_their_values(speech_8k, length, runs):
    samples, missing = speech_8k[VOWEL_START : VOWEL_START + length], np.zeros(length, bool)
    for relative_start, count in runs:
        missing[int(relative_start * (length - 1)) :][:count] = True
    first, second = (
        sn.repair(np.where(missing, fill_value, samples), RATE, missing=missing, predictor="rls")
        for fill_value in (0, 5)
    )
    assert np.array_equal(first.samples[~missing], samples[~missing])
    if all(row["restored"] for row in first.rows()):
        assert np.array_equal(first.samples, second.samples) and np.abs(first.samples).max() < 2


def test_repair_is_invariant_to_channels_scale_and_thread_count(speech_8k):
    pcm = np.rint(speech_8k.clip(-0.2, 0.2) * 2**15).astype(np.int16)
    clean = np.rint(speech_8k * 2**15).astype(np.int16)
    stereo = sn.repair(np.column_stack([clean, pcm]), RATE)
    with limit_threads(1):
        mono = sn.repair(pcm / 2**15, RATE)
    assert np.array_equal(stereo.samples.T, [clean, mono.samples * 2**15])
    assert {row["channel"] for row in stereo.rows()} == {1}


class ZeroPredictor:
    context, n_parameters = 1, 0

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return np.zeros(len(samples))


def test_repair_improves_with_better_predictor_and_with_refinement(speech_8k):
    missing = np.arange(len(speech_8k)) % 1000 >= 920

    def measure_gap_snr_db(predictor, refine):
        result = sn.repair(speech_8k, RATE, missing=missing, predictor=predictor, refine=refine)
        return compute_snr_db(speech_8k[missing], result.samples[missing])

    zero_db, lpc_db, online_db = (
        measure_gap_snr_db(predictor, False) for predictor in (ZeroPredictor(), "lpc", "online")
    )
    assert abs(zero_db) < 0.1
    assert zero_db < lpc_db < online_db - 1
    refined_db = measure_gap_snr_db("online", True)
    assert refined_db > max(online_db + 1, measure_gap_snr_db(ZeroPredictor(), True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": []}, "is empty"),
        ({"samples": np.zeros((2, 800))}, r"\(n, channels\)"),
        ({"samples": np.zeros(800, complex)}, "real numbers"),
        ({"rate": 100}, "from 4000 to 192000"),
        ({"missing": np.zeros(5, bool)}, "missing has the shape"),
        ({"missing": np.zeros(800, int)}, "boolean mask"),
        ({"missing": (0.01, 0.02)}, "list of"),
        ({"missing": [(0.05, 0.2)]}, "outside the recording's 0.1 s"),
        ({"missing": [(0.05, 0.05001)]}, "holds no sample"),
        ({"predictor": "lcp"}, "did you mean"),
    ],
)
def test_repair_rejects_invalid_arguments(arguments, message):
    with pytest.raises(sn.InputError, match=message):
        sn.repair(**{"samples": np.zeros(800), "rate": RATE} | arguments)
