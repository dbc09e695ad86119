"""Classification of a free run by the level, pitch and spectral envelope of its last 100 ms."""

from dataclasses import dataclass
from math import log

import numpy as np

from speechnlp.frontend.pitch import estimate_pitch_period
from speechnlp.lpc.spectrum import spectral_envelope
from speechnlp.predictors.linear import LPCPredictor
from speechnlp.util.checks import Array
from speechnlp.util.decibels import ratio_to_db

TAIL_SECONDS = 0.1
LEVEL_TOLERANCE_DB = 6.0
PITCH_TOLERANCE = 0.1  # relative to the source's pitch
DIVERGENCE_THRESHOLD_DB = 40.0  # above the source's peak-to-peak range
DYNAMIC_RANGE_DB = 60.0  # no pitch is estimated this far below the source


@dataclass(frozen=True)
class Judgement:
    """The comparison of the last 100 ms of a free run with the source segment.

    Attributes
    ----------
    verdict : {"sustained", "decayed", "diverged", "wrong pitch"}
        "sustained" is within 6 dB of the source's level and 10 % of its pitch, or unvoiced like
        the source. "decayed" and "diverged" are below and above that range of levels, and
        "diverged" also applies if any sample is NaN or out of range. "wrong pitch" is a larger
        pitch error, or a mismatch in voicing.
    level_db : float
        The variance of the last 100 ms before any divergence, relative to that of the source, in
        dB; 40 if the first sample has diverged.
    pitch_hz, source_pitch_hz : float or None
        The pitch of the run and of the source, in hertz. None means unvoiced, or for the run,
        60 dB or more below the source.
    spectral_distance_db : float
        The RMS difference between the level-matched LPC envelopes, in dB.
    """

    verdict: str
    level_db: float
    pitch_hz: float | None
    source_pitch_hz: float | None
    spectral_distance_db: float

    def get_sort_key(self) -> tuple[bool, float]:
        """Return a key that sorts sustained runs first, and then by distance from the source.

        The distance is the sum of the level and pitch errors, each in units of its tolerance,
        and the spectral distance in dB. The pitch error is |ln(f / f_source)|, capped at 0.5, which
        is also its value for a mismatch in voicing.
        """
        if self.pitch_hz and self.source_pitch_hz:
            pitch_error = min(abs(log(self.pitch_hz / self.source_pitch_hz)), 0.5)
        else:
            pitch_error = 0.0 if self.pitch_hz == self.source_pitch_hz else 0.5
        error = abs(self.level_db) / LEVEL_TOLERANCE_DB + pitch_error / PITCH_TOLERANCE
        return self.verdict != "sustained", error + self.spectral_distance_db


def truncate_at_divergence(run: Array, source: Array) -> Array:
    """Return `run` up to its first sample that is NaN or has diverged.

    A sample has diverged if its distance from the mean of `source` exceeds the peak-to-peak range
    of `source` by 40 dB.
    """
    in_range = np.abs(run - source.mean()) <= np.ptp(source) * 10 ** (DIVERGENCE_THRESHOLD_DB / 20)
    return run if in_range.all() else run[: in_range.argmin()]


def classify_run(run: Array, source: Array, rate: int, source_period: float | None) -> Judgement:
    """Compare the last 100 ms of `run`, before any divergence, with `source`.

    `run` excludes the samples that initialised it. `source_period` is in samples, or None if
    `source` is unvoiced.
    """
    bounded = truncate_at_divergence(run, source)
    tail = bounded[-max(1, round(TAIL_SECONDS * rate)) :] if len(bounded) else np.zeros(1)
    level_db = (
        float(ratio_to_db(tail.var(), source.var())) if len(bounded) else DIVERGENCE_THRESHOLD_DB
    )
    is_above_floor = level_db > -DYNAMIC_RANGE_DB
    period = estimate_pitch_period(tail, rate) if is_above_floor else None
    pitch, source_pitch = (p and rate / p for p in (period, source_period))
    if len(bounded) < len(run) or level_db > LEVEL_TOLERANCE_DB:
        verdict = "diverged"
    elif level_db < -LEVEL_TOLERANCE_DB:
        verdict = "decayed"
    elif pitch and source_pitch:
        verdict = "sustained" if abs(pitch / source_pitch - 1) <= PITCH_TOLERANCE else "wrong pitch"
    else:
        verdict = "sustained" if pitch == source_pitch else "wrong pitch"
    return Judgement(
        verdict, level_db, pitch, source_pitch, compute_spectral_distance(tail, source, rate)
    )


def compute_spectral_distance(first: Array, second: Array, rate: int) -> float:
    """Return the standard deviation over frequency of two LPC envelopes' difference in dB."""
    return float(np.std(_compute_envelope_db(first, rate) - _compute_envelope_db(second, rate)))


def _compute_envelope_db(samples: Array, rate: int) -> Array:
    """Return the LPC envelope of `samples` in dB relative to its peak, floored at −60 dB."""
    order = min(2 + rate // 1000, 50)
    signal = np.pad(samples - samples.mean(), (0, max(0, order + 1 - len(samples))))
    signal /= np.abs(signal).max() or 1
    _, power = spectral_envelope(LPCPredictor(order=order).fit(signal, rate).coefficients_, rate)
    return np.maximum(ratio_to_db(power, power.max()), -DYNAMIC_RANGE_DB)
