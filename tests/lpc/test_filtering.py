import numpy as np
import pytest
from scipy.signal import lfilter

import speechnlp as sn
from speechnlp import lpc

FRAMING = {"frame_length": 205, "hop_length": 80}


def test_inverse_and_synthesis_filters_match_lfilter_and_round_trip(speech_8k):
    a = sn.lpc_frames(speech_8k, 13, **FRAMING).coefficients
    residual = lpc.inverse_filter(speech_8k, a, **FRAMING)
    central_hop = slice(100 * 80 + 62, 101 * 80 + 62)  # of frame 100
    assert np.allclose(residual[central_hop], lfilter(a[100], 1, speech_8k)[central_hop])
    assert np.abs(lpc.synthesis_filter(residual, a, **FRAMING) - speech_8k).max() < 1e-12
    assert np.allclose(lpc.synthesis_filter(speech_8k, a[100]), lfilter([1], a[100], speech_8k))


def test_inverse_filter_rejects_wrong_filter_count():
    with pytest.raises(sn.InputError, match="8 frames, not 3"):
        lpc.inverse_filter(np.ones(800), [[1, 0]] * 3, **FRAMING)


def test_synthesis_filter_rejects_overflow():
    with pytest.raises(sn.InputError, match="unstable"):
        lpc.synthesis_filter(np.ones(8000), [1, -2])
