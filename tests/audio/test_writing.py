import io
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import speechnlp as sn
from speechnlp.audio.writing import encode_playback_wav, encode_wav, quantise


def test_write_audio_round_trips_exactly(tmp_path, vowel):
    for values, subtype in ((vowel * 1e4 / 3, "DOUBLE"), (vowel.astype(np.float32), "FLOAT")):
        sn.write_audio(tmp_path / "a.wav", values, 8000)
        assert np.array_equal(sn.read_audio(tmp_path / "a.wav")[0], values)
        assert soundfile.info(tmp_path / "a.wav").subtype == subtype


@given(arrays(float, st.integers(2, 300), elements=st.floats()))
def test_encode_playback_wav_limits_peak_and_fades_any_input(values):
    content = encode_playback_wav(values, 8000)
    pcm, _ = soundfile.read(io.BytesIO(content), dtype="int16")
    assert np.abs(pcm.astype(int)).max() <= 16384
    assert pcm[0] == pcm[-1] == 0


def test_quantise_gives_4095_levels_for_12_bits():
    assert len(np.unique(quantise(np.linspace(-0.3, 0.3, 50_000), 12))) == 4095


@pytest.mark.parametrize(
    ("integers", "expected"),
    [
        (np.int16([-32768, 16384]), [-1, 0.5]),
        (np.int32([2**30]), [0.5]),
        (np.uint8([0, 128]), [-1, 0]),
    ],
)
def test_write_audio_scales_integers_by_dtype(tmp_path, integers, expected):
    sn.write_audio(tmp_path / "a.wav", integers, 8000)
    assert soundfile.read(tmp_path / "a.wav")[0].tolist() == expected


@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE", "PCM_16"])
def test_encode_wav_has_no_timestamp(vowel, subtype):
    content = encode_wav(vowel, 8000, subtype)
    assert b"PEAK" not in content
    assert (int(time.time()) >> 8).to_bytes(3, "little") not in content[: content.index(b"data")]


@pytest.mark.parametrize("bits", [16, 24])
def test_check_word_length_rejects_unshifted_samples_in_int32(vowel, tmp_path, bits):
    samples = np.rint(vowel * 2 ** (bits - 1)).astype(np.int32)
    for call in (
        lambda: sn.write_audio(tmp_path / "a.wav", samples, 8000),
        lambda: sn.code("lpc", samples, 8000),
        lambda: sn.Encoder("lpc", 8000, bitrate=16000).encode(samples),
        lambda: sn.repair(samples, 8000, predictor="lpc").write(tmp_path / "a.wav"),
    ):
        with pytest.raises(sn.InputError, match=f"int32 samples peak at {np.abs(samples).max()}"):
            call()
    assert list(tmp_path.iterdir()) == []


def test_write_audio_accepts_quiet_left_justified_int32(tmp_path):
    sn.write_audio(tmp_path / "a.wav", np.int32([256, -512, 0]), 8000)
    assert (sn.read_audio(tmp_path / "a.wav")[0] * 2**23).tolist() == [1, -2, 0]
