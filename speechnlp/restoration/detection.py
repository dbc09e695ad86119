"""Damage detection: runs the wraparound, clipping, dropout and click detectors on a recording."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.restoration.clicks import detect_clicks
from speechnlp.restoration.clipping import detect_clipping
from speechnlp.restoration.dropouts import detect_dropouts
from speechnlp.restoration.evidence import (
    ALIASED_TONE_CHANGE,
    STEADY_SECONDS,
    TONE_CHANGE,
    is_in_square_wave,
    measure_spectral_change,
)
from speechnlp.restoration.validation import check_channels
from speechnlp.restoration.wraparound import unwrap_samples
from speechnlp.util.checks import Array
from speechnlp.util.intervals import (
    find_flat_intervals,
    get_lengths,
    intervals_to_mask,
    mask_to_intervals,
    merge_intervals,
)

KINDS = CLIPPING, WRAPAROUND, DROPOUT, CLICK = "clipping", "wraparound", "dropout", "click"
MAX_PERIOD_SECONDS = 0.025  # of the lowest F0; clipped or wrapped peaks within it share a row
MAX_FLAT_SECONDS = 0.0005  # only this much of a constant run enters the RMS and the histogram
MIN_PAUSE_SECONDS = 0.001  # of digital silence
PAUSE_MARGIN_SECONDS = 0.016


class Finding(NamedTuple):
    """A group of damaged samples in the index range start:stop."""

    kind: str
    start: int
    stop: int
    confirmed: bool


@dataclass
class Damage:
    """The detectors' results for one channel. Every array has one element per sample."""

    samples: Array  # the input, with wraparound undone and zeros for NaN
    rms: float  # outside constant runs
    polarity: np.ndarray  # 1 or −1 for a clipped sample, else 0
    bounds: Array  # the level that a clipped sample exceeded
    confirmed: dict[str, np.ndarray] = field(default_factory=dict)  # a mask for each kind
    suspected: dict[str, np.ndarray] = field(default_factory=dict)

    def iter_findings(self, rate: int) -> Iterator[tuple[Finding, np.ndarray]]:
        """Yield each finding with its slice of the mask, grouped by confirmation and by kind."""
        for is_confirmed, masks in (True, self.confirmed), (False, self.suspected):
            for kind, mask in masks.items():
                distance = MAX_PERIOD_SECONDS * rate if kind in (CLIPPING, WRAPAROUND) else 0
                for start, stop in merge_intervals(mask_to_intervals(mask), distance).tolist():
                    yield Finding(kind, start, stop, is_confirmed), mask[start:stop]


def detect_damage(samples: ArrayLike, rate: int) -> list[dict[str, Any]]:
    """List clipping, integer wraparound, dropouts and clicks, with the detectors of `repair`.

    Parameters
    ----------
    samples : array_like, shape (n,) or (n, channels)
        The signal, at any level. NaN and infinite values count as dropouts.
    rate : int
        The sample rate in hertz, from 4000 to 192000.

    Returns
    -------
    list of dict
        One row for each finding, by channel and then by time. `channel` counts from 0. `kind` is
        "clipping", "wraparound", "dropout" or "click". `start` and `end` are in seconds.
        `confirmed` is False if the detection is inconclusive, and `repair` would keep the samples.

    Raises
    ------
    InputError
        If `samples` is empty or has another shape, or if `rate` is out of range.

    Examples
    --------
    >>> speech, rate = sn.read_audio(sn.bundled("arctic_a0009.wav"))
    >>> sn.detect_damage(speech, rate)
    []
    >>> speech[8000:8160] = 0
    >>> sn.detect_damage(speech, rate)
    [{'channel': 0, 'kind': 'dropout', 'start': 0.5, 'end': 0.51, 'confirmed': True}]
    """
    channels, rate = check_channels(samples, rate)
    rows = []
    for index, channel in enumerate(channels.T):
        damage = detect_channel_damage(channel.astype(np.float64), rate)
        findings = sorted(
            (finding for finding, _ in damage.iter_findings(rate)), key=attrgetter("start")
        )
        rows += [
            {
                "channel": index,
                "kind": kind,
                "start": start / rate,
                "end": stop / rate,
                "confirmed": confirmed,
            }
            for kind, start, stop, confirmed in findings
        ]
    return rows


def find_nonfinite(channel: Array, rate: int) -> Damage:
    """Return a `Damage` in which only the NaN and infinite samples are marked, as dropouts."""
    is_lost = ~np.isfinite(channel)
    samples = np.where(is_lost, 0, channel)
    is_varying = _mask_varying(samples, rate) & ~is_lost
    rms = float(samples.std(where=is_varying)) if is_varying.any() else 0.0
    return Damage(samples, rms, np.zeros(len(samples), np.int8), samples, {DROPOUT: is_lost})


def detect_level_damage(channel: Array, rate: int) -> Damage:
    """Detect wraparound, clipping and dropouts in one channel."""
    damage = find_nonfinite(channel, rate)
    if not damage.rms:
        return damage
    is_lost = damage.confirmed[DROPOUT]
    samples = unwrap_samples(damage.samples, rate)
    # Scaling by a power of two is exact, so it preserves equalities and bounds.
    scale = 2.0 ** np.round(np.log2(damage.rms))
    clipping = detect_clipping(samples / scale, rate, _mask_varying(samples, rate) & ~is_lost)
    polarity = clipping.polarity * ~is_lost
    excluded = is_lost | (polarity != 0) | clipping.overwritten | clipping.suspected
    dropouts, suspected = (
        intervals_to_mask(intervals, len(samples))
        for intervals in detect_dropouts(samples / damage.rms, rate, excluded)
    )
    confirmed = {
        CLIPPING: polarity != 0,
        WRAPAROUND: samples != damage.samples,
        DROPOUT: is_lost | dropouts | clipping.overwritten,
    }
    suspected_masks = {CLIPPING: clipping.suspected, DROPOUT: suspected}
    return Damage(
        samples, damage.rms, polarity, clipping.bounds * scale, confirmed, suspected_masks
    )


def add_clicks(damage: Damage, samples: Array, rate: int, excluded: np.ndarray) -> None:
    """Add the clicks of `samples` to `damage`, except those adjacent to the mask `excluded`.

    The edges of noise gates, dropouts and beeps are discontinuities too, but are not confirmed.
    """
    if not damage.rms:
        return
    length = len(samples)
    step = _find_smallest_step(damage.samples, damage.rms)
    flat = find_flat_intervals(samples)
    pauses = flat[get_lengths(flat) >= MIN_PAUSE_SECONDS * rate]
    margin = round(PAUSE_MARGIN_SECONDS * rate)
    pauses = (merge_intervals(pauses, 2 * margin) + np.array([-margin, margin])).clip(0, length)
    excluded = excluded | damage.confirmed[DROPOUT]
    for mask in damage.suspected.values():
        excluded |= mask
    is_near_pause = intervals_to_mask(pauses, length)
    is_click = detect_clicks(samples, rate, damage.rms, step, excluded, is_near_pause)
    clicks = mask_to_intervals(is_click)
    is_tone = _is_part_of_tone(samples / damage.rms, rate, clicks)
    damage.confirmed[CLICK] = intervals_to_mask(clicks[~is_tone], length)
    damage.suspected[CLICK] = intervals_to_mask(clicks[is_tone], length)


def _find_smallest_step(samples: Array, maximum: float) -> float:
    """Return the smallest nonzero difference of consecutive `samples`, at most `maximum`."""
    differences = np.abs(np.diff(samples))
    return float(differences.min(where=differences > 0, initial=maximum))


def _is_part_of_tone(samples: Array, rate: int, clicks: np.ndarray) -> np.ndarray:
    """Return whether each of `clicks` (n, 2) is a tone's onset, end or periodic discontinuity."""
    changes = measure_spectral_change(samples, rate, clicks)
    is_tone = (changes[:, 0] < TONE_CHANGE) != (changes[:, 1] < TONE_CHANGE)
    length = 2 * round(STEADY_SECONDS * rate)
    for index, side in np.argwhere(changes < 5 * ALIASED_TONE_CHANGE).tolist():
        start, stop = clicks[index]
        first = stop + 1 if side else start - 1 - length
        frames = samples.take(first + np.arange(length), mode="clip").reshape(2, -1)
        jump = np.abs(np.diff(samples[start - 1 : stop + 1])).max()
        recurring_jump = np.abs(np.diff(frames)).max(axis=1).min()
        is_tone[index] |= recurring_jump > 0.7 * max(jump, np.ptp(frames))
    return is_tone | is_in_square_wave(samples, rate, clicks)


def detect_channel_damage(channel: Array, rate: int) -> Damage:
    """Detect every kind of damage, without repairing any."""
    damage = detect_level_damage(channel, rate)
    add_clicks(damage, damage.samples, rate, damage.polarity != 0)
    return damage


def _mask_varying(samples: Array, rate: int) -> np.ndarray:
    """Return a mask that excludes each constant run, apart from its first `MAX_FLAT_SECONDS`."""
    flat = find_flat_intervals(samples) + np.array([round(MAX_FLAT_SECONDS * rate), 0])
    return ~intervals_to_mask(flat[flat[:, 0] < flat[:, 1]], len(samples))
