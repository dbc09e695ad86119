"""The train/test split of one signal, and the scoring of a prediction on it.

Constant padding at either end and interior digital silences are neither trained on nor scored.
The compacted signal is the signal with those interior silences removed.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.digital_silence import mask_nonsilent, to_compacted_slice, to_original_slice
from speechnlp.evaluation.measures import MEASURES
from speechnlp.evaluation.result import Evaluation
from speechnlp.frontend.activity import (
    UNSCORED_SAMPLE_COUNT,
    compact_signal,
    get_scoring_slice,
    get_warm_up_length,
    split_train_test,
)
from speechnlp.frontend.segments import seconds_to_slice
from speechnlp.predictors.protocol import Predictor
from speechnlp.predictors.registry import format_predictor
from speechnlp.util.checks import (
    Array,
    InputError,
    as_signal,
    check_choice,
    check_not_constant,
    check_rate,
)

MODES = ("in-sample", "held-out", "causal")
TRAINING_FRACTION = 0.7
TEST_SPLIT_SUFFIX = ", last 30 %"  # marks an adaptive or frozen predictor on the test segment
HISTORY_SECONDS = 3  # adaptation time before a selection; no predictor has a longer memory

type PredictionChunk = tuple[int, Array]  # start index in the compacted signal, and the prediction


@dataclass(frozen=True, eq=False)
class EvaluationSplit:
    """A signal with the training and scored segments of one mode. All slices index `signal`."""

    signal: Array
    rate: int
    mode: str
    selection: slice  # from the requested `start` to `end`
    valid_slice: slice  # without the constant padding at either end
    training: slice
    scored: slice
    silences: np.ndarray  # (n, 2): start and stop of each interior digital silence
    compacted_signal: Array  # `signal` without those silences
    store_float32: bool = False  # whether an evaluation stores only its residual, as float32

    @classmethod
    def from_signal(
        cls,
        samples: ArrayLike,
        rate: int,
        mode: str,
        start: float | None,
        end: float | None,
        *,
        needs_warm_up: bool = False,
    ) -> EvaluationSplit:
        """Validate the arguments, and split the selection from `start` to `end` seconds.

        The signal's first samples have no past, and are not scored: 30 ms in causal mode or with
        `needs_warm_up`, and otherwise `UNSCORED_SAMPLE_COUNT` in-sample.
        """
        signal, rate = as_signal(samples), check_rate(rate)
        selection = seconds_to_slice(len(signal), rate, start, end)
        compacted, silences, valid_slice = compact_signal(signal, rate)
        scored = training = get_scoring_slice(to_compacted_slice(selection, silences), valid_slice)
        check_not_constant(compacted[training], "the selected samples")
        if check_choice("mode", mode, MODES) == "held-out":
            training, scored = split_train_test(compacted, rate, training, TRAINING_FRACTION)
        if needs_warm_up or mode == "causal":
            unscored_count = get_warm_up_length(rate)
        else:
            unscored_count = 0 if mode == "held-out" else UNSCORED_SAMPLE_COUNT
        scored = get_scoring_slice(scored, valid_slice, unscored_count)
        check_not_constant(compacted[scored])
        valid_slice, training, scored = (
            to_original_slice(span, silences) for span in (valid_slice, training, scored)
        )
        return cls(
            signal, rate, mode, selection, valid_slice, training, scored, silences, compacted
        )

    @cached_property
    def without_silence(self) -> EvaluationSplit:
        """The same split of the compacted signal."""
        return replace(
            self,
            signal=self.compacted_signal,
            selection=to_compacted_slice(self.selection, self.silences),
            valid_slice=to_compacted_slice(self.valid_slice, self.silences),
            training=to_compacted_slice(self.training, self.silences),
            scored=to_compacted_slice(self.scored, self.silences),
            silences=self.silences[:0],
        )

    @property
    def scored_seconds(self) -> float:
        """The duration of the scored samples, excluding digital silence."""
        return (self.without_silence.scored.stop - self.without_silence.scored.start) / self.rate

    def get_history_start(self) -> int:
        """Return the index of the first sample that an adaptive predictor processes."""
        selection_start = max(self.selection.start, self.valid_slice.start)
        return max(0, selection_start - HISTORY_SECONDS * self.rate)

    def format_mode_label(self, mode_label: str) -> str:
        """Return the mode label of a predictor that is not fitted on the training segment."""
        return mode_label + TEST_SPLIT_SUFFIX if self.mode == "held-out" else mode_label

    def score_prediction(
        self, model: Predictor, mode_label: str, chunks: Iterable[PredictionChunk]
    ) -> Evaluation:
        """Assemble the prediction of `model` from `chunks`, and compute all `MEASURES`.

        The chunks must cover the scored samples, in any order. Earlier samples are discarded.
        """
        scored = self.without_silence.scored
        description = f"the prediction of {format_predictor(model)}"
        target = self.compacted_signal[scored]
        # The residual with `store_float32`, and otherwise the prediction.
        stored: np.ndarray = np.empty(len(target), np.float32 if self.store_float32 else np.float64)
        for start, prediction in chunks:
            values = prediction[max(scored.start - start, 0) :]
            offset = max(start - scored.start, 0)
            span = slice(offset, offset + len(values))
            if self.store_float32:
                values = target[span] - as_signal(values, description, allow_empty=True)
            stored[span] = values
        residual = stored if self.store_float32 else target - as_signal(stored, description)
        measures = {key: measure(target, residual, self.rate) for key, measure in MEASURES.items()}
        del residual  # lowers the peak memory, since `_restore_silences` allocates another one
        get_arrays = (  # `partial`, unlike a lambda, keeps the evaluation picklable
            partial(self._restore_silences, stored)
            if self.store_float32
            else partial(tuple, self._restore_silences(stored))
        )
        return Evaluation(
            mode_label, self.rate, measures, model.n_parameters, self.scored, model, get_arrays
        )

    def _restore_silences(self, stored: np.ndarray) -> tuple[Array, Array]:
        """Return `(prediction, residual)` of `signal[scored]`. In silences the residual is zero."""
        samples = self.signal[self.scored]
        target = self.compacted_signal[self.without_silence.scored]
        prediction = target - stored if self.store_float32 else stored
        if len(self.silences):
            compacted_prediction, prediction = prediction, samples.copy()
            prediction[mask_nonsilent(self.scored, self.silences)] = compacted_prediction
        return prediction, samples - prediction


def check_longer_than_context(span: slice, model: Predictor) -> None:
    """Raise `InputError` unless `span` is longer than the context length of `model`."""
    if (sample_count := span.stop - span.start) <= model.context:
        raise InputError(
            f"the segment has {sample_count} samples; it must be longer than the predictor's"
            f" context of {model.context} samples"
        )
