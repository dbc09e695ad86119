"""Streams: the state of a predictor that processes one signal sample by sample, or in chunks."""

from copy import deepcopy
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.jit.sample_loop import ITERATE, PREDICT, PredictorState, run_sample_loop
from speechnlp.util.checks import Array, as_signal, to_array

_KERNEL_CHUNK_LENGTH = 2**14  # samples per kernel call; Ctrl-C takes effect between calls
# A predictor that adapts to its own output can diverge, so a free run clamps each prediction to
# this multiple of the peak of the real signal.
FREE_RUN_HEADROOM = 1.5
SYNTHESIS_FILTER_GAIN = (
    10  # the assumed ratio of a signal's peak to its excitation's, as in a vowel
)


class Stream:
    """A causal predictor whose output is independent of how its input is divided into chunks.

    `sn.stream` creates one. It can be copied and pickled.
    """

    state: PredictorState | None = None  # set if the predictor runs in compiled code
    is_incremental = True  # a chunk's cost is independent of the number of earlier samples
    n_parameters: int | None  # the model's parameter count, at its maximum so far
    peak = 0.0  # the largest magnitude of its input and training signals, without its own output

    def predict(self, chunk: ArrayLike) -> Array:
        """Predict each sample of `chunk`, and update the state with it.

        Parameters
        ----------
        chunk : array_like, shape (n,)
            The next samples of the signal. It may be empty, or a single number.

        Returns
        -------
        ndarray, shape (n,)
            The a priori predictions: element t depends only on the samples before `chunk[t]`.

        Raises
        ------
        InputError
            If `chunk` has several channels, or a value that is not finite.
        """
        samples = as_signal(np.atleast_1d(to_array(chunk)), "chunk", allow_empty=True)
        if not len(samples):
            return np.empty(0)
        self.peak = max(self.peak, samples.max(), -samples.min())
        return self._predict(samples)

    def peek(self) -> float:
        """Return the prediction of the next sample, without changing the state."""
        raise NotImplementedError

    def update(self, samples: Array) -> None:
        """Update the state with validated `samples`, and discard their predictions."""
        self._predict(samples)

    def iterate(self, excitation: ArrayLike) -> Array:
        """Continue the signal with a free run: y[t] = clamp(prediction[t]) + excitation[t].

        Parameters
        ----------
        excitation : array_like, shape (n,)
            In the signal's units. Zeros give an undriven run.

        Returns
        -------
        ndarray, shape (n,)
            The output y, which was also fed back. Each prediction is clamped to 1.5 times the peak
            of the signal so far, or 15 times that of `excitation` if that is larger.

        Raises
        ------
        InputError
            If `excitation` has several channels, or a value that is not finite.
        """
        excitation = as_signal(excitation, "excitation", allow_empty=True)
        self.peak = max(self.peak, SYNTHESIS_FILTER_GAIN * np.abs(excitation).max(initial=0))
        limit = np.full(len(excitation), FREE_RUN_HEADROOM * self.peak)
        return self._iterate(excitation, -limit, limit)

    def extrapolate(self, lower: Array, upper: Array) -> Array:
        """Return a free run whose sample t is clamped to [lower[t], upper[t]].

        Equal bounds specify a known sample.
        """
        return self._iterate(np.zeros(len(lower)), lower, upper)

    def get_diagnostics(self) -> dict[str, float]:
        """Return the current values of any diagnostics, such as a network's count of `units`."""
        return {}

    def __copy__(self) -> Self:
        return deepcopy(self)  # a shallow copy would share the mutable state

    def _predict(self, samples: Array) -> Array:
        """Implement `predict` for validated, non-empty `samples`."""
        raise NotImplementedError

    def _iterate(self, excitation: Array, lower: Array, upper: Array) -> Array:
        """Feed back and return y[t] = clip(prediction[t], lower[t], upper[t]) + excitation[t]."""
        output, processed_count = excitation + lower, 0
        for t in np.flatnonzero(lower < upper).tolist():
            if processed_count < t:  # known samples are processed in one chunk
                self.update(output[processed_count:t])
            output[t] = excitation[t] + np.clip(self.peek(), lower[t], upper[t])
            self.update(as_signal(output[t : t + 1], "the free run"))
            processed_count = t + 1
        if processed_count < len(output):
            self.update(output[processed_count:])
        return output


class CompiledStream(Stream):
    """A stream that runs in `run_sample_loop`, and gives the same bits on every processor."""

    state: PredictorState

    def __init__(self, state: PredictorState, peak: float = 0.0) -> None:
        self.state, self.peak = state, peak
        # An empty call loads the kernel, so that the first chunk has no extra latency.
        run_sample_loop(state, PREDICT, *np.empty((3, 0)))

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        return self.state.n_parameters()

    def peek(self) -> float:
        return float(self.state.next_prediction[0])

    def get_diagnostics(self) -> dict[str, float]:
        return self.state.get_diagnostics()

    def _predict(self, samples: Array) -> Array:
        return self._run_kernel(PREDICT, samples, *np.empty((2, 0)))

    def _iterate(self, excitation: Array, lower: Array, upper: Array) -> Array:
        return self._run_kernel(ITERATE, excitation, lower, upper)

    def _run_kernel(self, mode: int, inputs: Array, lower: Array, upper: Array) -> Array:
        values = inputs.astype(np.float64)  # a copy, which the kernel overwrites with its output
        for start in range(0, len(values), _KERNEL_CHUNK_LENGTH):
            chunk = slice(start, start + _KERNEL_CHUNK_LENGTH)
            run_sample_loop(self.state, mode, values[chunk], lower[chunk], upper[chunk])
        return values


class UserStream(Protocol):
    """What the `stream()` of a user's adaptive predictor returns. It may also have `peek()`."""

    def predict(self, chunk: Array) -> ArrayLike: ...


class UserStreamAdapter(Stream):
    """Wraps a `UserStream` as a `Stream`. Without `peek()`, a copy predicts the next sample."""

    def __init__(self, user_stream: UserStream, n_parameters: int | None) -> None:
        self._user_stream, self.n_parameters = user_stream, n_parameters

    def peek(self) -> float:
        if hasattr(self._user_stream, "peek"):
            return float(self._user_stream.peek())
        return float(np.asarray(deepcopy(self._user_stream).predict(np.zeros(1)))[0])

    def _predict(self, samples: Array) -> Array:
        return np.asarray(self._user_stream.predict(samples.copy()), dtype=np.float64)


class SkipLeadingPaddingStream(Stream):
    """Starts `inner` at the first change of the signal, so that padding does not shift its frames.

    Until then, the prediction is the padding's value.
    """

    def __init__(self, inner: Stream) -> None:
        self._inner, self._has_started = inner, False
        self._pad_value, self._pad_length = 0.0, 0

    @property
    def n_parameters(self) -> int | None:  # type: ignore[override]
        return self._inner.n_parameters

    def peek(self) -> float:
        return self._inner.peek() if self._has_started else self._pad_value

    def _predict(self, samples: Array) -> Array:
        if self._has_started:
            return self._inner.predict(samples)
        prediction = np.full(len(samples), self._pad_value)
        if not self._pad_length:
            prediction[1:] = self._pad_value = samples[0]
        differs = samples != self._pad_value
        start = int(differs.argmax()) if differs.any() else len(samples)
        self._pad_length += start
        if start < len(samples):
            self._has_started = True
            if self._pad_length == 1:  # a single sample is signal, not padding
                self._inner.predict([self._pad_value])
            prediction[start + 1 :] = self._inner.predict(samples[start:])[1:]
        return prediction
