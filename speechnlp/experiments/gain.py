"""`speechnlp gain`: does a network beat linear prediction, at each order?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from speechnlp.evaluation.comparison import run_comparison
from speechnlp.evaluation.effective_rate import to_effective_rate
from speechnlp.evaluation.labelled_predictor import (
    LabelledPredictor,
    PredictorCollection,
    expand_orders,
    is_rate_fixed,
    label_predictors,
)
from speechnlp.evaluation.result_rows import Row
from speechnlp.evaluation.surrogates import SurrogateTest
from speechnlp.experiments.common import close_up, method, thesis
from speechnlp.experiments.common.orders import Orders
from speechnlp.experiments.common.source import add_segment_metadata
from speechnlp.experiments.common.study import Study
from speechnlp.experiments.common.sweep_figures import order_axis, sweep_pictures
from speechnlp.experiments.common.sweeps import Point, Sweep
from speechnlp.frontend.segments import choose_segment, loudest_voiced, slice_to_seconds
from speechnlp.report import sentences
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment, Picture
from speechnlp.report.table_format import Table
from speechnlp.report.tables import by_baseline, lead_first, with_baselines
from speechnlp.util.checks import Array
from speechnlp.util.defaults import ORDERS
from speechnlp.util.progress import track_progress

_INTRO = (
    f"{method.PREDICTING} {method.GAIN} Its order is how many samples it reads. Voiced speech, such"
    " as a vowel, has a pitch."
)


@dataclass(kw_only=True)
class OrderSweep(Sweep):
    """One comparison at each order and in each mode, on a voiced segment."""

    MAX_RATE = thesis.RATE

    def __post_init__(self) -> None:
        self.orders = ORDERS if self.orders is None else self.orders
        super().__post_init__()

    def points(
        self, candidates: Sequence[LabelledPredictor], samples: Array, rate: int, references: bool
    ) -> list[Point]:
        span = choose_segment(samples, rate, self.start, self.end, loudest_voiced)
        options = slice_to_seconds(span, rate) | {"references": references}
        groups = {order: expand_orders(candidates, [order]) for order in self.orders}
        points = []
        for mode, order in track_progress(
            [(m, order) for m in self.modes for order in groups], "orders"
        ):
            comparison = run_comparison(groups[order], samples, rate, mode, **options)
            points.append(Point(comparison, {"samples_of": comparison.split.mode}, order))
        return points

    def over_corpus(self, study: Study) -> Result:
        def pictures() -> Iterator[Picture]:
            yield from study.curves(order_axis(self.orders))
            if study.by:
                yield study.intervals()

        title = "Does a network beat linear prediction, over a corpus?"
        return study.result("gain", title, _INTRO, pictures)


def gain_by_order(
    predictors: PredictorCollection,
    samples: ArrayLike,
    rate: int,
    *,
    orders: Iterable[int] | None = None,
    mode: str | None = None,
    start: float | None = None,
    end: float | None = None,
    surrogates: int = 0,
    seed: int = 0,
    keep_rate: bool = False,
) -> Result:
    """Measure the gain at each order, beside the linear baselines.

    Parameters
    ----------
    predictors : list, or dict of {label: predictor}
        A class of your own, or an instance of it, is swept if its constructor takes `order`.
    samples : array_like
    rate : int
    orders : iterable of int, optional
        By default 2, 4, … 16.
    mode : {"held-out", "in-sample", "causal"}, optional
        By default in-sample and held-out, side by side.
    start, end : float, optional
        The segment, in seconds. By default it is the loudest voiced 100 ms.
    surrogates : int
        Test the margins at the order nearest 12 against this many surrogates of each null.
    seed : int
        For the surrogates.
    keep_rate : bool
        As for `evaluate`.

    Returns
    -------
    Result

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    >>> sweep = sn.gain_by_order(["lpc"], samples, rate, orders=[2, 12], mode="in-sample")
    >>> low, high = (row["gain_db"] for row in sweep.rows())
    >>> low < high
    True
    """
    candidates, input_rate = label_predictors(predictors), rate
    signal, rate = to_effective_rate(samples, rate, keep_rate, is_rate_fixed(candidates))
    sweep = OrderSweep(
        mode=mode, orders=orders, surrogates=surrogates, start=start, end=end, seed=seed
    )
    points = sweep.points(candidates, signal, rate, references=True)
    linear = close_up.linear_labels(candidates)
    # A predictor without an open order repeats at every point.
    rows = _once([row for point in points for row in point.rows()], "samples_of", "order")
    asked = [row for row in rows if row["role"] == "predictor"]
    asked.sort(key=lambda row: row["samples_of"] != sweep.featured_mode)
    featured = [row for row in asked if row["samples_of"] == sweep.featured_mode]
    along = Orders(sweep.orders, featured)
    lead = sentences.leader([*filter(along.is_shown, featured)], linear)
    order = along.best["order"] if along.best else sweep.orders[0]
    comparison = [point for point in points if point.order == order][-1].comparison
    trial, tests = comparison.split, [t for point in points for t in sweep.surrogate_tests(point)]
    findings = [*_surrogate_sentence(sweep, tests), *along.sentence()]
    finding, *notes = findings or [sentences.predictability(with_baselines(featured))]
    scored = sentences.duration(trial.scored_seconds)
    trust = sentences.trust(lead, scored)
    if lead["predictor"] in along.swept and trial.mode != "in-sample":
        trust = f"Choosing the best order on only {scored} of one recording flatters that result."

    def attachments() -> Iterator[Attachment]:
        yield from sweep_pictures(order_axis(sweep.orders), rows, linear)
        at_order = f" at order {order}" * bool(along.best)
        what = "the held-out part" if trial.mode == "held-out" else "the segment"
        yield from close_up.close_up("gain", what + at_order, comparison)
        fitted, training = close_up.fitted_here(comparison), trial.signal[trial.training]
        what = "the first part" if trial.mode == "held-out" else "the segment"
        yield from close_up.networks("gain", what + at_order, fitted, training)

    tables = by_baseline(
        lead_first(filter(along.is_shown, asked), lead), close_up.MARGINS
    ) + along.tables(asked)
    facts = {}
    if tests:
        columns = "predictor", "order", "mode", "null", "p_value", "rejected"
        caption = "Tests of each margin against linear look-alikes of the segment."
        tables.insert(1, Table([test.rows()[0] for test in tests], columns, caption))
        facts["surrogate_tests"] = [
            test.rows()[0] | {"surrogate_margins_db": test.surrogate_margins_db.tolist()}
            for test in tests
        ]
    name = thesis.VOICED if start is None and end is None else ""
    result = Result(
        "gain",
        "Does a network beat linear prediction?",
        _INTRO,
        [sentences.verdict(lead, comparison.rows()), finding, trust],
        tables,
        rows,
        attachments,
        [Table(rows, close_up.GAINS, "Every gain, with the linear controls")],
        facts=facts,
        notes=[*notes, *sweep.untested([each.labelled_predictor for each in comparison.requested])],
        method=[
            *[f"That is {sweep.analysed}."] * bool(name),
            f"Of it, {scored} are scored in {trial.mode} mode.",
            *sweep.method(candidates),
        ],
    )
    return add_segment_metadata(
        result, signal, rate, {name: trial.selection}, (samples, input_rate), **sweep.settings()
    )


def _once(rows: Iterable[Row], *keys: str) -> list[Row]:
    return list({(row["predictor"], *map(row.get, keys)): row for row in rows}.values())


def _surrogate_sentence(sweep: Sweep, tests: Sequence[SurrogateTest]) -> list[str]:
    """Say what the tests show of the largest margin."""
    if not tests:
        return []
    lead = max(tests, key=lambda test: test.margin_db)
    standing = [t.null for t in tests if t.predictor == lead.predictor and not t.rejected]
    subject = f"The margin of {lead.predictor}" + f" at order {lead.order}" * bool(lead.order)
    if standing:
        sources = sentences.listing(standing)
        said = f"{subject} is within what linear signals give, with {sources} as their source."
    else:
        said = f"{subject} exceeds what linear signals give, which hints at nonlinearity."
    return sweep.too_few_surrogates or [said]
