"""The free run of one model that is fitted on one segment.

After the seed, y[t] = f(y[t − context : t]) + e[t], where f is the predictor and e the excitation.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.evaluation.baselines import is_linear_only
from speechnlp.evaluation.split import check_longer_than_context
from speechnlp.frontend.activity import extract_nonsilent
from speechnlp.frontend.framing import slice_with_padding
from speechnlp.frontend.pitch import estimate_pitch_period, make_pulse_train
from speechnlp.frontend.segments import choose_segment, loudest_voiced
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.causal import require_rate, run_free
from speechnlp.predictors.networks import NetworkPredictor
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import as_predictor, format_predictor, get_base_name
from speechnlp.predictors.validation import validate_predictor
from speechnlp.synthesis.audio_result import EXCITATIONS, AudioResult, compute_residual, compute_rms
from speechnlp.synthesis.stability import Judgement, classify_run, truncate_at_divergence
from speechnlp.util.checks import (
    MAX_SYNTHESIS_SECONDS,
    Array,
    InputError,
    as_signal,
    check_choice,
    check_integer,
    check_not_constant,
    check_number,
    check_rate,
)
from speechnlp.util.threads import map_in_threads

MAX_TRIAL_SECONDS = 5.0


@dataclass(frozen=True, eq=False)
class Sound(AudioResult):
    """The result of `synthesize`: a free run and its classification.

    Attributes
    ----------
    samples : ndarray of shape (n_samples,)
        The seed followed by the run, in the units of the input. If the run exceeds the segment's
        range by 40 dB, it is replaced by the segment's mean from that sample on.
    rate : int
        The sample rate, in hertz.
    verdict : {"sustained", "decayed", "diverged", "wrong pitch"}
        The classification of the run's last 100 ms against the segment.
    judgement : Judgement
        The measurements for the verdict: `level_db`, `pitch_hz`, `source_pitch_hz` and
        `spectral_distance_db`.
    excitation : {"none", "noise", "pulses", "residual"}
        The type of excitation, with "auto" resolved.
    predictor : Predictor
        The fitted model that generated the run.
    trials : tuple of (str, str)
        The specification and the verdict of each configuration that was run.

    Examples
    --------
    >>> sn.synthesize("lpc", *sn.read_audio(sn.bundled("one.wav"), rate=8000)).verdict
    'decayed'
    """

    judgement: Judgement
    excitation: str
    predictor: Predictor = field(repr=False)
    trials: tuple[tuple[str, str], ...] = field(repr=False)

    @property
    def verdict(self) -> str:
        """The classification of the run, `judgement.verdict`."""
        return self.judgement.verdict

    def summary(self) -> dict[str, Any]:
        """Return the verdict, its measurements and the selected model as one record.

        Returns
        -------
        dict
            `excitation`, the fields of `judgement`, the model's specification (`chosen`), its
            `n_parameters` and `context`, whether a network has no RBF units (`fell_back`), and
            `n_trials`.
        """
        return {
            "excitation": self.excitation,
            **vars(self.judgement),
            "chosen": format_predictor(self.predictor),
            "n_parameters": self.predictor.n_parameters,
            "context": self.predictor.context,
            "fell_back": is_linear_only(self.predictor, self.predictor.n_parameters),
            "n_trials": len(self.trials),
        }


def synthesize(
    predictor: PredictorLike,
    samples: ArrayLike,
    rate: int,
    *,
    start: float | None = None,
    end: float | None = None,
    duration: float = 1.0,
    excitation: str = "auto",
    search: bool = True,
    fit: bool = True,
    seed: int = 0,
) -> Sound:
    """Fit a predictor on a segment, and generate a free run from the segment's first samples.

    Each output sample is the prediction from the previous outputs, plus the excitation.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        The model, or its specification. It is copied, and not modified.
    samples : array_like
        The mono signal.
    rate : int
        The sample rate, in hertz.
    start, end : float, optional
        The segment, in seconds. If both are None, it is the loudest voiced 100 ms.
    duration : float
        The length of the output including the seed, in seconds, at most 600.
    excitation : {"auto", "none", "noise", "pulses", "residual"}
        The signal that is added to each prediction before it is fed back. "noise" is white, and
        "pulses" is an impulse train at the segment's pitch (noise if it is unvoiced); both have the
        RMS of the model's residual. "residual" is that residual, followed by zeros. "auto" is
        "none" for a voiced segment, and "noise" for an unvoiced one.
    search : bool
        Whether to fit several configurations of a network, and select the one whose run is
        closest to the segment in level, pitch and spectrum. It applies only without excitation.
    fit : bool
        If False, `predictor` must be fitted already. A pretrained or loaded one is never refitted.
    seed : int
        The random seed of the noise excitation.

    Returns
    -------
    Sound
        The run, its verdict and the fitted model.

    Raises
    ------
    InputError
        If an argument is out of range, if the segment is constant, if the segment or `duration`
        is no longer than the model's context, or if a model that is not refitted was fitted at
        another rate.

    Examples
    --------
    >>> sound = sn.synthesize("lowd", *sn.read_audio(sn.bundled("one.wav"), rate=8000))
    >>> sound.verdict
    'sustained'
    """
    check_choice("excitation", excitation, EXCITATIONS)
    check_number("duration", duration, 0, MAX_SYNTHESIS_SECONDS, exclude_low=True)
    check_integer("seed", seed, 0)
    model, signal, rate = deepcopy(as_predictor(predictor)), as_signal(samples), check_rate(rate)
    selection = choose_segment(signal, rate, start, end, loudest_voiced)
    source = extract_nonsilent(signal, rate, selection)
    check_longer_than_context(slice(0, len(source)), model)
    check_not_constant(source, "the selected samples")
    period = estimate_pitch_period(source, rate)
    if excitation == "auto":
        excitation = "none" if period else "noise"
    runner = _SegmentRunner(source, rate, period, excitation, seed)
    n_samples = round(duration * rate)

    trials: list[tuple[Predictor, Judgement]] = []
    if not fit or get_traits(model).pretrained:
        require_rate(model, rate)
    elif search and excitation == "none":
        trials = runner.run_trials(model, n_samples)
        model = min(trials, key=lambda trial: trial[1].get_sort_key())[0]
    else:
        model.fit(source.copy(), rate)
    validate_predictor(model, source)
    output, judgement = runner.run_model(model, n_samples)
    trial_verdicts = tuple(
        (format_predictor(variant), result.verdict)
        for variant, result in trials or [(model, judgement)]
    )
    return Sound(output, rate, judgement, excitation, model, trial_verdicts)


@dataclass(frozen=True, eq=False)
class _SegmentRunner:
    """Generates free runs that are seeded from the segment `source`, and classifies them."""

    source: Array
    rate: int
    period: float | None  # in samples; None if `source` is unvoiced
    excitation: str
    random_seed: int

    def run_trials(self, model: Predictor, n_samples: int) -> list[tuple[Predictor, Judgement]]:
        """Fit and run each search variant of `model`, and return it with its classification.

        A variant's context may be at most half of `source` and half of `n_samples`. If no variant
        qualifies, or `model` is not a network, the only trial is `model` itself.
        """
        variants: list[Predictor] = []
        if isinstance(model, NetworkPredictor):
            max_context = min(len(self.source), n_samples) // 2
            candidates = model.trial_variants(self.rate, self.period)
            variants = [variant for variant in candidates if variant.context <= max_context]
        variants = variants or [model]
        trial_length = min(n_samples, round(MAX_TRIAL_SECONDS * self.rate))

        def run_trial(variant: Predictor) -> Judgement:
            variant.fit(self.source.copy(), self.rate)
            return self.run_model(variant, trial_length)[1]

        description = f"{get_base_name(model)}: trial runs"
        judgements = map_in_threads(
            run_trial, variants, description, thread_safe=get_traits(model).thread_safe
        )
        return list(zip(variants, judgements, strict=True))

    def run_model(self, model: Predictor, n_samples: int) -> tuple[Array, Judgement]:
        """Return the fitted `model`'s run, of `n_samples` with the seed, and its classification."""
        source = self.source
        check_longer_than_context(slice(0, len(source)), model)
        if n_samples <= model.context:
            raise InputError(
                f"duration must exceed the model's context of {model.context} samples,"
                f" but is {n_samples} samples at {self.rate} Hz"
            )
        seed = source[: model.context]
        run_length = n_samples - len(seed)
        run = run_free(model, seed, run_length, self._make_excitation(model, run_length))
        output = np.concatenate([seed, truncate_at_divergence(run, source)])
        output = np.pad(output, (0, n_samples - len(output)), constant_values=source.mean())
        return output, classify_run(run, source, self.rate, self.period)

    def _make_excitation(self, model: Predictor, n_samples: int) -> Array | None:
        """Return `n_samples` of excitation at the level of `model`'s residual; None for "none"."""
        if self.excitation == "none":
            return None
        residual = compute_residual(model, self.source)
        if self.excitation == "residual":
            return slice_with_padding(residual, 0, n_samples)
        if self.excitation == "pulses" and self.period:
            return compute_rms(residual) * make_pulse_train(np.full(n_samples, self.period))
        noise = np.random.default_rng(self.random_seed).standard_normal(n_samples)
        return compute_rms(residual) * noise
