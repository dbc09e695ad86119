"""Linear (all-pole) predictors, with fitted or fixed coefficients."""

from collections.abc import Mapping
from threading import Lock
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.frontend.framing import FrameSchedule, slice_with_padding
from speechnlp.lpc.analysis import (
    FRAME_SECONDS,
    HOP_SECONDS,
    METHODS,
    check_order_below_length,
    lpc_frames,
)
from speechnlp.lpc.autocorrelation import solve_yule_walker
from speechnlp.lpc.backward import BackwardLPCState, init_backward_state
from speechnlp.lpc.conversions import as_coefficients
from speechnlp.lpc.correlation import correlate
from speechnlp.lpc.filtering import inverse_filter, predict_hops, run_all_pole
from speechnlp.lpc.long_term import (
    IN_SAMPLE_RIDGE,
    N_TAPS,
    OUT_OF_SAMPLE_RIDGE,
    PITCH_FRAME_SECONDS,
    fit_long_term,
    get_lag_range,
    predict_hops_with_pitch,
)
from speechnlp.lpc.solvers import solve_burg, solve_covariance
from speechnlp.predictors.base import BasePredictor
from speechnlp.util.checks import (
    MAX_ORDER,
    Array,
    InputError,
    Signals,
    as_signal,
    as_signals,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_rate,
)

MAX_FRAME_SECONDS = 60
_HAMMING_CHUNK_LENGTH = 2**16  # samples of the Hamming window that are computed at a time
# A fit copies its signals, which may be hours long. Serialising fits bounds the peak memory.
_fit_buffer_lock = Lock()


class AllPolePredictor(BasePredictor):
    """Base class of predictors whose residual is A(z)·(x − `offset_`); A(z) is `coefficients_`."""

    coefficients_: Array
    offset_ = 0.0
    linear = True

    def predict(self, samples: ArrayLike) -> Array:
        """Predict each sample from its predecessors: x̂[t] = m − Σₖ aₖ·(x[t − k] − m).

        m is `offset_`, and samples before the start of the signal are taken to equal it.

        Parameters
        ----------
        samples : array_like, shape (n,)
            The signal x.

        Returns
        -------
        ndarray, shape (n,)
            The one-step predictions.

        Raises
        ------
        InputError
            If the predictor is not fitted, or `samples` is not a finite mono signal.
        """
        self._require_fitted()
        padded = np.pad(as_signal(samples) - self.offset_, (self.context, 0))
        return self.offset_ - np.convolve(padded[:-1], self.coefficients_[1:], "valid")

    def _iterate(self, seed: Array, excitation: Array) -> Array:
        """Filter `excitation` by 1/A(z), with the end of `seed` as the initial state."""
        buffer = np.concatenate([seed[-self.context :] - self.offset_, excitation])
        run_all_pole(buffer, self.coefficients_[None], np.array([0, len(excitation)]))
        return buffer[self.context :] + self.offset_


class FixedLinearPredictor(AllPolePredictor):
    """A linear predictor with fixed coefficients. It needs no call to `fit`.

    Parameters
    ----------
    coefficients : array_like, shape (order + 1,)
        The prediction-error filter A(z) = [1, a₁, …, aₚ].

    Raises
    ------
    InputError
        If `coefficients` is not a finite vector with a leading 1 and at least one more element.

    Examples
    --------
    >>> sn.FixedLinearPredictor([1, -0.5]).predict([2.0, 4.0, 6.0])
    array([0., 1., 2.])
    """

    is_fitted = True

    def __init__(self, coefficients: ArrayLike) -> None:
        self.coefficients = as_coefficients(as_signal(coefficients, "coefficients")).copy()
        self.coefficients_ = self.coefficients

    @property
    def context(self) -> int:
        return len(self.coefficients) - 1

    @property
    def n_parameters(self) -> int:
        return self.context

    def fit(self, signals: Signals, rate: int) -> Self:
        """Return the predictor unchanged.

        Parameters
        ----------
        signals : array_like, or list of array_like
            Ignored.
        rate : int
            Ignored.

        Returns
        -------
        FixedLinearPredictor
            This predictor.
        """
        return self


class LPCPredictor(AllPolePredictor):
    """Linear prediction of the mean-removed signal, with an optional long-term predictor.

    Parameters
    ----------
    order : int
        The number of past samples in the short-term predictor, from 1 to 512.
    method : {"autocorrelation", "covariance", "burg"}
        The estimator. The autocorrelation method uses a Hamming window; the others use none.
    pitch : bool
        Whether to add a three-tap long-term predictor, for pitches from 60 to 500 Hz.
    frame_seconds : float
        The duration of an analysis frame in the in-sample and causal modes, from 0.001 to 60.
    hop_seconds : float
        The time between refits in those modes, above 0 and at most 60.

    Attributes
    ----------
    coefficients_ : ndarray
        The prediction-error filter A(z), after `fit`. It has order + 1 elements, or with `pitch`
        it is the product of the short-term and long-term filters.
    offset_ : float
        The mean of the training samples.

    Raises
    ------
    InputError
        If a parameter is out of range.

    References
    ----------
    J. Makhoul, "Linear Prediction: A Tutorial Review".

    Examples
    --------
    >>> tone = np.sin(np.pi / 3 * np.arange(600))
    >>> sn.LPCPredictor(order=2, method="covariance").fit(tone, 8000).coefficients_.round(3)
    array([ 1., -1.,  1.])
    """

    def __init__(
        self,
        *,
        order: int = 12,
        method: str = "autocorrelation",
        pitch: bool = False,
        frame_seconds: float = FRAME_SECONDS,
        hop_seconds: float = HOP_SECONDS,
    ) -> None:
        self.order = check_integer("order", order, 1, MAX_ORDER)
        self.method = check_choice("method", method, METHODS)
        self.pitch = check_flag("pitch", pitch)
        self.frame_seconds = check_number("frame_seconds", frame_seconds, 1e-3, MAX_FRAME_SECONDS)
        self.hop_seconds = check_number(
            "hop_seconds", hop_seconds, 0, MAX_FRAME_SECONDS, exclude_low=True
        )
        self._window = "hamming" if method == "autocorrelation" else "rectangular"
        # The covariance method needs `order` samples of left context before its first target.
        self.lead_in = self.order if method == "covariance" else 0

    @property
    def context(self) -> int:
        return len(self.coefficients_) - 1 if self.is_fitted else self.order

    @property
    def n_parameters(self) -> int:
        return self.order + (N_TAPS + 1 if self.pitch else 0)

    def fit(self, signals: Signals, rate: int) -> Self:
        """Fit one filter to all the training signals.

        Parameters
        ----------
        signals : array_like, or list of array_like
            One signal or several, each longer than `order`. They are pooled, not concatenated.
        rate : int
            The sample rate in hertz.

        Returns
        -------
        LPCPredictor
            This predictor, fitted.

        Raises
        ------
        InputError
            If a signal is not finite and mono or is too short, or if `rate` is out of range.
        """
        training, rate = as_signals(signals), check_rate(rate)
        check_order_below_length(self.order, min(map(len, training)), "the shortest signal")
        mean = sum(map(np.sum, training)) / sum(map(len, training))
        low, high = min(map(np.min, training)), max(map(np.max, training))
        offset = float(np.clip(mean, low, high))  # exact for a constant
        with _fit_buffer_lock:
            coefficients: np.ndarray = self._fit_short_term_filter(training, offset)
        if self.pitch:
            centred = [signal - offset for signal in training]
            long_term = self._fit_long_term_filter(centred, coefficients, rate)
            coefficients = np.convolve(coefficients, long_term)
        self.coefficients_, self.offset_, self.rate_ = coefficients, offset, rate
        return self

    def _fit_short_term_filter(self, signals: list[Array], offset: float) -> Array:
        """Return the A(z) that is fitted jointly to `signals` − `offset`, windowed separately."""
        order = self.order
        bounds = np.cumsum([0, *(order + len(signal) for signal in signals)])
        buffer = np.zeros(bounds[-1])  # `order` zeros precede each signal, to separate them
        for signal, stop in zip(signals, bounds[1:], strict=True):
            centred = np.subtract(signal, offset, out=buffer[stop - len(signal) : stop])
            if self._window == "hamming":
                _apply_hamming(centred)
        if self.method == "autocorrelation":
            # `autocorrelate_frames` would need a window and a copy as long as each signal.
            r = np.zeros(order + 1)
            correlate(buffer, order, len(buffer), r)
            (a,), _ = solve_yule_walker(r.reshape(-1, 1))
            return a
        a = np.eye(1, order + 1)[0]
        if self.method == "covariance":
            solve_covariance(buffer, bounds, a, np.empty((order + 1, order + 1)))
        else:
            solve_burg(buffer, bounds, a, np.empty_like(buffer))
        return a

    def _fit_long_term_filter(self, signals: list[Array], short_term: Array, rate: int) -> Array:
        """Return the long-term prediction-error filter (lag + 2,) for the `short_term` residual."""
        lag_range = get_lag_range(rate)
        padding = lag_range[1] + 1  # zeros before each residual, so that no tap spans two signals
        residuals = (inverse_filter(signal, short_term)[self.order :] for signal in signals)
        pooled = np.concatenate([np.pad(residual, (padding, 0)) for residual in residuals])
        taps = np.empty(N_TAPS + 1)
        lag = fit_long_term(pooled, padding, len(pooled), lag_range, OUT_OF_SAMPLE_RIDGE, taps)
        return np.concatenate([taps[:1], np.zeros(lag - 2), taps[1:]])

    def init_causal_state(
        self, rate: int, length: int, hop: int, first_hop: int
    ) -> BackwardLPCState:
        """Return the state of backward-adaptive LPC with these options.

        The model is refitted on the last `length` samples: after `first_hop` samples, and then
        every `hop` samples.
        """
        framing = length + self.lead_in, hop, first_hop
        return init_backward_state(rate, self.order, self.method, self.pitch, framing)

    def predict_frames(self, samples: Array, rate: int, schedule: FrameSchedule) -> Array:
        """Predict `samples[schedule.start:schedule.stop]`, each hop with its frame's model."""
        frames = lpc_frames(
            schedule.extract_frame_span(samples, self.lead_in),
            self.order,
            frame_length=schedule.frame_length + self.lead_in,
            hop_length=schedule.hop_length,
            method=self.method,
            window=self._window,
            remove_mean=True,
        )
        models, hop_length = (frames.coefficients, frames.offsets), schedule.hop_length
        prediction = np.empty(schedule.stop - schedule.start)
        if self.pitch:
            lag_range = get_lag_range(rate)
            # Fit on the part of the frame nearest the hop. Its limits count from the hop's start.
            fit_length = min(schedule.frame_length, round(PITCH_FRAME_SECONDS * rate))
            frame_stop = schedule.frame_offset + schedule.frame_length
            fit_stop = min(frame_stop, (hop_length + fit_length) // 2)
            fit_start = fit_stop - fit_length
            context = lag_range[1] + 1 - min(0, fit_start)  # residual samples before the hop
            segment_length = context + max(hop_length, fit_stop)
            start = schedule.start - context - self.order
            stop = schedule.starts[-1] - context + segment_length
            padded = slice_with_padding(samples, start, stop, schedule.pad_value)
            layout = hop_length, segment_length, context + fit_start, context + fit_stop, context
            predict_hops_with_pitch(padded, *models, layout, lag_range, IN_SAMPLE_RIDGE, prediction)
        else:
            bounds = np.append(np.arange(0, len(prediction), hop_length), len(prediction))
            start = schedule.start - self.order
            padded = slice_with_padding(samples, start, schedule.stop, schedule.pad_value)
            predict_hops(padded, *models, bounds, prediction)
        return prediction

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the fitted model as plain arrays.

        Returns
        -------
        dict of str to ndarray
            "coefficients", "offset" and "rate".

        Raises
        ------
        InputError
            If the predictor is not fitted.
        """
        self._require_fitted()
        offset, rate = np.array(self.offset_), np.array(self.rate_)
        return {"coefficients": self.coefficients_, "offset": offset, "rate": rate}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Restore a fitted model.

        Parameters
        ----------
        state : mapping of str to ndarray
            The result of `get_state` for a predictor with the same options.

        Raises
        ------
        InputError
            If a value is invalid, or the number of coefficients contradicts `order` and `pitch`.
        """
        coefficients = as_coefficients(as_signal(state["coefficients"], "coefficients"))
        has_long_term = len(coefficients) > self.order + 1
        if has_long_term != self.pitch or len(coefficients) <= self.order:
            expected = f"more than {self.order + 1}" if self.pitch else self.order + 1
            raise InputError(
                f"order={self.order} with pitch={self.pitch} requires {expected} coefficients;"
                f" got {len(coefficients)}"
            )
        self.coefficients_ = coefficients
        self.offset_ = check_number("offset", state["offset"].item())
        self.rate_ = check_rate(state["rate"].item())


def _apply_hamming(signal: Array) -> None:
    """Multiply `signal` by a Hamming window in place; `np.hamming` needs 3 times its memory."""
    span = len(signal) - 1
    for start in range(0, len(signal), _HAMMING_CHUNK_LENGTH):
        chunk = signal[start : start + _HAMMING_CHUNK_LENGTH]
        chunk *= 0.54 + 0.46 * np.cos(np.pi * (2 * (start + np.arange(len(chunk))) - span) / span)
