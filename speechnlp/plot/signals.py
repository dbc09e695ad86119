"""Plots of a signal: waveform, prediction and residual, spectrogram and phase portrait."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from speechnlp.evaluation.result import Evaluation
from speechnlp.frontend.framing import slice_with_padding
from speechnlp.plot.style import FOREGROUND_COLOUR, GREY, get_axes
from speechnlp.util.checks import as_signal, check_number, check_rate
from speechnlp.util.decibels import ratio_to_db

MAX_WAVEFORM_BINS = 1500
MAX_SPECTROGRAM_COLUMNS = 1000  # about the width of a figure in pixels
DYNAMIC_RANGE_DB = 70


def waveform(
    samples: ArrayLike, rate: int, *, start: float = 0.0, ax: Axes | None = None, **style: Any
) -> Axes:
    """Plot a waveform: as a line, or above 4500 samples as its min-max envelope.

    Parameters
    ----------
    samples : array_like
        The mono signal.
    rate : int
        The sample rate, in hertz.
    start : float
        The time of the first sample, in seconds.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.
    **style
        Properties for `ax.plot` or `ax.fill_between`, such as `color` and `label`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal, or if `rate` is out of range.

    Examples
    --------
    >>> sn.plot.waveform(np.sin(0.3 * np.arange(200)), 8000).get_xlabel()
    'Time (s)'
    """
    ax, signal, style = get_axes(ax), as_signal(samples), {"color": FOREGROUND_COLOUR} | style
    bin_length = -(-len(signal) // MAX_WAVEFORM_BINS)
    if bin_length <= 3:
        times = start + np.arange(len(signal)) / check_rate(rate)
        style.setdefault("linewidth", 0.9)
        ax.plot(times, signal, **style)
    else:
        bin_starts = np.arange(0, len(signal), bin_length)
        times = start + np.linspace(0, len(signal) - 1, len(bin_starts)) / check_rate(rate)
        lower, upper = (ufunc.reduceat(signal, bin_starts) for ufunc in (np.minimum, np.maximum))
        style["linewidth"] = 0.4
        ax.fill_between(times, lower, upper, **style)
    ax.margins(x=0)
    ax.set(xlabel="Time (s)", ylabel="Amplitude")
    return ax


def prediction(
    result: Evaluation, *, ax: Axes | None = None, color: str = "#D55E00", legend: bool = True
) -> Axes:
    """Plot the scored signal, its prediction and the residual on one amplitude scale.

    Above 4500 samples the prediction is omitted, since its envelope would hide the signal's.

    Parameters
    ----------
    result : Evaluation
        The result of `sn.evaluate` or `sn.score`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.
    color : str
        The Matplotlib colour of the residual.
    legend : bool
        Whether to draw a legend.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> ax = sn.plot.prediction(sn.evaluate("lpc", np.sin(0.3 * np.arange(400)), 8000))
    >>> ax.get_legend_handles_labels()[1]
    ['signal', 'prediction', 'residual']
    """
    ax, signal = get_axes(ax), result.prediction + result.residual
    options: dict[str, Any] = {
        "rate": result.rate,
        "start": result.scored.start / result.rate,
        "ax": ax,
    }
    waveform(signal, color="#C8C8C8", linewidth=2.5, label="signal", **options)
    if len(signal) <= 3 * MAX_WAVEFORM_BINS:
        waveform(
            result.prediction, color=FOREGROUND_COLOUR, linewidth=0.6, label="prediction", **options
        )
    waveform(result.residual, color=color, label="residual", **options)
    # The residual lies around 0, which the range of a signal with a DC offset may exclude.
    min_extent = 0.2 * np.ptp(signal)
    ax.set_ylim(min(1.15 * signal.min(), -min_extent), max(1.15 * signal.max(), min_extent))
    if legend:
        ax.legend(loc="upper right", ncols=3, fontsize="small")
    return ax


def spectrogram(
    samples: ArrayLike,
    rate: int,
    *,
    start: float = 0.0,
    window_seconds: float = 0.032,
    peak: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a greyscale spectrogram with a dynamic range of 70 dB. Darker is higher power.

    The image has at most 1000 columns. Where a column spans several frames, it shows their
    maximum at each frequency, so that a transient stays visible.

    Parameters
    ----------
    samples : array_like
        The mono signal. Its mean is removed.
    rate : int
        The sample rate, in hertz.
    start : float
        The time of the first sample, in seconds.
    window_seconds : float
        The length of the Hann window, in seconds, limited to half the signal. A long window
        resolves harmonics, and a short one shows formants.
    peak : float, optional
        The reference amplitude: a sinusoid of half this amplitude is at 0 dB, which is black.
        Pass one value to give several plots the same scale. By default it is the signal's peak.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal, or if `rate` or `window_seconds` is out of range.

    Examples
    --------
    >>> sn.plot.spectrogram(np.sin(0.3 * np.arange(2000)), 8000).get_ylim()[1].item()
    4.0
    """
    ax, signal, rate = get_axes(ax), as_signal(samples), check_rate(rate)
    check_number("window_seconds", window_seconds, 0, exclude_low=True)
    length = max(2, min(len(signal) // 2, round(window_seconds * rate)))
    mean, window = signal.mean(), np.hanning(length + 2)[1:-1]
    n_columns = min(MAX_SPECTROGRAM_COLUMNS, -(-len(signal) // max(1, length // 8)))
    edges = np.arange(n_columns + 1) * len(signal) // n_columns
    # Frames per column, for an overlap of at least 50 %: no sample falls between two windows.
    n_frames = -(-int(np.diff(edges).max()) // (length // 2))
    magnitudes = np.empty((length + 1, n_columns))
    for column, (left, right) in enumerate(pairwise(edges.tolist())):
        segment = slice_with_padding(signal, left - length // 2, right + length, mean) - mean
        starts = (2 * np.arange(n_frames) + 1) * (right - left) // (2 * n_frames)
        frames = sliding_window_view(segment, length)[starts] * window
        magnitudes[:, column] = np.abs(np.fft.rfft(frames, 2 * length)).max(axis=0) / window.sum()
    peak = peak or max(signal.max() - mean, mean - signal.min())
    image = ratio_to_db(magnitudes**2, (peak / 4) ** 2)
    extent = start, start + len(signal) / rate, 0, rate / 2000
    ax.imshow(
        image,
        origin="lower",
        aspect="auto",
        extent=extent,
        cmap="Greys",
        vmin=-DYNAMIC_RANGE_DB,
        vmax=0,
    )
    ax.grid(False)
    ax.set(xlabel="Time (s)", ylabel="Frequency (kHz)")
    return ax


def phase_portrait(
    samples: ArrayLike,
    rate: int,
    *,
    delay_seconds: float = 0.0005,
    ax: Axes | None = None,
    color: str = GREY,
) -> Axes:
    """Plot x(t) against x(t − delay), with a marker on the last point.

    A periodic signal, such as a sustained vowel, is a closed curve.

    Parameters
    ----------
    samples : array_like
        The mono signal.
    rate : int
        The sample rate, in hertz.
    delay_seconds : float
        The delay, in seconds. It is rounded to a whole number of samples, at least 1.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.
    color : str
        The Matplotlib colour of the curve.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal, or if `rate` is out of range.

    Examples
    --------
    >>> sn.plot.phase_portrait(np.sin(0.3 * np.arange(200)), 8000).get_xlabel()
    'x(t − 0.5 ms)'
    """
    ax, signal = get_axes(ax), as_signal(samples)
    delay = max(1, round(delay_seconds * check_rate(rate)))
    marked = [-1] if len(signal) > delay else []
    ax.plot(
        signal[:-delay], signal[delay:], color=color, linewidth=0.6, marker=".", markevery=marked
    )
    ax.set(xlabel=f"x(t − {1000 * delay / rate:.2g} ms)", ylabel="x(t)")
    return ax
