"""The frame around `plot`'s drawings: one size that suits a column, a phone and a projector."""

import io
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure

from speechnlp.plot.style import format_legend_label

WIDTH_INCHES = 5.2  # at a column's 3.5 inches, the lettering is about 7 points


@cache
def _figure_class() -> type:
    class ShownFigure(Figure):
        def _repr_png_(self) -> bytes:  # a notebook shows it without pyplot
            return render(self, ["png"], dpi=110)[0]

    return ShownFigure


def new_figure(n_rows: int = 1, n_columns: int = 1, *, height: float = 3.2, **sharing: Any) -> Any:
    """Return (figure, axes), with axes of shape (n_rows, n_columns); `height` is in inches."""
    figure = _figure_class()(figsize=(WIDTH_INCHES, height), layout="constrained")
    axes = figure.subplots(n_rows, n_columns, squeeze=False, **sharing)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, axes


def title(panel: Any, label: str, note: str = "") -> None:
    """Put a label, shortened if need be, above a panel."""
    panel.set_title(format_legend_label(label) + note, loc="left", fontsize=10)


def shared_labels(figure: Any, axes: Any) -> None:
    """Name each axis once for the whole figure."""
    figure.supxlabel(axes[0, 0].get_xlabel(), fontsize=10)
    figure.supylabel(axes[0, 0].get_ylabel(), fontsize=10)
    for panel in axes.flat:
        panel.set(xlabel="", ylabel="")


def legend(figure: Any) -> None:
    """Put one entry for each label below the figure."""
    entries: dict[str, Any] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        columns = max(1, min(4, 76 // (8 + max(map(len, entries)))))
        where = {"loc": "outside lower center", "ncols": columns, "frameon": False, "fontsize": 9.5}
        figure.legend(entries.values(), entries, handlelength=2.6, columnspacing=1.2, **where)


def bars(panel: Any, values: Mapping[str, float], colours: Sequence[str], axis: str) -> None:
    """Draw a bar for each label, from the top down, with its value beside it."""
    drawn = panel.barh(list(values), list(values.values()), 0.65, color=colours)
    panel.bar_label(drawn, fmt="%.1f" if axis.endswith("(dB)") else "%.2f", padding=3)
    panel.set(xlabel=axis, ylim=(len(values) - 0.5, -0.5))
    panel.margins(x=0.12)
    panel.grid(False)


def render(figure: Any, formats: Sequence[str], dpi: int = 170) -> list[bytes]:
    """Return the figure in each format, without a date, so that runs repeat."""
    undated = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
    files = []
    with rc_context({"svg.hashsalt": "speechnlp", "pdf.fonttype": 42}):
        for kind in formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated[kind])
            figure.set_layout_engine(None)  # it is laid out now, which takes half of the time
            files.append(buffer.getvalue())
    return files
