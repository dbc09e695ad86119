"""Downsampling of band-limited input to its effective rate.

An oversampled signal is trivially predictable, which inflates every prediction gain. The effective
rate is the lowest standard sample rate whose band contains the signal.
"""

import warnings
from pathlib import Path

from numpy.typing import ArrayLike

from speechnlp.audio.bandwidth import estimate_effective_rate
from speechnlp.audio.resampling import resample_nonsilent
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.linear import FixedLinearPredictor
from speechnlp.predictors.protocol import Predictor
from speechnlp.util.checks import Array, InputError, as_signal, check_flag, check_rate

_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


def needs_input_rate(model: Predictor) -> bool:
    """Return whether `model` is never fitted, so that its coefficients hold at one rate only."""
    return get_traits(model).pretrained or isinstance(model, FixedLinearPredictor)


def to_effective_rate(
    samples: ArrayLike, rate: int, keep_rate: bool, is_rate_fixed: bool
) -> tuple[Array, int]:
    """Return `(signal, rate)`, validated, and downsampled with a warning if it is band-limited.

    With `keep_rate`, the signal is never resampled. Otherwise, if `is_rate_fixed` because a fitted
    predictor requires `rate`, band-limited input raises `InputError`.
    """
    signal, rate = as_signal(samples), check_rate(rate)
    if check_flag("keep_rate", keep_rate):
        return signal, rate
    if (effective_rate := estimate_effective_rate(signal, rate)) == rate:
        return signal, rate
    cause = f"the samples at {rate} Hz have only the bandwidth of {effective_rate} Hz audio"
    if is_rate_fixed:
        raise InputError(
            f"{cause}, which would inflate the gain of a fitted predictor; resample them"
            f" to {effective_rate} Hz for a model of that rate, or pass keep_rate=True"
        )
    warnings.warn(
        f"{cause}, so they are analysed at {effective_rate} Hz; keep_rate=True keeps {rate} Hz",
        skip_file_prefixes=(_PACKAGE_DIRECTORY,),
        stacklevel=2,
    )
    return resample_nonsilent(signal, rate, effective_rate), effective_rate
