"""Prediction gain and related measures of a signal x and its prediction residual e.

The prediction gain is 10·log10(Σ(x − mean(x))² / Σe²) dB, which equals −20·log10(NRMS). Gains are
clipped to ±200 dB, so that a perfect prediction has a finite gain. A block's activity depends on
its variance, so a silent block is inactive at any DC offset.
"""

from collections.abc import Callable, Iterator

import numpy as np

from speechnlp.frontend.activity import compute_block_powers, get_block_length
from speechnlp.util.checks import Array, check_not_constant
from speechnlp.util.decibels import mask_active_blocks, ratio_to_db

_CHUNK_LENGTH = 2**16  # the mean is subtracted per chunk, to avoid a copy of a long signal


def compute_prediction_gain(samples: Array, residual: Array) -> float:
    """Return the prediction gain over all samples, in dB."""
    signal_energies, error_energies = _compute_energies(samples, residual, _CHUNK_LENGTH)
    return float(ratio_to_db(signal_energies.sum(), error_energies.sum()))


def compute_nrms(samples: Array, residual: Array) -> float:
    """Return the normalised root-mean-square error, rms(residual) / std(samples)."""
    return 10 ** (-compute_prediction_gain(samples, residual) / 20)


def compute_block_energies(
    samples: Array, residual: Array, rate: int
) -> tuple[Array, Array, np.ndarray]:
    """Return the signal energy, residual energy and activity flag of each complete 20 ms block.

    A signal shorter than 20 ms is one block.
    """
    is_active = mask_active_blocks(compute_block_powers(samples, rate))
    signal_energies, error_energies = _compute_energies(samples, residual, get_block_length(rate))
    return signal_energies[: len(is_active)], error_energies[: len(is_active)], is_active


def compute_segmental_gain(samples: Array, residual: Array, rate: int) -> float:
    """Return the mean gain in dB of the 20 ms blocks within 40 dB of the loudest block."""
    signal_energies, error_energies, is_active = compute_block_energies(samples, residual, rate)
    return float(ratio_to_db(signal_energies, error_energies)[is_active].mean())


# Column name: function of (samples, residual, rate). Every result row has these columns, and a
# corpus summary has their means.
MEASURES: dict[str, Callable[[Array, Array, int], float]] = {
    "gain_db": lambda samples, residual, rate: compute_prediction_gain(samples, residual),
    "segmental_gain_db": compute_segmental_gain,
}


def _compute_energies(samples: Array, residual: Array, block_length: int) -> tuple[Array, Array]:
    """Return Σ(x − mean(x))² and Σe² per block, including a final partial block.

    The mean is that of the whole signal.
    """
    check_not_constant(samples)
    chunk_length = block_length * max(1, _CHUNK_LENGTH // block_length)

    def iter_energies(values: Array, offset: float) -> Iterator[Array]:
        for start in range(0, len(values), chunk_length):
            chunk = np.subtract(values[start : start + chunk_length], offset, dtype=np.float64)
            complete, remainder = np.split(chunk, [len(chunk) // block_length * block_length])
            blocks = complete.reshape(-1, block_length)
            # einsum avoids BLAS, whose rounding depends on its thread count.
            yield np.einsum("ij,ij->i", blocks, blocks)
        if len(remainder):
            yield np.sum(remainder**2, keepdims=True)

    signal_energies = np.concatenate([*iter_energies(samples, samples.mean())])
    error_energies = np.concatenate([*iter_energies(residual, 0)])
    return signal_energies, error_energies
