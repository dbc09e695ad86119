"""Decoding with FFmpeg, through PyAV, with checks for the audio that it would drop silently."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from speechnlp.audio.containers import (
    TIMESTAMP_GAP,
    TRUNCATION,
    TRUNCATION_TEMPLATE,
    UNREAD_TRACK,
    check_container,
    check_zero_fill,
    format_truncation_notice,
    get_id3_size,
)
from speechnlp.audio.resampling import check_size_limits, resample
from speechnlp.util.checks import Array, InputError

_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
_MIN_GAP_SECONDS = 0.0025  # Matroska rounds timestamps to 1 ms
# The demuxers that read the duration from a header; the others may estimate it from the bit rate.
# Each value is the missing duration in seconds that encoder delay and padding can explain.
_DURATION_TOLERANCES = {"flac": 0, "wv": 0, "ape": 0, "mov": 0.15, "wav": 0.15, "asf": 0.5}


class _Block(NamedTuple):
    samples: Array  # (frames, channels)
    rate: int
    time: float | None  # timestamp in seconds


def decode_with_ffmpeg(file: BinaryIO) -> tuple[Array, int, dict[str, str]]:
    """Return the first audio track as (frames, channels), its rate, and notices by kind."""
    if file.read(4) == b"RIFX":  # FFmpeg would read it with the wrong byte order
        raise InputError("is a big-endian WAV file, which needs a name that ends in .wav")
    file.seek(0)
    try:
        # With no protocol allowed, a playlist cannot open other files.
        with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
            if not container.streams.audio:
                raise InputError("has no audio track")
            return _decode_first_track(container, file)
    except InputError:
        raise
    except av.FFmpegError as error:
        raise InputError(
            f"cannot be decoded as audio ({error.strerror}); it may be truncated"
        ) from None
    except ValueError:  # from the resampler
        raise InputError("cannot be decoded as audio (its format changes midway)") from None


def _decode_first_track(
    container: av.container.InputContainer, file: BinaryIO
) -> tuple[Array, int, dict[str, str]]:
    """Decode the first audio track of `container`, and check `file` for missing audio."""
    track = container.streams.audio[0]
    demuxer = container.format.name.partition(",")[0]
    if (codec := track.codec_context) is None:
        raise InputError("FFmpeg has no decoder for the codec of its audio track")
    has_declared_duration = demuxer in _DURATION_TOLERANCES and track.duration
    if demuxer == "asf" and len(container.streams) > 1:  # it declares the longest track's duration
        has_declared_duration = False
    declared_seconds = float(track.duration * track.time_base) if has_declared_duration else 0.0
    check_size_limits(
        round(declared_seconds * codec.sample_rate), codec.channels, codec.sample_rate
    )
    packets, packet_offsets = _demux_track(container, track)
    if codec.name.startswith(("mp2", "mp3")):
        packets = list(_drop_mp3_tags(packets))
    else:  # some MP3 encoders write wrong checksums
        codec.options = {"err_detect": "crccheck+explode"}
    is_last_partial = bool(packets) and _is_partial_packet(packets[-1], demuxer)
    blocks: list[_Block] = []
    try:
        blocks.extend(_decode_packets(codec, packets))
    except EOFError:
        is_last_partial = True
    if not blocks:
        raise InputError("cannot be decoded as audio (it has no valid packet)")

    rate = blocks[0].rate
    start_time = 0.0 if demuxer == "flac" and declared_seconds else blocks[0].time
    # MP3 has no timestamps; those that FFmpeg assigns also count the tags of concatenated files.
    # Those of Vorbis jump where a stream was cut. Its containers are verified structurally.
    ignore_timestamps = demuxer == "mp3" or codec.name == "vorbis"
    gaps = {} if ignore_timestamps else _find_timestamp_gaps(blocks, start_time)
    channels, gap_notice = _join_blocks(blocks, gaps)
    seconds = len(channels) / rate
    truncation = check_container(file, len(channels), rate, packet_offsets)
    if (
        not truncation
        and declared_seconds - seconds > _DURATION_TOLERANCES.get(demuxer, 0) + 0.5 / rate
    ):
        truncation = format_truncation_notice(seconds, declared_seconds)
    if not truncation and is_last_partial:
        truncation = TRUNCATION_TEMPLATE.format(seconds)
    if not truncation and demuxer in ("mp3", "aac", "ac3"):
        truncation = check_zero_fill(file)
    notices = {TIMESTAMP_GAP: gap_notice, TRUNCATION: truncation}
    if (track_count := len(container.streams.audio)) > 1:
        notices[UNREAD_TRACK] = f"The file has {track_count} audio tracks; only the first was read."

    if codec.name == "opus":  # always decoded at 48 kHz; its header has the input rate
        input_rate = int.from_bytes(codec.extradata[12:16], "little") if codec.extradata else 0
        output_rate = next((value for value in _OPUS_RATES if value >= input_rate > 0), rate)
        channels = np.column_stack([resample(column, rate, output_rate) for column in channels.T])
        rate = output_rate
    return channels, rate, notices


def _demux_track(
    container: av.container.InputContainer, track: av.AudioStream
) -> tuple[list[av.Packet], list[int]]:
    """Return the track's packets, and the sorted byte offsets of the packets of all tracks.

    The packet durations are checked against the sample limit before anything is decoded.
    """
    codec = track.codec_context
    packets, offsets, duration = [], [], 0
    samples_per_tick = float(track.time_base * codec.sample_rate)
    for packet in container.demux():
        if packet.pos is not None:
            offsets.append(packet.pos)
        if packet.size and packet.stream_index == track.index:
            packets.append(packet)
            duration += packet.duration or 0
            check_size_limits(round(duration * samples_per_tick), codec.channels, codec.sample_rate)
    return packets, sorted(offsets)


def _drop_mp3_tags(packets: Sequence[av.Packet]) -> Iterator[av.Packet]:
    """Yield the MP3 frames, skipping the tags that lie between concatenated files."""
    offset = tag_end = 0
    for index, packet in enumerate(packets):
        data = bytes(packet)
        if offset >= tag_end and data.startswith(b"\xff"):
            yield packet
        elif (start := data.find(b"ID3", 0, 131)) >= 0:  # possibly after an ID3v1 tag
            tag_end = offset + start + get_id3_size(data[start:])
        elif data.startswith(b"APETAGEX"):
            tag_end = offset + 32 + int.from_bytes(data[12:16], "little")
        elif offset >= tag_end and not data.startswith(b"TAG") and 0 < index < len(packets) - 1:
            time = float((packet.pts or 0) * packet.time_base)
            raise InputError(f"is corrupt: the MP3 frame at {time:.2f} s has no valid header")
        offset += len(data)


def _is_partial_packet(packet: av.Packet, demuxer: str) -> bool:
    """Return whether the file ends inside `packet`."""
    if demuxer == "mp3":  # its decoder accepts a partial frame, but its parser emits none
        return not av.CodecContext.create("mp3", "r").parse(bytes(packet))
    # These formats are read in packets of a fixed size, so an intact file's last one is short too.
    return packet.is_corrupt and demuxer not in ("wav", "w64", "au", "caf", "nistsphere", "sln")


def _decode_packets(codec: av.AudioCodecContext, packets: Sequence[av.Packet]) -> Iterator[_Block]:
    """Yield the decoded blocks. Raise `EOFError` if only the last packet is invalid."""
    float_converter, sample_count = av.AudioResampler(format="dbl"), 0
    for packet in [*packets, None]:  # None flushes the decoder
        try:
            frames = codec.decode(packet)
        except av.FFmpegError as error:
            if packet is None or packet is packets[-1]:
                raise EOFError from None
            raise InputError(
                f"is corrupt: the {codec.name} packet at {sample_count / codec.sample_rate:.2f} s"
                f" cannot be decoded ({error.strerror})"
            ) from None
        for frame in frames:
            sample_count += frame.samples
            check_size_limits(sample_count, codec.channels, frame.sample_rate)
            time = None if frame.pts is None else frame.pts * float(packets[0].time_base)
            for converted in float_converter.resample(frame):
                samples = converted.to_ndarray().reshape(converted.samples, -1)
                yield _Block(samples, frame.sample_rate, time)


def _find_timestamp_gaps(blocks: Sequence[_Block], start_time: float | None) -> dict[int, int]:
    """Return {block index: number of samples missing before it}.

    A gap delays all later timestamps relative to all earlier ones, which jitter does not.
    `start_time` is the expected timestamp of the first block, in seconds.
    """
    rate = blocks[0].rate
    lengths = np.array([len(block.samples) for block in blocks])
    times = np.array([block.time for block in blocks], dtype=float)  # None becomes NaN
    delays = times * rate - (np.cumsum(lengths) - lengths)
    initial_delay = np.nan if start_time is None else start_time * rate
    max_earlier_delays = np.fmax.accumulate(np.append(initial_delay, delays))
    steps = np.fmin.accumulate(delays[::-1])[::-1] - max_earlier_delays[:-1]
    is_gap = (steps > max(np.median(lengths) / 2, _MIN_GAP_SECONDS * rate)) & np.isfinite(times)
    return {index: round(steps[index]) for index in np.flatnonzero(is_gap).tolist()}


def _join_blocks(blocks: Sequence[_Block], gaps: dict[int, int]) -> tuple[Array, str]:
    """Concatenate `blocks`, zero-filling `gaps` to preserve timing, and return a notice too."""
    arrays, rate = [block.samples for block in blocks], blocks[0].rate
    if not gaps:
        return np.concatenate(arrays), ""
    channel_count, missing_count = arrays[0].shape[1], sum(gaps.values())
    check_size_limits(sum(map(len, arrays)) + missing_count, channel_count, rate)
    first_time = sum(map(len, arrays[: min(gaps)])) / rate
    for index, length in gaps.items():
        arrays[index] = np.pad(arrays[index], ((length, 0), (0, 0)))
    location = f"in {len(gaps)} gaps, the first at" if len(gaps) > 1 else "at"
    notice = (
        f"The file has lost {missing_count / rate:.3f} s of audio {location} {first_time:.3f} s;"
        " zeros were inserted to keep the timing."
    )
    return np.concatenate(arrays), notice
