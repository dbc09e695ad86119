"""In-sample, held-out and causal evaluation of one predictor. docs/modes.md defines the modes.

Predictors run on the signal without its digital silences, `EvaluationSplit.without_silence`.
`EvaluationSplit.score_prediction` maps the result back to the original signal.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.digital_silence import to_original_indices
from speechnlp.evaluation.effective_rate import needs_input_rate, to_effective_rate
from speechnlp.evaluation.result import Evaluation
from speechnlp.evaluation.split import EvaluationSplit, PredictionChunk, check_longer_than_context
from speechnlp.frontend.activity import get_block_length
from speechnlp.frontend.framing import FrameSchedule
from speechnlp.predictors import causal
from speechnlp.predictors.adapter import get_optional_method, get_traits
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import as_predictor, format_predictor
from speechnlp.predictors.streams import Stream
from speechnlp.predictors.validation import validate_predictor
from speechnlp.storage.models import PRETRAINED_MODE
from speechnlp.util.progress import track_progress
from speechnlp.util.threads import map_in_threads

MAX_PITCH_LAG_SECONDS = 0.02  # extra history, since a pitch predictor's fit extends its context
DIAGNOSTIC_INTERVAL_COUNT = 200  # a stream's diagnostics are sampled about this many times
PREDICTION_CHUNK_LENGTH = 2**18  # samples per `predict` call of a fitted predictor


def evaluate(
    predictor: PredictorLike,
    samples: ArrayLike,
    rate: int,
    *,
    mode: str = "held-out",
    start: float | None = None,
    end: float | None = None,
    keep_rate: bool = False,
) -> Evaluation:
    """Fit a copy of a predictor to a signal, and measure its one-step prediction gain.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        The predictor, or a specification such as "lpc:order=16". A pretrained or loaded predictor
        is not fitted, and its result has the mode "pretrained".
    samples : array_like, shape (n,)
        The signal.
    rate : int
        The sample rate in hertz.
    mode : {"held-out", "in-sample", "causal"}, default "held-out"
        "held-out" fits once on the first 70 % of the selected speech and scores the remainder.
        "in-sample" predicts each hop with a model fitted on the frame centred on it, and "causal"
        with a model fitted on the preceding frame. An adaptive predictor always runs causally:
        its result has the mode "causal", or "causal, last 30 %" on the held-out samples.
    start, end : float, optional
        The bounds of the selection in seconds. The default is the whole signal.
    keep_rate : bool, default False
        If True, always analyse at `rate`. By default, band-limited input is downsampled to the
        lowest standard rate that contains its band, since oversampling inflates the gain. The
        result's `rate`, `scored` and arrays then refer to that rate.

    Returns
    -------
    Evaluation
        The gains, the prediction, the residual and the fitted copy of the predictor.

    Raises
    ------
    InputError
        If an argument is invalid, the selection is constant or no longer than the predictor's
        context, or the predictor is not causal. Also if a pretrained predictor was fitted at
        another rate, or gets band-limited input without `keep_rate`.

    Warns
    -----
    UserWarning
        If the input is downsampled.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("arctic_a0007.wav"), rate=8000)
    >>> round(sn.evaluate("lpc", samples, rate, mode="causal").gain_db)
    11
    """
    model = as_predictor(predictor)
    traits = get_traits(model)
    signal, analysis_rate = to_effective_rate(samples, rate, keep_rate, needs_input_rate(model))
    split = EvaluationSplit.from_signal(
        signal, analysis_rate, mode, start, end, needs_warm_up=traits.adaptive or traits.pretrained
    )
    if traits.pretrained:
        return evaluate_frozen(model, split, PRETRAINED_MODE)
    evaluation = evaluate_on_split(model, split)
    return replace(evaluation, input_rate=None if analysis_rate == rate else rate)


def score(
    predictor: Predictor,
    samples: ArrayLike,
    rate: int,
    *,
    mode: str,
    start: float | None = None,
    end: float | None = None,
    keep_rate: bool = False,
) -> Evaluation:
    """Measure the one-step prediction gain of a fitted predictor, without fitting it again.

    Parameters
    ----------
    predictor : Predictor
        A fitted predictor. It is copied, and not modified.
    samples : array_like, shape (n,)
        The signal.
    rate : int
        The sample rate in hertz.
    mode : str
        The label of the result, such as "held-out" if `samples` is not training data. It is not
        verified, and does not affect which samples are scored.
    start, end : float, optional
        The bounds of the selection in seconds. The default is the whole signal.
    keep_rate : bool, default False
        If True, accept band-limited input, although it inflates the gain.

    Returns
    -------
    Evaluation
        The gains, the prediction and the residual.

    Raises
    ------
    InputError
        If an argument is invalid, the selection is constant or no longer than the predictor's
        context, or the input is band-limited and `keep_rate` is False. Also if the predictor is
        not fitted, not causal, or was fitted at another rate.

    Examples
    --------
    >>> tone = np.sin(0.1 * np.arange(1000))
    >>> round(sn.score(sn.FixedLinearPredictor([1, -1]), tone, 8000, mode="held-out").gain_db)
    20
    """
    model = as_predictor(predictor)
    signal, rate = to_effective_rate(samples, rate, keep_rate, is_rate_fixed=True)
    split = EvaluationSplit.from_signal(  # an in-sample split scores the whole selection
        signal, rate, "in-sample", start, end, needs_warm_up=get_traits(model).adaptive
    )
    return evaluate_frozen(model, split, mode)


def evaluate_on_split(predictor: Predictor, split: EvaluationSplit) -> Evaluation:
    """Fit and score a copy of `predictor` in the mode of `split`."""
    model = deepcopy(causal.to_causal_form(predictor) if split.mode == "causal" else predictor)
    compacted, rate = split.without_silence, split.rate
    check_longer_than_context(compacted.selection, model)
    if get_traits(model).adaptive:
        stream = causal.start_unfitted_stream(model, rate, 0)
        return _evaluate_stream(model, stream, split, compacted.get_history_start())
    if split.mode == "held-out":
        fit_on_training(model, compacted)
        return split.score_prediction(model, split.mode, _iter_predictions(model, compacted))
    frame_length, _ = causal.get_frame_lengths(model, rate)
    if split.mode == "in-sample":
        return _evaluate_in_sample(model, split)
    max_pitch_lag = round(MAX_PITCH_LAG_SECONDS * rate)
    history_length = frame_length + get_traits(model).lead_in + model.context + max_pitch_lag
    history_start = max(compacted.valid_slice.start, compacted.scored.start - history_length)
    stream = causal.start_unfitted_stream(model, rate, compacted.scored.start - history_start)
    return _evaluate_stream(model, stream, split, history_start)


def evaluate_frozen(predictor: Predictor, split: EvaluationSplit, mode_label: str) -> Evaluation:
    """Score a copy of a fitted `predictor` on `split`, and label the result `mode_label`."""
    model = deepcopy(predictor)
    compacted = split.without_silence
    check_longer_than_context(compacted.selection, model)
    causal.require_rate(model, split.rate)
    if get_traits(model).adaptive:
        stream = causal.start_fitted_stream(model)
        return _evaluate_stream(model, stream, split, compacted.get_history_start(), mode_label)
    validate_predictor(model, compacted.signal[compacted.scored])
    chunks = _iter_predictions(model, compacted)
    return split.score_prediction(model, split.format_mode_label(mode_label), chunks)


def fit_on_training(model: Predictor, split: EvaluationSplit) -> None:
    """Fit `model` in place on the training segment, with preceding samples as left context."""
    start = max(split.valid_slice.start, split.training.start - get_traits(model).lead_in)
    causal.FrameFitter(model, split.rate).fit(split.signal[start : split.training.stop])


def _iter_predictions(model: Predictor, split: EvaluationSplit) -> Iterator[PredictionChunk]:
    """Yield a fitted model's prediction of the scored samples; the signal is mean-padded."""
    signal, offset = split.signal[split.valid_slice], split.valid_slice.start
    fitter = causal.FrameFitter(model, split.rate)
    pad_value = signal.mean()
    for start in range(split.scored.start, split.scored.stop, PREDICTION_CHUNK_LENGTH):
        stop = min(start + PREDICTION_CHUNK_LENGTH, split.scored.stop)
        yield start, fitter.predict(signal, start - offset, stop - offset, pad_value)


def _evaluate_stream(
    model: Predictor,
    stream: Stream,
    split: EvaluationSplit,
    history_start: int,
    mode_label: str = "causal",
) -> Evaluation:
    """Run `stream` from `history_start`, score it, and record its diagnostics between chunks.

    `history_start` is an index into the compacted signal.
    """
    signal, scored = split.compacted_signal, split.without_silence.scored
    if stream.is_incremental:
        scored_count = scored.stop - scored.start
        chunk_length = max(get_block_length(split.rate), scored_count // DIAGNOSTIC_INTERVAL_COUNT)
    else:  # a single chunk, since every chunk would replay the whole past
        chunk_length = scored.stop
    boundaries = [*range(scored.start, scored.stop, chunk_length), scored.stop]
    stream.predict(signal[history_start : scored.start])
    snapshots = [stream.get_diagnostics()]

    def iter_chunks() -> Iterator[PredictionChunk]:
        for start, stop in track_progress(list(pairwise(boundaries)), format_predictor(model)):
            yield start, stream.predict(signal[start:stop])
            snapshots.append(stream.get_diagnostics())

    evaluation = split.score_prediction(model, split.format_mode_label(mode_label), iter_chunks())
    diagnostics = {key: np.array([snapshot[key] for snapshot in snapshots]) for key in snapshots[0]}
    diagnostics["sample"] = to_original_indices(np.array(boundaries, float), split.silences)
    return replace(evaluation, n_parameters=stream.n_parameters, diagnostics=diagnostics)


def _evaluate_in_sample(model: Predictor, split: EvaluationSplit) -> Evaluation:
    """Predict each hop with a model fitted on the frame centred on it, and score the result.

    A predictor with `predict_frames` does so in batches. Otherwise the frames are fitted one by
    one, in parallel if the fits are independent.
    """
    compacted = split.without_silence
    traits = get_traits(model)
    progress_label = format_predictor(model)
    signal, offset = compacted.signal[compacted.valid_slice], compacted.valid_slice.start
    span = slice(compacted.training.start - offset, compacted.training.stop - offset)
    schedule = FrameSchedule.from_span(
        span, split.rate, traits.frame_seconds, traits.hop_seconds, signal.mean()
    )
    if predict_frames := get_optional_method(model, "predict_frames"):
        batch_predictions = (
            (batch.start + offset, predict_frames(signal, split.rate, batch))
            for batch in track_progress(schedule.split_into_batches(), progress_label)
        )
        return split.score_prediction(model, split.mode, batch_predictions)
    chunks: list[PredictionChunk] = []

    def fit_and_predict(batch: FrameSchedule, batch_model: Predictor) -> int | None:
        """Append the prediction of each hop to `chunks`, and return the largest model size."""
        fitter = causal.FrameFitter(batch_model, split.rate)
        for hop in track_progress(batch.split_into_batches(1), progress_label):
            fitter.fit(hop.extract_frame_span(signal, traits.lead_in))
            prediction = fitter.predict(signal, hop.start, hop.stop, hop.pad_value)
            chunks.append((hop.start + offset, prediction))
        return fitter.n_parameters

    batch_length = 4 * schedule.hop_length
    batches = schedule.split_into_batches(batch_length) if traits.independent_frames else [schedule]
    model_sizes = map_in_threads(
        lambda batch: fit_and_predict(batch, deepcopy(model)), batches[:-1], progress_label
    )
    # The last batch uses `model` itself, so that the result holds the fit of the final frame.
    model_sizes.append(fit_and_predict(batches[-1], model))
    n_parameters = max(filter(None, model_sizes), default=None)
    return replace(split.score_prediction(model, split.mode, chunks), n_parameters=n_parameters)
