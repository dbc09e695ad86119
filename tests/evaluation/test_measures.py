import numpy as np
import pytest

from speechnlp.evaluation.measures import (
    compute_nrms,
    compute_prediction_gain,
    compute_segmental_gain,
)


def test_compute_prediction_gain_matches_definition_across_chunks():
    rng = np.random.default_rng(0)
    signal = 5 + rng.standard_normal(150_001)
    residual = 0.3 + rng.standard_normal(150_001) / 9
    ratio = signal.var() / np.mean(residual**2)
    assert compute_prediction_gain(signal, residual) == pytest.approx(10 * np.log10(ratio))
    assert compute_nrms(signal, residual) == pytest.approx(ratio**-0.5)


def test_compute_segmental_gain_excludes_blocks_40_db_below_maximum():
    block = np.tile([1.0, -1.0], 80)
    signal = np.concatenate([block, block / 50, block / 200])
    residual = np.concatenate([block / 10, block / 50 / 1000, block])
    assert compute_segmental_gain(signal, residual, 8000) == pytest.approx((20 + 60) / 2)


def test_compute_prediction_gain_and_segmental_gain_clip_at_200_db(vowel):
    residual = np.zeros_like(vowel)
    assert compute_prediction_gain(vowel, residual) == 200
    assert compute_segmental_gain(vowel, residual, 8000) == 200
