"""Short-time LPC analysis by the autocorrelation, covariance or Burg method."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.frontend.framing import count_frames, make_window
from speechnlp.jit.compiler import kernel
from speechnlp.lpc.autocorrelation import apply_window, autocorrelate_frames, solve_yule_walker
from speechnlp.lpc.solvers import solve_burg, solve_covariance
from speechnlp.util.checks import (
    MAX_ORDER,
    Array,
    InputError,
    as_signal,
    check_choice,
    check_integer,
    check_number,
    check_rate,
)

METHODS = ("autocorrelation", "covariance", "burg")
FRAME_SECONDS = 0.0256
HOP_SECONDS = 0.01
_BATCH_SIZE = 64  # frames per vectorised Levinson-Durbin recursion


@dataclass(frozen=True)
class LPCFrames:
    """The result of `lpc_frames`: one all-pole model per frame.

    Attributes
    ----------
    coefficients : ndarray, shape (n_frames, order + 1)
        The prediction-error filter A(z) = 1 + a₁z⁻¹ + a₂z⁻² + … of each frame.
    error_power : ndarray, shape (n_frames,)
        The variance of the excitation: the residual energy divided by the window's energy. The
        covariance method excludes the first `order` samples from both.
    offsets : ndarray, shape (n_frames,)
        The mean that was subtracted from each frame; zeros unless `remove_mean` was set.
    centres : ndarray, shape (n_frames,)
        The centre of each frame, in samples.

    Examples
    --------
    >>> sn.lpc_frames(np.arange(100.0), 4, frame_length=50, hop_length=25).coefficients.shape
    (3, 5)
    """

    coefficients: Array
    error_power: Array
    offsets: Array
    centres: Array

    def times(self, rate: int) -> Array:
        """Return the centre of each frame in seconds.

        Parameters
        ----------
        rate : int
            The sample rate in hertz.

        Returns
        -------
        ndarray, shape (n_frames,)
            `centres` / `rate`.

        Raises
        ------
        InputError
            If `rate` is not a valid sample rate.
        """
        return self.centres / check_rate(rate)


def lpc_frames(
    samples: ArrayLike,
    order: int = 12,
    *,
    frame_length: int,
    hop_length: int,
    method: str = "autocorrelation",
    window: str | None = None,
    remove_mean: bool = False,
    pre_emphasis: float = 0.0,
) -> LPCFrames:
    """Fit a prediction-error filter A(z) to each frame of a signal.

    Frame i starts at sample i·`hop_length`. The signal is not padded.

    Parameters
    ----------
    samples : array_like, shape (n,)
        The signal, at least one frame long.
    order : int
        The number of poles, from 1 to 512 and less than `frame_length`.
    frame_length : int
        The length of a frame, in samples.
    hop_length : int
        The distance between the starts of consecutive frames, in samples.
    method : {"autocorrelation", "covariance", "burg"}
        The estimator. The autocorrelation and Burg methods give stable filters; the covariance
        method need not.
    window : {"hamming", "hann", "blackman", "gaussian", "rectangular"}, optional
        The analysis window. The default is "hamming", or "rectangular" for the covariance method,
        which a tapered window would bias.
    remove_mean : bool
        Whether to subtract each frame's mean before windowing.
    pre_emphasis : float
        The coefficient c, from 0 to 1, of the filter x[t] − c·x[t − 1] that precedes framing.
        0.97 is usual for formant analysis.

    Returns
    -------
    LPCFrames
        `coefficients`, `error_power`, `offsets` and `times(rate)`. A silent frame gives [1, 0, …].

    Raises
    ------
    InputError
        If `samples` is not a finite mono signal of at least `frame_length` samples, or if another
        parameter is out of range.

    References
    ----------
    J. Makhoul, "Linear Prediction: A Tutorial Review".

    Examples
    --------
    >>> frames = sn.lpc_frames(0.5 ** np.arange(40), 1, frame_length=20, hop_length=20,
    ...                        method="covariance")
    >>> frames.coefficients[0].round(3), frames.times(1000)
    (array([ 1. , -0.5]), array([0.0095, 0.0295]))
    """
    signal = as_signal(samples)
    n_frames = count_frames(len(signal), frame_length, hop_length)
    check_choice("method", method, METHODS)
    check_order_below_length(check_integer("order", order, 1, MAX_ORDER), frame_length, "a frame")
    default_window = "rectangular" if method == "covariance" else "hamming"
    taper = make_window(default_window if window is None else window, frame_length)
    if check_number("pre_emphasis", pre_emphasis, 0, 1):
        signal = signal - pre_emphasis * np.append(signal[0], signal[:-1])
    coefficients = np.zeros((n_frames, order + 1))
    energies, offsets = np.zeros((2, n_frames))
    starts = np.arange(n_frames) * int(hop_length)
    flags = get_method_flags(method)
    analyse_frames(
        signal, starts, taper, *flags, bool(remove_mean), coefficients, energies, offsets
    )
    # The covariance method has no residual for the first `order` samples.
    residual_taper = taper[order:] if method == "covariance" else taper
    window_energy = float(residual_taper @ residual_taper) or 1.0
    centres = starts.astype(np.float64) + (frame_length - 1) / 2
    return LPCFrames(coefficients, energies / window_energy, offsets, centres)


def get_method_flags(method: str) -> tuple[bool | None, bool | None]:
    """Return the `use_covariance` and `use_burg` arguments of `analyse_frames`.

    Each is True or None. numba prunes branches on None, so it compiles only the selected solver.
    """
    return method == "covariance" or None, method == "burg" or None


@kernel
def analyse_frames(
    signal: Array,
    starts: np.ndarray,
    window: Array,
    use_covariance: bool | None,
    use_burg: bool | None,
    remove_mean: bool,
    coefficients: Array,
    energies: Array,
    offsets: Array,
) -> None:
    """Write each frame's A(z), residual energy and subtracted mean to the last three arrays.

    Frame i begins at `starts[i]`. `coefficients` (n_frames, order + 1) must be zero on entry.
    """
    order = coefficients.shape[1] - 1
    if use_covariance is None and use_burg is None:
        for first in range(0, len(starts), _BATCH_SIZE):
            batch_starts = starts[first : first + _BATCH_SIZE]
            r, means = autocorrelate_frames(signal, batch_starts, window, order, remove_mean)
            batch_coefficients, batch_energies = solve_yule_walker(r)
            for j in range(len(batch_starts)):
                row = np.uintp(first + j)
                energies[row], offsets[row] = batch_energies[j], means[j]
                for k in range(order + 1):
                    coefficients[row, k] = batch_coefficients[j, k]
        return
    buffer, scratch = np.zeros(order + len(window)), np.zeros(order + len(window))
    phi = np.zeros((order + 1, order + 1))
    bounds = np.zeros(2, np.int64)
    bounds[1] = len(buffer)
    windowed = buffer[order:]
    for i in range(len(starts)):
        offsets[i] = apply_window(signal[starts[i] :], window, remove_mean, windowed)
        a = coefficients[i]
        a[0] = 1.0
        if use_covariance is not None:
            energies[i] = solve_covariance(buffer, bounds, a, phi)
        if use_burg is not None:
            energies[i] = solve_burg(buffer, bounds, a, scratch)


def check_order_below_length(order: int, length: int, subject: str) -> None:
    """Raise `InputError` unless `order` is less than the `length` of `subject`, in samples."""
    if order >= length:
        raise InputError(f"order {order} must be less than the length {length} of {subject}")
