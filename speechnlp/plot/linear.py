"""Plots of linear prediction: the spectral envelope, the poles and the formant tracks."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from speechnlp import lpc
from speechnlp.lpc.conversions import as_coefficients
from speechnlp.plot.signals import spectrogram
from speechnlp.plot.style import GREY, get_axes, get_colour
from speechnlp.util.checks import as_signal
from speechnlp.util.decibels import ratio_to_db

MAX_FORMANT_BANDWIDTH_HZ = 600


def envelope(frame: ArrayLike, rate: int, order: int = 12, *, ax: Axes | None = None) -> Axes:
    """Plot the LPC envelope of a frame over its Hamming-windowed power spectrum.

    Parameters
    ----------
    frame : array_like
        The samples of one frame, typically a few pitch periods. Its mean is removed.
    rate : int
        The sample rate, in hertz.
    order : int
        The LPC order.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `frame` is not a finite mono signal, or if `order` or `rate` is out of range.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    >>> sn.plot.envelope(samples[1200:1456], rate).get_legend_handles_labels()[1]
    ['spectrum', 'LPC envelope, order 12']
    """
    ax, signal = get_axes(ax), as_signal(frame)
    n_fft, window = max(1024, 2 * len(signal)), np.hamming(len(signal))
    model = lpc.lpc_frames(signal, order, frame_length=len(signal), hop_length=1, remove_mean=True)
    a, error_power = model.coefficients, model.error_power
    frequencies, power = lpc.spectral_envelope(a, rate, error_power=error_power, n_fft=n_fft)
    spectrum = np.abs(np.fft.rfft((signal - signal.mean()) * window, n_fft)) ** 2
    kilohertz, label = frequencies / 1000, f"LPC envelope, order {order}"
    ax.plot(kilohertz, ratio_to_db(spectrum, window @ window), color=GREY, lw=0.8, label="spectrum")
    ax.plot(kilohertz, ratio_to_db(power[0], 1), color=get_colour("lpc"), lw=2, label=label)
    ax.set(xlabel="Frequency (kHz)", ylabel="Power (dB)", xlim=(0, rate / 2000))
    ax.legend(fontsize="small")
    return ax


def poles(coefficients: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot the poles of the synthesis filter 1/A(z) and the unit circle in the z-plane.

    A pole near the unit circle is a formant of narrow bandwidth.

    Parameters
    ----------
    coefficients : array_like of shape (order + 1,)
        The prediction-error filter A(z), as [1, a1, …, ap].
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `coefficients` is not one finite filter of that form.

    Examples
    --------
    >>> sn.plot.poles([1, -0.5]).lines[-1].get_xydata()
    array([[0.5, 0. ]])
    """
    roots = np.roots(as_coefficients(as_signal(coefficients, "coefficients")))
    ax, angles = get_axes(ax), np.linspace(0, 2 * np.pi, 200)
    ax.plot(np.cos(angles), np.sin(angles), color=GREY, linewidth=0.8)
    ax.plot(roots.real, roots.imag, "x", color=get_colour("lpc"), markeredgewidth=1.5)
    ax.set(xlabel="Real part", ylabel="Imaginary part", aspect="equal")
    return ax


def formants(samples: ArrayLike, rate: int, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Plot formant tracks over a wide-band spectrogram.

    A formant is drawn where its bandwidth is below 600 Hz, and the signal is within 26 dB of its
    loudest 20 ms.

    Parameters
    ----------
    samples : array_like
        The mono signal.
    rate : int
        The sample rate, in hertz.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on; by default pyplot's current axes.
    **options
        Keyword arguments for `sn.lpc.track_formants`. `max_formant` also limits the frequency axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal, or if `rate` or an option is out of range.

    Examples
    --------
    >>> sn.plot.formants(*sn.read_audio(sn.bundled("one.wav"))).get_ylabel()
    'Frequency (kHz)'
    """
    signal = as_signal(samples)
    ax = spectrogram(signal, rate, window_seconds=0.008, ax=ax)
    tracks = lpc.track_formants(signal, rate, **options)
    block_rms = np.array(
        [block.std() for block in np.array_split(signal, 1 + len(signal) * 50 // rate)]
    )
    block_indices = (tracks.times * rate / len(signal) * len(block_rms)).astype(int)
    is_active = block_rms.take(block_indices, mode="clip") > block_rms.max() / 20
    is_narrow = tracks.bandwidths < MAX_FORMANT_BANDWIDTH_HZ
    frequencies = np.where(is_narrow & is_active[:, None], tracks.frequencies, np.nan)
    ax.plot(tracks.times, frequencies / 1000, ".", color=get_colour("lowd"), markersize=2.5)
    ax.set_ylim(0, min(rate / 2, options.get("max_formant", 5500)) / 1000)
    return ax
