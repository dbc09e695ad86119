"""Corrupt, truncated and oversized files are reported, and intact ones are not."""

import shutil
import struct
import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile

import speechnlp as sn
from speechnlp.audio import resampling
from speechnlp.audio.decoding import decode_file

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
SENTENCE_PATH = sn.bundled("arctic_a0007.wav")
VIDEO_OPTIONS = "-f lavfi -i color=size=32x32:duration=6"
# The FFmpeg options of each file. A name that starts with "piped" is written without seeking.
FORMATS = {
    "a.flac": "", "piped.flac": "-f flac", "a.wv": "", "a.ogg": "", "a.opus": "",
    "a.mp3": "", "vbr.mp3": "-ar 44100 -q:a 4", "piped.mp3": "-ar 44100 -q:a 4 -f mp3",
    "a.webm": "", "piped.webm": "-live 1 -f webm", "video.mkv": VIDEO_OPTIONS,
    "a.m4a": "-movflags faststart", "video.mp4": f"{VIDEO_OPTIONS} -movflags faststart",
    "piped.m4a": "-movflags empty_moov -frag_duration 500000 -f mp4", "a.wma": "",
    "a.aac": "", "a.aiff": "", "a.au": "", "a.w64": "", "g722.wav": "-c:a g722",
    "g726.wav": "-ar 8000 -c:a g726",
}  # fmt: skip
ID3V1 = b"TAG" + b"x" * 125


def encode_file(path, options):
    arguments = ["ffmpeg", "-v", "error", "-i", SENTENCE_PATH, *options.split()]
    if path.name.startswith("piped"):
        path.write_bytes(subprocess.check_output([*arguments, "-"]))
    else:
        subprocess.run([*arguments, path], check=True)
    return path


@pytest.fixture(scope="module", params=FORMATS)
def intact_path(request, tmp_path_factory):
    return encode_file(tmp_path_factory.mktemp("audio") / request.param, FORMATS[request.param])


def decode_bytes(path, content):
    """Return the decoded audio, or None if the file is rejected."""
    path.write_bytes(content)
    try:
        return decode_file(path)
    except sn.InputError:
        return None


def test_decode_file_gives_no_notice_for_intact_file(intact_path):
    channels, rate, notices = decode_file(intact_path)
    assert notices == {} and len(channels) / rate == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("fraction", [0.31, 0.57, 0.93])
def test_decode_file_reports_truncation(intact_path, tmp_path, fraction):
    content = intact_path.read_bytes()
    audio = decode_bytes(tmp_path / intact_path.name, content[: int(fraction * len(content)) | 1])
    assert audio is None or "truncated" in audio.notice


@pytest.mark.parametrize("byte_count", [1, 300])
def test_decode_file_loses_no_audio_silently(intact_path, tmp_path, byte_count):
    content, expected = intact_path.read_bytes(), decode_file(intact_path)
    offsets = np.random.default_rng(0).integers(len(content) // 4, len(content) * 3 // 4, 6)
    for offset in offsets:
        corrupt = content[:offset] + bytes(byte_count) + content[offset + byte_count :]
        audio = decode_bytes(tmp_path / intact_path.name, corrupt)
        # A zeroed byte may change the mode, and so the length, of one packet without a checksum.
        length = pytest.approx(len(expected.channels), abs=0.03 * expected.rate)
        assert audio is None or audio.notice or len(audio.channels) == length


def test_decode_file_reports_zeroed_half(intact_path, tmp_path):
    content, expected = intact_path.read_bytes(), decode_file(intact_path)
    half = len(content) // 2
    for corrupt in (content[:half].ljust(len(content), b"\0"), bytes(half) + content[half:]):
        audio = decode_bytes(tmp_path / intact_path.name, corrupt)
        assert audio is None or audio.notice or len(audio.channels) == len(expected.channels)


def test_decode_file_rejects_corrupt_aac_header(tmp_path):
    content = bytearray(encode_file(path := tmp_path / "a.aac", "").read_bytes())
    content[content.index(content[:4], len(content) // 2)] = 0
    assert decode_bytes(path, content) is None


@pytest.mark.parametrize("suffix", ["ogg", "opus", "mp3", "m4a", "webm"])
def test_decode_file_gives_no_notice_for_stream_copied_excerpt(tmp_path, suffix):
    source, path = encode_file(tmp_path / f"a.{suffix}", ""), tmp_path / f"b.{suffix}"
    subprocess.run(["ffmpeg", "-v", "0", "-i", source, "-ss", "1", "-c", "copy", path], check=True)
    assert decode_file(path).notice == ""


def test_read_audio_keeps_timing_after_lost_flac_frame(tmp_path):
    expected, rate = sn.read_audio(SENTENCE_PATH)
    soundfile.write(path := tmp_path / "a.flac", expected, rate)
    content = bytearray(path.read_bytes())
    content[content.index(b"\xff\xf8\xc5\x08\x05")] = 0  # the sync code of frame 5
    path.write_bytes(content)
    with pytest.warns(UserWarning, match=r"lost 0\.256 s of audio at 1\.280 s"):
        samples, _ = sn.read_audio(path)
    expected[5 * 4096 : 6 * 4096] = 0
    assert np.array_equal(samples, expected)


@pytest.mark.parametrize(
    ("name", "container"),
    [("a.sph", "NIST"), ("a.wav", "NIST"), ("a.aiff", "AIFF"), ("a.au", "AU")],
)
def test_decode_file_reports_declared_duration(tmp_path, speech_8k, name, container):
    soundfile.write(path := tmp_path / name, speech_8k, 8000, "PCM_16", format=container)
    audio = decode_bytes(path, path.read_bytes()[:-32000])
    assert "contains 2.0 s of the 4.0 s" in audio.notice


def test_decode_file_reports_samples_beyond_outdated_header(short_wav_path):
    content = short_wav_path.read_bytes()
    audio = decode_bytes(short_wav_path, content[:40] + struct.pack("<I", 1600) + content[44:])
    assert "4800 bytes that follow it were not read" in audio.notice


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "flac"])
def test_decode_file_accepts_tags_and_concatenation(tmp_path, suffix):
    content = encode_file(path := tmp_path / f"a.{suffix}", "").read_bytes()
    assert decode_bytes(path, content + ID3V1).notice == ""
    if suffix != "flac":
        concatenated = decode_bytes(path, content + ID3V1 * (suffix == "mp3") + content)
        assert concatenated.notice == "" and len(concatenated.channels) >= 8 * concatenated.rate


def test_decode_file_reports_unread_track(tmp_path):
    path = encode_file(tmp_path / "a.mka", "-map 0 -map 0")
    assert "2 audio tracks; only the first" in decode_file(path).notice


@pytest.mark.parametrize("name", ["g722.wav", "g726.wav"])
def test_read_audio_matches_ffmpeg_on_telephone_codecs(tmp_path, name):
    path = encode_file(tmp_path / name, FORMATS[name])
    pcm = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, "-f", "s16le", "-"])
    assert np.array_equal(sn.read_audio(path)[0] * 32768, np.frombuffer(pcm, "<i2"))


def test_read_audio_names_unknown_wav_codec(short_wav_path):
    content = short_wav_path.read_bytes()
    short_wav_path.write_bytes(content[:20] + b"\x34\x12" + content[22:])
    with pytest.raises(sn.InputError, match="format tag 0x1234"):
        sn.read_audio(short_wav_path)


@pytest.mark.parametrize("declares_length", [True, False])
def test_read_audio_checks_sample_limit_before_decoding(tmp_path, monkeypatch, declares_length):
    soundfile.write(path := tmp_path / "a.flac", np.zeros(2**22, np.int16), 8000)
    content = path.read_bytes()
    decode_file(path)  # imports PyAV outside the measurement
    if not declares_length:
        path.write_bytes(content[:22] + bytes(4) + content[26:])
    monkeypatch.setattr(resampling, "MAX_SAMPLES", 2**21)
    tracemalloc.start()
    with pytest.raises(sn.InputError, match="exceed the limit"):
        sn.read_audio(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21  # the samples up to the limit take eight times as much


@pytest.mark.parametrize("name", ["a.wav", "a.wv"])
def test_read_audio_enforces_rate_limit(tmp_path, name):
    path = encode_file(tmp_path / name, "-t 0.1 -ar 1000000")
    with pytest.raises(sn.InputError, match="1000000 Hz exceeds the limit of 768000 Hz"):
        sn.read_audio(path)


@pytest.mark.parametrize("name", ["corpus", "repair"])
def test_directory_command_names_every_corrupt_file(command, short_wav_path, tmp_path, name):
    for stem in "ab":
        (tmp_path / f"{stem}.wav").write_bytes(short_wav_path.read_bytes()[:-1000])
        (tmp_path / f"{stem}.ogg").write_bytes(b"OggS" + bytes(100))
    output = command.run(name, tmp_path, "-p", "lpc", "-j", 1, "--out", tmp_path / "out").out
    for stem in "ab":
        assert f"{stem}.wav: The file is truncated" in output
        assert f"{stem}.ogg: cannot be decoded" in output
    assert "word.wav:" not in output


@pytest.mark.parametrize("codec", ["libvorbis", "libopus"])
def test_decode_file_gives_no_notice_for_ogg_segments(tmp_path, codec):
    encode_file(tmp_path / "%d.ogg", f"-c:a {codec} -f segment -segment_time 1.5")
    segments = [decode_file(tmp_path / f"{index}.ogg") for index in range(3)]
    assert [audio.notice for audio in segments] == [""] * 3
    assert sum(len(audio.channels) for audio in segments) == pytest.approx(64000, abs=2000)


def test_decode_file_does_not_report_deleted_webm_bytes_as_truncation(tmp_path):
    content = encode_file(path := tmp_path / "a.webm", "-cluster_time_limit 500").read_bytes()
    for offset in range(3000, len(content) // 2, 1500):
        audio = decode_bytes(path, content[:offset] + content[offset + 512 :])
        assert audio is None or "zeros were inserted" in audio.notice
