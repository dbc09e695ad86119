"""Tags and channel layouts: reading them from any file, and writing them to a WAV file."""

import io
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
lazy import av

from speechnlp.audio.containers import list_wav_chunks

# These describe the source's encoding, so they do not apply to a copy.
_ENCODING_TAGS = {
    "encoder", "major_brand", "minor_version", "compatible_brands", "handler_name", "vendor_id",
    "duration", "itunsmpb", "waveformatextensible_channel_mask",
}  # fmt: skip
_KNOWN_CHUNKS = {
    "fmt", "data", "fact", "ds64", "peak", "junk", "pad", "fllr", "list", "id3", "bext",
}  # fmt: skip
_FORMATS = {  # FFmpeg's codec and sample format for each soundfile subtype
    "PCM_16": ("pcm_s16le", "s16"),
    "PCM_24": ("pcm_s24le", "s32"),
    "FLOAT": ("pcm_f32le", "flt"),
    "DOUBLE": ("pcm_f64le", "dbl"),
}
_BLOCK_FRAMES = 2**16


class Metadata(NamedTuple):
    """The tags, channel layout and other non-audio content of a file."""

    tags: frozendict[str, str] = frozendict()
    layout: str | None = None  # FFmpeg's name, such as "5.1"
    unsupported: tuple[str, ...] = ()  # names of the content that is never copied


def read_metadata(path: Path) -> Metadata:
    """Return the metadata of the file at `path`; empty if FFmpeg cannot open its format."""
    with suppress(av.FFmpegError, IndexError), path.open("rb") as file:
        return _read_metadata(file)
    return Metadata()


def encode_tagged_wav(
    samples: np.ndarray, rate: int, subtype: str, metadata: Metadata
) -> tuple[bytes, list[str]]:
    """Return a WAV file of (frames, channels), and the names of the metadata that was dropped.

    `samples` has the dtype of `subtype`, with 24-bit values left-justified in `int32`.
    """
    codec, sample_format = _FORMATS[subtype]
    buffer = io.BytesIO()
    channel_count = samples.shape[1]
    layout = metadata.layout or {1: "mono", 2: "stereo"}.get(channel_count, f"{channel_count}C")
    options = {"fflags": "+bitexact", "rf64": "auto"}  # bitexact omits FFmpeg's version
    options["write_bext"] = str(int("time_reference" in metadata.tags))
    with av.open(buffer, "w", format="wav", container_options=options) as container:
        container.metadata.update(metadata.tags)
        stream = container.add_stream(codec, rate, layout=layout, format=sample_format)
        for start in range(0, len(samples), _BLOCK_FRAMES):
            block = np.ascontiguousarray(samples[start : start + _BLOCK_FRAMES]).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(block, format=sample_format, layout=layout)
            frame.sample_rate, frame.pts = rate, start
            container.mux(stream.encode(frame))
    buffer.seek(0)
    written_tags = _read_metadata(buffer).tags if metadata.tags else {}
    dropped_tags = [
        name for name, value in metadata.tags.items() if written_tags.get(name) != value
    ]
    return buffer.getvalue(), [*dropped_tags, *metadata.unsupported]


def _read_metadata(file: BinaryIO) -> Metadata:
    """Return the metadata of the container and its first audio track, with lowercase tags."""
    chunks = [name for name in list_wav_chunks(file) if name.lower() not in _KNOWN_CHUNKS]
    file.seek(0)
    with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
        track = container.streams.audio[0]
        tags = {
            name.lower(): value for name, value in (track.metadata | container.metadata).items()
        }
        unsupported = [f"the chunk {name}" for name in chunks]
        if container.streams.video:
            unsupported.append("video or cover art")
        codec = track.codec_context
        layout = codec.layout.name if codec and "channels" not in codec.layout.name else None
    tags = {name: value for name, value in tags.items() if name not in _ENCODING_TAGS}
    if tags.get("language") == "und":  # MP4's default, "undetermined"
        del tags["language"]
    return Metadata(frozendict(tags), layout, tuple(unsupported))
