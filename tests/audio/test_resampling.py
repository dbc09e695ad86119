import numpy as np
import pytest

import speechnlp as sn
from speechnlp.audio import resampling


@pytest.mark.parametrize("level", [1e-50, 1, 1e50])
def test_resample_preserves_sinusoid_at_any_level(level):
    tones = [level * (2 + np.sin(2 * np.pi * 440 * np.arange(n) / n)) for n in (44100, 8000)]
    resampled = resampling.resample(tones[0], 44100, 8000)
    assert np.abs(resampled - tones[1])[200:-200].max() < 3e-3 * level


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_resample_keeps_white_noise_unpredictable(rate):
    noise = np.random.default_rng(0).standard_normal(2 * rate)
    signals = resampling.resample(noise, rate, 16000), noise[:32000]
    resampled, native = (sn.evaluate("online", x, 16000, mode="causal").gain_db for x in signals)
    assert resampled == pytest.approx(native, abs=0.1)
