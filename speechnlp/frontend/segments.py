"""Segment selection: by time, or automatically by level and voicing."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechnlp.audio.digital_silence import to_original_slice
from speechnlp.frontend.activity import compact_signal, find_unpadded_slice
from speechnlp.frontend.framing import frame
from speechnlp.frontend.pitch import VOICING_THRESHOLD, estimate_pitch_period, track_pitch
from speechnlp.frontend.tones import detect_tones
from speechnlp.util.checks import Array, InputError, check_not_constant, check_number
from speechnlp.util.decibels import mask_active_blocks, ratio_to_db

SEGMENT_SECONDS = 0.1
_HOP_SECONDS = 0.01
# A segment without a tone counts as speech if it is half voiced and within 60 dB of the loudest.
_MIN_VOICED_FRACTION = 0.5
_MIN_RELATIVE_POWER = 1e-6
_MAX_VOICED_POWER_FRACTION = 0.25  # of an unvoiced segment, which may overlap the edge of a vowel


def seconds_to_slice(
    n_samples: int, rate: int, start: float | None = None, end: float | None = None
) -> slice:
    """Return the slice from `start` to `end` seconds, both rounded to the nearest sample.

    None is the corresponding end of the signal. An empty or out-of-range slice raises `InputError`.
    """
    duration = n_samples / rate
    start_seconds = 0.0 if start is None else check_number("start", start, 0)
    end_seconds = duration if end is None else check_number("end", end, 0)
    if start_seconds >= duration or end_seconds * rate > n_samples + 0.5:
        name, time = ("start", start_seconds) if start_seconds >= duration else ("end", end_seconds)
        raise InputError(f"{name} {time:g} s lies outside the recording of {duration:g} s")
    start_index, stop_index = round(start_seconds * rate), min(round(end_seconds * rate), n_samples)
    if start_index >= stop_index:
        raise InputError(
            f"end {end_seconds:g} s must come after start {start_seconds:g} s"
            " by at least one sample"
        )
    return slice(start_index, stop_index)


def choose_segment(
    samples: Array,
    rate: int,
    start: float | None,
    end: float | None,
    default_selector: Callable[[Array, int], slice],
) -> slice:
    """Return the slice from `start` to `end` seconds, or `default_selector`'s if both are None."""
    if start is None and end is None:
        return default_selector(samples, rate)
    return seconds_to_slice(len(samples), rate, start, end)


def slice_to_seconds(span: slice, rate: int) -> dict[str, Any]:
    """Return the keyword arguments `start` and `end`, in seconds, that select `span`."""
    return {"start": span.start / rate, "end": span.stop / rate}


def _ignore_digital_silence(selector: Callable[..., slice]) -> Callable[..., slice]:
    """Decorate `selector` to run on the compacted signal, and to return original indices."""

    @wraps(selector)
    def select_from_compacted(samples: Array, rate: int, *args: float, **kwargs: float) -> slice:
        compacted, silences, _ = compact_signal(samples, rate)
        return to_original_slice(selector(compacted, rate, *args, **kwargs), silences)

    return select_from_compacted


@_ignore_digital_silence
def loudest_voiced(samples: Array, rate: int, duration: float = SEGMENT_SECONDS) -> slice:
    """Find the loudest voiced segment of a signal.

    Candidates start every 10 ms, and must be within 40 dB of the loudest. They are ranked by
    their voiced fraction, capped at 0.9, and then by power. Those that contain a tone, such as a
    beep or mains hum, are excluded unless there is no other voiced candidate.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        The signal. Its constant padding and digital silence are ignored.
    rate : int
        The sample rate, in hertz.
    duration : float
        The length of the segment without any digital silence in it, in seconds. It is limited to
        the length of the signal.

    Returns
    -------
    slice
        The segment, as indices into `samples`.

    Raises
    ------
    InputError
        If `samples` is constant, or if `duration` is negative or not finite.
    """
    starts, length, hop_powers, periodicity = _analyse_candidates(samples, rate, duration)
    power = hop_powers.mean(axis=1)
    voiced_fraction = np.minimum((periodicity >= VOICING_THRESHOLD).mean(axis=1), 0.9)
    tone_mask = detect_tones(samples[starts.start : starts[-1] + length], rate, starts.step)
    is_tone_free = ~sliding_window_view(tone_mask, hop_powers.shape[1])[: len(starts)].any(axis=1)
    is_above_floor = power > _MIN_RELATIVE_POWER * power.max()
    is_speech = is_tone_free & is_above_floor & (voiced_fraction >= _MIN_VOICED_FRACTION)
    if is_speech.any():
        power *= is_speech
    voiced_fraction[~mask_active_blocks(power)] = -1
    start = starts[np.where(voiced_fraction == voiced_fraction.max(), power, -1).argmax()]
    return slice(start, start + length)


@_ignore_digital_silence
def most_noise_like(samples: Array, rate: int, duration: float = SEGMENT_SECONDS) -> slice:
    """Find the segment of a signal that is closest to stationary unvoiced speech.

    Candidates start every 10 ms, and must be within 40 dB of the loudest. The result minimises
    the sum of the periodicity, the positive part of the lag-1 autocorrelation, and the variation
    in level. A signal without unvoiced speech gives a voiced segment; `is_noise_like` detects this.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        The signal. Its constant padding and digital silence are ignored.
    rate : int
        The sample rate, in hertz.
    duration : float
        The length of the segment without any digital silence in it, in seconds. It is limited to
        the length of the signal.

    Returns
    -------
    slice
        The segment, as indices into `samples`.

    Raises
    ------
    InputError
        If `samples` is constant, or if `duration` is negative or not finite.
    """
    starts, length, hop_powers, periodicity = _analyse_candidates(samples, rate, duration)
    power = hop_powers.mean(axis=1)
    # Weighted by power, so that the edge of a vowel next to silence does not score as aperiodic.
    cost = np.average(periodicity, axis=1, weights=hop_powers + np.finfo(float).tiny)
    # Low-frequency noise in a pause is aperiodic too, but has a lag-1 autocorrelation ρ near 1.
    # The power of the first difference is 2·(1 − ρ) times that of the signal.
    region = samples[starts[0] : starts[-1] + length]
    squared_differences = np.diff(region, prepend=region[0]) ** 2
    frames = frame(squared_differences, frame_length=length, hop_length=starts.step)
    difference_ratio = frames.mean(axis=1) / (2 * power + np.finfo(float).eps * hop_powers.max())
    cost += np.maximum(1 - difference_ratio, 0)
    # This term is 0 at a constant level, and penalises a burst that is followed by a pause.
    cost += 1 - np.sqrt(hop_powers).mean(axis=1) ** 2 / (power + np.finfo(float).tiny)
    start = starts[np.where(mask_active_blocks(power), cost, np.inf).argmin()]
    return slice(start, start + length)


def is_noise_like(samples: Array, rate: int, span: slice) -> bool:
    """Test whether a segment is unvoiced.

    Parameters
    ----------
    samples : ndarray of shape (n_samples,)
        The whole signal. Pitch analysis also reads the samples adjacent to `span`.
    rate : int
        The sample rate, in hertz.
    span : slice
        The segment, with explicit `start` and `stop` indices.

    Returns
    -------
    bool
        True if the segment has no pitch, and its voiced 10 ms hops hold at most 25 % of its power.
    """
    segment = samples[span]
    hop = min(len(segment), max(1, round(_HOP_SECONDS * rate)))
    power = frame(segment, frame_length=hop, hop_length=hop).var(axis=1)
    is_voiced = track_pitch(samples, rate, span, hop / rate)[1][: len(power)] >= VOICING_THRESHOLD
    is_mostly_unvoiced = bool(power @ is_voiced <= _MAX_VOICED_POWER_FRACTION * power.sum())
    return is_mostly_unvoiced and not estimate_pitch_period(segment, rate)


def _analyse_candidates(
    samples: Array, rate: int, duration: float
) -> tuple[range, int, Array, Array]:
    """Return (starts, length, power, periodicity) of the candidate segments of `duration` seconds.

    Candidates start every 10 ms in the unpadded signal. `power` and `periodicity` have the shape
    (n_candidates, hops per candidate).
    """
    check_not_constant(samples, "the samples")
    unpadded = find_unpadded_slice(samples)
    samples, offset = (
        (samples[unpadded], unpadded.start) if unpadded.stop > unpadded.start else (samples, 0)
    )
    length = min(len(samples), max(1, round(check_number("duration", duration, 0) * rate)))
    hop = min(length, max(1, round(_HOP_SECONDS * rate)))
    starts = range(0, len(samples) - length + 1, hop)
    power = frame(samples, frame_length=hop, hop_length=hop).var(axis=1)
    _, periodicity = track_pitch(samples, rate, slice(0, len(samples)), hop / rate)
    power, periodicity = (
        sliding_window_view(track, length // hop)[: len(starts)] for track in (power, periodicity)
    )
    return range(offset, offset + starts.stop, hop), length, power, periodicity


def repeat_typical_period(samples: Array, rate: int) -> Array:
    """Return the most representative pitch period of `samples`, tiled to the same length.

    It minimises the band-wise log-spectral distance to `samples` plus a third of the level
    difference, both in dB. Unvoiced or too short input is returned unchanged.
    """
    period = round(estimate_pitch_period(samples, rate) or 0)
    # Join short periods to at least 16 samples, as rounding one alone would be too coarse.
    period *= -(-16 // max(period, 1))
    fade_length = max(2, period // 8)
    if not 0 < period <= len(samples) - fade_length:
        return samples
    fade = np.linspace(0, 1, fade_length)

    def tile_period(start: int) -> Array:
        """Tile the period at `start`, cross-faded with its continuation to avoid a step."""
        cycle = samples[start : start + period].copy()
        cycle[:fade_length] = (
            fade * cycle[:fade_length] + (1 - fade) * samples[start + period :][:fade_length]
        )
        return np.resize(cycle, len(samples))

    def compute_band_powers_db(signal: Array) -> Array:
        """Return the power in bands of about 400 Hz, with a floor 60 dB below the maximum."""
        power = np.abs(np.fft.rfft((signal - signal.mean()) * np.hanning(len(signal)))) ** 2
        n_bands = min(len(power), max(rate // 800, 1))
        bands = np.array([band.mean() for band in np.array_split(power, n_bands)])
        return ratio_to_db(bands + 1e-6 * bands.max(), 1)

    target_db = compute_band_powers_db(samples)

    def compute_distance(start: int) -> float:
        candidate = tile_period(start)
        level_db = float(ratio_to_db(candidate.var(), samples.var()))
        return float(np.std(compute_band_powers_db(candidate) - target_db)) + abs(level_db) / 3

    starts = range(0, len(samples) - period - fade_length + 1, max(period // 2, len(samples) // 40))
    return tile_period(min(starts, key=compute_distance))
