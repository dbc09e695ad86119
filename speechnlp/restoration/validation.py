"""Validation of the multichannel input of detection and repair."""

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.resampling import check_size_limits
from speechnlp.util.checks import (
    InputError,
    as_signal,
    check_integer,
    check_rate,
    replace_nonfinite,
    to_array,
)

MIN_RATE = 4000
MAX_RATE = 192_000
MAX_CHANNELS = 64


def to_channels(samples: np.ndarray) -> np.ndarray:
    """Return `samples` as (frames, channels). A single long row counts as one channel."""
    is_row_vector = samples.ndim == 2 and len(samples) == 1 and samples.size > MAX_CHANNELS
    if samples.ndim == 1 or is_row_vector:
        return samples.reshape(-1, 1)
    if samples.ndim != 2 or not 1 <= samples.shape[1] <= MAX_CHANNELS:
        raise InputError(
            f"samples must have the shape (n,) or (n, channels), with at most {MAX_CHANNELS}"
            f" channels, not {samples.shape}"
        )
    return samples


def check_channels(samples: ArrayLike, rate: int) -> tuple[np.ndarray, int]:
    """Validate and return `samples` as (frames, channels), and `rate`. NaN is accepted."""
    channels = to_channels(to_array(samples))
    rate = check_integer("rate", check_rate(rate), MIN_RATE, MAX_RATE)
    check_size_limits(len(channels), channels.shape[1], rate)
    for channel in channels.T:
        as_signal(replace_nonfinite(channel))
    return channels, rate
