"""Recursive multi-step prediction, which feeds each prediction back as the next input."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.evaluation.effective_rate import needs_input_rate, to_effective_rate
from speechnlp.evaluation.modes import fit_on_training
from speechnlp.evaluation.split import EvaluationSplit, check_longer_than_context
from speechnlp.frontend.framing import slice_with_padding
from speechnlp.predictors import causal
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import as_predictor
from speechnlp.predictors.validation import validate_predictor
from speechnlp.util.checks import (
    MAX_CONTEXT,
    Array,
    InputError,
    as_signal,
    check_integer,
    check_not_constant,
)
from speechnlp.util.decibels import MAX_GAIN_DB, ratio_to_db

MAX_SCORED_SAMPLES = 2000  # every scored sample costs one free run


def predict_ahead(predictor: Predictor, samples: ArrayLike, steps: int) -> Array:
    """Predict every sample from `steps` samples earlier, by recursive one-step prediction.

    Parameters
    ----------
    predictor : Predictor
        A fitted predictor.
    samples : array_like, shape (n,)
        The signal, at the rate that `predictor` was fitted at. It is zero before its start.
    steps : int
        The prediction horizon in samples, from 1 to 8192.

    Returns
    -------
    ndarray, shape (n,)
        Element t is the prediction of `samples[t]` from the samples up to `samples[t − steps]`.

    Raises
    ------
    InputError
        If `samples` or `steps` is invalid, or if `predictor` is not fitted or not causal.

    Examples
    --------
    >>> sn.predict_ahead(sn.FixedLinearPredictor([1, -0.5]), [8.0, 0.0, 0.0, 0.0], 2)
    array([0., 0., 2., 0.])
    """
    signal = as_signal(samples)
    check_integer("steps", steps, 1, MAX_CONTEXT)
    origins = range(1 - steps, len(signal) + 1 - steps)
    forecasts = _iter_forecasts(predictor, signal, origins, steps)
    return np.array([forecast[-1] for forecast in forecasts])


def gain_by_horizon(
    predictor: PredictorLike,
    samples: ArrayLike,
    rate: int,
    max_steps: int,
    *,
    start: float | None = None,
    end: float | None = None,
    keep_rate: bool = False,
) -> Array:
    """Measure the held-out gain of recursive prediction from 1 to `max_steps` samples ahead.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        A copy is fitted on the training segment. An adaptive predictor runs causally instead,
        and a pretrained or loaded one is not fitted.
    samples : array_like, shape (n,)
        The signal.
    rate : int
        The sample rate in hertz.
    max_steps : int
        The longest prediction horizon in samples at the analysis rate, from 1 to 8192.
    start, end : float, optional
        The bounds of the selection in seconds. The default is the whole signal.
    keep_rate : bool, default False
        Analyse band-limited input at `rate` instead of downsampling it. See `evaluate`.

    Returns
    -------
    ndarray, shape (max_steps,)
        Element k is the prediction gain in dB at a horizon of k + 1 samples. All horizons are
        scored on the test segment, up to its first 2000 samples. A horizon at which the recursion
        overflows has a gain of −200 dB.

    Raises
    ------
    InputError
        If an argument is invalid, the selection is constant or too short, `max_steps` exceeds the
        samples before the test segment, or a pretrained predictor does not match the signal's
        rate or bandwidth.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    >>> gains = sn.gain_by_horizon("lpc", samples, rate, 8, start=0.1, end=0.2)
    >>> bool(gains[0] > gains[-1])
    True
    """
    check_integer("max_steps", max_steps, 1, MAX_CONTEXT)
    model = deepcopy(as_predictor(predictor))
    signal, rate = to_effective_rate(samples, rate, keep_rate, needs_input_rate(model))
    split = EvaluationSplit.from_signal(signal, rate, "held-out", start, end).without_silence
    check_longer_than_context(split.selection, model)
    offset = max(split.get_history_start(), split.valid_slice.start)
    signal = split.signal[offset:]
    test_slice = slice(split.scored.start - offset, split.scored.stop - offset)
    if max_steps > test_slice.start:
        raise InputError(
            f"max_steps must be at most {test_slice.start}, the number of samples before the test"
            f" segment; got {max_steps}"
        )
    targets = signal[test_slice][:MAX_SCORED_SAMPLES]
    check_not_constant(targets)
    if get_traits(model).pretrained:
        causal.require_rate(model, split.rate)
    elif get_traits(model).adaptive:
        causal.start_unfitted_stream(model, split.rate, 0)  # initialises `model` for this rate
    else:
        fit_on_training(model, split)
    error_energies, step_indices = np.zeros(max_steps), np.arange(max_steps)
    origins = range(test_slice.start + 1 - max_steps, test_slice.start + len(targets))
    forecasts = _iter_forecasts(model, signal, origins, max_steps)
    with np.errstate(over="ignore", invalid="ignore"):
        for origin, forecast in zip(origins, forecasts, strict=True):
            target_indices = origin - test_slice.start + step_indices
            is_scored = (target_indices >= 0) & (target_indices < len(targets))
            errors = targets[target_indices[is_scored]] - forecast[is_scored]
            error_energies[is_scored] += errors**2
    gains = ratio_to_db(targets.var() * len(targets), error_energies)
    return np.nan_to_num(gains, nan=-MAX_GAIN_DB)


def _iter_forecasts(model: Predictor, signal: Array, origins: range, steps: int) -> Iterator[Array]:
    """Yield the free run of `steps` samples that continues `signal[:origin]`, for each origin."""
    is_adaptive = get_traits(model).adaptive
    consumed_count = 0
    validate_predictor(model, signal)
    stream = causal.start_fitted_stream(model) if is_adaptive else None
    for origin in origins:
        if stream and stream.is_incremental:  # avoids replaying the whole past for every origin
            stream.predict(signal[consumed_count : max(origin, 0)])
            consumed_count = max(origin, 0)
            yield deepcopy(stream).iterate(np.zeros(steps))
        else:
            context_start = origin - model.context
            seed_start = min(context_start, 0) if is_adaptive else context_start
            yield causal.run_free(model, slice_with_padding(signal, seed_start, origin), steps)
