"""Surrogate-data test of whether a gain improvement over the baseline indicates nonlinearity.

A surrogate is drawn under a linear null hypothesis: it has the recording's time-varying all-pole
filter and level, and is excited by noise, or by pulses at the recording's pitch plus noise. The
test statistic is the gain improvement, and the test is a one-sided rank test.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.evaluation.comparison import run_comparison
from speechnlp.evaluation.effective_rate import to_effective_rate
from speechnlp.evaluation.labelled_predictor import LabelledPredictor, label_predictors
from speechnlp.evaluation.source_filter import SourceFilter
from speechnlp.evaluation.split import HISTORY_SECONDS, EvaluationSplit
from speechnlp.frontend.segments import slice_to_seconds
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.protocol import PredictorLike
from speechnlp.util.checks import Array, InputError, check_choice, check_flag, check_integer
from speechnlp.util.threads import map_in_threads

NULL_HYPOTHESES = {
    "noise": "a time-varying linear filter driven by noise",
    "pulses": "a time-varying linear filter driven by pitch pulses and noise",
}
SIGNIFICANCE_LEVEL = 0.05
MAX_SURROGATES = 9999
FRAME_CONTEXT_SECONDS = 0.1  # included on both sides of the selection, as frames extend beyond it


@dataclass(frozen=True, eq=False)
class SurrogateTest:
    """The result of `surrogate_test`. Its string form interprets the result.

    Attributes
    ----------
    predictor : str
        The label of the predictor.
    mode : str
        The evaluation mode of the gains.
    null : {"noise", "pulses"}
        The null hypothesis.
    margin_db : float
        The gain improvement over the linear baseline on the recording, in dB.
    surrogate_margins_db : ndarray, shape (n,)
        The gain improvement on each surrogate, in dB.
    order : int or None
        The order of the predictor, if it has one.
    p_value : float
        The one-sided p-value (1 + k) / (1 + n), where k of the n surrogates have a gain
        improvement of at least `margin_db`.
    rejected : bool
        Whether the null hypothesis is rejected: `p_value` is at most 0.05.

    Examples
    --------
    >>> print(sn.SurrogateTest("lowd", "held-out", "noise", 1.0, np.zeros(19)).p_value)
    0.05
    """

    predictor: str
    mode: str
    null: str
    margin_db: float
    surrogate_margins_db: Array = field(repr=False)
    order: int | None = None

    @property
    def p_value(self) -> float:
        exceedance_count = int(np.sum(self.surrogate_margins_db >= self.margin_db))
        return (1 + exceedance_count) / (1 + len(self.surrogate_margins_db))

    @property
    def rejected(self) -> bool:
        return self.p_value <= SIGNIFICANCE_LEVEL

    def rows(self) -> list[dict[str, Any]]:
        """Return the result as a table of one row.

        Returns
        -------
        list of dict
            The row has the attributes `predictor`, `order`, `mode`, `null`, `margin_db`, `p_value`
            and `rejected`, and `surrogate_margin_db`, the mean of `surrogate_margins_db`.
        """
        names = ("predictor", "order", "mode", "null", "margin_db", "p_value", "rejected")
        row = {name: getattr(self, name) for name in names}
        return [row | {"surrogate_margin_db": float(self.surrogate_margins_db.mean())}]

    def __str__(self) -> str:
        surrogate_count = len(self.surrogate_margins_db)
        if not self.rejected:
            interpretation = "It may explain the gain improvement, but is not thereby proved."
            if 1 / (surrogate_count + 1) > SIGNIFICANCE_LEVEL:
                interpretation += " It cannot be rejected with fewer than 19 surrogates."
        elif self.null == "noise":
            interpretation = "That does not show nonlinearity: pitch pulses alone can cause it."
        else:
            interpretation = (
                "That is consistent with nonlinearity, but a linear filter with another pulse shape"
                " could also cause it."
            )
        decision = "rejected" if self.rejected else "not rejected"
        return (
            f"The {self.mode} gain improvement of {self.predictor} is {self.margin_db:+.2f} dB,"
            f" against a mean of {self.surrogate_margins_db.mean():+.2f} dB on {surrogate_count}"
            f" surrogates (p = {self.p_value:.2g}). The {self.null} null,"
            f" {NULL_HYPOTHESES[self.null]}, is {decision}. {interpretation}"
        )


def surrogate_test(
    predictor: PredictorLike | LabelledPredictor,
    samples: ArrayLike,
    rate: int,
    *,
    start: float | None = None,
    end: float | None = None,
    n: int = 19,
    null: str = "noise",
    mode: str = "held-out",
    seed: int = 0,
    unseen: bool = False,
    keep_rate: bool = False,
) -> SurrogateTest:
    """Test whether a linear source-filter model explains a predictor's gain improvement.

    The gain improvement over the linear baseline is measured on the recording and on `n`
    surrogates. These have the recording's time-varying filter and level, and a new excitation.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        The predictor, or a specification such as "lowd:order=8". A copy is fitted to the recording
        and to each surrogate, unless it is pretrained or loaded.
    samples : array_like, shape (n_samples,)
        The recording.
    rate : int
        The sample rate in hertz.
    start, end : float, optional
        The bounds of the selection in seconds. The default is the whole signal.
    n : int, default 19
        The number of surrogates, from 1 to 9999. Rejection at the 5 % level needs at least 19.
    null : {"noise", "pulses"}, default "noise"
        The excitation of the surrogates: white noise, or pitch pulses plus noise.
    mode : {"held-out", "in-sample", "causal"}, default "held-out"
        The evaluation mode. See `evaluate`.
    seed : int, default 0
        The non-negative random seed of the surrogates.
    unseen : bool, default False
        Declare that a pretrained or loaded model was not trained on this recording. Such a model
        requires it, since overfitting to its training data would appear as nonlinearity.
    keep_rate : bool, default False
        Analyse band-limited input at `rate` instead of downsampling it. See `evaluate`.

    Returns
    -------
    SurrogateTest
        The gain improvements, the p-value and the decision at the 5 % level.

    Raises
    ------
    InputError
        If an argument is invalid, or the predictor is its own baseline. Also if the predictor is
        pretrained and `unseen` is False, or its model file identifies the recording as training
        data.

    References
    ----------
    .. [1] Theiler, Eubank, Longtin, Galdrikian and Farmer, "Testing for nonlinearity in time
       series: the method of surrogate data".

    Examples
    --------
    >>> logistic = [0.3]
    >>> for _ in range(799):
    ...     logistic.append(3.99 * logistic[-1] * (1 - logistic[-1]))
    >>> sn.surrogate_test("lowd:order=2", logistic, 8000).rejected
    True
    """
    check_choice("null", null, NULL_HYPOTHESES)
    check_integer("n", n, 1, MAX_SURROGATES)
    (labelled,) = label_predictors([predictor])
    signal, rate = to_effective_rate(samples, rate, keep_rate, labelled.frozen)
    labelled = _require_held_out(labelled, signal, rate, check_flag("unseen", unseen))
    split = EvaluationSplit.from_signal(signal, rate, mode, start, end).without_silence

    # Surrogates are generated only for the selection and the context that its evaluation uses.
    needs_history = mode == "causal" or labelled.is_adaptive or labelled.frozen
    left_context = round((HISTORY_SECONDS if needs_history else FRAME_CONTEXT_SECONDS) * rate)
    right_context = round(FRAME_CONTEXT_SECONDS * rate)
    segment_start = max(split.valid_slice.start, split.selection.start - left_context)
    segment_stop = min(split.valid_slice.stop, split.selection.stop + right_context)
    segment = split.signal[segment_start:segment_stop]
    selection = slice(
        max(split.selection.start, segment_start) - segment_start,
        min(split.selection.stop, segment_stop) - segment_start,
    )
    options = slice_to_seconds(selection, split.rate)
    options |= {"references": False, "matched_baselines": False}
    source_filter = SourceFilter(segment, split.rate)
    surrogate_seeds = np.random.SeedSequence(check_integer("seed", seed, 0)).spawn(n)

    def measure_improvement(surrogate_seed: np.random.SeedSequence | None) -> tuple[float, str]:
        """Return the gain improvement and mode label on a surrogate; for None, on the recording."""
        if surrogate_seed is None:
            signal = segment
        else:
            signal = source_filter.generate_surrogate(null, np.random.default_rng(surrogate_seed))
        score = run_comparison([labelled], signal, split.rate, mode, **options).scores[0]
        if score.margin_db is None:
            raise InputError(
                f"predictor must differ from its linear baseline; got {labelled.label}, which is"
                f" the baseline in mode={mode!r}"
            )
        return score.margin_db, score.evaluation.mode

    thread_safe = get_traits(labelled.predictor).thread_safe
    (observed_db, mode_label), *surrogate_results = map_in_threads(
        measure_improvement, [None, *surrogate_seeds], "surrogates", thread_safe=thread_safe
    )
    surrogates_db = np.array([improvement_db for improvement_db, _ in surrogate_results])
    return SurrogateTest(
        labelled.label, mode_label, null, observed_db, surrogates_db, labelled.order
    )


def _require_held_out(
    labelled: LabelledPredictor, signal: Array, rate: int, assume_held_out: bool
) -> LabelledPredictor:
    """Return `labelled`, marked as held out if it is frozen.

    Raise `InputError` if `signal` matches its training data, or is not declared as held out.
    """
    provenance = labelled.provenance
    if provenance is None:
        return labelled
    # A model from `load` carries its fingerprints itself, and `label_predictors` omits them.
    file_provenance = getattr(labelled.predictor, "provenance_", None) or provenance
    if provenance.recognised or file_provenance.match_recording(signal, rate).recognised:
        raise InputError(
            f"{labelled.label} was trained on this recording, so it would outperform its"
            " surrogates even on linear data; test it on other speech"
        )
    if not (assume_held_out or provenance.unseen):
        raise InputError(
            f"{labelled.label} is pretrained; pass unseen=True if this recording is not in its"
            " training data"
        )
    return labelled.as_unseen()
