"""Tone detection: beeps and hum are more stationary, or spectrally purer, than voiced speech."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechnlp.frontend.framing import FrameSchedule
from speechnlp.util.checks import Array
from speechnlp.util.decibels import ratio_to_db

# Rows are (frame_seconds, lag_seconds, threshold_db). Barely 1 % of the loudest vowels of
# LibriSpeech's training files fall below a threshold. Short lags detect short beeps, long lags
# detect tones in noise, and long frames resolve the harmonics of mains hum.
_STATIONARITY_TESTS = ((0.02, 0.015, -33.0), (0.024, 0.026, -27.0), (0.06, 0.06, -15.0))
# Detections are dilated, since a tone's fades and codec echoes are as non-stationary as speech.
_DILATION_HOPS = 3
# A sinusoid of varying level or frequency fails those tests. But in a frame of this length, less
# of its power lies outside the spectral peak than for any of those vowels.
_PURITY_FRAME_SECONDS = 0.03
_PURITY_THRESHOLD_DB = -28.0


def detect_tones(samples: Array, rate: int, hop_length: int) -> np.ndarray:
    """Return a mask of the hops that one sinusoid, or several stationary ones, dominate."""

    def apply_test(
        frame_length: int, measure: Callable[[Array], Array], threshold_db: float
    ) -> np.ndarray:
        """Mask the hops near any frame whose `measure` is below `threshold_db`."""
        frame_offset = (hop_length - frame_length) // 2
        schedule = FrameSchedule(0, len(samples), hop_length, frame_length, frame_offset)
        values_db = np.concatenate([*map(measure, schedule.iterate_frame_batches(samples))])
        radius = frame_length // (2 * hop_length) + _DILATION_HOPS
        is_tonal = np.pad(values_db < threshold_db, radius)
        return sliding_window_view(is_tonal, 2 * radius + 1).max(axis=1)

    purity_length = max(3, round(_PURITY_FRAME_SECONDS * rate))
    tone_mask = apply_test(purity_length, _compute_off_peak_power_db, _PURITY_THRESHOLD_DB)
    for frame_seconds, lag_seconds, threshold_db in _STATIONARITY_TESTS:
        length, lag = (max(1, round(seconds * rate)) for seconds in (frame_seconds, lag_seconds))
        measure = partial(_compute_nonstationarity_db, lag=lag)
        tone_mask |= apply_test(length + 2 * lag, measure, threshold_db)
    return tone_mask


def _compute_off_peak_power_db(frames: Array) -> Array:
    """Return the fraction of each frame's power outside its strongest spectral peak, in dB."""
    centred = frames - frames.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(centred * np.blackman(frames.shape[1]))) ** 2
    bin_distance = np.abs(np.arange(power.shape[1]) - power.argmax(axis=1, keepdims=True))
    # The main lobe of the Blackman window extends 3 bins to either side.
    return ratio_to_db(np.sum(power * (bin_distance > 3), axis=1), power.sum(axis=1))


def _compute_nonstationarity_db(segments: Array, lag: int) -> Array:
    """Return the relative error, in dB, of a stationary sinusoidal model of each row of `segments`.

    A row holds three frames, `lag` samples apart, with spectra X0, X1 and X2. A stationary
    sinusoid advances by the same phase θ over both lags, so the error in a bin is the minimum
    over θ of |X1 − exp(iθ)·X0|² + |X2 − exp(iθ)·X1|².
    """
    frames = sliding_window_view(segments, segments.shape[1] - 2 * lag, axis=1)[:, ::lag]
    frames = (frames - frames.mean(axis=2, keepdims=True)) * np.hanning(frames.shape[2])
    X0, X1, X2 = np.fft.rfft(frames).transpose(1, 0, 2)
    cross_power = np.abs(X1 * X0.conj() + X2 * X1.conj())
    P0, P1, P2 = (X.real**2 + X.imag**2 for X in (X0, X1, X2))
    power, error = P0 + P1 + P2, P0 + 2 * P1 + P2 - 2 * cross_power
    # Weighted by power, to suppress the noise between the peaks.
    weights = power / (power.max(axis=1, keepdims=True) + np.finfo(float).tiny)
    return ratio_to_db(np.sum(weights * error, axis=1), np.sum(weights * power, axis=1))
