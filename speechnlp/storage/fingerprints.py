"""Audio fingerprints that identify a model's training recordings.

A fingerprint is the waveform around a peak: 256 samples at intervals of 1 ms, normalised by the
peak, companded and quantised to nine levels. Fingerprints are compared by absolute cosine
similarity, so a match survives a change of level, polarity or bit depth, and trimming.
"""

import hashlib

import numpy as np
lazy from scipy.ndimage import maximum_filter1d

from speechnlp.util.checks import Array

FINGERPRINT_OFFSETS_SECONDS = np.arange(-128, 128) / 1000  # relative to the peak
MAX_FINGERPRINTS = 8  # per training recording
# On 66 spoken digits, this threshold matches every 8-bit copy and gives no false positive.
SIMILARITY_THRESHOLD = 0.85


def compute_fingerprints(samples: Array, rate: int) -> np.ndarray:
    """Return int8 fingerprints, (n, 256), at the highest peaks of evenly spaced 1 s intervals."""
    peaks = _find_peaks(samples, rate, 1.0)
    highest_per_second = peaks[np.unique(peaks // rate, return_index=True)[1]]
    stride = 1 + len(samples) // rate // MAX_FINGERPRINTS
    return _extract_fingerprints(samples, rate, highest_per_second[::stride])


def contains_fingerprint(fingerprints: np.ndarray, samples: Array, rate: int) -> bool:
    """Return whether any row of `fingerprints` matches the waveform at a peak of `samples`."""
    peaks = _find_peaks(samples, rate, 0.9)  # below 1, since requantisation can reorder peaks
    references = _normalise_rows(fingerprints)
    for start in range(0, len(peaks), 1024):
        queries = _normalise_rows(_extract_fingerprints(samples, rate, peaks[start : start + 1024]))
        if (np.abs(queries @ references.T) > SIMILARITY_THRESHOLD).any():
            return True
    return False


def compute_version_1_hash(samples: Array) -> str:
    """Return a recording's identifier in format version 1: a hash of the bits x[t + 1] > x[t]."""
    return hashlib.sha256(np.packbits(samples[1:] > samples[:-1]).tobytes()).hexdigest()[:16]


def _find_peaks(samples: Array, rate: int, min_fraction: float) -> np.ndarray:
    """Return the indices, by descending magnitude, of the samples near a local maximum.

    Their magnitude is at least `min_fraction` of the maximum within ±0.1 s, and above 5 % of the
    global maximum.
    """
    magnitude = np.abs(samples - np.median(samples))
    local_max = maximum_filter1d(magnitude, max(1, rate // 5))
    is_peak = (magnitude >= min_fraction * local_max) & (magnitude > 0.05 * magnitude.max())
    peaks = np.flatnonzero(is_peak)
    return peaks[np.argsort(-magnitude[peaks], kind="stable")]


def _extract_fingerprints(samples: Array, rate: int, peaks: np.ndarray) -> np.ndarray:
    """Return one fingerprint per index in `peaks`, with zeros beyond the ends of the signal."""
    dc_offset = np.median(samples[:: 1 + len(samples) // 2**16])
    indices = peaks[:, None] + np.rint(FINGERPRINT_OFFSETS_SECONDS * rate).astype(int)
    is_in_range = (indices >= 0) & (indices < len(samples))
    values = (samples.take(indices, mode="clip") - dc_offset) * is_in_range
    values /= np.abs(samples[peaks, None] - dc_offset)
    # Square-root companding emphasises low amplitudes, where two utterances of a vowel differ most.
    return np.rint(np.clip(4 * np.sign(values) * np.sqrt(np.abs(values)), -4, 4)).astype(np.int8)


def _normalise_rows(fingerprints: np.ndarray) -> np.ndarray:
    """Scale each non-zero row to unit Euclidean norm."""
    rows = fingerprints.astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
