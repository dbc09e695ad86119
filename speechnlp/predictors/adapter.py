"""Uniform access to the optional members of built-in predictors and of users' classes.

Other modules ask `get_traits` and `get_optional_method` what a predictor supports, and do not test
its class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from speechnlp.predictors.protocol import Predictor
from speechnlp.util.checks import MAX_ORDER

_DECLARABLE_TRAITS = (
    "order", "lead_in", "frame_seconds", "hop_seconds", "adaptive", "pretrained", "linear", "rate_",
)  # fmt: skip


@dataclass(frozen=True)
class Traits:
    """A predictor's optional attributes, with defaults for those that it does not declare."""

    thread_safe: bool  # derived: copies may run in parallel threads
    independent_frames: bool  # derived: no frame's fit depends on the previous frame's
    order: int | None  # of the LPC baseline; by default `model.context`, or None if adaptive
    lead_in: int  # the samples that `fit` gets before a frame; by default `model.context`
    frame_seconds: float = 0.1  # the length of the frame that each model is fitted on
    hop_seconds: float = 0.1  # the interval between fits
    adaptive: bool = False  # `predict` updates the model, or keeps other state between samples
    pretrained: bool = False  # it is never fitted
    linear: bool = False  # it is a linear predictor, so it gets no matched linear baseline
    rate_: int | None = None  # the sample rate of its fit, in hertz; other rates are rejected


def get_traits(model: Predictor) -> Traits:
    """Return the traits of `model`. An attribute that is None counts as undeclared.

    `model.context` is the number of past samples that a prediction depends on. As an order, it is
    clipped to [1, MAX_ORDER]. A pretrained model with `stream` is always adaptive.
    """
    declared = {
        name: value
        for name in _DECLARABLE_TRAITS
        if (value := getattr(model, name, None)) is not None
    }
    if declared.get("pretrained") and hasattr(model, "stream"):
        declared["adaptive"] = True
    default_order = None if declared.get("adaptive") else min(max(model.context, 1), MAX_ORDER)
    values: dict[str, Any] = {"order": default_order, "lead_in": model.context} | declared
    has_independent_frames = get_optional_method(model, "has_independent_frames")
    return Traits(
        thread_safe=is_built_in(model),
        independent_frames=bool(has_independent_frames and has_independent_frames()),
        **values,
    )


def get_optional_method(model: Predictor, name: str) -> Callable[..., Any] | None:
    """Return the bound method `name`, or None if `model` lacks it or must not use it.

    An optional method, such as `refit` or `stream`, stands in for `fit` and `predict`. An inherited
    one is therefore invalid for a subclass or an instance that overrides either of those.
    """
    owner = next((base for base in type(model).__mro__ if name in vars(base)), None)
    return getattr(model, name, None) if owner and inherits_fit_and_predict(model, owner) else None


def inherits_fit_and_predict(model: object, base: type) -> bool:
    """Tell whether `model` uses the `fit` and `predict` of its base class `base`, where defined."""
    return all(
        getattr(getattr(model, name), "__func__", None) is getattr(base, name)
        for name in ("fit", "predict")
        if hasattr(base, name)
    )


def is_built_in(model: object) -> bool:
    """Tell whether the class of `model` is this package's, and its `predict` is not replaced."""
    return type(model).__module__.startswith("speechnlp.") and "predict" not in vars(model)
