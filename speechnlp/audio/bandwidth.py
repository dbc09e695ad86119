"""Estimation of the effective bandwidth of a recording.

A stopband below the Nyquist frequency, as upsampling leaves, makes a signal highly predictable and
inflates every prediction gain. It is detected in a power spectrogram: for each candidate band edge
on a logarithmic grid, the level just below the edge is compared with the level above it. Speech
has a steep spectral tilt itself, so the attenuation that counts as a stopband depends on how
likely the signal is to contain fricatives.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from speechnlp.util.checks import Array, as_signal, check_rate
from speechnlp.util.decibels import ratio_to_db

STANDARD_RATES = (8000, 11025, 16000, 22050, 32000)
# The passband of an ordinary anti-aliasing filter exceeds this fraction of the Nyquist frequency.
BAND_LIMITED_FRACTION = 0.75

# Minimum attenuation of a stopband, by signal class. These thresholds lower the rate of none of
# LibriSpeech's training files, and of under 1 % of their excerpts of 0.1 to 1 s.
# A sustained sound: an isolated vowel may have almost no high-band energy.
SUSTAINED_ATTENUATION_DB = 47.0
# A word: at least one of its phones has high-band energy.
WORD_ATTENUATION_DB = 40.0
# A word with only stationary noise or dither in the stopband, which that phone would modulate.
WORD_NOISE_FLOOR_ATTENUATION_DB = 33.0
# The same for continuous speech, whose fricatives would modulate even a higher noise floor.
CONTINUOUS_NOISE_FLOOR_ATTENUATION_DB = 20.0

MAX_SUSTAINED_TILT_RANGE_DB = 15.0  # the spectral tilt of a sustained sound varies by less
# Continuous speech contains both vowels and fricatives, so its spectral tilt varies widely.
MIN_CONTINUOUS_TILT_RANGE_DB = 20.0
MIN_CONTINUOUS_SECONDS = 0.8
_MIN_CONTINUOUS_FRAMES = 25  # applies when the hop is long

_FRAME_SECONDS = 0.02
_MAX_FRAMES = 500  # bounds the cost, and still samples dozens of fricatives
_LEAKAGE_QUANTILE = 0.8  # AAC can leak into the stopband in all loud frames of a single word
# No formant rolls off this far, and a stopband this deep contains only rounding noise.
_CONCLUSIVE_ATTENUATION_DB = 70.0
# The grid starts at 1 kHz, since a narrower band contains too few harmonics. With 13 steps per
# octave, it has a point at or just below the Nyquist frequency of each standard rate.
_CANDIDATE_EDGES_HZ = 1000 * 2 ** (np.arange(66) / 13)
_MAX_FORMANT_HZ = 3000  # a rolloff below this may be the upper skirt of a formant
# Every fricative has energy below this frequency, and noise-shaped dither is concentrated above it.
_FRICATIVE_BAND_HZ = 8000


def estimate_bandwidth(samples: ArrayLike, rate: int) -> float | None:
    """Estimate the cutoff frequency of a band-limited signal.

    Parameters
    ----------
    samples : array_like, shape (n_samples,)
        The signal, at any scale.
    rate : int
        The sample rate in hertz.

    Returns
    -------
    float or None
        The cutoff frequency in hertz, rounded to a multiple of 100. None if it is at least 75 % of
        the Nyquist frequency, or if no stopband is detectable, as in a single quiet word.

    Raises
    ------
    InputError
        If `rate` is invalid, if `samples` is empty or has several channels, or if an analysed
        frame is not finite.

    Examples
    --------
    >>> from speechnlp.audio.bandwidth import estimate_bandwidth
    >>> estimate_bandwidth(*sn.read_audio(sn.bundled("arctic_a0007.wav"))) is None
    True
    >>> estimate_bandwidth(*sn.read_audio(sn.bundled("arctic_a0007.wav"), rate=44100))
    8400.0
    """
    cutoff_hz, _ = _find_band_edges(np.asarray(samples), check_rate(rate))
    return round(cutoff_hz, -2) if cutoff_hz < BAND_LIMITED_FRACTION * rate / 2 else None


def estimate_effective_rate(samples: Array, rate: int) -> int:
    """Return the lowest standard rate below `rate` that covers the signal's band, else `rate`."""
    _, edge_hz = _find_band_edges(samples, rate)
    return next((lower for lower in STANDARD_RATES if 2 * edge_hz <= lower < rate), rate)


def _find_band_edges(samples: np.ndarray, rate: int) -> tuple[float, float]:
    """Return the cutoff of the deepest rolloff, and the lowest candidate edge with a stopband.

    Both are in hertz, and both are the Nyquist frequency if no stopband is detected.
    """
    frame_length = round(_FRAME_SECONDS * rate)
    if samples.ndim != 1 or len(samples) < 2 * frame_length or rate < 2 * _CANDIDATE_EDGES_HZ[0]:
        as_signal(samples)  # raises for invalid input
        return rate / 2, rate / 2
    hop_length = max(frame_length // 2, len(samples) // _MAX_FRAMES)
    # Only the analysed frames are validated, so that the cost is independent of the signal length.
    frames = sliding_window_view(samples, frame_length)[::hop_length]
    frames = as_signal(frames.ravel()).reshape(-1, frame_length)
    frames = frames[np.ptp(frames, axis=1) > 0]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * np.blackman(frame_length)
    power = np.abs(np.fft.rfft(frames)).T.copy() ** 2  # (bins, frames)
    frequencies = np.linspace(0, frame_length // 2 * rate / frame_length, len(power))
    max_hz = 0.47 * rate  # most recordings have their anti-aliasing filter's rolloff above this
    min_continuous_frames = max(MIN_CONTINUOUS_SECONDS * rate / hop_length, _MIN_CONTINUOUS_FRAMES)
    candidate_edges = _CANDIDATE_EDGES_HZ[max_hz > 1.2 * _CANDIDATE_EDGES_HZ]
    rolloffs: list[tuple[float, float]] = []  # (attenuation in dB, cutoff in Hz)
    lowest_edge_hz = rate / 2
    for edge_hz in candidate_edges.tolist() if len(frames) else ():
        # The first rolloff may belong to a formant, with the filter's deeper one slightly above it.
        if rolloffs and (
            edge_hz > 1.6 * lowest_edge_hz or rolloffs[-1][0] > _CONCLUSIVE_ATTENUATION_DB
        ):
            break
        bin_count = frequencies.searchsorted(min(max_hz, max(2 * edge_hz, _FRICATIVE_BAND_HZ)))
        rolloff = _measure_rolloff(edge_hz, power[:bin_count], frequencies, min_continuous_frames)
        if rolloff:
            rolloffs.append(rolloff)
            lowest_edge_hz = min(lowest_edge_hz, edge_hz)
    return max(rolloffs)[1] if rolloffs else rate / 2, lowest_edge_hz


def _measure_rolloff(
    edge_hz: float, power: Array, frequencies: Array, min_continuous_frames: float
) -> tuple[float, float] | None:
    """Return (attenuation in dB, cutoff in Hz) if there is a stopband above `edge_hz`, else None.

    `power` is a spectrogram of shape (bins, frames), and `frequencies` has its bins in hertz. The
    attenuation is the median power from 0.5 to 0.85 `edge_hz` over the mean power above 1.15
    `edge_hz`. The bins in between are skipped as the filter's transition band.
    """
    passband_start, passband_stop, stopband_start = frequencies.searchsorted(
        [0.5 * edge_hz, 0.85 * edge_hz, 1.15 * edge_hz]
    )
    passband = slice(passband_start, passband_stop)
    passband_power = power[passband].mean(axis=0)
    stopband_power = power[stopband_start:].mean(axis=0)
    # Exclude frames with AAC's broadband leakage, which, unlike a consonant, is at least 10 dB
    # below the passband.
    leakage_threshold = np.sort(stopband_power)[int(_LEAKAGE_QUANTILE * len(stopband_power))]
    has_leakage = (stopband_power > leakage_threshold) & (stopband_power < passband_power / 10)
    spectrum = power @ np.where(has_leakage, 0.0, 1.0)
    passband_level = np.median(spectrum[passband])  # a pure tone would raise the mean
    attenuation_db = float(ratio_to_db(passband_level, spectrum[stopband_start:].mean()))
    if attenuation_db < CONTINUOUS_NOISE_FLOOR_ATTENUATION_DB:  # the lowest threshold
        return None

    # Classify the signal by the interdecile range of its spectral tilt over the active frames.
    is_active = passband_power > 10 * stopband_power
    tilt_db = ratio_to_db(passband_power[is_active], power[:passband_start, is_active].mean(axis=0))
    has_tilt = is_active.any() and edge_hz > _MAX_FORMANT_HZ
    tilt_range_db = np.ptp(np.quantile(tilt_db, [0.1, 0.9])) if has_tilt else 0
    is_continuous = (
        tilt_range_db > MIN_CONTINUOUS_TILT_RANGE_DB and is_active.sum() > min_continuous_frames
    )
    # For stationary noise, the relative deviation of a mean over n bins is proportional to 1 / √n.
    max_noise_ratio = 1 + 11 / np.sqrt(len(power) - stopband_start)
    is_noise_floor = stopband_power.max() < np.median(stopband_power) * max_noise_ratio
    if tilt_range_db <= MAX_SUSTAINED_TILT_RANGE_DB:
        threshold_db = SUSTAINED_ATTENUATION_DB
    elif not is_noise_floor:
        threshold_db = WORD_ATTENUATION_DB
    elif is_continuous:
        threshold_db = CONTINUOUS_NOISE_FLOOR_ATTENUATION_DB
    else:
        threshold_db = WORD_NOISE_FLOOR_ATTENUATION_DB
    if attenuation_db < threshold_db:
        return None

    # Find the last bin with at most half of the attenuation in dB. The cutoff is the last bin up to
    # there that is within 13 dB of the level just below the transition band.
    midpoint_level = passband_level * 10 ** (-attenuation_db / 20)
    midpoint_bin = np.flatnonzero(spectrum[: round(1.15 * stopband_start)] >= midpoint_level)[-1]
    total_power = power[: midpoint_bin + 1].sum(axis=1)  # all frames: leakage is negligible here
    reference_bins = slice(round(0.75 * midpoint_bin), round(0.9 * midpoint_bin))
    cutoff_level = np.median(total_power[reference_bins]) / 20
    return attenuation_db, float(frequencies[np.flatnonzero(total_power >= cutoff_level)[-1]])
