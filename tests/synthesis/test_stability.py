import numpy as np
import pytest

from speechnlp.synthesis.stability import classify_run

TIMES = np.arange(8000) / 8000


def make_tone(pitch_hz):
    """Return 1 s of a fundamental and its second harmonic, at 8 kHz."""
    return np.sin(2 * np.pi * pitch_hz * TIMES) + 0.5 * np.sin(4 * np.pi * pitch_hz * TIMES)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (0.6 * make_tone(130), "sustained"),
        (0.4 * make_tone(125), "decayed"),
        (np.ones(8000), "decayed"),
        (2.5 * make_tone(125), "diverged"),
        (np.r_[make_tone(125), np.nan], "diverged"),
        (np.full(99, np.inf), "diverged"),
        (make_tone(145), "wrong pitch"),
        (np.sin(2 * np.pi * 750 * TIMES), "wrong pitch"),  # an undamped formant
        (np.random.default_rng(0).standard_normal(8000), "wrong pitch"),
    ],
)
def test_classify_run_returns_verdict(run, expected):
    assert classify_run(run, make_tone(125)[:800], 8000, 64).verdict == expected


def test_classify_run_measures_level_pitch_and_spectral_distance():
    attenuated = classify_run(make_tone(125) / 2, make_tone(125)[-800:], 8000, 64)
    transposed = classify_run(make_tone(400), make_tone(125), 8000, 64)
    assert (attenuated.level_db, attenuated.pitch_hz) == pytest.approx((-6.02, 125), abs=0.1)
    assert attenuated.spectral_distance_db < 0.01 < transposed.spectral_distance_db
