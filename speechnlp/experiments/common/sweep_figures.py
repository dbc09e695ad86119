"""Gain and margin along a sweep, for one segment or for a corpus's means."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from speechnlp import plot
from speechnlp.evaluation.baselines import MATCHED_BASELINE_PREFIX
from speechnlp.evaluation.result_rows import Row, group_by
from speechnlp.plot.style import format_legend_label, get_line_style
from speechnlp.report.figures import legend, new_figure, title
from speechnlp.report.section import Picture
from speechnlp.report.sentences import baseline_name

MAX_LINES = 40  # of intervals, in one panel


class Axis(NamedTuple):
    """What a sweep varies."""

    name: str  # ends the names of its figures
    words: str  # for their captions
    draw: Callable[[Sequence[Row], str, Any], Any]  # rows, the column to show, and a panel


def order_axis(orders: Collection[int]) -> Axis:
    """Return the axis of these orders. A baseline of another order is a level line."""

    def draw(rows: Sequence[Row], y: str, panel: Any) -> None:
        placed = [
            {**row, "predictor": baseline_name(row["predictor"], row["order"]), "order": None}
            if row.get("role") == "baseline" and row["order"] not in orders
            else row
            for row in rows
        ]
        plot.curves(placed, "order", y, ax=panel)

    return Axis("vs_order", "against the order, which is how many past samples are read", draw)


def sweep_pictures(
    axis: Axis, rows: Sequence[Row], linear: Collection[str], what: str = ""
) -> Iterator[Picture]:
    """Yield the gains, and then any margins but those of the `linear` predictors."""
    baselines = {row["baseline"] for row in rows if row.get("role") != "baseline"}
    shown = [row for row in rows if row.get("role") != "baseline" or row["predictor"] in baselines]
    panels = group_by(shown, lambda row: f"{_samples(row)}, {row['rate'] / 1000:g} kHz")
    caption = f"The gain {axis.words}. {what}".strip()
    yield Picture(f"gain_{axis.name}", caption, _figure(axis, panels, "gain_db"))

    compared = [r for r in rows if r["margin_db"] is not None and r["predictor"] not in linear]
    if panels := group_by(
        compared, lambda r: f"{_samples(r)},\nover {baseline_name(r['baseline'])}"
    ):
        caption = f"The margin {axis.words}. Above zero, a predictor beats the baseline. {what}"
        if any(row["predictor"].startswith(MATCHED_BASELINE_PREFIX) for row in compared):
            caption = f"{caption.strip()} Grey lines are linear controls."
        yield Picture(f"margin_{axis.name}", caption.strip(), _figure(axis, panels, "margin_db"))


def _samples(row: Row) -> str:
    return row.get("samples_of", row["mode"])


def _figure(axis: Axis, panels: Mapping[str, Sequence[Row]], y: str) -> Any:
    n_rows = -(-len(panels) // 2)
    figure, axes = new_figure(n_rows, min(2, len(panels)), height=1 + 2.6 * n_rows)
    for panel, (heading, shown) in zip(axes.flat, panels.items(), strict=False):
        if y == "margin_db":
            panel.axhline(0, color="black", linewidth=0.8)
        axis.draw(shown, y, panel)
        title(panel, "", heading)
    for panel in axes[:, 1:].flat:
        panel.set(ylabel="", visible=panel.has_data())
    legend(figure)
    return figure


def interval_picture(rows: Sequence[Row], by: Sequence[str]) -> Picture:
    """Return a panel of mean margins for each baseline, or else of gains, with their spread."""
    compared = [row for row in rows if row["baseline"]]
    rows, key = compared or rows, "margin" if compared else "gain"
    ends, spread = ("low", "high"), "95 % intervals over speakers"
    if any(row[f"{key}_low_db"] is None for row in rows):
        ends, spread = ("q1", "q3"), "the quartiles of the files, where there are several"

    def name_of(row: Row) -> str:
        return ", ".join(row[label] for label in by) or row["predictor"]

    def heading(row: Row) -> str:
        over = f", over {baseline_name(row['baseline'], row['baseline_order'])}" if compared else ""
        return f"{row['mode']}, {row['rate'] / 1000:g} kHz{over}"

    names = list(dict.fromkeys(map(name_of, rows)))
    panels = group_by((row for row in rows if name_of(row) in names[:MAX_LINES]), heading)
    lines = [group_by(own, name_of) for own in panels.values()]
    heights = [0.8 + sum(0.15 + 0.08 * len(line) for line in own.values()) for own in lines]
    figure, axes = new_figure(len(panels), height=0.6 + sum(heights), height_ratios=heights)
    for panel, words, own in zip(axes.flat, panels, lines, strict=True):
        for place, line in enumerate(own.values()):
            for i, row in enumerate(line):
                y = place + 0.7 * ((i + 0.5) / len(line) - 0.5)
                look = get_line_style(row["predictor"])
                label = format_legend_label(row["predictor"]) if by else None
                panel.plot(row[f"{key}_db"], y, look["marker"], color=look["color"], label=label)
                if None not in (reach := [row[f"{key}_{end}_db"] for end in ends]):
                    panel.plot(reach, [y, y], "|-", color=look["color"])
        panel.set_yticks(range(len(own)), [*map(format_legend_label, own)], fontsize=9)
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set(xlabel=f"Mean {key} (dB)", ylim=(len(own) - 0.5, -0.5))
        title(panel, "", words)
    legend(figure)
    caption = f"The mean {key} of each predictor, with {spread}."
    if len(names) > MAX_LINES:
        caption += f" It shows the first {MAX_LINES} of {len(names)} groups; the table has all."
    return Picture("corpus", caption, figure)
