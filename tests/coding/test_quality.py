"""STOI on short signals, and its independence of the process-wide warning filters."""

import runpy
import warnings

import numpy as np
import pystoi
import pytest

from speechnlp.coding import quality


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_compute_stoi_returns_none_without_warning_for_too_little_speech(vowel, monkeypatch):
    samples = np.pad(vowel, 4000)
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")  # it is not thread-safe
        score = quality.compute_stoi(samples, samples, 8000)
    assert score is None


@pytest.mark.parametrize("rate", [8000, 10000, 16000])
def test_compute_stoi_matches_pystoi_at_minimum_frame_count(rate):
    noise = np.random.default_rng(0).standard_normal((2, rate))
    min_length = 4096 * rate // 10000 + 1  # the shortest signal with 30 frames at 10 kHz
    original, decoded = noise[0, :min_length], noise.sum(axis=0)[:min_length]
    assert quality.compute_stoi(original, decoded, rate) == pystoi.stoi(original, decoded, rate)
    with pytest.warns(RuntimeWarning, match="Not enough STFT frames"):
        pystoi.stoi(original[:-1], decoded[:-1], rate)
    assert quality.compute_stoi(original[:-1], decoded[:-1], rate) is None


def test_quality_import_installs_no_warning_filter():
    filters = list(warnings.filters)
    runpy.run_path(quality.__file__)
    assert warnings.filters == filters
