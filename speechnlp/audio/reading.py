"""Reading one channel of a file at its analysis rate."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from speechnlp.audio.bandwidth import estimate_effective_rate
from speechnlp.audio.channels import select_speech_channel
from speechnlp.audio.decoding import DecodedAudio, FileBuffer, decode_file, get_file_name
from speechnlp.audio.resampling import resample, resample_nonsilent
from speechnlp.util.checks import (
    Array,
    InputError,
    as_signal,
    check_integer,
    check_rate,
    prefix_errors,
)
from speechnlp.util.defaults import NATIVE
from speechnlp.util.files import PathLike

DEFAULT_MAX_RATE = 16_000
ChannelSelector = Callable[[Array, int], int]  # (frames, channels) and rate to a channel index


@dataclass(frozen=True)
class Recording:
    """One channel (zero-based) of a file, resampled from `native_rate` to `rate` hertz."""

    path: Path
    samples: Array
    rate: int
    native_rate: int
    channel: int
    n_channels: int
    band_limited: bool  # whether the rate was lowered to the effective rate
    notice: str = ""  # describes audio that is missing or was not read


def bundled(name: str) -> Path:
    """Return the path of a recording that ships with the package.

    Parameters
    ----------
    name : {"one.wav", "arctic_a0007.wav", "arctic_a0009.wav"}
        The word "one", a male sentence or a female sentence. Each sentence also has a phone
        alignment, under the same name with the suffix ".TextGrid".

    Returns
    -------
    pathlib.Path
        The absolute path. Its existence is not checked.

    Examples
    --------
    >>> sn.bundled("one.wav").exists()
    True
    """
    package = Path(__file__).parents[1]
    wheel_directory = package / "corpora"  # a source checkout has it beside the package instead
    return (wheel_directory if wheel_directory.is_dir() else package.parent / "corpora") / name


def read_audio(
    path: PathLike | BinaryIO,
    rate: int | None = None,
    channel: int | None = None,
    *,
    max_rate: int | None = None,
) -> tuple[Array, int]:
    """Read one channel of an audio or video file.

    Parameters
    ----------
    path : path-like or binary file object
        The file. Its suffix selects the decoder. A file object is read from its position to its
        end, and is left open. If its `name` has no known suffix, FFmpeg decodes it: that suits
        WAV and the compressed formats, but big-endian WAV, HTK and headerless formats
        need a name.
    rate : int, optional
        The sample rate in hertz to resample to. By default, the file's native rate.
    channel : int, optional
        The zero-based channel index. By default, the channel of highest power, unless it contains
        only stationary hum, a tone or noise and another channel contains speech.
    max_rate : int, optional
        Select the rate as the commands do: the effective rate of the signal, up to `max_rate`
        hertz. This never upsamples, which would inflate every gain. It excludes `rate`.

    Returns
    -------
    samples : ndarray, shape (n_samples,)
        float64, with full scale at ±1.
    rate : int
        The sample rate of `samples` in hertz.

    Raises
    ------
    InputError
        If the file cannot be decoded, is corrupt, or exceeds the sample or rate limit; if the
        channel does not exist or is not finite; or if both `rate` and `max_rate` are passed.

    Warns
    -----
    UserWarning
        If the file is truncated, has a timestamp gap, or has further audio tracks. The audio that
        could be read is returned, with zeros in any gap.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("arctic_a0007.wav"), rate=8000)
    >>> len(samples) / rate
    4.0
    """
    name = path if isinstance(path, str | os.PathLike) else get_file_name(path)
    with prefix_errors(name):
        source = Path(path) if isinstance(path, str | os.PathLike) else FileBuffer(path)
        audio = _read_channel(source, channel, select_speech_channel)
        if max_rate is None:
            rate = audio.rate if rate is None else check_rate(rate)
            audio = replace(audio, samples=resample(audio.samples, audio.rate, rate), rate=rate)
        elif rate is None:
            audio = _to_analysis_rate(audio, None, check_rate(max_rate), require_full_band=False)
        else:
            raise InputError(f"pass rate or max_rate, not both; got {rate=}, {max_rate=}")
    if audio.notice:
        warnings.warn(f"{name}: {audio.notice}", stacklevel=2)
    return audio.samples, audio.rate


def read_recording(
    path: PathLike,
    *,
    rate: int | str | None = None,
    channel: int | None = None,
    max_rate: int = DEFAULT_MAX_RATE,
    require_full_band: bool = False,
    select_channel: ChannelSelector = select_speech_channel,
) -> Recording:
    """Read a file for measuring prediction gain, which band-limited input would inflate.

    Without `rate`, use the effective rate, up to `max_rate`. Never upsample. With
    `require_full_band`, reject a `rate` in hertz above the effective rate. `select_channel` is
    used if `channel` is None and the file has several.
    """
    with prefix_errors(path):
        audio = _read_channel(Path(path), channel, select_channel)
        return _to_analysis_rate(audio, rate, max_rate, require_full_band)


def read_channels(path: Path) -> DecodedAudio:
    """Return all channels of a file, which may contain NaN."""
    with prefix_errors(path):
        return decode_file(path)


def _to_analysis_rate(
    audio: Recording, rate: int | str | None, max_rate: int, require_full_band: bool
) -> Recording:
    """Downsample `audio` to the rate that `read_recording` specifies for these arguments."""
    requested_rate = min(audio.rate, max_rate) if rate is None else rate
    requested_rate = audio.rate if requested_rate == NATIVE else check_rate(requested_rate)
    if requested_rate > audio.rate:
        raise InputError(
            f"is at {audio.rate} Hz, so rate must be at most {audio.rate}, not {requested_rate};"
            " upsampling would inflate every gain"
        )
    checks_bandwidth = rate is None or (require_full_band and rate != NATIVE)
    # A stopband is detectable only if enough of it lies below the Nyquist frequency.
    probe_rate = requested_rate
    if checks_bandwidth:
        probe_rate = max(requested_rate, min(audio.rate, DEFAULT_MAX_RATE))
    samples = resample_nonsilent(audio.samples, audio.rate, probe_rate)
    effective_rate = requested_rate
    if checks_bandwidth:
        effective_rate = min(estimate_effective_rate(samples, probe_rate), requested_rate)
    is_band_limited = effective_rate < requested_rate
    if is_band_limited and rate is not None:
        raise InputError(
            f"has only the bandwidth of {effective_rate} Hz audio, so rate must be at most"
            f" {effective_rate}, not {requested_rate}; the stopband would inflate every gain"
        )
    if effective_rate < probe_rate:
        samples = resample_nonsilent(audio.samples, audio.rate, effective_rate)
    return replace(audio, samples=samples, rate=effective_rate, band_limited=is_band_limited)


def _read_channel(
    source: Path | FileBuffer, channel: int | None, select_channel: ChannelSelector
) -> Recording:
    """Decode `source`, and return `channel`, or that of `select_channel`, at the native rate."""
    channels, rate, _ = audio = decode_file(source)
    n_channels = channels.shape[1]
    if channel is None:
        channel = select_channel(channels, rate) if n_channels > 1 else 0
    check_integer("channel", channel, 0, n_channels - 1)
    samples = as_signal(channels[:, channel], "the audio")
    path = source if isinstance(source, Path) else Path(source.name)
    return Recording(path, samples, rate, rate, channel, n_channels, False, audio.notice)
