"""Black-box tests that a user's predictor is causal, and depends only on its declared context."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np

from speechnlp.predictors.adapter import get_optional_method, get_traits, is_built_in
from speechnlp.predictors.protocol import Predictor
from speechnlp.predictors.registry import format_predictor
from speechnlp.predictors.streams import UserStreamAdapter
from speechnlp.util.checks import Array, InputError, as_signal

EXTRA_TEST_SAMPLES = 1024  # beyond two contexts: a pitch period at 48 kHz
COMPARED_SAMPLE_COUNT = 16  # at the end of the test signal
# Both tolerances are relative to the signal's level.
CAUSALITY_TOLERANCE = 1e-5  # above the rounding error of single precision
CONTEXT_TOLERANCE = 1e-3  # a state that has decayed by 60 dB changes no gain


def predict_checked(model: Predictor, samples: Array) -> Array:
    """Return `model.predict(samples)` as float64, and check its shape. It may modify `samples`."""
    return _call_checked(model.predict, samples, model, "{}.predict")


def _call_checked(
    predict: Callable[[Array], Array], samples: Array, model: Predictor, name_template: str
) -> Array:
    """Call `predict`, and check its result's shape. Naming `model` is slow, so only errors do."""
    prediction = np.asarray(predict(samples), dtype=np.float64)
    if prediction.shape != samples.shape:
        name = name_template.format(format_predictor(model))
        raise InputError(f"{name} returned shape {prediction.shape}, not {samples.shape}")
    return prediction


def validate_predictor(model: Predictor, reference: Array) -> None:
    """Raise `InputError` if a user's fitted predictor is not causal, or depends on the chunk sizes.

    The test signal is low-pass noise with the mean and standard deviation of `reference`. The
    tolerances include the model's run-to-run variation.
    """
    if is_built_in(model):
        return
    name, traits, scale = format_predictor(model), get_traits(model), reference.std()
    has_stream = traits.adaptive and get_optional_method(model, "stream") is not None
    predict = partial(_predict_with_copy, model, has_stream)
    length = 2 * model.context + EXTRA_TEST_SAMPLES
    noise = np.convolve(np.random.default_rng(0).normal(size=length), np.full(4, 0.5), "same")
    signal = reference.mean() + scale * noise
    expected = as_signal(predict(signal), f"the prediction of {name}")
    level = scale + np.abs(expected).max()
    variation = 3 * np.abs(predict(signal) - expected).max()
    if traits.pretrained and variation > CAUSALITY_TOLERANCE * level:
        raise InputError(
            f"{name} is not deterministic: two predictions of the same samples differ; disable any"
            " dropout, as PyTorch's eval() does"
        )
    for t in (length - 101, length - 100, length - 1):
        perturbed = signal + 3 * scale * (np.arange(length) >= t)
        change = np.abs(predict(perturbed) - expected)[: t + 1].max()
        if change > CAUSALITY_TOLERANCE * level + variation:
            raise InputError(
                f"{name} is not causal: its prediction of a sample changes with that "
                "sample or a later one, but output t may depend only on samples[:t]"
            )
    tolerance = CONTEXT_TOLERANCE * level + variation
    if not traits.adaptive:
        _check_context(model, signal, expected, tolerance)
    elif has_stream:
        _check_stream(model, signal, expected, tolerance)


def _predict_with_copy(model: Predictor, use_stream: bool, samples: Array) -> Array:
    """Predict `samples` in one call, without changing `model` or `samples`."""
    if not use_stream:
        return predict_checked(deepcopy(model), samples.copy())
    model_stream = deepcopy(model).stream()  # type: ignore[attr-defined]
    return _call_checked(model_stream.predict, samples.copy(), model, "the stream of {}")


def _check_context(model: Predictor, signal: Array, expected: Array, tolerance: float) -> None:
    """Require that the last `expected` predictions follow from `model.context` samples alone."""
    model, context = deepcopy(model), model.context
    for t in range(len(signal) - COMPARED_SAMPLE_COUNT, len(signal)):
        prediction = predict_checked(model, signal[t - context : t + 1].copy())[-1]
        if abs(prediction - expected[t]) > tolerance:
            raise InputError(
                f"{format_predictor(model)} reads more than its context of {context}: given only"
                " those samples, as in a codec, it predicts differently. Increase context, or make"
                " it a stream: declare adaptive = True, and add stream(), which returns an object"
                " whose predict(chunk) keeps its state between chunks. If it is already trained,"
                " declare pretrained = True too"
            )


def _check_stream(model: Predictor, signal: Array, expected: Array, tolerance: float) -> None:
    """Require that `peek` and one-sample chunks reproduce the last `expected` predictions."""
    model_stream = UserStreamAdapter(deepcopy(model).stream(), None)  # type: ignore[attr-defined]
    start = len(signal) - COMPARED_SAMPLE_COUNT
    model_stream.update(signal[:start])
    for t in range(start, len(signal)):
        peeked = model_stream.peek()
        (predicted,) = model_stream.predict(signal[t : t + 1])
        if max(abs(predicted - expected[t]), abs(peeked - expected[t])) > tolerance:
            raise InputError(
                f"the stream of {format_predictor(model)} predicts differently sample by sample"
                " than in one chunk: predict(chunk) must keep its state, in attributes that"
                " copy.deepcopy copies, and any peek() must return its next prediction and change"
                " nothing"
            )
