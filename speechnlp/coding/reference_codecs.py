"""Reference codecs (G.726, G.722, Opus, FLAC), run through PyAV.

Sizes count the packet payloads only, without the container.
"""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import av
lazy from scipy.signal import correlate, firwin, resample_poly

from speechnlp.audio.writing import to_full_scale
from speechnlp.util.checks import Array, InputError

ALIGNMENT_SECONDS = 10  # length of the excerpt from which the codec delay is estimated
MAX_DELAY_SECONDS = 0.005  # the delay that remains after the container's pre-skip
FLAC_BLOCK_SIZES, FLAC_COEFFICIENT_PRECISIONS = (256, 512, 1024, 2048, 4096), (9, 13)
MAX_OPUS_ITERATIONS, OPUS_SIZE_TOLERANCE, MAX_OPUS_BITRATE = 8, 0.005, 256_000
NOMINAL_PEAK = 0.7  # the lossy codecs take 16-bit input, and perform poorly at low levels
MIN_SECONDS = 0.02


class ReferenceCodec(NamedTuple):
    """The FFmpeg encoder, container and options of a codec, and the settings that it supports."""

    encoder: str
    container: str
    rates: Sequence[int] = ()  # in Hz; empty if unrestricted
    bitrates: Sequence[int] = ()  # in bit/s; empty if unrestricted
    options: dict[str, str] | None = None


_OPUS_FIELDS = "libopus", "ogg", (8000, 12000, 16000, 24000, 48000), ()
_FLAC_OPTIONS = {"compression_level": "12", "exact_rice_parameters": "1", "lpc_type": "cholesky"}
REFERENCE_CODECS = {
    "g726": ReferenceCodec("g726", "wav", [8000], [16000, 24000, 32000, 40000]),
    "g722": ReferenceCodec("g722", "wav", [16000], [64000]),
    "opus": ReferenceCodec(*_OPUS_FIELDS, {"application": "audio"}),
    "opus-voip": ReferenceCodec(*_OPUS_FIELDS, {"application": "voip"}),
    "flac": ReferenceCodec("flac", "flac", options=_FLAC_OPTIONS),
}


def select_codec_bitrates(name: str, bitrates: Sequence[float | None]) -> list[float | None]:
    """Return the distinct bit rates of codec `name` nearest to `bitrates`. None is lossless.

    For a codec without fixed bit rates, return `bitrates` unchanged.
    """
    if name == "flac" and None not in bitrates:
        raise InputError(
            f"flac is lossless, so against='flac' requires bitrates=None; got {list(bitrates)}"
        )
    if name != "flac" and None in bitrates:
        raise InputError(f"{name} is lossy, so against={name!r} requires bitrates; got None")
    if supported := REFERENCE_CODECS[name].bitrates:
        nearest = (
            min(supported, key=lambda bitrate: abs(bitrate - (target or 0))) for target in bitrates
        )
        return list(dict.fromkeys(nearest))
    if any((bitrate or 0) > MAX_OPUS_BITRATE for bitrate in bitrates):
        raise InputError(
            f"against={name!r} requires bitrates of at most {MAX_OPUS_BITRATE} bit/s; got"
            f" {list(bitrates)}"
        )
    return list(bitrates)


def check_codec_rate(name: str, rate: int) -> None:
    """Raise `InputError` unless codec `name` supports the sample rate `rate`."""
    if (rates := REFERENCE_CODECS[name].rates) and rate not in rates:
        raise InputError(
            f"against={name!r} works at {' or '.join(map(str, rates))} Hz; got rate={rate}"
        )


def run_reference_codec(
    name: str, samples: Array, rate: int, bitrate: float | None
) -> tuple[Array, int]:
    """Return the decoded samples, time-aligned with `samples`, and the payload size in bytes.

    `bitrate` is in bit/s. None selects FLAC's smallest result over block sizes and precisions.
    """
    check_codec_rate(name, rate)
    if len(samples) < MIN_SECONDS * rate:
        raise InputError(
            f"{name} needs at least {1000 * MIN_SECONDS:g} ms of samples; got"
            f" {1000 * len(samples) / rate:g} ms"
        )
    codec = REFERENCE_CODECS[name]
    if bitrate is None:
        pcm32 = np.rint(samples * 2**31).clip(max=2**31 - 1).astype(np.int32)
        pcm = pcm32 if (pcm32 % 2**16).any() else (pcm32 >> 16).astype(np.int16)
        candidates = (
            _encode_pcm(
                codec, pcm, rate, 0, frame_size=str(block_size), lpc_coeff_precision=str(precision)
            )
            for block_size in FLAC_BLOCK_SIZES
            for precision in FLAC_COEFFICIENT_PRECISIONS
        )
        payload_size, file_bytes = min(candidates)
        return _decode_file(file_bytes)[0], payload_size
    scale = np.abs(samples).max() / NOMINAL_PEAK
    pcm = np.rint(samples / scale * 32768).astype(np.int16)
    encode = _encode_pcm if codec.bitrates else _encode_to_target_size
    payload_size, file_bytes = encode(codec, pcm, rate, round(bitrate))
    return scale * _compensate_delay(*_decode_file(file_bytes), samples, rate), payload_size


def _encode_to_target_size(
    codec: ReferenceCodec, pcm: np.ndarray, rate: int, bitrate: int
) -> tuple[int, bytes]:
    """Search for the largest encoding at most 0.5 % above `bitrate`, or else the smallest.

    libopus undershoots its nominal bit rate, and its size is discontinuous at mode switches. So the
    search scales the nominal rate by the size ratio, and bisects if that leaves the bracket.
    """
    target_size, candidates = bitrate * len(pcm) / rate / 8, []
    low, nominal, high = bitrate / 2, float(bitrate), min(2.0 * bitrate, MAX_OPUS_BITRATE)
    for _ in range(MAX_OPUS_ITERATIONS):
        candidates.append(_encode_pcm(codec, pcm, rate, round(nominal)))
        if abs((size_ratio := candidates[-1][0] / target_size) - 1) < OPUS_SIZE_TOLERANCE:
            break
        low, high = (nominal, high) if size_ratio < 1 else (low, nominal)
        nominal = nominal / size_ratio if low < nominal / size_ratio < high else (low + high) / 2
    max_size = target_size * (1 + OPUS_SIZE_TOLERANCE)
    return max(
        (candidate for candidate in candidates if candidate[0] <= max_size), default=min(candidates)
    )


def _encode_pcm(
    codec: ReferenceCodec, pcm: np.ndarray, rate: int, bitrate: int, **extra_options: str
) -> tuple[int, bytes]:
    """Encode int16 or int32 `pcm`, and return the payload size in bytes and the container file."""
    buffer, sample_format = io.BytesIO(), f"s{8 * pcm.itemsize}"
    frame = av.AudioFrame.from_ndarray(pcm[None], format=sample_format, layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    options = {"b": str(bitrate), **(codec.options or {}), **extra_options}
    with av.open(buffer, "w", format=codec.container) as container:
        stream: Any = container.add_stream(
            codec.encoder, rate, options, layout="mono", format=sample_format
        )
        packets = stream.encode(frame) + stream.encode(None)
        payload_size = sum(packet.size for packet in packets)
        container.mux(packets)
    return payload_size, buffer.getvalue()


def _decode_file(file_bytes: bytes) -> tuple[Array, int]:
    """Return the samples of a container file, with full scale at ±1, and their rate."""
    with av.open(io.BytesIO(file_bytes), "r") as container:
        frames = list(container.decode(audio=0))
    pcm = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return to_full_scale(pcm), frames[0].sample_rate


def _compensate_delay(decoded: Array, decoded_rate: int, original: Array, rate: int) -> Array:
    """Align `decoded` with `original` by cross-correlation, and decimate it to `rate`.

    The alignment is done at `decoded_rate`, because Opus's delay is fractional at `rate`.
    """
    factor, max_lag = decoded_rate // rate, round(MAX_DELAY_SECONDS * decoded_rate)
    padded = np.pad(decoded, (max_lag, max_lag + max(0, factor * len(original) - len(decoded))))
    start = max(0, int(np.abs(original).argmax()) - ALIGNMENT_SECONDS * rate // 2)
    excerpt = resample_poly(original[start : start + ALIGNMENT_SECONDS * rate], factor, 1)
    search_region = padded[factor * start :][: len(excerpt) + 2 * max_lag]
    offset = correlate(search_region, excerpt, "valid").argmax()
    aligned = padded[offset:][: factor * len(original)]
    if factor == 1:
        return aligned
    return resample_poly(aligned, 1, factor, window=firwin(128 * factor + 1, 1 / factor))
