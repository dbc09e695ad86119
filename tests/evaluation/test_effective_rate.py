"""Upsampling must not inflate any gain of the Python API."""

import numpy as np
import pytest

import speechnlp as sn

WAV_PATH = sn.bundled("arctic_a0009.wav")
SELECTION = {"start": 0.2, "end": 0.3}


def get_first_gain(result):
    return result.rows()[0]["gain_db"]


GAIN_FUNCTIONS = {
    "evaluate": lambda *audio, **kw: sn.evaluate("rls", *audio, mode="causal", **kw).gain_db,
    "compare": lambda *audio, **kw: get_first_gain(sn.compare(["lpc"], *audio, **kw)),
    "gain_by_order": lambda *audio, **kw: get_first_gain(
        sn.gain_by_order(["lpc"], *audio, orders=[12], **SELECTION, **kw)
    ),
    "gain_in_noise": lambda *audio, **kw: get_first_gain(
        sn.gain_in_noise(["lpc"], *audio, snrs=[10], **SELECTION, **kw)
    ),
    "gain_by_phone": lambda *audio, **kw: get_first_gain(
        sn.gain_by_phone(["lpc"], *audio, [(0.2, 0.3, "i")], **kw)
    ),
    "gain_by_horizon": lambda *audio, **kw: sn.gain_by_horizon(
        "lpc", *audio, 1, **SELECTION, **kw
    ).item(),
}


@pytest.mark.parametrize("name", GAIN_FUNCTIONS)
def test_to_effective_rate_restores_gain_of_upsampled_speech(name):
    measure_gain = GAIN_FUNCTIONS[name]
    upsampled = sn.read_audio(WAV_PATH, 44100)
    expected = measure_gain(*sn.read_audio(WAV_PATH))
    with pytest.warns(UserWarning, match="analysed at 16000 Hz") as warnings:
        assert measure_gain(*upsampled) == pytest.approx(expected, abs=1)
    assert warnings[0].filename == __file__
    assert measure_gain(*upsampled, keep_rate=True) > expected + 5


@pytest.mark.filterwarnings("ignore:the samples at")
def test_evaluation_repr_reports_band_limited_input():
    upsampled = sn.read_audio(WAV_PATH, 44100)
    downsampled = sn.evaluate("lpc", *upsampled)
    at_input_rate = sn.evaluate("lpc", *upsampled, keep_rate=True)
    assert "rate=16000" in repr(downsampled) and "input_rate=44100" in repr(downsampled)
    assert "bandwidth_hz=7" in repr(at_input_rate)
    assert "44100 Hz is band-limited" in repr(sn.compare(["lpc"], *upsampled))
    assert "input_rate" not in repr(sn.evaluate("lpc", *sn.read_audio(WAV_PATH)))


def test_score_rejects_band_limited_input_for_fitted_predictor():
    upsampled = sn.read_audio(WAV_PATH, 44100)
    model = sn.make_predictor("lpc").fit(*upsampled)
    with pytest.raises(sn.InputError, match="keep_rate=True"):
        sn.score(model, *upsampled, mode="in-sample")
    with pytest.raises(sn.InputError, match="keep_rate=True"):
        sn.compare([model], *upsampled, mode="pretrained")
    with pytest.raises(sn.InputError, match="keep_rate=True"):
        sn.evaluate(sn.FixedLinearPredictor([1, -1]), *upsampled)
    assert np.isfinite(sn.score(model, *upsampled, mode="in-sample", keep_rate=True).gain_db)
