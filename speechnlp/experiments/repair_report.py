"""The summary text, tables, figures and audio of `speechnlp repair`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from speechnlp import plot
from speechnlp.corpus.notes import limit_page_rows
from speechnlp.evaluation.result_rows import Row, group_by
from speechnlp.plot.style import FOREGROUND_COLOUR, GREY
from speechnlp.report.figures import legend, new_figure, title
from speechnlp.report.result import Result
from speechnlp.report.section import LONGEST_CLIP_SECONDS, Attachment, File, Picture, Take, players
from speechnlp.report.sentences import counted, duration, listing
from speechnlp.report.table_format import Table
from speechnlp.restoration.detection import KINDS
from speechnlp.restoration.repair import COLUMNS, MAX_GAP_SECONDS, MISSING
from speechnlp.util.checks import Array, replace_nonfinite

TITLE = "What can prediction restore?"
INTRO = (
    "A predictor estimates each sample from its neighbours, so it can also estimate samples that"
    " were lost to clipping, dropouts and clicks."
)
SCOPE = "Noise, hum and reverberation are out of scope."
DETECTION_METHOD = (
    "Candidates are clipping levels in the amplitude histogram, jumps across full scale, constant"
    " runs, and outliers of the LPC residual. Each is tested against a local LPC model and against"
    " the rest of the recording, and is confirmed, listed as suspected, or dismissed."
)
OUTCOMES = "n_repairs", "n_left", "n_suspected"  # restored; too long to restore; unconfirmed
_KINDS = {  # the noun for one finding, and its colour
    "clipping": ("clipped passage", "#D55E00"),
    "wraparound": ("wrapped passage", "#E69F00"),
    "dropout": ("dropout", "#0072B2"),
    "click": ("click", "#009E73"),
    MISSING: ("named span", "#CC79A7"),
}
N_CLOSE_UPS, CLOSE_UP_SECONDS = 4, 0.008  # on either side


def summarise_recording(
    before: np.ndarray, after: Array, rate: int, rows: Sequence[Row], settings: Mapping[str, Any]
) -> Result:
    """Return the result for (frames, channels) and their findings."""
    kinds = count_by_kind(rows, settings["searched"])
    count = sum(kind["n_samples"] for kind in kinds)
    changes = "Every sample is unchanged."
    if count:
        percentage = 100 * count / after.size
        changes = (
            f"Repair changed {counted(count, 'sample')}, or {percentage:.2g} %, and no others."
        )
    page_rows, limit_note = limit_page_rows(rows)
    length = f"{duration(len(after) / rate)} at {rate} Hz"
    if after.shape[1] > 1:
        length += f" in {after.shape[1]} channels"
    return Result(
        "repair",
        TITLE,
        INTRO,
        [*describe_findings(kinds), changes],
        [Table(kinds, caption="The damage of each kind.")],
        rows,
        lambda: iter_attachments(before, after, rate, rows),
        page_only=lambda: [Table(page_rows, caption=f"Each finding{limit_note}")],
        facts={"rate": rate, "n_channels": after.shape[1], "settings": dict(settings)},
        notes=[*locate_unrepaired(rows), SCOPE],
        source=f"It lasts {length}, and the predictor is {settings['predictor']}.",
        method=describe_method(settings),
    )


def get_outcome(row: Row) -> str:
    """Return the element of `OUTCOMES` that counts a finding."""
    return "n_repairs" if row["restored"] else "n_left" if row["confirmed"] else "n_suspected"


def count_by_kind(rows: Iterable[Row], searched: bool) -> list[dict[str, Any]]:
    """Count the outcomes of each kind of damage that was searched for or found."""
    zeros = {"n_repairs": 0, "n_samples": 0, "n_left": 0, "n_suspected": 0}
    counts = {kind: dict(zeros) for kind in (KINDS if searched else [MISSING])}
    for row in rows:
        count = counts.setdefault(row["kind"], dict(zeros))
        count[get_outcome(row)] += 1
        count["n_samples"] += row["n_samples"] if row["restored"] else 0
    return [{"kind": kind} | count for kind, count in counts.items()]


def describe_findings(kinds: Sequence[Row]) -> list[str]:
    """Return at most two sentences: what was restored, and what was left unchanged."""
    restored, too_long, suspected = (
        listing([counted(row[key], _KINDS[row["kind"]][0]) for row in kinds if row[key]])
        for key in OUTCOMES
    )
    reasons = {f"longer than {duration(MAX_GAP_SECONDS)}": too_long, "suspected only": suspected}
    unchanged = "; ".join(f"{items} ({reason})" for reason, items in reasons.items() if items)
    sentences = {
        f"Prediction restored {restored}.": restored,
        f"Left unchanged: {unchanged}.": unchanged,
    }
    return [sentence for sentence, items in sentences.items() if items] or ["No damage was found."]


def locate_unrepaired(rows: Iterable[Row]) -> list[str]:
    """Return a sentence with the time of the first finding that was left unchanged, if any."""
    if (row := next((row for row in rows if not row["restored"]), None)) is None:
        return []
    location = f"{row['start']:.3f} to {row['end']:.3f} s"
    if "file" in row:
        location += f" of {row['file']}"
    return [f"The first unchanged finding is at {location}; repair.csv lists them all."]


def describe_output(file: Row) -> list[str]:
    """Return sentences on a repaired file's gain, its peak, and the metadata that it lacks."""
    sentences = []
    if gain_db := file["output_gain_db"]:
        sentences.append(f"The file is attenuated by {-gain_db:.2f} dB, so that its peaks fit.")
    if file["peak"] > 1:
        excess_db = np.ceil(200 * np.log10(file["peak"])) / 10
        sentences.append(
            f"The file exceeds full scale: attenuate it by {excess_db} dB to convert it."
        )
    if file["dropped_metadata"]:
        sentences.append(f"Metadata that was not copied: {file['dropped_metadata']}.")
    return sentences


def describe_method(settings: Mapping[str, Any]) -> list[str]:
    """Return sentences on how the samples were selected and restored."""
    sentences = [
        DETECTION_METHOD if settings["searched"] else "The named samples and any NaN were filled.",
        f"The predictor {settings['predictor']} extrapolated into each run from both sides.",
    ]
    if settings["pretrained"]:
        sentences.append("It was trained earlier, and was not refitted.")
    if settings["refine"]:
        sentences.append("Least squares on LPC residuals then refined that estimate.")
    else:
        sentences.append("That estimate was not refined.")
    return [*sentences, "Each channel was processed separately."]


def iter_attachments(
    before: np.ndarray, after: Array, rate: int, rows: Sequence[Row], file: str = ""
) -> Iterator[Attachment]:
    """Show and play the channel that has the largest repair. `file` names one of a directory."""
    ranked = sorted(rows, key=lambda row: -row["largest_change"])
    channel = ranked[0]["channel"] if rows else 0
    ranked = [row for row in ranked if row["channel"] == channel]
    old, new = (replace_nonfinite(x[:, channel].astype(float)) for x in (before, after))
    subject = f"{file}, the most damaged file" if file and rows else file or "the recording"
    if after.shape[1] > 1:
        subject = f"channel {channel} of {subject}"
    yield Picture(
        "repairs",
        f"The waveform of {subject}, with a mark above each repair.",
        _plot_waveforms(old, new, rate, ranked),
    )
    if restored := [row for row in ranked if row["restored"]]:
        caption = "The largest repairs, with at least one of each kind."
        yield Picture("worst_repairs", caption, _plot_close_ups(old, new, rate, restored))
    max_length = LONGEST_CLIP_SECONDS * rate
    first = (
        max(min(round(ranked[0]["start"] * rate) - max_length // 2, len(new) - max_length), 0)
        if rows
        else 0
    )
    if len(new) > max_length:
        subject += f", for {LONGEST_CLIP_SECONDS} s from {first / rate:.0f} s"
    takes = [
        Take(name, "", {"": x[first : first + max_length]})
        for name, x in (("before", old), ("after", new))
    ]
    yield players(f"The audio of {subject}.", rate, takes)
    if not rows:  # a program that reads the table should find one
        yield File(
            "repair.csv", ",".join([*["file"] * bool(file), "channel", *COLUMNS]).encode() + b"\r\n"
        )


def _plot_waveforms(old: Array, new: Array, rate: int, rows: Sequence[Row]) -> Any:
    figure, ((marks,), (upper,), (lower,)) = new_figure(
        3, height=3.8, sharex=True, height_ratios=[1, 3, 3]
    )
    lower.sharey(upper)
    for ax, name, samples in ((upper, "before", old), (lower, "after", new)):
        plot.waveform(samples, rate, ax=ax).set(xlabel="", ylabel=name.capitalize())
    lower.set_xlabel("Time (s)")
    lanes = group_by(rows, lambda row: row["kind"] if row["restored"] else "unchanged")
    for lane, (kind, group) in enumerate(sorted(lanes.items())):
        spans = [(row["start"], row["end"] - row["start"]) for row in group]
        colour = _KINDS[kind][1] if kind in _KINDS else GREY
        marks.broken_barh(
            spans,
            (lane, 0.7),
            color=colour,
            linewidth=0.8,
            label=kind,
            rasterized=len(group) > 1000,
        )
    marks.set_axis_off()
    legend(figure)
    return figure


def _plot_close_ups(old: Array, new: Array, rate: int, ranked: Sequence[Row]) -> Any:
    largest = [group[0] for group in group_by(ranked, lambda row: row["kind"]).values()]
    chosen = [*largest, *(row for row in ranked[:N_CLOSE_UPS] if row not in largest)][:N_CLOSE_UPS]
    n_rows, margin = -(-len(chosen) // 2), round(CLOSE_UP_SECONDS * rate)
    figure, axes = new_figure(n_rows, min(len(chosen), 2), height=0.9 + 1.7 * n_rows)
    for ax, row in zip(axes.flat, chosen, strict=False):
        start, stop = round(row["start"] * rate), round(row["end"] * rate)
        if row["kind"] == "clipping":  # a passage has many peaks
            start = stop = start + int(np.abs(new[start:stop] - old[start:stop]).argmax())
        span = np.arange(max(start - margin, 0), min(stop + margin, len(new)))
        times = 1000 * (span - start) / rate
        ax.plot(times, old[span], color="#E69F00", linewidth=1.8, label="before")
        ax.plot(times, new[span], color=FOREGROUND_COLOUR, linewidth=0.8, label="after")
        title(ax, f"{row['kind']} at {start / rate:.3f} s")
    for ax in axes.flat[len(chosen) :]:
        ax.set_visible(False)
    for ax in axes.flat[max(len(chosen) - 2, 0) :]:
        ax.set_xlabel("Time from there (ms)")
    figure.supylabel("Amplitude", fontsize=10)
    legend(figure)
    return figure
