"""Inpainting of signals with a known model, and the bounded extrapolation that it builds on."""

import numpy as np
import pytest

import speechnlp as sn
from speechnlp.coding.quality import compute_snr_db
from speechnlp.restoration import warped_janssen


def test_repair_approaches_optimal_interpolation_error_on_ar_process(ar2):
    x, a = ar2
    missing = np.arange(len(x)) % 40 == 20
    error = (sn.repair(x, 8000, missing=missing, predictor="lpc").samples - x)[missing]
    assert 0.9 < error.var() * (a @ a) < 1.35  # with the true model, the variance is 1 / Σa²


@pytest.mark.parametrize("rate", [8000, 44100])
def test_repair_time_warping_improves_gap_in_harmonic_chirp(rate, monkeypatch):
    t = np.arange(rate // 2) / rate - 0.25
    x = sum(np.cos(2 * np.pi * 180 * k * (t + t**2)) / k for k in range(1, 9))
    gap = np.abs(t) < 0.01

    def measure_gap_snr_db():
        return compute_snr_db(x[gap], sn.repair(x * ~gap, rate, missing=gap).samples[gap])

    warped_snr_db = measure_gap_snr_db()
    monkeypatch.setattr(warped_janssen, "CHIRP_RATES", 0 * warped_janssen.CHIRP_RATES)
    monkeypatch.setattr(warped_janssen, "CHIRP_RATE_SLOPES", 0 * warped_janssen.CHIRP_RATE_SLOPES)
    assert warped_snr_db > max(measure_gap_snr_db() + 6, 15)


@pytest.mark.parametrize("name", ["rls", "online", "lpc"])
def test_stream_extrapolate_matches_loop_of_clipped_predictions(name, vowel):
    lower, upper = vowel.copy(), vowel.copy()
    lower[500:540], upper[500:540] = -1, 1  # a gap
    upper[600:610] = 1  # a clipped run
    stream, expected = sn.stream(name, 8000), []
    for low, high in zip(lower, upper, strict=True):
        expected.append(np.clip(stream.peek(), low, high))
        stream.predict(expected[-1:])
    np.testing.assert_array_equal(sn.stream(name, 8000).extrapolate(lower, upper), expected)
