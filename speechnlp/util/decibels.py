"""Energy ratios in decibels."""

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.util.checks import Array

MAX_GAIN_DB = 200.0
ACTIVE_RANGE_DB = 40.0


def ratio_to_db(signal_energy: ArrayLike, error_energy: ArrayLike) -> Array:
    """Return 10 log10(signal_energy / error_energy), clipped to ±`MAX_GAIN_DB`; 0 dB for 0 / 0."""
    tiny = np.finfo(float).tiny
    log_signal = np.log10(np.maximum(signal_energy, tiny))
    log_error = np.log10(np.maximum(error_energy, tiny))
    return np.clip(10 * (log_signal - log_error), -MAX_GAIN_DB, MAX_GAIN_DB)


def mask_active_blocks(power: Array) -> np.ndarray:
    """Return a mask of the blocks whose `power` is within `ACTIVE_RANGE_DB` of the maximum."""
    return power >= power.max() * 10 ** (-ACTIVE_RANGE_DB / 10)
