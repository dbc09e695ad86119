"""Line plots of results against order, noise level, bit rate or time."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from speechnlp.evaluation.measures import compute_block_energies
from speechnlp.evaluation.result import Evaluation
from speechnlp.evaluation.result_rows import Row, get_statistic_column, group_by
from speechnlp.frontend.activity import get_block_length
from speechnlp.plot.style import GREY, format_legend_label, get_axes, get_line_style
from speechnlp.util.decibels import ratio_to_db

MAX_TICK_LABELS = 8  # on the order axis; the other orders get minor ticks
MAX_TIME_BINS = 60


def curves(
    rows: Iterable[Row], x: str = "order", y: str = "gain_db", *, ax: Axes | None = None
) -> Axes:
    """Plot one column of result rows against another, with one line per predictor.

    Baselines are drawn in grey, behind the other lines. The rows of a corpus's `summary` also get
    error bands: the 95 % confidence interval if they have one, or else the files' quartiles.

    Parameters
    ----------
    rows : iterable of dict
        Result rows of one mode and sample rate, grouped into lines by their "predictor" column.
    x : str
        The column on the horizontal axis. A predictor without it is drawn as a horizontal line.
    y : str
        The column on the vertical axis. Rows without it are skipped.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> rows = [{"predictor": "lpc", "order": order, "gain_db": order / 2} for order in (2, 4)]
    >>> sn.plot.curves(rows).lines[-1].get_xydata()
    array([[2., 1.],
           [4., 2.]])
    """
    ax, baseline_styles = get_axes(ax), cycle(["-", ":", "--", "-."])
    valid_rows = [row for row in rows if row.get(y) is not None]
    for label, points in group_by(valid_rows, lambda row: row["predictor"]).items():
        style = get_line_style(label)
        style.update(markersize=4.5, linewidth=1.6, zorder=3)
        if points[0].get("role") == "baseline":
            linestyle = next(baseline_styles)
            style = {"color": GREY, "linestyle": linestyle, "linewidth": 1.1, "zorder": 2}
            style["marker"] = "." if len(points) == 1 else ""
        style["label"] = format_legend_label(label)
        if points[0].get(x) is None:  # independent of x, such as a predictor without an order
            style["marker"] = ""
            ax.axhline(points[0][y], **style)
            continue
        x_values = [point[x] for point in points]
        ax.plot(x_values, [point[y] for point in points], **style)
        if (band := _get_error_band(points, y)) and len(points) > 1:
            ax.fill_between(x_values, *band, color=style["color"], alpha=0.15, linewidth=0)
        elif band:
            ax.vlines(x_values, *band, color=style["color"], alpha=0.6, linewidth=2)
    ax.set(xlabel=_format_axis_label(x), ylabel=_format_axis_label(y))
    if x == "order":
        orders = sorted({row[x] for row in valid_rows if row.get(x) is not None})
        ax.set_xticks(orders, minor=True)
        ax.set_xticks(orders[:: 1 + (len(orders) - 1) // MAX_TICK_LABELS or 1])
    return ax


def _get_error_band(rows: list[Row], column: str) -> tuple[list, list] | None:
    """Return (lower, upper) for `column`: its confidence interval, its quartiles, or None."""
    for statistics in ("low", "high"), ("q1", "q3"):
        lower, upper = (
            [row.get(get_statistic_column(column, statistic)) for row in rows]
            for statistic in statistics
        )
        if None not in lower:
            return lower, upper
    return None


def _format_axis_label(column: str) -> str:
    """Return the axis label for a column name, such as "Gain (dB)" for "gain_db"."""
    name = column.removesuffix("_db").replace("_", " ").capitalize().replace("snr", "SNR")
    return f"{name} (dB)" if column.endswith("_db") else name


def gain_over_time(result: Evaluation, *, ax: Axes | None = None, **style: Any) -> Axes:
    """Plot the prediction gain against time, in at most 60 bins of 20 ms blocks.

    Blocks over 40 dB below the loudest are excluded. A bin of only such blocks is a gap.

    Parameters
    ----------
    result : Evaluation
        The result of `sn.evaluate` or `sn.score`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.
    **style
        Line properties for `ax.plot`, such as `color` and `label`. Markers are drawn only for
        fewer than 20 bins.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> result = sn.evaluate("lpc", *sn.read_audio(sn.bundled("one.wav")), mode="causal")
    >>> sn.plot.gain_over_time(result).get_ylabel()
    'Gain (dB)'
    """
    ax = get_axes(ax)
    times, gains = compute_gains_over_time(result)
    style.setdefault("linewidth", 1.3)
    style["marker"] = style.get("marker", ".") if len(times) < 20 else ""
    ax.plot(times, gains, **style)
    ax.set(xlabel="Time (s)", ylabel="Gain (dB)")
    return ax


def compute_gains_over_time(result: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """Return each time bin's centre in seconds, and its gain in dB (NaN if no block is active)."""
    signal_energy, error_energy, is_active = compute_block_energies(
        result.prediction + result.residual, result.residual, result.rate
    )
    n_blocks = len(signal_energy)
    blocks_per_bin = -(-n_blocks // MAX_TIME_BINS)
    bin_starts = np.arange(0, n_blocks, blocks_per_bin)
    bin_stops = np.minimum(bin_starts + blocks_per_bin, n_blocks)  # the last bin may be shorter
    bin_centres = (bin_starts + bin_stops) / 2
    signal_energy, error_energy, active_counts = (
        np.add.reduceat(values * is_active, bin_starts)
        for values in (signal_energy, error_energy, 1)
    )
    times = (result.scored.start + bin_centres * get_block_length(result.rate)) / result.rate
    return times, np.where(active_counts, ratio_to_db(signal_energy, error_energy), np.nan)
