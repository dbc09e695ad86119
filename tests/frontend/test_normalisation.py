import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speechnlp.frontend.normalisation import NORMALISATIONS, Normalisation


@given(st.sampled_from(NORMALISATIONS), st.floats(1e-6, 1e6), st.floats(-3, 3))
def test_normalisation_is_invertible_and_removes_gain_and_offset(vowel, method, gain, offset):
    signal = gain * (vowel + offset)
    normalisation = Normalisation.fit(signal, method)
    normalised = normalisation.apply(signal)
    assert np.allclose(normalisation.invert(normalised) / gain, signal / gain)
    scale, location = {
        "standard": (normalised.std(), normalised.mean()),
        "minmax": (normalised.max(), normalised.min()),
        "peak": (abs(normalised).max(), normalised.mean()),
    }[method]
    assert (scale, location) == pytest.approx((1, 0))
