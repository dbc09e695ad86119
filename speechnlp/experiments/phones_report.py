"""The means, sentences, tables and figure of `speechnlp phones`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from speechnlp.corpus import notes
from speechnlp.corpus.alignments import Alignment
from speechnlp.corpus.phone_classes import CLASSES, NASAL, NUCLEUS, OTHER, PAUSE, VOWEL
from speechnlp.corpus.run import CorpusRun
from speechnlp.corpus.statistics import Columns, commonest_rate, summarise
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.result_rows import Row, get_statistic_column, group_by
from speechnlp.experiments.common import method
from speechnlp.experiments.common.close_up import linear_labels
from speechnlp.plot.style import format_legend_label, get_line_style
from speechnlp.report import sentences
from speechnlp.report.figures import legend, new_figure, title
from speechnlp.report.result import Result
from speechnlp.report.section import Picture
from speechnlp.report.table_format import Table
from speechnlp.util.decibels import ratio_to_db

WHO = "predictor", "trainer", "order", "mode", "baseline", "baseline_order", "control"
_GAINS = "gain_db", "baseline_gain_db", "linear_fit_gain_db"
_NAMES = {"gain_db": "gain", "margin_db": "margin", "control_margin_db": "margin over the control"}
_SHOWN = tuple(_NAMES)
COLUMNS = Columns(
    keys=("grouping", "class", "label", *WHO),
    means=(*_GAINS, *_SHOWN[1:], "n_intervals", "scored_seconds"),
    spread=_SHOWN,
)
LEAST_SHARE = 0.03  # of the scored time; a rarer class does not enter the answer
MAX_CLASSES = 16  # in the figure
_INTRO = (
    f"{method.PREDICTING} {method.GAIN} Here each sound of a phonetic alignment is scored by"
    " itself. What a predictor gains over the control, our strongest linear one, may be"
    " nonlinearity."
)
_POOLING = (
    "The intervals of a class or a label are pooled within each recording, each around its own"
    f" mean. The answer leaves out pauses, and classes with under {100 * LEAST_SHARE:g} % of the"
    " scored time."
)


def scores(gain: float | None, baseline: float | None, control: float | None) -> dict[str, Any]:
    """Return the columns of a gain beside its baseline's and its control's."""
    margins = (
        None if gain is None or each is None else gain - each for each in (baseline, control)
    )
    return dict(zip((*_GAINS, *_SHOWN[1:]), (gain, baseline, control, *margins), strict=True))


def _pooled(rows: Iterable[Row], kept: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """Yield one recording's gains for each class, and then for each label."""
    scored = [row for row in rows if row["n_samples"]]
    for grouping, keys in (("class", ["class"]), ("label", ["class", "label"])):
        names = *kept, *keys, *WHO, "rate"
        for values, own in group_by(scored, itemgetter(*names)).items():
            energies = np.array([row["n_samples"] * 10 ** (row["power_db"] / 10) for row in own])
            gains = (
                None
                if own[0][key] is None
                else float(
                    ratio_to_db(energies.sum(), energies @ [10 ** (-r[key] / 10) for r in own])
                )
                for key in _GAINS
            )
            seconds = sum(row["n_samples"] for row in own) / own[0]["rate"]
            place = {"grouping": grouping, "class": None, "label": None}
            sizes = {"n_intervals": len(own), "scored_seconds": seconds}
            yield place | dict(zip(names, values, strict=True)) | scores(*gains) | sizes


def _in_order(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Classes come before labels, and a user's own classes before the pauses."""

    def place(row: Row) -> tuple:
        rank = (
            CLASSES.index(row["class"]) if row["class"] in CLASSES else CLASSES.index(PAUSE) - 0.5
        )
        return row["rate"], row["grouping"], rank, row["class"], row["label"] or ""

    return sorted(rows, key=place)


def summarise_recording(
    rows: Sequence[Row], candidates: Sequence[LabelledPredictor], alignment: Alignment
) -> Result:
    """Return the result for the intervals of one recording."""
    summary = _in_order(_pooled(rows))
    lead, key = _lead(summary, candidates)
    speech = sentences.duration(sum(row["scored_seconds"] for row in lead))
    trust = sentences.trust(lead[0], speech)
    result = _result(rows, summary, candidates, [*_findings(lead, key), trust], lead)
    read = f"The labels come from {alignment.source}, and are read as {rows[0]['alphabet']}."
    said = [*filter(None, [alignment.notice]), *result.notes]
    return replace(result, notes=said, method=[read, *result.method])


def of_corpus(run: CorpusRun, candidates: Sequence[LabelledPredictor]) -> Result:
    """Return the means of a finished run. The answer is about the rate that most files have."""

    def by_file(intervals: Iterable[Row]) -> Iterator[Row]:
        for _, rows in groupby(intervals, lambda row: row["file"]):
            yield from _pooled(rows, ["file", "speaker", *run.by])

    def means(by: Sequence[str]) -> list[dict[str, Any]]:
        return _in_order(summarise(by_file(run), COLUMNS, by))

    overall = means(())
    rate = commonest_rate(overall)
    at_rate = [row for row in overall if row["rate"] == rate]
    lead, key = _lead(at_rate, candidates)
    who = itemgetter(*WHO, "rate")
    of_lead = by_file(row for row in run if who(row) == who(lead[0]))
    files = [row for row in of_lead if row["grouping"] == "class"]
    speakers = {row["speaker"] for row in files}
    whole: dict[str, Any] = {"rate": rate, "n_files": len({row["file"] for row in files})}
    whole["n_speakers"] = None if None in speakers else len(speakers)
    answer = [*_findings(lead, key), _nasals_beside_vowels(files, key, whole)]
    result = _result(run, at_rate, candidates, answer, lead)
    summary = means(run.by) if run.by else overall
    tables = [*result.tables]
    if run.by or overall != at_rate:
        own_means = (
            r for r in summary if r["predictor"] == lead[0]["predictor"] and not r["label"]
        )
        named = [
            notes.with_group_names(row, run.by) for row in notes.drop_training_rows([*own_means])
        ]
        split = [*run.by, *["rate"] * (overall != at_rate)]
        tables.insert(1, _table(named, f"The same, by {sentences.listing(split)}.", split))
    sources = {(row["alignment"], row["alphabet"]) for row in run}
    read = "; and ".join(f"{source}, read as {alphabet}" for source, alphabet in sorted(sources))
    result = replace(
        result,
        tables=tables,
        facts={"summary": summary},
        source="Each file is predicted from its start to its end.",
        method=[f"The labels come from {read}.", *result.method],
    )
    result = notes.over_corpus(result, run, whole, by_file(run), COLUMNS)
    return replace(result, notes=[*_groups(result.facts["contrasts"], lead, key), *result.notes])


def _groups(contrasts: Sequence[Row], lead: Sequence[Row], key: str) -> list[str]:
    """Compare two groups in the class with the most speech."""
    largest = max(lead, key=_seconds)
    own = [
        row
        for row in contrasts
        if row["measure"] == key and all(row[k] == largest[k] for k in (*COLUMNS.keys, "rate"))
    ]
    if len(own) != 1 or (row := own[0])["low"] is None:
        return ["contrasts.csv compares the groups in each class."] * bool(contrasts)
    return [
        f"In {_plural(row['class'])}, the {_NAMES[key]} for {row['by']} {row['first']} less that"
        f" for {row['second']} is {row['difference']:+z.1f} dB, with a 95 % interval of"
        f" {row['low']:+z.1f} to {row['high']:+z.1f}. contrasts.csv has the other classes."
    ]


def _lead(summary: Sequence[Row], candidates: Sequence[LabelledPredictor]) -> tuple[list[Row], str]:
    """Return the classes of the predictor that the answer is about, and its strictest score."""
    classes = notes.drop_training_rows([row for row in summary if row["grouping"] == "class"])
    largest = max(classes, key=_seconds)["class"]
    best = sentences.leader(
        [row for row in classes if row["class"] == largest], linear_labels(candidates)
    )
    lead = [row for row in classes if all(row[name] == best[name] for name in WHO)]
    return lead, [key for key in _SHOWN if best[key] is not None][-1]


def _seconds(row: Row) -> float:
    return row["scored_seconds"] * row.get("n_files", 1)


def _findings(lead: Sequence[Row], strictest: str) -> list[str]:
    """Say where the margin over the baseline is largest and smallest; then that over a control."""
    sounds = [row for row in lead if row["class"] not in (PAUSE, OTHER)] or lead
    least = min(LEAST_SHARE * sum(map(_seconds, sounds)), max(map(_seconds, sounds)))
    sounds, first = [row for row in sounds if _seconds(row) >= least], lead[0]

    def span(key: str) -> str:
        ranked, sign = sorted(sounds, key=lambda row: row[key]), "+z" * (key != "gain_db")
        low, high = (
            f"{r[key]:{sign}.1f} dB in {_plural(r['class'])}" for r in (ranked[0], ranked[-1])
        )
        return f"runs from {low} to {high}" if len(ranked) > 1 else f"is {low}"

    mode, name = sentences.mode_of(first), first["predictor"]
    if not first["baseline"]:
        return [f"The {mode} gain of {name} {span('gain_db')}."]
    linear = sentences.baseline_name(first["baseline"], first["baseline_order"])
    said = [f"The {mode} margin of {name} over {linear} {span('margin_db')}."]
    if first["control"]:
        said.append(f"Its margin over the linear control {span(strictest)}.")
    return said


def _plural(name: str) -> str:
    known = name in CLASSES and name not in (NUCLEUS, OTHER)
    return name.replace(" or ", "s or ") + "s" if known else f"the class “{name}”"


def _nasals_beside_vowels(files: Sequence[Row], key: str, whole: Row) -> str:
    """The thesis's question. Each file gives one difference, as both classes share its speaker."""
    differences = [
        {**own[NASAL], key: own[NASAL][key] - own[VOWEL][key]}
        for rows in group_by(files, lambda row: row["file"]).values()
        if {NASAL, VOWEL} <= (own := {row["class"]: row for row in rows}).keys()
    ]
    for mean in summarise(differences, Columns((), [key], [key])):
        if (low := mean[get_statistic_column(key, "low")]) is not None:
            return (
                f"Over {mean['n_speakers']} speakers, that of nasals less that of vowels is"
                f" {mean[key]:+z.1f} dB, with a 95 % interval of {low:+z.1f} to"
                f" {mean[get_statistic_column(key, 'high')]:+z.1f}."
            )
    speakers = whole["n_speakers"]
    by = f"by {sentences.counted(speakers, 'speaker')}" if speakers else "of unknown speakers"
    return f"This rests on {sentences.counted(whole['n_files'], 'file')} {by}."


def _result(
    rows: Iterable[Row],
    summary: Sequence[Row],
    candidates: Sequence[LabelledPredictor],
    answer: Sequence[str],
    lead: Sequence[Row],
) -> Result:
    classes, labels = ([row for row in summary if row["grouping"] == g] for g in ("class", "label"))
    first, unknown = lead[0], dict.fromkeys(row["label"] for row in labels if row["class"] == OTHER)
    caption = f"{first['predictor']} at {first['rate'] / 1000:g} kHz ({first['mode']})."
    linear = sentences.baseline_name(first["baseline"] or "", first["baseline_order"])
    beside = f" The baseline is {linear}." * bool(linear)
    beside += f" The control is {first['control']}." * bool(first["control"])
    every = _table(classes, "Every predictor in each class.", ["predictor", "mode"])
    some = sentences.listing_first([*unknown], 5)
    unclassed = f"The class “{OTHER}” contains {some}."
    shown, cut = notes.limit_page_rows(labels)
    return Result(
        "phones",
        "Which sounds are nonlinear?",
        _INTRO,
        answer,
        [_table(lead, caption + beside), *[every] * (len(classes) > len(lead))],
        rows,
        lambda: [_picture(classes, first, beside)],
        page_only=lambda: [_table(shown, f"Each label{cut}", ["label", "predictor"])],
        facts={"summary": summary},
        notes=[*[unclassed] * bool(unknown), *method.refitted(candidates)],
        method=[*method.of_gains(candidates, ["causal"]), _POOLING],
    )


def _table(rows: Sequence[Row], caption: str, split: Sequence[str] = ()) -> Table:
    """Only the strictest score shows its interval; summary.csv has all."""
    key = [key for key in _SHOWN if any(row[key] is not None for row in rows)][-1]
    ends = get_statistic_column(key, "low"), get_statistic_column(key, "high")
    count = "n_files" if "n_files" in rows[0] else "n_intervals"
    return Table(rows, ("class", *split, *_SHOWN, *ends, count), caption)


def _picture(rows: Sequence[Row], lead: Row, beside: str) -> Picture:
    names = [*dict.fromkeys(row["class"] for row in rows)]
    shown = names[:MAX_CLASSES]
    rows = [row for row in notes.drop_training_rows(rows) if row["class"] in shown]
    headings = "Gain", "Over the\nbaseline", "Over the\nlinear control"
    panels = {
        key: words
        for key, words in zip(_SHOWN, headings, strict=True)
        if any(row[key] is not None for row in rows)
    }
    lines = group_by(rows, lambda row: row["predictor"])
    height = 1.4 + len(shown) * (0.2 + 0.06 * len(lines))
    figure, (axes,) = new_figure(1, len(panels), height=height, sharey=True)
    for panel, (key, words) in zip(axes, panels.items(), strict=True):
        panel.axvline(0, color="black", linewidth=0.8)
        for i, (label, own) in enumerate(lines.items()):
            look, shift = get_line_style(label), 0.7 * ((i + 0.5) / len(lines) - 0.5)
            for row in (row for row in own if row[key] is not None):
                y, ends = names.index(row["class"]) + shift, ("low", "high")
                dot = {"color": look["color"], "markersize": 4, "label": format_legend_label(label)}
                panel.plot(row[key], y, look["marker"], **dot)
                if None not in (reach := [row.get(get_statistic_column(key, end)) for end in ends]):
                    panel.plot(reach, [y, y], color=look["color"], linewidth=1.2)
        panel.set_xlabel("dB")
        panel.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
        title(panel, "", words)
    axes[0].set_yticks(range(len(shown)), map(format_legend_label, shown), fontsize=9)
    axes[0].set_ylim(len(shown) - 0.5, -0.5)
    legend(figure)
    caption = f"The gain in each class of sound at {lead['rate'] / 1000:g} kHz.{beside}"
    caption += " Lines are 95 % intervals over speakers." * any(
        r.get("gain_low_db") is not None for r in rows
    )
    caption += f" It shows {MAX_CLASSES} of {len(names)} classes." * (len(names) > MAX_CLASSES)
    return Picture("gain_by_class", caption, figure)
