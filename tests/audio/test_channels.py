import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import speechnlp as sn
from speechnlp.audio import reading
from speechnlp.audio.channels import select_speech_channel


def make_white_noise(n_samples):
    return np.random.default_rng(0).standard_normal(n_samples)


TIMES = np.arange(32000) / 8000
STATIONARY_SIGNALS = {
    "50 Hz": sum(np.sin(2 * np.pi * 50 * k * TIMES) / k for k in range(1, 9)),
    "60 Hz": sum(np.cos(2 * np.pi * 60 * k * TIMES) for k in range(1, 30)),
    "late tone": np.sin(2 * np.pi * 997 * TIMES) * (TIMES > 2.4),
    "noise with a click": make_white_noise(32000) + 200 * (np.arange(32000) == 9000),
    "rumble": lfilter([0.1], [1, -0.999], make_white_noise(32000)),
}


@pytest.mark.parametrize("kind", STATIONARY_SIGNALS)
def test_read_recording_prefers_speech_to_stronger_stationary_channel(tmp_path, speech_8k, kind):
    channels = np.column_stack([STATIONARY_SIGNALS[kind], speech_8k / 2, speech_8k, 0 * speech_8k])
    soundfile.write(tmp_path / "a.wav", channels, 8000, "DOUBLE")
    assert reading.read_recording(tmp_path / "a.wav").channel == 2


def test_select_speech_channel_keeps_strongest_unless_only_another_has_speech(speech_8k):
    noisy = speech_8k + 0.3 * speech_8k.std() * make_white_noise(32000)
    for weaker, stronger in [
        (speech_8k / 2, noisy),
        (make_white_noise(32000) / 9, STATIONARY_SIGNALS["50 Hz"]),
        (speech_8k / 1e3, STATIONARY_SIGNALS["50 Hz"]),
        (speech_8k[6000:6009], 2 * speech_8k[6000:6009]),
    ]:
        assert select_speech_channel(np.column_stack([weaker, stronger]), 8000) == 1
    word = soundfile.read(sn.bundled("one.wav"))[0]
    assert reading.read_recording(sn.bundled("one.wav")).channel == word.var(axis=0).argmax()
