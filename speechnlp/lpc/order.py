"""Model order selection: the prediction gain at every order, and the AIC and MDL criteria."""

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.digital_silence import to_compacted_slice
from speechnlp.frontend.activity import UNSCORED_SAMPLE_COUNT, compact_signal, get_scoring_slice
from speechnlp.frontend.framing import FrameSchedule, slice_with_padding
from speechnlp.frontend.segments import seconds_to_slice
from speechnlp.jit.compiler import kernel
from speechnlp.lpc.analysis import FRAME_SECONDS, HOP_SECONDS, lpc_frames
from speechnlp.lpc.conversions import lpc_to_reflection
from speechnlp.util.checks import Array, as_signal, check_choice, check_not_constant, check_rate
from speechnlp.util.decibels import ratio_to_db


def lpc_gains(
    samples: ArrayLike,
    rate: int,
    max_order: int = 32,
    *,
    start: float | None = None,
    end: float | None = None,
) -> Array:
    """Compute the in-sample prediction gain of the `lpc` predictor at every order.

    One analysis at `max_order` suffices, because stage m of its lattice filter outputs the residual
    of order m.

    Parameters
    ----------
    samples : array_like, shape (n,)
        The signal. Digital silence and constant padding are not scored.
    rate : int
        The sample rate in hertz.
    max_order : int
        The highest order, from 1 to 512 and less than the frame length (25.6 ms) in samples.
    start, end : float, optional
        The limits of the scored segment, in seconds. The default is the whole signal.

    Returns
    -------
    ndarray, shape (max_order,)
        The prediction gains in dB for orders 1 to `max_order`.

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal, the segment is constant or too short, or another
        parameter is out of range.

    Examples
    --------
    >>> gains = sn.lpc.lpc_gains(*sn.read_audio(sn.bundled("one.wav"), rate=8000), 12)
    >>> bool(gains[0] < gains[-1])
    True
    """
    signal, rate = as_signal(samples), check_rate(rate)
    selection = seconds_to_slice(len(signal), rate, start, end)
    signal, silences, valid_slice = compact_signal(signal, rate)
    selection = to_compacted_slice(selection, silences)
    scored = signal[get_scoring_slice(selection, valid_slice, UNSCORED_SAMPLE_COUNT)]
    check_not_constant(scored)
    span = get_scoring_slice(selection, valid_slice)
    span = slice(span.start - valid_slice.start, span.stop - valid_slice.start)
    signal = signal[valid_slice]
    schedule = FrameSchedule.from_span(span, rate, FRAME_SECONDS, HOP_SECONDS, float(signal.mean()))
    energies = []
    for batch in schedule.split_into_batches():
        frames = lpc_frames(
            batch.extract_frame_span(signal),
            max_order,
            frame_length=schedule.frame_length,
            hop_length=schedule.hop_length,
            remove_mean=True,
        )
        padded = slice_with_padding(signal, batch.start - max_order, batch.stop, schedule.pad_value)
        reflection = lpc_to_reflection(frames.coefficients)
        score_start = UNSCORED_SAMPLE_COUNT - batch.start
        energies.append(
            _compute_lattice_energies(
                padded, reflection, frames.offsets, schedule.hop_length, score_start
            )
        )
    return ratio_to_db(scored.var() * len(scored), np.sum(energies, axis=0))


@kernel
def _compute_lattice_energies(
    padded: Array, reflection: Array, offsets: Array, hop_length: int, score_start: int
) -> Array:
    """Return the residual energy of every order, summed over the samples from `score_start` on.

    `padded` is the signal preceded by `order` samples, and hop i uses `reflection[i]`. Stage m
    updates the forward and backward errors: f ← f + kₘ·b and b ← b + kₘ·f.
    """
    order = reflection.shape[1]
    energies = np.zeros(order)
    forward, backward = np.empty(order + hop_length), np.empty(order + hop_length)
    for i in range(len(reflection)):
        samples = padded[i * hop_length : (i + 1) * hop_length + order]
        first_scored = np.uintp(order + max(0, score_start - i * hop_length))
        for t in range(len(samples)):
            forward[t] = backward[t] = samples[t] - offsets[i]
        for m in range(1, order + 1):
            k, total = reflection[i, m - 1], 0.0
            for t in range(np.uintp(m), np.uintp(len(samples))):
                f, b = forward[t], backward[t - np.uintp(m)]
                forward[t], backward[t - np.uintp(m)] = f + k * b, b + k * f
                total += (f + k * b) ** 2 if t >= first_scored else 0.0
            energies[m - 1] += total
    return energies


def choose_order(
    samples: ArrayLike,
    max_order: int = 32,
    *,
    criterion: str = "mdl",
    frame_length: int | None = None,
    hop_length: int | None = None,
) -> int | np.ndarray:
    """Select the LPC order that minimises an information criterion.

    The criterion is N·ln(Eₚ) + c·p, where Eₚ is the residual energy of Burg's method at order p,
    without a window and with the mean removed, and N is the number of samples.

    Parameters
    ----------
    samples : array_like, shape (n,)
        The signal.
    max_order : int
        The highest candidate order, from 1 to 512 and less than N.
    criterion : {"mdl", "aic"}
        Minimum description length (c = ln N) or Akaike's information criterion (c = 2).
    frame_length : int, optional
        If set, an order is selected for each frame of this many samples.
    hop_length : int, optional
        The distance between frames, in samples. The default is `frame_length`.

    Returns
    -------
    int, or ndarray of int with shape (n_frames,)
        The order, from 0 to `max_order`; one per frame if `frame_length` is set.

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal or is too short, or if another parameter is out of
        range.

    References
    ----------
    H. Akaike, "A New Look at the Statistical Model Identification".
    J. Rissanen, "Modeling by Shortest Data Description".

    Examples
    --------
    >>> noise = np.random.default_rng(0).standard_normal(2000)
    >>> sn.lpc.choose_order(sn.lpc.synthesis_filter(noise, [1, -1.5, 0.8]))
    2
    """
    signal = as_signal(samples)
    length = len(signal) if frame_length is None else frame_length
    check_choice("criterion", criterion, ("aic", "mdl"))
    frames = lpc_frames(
        signal,
        max_order,
        frame_length=length,
        hop_length=length if hop_length is None else hop_length,
        method="burg",
        window="rectangular",
        remove_mean=True,
    )
    energy_ratios = np.maximum(1 - lpc_to_reflection(frames.coefficients) ** 2, np.finfo(float).eps)
    increments = length * np.log(energy_ratios) + (2 if criterion == "aic" else np.log(length))
    orders = np.pad(np.cumsum(increments, axis=1), ((0, 0), (1, 0))).argmin(axis=1)
    return int(orders[0]) if frame_length is None else orders
