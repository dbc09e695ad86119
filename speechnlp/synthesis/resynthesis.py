"""Overlap-add resynthesis of an utterance from short free runs, with one model per frame.

Run j spans hops j and j + 1 of the output buffer. It is matched to the recording's level, and
weighted by a Hann window. The buffer starts one hop before the output, so that every output
sample lies under two windows.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.evaluation.split import check_longer_than_context
from speechnlp.frontend.framing import slice_with_padding
from speechnlp.frontend.pitch import VOICING_THRESHOLD, make_pulse_train, track_pitch
from speechnlp.frontend.segments import seconds_to_slice
from speechnlp.predictors.adapter import get_traits
from speechnlp.predictors.causal import FrameFitter, run_free
from speechnlp.predictors.networks import NetworkPredictor
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import as_predictor, format_predictor
from speechnlp.synthesis.audio_result import EXCITATIONS, AudioResult, compute_residual, compute_rms
from speechnlp.synthesis.stability import LEVEL_TOLERANCE_DB, truncate_at_divergence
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
from speechnlp.util.decibels import ratio_to_db
from speechnlp.util.threads import map_in_threads

MAX_HOP_SECONDS = 0.01
MAX_FRAME_SECONDS = 0.0256
PITCH_HOP_SECONDS = 0.01
STRETCH_RANGE = (0.25, 10.0)
TARGET_SNR_DB = 15.0  # a frame's search stops at the first run that matches the recording so well
MAX_LEVEL_GAIN = 100.0  # in amplitude; a higher gain would amplify a decayed run's rounding error
_VOCODER_EXCITATIONS = "noise", "pulses"  # with these, a run is seeded from the previous runs


@dataclass(frozen=True, eq=False)
class Utterance(AudioResult):
    """The result of `resynthesize`: overlap-added free runs at the level of the recording.

    Attributes
    ----------
    samples : ndarray of shape (n_samples,)
        The resynthesised signal, in the units of the input.
    rate : int
        The sample rate, in hertz.
    excitation : {"none", "noise", "pulses", "residual"}
        The excitation of the voiced frames, with "auto" resolved.
    n_frames : int
        The number of frames.
    level_kept : float
        The fraction of the runs that were within 6 dB of the recording before level matching.
    n_parameters : int or None
        The size of the largest per-frame model, or None if the predictor reports no size.
    """

    excitation: str
    n_frames: int
    level_kept: float
    n_parameters: int | None

    def summary(self) -> dict[str, Any]:
        """Return the measurements and settings of the resynthesis as one record.

        Returns
        -------
        dict
            The attributes other than `samples` and `rate`, and `voiced_excitation`,
            `unvoiced_excitation` and `seeded_from`.
        """
        is_vocoder = self.excitation in _VOCODER_EXCITATIONS
        return {
            "excitation": self.excitation,
            "n_frames": self.n_frames,
            "level_kept": self.level_kept,
            "n_parameters": self.n_parameters,
            "voiced_excitation": self.excitation,
            "unvoiced_excitation": "residual" if self.excitation == "residual" else "noise",
            "seeded_from": "the run before" if is_vocoder else "the recording",
        }


def resynthesize(
    predictor: PredictorLike,
    samples: ArrayLike,
    rate: int,
    *,
    start: float | None = None,
    end: float | None = None,
    stretch: float = 1.0,
    excitation: str = "auto",
    search: bool = True,
    seed: int = 0,
) -> Utterance:
    """Resynthesise an utterance by overlap-adding short free runs, with one model per frame.

    The hop is 10 ms, or the predictor's own if that is shorter. Each model yields two hops, and
    its run is scaled to the level of the recording outside the feedback loop.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        The model, or its specification. A copy is fitted to each frame.
    samples : array_like
        The mono signal.
    rate : int
        The sample rate, in hertz.
    start, end : float, optional
        The selection, in seconds. By default it is the whole signal.
    stretch : float
        The time-stretch factor, from 0.25 to 10: output duration over input duration. The pitch
        is preserved.
    excitation : {"auto", "none", "noise", "pulses", "residual"}
        The signal that is added to each prediction before it is fed back. "auto" is "pulses" for
        a linear predictor, and "none" otherwise. With "none" and "pulses", unvoiced frames are
        excited by noise. With "none" and "residual", a run is seeded from the recording; with
        "noise" and "pulses", it is seeded from the previous runs, as in an LPC vocoder.
    search : bool
        Whether to try several configurations of a network on each voiced frame. It applies only
        to the excitation "none".
    seed : int
        The random seed of the noise excitation.

    Returns
    -------
    Utterance
        The signal as `samples`, with `write(path)` and `summary()`.

    Raises
    ------
    InputError
        If an argument is out of range, if the predictor is pretrained, if the selection is
        constant or no longer than the model's context, if the output would exceed 600 s, or if
        `excitation` is "residual" and `stretch` is not 1.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("one.wav"), rate=8000)
    >>> len(sn.resynthesize("lpc", samples, rate, stretch=2).samples) / len(samples)
    2.0
    """
    check_choice("excitation", excitation, EXCITATIONS)
    check_number("stretch", stretch, *STRETCH_RANGE)
    check_integer("seed", seed, 0)
    if excitation == "residual" and stretch != 1:
        raise InputError(f"excitation='residual' requires stretch=1; got stretch={stretch}")
    model, signal, rate = as_predictor(predictor), as_signal(samples), check_rate(rate)
    span, traits = seconds_to_slice(len(signal), rate, start, end), get_traits(model)
    if traits.pretrained:
        raise InputError(
            f"predictor {format_predictor(model)} is pretrained, but resynthesis requires a"
            " predictor that can be fitted to each frame"
        )
    check_longer_than_context(span, model)
    n_samples = round((span.stop - span.start) * stretch)
    check_number("the output's duration in seconds", n_samples / rate, 0, MAX_SYNTHESIS_SECONDS)
    check_not_constant(signal[span], "the selected samples")
    if excitation == "auto":
        excitation = "pulses" if traits.linear else "none"
    offset = signal[span].mean()
    signal = signal - offset
    hop = max(1, round(min(traits.hop_seconds, MAX_HOP_SECONDS) * rate))
    frame_length = round(min(traits.frame_seconds, MAX_FRAME_SECONDS) * rate)

    # `FrameFitter` validates the predictor, so an invalid one fails before any synthesis.
    peak = span.start + int(np.abs(signal[span]).argmax())
    peak_frame = slice_with_padding(signal, peak - frame_length - traits.lead_in, peak + hop)
    FrameFitter(deepcopy(model), rate).fit(peak_frame)

    n_frames = -(-n_samples // hop) + 1
    # The input time of each sample of the output buffer, in samples after `span.start`.
    input_times = (np.arange((n_frames + 1) * hop) - hop) / stretch
    centres = span.start + np.rint(input_times[hop::hop]).astype(int)
    periods, is_voiced = _interpolate_pitch(signal, rate, span, input_times)
    unit_excitation = np.random.default_rng(seed).standard_normal(len(input_times))
    if excitation == "pulses":
        unit_excitation = np.where(is_voiced, make_pulse_train(periods), unit_excitation)

    runner = _FrameRunner(
        model=model,
        signal=signal,
        rate=rate,
        hop=hop,
        frame_length=frame_length,
        excitation=excitation,
        search=search,
        is_stretched=stretch != 1,
        centres=centres,
        periods=periods,
        is_voiced=is_voiced,
        unit_excitation=unit_excitation,
        vocoder_output=np.zeros(len(input_times)),
    )
    thread_safe = traits.independent_frames and excitation not in _VOCODER_EXCITATIONS
    runs = map_in_threads(
        runner.run_frame, range(n_frames), format_predictor(model), thread_safe=thread_safe
    )
    buffer, level_kept = _overlap_add(runs, signal, centres, hop)
    n_parameters = max(filter(None, runner.parameter_counts), default=None)
    output = buffer[hop : hop + n_samples] + offset
    return Utterance(output, rate, excitation, n_frames, level_kept, n_parameters)


@dataclass(eq=False)
class _FrameRunner:
    """Fits a copy of `model` to a frame of `signal`, and generates that frame's run."""

    model: Predictor
    signal: Array
    rate: int
    hop: int
    frame_length: int
    excitation: str
    search: bool
    is_stretched: bool
    centres: np.ndarray  # per frame: the index of its centre in `signal`
    # These four have one element per sample of the output buffer.
    periods: Array
    is_voiced: np.ndarray
    unit_excitation: Array  # noise or pulses of power 1
    vocoder_output: Array  # the runs so far, before level matching
    parameter_counts: set[int | None] = field(default_factory=set)  # of the models fitted so far

    def run_frame(self, j: int) -> Array | None:
        """Return run j, of at least two hops, or None if the recording is constant there.

        With a vocoder excitation, frames must be run in order.
        """
        hop, centre = self.hop, int(self.centres[j])
        if np.ptp(slice_with_padding(self.signal, centre - hop, centre + hop)) == 0:
            return None
        middle = (j + 1) * hop
        if self.excitation == "none" and self.is_voiced[middle]:
            return self._run_autonomous(centre, self.periods[middle])
        return self._run_excited(centre, slice(middle - hop, middle + hop))

    def _run_autonomous(self, centre: int, period: float) -> Array:
        """Run without excitation, from a seed in the recording.

        Return the first variant's run that reaches `TARGET_SNR_DB`, or else that of highest SNR.
        """
        variants: Sequence[Predictor]
        if self.search and isinstance(self.model, NetworkPredictor):
            variants = self.model.frame_variants(self.rate, period)
        else:
            variants = [deepcopy(self.model)]
        # Stretching puts consecutive runs out of phase; `_overlap_add` shifts by up to a period.
        run_length = 2 * self.hop + (round(period) if self.is_stretched else 0)
        scored_runs = []
        for model in variants:
            segment = self._fit_frame(model, centre, run_length, run_length)
            run = _run_bounded(model, segment[: model.context], run_length, None, segment)
            target = segment[model.context :]
            snr_db = float(ratio_to_db(target.var(), (target - run).var()))
            scored_runs.append((snr_db, run))
            if snr_db >= TARGET_SNR_DB:
                break
        return max(scored_runs, key=lambda scored_run: scored_run[0])[1]

    def _run_excited(self, centre: int, output_slice: slice) -> Array:
        """Run over `output_slice` on the residual, or on `unit_excitation` scaled to its RMS."""
        model, run_length = deepcopy(self.model), 2 * self.hop
        segment = self._fit_frame(model, centre, run_length, max(self.frame_length, run_length))
        excitation = residual = compute_residual(model, segment)
        if self.excitation != "residual":
            excitation = compute_rms(residual) * self.unit_excitation[output_slice]
        if self.excitation not in _VOCODER_EXCITATIONS:
            return _run_bounded(model, segment[: model.context], run_length, excitation, segment)
        start = output_slice.start
        seed = slice_with_padding(self.vocoder_output, start - model.context, start)
        run = _run_bounded(model, seed, run_length, excitation, segment)
        self.vocoder_output[output_slice] = run
        return run

    def _fit_frame(
        self, model: Predictor, centre: int, run_length: int, frame_length: int
    ) -> Array:
        """Fit `model` on the `frame_length` samples around `centre`, with their left context.

        Return the `run_length` samples around `centre`, preceded by `model.context` samples.
        """
        half_length = frame_length // 2
        frame_start = centre - half_length - get_traits(model).lead_in
        model.fit(slice_with_padding(self.signal, frame_start, centre + half_length), self.rate)
        self.parameter_counts.add(model.n_parameters)
        run_start = centre - run_length // 2
        return slice_with_padding(self.signal, run_start - model.context, run_start + run_length)


def _run_bounded(
    model: Predictor, seed: Array, n_samples: int, excitation: Array | None, source: Array
) -> Array:
    """Return a free run of `n_samples`, with zeros after any divergence from `source`'s range."""
    return slice_with_padding(
        truncate_at_divergence(run_free(model, seed, n_samples, excitation), source), 0, n_samples
    )


def _overlap_add(
    runs: Sequence[Array | None], signal: Array, centres: np.ndarray, hop: int
) -> tuple[Array, float]:
    """Return the output buffer, and the fraction of the runs within 6 dB before level matching.

    A run that is None is not counted.
    Run j is matched to the two hops of `signal` around `centres[j]`, or replaced by them if it is
    None. A longer run is cut where it correlates best with the previous one, as in WSOLA.
    """
    buffer = np.zeros((len(runs) + 1) * hop)
    unscaled = np.zeros_like(buffer)
    window = np.sin(np.pi * np.arange(2 * hop) / (2 * hop)) ** 2
    is_within_tolerance = []
    for j, run in enumerate(runs):
        output_slice = slice(j * hop, (j + 2) * hop)
        target = slice_with_padding(signal, centres[j] - hop, centres[j] + hop)
        if run is None:
            buffer[output_slice] += window * target
            continue
        if len(run) > 2 * hop:
            overlap = unscaled[output_slice][:hop] * window[hop:]
            run = run[np.correlate(run[:-hop], overlap).argmax() :][: 2 * hop]
        unscaled[output_slice] = run
        is_within_tolerance.append(abs(ratio_to_db(run.var(), target.var())) <= LEVEL_TOLERANCE_DB)
        buffer[output_slice] += window * _match_level(run, target, window)
    return buffer, float(np.mean(is_within_tolerance))


def _match_level(run: Array, target: Array, window: Array) -> Array:
    """Shift and scale `run` to the mean and the RMS of `target`, both measured under `window`."""
    run_mean, target_mean = (np.average(values, weights=window) for values in (run, target))
    run_rms = compute_rms(window * (run - run_mean))
    target_rms = compute_rms(window * (target - target_mean))
    gain = target_rms / max(run_rms, target_rms / MAX_LEVEL_GAIN, np.finfo(float).tiny)
    return target_mean + gain * (run - run_mean)


def _interpolate_pitch(
    signal: Array, rate: int, span: slice, times: Array
) -> tuple[Array, np.ndarray]:
    """Return the period and the voicing decision of the pitch hop that contains each of `times`.

    `times` and the periods are in samples, and `times` count from `span.start`.
    """
    periods, periodicity = track_pitch(signal, rate, span, PITCH_HOP_SECONDS)
    hop = max(1, round(PITCH_HOP_SECONDS * rate))
    hop_indices = np.clip(times // hop, 0, len(periods) - 1).astype(int)
    return periods[hop_indices], periodicity[hop_indices] >= VOICING_THRESHOLD
