"""Formant tracking, with the method and defaults of Praat's "To Formant (burg)"."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import fft

from speechnlp.lpc.analysis import lpc_frames
from speechnlp.lpc.spectrum import formants
from speechnlp.util.checks import Array, as_signal, check_integer, check_number, check_rate


class FormantTracks(NamedTuple):
    """The result of `track_formants`.

    Attributes
    ----------
    times : ndarray, shape (n_frames,)
        The centre of each frame, in seconds.
    frequencies : ndarray, shape (n_frames, n_formants)
        The formant frequencies in hertz, ascending in each row and padded with NaN.
    bandwidths : ndarray, shape (n_frames, n_formants)
        The corresponding −3 dB bandwidths in hertz.

    Examples
    --------
    >>> sn.lpc.track_formants(*sn.read_audio(sn.bundled("one.wav"))).frequencies.shape[1]
    5
    """

    times: Array
    frequencies: Array
    bandwidths: Array


def track_formants(
    samples: ArrayLike,
    rate: int,
    *,
    n_formants: int = 5,
    max_formant: float = 5500.0,
    window_seconds: float = 0.025,
    hop_seconds: float | None = None,
    pre_emphasis_hz: float = 50.0,
) -> FormantTracks:
    """Estimate the formant frequencies and bandwidths of a recording, frame by frame.

    The signal is resampled to twice `max_formant` and pre-emphasised. Burg's method then fits
    two poles per formant under a Gaussian window.

    Parameters
    ----------
    samples : array_like, shape (n,)
        The signal, at least twice `window_seconds` long.
    rate : int
        The sample rate in hertz.
    n_formants : int
        The number of formants below `max_formant`, from 1 to 50.
    max_formant : float
        The formant ceiling in hertz. 5500 suits female voices, and 5000 suits male voices.
    window_seconds : float
        The effective duration of the window. The Gaussian window is twice as long.
    hop_seconds : float, optional
        The time between frames. The default is a quarter of `window_seconds`.
    pre_emphasis_hz : float
        The corner frequency, above which pre-emphasis adds 6 dB per octave.

    Returns
    -------
    FormantTracks
        `times`, `frequencies` and `bandwidths`.

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal or is too short, or if another parameter is out of
        range.

    Examples
    --------
    >>> tracks = sn.lpc.track_formants(*sn.read_audio(sn.bundled("arctic_a0009.wav")))
    >>> bool(400 < np.nanmedian(tracks.frequencies[:, 0]) < 700)
    True
    """
    signal, rate = as_signal(samples), check_rate(rate)
    order = 2 * check_integer("n_formants", n_formants, 1, 50)
    analysis_rate = 2 * round(check_number("max_formant", max_formant, 100, 96_000))
    check_number("window_seconds", window_seconds, 1e-3, 10)
    if hop_seconds is None:
        hop_seconds = window_seconds / 4
    else:
        hop_seconds = check_number("hop_seconds", hop_seconds, 0)
    corner_hz = check_number("pre_emphasis_hz", pre_emphasis_hz, 0)
    # FFT resampling has neither aliasing nor passband roll-off, either of which would move a pole.
    rate_gcd = np.gcd(rate, analysis_rate)
    block_count = fft.next_fast_len((len(signal) + 2000) * rate_gcd // rate + 1, real=True)
    spectrum = fft.rfft(signal - signal.mean(), block_count * rate // rate_gcd)
    resampled = fft.irfft(spectrum, block_count * analysis_rate // rate_gcd)
    frames = lpc_frames(
        resampled[: len(signal) * analysis_rate // rate],
        order,
        frame_length=round(2 * window_seconds * analysis_rate),
        hop_length=max(1, round(hop_seconds * analysis_rate)),
        method="burg",
        window="gaussian",
        pre_emphasis=np.exp(-2 * np.pi * corner_hz / analysis_rate),
    )
    return FormantTracks(frames.times(analysis_rate), *formants(frames.coefficients, analysis_rate))
