"""Digital silence: long intervals of equal samples, such as an editor or a noise gate leaves.

Prediction gains are measured on the *compacted* signal, from which the interior silences are
removed. These functions map indices between it and the *original* signal. `silences` is always an
(n, 2) array of sorted [start, stop) intervals in the original signal.
"""

import numpy as np

from speechnlp.util.checks import Array
from speechnlp.util.intervals import find_flat_intervals, get_lengths, intervals_to_mask

# Longer than the flat top of a clipped or square wave at any voice pitch.
MIN_SILENCE_SECONDS = 0.02
MIN_SILENCE_SAMPLES = 32


def find_silences(samples: Array, rate: int) -> np.ndarray:
    """Return the intervals of equal samples that reach both minimum lengths."""
    intervals = find_flat_intervals(samples)
    return intervals[get_lengths(intervals) >= max(MIN_SILENCE_SECONDS * rate, MIN_SILENCE_SAMPLES)]


def find_interior_silences(samples: Array, rate: int) -> np.ndarray:
    """Return the digital silences, excluding leading and trailing padding."""
    silences = find_silences(samples, rate)
    return silences[(silences[:, 0] > 0) & (silences[:, 1] < len(samples))]


def mask_nonsilent(span: slice, silences: np.ndarray) -> np.ndarray:
    """Return a mask over the original samples in `span` that is true outside `silences`."""
    relative_silences = silences.clip(span.start, span.stop) - span.start
    return ~intervals_to_mask(relative_silences, span.stop - span.start)


def remove_silence(samples: Array, silences: np.ndarray) -> Array:
    """Return the compacted signal; `samples` itself, not a copy, if `silences` is empty."""
    return samples[mask_nonsilent(slice(0, len(samples)), silences)] if len(silences) else samples


def to_compacted_slice(span: slice, silences: np.ndarray) -> slice:
    """Map a `span` of the original signal to the compacted signal."""
    starts, stops = silences.T
    start, stop = (t - (np.clip(t, starts, stops) - starts).sum() for t in (span.start, span.stop))
    return slice(int(start), int(stop))


def to_original_indices(indices: np.ndarray, silences: np.ndarray) -> np.ndarray:
    """Map `indices` of the compacted signal to the original signal."""
    removed_counts = np.append(0, np.cumsum(get_lengths(silences)))
    compacted_starts = silences[:, 0] - removed_counts[:-1]
    return indices + removed_counts[np.searchsorted(compacted_starts, indices, "right")]


def to_original_slice(span: slice, silences: np.ndarray) -> slice:
    """Return the shortest slice of the original signal that contains a compacted `span`."""
    first, last = to_original_indices(np.array([span.start, span.stop - 1]), silences).tolist()
    return slice(first, last + 1)
