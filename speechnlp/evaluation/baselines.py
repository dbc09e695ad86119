"""Selection of the linear predictors that a predictor is compared with.

The primary baseline defines the gain improvement `margin_db`. Reference baselines are reported
for context. A matched baseline shares a nonlinear predictor's size, framing or sample weighting,
and so isolates the contribution of its nonlinear units. docs/modes.md tabulates the choices.
"""

from collections.abc import Sequence
from dataclasses import replace

from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.split import EvaluationSplit
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.adaptive import OnlinePredictor
from speechnlp.predictors.base import BasePredictor
from speechnlp.predictors.causal import to_causal_form
from speechnlp.predictors.linear import LPCPredictor
from speechnlp.predictors.networks import NetworkPredictor
from speechnlp.predictors.protocol import Predictor
from speechnlp.predictors.registry import format_predictor, make_predictor
from speechnlp.util.checks import MAX_ORDER, prefix_errors

COVARIANCE_LPC_SPEC = "lpc:method=covariance"
PITCH_LPC_SPEC = "lpc:pitch=true"
MATCHED_BASELINE_PREFIX = "linear fit beside "  # followed by the label of the nonlinear predictor
TRAINED_LPC_LABEL = "lpc trained on the same audio"


def select_primary_baseline(
    labelled: LabelledPredictor, mode: str, requested: Sequence[LabelledPredictor]
) -> LabelledPredictor:
    """Return the linear predictor that the gain improvement of `labelled` is measured against.

    A frozen network uses the LPC model that was trained with it. Otherwise the `requested`
    predictors that are causal, adaptive or frozen all use `rls` if any of them is nonlinear.
    The remaining cases use LPC of the same order.
    """
    model = labelled.predictor
    trained_lpc = getattr(model, "baseline_", None) if isinstance(model, BasePredictor) else None
    if labelled.frozen and trained_lpc:
        frozen_count = sum(other.frozen for other in requested)
        suffix = f" as {labelled.label}" if frozen_count > 1 else ""
        return replace(labelled, label=TRAINED_LPC_LABEL + suffix, predictor=trained_lpc)
    rls_group = [
        other for other in requested if mode == "causal" or other.is_adaptive or other.frozen
    ]
    if labelled not in rls_group or all(other.is_linear for other in rls_group):
        return _make_same_order_lpc(COVARIANCE_LPC_SPEC if mode == "held-out" else "lpc", labelled)
    return make_rls_baseline(requested)


def make_rls_baseline(requested: Sequence[LabelledPredictor]) -> LabelledPredictor:
    """Return the default `rls`. Its label states its order if `requested` has another order."""
    rls = _make_default_rls()
    orders = {labelled.order for labelled in requested if labelled.label == rls.label}
    return replace(rls, label=f"rls:order={rls.order}") if orders - {rls.order} else rls


def select_reference_baselines(labelled: LabelledPredictor, mode: str) -> list[LabelledPredictor]:
    """Return `rls` for a frozen predictor, or LPC with a pitch predictor for a nonlinear one."""
    if labelled.frozen:
        return [_make_default_rls()]
    if labelled.is_linear or mode == "in-sample":
        return []
    spec = PITCH_LPC_SPEC if mode == "causal" else f"{COVARIANCE_LPC_SPEC},pitch=true"
    return [_make_same_order_lpc(spec, labelled)]


def make_matched_baseline(
    labelled: LabelledPredictor, split: EvaluationSplit, n_parameters: int | None = None
) -> LabelledPredictor | None:
    """Return the matched linear baseline of a nonlinear predictor, or None if it has none.

    In-sample, it is covariance LPC on the same frames with `n_parameters` coefficients. Otherwise
    it is a network's linear ablation, which keeps the sample weighting, or failing that, in causal
    mode, covariance LPC with the same frames and context length.
    """
    if labelled.is_linear or labelled.frozen:
        return None
    model = labelled.predictor
    label = MATCHED_BASELINE_PREFIX + labelled.label
    with prefix_errors(labelled.label):
        model = to_causal_form(model) if split.mode == "causal" else model
    traits = get_traits(model)
    is_in_sample = split.mode == "in-sample" and not traits.adaptive
    network = model if isinstance(model, NetworkPredictor) else None
    if network and not is_in_sample and (linear_ablation := network.linear_part()):
        return LabelledPredictor(label, linear_ablation, is_matched_baseline=True)
    if split.mode == "held-out" or traits.adaptive:
        return None
    frame_length = round(traits.frame_seconds * split.rate)
    max_order = min(frame_length, split.scored.stop - split.scored.start) - 1
    matched_order = n_parameters if is_in_sample and n_parameters else model.context
    lpc = LPCPredictor(
        order=max(1, min(matched_order, max_order, MAX_ORDER)),
        method="covariance",
        frame_seconds=traits.frame_seconds,
        hop_seconds=traits.hop_seconds,
    )
    return LabelledPredictor(label, lpc, is_matched_baseline=True)


def make_online_pitch_baseline(labelled: LabelledPredictor) -> LabelledPredictor | None:
    """Return the strongest linear predictor: `online` with pitch predictors instead of RBF units.

    Return None if `labelled` is itself linear.
    """
    model = labelled.predictor
    online = model if isinstance(model, OnlinePredictor) else OnlinePredictor()
    if labelled.is_linear or online.stages in ("short-term", "pitch"):
        return None
    linear_ablation = OnlinePredictor(effort=online.effort, stages="pitch")
    return LabelledPredictor(
        format_predictor(linear_ablation), linear_ablation, is_matched_baseline=True
    )


def is_linear_only(model: Predictor, n_parameters: int | None) -> bool | None:
    """Return whether a network of `n_parameters` has only its linear term, and no RBF units.

    Return None unless `model` is a network with a linear term.
    """
    if not (isinstance(model, NetworkPredictor) and model.options.get("linear_term")):
        return None
    return (n_parameters or 0) <= model.order + 1


def make_long_context_baseline(context: int) -> LabelledPredictor:
    """Return covariance LPC of order `context`, as a long context alone aids multi-step gain."""
    spec = f"{COVARIANCE_LPC_SPEC},order={max(1, min(context, MAX_ORDER))}"
    return LabelledPredictor(spec, make_predictor(spec))


def _make_default_rls() -> LabelledPredictor:
    return LabelledPredictor("rls", make_predictor("rls"))


def _make_same_order_lpc(spec: str, labelled: LabelledPredictor) -> LabelledPredictor:
    """Return the LPC predictor `spec` at the order of `labelled`, or at its default order."""
    order = labelled.order or LPCPredictor().order
    return LabelledPredictor(spec, make_predictor(spec, order=order))
