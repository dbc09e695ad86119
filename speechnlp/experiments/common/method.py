"""The sentences of method that several experiments share."""

import re
from collections.abc import Iterable, Sequence

from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.split import HISTORY_SECONDS
from speechnlp.predictors.adapter import is_built_in
from speechnlp.predictors.registry import format_predictor
from speechnlp.report.sentences import listing
from speechnlp.util.version import __version__

PREDICTING = "A predictor guesses each sample of speech from the samples before it."
GAIN = "Its gain says how much weaker its error is than the speech, in decibels (dB)."
_MODES = {
    "in-sample": "In-sample, a model is scored on the frames that it is fitted to.",
    "held-out": (
        "Held out, a model is fitted to the first 70 % of the speech, and scored on the rest."
    ),
    "causal": (
        "In causal mode, each sample is predicted by a model that has seen only earlier ones."
    ),
}
_SAVED = (
    "A saved or pretrained model is not fitted again. It counts as in-sample on audio that it"
    " recognises from its training, as held-out or causal if its user says that the audio is new,"
    " and else as pretrained."
)


def of_predictors(candidates: Sequence[LabelledPredictor]) -> str:
    """Name every option that differs from its default."""
    names = [*map(_in_full, candidates)]
    opening = "The predictors are" if len(names) > 1 else "The predictor is"
    return f"{opening} {listing(names)}, with the defaults of speechnlp {__version__} otherwise."


def of_gains(candidates: Sequence[LabelledPredictor], modes: Iterable[str]) -> list[str]:
    """Say who was fitted and scored how."""
    fitted = [each for each in candidates if not each.frozen]
    used = ["causal" if mode == "pretrained" else mode for mode in modes]
    said = [of_predictors(candidates), *(_MODES[mode] for mode in used)]
    if used != ["causal"] and any(each.is_adaptive for each in fitted):
        said.append(
            "A predictor that learns at every sample is causal in every mode, and first reads up to"
            f" {HISTORY_SECONDS} s of earlier speech."
        )
    gain = (
        "The gain is the variance of the scored samples over the power of their prediction error."
    )
    return [*said, *[_SAVED] * (len(fitted) < len(candidates)), gain]


def how_they_start(candidates: Sequence[LabelledPredictor]) -> str:
    """Say which predictors of a coder keep their training."""
    trained = [each.label for each in candidates if each.frozen]
    if not trained:
        return "All start cold."
    return f"The training of {listing(trained)} is kept, and any other predictor starts cold."


def refitted(candidates: Sequence[LabelledPredictor]) -> list[str]:
    """Name the user's own classes that are fitted afresh, since we cannot see any training."""
    own = [e.label for e in candidates if not (e.frozen or is_built_in(e.predictor))]
    said = f"The run fitted {listing(own)} afresh. Declare pretrained = True to keep a model's fit."
    return [said] * bool(own)


def analysed_part(start: float | None, end: float | None, default: str) -> str:
    """Name the part of a recording that was asked for."""
    if start is None and end is None:
        return default
    return f"the part from {start or 0:g} s to " + ("the end" if end is None else f"{end:g} s")


def _in_full(candidate: LabelledPredictor) -> str:
    if not is_built_in(candidate.predictor):
        return candidate.label
    full = re.sub(
        r"\d\.\d{9,}", lambda m: f"{float(m[0]):.4g}", format_predictor(candidate.predictor)
    )
    return full if full.startswith(candidate.label) else f"{candidate.label} ({full})"
