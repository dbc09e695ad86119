"""What a result says of the recording that it is about."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from speechnlp.audio.bandwidth import estimate_bandwidth
from speechnlp.audio.reading import Recording
from speechnlp.audio.writing import hash_samples
from speechnlp.experiments.common.thesis import NOISE_LIKE, VOICED
from speechnlp.frontend.pitch import estimate_pitch_period
from speechnlp.frontend.segments import is_noise_like, slice_to_seconds
from speechnlp.report.result import Result
from speechnlp.report.sentences import listing, narrow_band
from speechnlp.util.checks import Array, as_signal
from speechnlp.util.defaults import NATIVE

NO_UNVOICED_NOTE = (
    "The recording has no noise-like part of 100 ms, such as an s, so none was tested."
)


def add_segment_metadata(
    result: Result,
    signal: Array,
    rate: int,
    segments: dict[str, slice],
    original: tuple[ArrayLike, int] | None = None,
    **settings: Any,
) -> Result:
    """Add the analysed segments and the settings. `original` is the input before downsampling."""
    bandwidth = estimate_bandwidth(signal, rate)
    notes = [narrow_band(bandwidth, rate)] if bandwidth else []
    input_samples, input_rate = original or (signal, rate)
    if input_rate != rate:
        notes.append(
            f"The input at {input_rate} Hz is band-limited, so it was analysed at {rate} Hz;"
            " keep_rate=True keeps its rate."
        )
    if VOICED in segments and not estimate_pitch_period(signal[segments[VOICED]], rate):
        notes.append("The segment that is called voiced has no clear pitch.")
    if NOISE_LIKE in segments and not is_noise_like(signal, rate, segments[NOISE_LIKE]):
        notes.append("The segment that is called noise-like is partly voiced.")
    times = {name: slice_to_seconds(span, rate) for name, span in segments.items()}
    parts = [
        f"{each['start']:.3f} to {each['end']:.3f} s"
        + f" ({name})" * (name in (VOICED, NOISE_LIKE))
        for name, each in times.items()
    ]
    segment = next(iter(times.values()))
    source = f"The analysis covers {listing(parts)}, at {rate} Hz."
    facts = {"rate": rate, "bandwidth_hz": bandwidth, "segment": segment, "settings": settings}
    return replace(
        result,
        notes=[*notes, *result.notes],
        source=source,
        facts=facts | result.facts,
        input_hash=hash_samples(as_signal(input_samples)),
    )


def from_file(result: Result, audio: Recording, name: str, **settings: Any) -> Result:
    """Add to a result the file that its samples came from, and how it was read."""
    source = f"The recording is {audio.path.name}"
    if audio.n_channels > 1:
        source += f", channel {audio.channel} (it has {audio.n_channels}, counted from 0)"
    if audio.rate != audio.native_rate:
        source += f", resampled from {audio.native_rate} Hz"
    if audio.band_limited:
        source += f" to {audio.rate} Hz, the rate that its content fills (--rate {NATIVE} keeps it)"
    rounded = (
        [f"The samples were rounded to {bits} bits."] if (bits := settings.get("bits")) else []
    )
    facts = {
        "file": name,
        "native_rate": audio.native_rate,
        "channel": audio.channel,
        "notice": audio.notice or None,
    }
    return replace(
        result,
        notes=[*filter(None, [audio.notice]), *result.notes],
        source=f"{source}. {result.source}",
        method=[*result.method, *rounded],
        facts=facts | result.facts | {"settings": settings | result.facts["settings"]},
    )
