"""The tables, figures and sounds of `speechnlp code`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from speechnlp import plot
from speechnlp.audio.writing import encode_float_wav
from speechnlp.corpus import notes
from speechnlp.corpus.run import CorpusRun
from speechnlp.corpus.statistics import Columns, commonest_rate, count_column, summarise
from speechnlp.evaluation.labelled_predictor import LabelledPredictor
from speechnlp.evaluation.result_rows import Row, get_statistic_column, group_by
from speechnlp.experiments import code_sentences as words
from speechnlp.experiments.code_sentences import SCORES
from speechnlp.experiments.common import method
from speechnlp.plot.style import ORIGINAL_LABEL, format_legend_label, get_colour
from speechnlp.report.figures import bars, legend, new_figure
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment, File, Picture, Take, players
from speechnlp.report.sentences import counted, duration
from speechnlp.report.table_format import Table, format_heading
from speechnlp.util.checks import Array

_QUALITY = "snr_db", "segmental_snr_db", "stoi", "pesq"
_MARGINS = tuple(score.margin for score in SCORES.values())
COLUMNS = Columns(
    keys=("predictor", "trainer", "order", "mode", "coder", "shaping", "bitrate", "baseline"),
    means=("kbit_per_second", "bits_per_sample", *_QUALITY, "largest_error", *_MARGINS),
    spread=("bits_per_sample", *_QUALITY, *_MARGINS),
)
_EVERY = "predictor", "trainer", "order", "n_bytes", "kbit_per_second", "bits_per_sample"
_NOISE = "coding noise"


def summarise_recording(
    codings: Sequence[tuple[Row, Array]],
    original: Array,
    candidates: Sequence[LabelledPredictor],
    settings: Mapping[str, Any],
) -> Result:
    """Return the result for these rows and their decoded samples."""
    rows = [row for row, _ in codings]
    key = words.judged_by(rows)
    return Result(
        "code",
        "What does prediction buy in a coder?",
        words.INTRO,
        words.answer(rows, key, duration(len(original) / rows[0]["rate"])),
        [_table(rows, key)],
        rows,
        lambda: _attachments(codings, original, key),
        [Table(rows, (*_EVERY, *["largest_error"] * bool(rows[0]["bitrate"])), "Every size")],
        notes=[*method.refitted(candidates), *words.notes(rows, key)],
        method=words.how(candidates, rows[0], settings),
    )


def of_corpus(
    run: CorpusRun, candidates: Sequence[LabelledPredictor], settings: Mapping[str, Any], part: str
) -> Result:
    """Return the means of a finished run. The answer is about the rate that most files have."""
    overall = summarise(run, COLUMNS)
    summary = summarise(run, COLUMNS, run.by) if run.by else overall
    rate = commonest_rate(overall)
    by_rate = group_by(overall, lambda row: row["rate"])
    listed = by_rate.pop(rate)
    rows = notes.drop_training_rows(listed)
    key, said = words.judged_by(rows), []
    lead = words.leader(rows, key)
    count = lead["n_files"]
    for name in ("stoi", "pesq"):
        if 0 < (fewest := lead[count_column(name)]) < count:
            said.append(
                f"Only {fewest} of the {count} files have enough speech for {name.upper()}."
            )
    tables = [_table(own, words.judged_by(own)) for own in (listed, *by_rate.values())]
    answer = words.answer(rows, key)
    if run.by:
        named = [notes.with_group_names(row, run.by) for row in summary if row["rate"] == rate]
        tables.insert(1, _table(named, key, run.by))
        own = "predictor", "mode", "bitrate"
        same = [row for row in named if all(row[k] == lead[k] for k in own)]
        answer[-1:], said = [words.of_groups(same, run.by, key)], [answer[-1], *said]
    spread = "95 % intervals over speakers"
    if lead[get_statistic_column(key, "low")] is None:
        spread = "the middle half of the files"

    def files() -> list[Table]:
        shown, cut = notes.limit_page_rows(run)
        columns = "file", "speaker", "predictor", "kbit_per_second", *_QUALITY, "largest_error"
        return [Table(shown, columns, f"Each file{cut}")]

    means = f" Each point is a mean of up to {counted(count, 'file')}, and bands show {spread}."
    result = Result(
        "code",
        "What does prediction buy in a coder, over a corpus?",
        words.INTRO,
        answer,
        tables,
        run,
        lambda: [_quality(rows, key, means) if lead["bitrate"] else _sizes(rows)],
        page_only=files,
        facts={"summary": summary},
        notes=[*method.refitted(candidates), *said, *words.notes(rows, key)],
        source=f"The analysis covers {part} of each file.",
        method=words.how(candidates, lead, settings),
    )
    return notes.over_corpus(result, run, lead, run, COLUMNS)


def _table(rows: Sequence[Row], key: str, by: Sequence[str] = ()) -> Table:
    """The baseline's row comes first at each bit rate."""
    margin, labels = SCORES[key].margin, {row["baseline"] for row in rows}
    shown = [
        {
            **row,
            margin: "baseline" if row["predictor"] in labels else row[margin],
            "asked": row["bitrate"] and f"{row['bitrate'] / 1000:g}",
            "n_files": row.get(count_column(key)),
        }
        for row in rows
    ]
    shown.sort(key=lambda r: (*(r[label] for label in by), r["bitrate"] or 0, bool(r["baseline"])))
    ends = (get_statistic_column(margin, end) for end in ("low", "high"))
    scores = _QUALITY if rows[0]["bitrate"] else ("bits_per_sample",)
    caption = f"Coders at {rows[0]['rate'] / 1000:g} kHz."
    if name := words.baseline_of(rows):
        caption += f" The baseline is {name}."
        if rows[0]["bitrate"]:
            caption += f" The margin is in {format_heading(key)}."
    modes = [*dict.fromkeys((row["predictor"], row["mode"]) for row in rows)]
    mixed = len(modes) > len(dict(modes))  # a saved model on its training files too
    for label, mode in modes * (not mixed):
        caption += f" {label} is {mode}." * (mode not in (None, "causal"))
    columns = (
        *by,
        "predictor",
        "trainer",
        *["mode"] * mixed,
        "asked",
        "kbit_per_second",
        *scores,
        margin,
        *ends,
        "n_files",
    )
    return Table(shown, columns, caption)


def _attachments(
    codings: Sequence[tuple[Row, Array]], original: Array, key: str
) -> Iterator[Attachment]:
    rows, takes = [row for row, _ in codings], [Take(ORIGINAL_LABEL, "", {"": original})]
    rate = rows[0]["rate"]
    if rows[0]["bitrate"]:
        yield _quality(rows, key)
        for row, decoded in sorted(codings, key=lambda each: each[0]["bitrate"]):
            scores = (
                f"segmental SNR {row['segmental_snr_db']:.1f} dB; overall {row['snr_db']:.1f} dB"
            )
            if key in ("pesq", "stoi"):
                scores = f"{key.upper()} {row[key]:.{SCORES[key].digits}f}; {scores}"
            name = f"{row['predictor']} at {row['bitrate'] / 1000:g} kbit/s"
            takes.append(Take(name, scores, {"decoded": decoded, _NOISE: original - decoded}))
        text = (
            "The decoded speech, and the noise that coding added. Its loudness follows the"
            " overall SNR."
        )
        yield players(text, rate, takes, faint=_NOISE)
    else:
        yield _sizes(rows)
        yield players("Without loss, every result is the original.", rate, takes)
    yield from (File(row["file"], encode_float_wav(decoded, rate)) for row, decoded in codings)


def _quality(rows: Sequence[Row], key: str, means: str = "") -> Picture:
    known = [name for name in _QUALITY if all(row[name] is not None for row in rows)]
    keys = [*dict.fromkeys([key, *reversed(known)])]
    n_rows = -(-len(keys) // 2)
    figure, axes = new_figure(n_rows, 2, height=1 + 2 * n_rows, sharex=True)
    for panel, name in zip(axes.flat, keys, strict=False):
        plot.curves(
            [{**row, "role": "predictor"} for row in rows], "kbit_per_second", name, ax=panel
        )
        panel.set(xlabel="", ylabel=format_heading(name))
    for panel in axes.flat[len(keys) :]:
        panel.set_visible(False)
    for panel in axes[-1]:
        panel.set_xlabel("Bit rate (kbit/s)")
    legend(figure)
    caption = f"Quality against the bit rate that was measured. Higher is better.{means}"
    return Picture("quality_vs_bitrate", caption, figure)


def _sizes(rows: Sequence[Row]) -> Picture:
    figure, ((panel,),) = new_figure(height=1 + 0.4 * len(rows))
    sizes = {format_legend_label(row["predictor"]): row["bits_per_sample"] for row in rows}
    bars(panel, sizes, [get_colour(row["predictor"]) for row in rows], "Bits for each sample")
    return Picture("bits_per_sample", "The size of the lossless data. Shorter is better.", figure)
