"""A sweep is the comparisons that an experiment makes on one recording, or on each of many."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from speechnlp.audio.reading import DEFAULT_MAX_RATE
from speechnlp.evaluation.baselines import MATCHED_BASELINE_PREFIX
from speechnlp.evaluation.comparison import COMPARED_MODES, Comparison
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.surrogates import (
    MAX_SURROGATES,
    NULL_HYPOTHESES,
    SIGNIFICANCE_LEVEL,
    SurrogateTest,
    surrogate_test,
)
from speechnlp.experiments.common import thesis
from speechnlp.experiments.common.method import analysed_part, of_gains
from speechnlp.frontend.segments import slice_to_seconds
from speechnlp.report.result import Result
from speechnlp.report.sentences import listing
from speechnlp.util.checks import Array, check_choice, check_integer, check_nonempty_list


@dataclass(frozen=True, eq=False)
class Point:
    """One comparison of a sweep."""

    comparison: Comparison
    place: dict[str, Any] = field(default_factory=dict)  # the columns that tell its rows apart
    order: int | None = None  # if all candidates were given one

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each score, and one for each linear fit at its predictor's order."""
        scores, trial = self.comparison.scores, self.comparison.split
        rows = [
            score.to_row() for score in scores if not score.labelled_predictor.is_matched_baseline
        ]
        for score in scores:
            if score.matched_baseline and score.baseline:
                control = replace(score.matched_baseline, baseline=score.baseline).to_row()
                label = MATCHED_BASELINE_PREFIX + score.labelled_predictor.label
                order = score.labelled_predictor.order
                rows.append(control | {"predictor": label, "order": order, "fell_back": None})
        return [self.place | row | slice_to_seconds(trial.selection, trial.rate) for row in rows]


@dataclass(kw_only=True)
class Sweep:
    """The fields are an experiment's options, which its public function explains."""

    MODES: ClassVar[tuple[str, ...]] = "in-sample", "held-out"  # unless one is asked for
    DEFAULT_PART: ClassVar[str] = "the loudest voiced 100 ms"
    MAX_RATE: ClassVar[int] = DEFAULT_MAX_RATE  # of a corpus, unless a rate is asked for

    mode: str | None = None
    orders: Any = None  # a sorted list, once checked
    surrogates: int = 0
    start: float | None = None
    end: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.modes = (
            [check_choice("mode", self.mode, COMPARED_MODES)] if self.mode else [*self.MODES]
        )
        given: Iterable[int] = (
            () if self.orders is None else check_nonempty_list("orders", self.orders)
        )
        self.orders = sorted({check_integer("order", order) for order in given})
        self.surrogates = check_integer("surrogates", self.surrogates, 0, MAX_SURROGATES)
        self.seed = check_integer("seed", self.seed, 0)

    @property
    def featured_mode(self) -> str:
        """Whose samples a headline is about. A frozen model is scored on those of causal mode."""
        return "causal" if self.mode == "pretrained" else self.modes[-1]

    @property
    def tested_order(self) -> int:
        """The order of the surrogate tests: fixed beforehand, as the nearest to the thesis's."""
        return min(self.orders, key=lambda order: abs(order - thesis.ORDER), default=thesis.ORDER)

    @property
    def too_few_surrogates(self) -> list[str]:
        """A sentence, if the test could reject nothing."""
        return ["With fewer than 19 surrogates, no null can be rejected."] * (
            1 / (self.surrogates + 1) > SIGNIFICANCE_LEVEL
        )

    def untested(self, candidates: Sequence[LabelledPredictor]) -> list[str]:
        """A note, if a trained model gets no surrogate test."""
        trained = [e.label for e in candidates if not (e.is_linear or _can_be_tested(e))]
        said = f"Surrogates test {listing(trained)} only on speech that is new to it (--unseen)."
        return [said] * bool(self.surrogates and trained)

    def settings(self, *unused: str) -> dict[str, Any]:
        """Return the options that a result on one recording lists beside its segment."""
        left_out = "mode", "start", "end", *unused
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def points(
        self, candidates: Sequence[LabelledPredictor], samples: Array, rate: int, references: bool
    ) -> list[Point]:
        """Make the comparisons on one recording; `run_comparison` explains `references`."""
        raise NotImplementedError

    def over_corpus(self, study: Any) -> Result:
        """Return the result of a `Study` of these comparisons."""
        raise NotImplementedError

    def method(self, candidates: Sequence[LabelledPredictor]) -> list[str]:
        """Say what is done with a recording's segment."""
        said = of_gains(candidates, self.modes)
        if self.orders:
            opening = "The orders are" if len(self.orders) > 1 else "The order is"
            said.append(
                f"{opening} {listing([*map(str, self.orders)])}, where a predictor takes one."
            )
        if self.surrogates and any(map(_can_be_tested, candidates)):
            said.append(
                f"The {self.featured_mode} margin of each nonlinear fit is tested, at order"
                f" {self.tested_order} where it takes one, against {self.surrogates} surrogates of"
                " each null: the recording's changing linear filter, driven by noise or by pulses."
            )
        return said

    @property
    def analysed(self) -> str:
        """The part of each recording that is analysed."""
        return analysed_part(self.start, self.end, self.DEFAULT_PART)

    def surrogate_tests(self, point: Point) -> list[SurrogateTest]:
        """At the featured mode and order, test each nonlinear fit's margin against both nulls."""
        trial, order = point.comparison.split, self.tested_order
        if (
            not self.surrogates
            or trial.mode != self.featured_mode
            or point.order not in (None, order)
        ):
            return []
        asked = [score.labelled_predictor for score in point.comparison.requested]
        labels = [each.label for each in asked]
        options = slice_to_seconds(trial.selection, trial.rate)
        options.update(n=self.surrogates, mode=trial.mode, seed=self.seed, keep_rate=True)
        return [
            surrogate_test(each, trial.signal, trial.rate, null=null, **options)
            for each in asked
            if _can_be_tested(each) and (labels.count(each.label) == 1 or each.order == order)
            for null in NULL_HYPOTHESES
        ]


def _can_be_tested(candidate: LabelledPredictor) -> bool:
    """A model that has heard the recording, but not its surrogates, would always seem nonlinear."""
    known = candidate.provenance
    return not candidate.is_linear and (not known or (known.unseen and not known.recognised))
