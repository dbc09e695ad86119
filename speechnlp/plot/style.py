"""Colours, line styles and labels shared by all figures. Matplotlib is imported on first use."""

import zlib
from typing import Any

lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

ORIGINAL_LABEL = "original"  # the label of the input signal, and its key in `_LINE_STYLES`
FOREGROUND_COLOUR, GREY = "#333333", "#8A8A8A"
MAX_LABEL_LENGTH = 30  # characters
# (colour, marker, line style). The colours are colour-blind safe (Okabe and Ito; Tol), and the
# markers and line styles distinguish the series in greyscale.
_LINE_STYLES = {
    ORIGINAL_LABEL: (FOREGROUND_COLOUR, "o", "-"),
    "lpc": ("#0072B2", "s", "--"),
    "lowd": ("#D55E00", "o", "-"),
    "dynamic": ("#009E73", "^", "-."),
    "rls": ("#CC79A7", "v", (0, (1, 1))),
    "online": ("#332288", "D", (0, (6, 1))),
    "opus": ("#000000", "*", "-"),
    "opus-voip": ("#777777", "X", "--"),
    "g726": ("#E69F00", "P", "-."),
}
_FALLBACK_STYLES = (
    ("#882255", "P", "-"), ("#999933", "X", "--"), ("#56B4E9", "<", "-."), ("#E69F00", ">", "-"),
    ("#117733", "*", "--"), ("#AA4499", "h", "-."), ("#44AA99", "p", "-"),
)  # fmt: skip


def get_line_style(label: str) -> dict[str, Any]:
    """Return the Matplotlib keywords `color`, `marker` and `linestyle` for a series' `label`.

    An unknown label selects a fallback style by its CRC-32, so it is the same in every figure.
    """
    style = (
        _LINE_STYLES.get(label)
        or _FALLBACK_STYLES[zlib.crc32(label.encode(errors="replace")) % len(_FALLBACK_STYLES)]
    )
    return dict(zip(("color", "marker", "linestyle"), style, strict=True))


def get_colour(label: str) -> str:
    """Return the colour of the series `label`."""
    return get_line_style(label)["color"]


def format_legend_label(label: str) -> str:
    """Return `label` shortened to `MAX_LABEL_LENGTH`, and escaped for a legend.

    Matplotlib parses text between dollar signs as mathtext, and omits a label that starts with "_".
    """
    half = MAX_LABEL_LENGTH // 2
    shortened = label if len(label) <= MAX_LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"
    return shortened.replace("$", r"\$").lstrip("_")


def get_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or pyplot's current axes if it is None."""
    if ax is None:
        return pyplot.gca()
    return ax
