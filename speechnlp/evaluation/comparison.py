"""Evaluation of several predictors and their linear baselines on the same samples."""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.evaluation import baselines
from speechnlp.evaluation.labelled_predictor import LabelledPredictor, mark_training_overlap
from speechnlp.evaluation.modes import evaluate_frozen, evaluate_on_split
from speechnlp.evaluation.result import Evaluation
from speechnlp.evaluation.split import MODES, EvaluationSplit
from speechnlp.predictors.adapter import get_optional_method, get_traits
from speechnlp.predictors.linear import AllPolePredictor
from speechnlp.predictors.registry import get_settings_key
from speechnlp.util.checks import check_choice, prefix_errors
from speechnlp.util.threads import map_in_threads

COMPARED_MODES = *MODES, "pretrained"
# A comparison holds many residuals at once. For a longer selection (17 minutes at 16 kHz) they are
# stored as float32, which changes a gain by less than 1e-6 dB.
MAX_FLOAT64_SAMPLES = 2**24


@dataclass(frozen=True, eq=False)
class Score:
    """The evaluation of one labelled predictor, with the scores of its baselines."""

    labelled_predictor: LabelledPredictor
    evaluation: Evaluation
    requested: bool = True  # False for a baseline that the comparison added
    baseline: Score | None = None  # the primary baseline; None if that is the predictor itself
    matched_baseline: Score | None = None

    @property
    def margin_db(self) -> float | None:
        """The gain improvement over the primary baseline, in dB."""
        return self.evaluation.gain_db - self.baseline.evaluation.gain_db if self.baseline else None

    def to_row(self) -> dict[str, Any]:
        """Return the result row, with JSON-serialisable values."""
        evaluation, baseline = self.evaluation, self.baseline
        return {
            "predictor": self.labelled_predictor.label,
            "order": self.labelled_predictor.order,
            **evaluation.summary(),
            "fell_back": baselines.is_linear_only(evaluation.predictor, evaluation.n_parameters),
            "baseline": baseline and baseline.labelled_predictor.label,
            "baseline_order": baseline and baseline.labelled_predictor.order,
            "baseline_mode": baseline and baseline.evaluation.mode,
            "baseline_gain_db": baseline and baseline.evaluation.gain_db,
            "margin_db": self.margin_db,
            "linear_fit_gain_db": self.matched_baseline.evaluation.gain_db
            if self.matched_baseline
            else None,
            "role": "predictor" if self.requested else "baseline",
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    """The scores of several predictors on one `EvaluationSplit`."""

    split: EvaluationSplit
    scores: list[Score]  # the requested predictors, then the added baselines
    ablation_scores: list[Score]  # `online`, then its short-term and pitch ablations; or empty

    @property
    def requested(self) -> list[Score]:
        """The scores without the added baselines."""
        return [score for score in self.scores if score.requested]

    def rows(self) -> list[dict[str, Any]]:
        """Return one result row per score."""
        return [score.to_row() for score in self.scores]


def run_comparison(
    predictors: Sequence[LabelledPredictor],
    samples: ArrayLike,
    rate: int,
    mode: str,
    *,
    start: float | None = None,
    end: float | None = None,
    references: bool = True,
    matched_baselines: bool = True,
    ablation: bool = False,
    pitch_baseline: bool = False,
) -> Comparison:
    """Evaluate `predictors` and their primary baselines from `start` to `end` seconds.

    `references` and `matched_baselines` add those kinds of baseline. With `pitch_baseline`, every
    matched baseline is `online:stages=pitch`. `ablation` adds the scores that `compute_ablation`
    needs. In "pretrained" mode, the predictors that are not frozen are evaluated causally.
    """
    mode = "causal" if check_choice("mode", mode, COMPARED_MODES) == "pretrained" else mode
    needs_warm_up = any(labelled.is_adaptive or labelled.frozen for labelled in predictors)
    data_split = EvaluationSplit.from_signal(
        samples, rate, mode, start, end, needs_warm_up=needs_warm_up
    )
    if (
        data_split.selection.stop - data_split.selection.start > MAX_FLOAT64_SAMPLES
        and 1e-20 < np.ptp(data_split.signal) < 1e20  # the level is within the range of float32
    ):
        data_split = replace(data_split, store_float32=True)
    score_cache: dict[Hashable, Score] = {}
    predictors = mark_training_overlap(predictors, data_split.signal, data_split.rate)

    def compute_score(labelled: LabelledPredictor) -> Score:
        with prefix_errors(labelled.label):
            if labelled.provenance:
                mode_label = labelled.provenance.get_mode_label(labelled.is_adaptive)
                evaluation = _evaluate_frozen_at_signal_mean(labelled, data_split, mode_label)
            else:
                evaluation = evaluate_on_split(labelled.predictor, data_split)
        return Score(labelled, evaluation, requested=False)

    def fill_cache(required: Iterable[LabelledPredictor | None]) -> None:
        """Evaluate, in parallel, each distinct predictor that has no cached score."""
        pending: dict[Hashable, LabelledPredictor] = {}
        for labelled in filter(None, required):
            if _get_cache_key(labelled) not in score_cache:
                pending.setdefault(_get_cache_key(labelled), labelled)
        jobs = list(pending.values())
        thread_safe = all(get_traits(labelled.predictor).thread_safe for labelled in jobs)
        scores = map_in_threads(
            compute_score, jobs, "predictors", thread_safe=thread_safe, cost=_estimate_cost
        )
        score_cache.update(zip(pending, scores, strict=True))

    def get_score(labelled: LabelledPredictor) -> Score:
        return score_cache[_get_cache_key(labelled)]

    def select_matched_baseline(
        labelled: LabelledPredictor, n_parameters: int | None = None
    ) -> LabelledPredictor | None:
        if not matched_baselines:
            return None
        if pitch_baseline:
            return baselines.make_online_pitch_baseline(labelled)
        return baselines.make_matched_baseline(labelled, data_split, n_parameters)

    primary_baselines = [
        baselines.select_primary_baseline(labelled, mode, predictors) for labelled in predictors
    ]
    reference_baselines = [
        baseline
        for labelled in predictors
        if references
        for baseline in baselines.select_reference_baselines(labelled, mode)
    ]
    ablation_variants = _make_ablation_variants(predictors) if ablation else []
    # An in-sample matched baseline needs the size of the fitted network, and so a second pass.
    matched = [select_matched_baseline(labelled) for labelled in predictors if mode != "in-sample"]
    # The full ablation variant has the cache key of its `online`. It is listed first so that one
    # run serves both.
    fill_cache(
        [*ablation_variants, *predictors, *primary_baselines, *reference_baselines, *matched]
    )
    requested_scores = [get_score(labelled) for labelled in predictors]
    matched = [
        select_matched_baseline(labelled, score.evaluation.n_parameters)
        for labelled, score in zip(predictors, requested_scores, strict=True)
    ]
    fill_cache(matched)

    scores = []
    for labelled, score, primary_baseline, matched_baseline in zip(
        predictors, requested_scores, primary_baselines, matched, strict=True
    ):
        primary_score = get_score(primary_baseline)
        scores.append(
            Score(
                labelled,
                score.evaluation,
                baseline=None if primary_score is score else primary_score,
                matched_baseline=get_score(matched_baseline) if matched_baseline else None,
            )
        )
    all_baselines = filter(None, [*primary_baselines, *reference_baselines, *matched])
    baseline_scores = dict.fromkeys(map(get_score, all_baselines))
    scores += [score for score in baseline_scores if score not in requested_scores]
    return Comparison(data_split, scores, [get_score(variant) for variant in ablation_variants])


def _make_ablation_variants(predictors: Sequence[LabelledPredictor]) -> list[LabelledPredictor]:
    """Return the ablation variants of the first predictor that has any.

    A frozen predictor is skipped, since its variants would lack its warm start.
    """
    for labelled in predictors:
        make_variants = get_optional_method(labelled.predictor, "make_ablation_variants")
        if make_variants and not labelled.frozen and (variants := make_variants()):
            return [LabelledPredictor(labelled.label, variant) for variant in variants]
    return []


def _estimate_cost(labelled: LabelledPredictor) -> int:
    """Return the context length, as a proxy for the run time."""
    return labelled.predictor.context


def _get_cache_key(labelled: LabelledPredictor) -> Hashable:
    """Return a key that is equal only for predictors with identical evaluations."""
    return id(labelled.predictor) if labelled.frozen else get_settings_key(labelled.predictor)


def _evaluate_frozen_at_signal_mean(
    labelled: LabelledPredictor, split: EvaluationSplit, mode_label: str
) -> Evaluation:
    """Evaluate a frozen predictor. An all-pole model cannot adapt, so it gets the signal's mean."""
    model = labelled.predictor
    if isinstance(model, AllPolePredictor):
        model = copy(model)
        model.offset_ = float(split.compacted_signal[split.without_silence.valid_slice].mean())
    return evaluate_frozen(model, split, mode_label)
