"""`speechnlp noise`: what is left of a margin in white noise, and on a noise-like segment?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechnlp import plot
from speechnlp.audio.digital_silence import (
    mask_nonsilent,
    to_compacted_slice,
)
from speechnlp.evaluation.comparison import run_comparison
from speechnlp.evaluation.effective_rate import to_effective_rate
from speechnlp.evaluation.labelled_predictor import (
    LabelledPredictor,
    PredictorCollection,
    expand_orders,
    is_rate_fixed,
    label_predictors,
    mark_training_overlap,
)
from speechnlp.evaluation.result_rows import Row, group_by
from speechnlp.evaluation.split import HISTORY_SECONDS
from speechnlp.experiments.common import close_up, method, thesis
from speechnlp.experiments.common.source import NO_UNVOICED_NOTE, add_segment_metadata
from speechnlp.experiments.common.study import Study
from speechnlp.experiments.common.sweep_figures import Axis, sweep_pictures
from speechnlp.experiments.common.sweeps import Point, Sweep
from speechnlp.experiments.common.thesis import NOISE_LIKE, VOICED
from speechnlp.frontend.activity import compact_signal, get_scoring_slice
from speechnlp.frontend.segments import (
    choose_segment,
    is_noise_like,
    loudest_voiced,
    most_noise_like,
    slice_to_seconds,
)
from speechnlp.report import sentences
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment
from speechnlp.report.table_format import Table
from speechnlp.report.tables import by_baseline, lead_first, pivot
from speechnlp.util.checks import Array, check_nonempty_list, check_number
from speechnlp.util.defaults import SNRS
from speechnlp.util.progress import track_progress

CONDITIONS = (
    "White noise is added to a voiced segment, such as a vowel, at several signal-to-noise ratios"
    " (SNR). A noise-like segment, such as an s, is tested as it is. The margin is what a predictor"
    " gains beyond a linear baseline."
)
_INTRO = f"{method.PREDICTING} {method.GAIN} {CONDITIONS}"


@dataclass(kw_only=True)
class NoiseSweep(Sweep):
    """Comparisons on a voiced segment, on it under white noise, and on a noise-like segment."""

    snrs: Iterable[float] = SNRS
    noise_start: float | None = None
    noise_end: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ratios = {
            check_number("snr", each, -100, 200) for each in check_nonempty_list("snrs", self.snrs)
        }
        self.snrs = sorted(ratios, reverse=True)

    @property
    def _noise_is_chosen(self) -> bool:
        return (self.noise_start, self.noise_end) != (None, None)

    def points(
        self, candidates: Sequence[LabelledPredictor], samples: Array, rate: int, references: bool
    ) -> list[Point]:
        voiced = choose_segment(samples, rate, self.start, self.end, loudest_voiced)
        noisy = choose_segment(samples, rate, self.noise_start, self.noise_end, most_noise_like)
        group = expand_orders(mark_training_overlap(candidates, samples, rate), self.orders)
        noise = _white_noise(samples, rate, voiced, self.seed)
        conditions: list[tuple[str, float | None, list[LabelledPredictor], Array, slice]] = [
            (VOICED, None, group, samples, voiced),
            *(
                (f"{db:g} dB SNR", db, group, samples + noise * 10 ** (-db / 20), voiced)
                for db in self.snrs
            ),
        ]
        if self._noise_is_chosen or is_noise_like(samples, rate, noisy):
            group = [*map(thesis.for_noisy_segment, group)]
            conditions.append((NOISE_LIKE, None, group, samples, noisy))
        points, jobs = [], [(mode, *each) for mode in self.modes for each in conditions]
        for mode, name, snr, group, signal, span in track_progress(jobs, "conditions"):
            options = slice_to_seconds(span, rate) | {"references": references}
            comparison = run_comparison(group, signal, rate, mode, **options)
            place = {"condition": name, "snr_db": snr, "samples_of": comparison.split.mode}
            points.append(Point(comparison, place))
        return points

    def method(self, candidates: Sequence[LabelledPredictor]) -> list[str]:
        hiss = "the 100 ms that are most like a steady hiss, if they are not voiced"
        if self._noise_is_chosen:
            hiss = "the one that was asked for"
        return [
            f"White Gaussian noise is added at {sentences.listing([f'{db:g}' for db in self.snrs])}"
            f" dB below the voiced segment's power. The noise-like segment is {hiss}.",
            *super().method(candidates),
        ]

    def over_corpus(self, study: Study) -> Result:
        title, mode = "What is left in noise, over a corpus?", self.featured_mode
        tables = _tables([row for row in study.listed if row["samples_of"] == mode], study.by)
        finding = _in_noise(study.lead, study.featured)
        pictures = partial(study.curves, _AXIS)
        result = study.result(
            "noise", title, _INTRO, pictures, [finding], tables, "on clean speech"
        )
        counts = [row["n_files"] for row in study.featured if row["condition"] == NOISE_LIKE]
        if lacking := study.lead["n_files"] - max(counts, default=0):
            note = f"No noise-like segment was found in {sentences.counted(lacking, 'file')}."
            return replace(result, notes=[*result.notes, note])
        return result


def gain_in_noise(
    predictors: PredictorCollection,
    samples: ArrayLike,
    rate: int,
    *,
    snrs: Iterable[float] = SNRS,
    mode: str | None = None,
    start: float | None = None,
    end: float | None = None,
    noise_start: float | None = None,
    noise_end: float | None = None,
    seed: int = 0,
    keep_rate: bool = False,
) -> Result:
    """Measure the gain on a voiced segment, on it in white noise, and on a noise-like segment.

    Parameters
    ----------
    predictors : list, or dict of {label: predictor}
    samples : array_like
    rate : int
    snrs : iterable of float
        Signal-to-noise ratios in dB.
    mode : {"held-out", "in-sample", "causal"}, optional
        By default in-sample and held-out, side by side.
    start, end, noise_start, noise_end : float, optional
        The two segments, in seconds. By default they are found in the recording; one without a
        noise-like part gets no such rows.
    seed : int
        For the noise.
    keep_rate : bool
        As for `evaluate`.

    Returns
    -------
    Result

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("arctic_a0007.wav"), rate=8000)
    >>> noisy = sn.gain_in_noise(["lpc"], samples, rate, snrs=[10], mode="in-sample")
    >>> [row["condition"] for row in noisy.rows()]
    ['voiced', '10 dB SNR', 'noise-like']
    """
    candidates, input_rate = label_predictors(predictors), rate
    signal, rate = to_effective_rate(samples, rate, keep_rate, is_rate_fixed(candidates))
    times: dict[str, Any] = {"noise_start": noise_start, "noise_end": noise_end}
    sweep = NoiseSweep(mode=mode, snrs=snrs, start=start, end=end, seed=seed, **times)
    points = sweep.points(candidates, signal, rate, references=True)
    rows, last = [row for point in points for row in point.rows()], points[-1]
    trial, linear = last.comparison.split, close_up.linear_labels(candidates)
    asked = [row for row in rows if row["role"] == "predictor"]
    featured = [row for row in asked if row["samples_of"] == trial.mode]
    lead = sentences.leader([row for row in featured if row["condition"] == VOICED], linear)
    clean = [point for point in points if point.place["condition"] == VOICED][-1].comparison
    segments, scored = (
        {VOICED: clean.split.selection},
        sentences.duration(clean.split.scored_seconds),
    )
    if has_hiss := last.place["condition"] == NOISE_LIKE:
        segments[NOISE_LIKE] = trial.selection

    def attachments() -> Iterator[Attachment]:
        yield from sweep_pictures(_AXIS, rows, linear)
        what = "noise-like segment" if has_hiss else f"segment at {last.place['condition']}"
        part = "held-out part of the " * (trial.mode == "held-out")
        yield from close_up.close_up("noise", f"the {part}{what}", last.comparison)

    result = Result(
        "noise",
        "What is left in noise?",
        _INTRO,
        [
            sentences.verdict(lead, clean.rows(), "on clean speech"),
            _in_noise(lead, featured),
            sentences.trust(lead, f"{scored} segments"),
        ],
        _tables(lead_first(featured, lead))
        + _tables([row for row in asked if row not in featured]),
        rows,
        attachments,
        [Table(rows, ("condition", *close_up.GAINS), "Every gain, with the linear controls")],
        facts={"noise_like_segment": slice_to_seconds(trial.selection, rate) if has_hiss else None},
        notes=[NO_UNVOICED_NOTE] * (not has_hiss),
        method=[
            f"The voiced segment is {sweep.analysed}, of which {scored} are scored in {trial.mode}"
            " mode.",
            *sweep.method(candidates),
        ],
    )
    settings = sweep.settings("orders", "surrogates", *times)
    return add_segment_metadata(result, signal, rate, segments, (samples, input_rate), **settings)


def _white_noise(samples: Array, rate: int, segment: slice, seed: int) -> Array:
    """Return noise as loud as the segment, around it. Padding and digital silence get none."""
    joined, gaps, sound = compact_signal(samples, rate)
    span = to_compacted_slice(segment, gaps)
    get_scoring_slice(span, sound)  # refuses a segment of silence, which has no level
    # Drawn outwards from the segment, so that its noise does not depend on where it lies.
    noise, whole = np.zeros(len(joined)), np.zeros(len(samples))
    onwards = noise[span.start : min(max(sound.stop, span.stop), span.stop + rate)]
    backwards = noise[sound.start : span.start][::-1][: HISTORY_SECONDS * rate]
    for side, part in enumerate([onwards, backwards]):
        part[:] = np.random.default_rng([seed, side]).standard_normal(len(part))
    whole[mask_nonsilent(slice(0, len(samples)), gaps)] = noise
    return whole * (joined[span].std() / noise[span].std())


def _in_noise(lead: Row, rows: Sequence[Row]) -> str:
    """Say what is left of the leader's margin at the lowest SNR, and on the noise-like segment."""
    own = [row for row in rows if all(row[k] == lead[k] for k in ("predictor", "order", "mode"))]
    noisiest = min((row for row in own if row["snr_db"] is not None), key=lambda r: r["snr_db"])
    places = {f"at {noisiest['condition']}": noisiest}
    if hiss := next((row for row in own if row["condition"] == NOISE_LIKE), None):
        places["on the noise-like segment"] = hiss
    kind, form = ("margin", "+z.1f") if lead["baseline"] else ("gain", ".1f")
    figures = [f"{row[f'{kind}_db']:{form}} dB {place}" for place, row in places.items()]
    fallen = [row for row in places.values() if sentences.fell_back(row)]
    often = "mostly " * any(row["fell_back"] < 1 for row in fallen)
    if len(fallen) == 2:
        figures[1] += f", but in both it {often}fell back to its linear term"
    elif fallen:
        figures[[*places.values()].index(fallen[0])] += (
            f" (where it {often}fell back to its linear term)"
        )
    return f"The {kind} of {lead['predictor']} is {sentences.listing(figures)}."


def _tables(rows: Sequence[Row], by: Sequence[str] = ()) -> list[Table]:
    """Return the baseline's gain above the others' margins, with a column for each condition."""

    def cell(row: Row) -> str:
        if not row["baseline"]:
            return f"{row['gain_db']:.2f}"
        return f"{row['margin_db']:+z.2f}" + "*" * sentences.fell_back(row)

    tables, condition = [], itemgetter("condition")
    for long in by_baseline(rows, (), (*by, "condition")):
        wide = []
        for group in group_by(long.rows, lambda row: tuple(row[label] for label in by)).values():
            kinds = [{**row, "in dB": "margin" if row["baseline"] else "gain"} for row in group]
            wide += pivot(kinds, (*by, "predictor", "mode", "in dB"), condition, cell)
            if "n_files" in group[0]:
                counts = [{**row, "predictor": "files in each mean"} for row in group]
                wide += pivot(counts, (*by, "predictor"), condition, itemgetter("n_files"))
        starred = " A star marks a network that grew no units, and fell back to its linear term"
        starred += ", in at least half of the files." if "n_files" in long.rows[0] else "."
        caption = long.caption + starred * any(map(sentences.fell_back, long.rows))
        columns = *by, "predictor", "in dB", *dict.fromkeys(map(condition, long.rows))
        tables.append(Table(wide, columns, caption))
    return tables


def _draw(rows: Sequence[Row], y: str, panel: Any) -> None:
    names = list(dict.fromkeys(row["condition"] for row in rows))
    placed = [{**row, "place": names.index(row["condition"])} for row in rows]
    # The noise-like segment is no step of the sweep, so no line leads to it.
    for part in group_by(placed, lambda row: row["condition"] == NOISE_LIKE).values():
        plot.curves(part, "place", y, ax=panel)
    ticks = [{VOICED: "clean", NOISE_LIKE: "noise-\nlike"}.get(n, n.split()[0]) for n in names]
    panel.set_xticks(range(len(names)), ticks, fontsize=9)
    panel.set_xlabel("SNR (dB)")


_AXIS = Axis("in_noise", "as white noise is added, and on any noise-like segment", _draw)
