"""Running any predictor as a causal stream, or as a free run on its own output."""

from copy import deepcopy
from functools import partial

import numpy as np

from speechnlp.audio.digital_silence import find_silences, remove_silence
from speechnlp.frontend.activity import get_warm_up_length
from speechnlp.frontend.framing import slice_with_padding
from speechnlp.lpc.analysis import check_order_below_length
from speechnlp.predictors.adapter import get_optional_method, get_traits, is_built_in
from speechnlp.predictors.base import run_feedback_loop
from speechnlp.predictors.fitted_state import is_fitted
from speechnlp.predictors.networks import NetworkPredictor
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import as_predictor, format_predictor
from speechnlp.predictors.streams import (
    CompiledStream,
    SkipLeadingPaddingStream,
    Stream,
    UserStreamAdapter,
)
from speechnlp.predictors.validation import predict_checked, validate_predictor
from speechnlp.util.checks import Array, InputError, check_rate
from speechnlp.util.progress import report_once


def stream(predictor: PredictorLike, rate: int) -> Stream:
    """Run any predictor causally, on a signal that arrives in chunks.

    The predictions are those of causal mode, for any chunk sizes.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        It is copied, and starts unfitted unless it is pretrained or was loaded. To continue from
        any other fitted `rls` or `online`, call its `stream()` method.
    rate : int
        The sample rate in hertz.

    Returns
    -------
    Stream
        Its `predict(chunk)` returns the a priori prediction of each sample. Its `peek()` returns
        the prediction of the next sample without changing the state.

    Raises
    ------
    InputError
        If `predictor` is invalid, has an option that causal mode lacks, or is pretrained at another
        rate.

    Examples
    --------
    >>> tone = np.sin(0.3 * np.arange(401))
    >>> stream = sn.stream("rls", 8000)
    >>> _ = stream.predict(tone[:400])
    >>> bool(abs(stream.peek() - tone[400]) < 0.01)
    True
    """
    model, rate = as_predictor(predictor), check_rate(rate)
    if get_traits(model).pretrained:
        return start_stream(model, rate)
    model = to_causal_form(deepcopy(model))
    new_stream = start_unfitted_stream(model, rate, get_warm_up_length(rate))
    return new_stream if get_traits(model).adaptive else SkipLeadingPaddingStream(new_stream)


def start_stream(model: Predictor, rate: int) -> Stream:
    """Start a stream of a copy of `model`, from its fitted state if it has one."""
    if not is_fitted(model):
        causal_model = deepcopy(to_causal_form(model))
        return start_unfitted_stream(causal_model, rate, get_warm_up_length(rate))
    require_rate(model, rate)
    return start_fitted_stream(deepcopy(model))


def to_causal_form(model: Predictor) -> Predictor:
    """Return `model`, with the causal defaults for its trainer and framing if it is a network."""
    return model.to_causal_form() if isinstance(model, NetworkPredictor) else model


def start_unfitted_stream(model: Predictor, rate: int, first_hop_length: int) -> Stream:
    """Start a stream with no prior training, which modifies `model`.

    A frame-based predictor is first fitted after `first_hop_length` samples.
    """
    if get_traits(model).adaptive:
        model.fit(np.zeros(model.context + 1), rate)  # silence sets the rate, and trains nothing
        return start_fitted_stream(model)
    frame_length, hop_length = get_frame_lengths(model, rate)
    if init_state := get_optional_method(model, "init_causal_state"):
        return CompiledStream(init_state(rate, frame_length, hop_length, first_hop_length))
    return FrameStream(model, rate, frame_length, hop_length, first_hop_length)


def start_fitted_stream(model: Predictor) -> Stream:
    """Validate the fitted `model`, and start a stream from its state."""
    validate_predictor(model, np.array([-0.1, 0.1]))
    if not get_traits(model).adaptive:
        return FrozenStream(model)
    start_model_stream = get_optional_method(model, "stream")
    model_stream = start_model_stream() if start_model_stream else None
    if model_stream is None:
        return ReplayStream(model)
    if isinstance(model_stream, Stream):
        return model_stream
    return UserStreamAdapter(model_stream, model.n_parameters)


def run_free(
    model: Predictor, seed: Array, n_samples: int, excitation: Array | None = None
) -> Array:
    """Return the `n_samples` of the free run that follows `seed`, which may overflow.

    `excitation` (n_samples,) is added to each prediction before it is fed back.
    """
    inputs = np.zeros(n_samples) if excitation is None else excitation
    with np.errstate(all="ignore"):
        if iterate := getattr(model, "iterate", None):
            output = np.asarray(iterate(seed.copy(), n_samples, excitation), dtype=np.float64)
        elif get_traits(model).adaptive:
            model_stream = start_fitted_stream(model)
            model_stream.predict(seed)
            output = model_stream.iterate(inputs)
        else:
            context_samples = seed[len(seed) - model.context :]
            output = run_feedback_loop(partial(predict_checked, model), context_samples, inputs)
    if output.shape != (n_samples,):
        raise InputError(
            f"{format_predictor(model)}.iterate returned shape {output.shape}, but must return"
            f" ({n_samples},)"
        )
    return output


def get_frame_lengths(model: Predictor, rate: int) -> tuple[int, int]:
    """Return the frame length and the hop length in samples; reject an order that exceeds them."""
    traits = get_traits(model)
    frame_length = max(1, round(traits.frame_seconds * rate))
    hop_length = max(1, round(traits.hop_seconds * rate))
    if hasattr(model, "order"):
        check_order_below_length(traits.order or 0, frame_length, "a frame")
    return frame_length, hop_length


def require_rate(model: Predictor, rate: int) -> None:
    """Raise `InputError` if `model` was fitted at a sample rate other than `rate`."""
    if (fitted_rate := get_traits(model).rate_ or rate) != rate:
        raise InputError(
            f"the model was fitted at {fitted_rate} Hz, but the audio is at {rate} Hz;"
            " resample it, or train a model at that rate"
        )


class FrameFitter:
    """Fits a frame-based predictor to successive frames, and predicts with the latest fit.

    It protects the caller from a user's class: the class gets copies of the samples, is validated
    after its first fit on a non-constant frame, and has the shape of each prediction checked.
    """

    def __init__(self, model: Predictor, rate: int) -> None:
        self.model, self.rate = model, rate
        self.n_parameters: int | None = None  # the maximum over all fits
        self.is_fitted = self._is_validated = False

    def fit(self, frame: Array) -> None:
        """Fit the model to `frame`, with a warm start if it has `refit`."""
        model = self.model
        refit = get_optional_method(model, "refit") if self.is_fitted else None
        (refit or model.fit)(frame.copy(), self.rate)
        self.is_fitted = True
        if not self._is_validated and frame.min() < frame.max():
            validate_predictor(model, frame)
            self._is_validated = True
        if model.n_parameters is not None:
            self.n_parameters = max(self.n_parameters or 0, model.n_parameters)

    def predict(self, signal: Array, start: int, stop: int, pad_value: float) -> Array:
        """Predict `signal[start:stop]`. Samples before the signal's start are `pad_value`."""
        context = self.model.context
        samples = slice_with_padding(signal, start - context, stop, pad_value)
        return predict_checked(self.model, samples)[context:]


class FrameStream(Stream):
    """Backward adaptation of a frame-based predictor: each hop uses a fit to the frame before it.

    Until the first fit, the prediction is the previous sample.
    """

    def __init__(
        self, model: Predictor, rate: int, frame_length: int, hop_length: int, first_hop_length: int
    ) -> None:
        self._fitter = FrameFitter(model, rate)
        self._training_length = frame_length + get_traits(model).lead_in
        self._hop_length, self._samples_until_fit = hop_length, first_hop_length
        self._history = np.zeros(0)

    @property
    def n_parameters(self) -> int | None:  # type: ignore[override]
        return self._fitter.n_parameters

    def peek(self) -> float:
        placeholder = self._history[-1:] if len(self._history) else np.zeros(1)
        return float(self._predict_within_hop(placeholder)[0])

    def _predict_within_hop(self, samples: Array) -> Array:
        """Predict `samples`, which follow the history, with the current model."""
        signal, start = np.concatenate([self._history, samples]), len(self._history)
        if not self._fitter.is_fitted:
            return np.append(0, signal)[start:-1]
        return self._fitter.predict(signal, start, len(signal), signal[0])

    def _predict(self, samples: Array) -> Array:
        predictions = []
        while len(samples):
            chunk, samples = np.split(samples, [self._samples_until_fit])
            predictions.append(self._predict_within_hop(chunk))
            # The factor 2 allows for a fit that lengthens the context, as a pitch predictor's does.
            history_length = 2 * max(self._training_length, self._fitter.model.context)
            self._history = np.concatenate([self._history, chunk])[-history_length:]
            self._samples_until_fit -= len(chunk)
            if not self._samples_until_fit:
                self._samples_until_fit = self._hop_length
                self._refit()
        return np.concatenate(predictions)

    def _refit(self) -> None:
        """Fit the latest frame without its digital silence, unless too few samples would remain.

        Identical all-zero rows would otherwise dominate the first fit after a pause.
        """
        frame = self._history[-self._training_length :]
        nonsilent = remove_silence(frame, find_silences(frame, self._fitter.rate))
        min_length = min(self._training_length, 2 * self._fitter.model.context + 2)
        if len(self._history) >= min_length:
            self._fitter.fit(nonsilent if len(nonsilent) >= min_length else frame)


class FrozenStream(Stream):
    """A stream of a fitted model that does not adapt. Samples before the signal are zero."""

    def __init__(self, model: Predictor) -> None:
        self._model, self._history = model, np.zeros(model.context)
        self.n_parameters = model.n_parameters
        # One step of a free run is cheaper than `predict`, which also predicts the context.
        self._iterate_model = get_optional_method(model, "_iterate") if is_built_in(model) else None

    def peek(self) -> float:
        if self._iterate_model:
            return float(self._iterate_model(self._history, np.zeros(1))[0])
        return float(predict_checked(self._model, np.append(self._history, 0))[-1])

    def update(self, samples: Array) -> None:
        self._history = np.concatenate([self._history, samples])[len(samples) :]

    def _predict(self, samples: Array) -> Array:
        prediction = predict_checked(self._model, np.concatenate([self._history, samples]))
        self.update(samples)
        return prediction[-len(samples) :]


class ReplayStream(Stream):
    """The fallback for an adaptive predictor without `stream()`, in quadratic time.

    For every chunk, a new copy of the model processes the whole signal so far.
    """

    is_incremental = False

    def __init__(self, model: Predictor) -> None:
        self._model, self._history = model, np.zeros(0)
        self.n_parameters = model.n_parameters

    def peek(self) -> float:
        name = format_predictor(self._model)
        report_once(f"{name} has no stream(), so it reprocesses the whole signal for every sample.")
        return float(predict_checked(deepcopy(self._model), np.append(self._history, 0))[-1])

    def _predict(self, samples: Array) -> Array:
        self._history = np.concatenate([self._history, samples])
        return predict_checked(deepcopy(self._model), self._history.copy())[-len(samples) :]
