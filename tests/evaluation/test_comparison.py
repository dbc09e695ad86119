import numpy as np
import pytest

import speechnlp as sn
from speechnlp.evaluation.comparison import run_comparison
from speechnlp.evaluation.labelled_predictor import label_predictors
from speechnlp.util.threads import limit_threads


def test_compare_is_independent_of_thread_count(speech_8k):
    def compute_rows():
        return sn.compare(["lowd", "online"], speech_8k[:12_000], 8000, mode="in-sample").rows()

    expected = compute_rows()
    with limit_threads(1):
        assert compute_rows() == expected


@pytest.mark.parametrize("mode", ["held-out", "in-sample", "causal"])
def test_run_comparison_in_float32_chunks_matches_float64(speech_8k, mode, monkeypatch):
    samples = np.pad(np.insert(speech_8k, 25_000, np.zeros(400)), 300)

    def compute_evaluations():
        scores = run_comparison(label_predictors(["lpc", "rls"]), samples, 8000, mode).scores
        return [score.evaluation for score in scores]

    float64_evaluations = compute_evaluations()
    monkeypatch.setattr("speechnlp.evaluation.comparison.MAX_FLOAT64_SAMPLES", 0)
    monkeypatch.setattr("speechnlp.evaluation.modes.PREDICTION_CHUNK_LENGTH", 1000)
    monkeypatch.setattr("speechnlp.predictors.linear._HAMMING_CHUNK_LENGTH", 1000)
    for actual, expected in zip(compute_evaluations(), float64_evaluations, strict=True):
        assert actual.measures == pytest.approx(expected.measures, abs=1e-6)
        assert np.allclose(actual.prediction, expected.prediction, atol=1e-7)
        assert np.allclose(actual.residual, expected.residual, atol=1e-7)
        assert not np.array_equal(actual.residual, expected.residual)  # rounded to float32
