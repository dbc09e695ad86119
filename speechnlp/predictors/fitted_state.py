"""Whether a predictor has been fitted, which decides whether coding and repair keep its state."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy

import numpy as np

from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.base import BasePredictor
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import as_predictor, format_predictor, parse_spec
from speechnlp.util.checks import Array, InputError


def is_fitted(model: Predictor) -> bool:
    """Tell whether `model` declares a fit, or predicts where a new instance of its class cannot.

    Raise `InputError` if that cannot be determined and `model` does not declare `pretrained`.
    """
    traits = get_traits(model)
    if traits.pretrained or traits.rate_ is not None:
        return True
    if isinstance(model, BasePredictor):
        return model.is_fitted
    test_signal = 0.1 * np.sin(np.arange(2 * model.context + 16))
    if (prediction := _try_predict(deepcopy(model).predict, test_signal)) is None:
        return False
    try:
        new_instance = type(model)()
    except Exception:  # it needs arguments
        cause = "its class cannot be constructed without arguments"
    else:
        if (initial_prediction := _try_predict(new_instance.predict, test_signal)) is None:
            return True
        if np.array_equal(prediction, initial_prediction):
            return False
        cause = "a new instance of its class predicts differently"
    if getattr(model, "pretrained", None) is not None:
        return False
    raise InputError(
        f"cannot tell whether this {format_predictor(model)} instance is trained, since {cause};"
        " set pretrained = True on it to keep its weights, or pretrained = False to refit it"
    )


def mark_unfitted(model: Predictor, source: str | type) -> None:
    """Declare that `model`, newly constructed from `source`, is not pretrained.

    A non-numeric option could be the path of trained weights, so it prevents the declaration.
    """
    options = parse_spec(source)[1].values() if isinstance(source, str) else ()
    is_numeric = all(isinstance(value, int | float | None) for value in options)
    if is_numeric and getattr(model, "pretrained", None) is None:
        with suppress(AttributeError):  # an immutable class must declare it itself
            model.pretrained = False  # type: ignore[attr-defined]


def resolve_predictor(predictor: PredictorLike) -> Predictor:
    """Return `as_predictor(predictor)`, marked as unfitted if it was given by name."""
    model = as_predictor(predictor)
    if isinstance(predictor, str):
        mark_unfitted(model, predictor)
    return model


def _try_predict(predict: Callable[[Array], Array], samples: Array) -> Array | None:
    """Return the prediction, or None if it fails, is all zero or is not finite."""
    try:
        prediction = np.asarray(predict(samples.copy()))
        return prediction if prediction.any() and np.isfinite(prediction).all() else None
    except Exception:  # an unfitted class may fail in any way
        return None
