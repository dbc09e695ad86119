"""Predictors with their display labels and, if they are frozen, their training provenance."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from speechnlp.evaluation.effective_rate import needs_input_rate
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.base import BasePredictor
from speechnlp.predictors.causal import to_causal_form
from speechnlp.predictors.fitted_state import is_fitted, mark_unfitted
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import apply_default_options, format_predictor, get_base_name
from speechnlp.storage.models import Provenance, read_model
from speechnlp.util.checks import Array, InputError, prefix_errors
from speechnlp.util.files import PathLike

type PredictorCollection = (
    Sequence[PredictorLike | type | LabelledPredictor] | Mapping[str, PredictorLike | type]
)


@dataclass(frozen=True, eq=False)
class LabelledPredictor:
    """A predictor and its label. With a `provenance` it is frozen: evaluated without fitting."""

    label: str
    predictor: Predictor
    provenance: Provenance | None = None
    spec: str | type | None = None  # the specification string or class that it was built from
    default_options: Mapping[str, Any] | None = None  # accumulated by `with_default_options`
    is_matched_baseline: bool = False  # of another predictor

    @property
    def order(self) -> int | None:
        return get_traits(self.predictor).order

    @property
    def is_linear(self) -> bool:
        return get_traits(self.predictor).linear

    @property
    def is_adaptive(self) -> bool:
        return get_traits(self.predictor).adaptive

    @property
    def frozen(self) -> bool:
        return self.provenance is not None

    @property
    def rate(self) -> int | None:
        """The sample rate in hertz that a frozen predictor requires, if it declares one."""
        return get_traits(self.predictor).rate_ if self.frozen else None

    def as_unseen(self) -> LabelledPredictor:
        """Return a copy whose provenance, if any, declares the evaluated speech as held out."""
        return replace(self, provenance=self.provenance and replace(self.provenance, unseen=True))

    def with_default_options(self, **options: Any) -> LabelledPredictor:
        """Return a copy with those `options` that the predictor accepts and `spec` does not set.

        Values of None are ignored, and a frozen predictor is returned unchanged.
        """
        if self.frozen:
            return self
        new_options = {name: value for name, value in options.items() if value is not None}
        default_options = dict(self.default_options or {}) | new_options
        with prefix_errors(self.label):
            predictor = apply_default_options(self.spec or self.predictor, default_options)
        return replace(self, predictor=predictor, default_options=default_options)


def label_predictors(
    predictors: PredictorCollection, *, frozen: bool = False
) -> list[LabelledPredictor]:
    """Convert one predictor, a list of them or `{label: predictor}` to labelled predictors.

    Pretrained predictors are frozen. With `frozen`, so is every instance that may be fitted.
    """
    collection = predictors if isinstance(predictors, list | tuple | Mapping) else [predictors]
    items: Iterable[tuple[str | None, Any]] = (
        collection.items()
        if isinstance(collection, Mapping)
        else [(None, item) for item in collection]
    )
    if not items:
        raise InputError(f"predictors must contain at least one predictor; got {predictors!r}")
    labelled_predictors: list[LabelledPredictor] = []
    for label, item in items:
        if isinstance(item, LabelledPredictor):
            labelled_predictors.append(item)
            continue
        spec = item if isinstance(item, str | type) else None
        predictor = apply_default_options(item, {})
        label = label or (item if isinstance(item, str) else format_predictor(predictor))
        may_be_fitted = not isinstance(predictor, BasePredictor) or predictor.is_fitted
        is_frozen = get_traits(predictor).pretrained or (frozen and may_be_fitted and spec is None)
        provenance = Provenance() if is_frozen else None
        labelled_predictors.append(LabelledPredictor(label, predictor, provenance, spec))
    return _make_labels_unique(labelled_predictors)


def freeze_fitted(predictors: PredictorCollection) -> list[LabelledPredictor]:
    """Label `predictors` for causal streaming, and freeze those that are already fitted."""
    labelled_predictors = []
    for labelled in label_predictors(predictors):
        if labelled.spec:
            mark_unfitted(labelled.predictor, labelled.spec)
        if is_fitted(labelled.predictor):
            labelled = replace(labelled, provenance=labelled.provenance or Provenance())
        labelled_predictors.append(labelled)
    require_causal_forms(labelled_predictors)
    return labelled_predictors


def is_rate_fixed(predictors: Iterable[LabelledPredictor]) -> bool:
    """Return whether any predictor is evaluated without fitting, which rules out resampling."""
    return any(labelled.frozen or needs_input_rate(labelled.predictor) for labelled in predictors)


def require_causal_forms(predictors: Iterable[LabelledPredictor]) -> None:
    """Raise `InputError` early if a predictor has an option that causal mode does not support."""
    for labelled in predictors:
        if not labelled.frozen:
            with prefix_errors(labelled.label):
                to_causal_form(labelled.predictor)


def load_labelled_predictor(path: PathLike) -> LabelledPredictor:
    """Load a saved model as a frozen predictor with the label "saved NAME"."""
    predictor, provenance = read_model(path)
    return LabelledPredictor(f"saved {get_base_name(predictor)}", predictor, provenance)


def mark_training_overlap(
    predictors: Sequence[LabelledPredictor], samples: Array, rate: int
) -> list[LabelledPredictor]:
    """Return `predictors`, with each provenance recording whether `samples` is training data."""
    return [
        replace(labelled, provenance=labelled.provenance.match_recording(samples, rate))
        if labelled.provenance
        else labelled
        for labelled in predictors
    ]


def expand_orders(
    predictors: Sequence[LabelledPredictor], orders: Sequence[int]
) -> list[LabelledPredictor]:
    """Return every predictor at every order. A predictor with a fixed order appears once."""
    variants = (
        labelled.with_default_options(order=order) for labelled in predictors for order in orders
    )
    unique_variants = {(variant.label, variant.order): variant for variant in variants}
    return list(unique_variants.values()) or list(predictors)


def _make_labels_unique(predictors: list[LabelledPredictor]) -> list[LabelledPredictor]:
    """Number the predictors with equal label and order, so that rows and file names differ."""
    keys = [(labelled.label, labelled.order) for labelled in predictors]
    return [
        replace(labelled, label=f"{labelled.label} {keys[: i + 1].count(keys[i])}")
        if keys.count(keys[i]) > 1
        else labelled
        for i, labelled in enumerate(predictors)
    ]
