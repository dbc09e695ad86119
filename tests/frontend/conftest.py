import numpy as np
import pytest
from scipy.signal import lfilter


@pytest.fixture(scope="session")
def make_synthetic_vowel():
    """Return a function that filters equal harmonics below 3.5 kHz with a 700 Hz formant."""

    def make_vowel(pitch_hz, rate, n_samples):
        harmonics = np.arange(1, int(3500 / pitch_hz))[:, None]
        source = np.cos(2 * np.pi * pitch_hz * harmonics * np.arange(n_samples) / rate).sum(axis=0)
        return lfilter([1], [1, -2 * 0.97 * np.cos(2 * np.pi * 700 / rate), 0.97**2], source)

    return make_vowel
