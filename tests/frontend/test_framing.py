import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import get_window

from speechnlp.frontend.framing import frame, slice_with_padding


@pytest.mark.parametrize("window", ["hamming", "hann", "blackman"])
def test_frame_returns_windowed_slices(vowel, window):
    frames = frame(vowel, frame_length=205, hop_length=80, window=window)
    assert frames.shape == (8, 205)
    assert np.allclose(frames[3], vowel[240:445] * get_window(window, 205, fftbins=False))


@given(st.integers(-30, 30), st.integers(0, 30))
def test_slice_with_padding_returns_zeros_outside_signal(start, length):
    expected = [t + 1 if 0 <= t < 9 else 0 for t in range(start, start + length)]
    assert list(slice_with_padding(np.arange(1.0, 10), start, start + length)) == expected
