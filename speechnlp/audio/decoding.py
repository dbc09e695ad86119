"""Decoding of an audio file with libsndfile or FFmpeg, selected by suffix and WAV format tag."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import soundfile

from speechnlp.audio.containers import TRUNCATION, check_container, read_wav_format_tag
from speechnlp.audio.resampling import check_size_limits
from speechnlp.util.checks import Array, InputError, prefix_errors
lazy from speechnlp.audio.ffmpeg import decode_with_ffmpeg

# libsndfile truncates some MP3 and Ogg files, and FFmpeg misreads big-endian WAV.
_SOUNDFILE_SUFFIXES = {
    ".wav", ".wave", ".bwf", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf",
    ".voc", ".htk", ".raw", ".pcm", ".ul", ".al",
}  # fmt: skip
_FFMPEG_SUFFIXES = {
    ".flac", ".mp3", ".mp2", ".ogg", ".oga", ".opus", ".spx", ".m4a", ".m4b", ".aac", ".ac3",
    ".wma", ".amr", ".awb", ".gsm", ".sln", ".wv", ".ape", ".shn", ".sph", ".nist", ".wv1", ".wv2",
    ".webm", ".weba", ".mka", ".mkv", ".mp4", ".m4v", ".mov", ".avi", ".3gp", ".3ga", ".ogv",
    ".mpg", ".mpeg", ".wmv", ".flv", ".mts",
}  # fmt: skip
AUDIO_SUFFIXES = _SOUNDFILE_SUFFIXES | _FFMPEG_SUFFIXES
# PCM, MS ADPCM, float, A-law, µ-law, IMA ADPCM, GSM, NMS ADPCM, G.721 and WAVE_FORMAT_EXTENSIBLE
_SOUNDFILE_WAV_TAGS = 0x01, 0x02, 0x03, 0x06, 0x07, 0x11, 0x31, 0x38, 0x40, 0xFFFE


class DecodedAudio(NamedTuple):
    """All channels of a decoded file, and its rate in hertz."""

    channels: Array  # (frames, channels), with full scale at ±1
    rate: int
    notices: dict[str, str]  # by kind; they describe audio that is missing or was not read

    @property
    def notice(self) -> str:
        """All notices as one string; "" for an intact file."""
        return " ".join(self.notices.values())


class FileBuffer(io.BytesIO):
    """A seekable, named copy of the remaining bytes of a file object."""

    def __init__(self, file: BinaryIO) -> None:
        if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
            raise InputError(
                "is neither a path nor a file that is open in binary mode ('rb'); got"
                f" {type(file).__name__}"
            )
        try:
            super().__init__(file.read())
        except (OSError, ValueError) as error:  # closed, or open for writing
            raise InputError(f"cannot be read; is it open in mode 'rb'? ({error})") from None
        self.name = get_file_name(file)


def get_file_name(file: object) -> str:
    """Return a file object's name, or else its type in angle brackets."""
    name = getattr(file, "name", None)
    return os.fspath(name) if isinstance(name, str | Path) else f"<{type(file).__name__}>"


def decode_file(source: Path | FileBuffer) -> DecodedAudio:
    """Decode a whole file, or raise `InputError` with the cause.

    An unknown suffix selects soundfile for a path, and FFmpeg, which supports more formats, for a
    buffer.
    """
    suffix = Path(source.name).suffix.lower()
    use_ffmpeg = suffix in _FFMPEG_SUFFIXES or (
        isinstance(source, FileBuffer) and suffix not in _SOUNDFILE_SUFFIXES
    )
    with _open_source(source) as file:
        format_tag = read_wav_format_tag(file)
        file.seek(0)
        if format_tag not in (None, *_SOUNDFILE_WAV_TAGS):  # such as G.722, G.726 and MP3
            with prefix_errors(f"WAV format tag 0x{format_tag:04X}"):
                channels, rate, notices = decode_with_ffmpeg(file)
        else:
            decoder = decode_with_ffmpeg if use_ffmpeg else _decode_with_soundfile
            channels, rate, notices = decoder(file)
    return DecodedAudio(channels, rate, {kind: text for kind, text in notices.items() if text})


def open_soundfile(file: BinaryIO) -> soundfile.SoundFile:
    """Open `file` without its name, so that libsndfile detects the format from the content."""
    is_buffer = isinstance(file, FileBuffer)
    return soundfile.SoundFile(io.BytesIO(file.read()) if is_buffer else os.dup(file.fileno()))


def _decode_with_soundfile(file: BinaryIO) -> tuple[Array, int, dict[str, str]]:
    """Return the samples as (frames, channels), their rate, and notices by kind."""
    try:
        with open_soundfile(file) as sound_file:
            rate = sound_file.samplerate
            check_size_limits(sound_file.frames, sound_file.channels, rate)
            channels = sound_file.read(sound_file.frames, dtype="float64", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"cannot be decoded as audio ({error.error_string.rstrip('.')}): it is corrupt, has "
            "no header, or is compressed and lacks its format's suffix, such as .m4a or .sph"
        ) from None
    if len(channels) == 0:
        raise InputError("contains no samples, or its header was never finalised")
    return channels, rate, {TRUNCATION: check_container(file, len(channels), rate)}


@contextmanager
def _open_source(source: Path | FileBuffer) -> Iterator[BinaryIO]:
    """Yield `source` as an open binary file. Raise `InputError` if it is empty or unseekable."""
    if isinstance(source, FileBuffer):
        if not source.getvalue():
            raise InputError("the file is empty, or has been read to its end")
        yield source
        return
    try:
        with source.open("rb", buffering=0) as file:  # libsndfile shares its position
            if not file.seekable():
                raise InputError("is a pipe; save the audio to a file first")
            if not os.fstat(file.fileno()).st_size:
                raise InputError("the file is empty")
            yield file
    except OSError as error:
        raise InputError(str(error.strerror)) from None
