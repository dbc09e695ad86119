"""Pitch and voicing estimation by the normalised cross-correlation function (NCCF)."""

import numpy as np

from speechnlp.frontend.framing import FrameSchedule, frame
from speechnlp.util.checks import Array

# The range of the lag search. Unvoiced speech also correlates at shorter lags, so a higher pitch
# is detected in a second step, from the harmonics that are absent.
MIN_PITCH_HZ, MAX_PITCH_HZ = 50.0, 500.0
VOICING_THRESHOLD = 0.6  # the minimum NCCF peak of a voiced frame
PITCH_FRAME_SECONDS = 0.04
# The fraction of the periodic power that may lie between the harmonics of a higher pitch. Tuned to
# avoid octave errors on LibriSpeech's training speakers, whose second harmonic can dominate.
MAX_INTERHARMONIC_FRACTION = 0.01


def estimate_frame_periods(frames: Array, rate: int) -> tuple[Array, Array]:
    """Return the pitch period in samples and the periodicity of each row of `frames`.

    The periodicity is the height of the selected NCCF peak, from 0 (aperiodic) to 1 (periodic).
    Both are refined by parabolic interpolation.
    """
    frame_length = frames.shape[1]
    min_lag = max(2, int(rate / MAX_PITCH_HZ))
    max_lag = min(int(rate / MIN_PITCH_HZ), frame_length // 2)
    if max_lag <= min_lag:
        return np.full(len(frames), float(min_lag)), np.zeros(len(frames))
    centred = frames - frames[:, :1]  # exact zeros for a constant row
    centred -= centred.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.abs(centred).max(axis=1, keepdims=True), np.finfo(float).tiny)
    nccf = _compute_nccf(centred, max_lag + 2)
    left, centre, right = (nccf[:, min_lag + i : max_lag + 1 + i] for i in (-1, 0, 1))
    # Low-frequency noise correlates at every short lag, so a peak must follow a zero crossing.
    has_crossed_zero = np.minimum.accumulate(nccf, axis=1)[:, min_lag : max_lag + 1] < 0
    is_peak = (centre > left) & (centre >= right) & has_crossed_zero
    lag_offsets = (right - left) / np.where(is_peak, 2 * (2 * centre - left - right), np.inf)
    heights = np.where(is_peak, np.clip(centre + lag_offsets * (right - left) / 4, 0, 1), 0)
    # Every multiple of the period is a peak too: select the first that is close to the highest.
    aperiodicity = 1 - heights
    is_candidate = is_peak & (aperiodicity <= 1.5 * aperiodicity.min(axis=1, keepdims=True) + 0.03)
    selected = np.arange(len(frames)), is_candidate.argmax(axis=1)
    periods = min_lag + selected[1] + lag_offsets[selected]
    periodicity = heights[selected]
    is_voiced = periodicity >= VOICING_THRESHOLD
    periods[is_voiced] /= _find_period_divisors(centred[is_voiced], periods[is_voiced])
    return periods, periodicity


def _compute_nccf(frames: Array, n_lags: int) -> Array:
    """Return (n_frames, n_lags): Σ x[n]·x[n + k] / √(Σ x[n]² · Σ x[n + k]²) for each row x.

    For lag k, the sums run over the n for which both samples lie in the frame.
    """
    n_fft = 1 << (frames.shape[1] + n_lags).bit_length()
    spectrum = np.fft.rfft(frames, n_fft)
    autocorrelation = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, n_fft)[:, :n_lags]
    squares = frames**2
    head_energy, tail_energy = (
        np.cumsum(s, axis=1)[:, ::-1][:, :n_lags] for s in (squares, squares[:, ::-1])
    )
    return autocorrelation / (np.sqrt(head_energy * tail_energy) + 1e-9)


def _find_period_divisors(frames: Array, periods: Array) -> np.ndarray:
    """Return for each frame the largest k such that only every kth harmonic of its period exists.

    The true period is then period / k. Only divisors of the strongest harmonic's number are tested.
    """
    length, rows = frames.shape[1], np.arange(len(periods))
    power = np.abs(np.fft.rfft(frames * np.hanning(length), 2 * length)) ** 2
    frequency_ratios = np.arange(power.shape[1]) * periods[:, None] / (2 * length)  # f / f0
    harmonics = np.rint(frequency_ratios).astype(np.int32)
    # Under this comb weighting, broadband noise sums to zero and harmonics retain their power.
    power *= np.cos(2 * np.pi * frequency_ratios) * (harmonics > 0)
    strongest, divisors = harmonics[rows, power.argmax(axis=1)], np.ones(len(periods))
    max_interharmonic_power = MAX_INTERHARMONIC_FRACTION * power.sum(axis=1)
    for k in range(2, strongest.max(initial=0) + 1):
        candidates = rows[strongest % k == 0]
        interharmonic_power = np.sum(power[candidates] * (harmonics[candidates] % k > 0), axis=1)
        divisors[candidates[interharmonic_power <= max_interharmonic_power[candidates]]] = k
    return divisors


def estimate_pitch_period(samples: Array, rate: int) -> float | None:
    """Return the pitch period of a segment in samples, or None if the segment is unvoiced.

    It is the power-weighted median over the voiced 40 ms frames, which tolerates a varying pitch
    or level. The segment is voiced if those frames hold over 40 % of the power.
    """
    length = min(len(samples), max(1, round(PITCH_FRAME_SECONDS * rate)))
    hop = max(1, length // 4, len(samples) // 200)
    frames = frame(samples, frame_length=length, hop_length=hop)
    periods, periodicity = estimate_frame_periods(frames, rate)
    power, by_period = frames.var(axis=1), np.argsort(periods)
    voiced_power = np.cumsum((power * (periodicity >= VOICING_THRESHOLD))[by_period])
    if voiced_power[-1] <= 0.4 * power.sum():
        return None
    return float(periods[by_period[np.searchsorted(voiced_power, voiced_power[-1] / 2)]])


def track_pitch(samples: Array, rate: int, span: slice, hop_seconds: float) -> tuple[Array, Array]:
    """Return the period in samples and the periodicity per hop of `span`, from centred frames."""
    pad_value = float(samples[span].mean())
    schedule = FrameSchedule.from_span(span, rate, PITCH_FRAME_SECONDS, hop_seconds, pad_value)
    estimates = [
        estimate_frame_periods(frames, rate) for frames in schedule.iterate_frame_batches(samples)
    ]
    periods, periodicity = np.concatenate(estimates, axis=1)
    return periods, periodicity


def make_pulse_train(periods: Array, phase: float = 0.0) -> Array:
    """Return a band-limited impulse train of mean 0 and power 1, from the period at each sample.

    It is √(2/K) · Σ cos(kφ) over the K harmonics below the Nyquist frequency, so a period may be
    a fractional number of samples. `phase` is the initial phase in cycles.
    """
    # The Dirichlet kernel gives the sum in closed form; 1e-9 avoids 0/0 at the pulses.
    half_angle = np.pi * ((np.cumsum(1 / periods) + phase + 0.5) % 1 - 0.5) + 1e-9
    K = np.maximum(np.ceil(periods / 2) - 1, 1)
    return (np.sin((2 * K + 1) * half_angle) / np.sin(half_angle) - 1) / np.sqrt(2 * K)
