import numpy as np
import pytest

import speechnlp as sn

PRAAT_SCRIPT = """
sound = Read from file: "speech.wav"
formant = To Formant (burg): 0, 5, 5500, 0.025, 50
selectObject: sound
pitch = To Pitch: 0, 75, 600
selectObject: sound
intensity = To Intensity: 100, 0, "yes"
times# = {%s}
for i to size(times#)
    selectObject: formant
    f1 = Get value at time: 1, times#[i], "hertz", "linear"
    f2 = Get value at time: 2, times#[i], "hertz", "linear"
    selectObject: pitch
    f0 = Get value at time: times#[i], "Hertz", "linear"
    selectObject: intensity
    level = Get value at time: times#[i], "cubic"
    appendInfoLine: f1, " ", f2, " ", f0, " ", level
endfor
"""


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_track_formants_matches_praat_on_f1_and_f2(rate, run_praat, tmp_path):
    samples, _ = sn.read_audio(sn.bundled("arctic_a0009.wav"), rate)
    sn.write_audio(tmp_path / "speech.wav", samples.astype(np.float32), rate)
    tracks = sn.lpc.track_formants(samples, rate)
    output = run_praat(PRAAT_SCRIPT % ", ".join(map(str, tracks.times)))
    table = np.loadtxt(output.replace("--undefined--", "nan").splitlines())
    expected, f0, level = table[:, :2], table[:, 2], table[:, 3]
    is_loud_voiced = (f0 > 0) & (level > np.nanmax(level) - 20)
    is_close = (np.abs(tracks.frequencies[:, :2] / expected - 1) < 0.2).all(axis=1)
    assert tracks.frequencies.shape == tracks.bandwidths.shape == (len(tracks.times), 5)
    assert is_close[is_loud_voiced].mean() > 0.9
