import numpy as np
import pytest
from scipy.signal import lfilter


@pytest.fixture(scope="session")
def formant_filter():
    """A(z) of a single formant, at 840 Hz for a sample rate of 8 kHz."""
    return 1, -1.5, 0.9


@pytest.fixture(scope="session")
def make_linear_vowel(formant_filter):
    """Return a function that synthesises 100 ms of the formant from pulses and unit noise."""

    def make_vowel(rng, period, pulse_amplitude=25):
        excitation = rng.standard_normal(900) + pulse_amplitude * (np.arange(900) % period == 0)
        return lfilter([1], formant_filter, excitation)[100:]

    return make_vowel
