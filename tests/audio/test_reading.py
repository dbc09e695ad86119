import io
import shutil
import struct
import subprocess
import warnings
import zipfile

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import correlate, resample

import speechnlp as sn
from speechnlp.audio import reading, resampling

SENTENCE_PATH = sn.bundled("arctic_a0007.wav")
requires_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def encode_to_pipe(options):
    """Return the bytes that ffmpeg writes to a pipe, where it cannot seek back to the header."""
    arguments = ["ffmpeg", "-i", SENTENCE_PATH, *options.split(), "-"]
    return subprocess.run(arguments, capture_output=True, check=True).stdout


def compute_peak_correlation(samples, rate):
    """Return the peak normalised cross-correlation with the sentence, over all codec delays."""
    original = sn.read_audio(SENTENCE_PATH, rate)[0]
    return correlate(samples, original).max() / np.linalg.norm(samples) / np.linalg.norm(original)


def encode_shorten(pcm, block_length=256):
    """Encode `pcm` in Robinson's Shorten format, version 2, with Rice codes and no prediction."""

    def encode_rice(value, k):
        return "0" * (value >> k) + "1" + f"{value:032b}"[32 - k :]

    header_fields = 5, 1, block_length, 0, 0, 0
    bits = "".join(encode_rice(9, 2) + encode_rice(field, 9) for field in header_fields)
    for chunk in pcm.reshape(-1, block_length).tolist():
        bits += encode_rice(0, 2) + encode_rice(12, 3)
        bits += "".join(encode_rice(2 * x if x >= 0 else -2 * x - 1, 13) for x in chunk)
    bits += encode_rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    return b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8)


@pytest.mark.parametrize(("gains", "channel"), [((1, -1), 0), ((0, 1), 1), ((0.5, 1), 1)])
def test_read_recording_selects_strongest_channel(tmp_path, vowel, gains, channel):
    soundfile.write(tmp_path / "a.wav", np.outer(vowel, gains), 8000, "DOUBLE")
    recording = reading.read_recording(tmp_path / "a.wav")
    assert recording.channel == channel
    assert np.array_equal(recording.samples, vowel * gains[channel])
    assert np.array_equal(sn.read_audio(tmp_path / "a.wav", channel=0)[0], vowel * gains[0])


@pytest.mark.parametrize("container", ["FLAC", "AIFF", "NIST", "RF64"])
@pytest.mark.parametrize("name", ["no_extension", "音声.raw"])
def test_read_audio_detects_format_from_content(tmp_path, short_wav_path, container, name):
    samples, rate = sn.read_audio(short_wav_path)
    soundfile.write(tmp_path / "encoded", samples, rate, "PCM_16", format=container)
    assert np.array_equal(sn.read_audio((tmp_path / "encoded").rename(tmp_path / name))[0], samples)


def test_read_audio_decodes_unseekable_gsm(tmp_path, speech_8k):
    soundfile.write(tmp_path / "gsm.wav", speech_8k, 8000, "GSM610")
    decoded = sn.read_audio(tmp_path / "gsm.wav")[0][: len(speech_8k)]
    assert np.corrcoef(decoded, speech_8k)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"", "empty"), (b"a transcript" * 9, "no header")],
)
def test_read_audio_error_names_file_and_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(sn.InputError, match=rf"a\.wav: .*{message}"):
        sn.read_audio(tmp_path / "a.wav")


def test_read_audio_reports_nan_index_before_resampling(tmp_path, vowel):
    soundfile.write(tmp_path / "a.wav", np.insert(vowel, 70, np.nan), 8000, "FLOAT")
    with pytest.raises(sn.InputError, match="NaN at sample 70"):
        sn.read_audio(tmp_path / "a.wav", rate=4000)


def test_read_audio_enforces_sample_limit(short_wav_path, monkeypatch):
    monkeypatch.setattr(resampling, "MAX_SAMPLES", 3000)
    with pytest.raises(sn.InputError, match="3200 samples exceed the limit of 3000"):
        sn.read_audio(short_wav_path)


def test_read_audio_accepts_streamed_flac_and_rejects_corrupt_flac(tmp_path, short_wav_path):
    samples, rate = sn.read_audio(short_wav_path)
    soundfile.write(tmp_path / "a.flac", samples, rate)
    content = (tmp_path / "a.flac").read_bytes()
    (tmp_path / "a.flac").write_bytes(content[:22] + bytes(4) + content[26:])
    assert np.array_equal(sn.read_audio(tmp_path / "a.flac")[0], samples)
    (tmp_path / "a.flac").write_bytes(content[:2000] + bytes(9) + content[2009:])
    with pytest.raises(sn.InputError, match="cannot be decoded"):
        sn.read_audio(tmp_path / "a.flac")


@requires_ffmpeg
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vbr.mp3", "-ar 44100 -q:a 4 -f mp3"),
        ("memo.m4a", "-c:a aac -movflags frag_keyframe+empty_moov -f mp4"),
        ("browser.webm", "-c:a libopus -f webm"),
        ("VIDEO.MKV", "-f lavfi -i color=size=32x32:duration=4 -c:v mpeg4 -c:a ac3 -f matroska"),
        ("call.gsm", "-ar 8000 -f gsm"),
        ("note.opus", "-f opus"),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_read_audio_decodes_compressed_formats_completely(tmp_path, name, options):
    (tmp_path / name).write_bytes(encode_to_pipe(options))
    samples, rate = sn.read_audio(tmp_path / name)
    assert 3.99 < len(samples) / rate < 4.15 and compute_peak_correlation(samples, rate) > 0.9
    assert rate == 16000 or "opus" not in options


@requires_ffmpeg
def test_read_audio_matches_libspeex(tmp_path):
    (tmp_path / "a.spx").write_bytes(encode_to_pipe("-c:a libspeex -f spx"))
    arguments = ["ffmpeg", "-v", "0", "-c:a", "libspeex", "-i", "a.spx", "a.wav"]
    subprocess.run(arguments, cwd=tmp_path, check=True)
    actual, expected = (sn.read_audio(tmp_path / name)[0] for name in ("a.spx", "a.wav"))
    norm_product = np.linalg.norm(actual) * np.linalg.norm(expected)
    assert correlate(actual, expected).max() > 0.9 * norm_product


def test_read_audio_accepts_non_utf8_tag(tmp_path, speech_8k):
    with av.open(tmp_path / "a.flac", "w") as container:
        container.metadata["title"] = "Caf_ noir"
        track = container.add_stream("flac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.int16(speech_8k[None] * 32767), layout="mono")
        frame.rate = 8000
        container.mux([*track.encode(frame), *track.encode()])
    path, expected = tmp_path / "a.flac", sn.read_audio(tmp_path / "a.flac")[0]
    path.write_bytes(path.read_bytes().replace(b"Caf_", "Café".encode("latin-1")))
    assert b"Caf\xe9" in path.read_bytes() and np.array_equal(sn.read_audio(path)[0], expected)


@requires_ffmpeg
@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_read_audio_decodes_concatenated_files_completely(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    subprocess.run(["ffmpeg", "-v", "0", "-i", SENTENCE_PATH, path], check=True)
    path.write_bytes(path.read_bytes() + encode_to_pipe(f"-f {suffix}"))
    samples, rate = sn.read_audio(path)
    assert 7.95 < len(samples) / rate < 8.3
    assert compute_peak_correlation(samples[4 * rate :], rate) > 0.9


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24", "PCM_32", "ULAW", "ALAW"])
@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
def test_read_audio_decodes_sphere_identically_with_both_decoders(tmp_path, vowel, subtype, endian):
    soundfile.write(tmp_path / "a.wav", vowel, 8000, subtype, endian, "NIST")
    shutil.copy(tmp_path / "a.wav", tmp_path / "a.WV1")
    assert np.array_equal(
        sn.read_audio(tmp_path / "a.WV1")[0], sn.read_audio(tmp_path / "a.wav")[0]
    )


@pytest.mark.parametrize("file_rate", [11_025, 16_000, 48_000])
def test_read_recording_downsamples_to_effective_rate(tmp_path, speech_8k, file_rate):
    upsampled = resample(speech_8k, len(speech_8k) * file_rate // 8000)
    soundfile.write(tmp_path / "a.wav", upsampled, file_rate, "PCM_16")
    recording = reading.read_recording(tmp_path / "a.wav")
    signals = recording.samples, speech_8k
    gains = [sn.evaluate("rls", x, 8000, mode="causal").gain_db for x in signals]
    assert recording.rate == 8000 and gains[0] == pytest.approx(gains[1], abs=1)
    assert reading.read_recording(tmp_path / "a.wav", rate="native").rate == file_rate
    assert reading.read_recording(SENTENCE_PATH).rate == 16000


@pytest.mark.parametrize("name", ["a.sph", "A.WV1"])
def test_read_audio_decodes_shorten_compressed_sphere(tmp_path, name):
    pcm = np.random.default_rng(0).integers(-9000, 9000, 40 * 256)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(pcm)}\nsample_rate -i 16000\n"
        "sample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    (tmp_path / name).write_bytes(header.encode().ljust(1024) + encode_shorten(pcm))
    samples, rate = sn.read_audio(tmp_path / name)
    assert rate == 16000 and np.array_equal(samples * 32768, pcm)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "aiff"])
def test_read_audio_file_object_matches_path_and_stays_open(tmp_path, speech_8k, suffix):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, speech_8k, 8000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, path.name)
    offset_buffer = io.BytesIO(b"other" + path.read_bytes())
    offset_buffer.seek(5)
    with path.open("rb") as disk_file, zipfile.ZipFile(tmp_path / "a.zip") as archive:
        for file in (
            disk_file,
            archive.open(path.name),
            io.BytesIO(path.read_bytes()),
            offset_buffer,
        ):
            samples, rate = sn.read_audio(file)
            assert rate == 8000 and np.array_equal(samples, sn.read_audio(path)[0])
            assert not file.closed


@pytest.mark.parametrize("name", ["a.WAV", "a.raw"])
def test_read_audio_selects_decoder_by_file_object_name(tmp_path, vowel, name):
    soundfile.write(tmp_path / name, vowel, 8000, "PCM_24", "BIG", "WAV")
    with (tmp_path / name).open("rb") as file:
        assert sn.read_audio(file)[0] == pytest.approx(vowel, abs=1e-6)
    with pytest.raises(sn.InputError, match="needs a name"):
        sn.read_audio(io.BytesIO((tmp_path / name).read_bytes()))


def test_read_audio_error_names_file_object_and_cause(short_wav_path):
    with (
        short_wav_path.open() as text_file,
        short_wav_path.open("ab") as write_only_file,
        short_wav_path.open("rb") as closed_file,
    ):
        closed_file.close()
        for file, message in [
            (text_file, r"word\.wav: .*binary mode"),
            (write_only_file, r"word\.wav: cannot be read"),
            (closed_file, r"word\.wav: .*closed"),
            (short_wav_path.read_bytes(), "^<bytes>: is neither"),
            (io.BytesIO(), "^<BytesIO>: .*empty"),
            (io.BytesIO(b"a transcript" * 9), "^<BytesIO>: cannot be decoded"),
        ]:
            with pytest.raises(sn.InputError, match=message):
                sn.read_audio(file)


@pytest.mark.parametrize(
    "format_arguments",
    [("PCM_16",), ("FLOAT",), ("PCM_16", "BIG"), ("PCM_24", None, "RF64"), ("ULAW", None, "WAVEX")],
)
def test_read_audio_warns_of_truncated_wav(tmp_path, speech_8k, format_arguments):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.outer(speech_8k, [1, 0.5]), 8000, *format_arguments)
    assert reading.read_recording(path).notice == ""
    path.write_bytes(path.read_bytes()[: int(0.3 * path.stat().st_size) | 1])
    notice = "The file is truncated: it contains 1.2 s of the 4.0 s that its header declares."
    with warnings.catch_warnings(action="error"):
        assert reading.read_recording(path).notice == notice
    buffer = io.BytesIO(path.read_bytes())
    buffer.name = "a.wav" if "BIG" in format_arguments else None
    for file in (path, buffer):
        with pytest.warns(UserWarning, match=notice) as records:
            assert len(sn.read_audio(file)[0]) == pytest.approx(9600, abs=50)
        assert records[0].filename == __file__


def test_read_recording_reports_small_truncation_after_odd_sized_chunk(short_wav_path):
    content = short_wav_path.read_bytes()
    short_wav_path.write_bytes(content[:36] + b"note\3\0\0\0abc\0" + content[36:-160])
    assert "0.39 s of the 0.40 s" in reading.read_recording(short_wav_path).notice


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x7FFFEFFF, 0x80000000])
def test_read_recording_accepts_placeholder_wav_size(short_wav_path, size):
    content = short_wav_path.read_bytes()
    short_wav_path.write_bytes(content[:40] + struct.pack("<I", size) + content[44:])
    recording = reading.read_recording(short_wav_path)
    assert (recording.notice, len(recording.samples)) == ("", 3200)


def test_read_audio_max_rate_caps_effective_rate(tmp_path, speech_8k):
    for factor in 1, 2:
        upsampled = resample(speech_8k, factor * len(speech_8k))
        soundfile.write(tmp_path / "a.wav", upsampled, factor * 8000)
        assert sn.read_audio(tmp_path / "a.wav", max_rate=16000)[1] == 8000
    assert sn.read_audio(SENTENCE_PATH, max_rate=10000)[1] == 10000
    with pytest.raises(sn.InputError, match="not both"):
        sn.read_audio(SENTENCE_PATH, 8000, max_rate=8000)
