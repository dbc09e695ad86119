"""Half-open intervals of sample indices, as (n, 2) integer arrays of [start, stop) rows."""

import numpy as np


def mask_to_intervals(mask: np.ndarray) -> np.ndarray:
    """Return the maximal intervals in which the boolean `mask` is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def find_flat_intervals(samples: np.ndarray) -> np.ndarray:
    """Return the maximal intervals of two or more equal `samples`."""
    return mask_to_intervals(samples[1:] == samples[:-1]) + np.array([0, 1])


def intervals_to_mask(intervals: np.ndarray, length: int) -> np.ndarray:
    """Return a mask of shape (length,) that is true in the sorted, disjoint `intervals`."""
    edges = np.concatenate([[0], intervals.ravel(), [length]])
    return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))


def get_lengths(intervals: np.ndarray) -> np.ndarray:
    """Return the sample count of each interval."""
    return intervals[:, 1] - intervals[:, 0]


def merge_intervals(
    intervals: np.ndarray, max_gap: float, block_length: float = np.inf
) -> np.ndarray:
    """Merge sorted, disjoint `intervals` that are at most `max_gap` samples apart.

    Intervals that start in different blocks of `block_length` samples are never merged.
    """
    starts, stops = intervals.T
    count = len(intervals)
    is_split = (starts[1:] - stops[:-1] > max_gap) | (np.diff(starts // block_length) > 0)
    return np.column_stack(
        [starts[np.append(True, is_split)[:count]], stops[np.append(is_split, True)[:count]]]
    )
