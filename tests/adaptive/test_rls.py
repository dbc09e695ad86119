from itertools import product

import numpy as np
import pytest
from scipy.signal import lfilter

import speechnlp as sn
from speechnlp.predictors.adaptive import RLSPredictor
from speechnlp.util.checks import InputError


def predict_by_lstsq(samples, t, order, forgetting):
    """Predict sample t by weighted least squares on all earlier samples."""
    past = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(order), samples[:t]], order)
    weights = np.sqrt(forgetting) ** np.arange(t)[::-1]
    return past[t] @ np.linalg.lstsq(past[:t] * weights[:, None], samples[:t] * weights)[0]


@pytest.mark.parametrize(
    ("options", "rate", "forgetting"),
    [
        ({}, 8000, 1 - 1 / 144),
        ({"order": 16}, 16000, 1 - 1 / 96),
        ({"order": 1, "forgetting": 0.9}, 8000, 0.9),
        ({"order": 33, "forgetting": 1}, 8000, 1),
    ],
)
def test_rls_matches_weighted_least_squares_on_speech(speech_8k, options, rate, forgetting):
    unlimited_options = {"headroom": 1e9, "shock": 1e9, "remove_offset": False}
    predictor = RLSPredictor(**options, **unlimited_options).fit(np.zeros(8), rate)
    times = range(150, 12_000, 397)
    expected = [predict_by_lstsq(speech_8k, t, predictor.order, forgetting) for t in times]
    np.testing.assert_allclose(predictor.predict(speech_8k)[times], expected, atol=1e-10)


def test_rls_identifies_ar_filter():
    signal = lfilter([1], [1, -1.2, 0.7], np.random.default_rng(0).standard_normal(20_000))
    predictor = RLSPredictor(order=2, forgetting=1, remove_offset=False).fit(signal, 8000)
    response = lfilter([1], [1, -1.2, 0.7], np.eye(8)[0])
    np.testing.assert_allclose(predictor.iterate(response[:2], 6), response[2:], atol=0.03)


def test_rls_iterate_continues_tone_from_shortest_seed():
    tone = np.sin(0.3 * np.arange(4000) + 1)
    predictor = RLSPredictor(order=16, remove_offset=False).fit(tone, 8000)
    np.testing.assert_allclose(predictor.iterate(tone[:16], 500), tone[16:516], atol=1e-4)


def compute_residual(samples, **options):
    return samples - RLSPredictor(**options).fit(np.zeros(1), 8000).predict(samples)


def test_rls_limits_error_energy_after_inverted_sample(speech_8k):
    peak_index, damaged = np.abs(speech_8k).argmax(), speech_8k.copy()
    damaged[peak_index] *= -1
    added_energy = np.sum(compute_residual(damaged) ** 2) - np.sum(compute_residual(speech_8k) ** 2)
    assert added_energy < 4 * (2 * speech_8k[peak_index]) ** 2


def test_rls_clamps_prediction_to_headroom(speech_8k):
    clipped = np.clip(speech_8k, -0.1, 0.1)
    peaks = [
        np.abs(clipped - compute_residual(clipped, headroom=headroom, remove_offset=False)).max()
        for headroom in (1.1, 10)
    ]
    assert peaks[0] == pytest.approx(0.11) and peaks[1] > 0.13


@pytest.mark.parametrize("rate", [8000, 16000])
def test_rls_defaults_match_grid_search_on_held_out_speakers(rate):
    speech = [sn.read_audio(sn.bundled(f"arctic_a000{n}.wav"), rate)[0] for n in (7, 9)]

    def compute_mean_gain(**options):
        predictor = RLSPredictor(**options)
        return np.mean([sn.evaluate(predictor, x, rate, mode="causal").gain_db for x in speech])

    grid = product((12, 16, 24, 32), (60, 120, 240), (1.2, 10))
    assert (
        compute_mean_gain()
        > max(compute_mean_gain(order=p, forgetting=1 - 1 / n, headroom=h) for p, n, h in grid)
        - 0.2
    )


def test_rls_residual_stays_bounded_after_frequency_step():
    signal = np.r_[np.sin(0.3 * np.arange(4000)), np.sin(np.arange(4000.0))]
    residual = compute_residual(signal)
    assert np.abs(residual).max() < 3


@pytest.mark.parametrize("forgetting", [1e-300, 0.01, 0.5])
def test_rls_stays_finite_with_memory_shorter_than_order(speech_8k, forgetting):
    predictor = RLSPredictor(order=64, forgetting=forgetting).fit(np.zeros(1), 8000)
    assert np.isfinite(predictor.predict(speech_8k[:8000])).all()


@pytest.mark.parametrize(
    "options",
    [
        {"order": 0},
        {"order": 513},
        {"forgetting": 0},
        {"forgetting": 1.01},
        {"headroom": 0.5},
        {"shock": 0},
    ],
)
def test_rls_rejects_invalid_option_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RLSPredictor(**options)
