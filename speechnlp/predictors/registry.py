"""Constructing predictors from specifications such as "lpc:order=16", and naming them."""

import ast
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from importlib import import_module
from inspect import signature
from typing import Any

from speechnlp.predictors.adapter import is_built_in
from speechnlp.predictors.base import BasePredictor
from speechnlp.predictors.embedding import RegressorPredictor
from speechnlp.predictors.protocol import REQUIRED_MEMBERS, Predictor, PredictorLike, Regressor
from speechnlp.util.checks import InputError, check_choice

# Import paths, so that a predictor's module is loaded only when it is used.
PREDICTORS = {
    "lpc": "speechnlp.predictors.linear.LPCPredictor",
    "lowd": "speechnlp.predictors.networks.LowDPredictor",
    "dynamic": "speechnlp.predictors.networks.DynamicPredictor",
    "rls": "speechnlp.predictors.adaptive.RLSPredictor",
    "online": "speechnlp.predictors.adaptive.OnlinePredictor",
}
_NAMED_LITERALS = {"true": True, "false": False, "none": None}


def make_predictor(name: str | type | Regressor, **options: Any) -> Predictor:
    """Construct a predictor from its name, its class or a scikit-learn regressor.

    Parameters
    ----------
    name : str, class or scikit-learn regressor
        "lpc", "lowd", "dynamic", "rls" or "online", or "module.Class" for an importable predictor
        or regressor. Options may follow a colon, as in "lpc:order=16,method=burg".
    **options
        Constructor keywords, which take precedence over those in `name`. A regressor also takes
        the `order`, `lag` and `normalisation` of `RegressorPredictor`.

    Returns
    -------
    Predictor
        An unfitted predictor.

    Raises
    ------
    InputError
        If the name or an option is unknown, an option's value is invalid, or the class cannot be
        imported or lacks a member of `Predictor`.

    Examples
    --------
    >>> sn.make_predictor("lpc:order=16", method="burg")
    LPCPredictor(order=16, method='burg')
    """
    if isinstance(name, str):
        name, spec_options = parse_spec(name)
        options = spec_options | options
    elif not isinstance(name, type) and not _is_regressor(name):
        raise InputError(
            f"name must be a string, a class or a scikit-learn regressor, not {name!r}"
        )
    source = _import_class(name) if isinstance(name, str) else name
    parameters = signature(source).parameters.values() if isinstance(source, type) else ()
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for option in options:
            check_choice(f"{name} option", option, _get_keywords(source))
    if isinstance(source, type) and not _is_regressor(source):
        return as_predictor(_create_instance(source, options))
    if getattr(source, "pretrained", False):
        raise InputError(
            "a regressor cannot have pretrained=True, since its input normalisation must be fitted"
            " with it; fit sn.RegressorPredictor(regressor), and set pretrained = True on that"
        )
    front_end_keywords = options.keys() & RegressorPredictor.get_keywords()
    front_end_options = {keyword: options.pop(keyword) for keyword in front_end_keywords}
    regressor = _create_instance(source, options) if isinstance(source, type) else source
    return RegressorPredictor(regressor, **front_end_options)


def as_predictor(predictor: PredictorLike) -> Predictor:
    """Return a `Predictor` instance unchanged, or construct one from a string or a regressor."""
    if isinstance(predictor, type):
        raise InputError(f"predictor must be an instance, not the class {predictor.__name__}")
    if isinstance(predictor, str) or _is_regressor(predictor):
        return make_predictor(predictor)  # type: ignore[arg-type]
    if missing := _list_missing_members(predictor):
        raise InputError(
            f"{type(predictor).__name__} does not implement Predictor: it lacks"
            f" {', '.join(missing)}"
        )
    return predictor  # type: ignore[return-value]


def apply_default_options(
    predictor: PredictorLike | type, defaults: Mapping[str, object]
) -> Predictor:
    """Return the predictor with those of `defaults` that it accepts.

    Options in a string take precedence. An instance is constructed again if any default applies.
    """
    if isinstance(predictor, str | type):
        name, spec_options = (
            parse_spec(predictor) if isinstance(predictor, str) else (predictor, {})
        )
        if name in PREDICTORS:  # a network's options depend on its trainer
            accepted = list(make_predictor(predictor).options)  # type: ignore[attr-defined]
        else:
            accepted = _get_keywords(_import_class(name) if isinstance(name, str) else name)
        applicable = sorted((defaults.keys() & accepted) - spec_options.keys())
        return make_predictor(predictor, **{option: defaults[option] for option in applicable})
    model = as_predictor(predictor)
    keywords = _get_keywords(type(model))
    changes = {option: value for option, value in defaults.items() if option in keywords}
    if isinstance(model, BasePredictor):
        changes = {option: value for option, value in changes.items() if option in model.options}
        return model.with_options(**changes) if changes else model
    if not changes:
        return model
    unchanged = [keyword for keyword in keywords if keyword not in changes]
    if missing := [keyword for keyword in unchanged if not hasattr(model, keyword)]:
        raise InputError(
            f"{format_predictor(model)} does not store its keyword {missing[0]} as an attribute, so"
            f" it cannot be constructed with another {next(iter(changes))}; pass its class, or its"
            " name with options"
        )
    return _create_instance(type(model), {key: getattr(model, key) for key in unchanged} | changes)


def has_order_option(model: Predictor) -> bool:
    """Tell whether the constructor of `model` has the keyword `order`."""
    return "order" in _get_keywords(type(model))


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split "NAME:option=value,…" into the name and the options.

    A value is true, false, none, a number, a Python literal such as a tuple, or else a string.
    """
    name, _, option_text = spec.partition(":")
    options = {}
    for item in filter(None, re.split(r",(?![^(\[]*[)\]])", option_text)):  # not within brackets
        option, separator, value = (part.strip() for part in item.partition("="))
        if not separator:
            raise InputError(f"{spec}: each option must have the form option=value, not {item!r}")
        options[option.replace("-", "_")] = _parse_value(value)
    return name.strip(), options


def _parse_value(text: str) -> object:
    if text.lower() in _NAMED_LITERALS:
        return _NAMED_LITERALS[text.lower()]
    for parse in (int, float, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return parse(text)
    return text


def get_registered_name(model: object) -> str | None:
    """Return the key of the class of `model` in `PREDICTORS`; None for subclasses and others."""
    class_path = f"{type(model).__module__}.{type(model).__qualname__}"
    return next((name for name, path in PREDICTORS.items() if path == class_path), None)


def get_trainer_name(model: Predictor) -> str | None:
    """Return the `trainer` option of an RBF network, or None for any other predictor."""
    return getattr(model, "trainer", None) if isinstance(model, BasePredictor) else None


def format_predictor(model: object) -> str:
    """Return a built-in predictor's specification without default options, or else a class name."""
    name = get_registered_name(model)
    if name is None or not isinstance(model, BasePredictor):
        return get_defining_class(model).__name__
    options = ",".join(
        f"{option}={str(value).lower().replace(' ', '')}"
        for option, value in model.get_changed_options().items()
    )
    return f"{name}:{options}" if options else name


def get_base_name(model: Predictor) -> str:
    """Return `format_predictor(model)` without the options."""
    return get_registered_name(model) or get_defining_class(model).__name__


def get_settings_key(model: Predictor) -> Hashable:
    """Return a key that is equal for two predictors only if they give equal predictions."""
    is_defined_by_options = (
        isinstance(model, BasePredictor)
        and is_built_in(model)
        and not isinstance(model, RegressorPredictor)
        and not model.is_fitted
    )
    return repr(model) if is_defined_by_options else id(model)


def get_defining_class(model: object) -> type:
    """Return the class of `model`, or of the regressor that a `RegressorPredictor` wraps."""
    return type(model.regressor if isinstance(model, RegressorPredictor) else model)


def _list_missing_members(candidate: object) -> list[str]:
    return [member for member in REQUIRED_MEMBERS if member not in dir(candidate)]


def _is_regressor(candidate: object) -> bool:
    """Tell whether a class or an instance is a scikit-learn regressor and not a `Predictor`.

    A predictor may have `get_params` too, and may set `context` only in its constructor.
    """
    if not all(hasattr(candidate, name) for name in ("get_params", "fit", "predict")):
        return False
    with suppress(TypeError):  # cheap: an estimator's constructor only stores its options
        candidate = candidate() if isinstance(candidate, type) else candidate
    return bool(_list_missing_members(candidate)) and not hasattr(candidate, "iterate")


def _get_keywords(source: type | Regressor) -> list[str]:
    """Return the options that `make_predictor` accepts for a class or a regressor instance."""
    front_end_keywords = RegressorPredictor.get_keywords()[1:] if _is_regressor(source) else []
    if not isinstance(source, type):
        return front_end_keywords
    if issubclass(source, BasePredictor):
        return source.get_keywords()
    parameters = signature(source).parameters.values()
    keywords = [p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return keywords + front_end_keywords


def _create_instance(cls: type, options: Mapping[str, object]) -> Any:
    """Return `cls(**options)`; raise `InputError` if the options do not match its signature."""
    try:
        signature(cls).bind(**options)
    except TypeError as error:
        raise InputError(f"{cls.__name__}: {error}") from None
    return cls(**options)


def _import_class(name: str) -> type:
    """Return the class for a key of `PREDICTORS`, or for "module.Class"."""
    path = name if "." in name else PREDICTORS[check_choice("predictor", name, PREDICTORS)]
    module_name, _, class_name = path.rpartition(".")
    try:
        cls = getattr(import_module(module_name), class_name)
    except Exception as error:  # a user's module can raise anything
        raise InputError(f"cannot import {name}: {type(error).__name__}: {error}") from None
    if not (isinstance(cls, type) and hasattr(cls, "fit") and hasattr(cls, "predict")):
        raise InputError(f"{name} is not a class with the methods fit and predict")
    return cls
