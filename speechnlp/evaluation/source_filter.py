"""Surrogate signals from a time-varying linear source-filter model of a recording.

A surrogate keeps the recording's low-frequency trend, short-time LPC envelope and power. Its
excitation is new: Gaussian noise, or a mixture of noise and pitch pulses.
"""

import numpy as np
lazy from scipy.interpolate import BSpline
lazy from scipy.sparse.linalg import spsolve

from speechnlp.frontend.pitch import (
    PITCH_FRAME_SECONDS,
    VOICING_THRESHOLD,
    make_pulse_train,
    track_pitch,
)
from speechnlp.lpc.autocorrelation import autocorrelate_frames, solve_yule_walker
from speechnlp.lpc.filtering import run_all_pole
from speechnlp.util.checks import Array

HOP_SECONDS = 0.005
TREND_CUTOFF_HZ = 40  # below the lowest pitch
MIN_FIT_LENGTH = 64  # samples per frame or spline interval, at any sample rate
WARM_UP_SECONDS = 0.04  # two of the longest pitch periods

# The source and filter estimated from one recording are uncertain, and treating them as exact
# would cause false rejections. So each surrogate draws its parameters from these ranges, which
# were tuned on LibriSpeech's training speakers.
FRAME_SECONDS_RANGE = (0.016, 0.048)
# The measured periodicity of a pulse train is low while the pitch or the filter changes.
VOICING_THRESHOLD_RANGE = (0.1, VOICING_THRESHOLD)
MIN_NOISE_SCALE = 0.03  # relative to the measured noise fraction
MAX_LAG_WINDOW_BANDWIDTH = 0.4  # relative to the pitch
PITCH_JITTER = 0.05  # standard deviation of the relative pitch error
PITCH_JITTER_PROBABILITY = 0.4
TIMING_JITTER_SECONDS = 0.01  # a change of filter or pitch cannot be located within a frame


class SourceFilter:
    """A recording, decomposed into a trend and a remainder whose pitch is tracked every 5 ms.

    `periods` (in samples) and `periodicity` have one element per hop, and hop i spans
    `hop_bounds[i]:hop_bounds[i + 1]`.
    """

    def __init__(self, samples: Array, rate: int) -> None:
        # Short-time LPC cannot model a trend, which also masks the pitch, so surrogates copy it.
        self.trend = _fit_trend(samples, rate)
        self.detrended = samples - self.trend
        self.rate = rate
        self.hop_length = max(1, round(HOP_SECONDS * rate))
        self.hop_bounds = np.append(np.arange(0, len(samples), self.hop_length), len(samples))
        # A frame that extends beyond the signal would appear unvoiced, so repeat the nearest value.
        edge_hop_count = min(
            round(PITCH_FRAME_SECONDS / 2 / HOP_SECONDS), len(self.hop_bounds) // 2 - 1
        )
        interior = slice(self.hop_bounds[edge_hop_count], self.hop_bounds[-1 - edge_hop_count])
        periods, periodicity = track_pitch(self.detrended, rate, interior, self.hop_length / rate)
        self.periods = np.pad(periods, edge_hop_count, "edge")
        self.periodicity = np.pad(periodicity, edge_hop_count, "edge")

    def generate_surrogate(self, null: str, rng: np.random.Generator) -> Array:
        """Draw a surrogate. `null` selects its excitation: "noise", or "pulses" plus noise."""
        frame_length = max(round(rng.uniform(*FRAME_SECONDS_RANGE) * self.rate), MIN_FIT_LENGTH)
        frame_length = min(frame_length, len(self.detrended))
        order = min(max(12, 4 + self.rate // 1000), 50, frame_length // 4)
        r = self._compute_autocorrelation(self.detrended, frame_length, order)
        # The recording does not start from a zero filter state, so the first hop has a warm-up.
        bounds = np.append(0, self.hop_bounds[1:] + round(WARM_UP_SECONDS * self.rate))
        excitation = rng.standard_normal(bounds[-1])
        if null == "pulses":
            delay = round(rng.uniform(-1, 1) * TIMING_JITTER_SECONDS / HOP_SECONDS)
            hop_indices = np.clip(np.arange(len(self.periods)) - delay, 0, len(self.periods) - 1)
            periods, periodicity = self.periods[hop_indices], self.periodicity[hop_indices]
            r = r.take(hop_indices, axis=1)
            voicing = periodicity * (periodicity >= rng.uniform(*VOICING_THRESHOLD_RANGE))
            excitation = _mix_pulses(excitation, periods, voicing, np.diff(bounds), rng)
            # At a high pitch the poles lock onto harmonics, which pulses would then overexcite.
            # A Gaussian lag window widens them; its bandwidth is in cycles per sample.
            bandwidth = rng.uniform(0, MAX_LAG_WINDOW_BANDWIDTH) * (voicing > 0) / periods
            r *= np.exp(-0.5 * (2 * np.pi * np.outer(np.arange(order + 1), bandwidth)) ** 2)
        filters, power = solve_yule_walker(r)
        output = self._synthesise(excitation, filters, power, bounds)
        if null == "pulses":  # the output power depends on the harmonics' positions, so match it
            output_power = self._compute_autocorrelation(output, frame_length, 0)[0]
            power *= r[0] / (output_power + np.finfo(float).tiny)
            output = self._synthesise(excitation, filters, power, bounds)
        return output + self.trend

    def _synthesise(
        self, excitation: Array, filters: Array, power: Array, bounds: np.ndarray
    ) -> Array:
        """Scale `excitation` to each hop's `power`, apply 1/A(z), and discard the warm-up."""
        centres = (self.hop_bounds[1:] + self.hop_bounds[:-1]) / 2
        length = len(self.detrended)
        gain = np.interp(np.arange(length - len(excitation), length), centres, np.sqrt(power))
        buffer = np.pad(excitation * gain, (filters.shape[1] - 1, 0))
        run_all_pole(buffer, filters, bounds)
        return buffer[-length:]

    def _compute_autocorrelation(self, samples: Array, frame_length: int, order: int) -> Array:
        """Return the autocorrelation (order + 1, n_hops) under a unit-energy Hamming window.

        Each frame is centred on its hop, or shifted to lie inside the signal.
        """
        starts = self.hop_bounds[:-1] + (self.hop_length - frame_length) // 2
        starts = starts.clip(0, len(samples) - frame_length)
        window = np.hamming(frame_length)
        window /= np.linalg.norm(window)
        r, _ = autocorrelate_frames(samples, starts, window, order, remove_mean=True)
        return r


def _mix_pulses(
    noise: Array, periods: Array, voicing: Array, hop_lengths: np.ndarray, rng: np.random.Generator
) -> Array:
    """Return a unit-power mixture of `noise` and a pulse train with jittered `periods`.

    `periods` (in samples), `voicing` (0 to 1) and `hop_lengths` have one element per hop.
    """
    offset, slope = rng.normal(0, PITCH_JITTER * (rng.random() < PITCH_JITTER_PROBABILITY), 2)
    periods = periods * (1 + offset + slope * np.linspace(-1, 1, len(hop_lengths)))
    # Non-stationarity lowers the measured periodicity, so 1 − voicing overestimates the noise.
    noise_scale = MIN_NOISE_SCALE ** rng.random()
    noise_fraction = np.where(voicing, (1 - voicing) * noise_scale, 1).repeat(hop_lengths)
    pulses = make_pulse_train(periods.repeat(hop_lengths), rng.random())
    return np.sqrt(1 - noise_fraction) * pulses + np.sqrt(noise_fraction) * noise


def _fit_trend(samples: Array, rate: int) -> Array:
    """Return the component below `TREND_CUTOFF_HZ`, as a least-squares cubic spline.

    Unlike a low-pass filter, a spline has no edge transients.
    """
    times = np.arange(len(samples), dtype=float)
    knot_spacing = max(rate / (2 * TREND_CUTOFF_HZ), MIN_FIT_LENGTH)
    interval_count = max(1, round(len(samples) / knot_spacing))
    knots = np.pad(np.linspace(0, times[-1], interval_count + 1), 3, "edge")
    basis = BSpline.design_matrix(times, knots, 3)  # make_lsq_spline takes quadratic time
    return np.asarray(basis @ spsolve(basis.T @ basis, basis.T @ samples))
