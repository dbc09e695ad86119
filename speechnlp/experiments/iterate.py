"""`speechnlp iterate`: what has a predictor learned? Let it run, and listen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from speechnlp.audio.writing import compute_shared_gain, encode_playback_wav
from speechnlp.evaluation.baselines import make_long_context_baseline
from speechnlp.evaluation.horizon import gain_by_horizon
from speechnlp.evaluation.labelled_predictor import (
    LabelledPredictor,
    PredictorCollection,
    label_predictors,
)
from speechnlp.evaluation.result_rows import Row, group_by
from speechnlp.evaluation.split import EvaluationSplit
from speechnlp.experiments.common import method
from speechnlp.experiments.common.close_up import learned_maps
from speechnlp.experiments.common.source import NO_UNVOICED_NOTE, add_segment_metadata
from speechnlp.experiments.common.thesis import NOISE_LIKE, VOICED, for_noisy_segment
from speechnlp.experiments.iterate_figures import AS_CONFIGURED, RunFigures, plot_horizons
from speechnlp.frontend.segments import (
    is_noise_like,
    loudest_voiced,
    most_noise_like,
    seconds_to_slice,
    slice_to_seconds,
)
from speechnlp.plot.style import ORIGINAL_LABEL
from speechnlp.predictors.registry import get_trainer_name
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment, File, Take, players, slug
from speechnlp.report.sentences import listing
from speechnlp.report.table_format import LITERAL_HEADING_SUFFIX, Table
from speechnlp.synthesis.free_run import synthesize
from speechnlp.synthesis.resynthesis import resynthesize
from speechnlp.util.checks import Array, InputError, as_signal, check_rate, prefix_errors
from speechnlp.util.progress import track_progress

HORIZON_SECONDS = 0.01
CHOSEN, WHOLE = "chosen", "whole"
_OF_A_RUN = "segment", "excitation", "verdict", "spectral_distance_db", "context", "fell_back"
_OF_AN_UTTERANCE = "voiced_excitation", "unvoiced_excitation", "seeded_from", "level_kept"
_MEASURES = "level_db", "pitch_hz", "source_pitch_hz", "n_frames"
_DETAILS = "predictor", "segment", *_MEASURES, "n_parameters", "n_trials", "chosen"
_DRIVEN = {
    "none": "When nothing drives the model",
    "noise": "When noise drives the model",
    "pulses": "When pitch pulses drive the model",
    "residual": "When its residual drives the model",
}
_INTRO = (
    f"{method.PREDICTING} A predictor that is fed its own guesses makes a sound, called a run, in"
    " which you can hear what it has learned."
)


@dataclass(frozen=True, eq=False)
class Run:
    """One candidate's sound from one segment."""

    segment: str
    span: slice
    candidate: LabelledPredictor
    sound: Any  # a Sound, or for a whole utterance an Utterance
    requested: bool = True  # False for a linear predictor's second run, with pulses

    @property
    def file(self) -> str:
        return f"{slug(self.candidate.label)}.{self.segment}.iterated.wav"

    def row(self) -> dict[str, Any]:
        """Return the figures, as plain values."""
        row: dict[str, Any] = {"segment": self.segment, "predictor": self.candidate.label}
        row |= {"trainer": get_trainer_name(self.candidate.predictor), **self.sound.summary()}
        row["pretrained"] = self.candidate.frozen
        row |= slice_to_seconds(self.span, self.sound.rate) | {
            "rate": self.sound.rate,
            "file": self.file,
        }
        return row | {"role": "predictor" if self.requested else "baseline"}


def free_runs(
    predictors: PredictorCollection,
    samples: ArrayLike,
    rate: int,
    *,
    start: float | None = None,
    end: float | None = None,
    duration: float | None = None,
    excitation: str = "auto",
    search: bool = True,
    whole: bool = False,
    stretch: float | None = None,
    seed: int = 0,
) -> Result:
    """Let each predictor run freely from a segment, or rebuild the whole selection with it.

    Parameters
    ----------
    predictors : list, or dict of {label: predictor}
    samples : array_like
    rate : int
    start, end : float, optional
        The segment, in seconds. By default a voiced one is found, and a noise-like one if the
        recording has any.
    duration, excitation, search, seed
        As for `synthesize`; a run lasts 1 s by default.
    whole : bool
        Use `resynthesize` instead.
    stretch : float, optional
        As for `resynthesize`.

    Returns
    -------
    Result

    Examples
    --------
    >>> runs = sn.free_runs(["lpc"], *sn.read_audio(sn.bundled("one.wav")), start=0.1, end=0.2)
    >>> [(row["predictor"], row["verdict"]) for row in runs.rows()]
    [('lpc', 'decayed'), ('lpc with pulses', 'sustained')]
    """
    candidates, signal, rate = label_predictors(predictors), as_signal(samples), check_rate(rate)
    if whole and (duration is not None or any(each.frozen for each in candidates)):
        raise InputError(
            "--whole fits a model to every frame, so it takes no --duration, --model or"
            " pretrained predictor"
        )
    if stretch is not None and not whole:
        raise InputError("--stretch needs --whole; a single run has a --duration")
    name, length = ("stretch", stretch) if whole else ("duration", duration)
    length = 1.0 if length is None else length
    settings: dict[str, Any] = {"excitation": excitation, name: length, "search": search}
    if whole or start is not None or end is not None:
        segments = {WHOLE if whole else CHOSEN: seconds_to_slice(len(signal), rate, start, end)}
    else:
        segments = {VOICED: loudest_voiced(signal, rate)}
        if is_noise_like(signal, rate, unvoiced := most_noise_like(signal, rate)):
            segments[NOISE_LIKE] = unvoiced
    runs = list(_iter_runs(candidates, signal, rate, segments, settings | {"seed": seed}))
    rows, groups = [run.row() for run in runs], group_by(runs, lambda run: run.segment).values()
    first = next(iter(groups))
    horizons = [] if whole else _measure_horizons(first, signal, rate, length)
    answer, how = (_summarise_utterances if whole else _summarise_runs)(first, length)

    def attachments() -> Iterator[Attachment]:
        for group in groups:
            yield from _iter_attachments(group, signal[group[0].span], rate)
        if horizons:
            yield plot_horizons(horizons, first[0].segment, [c.label for c in candidates], rate)

    displayed = [
        {**row, **{key: row.get(key) or None for key in ("fell_back", "pretrained")}}
        for row in rows
    ]
    result = Result(
        "iterate",
        "What has a predictor learned? Listen.",
        _INTRO,
        answer,
        [
            Table(
                displayed,
                ("predictor", "trainer", "pretrained", *(_OF_AN_UTTERANCE if whole else _OF_A_RUN)),
            )
        ],
        rows,
        attachments,
        details=[Table(rows, _DETAILS, "The measures of each run, and its settings")],
        page_only=lambda: [_tabulate_horizons(horizons, rate)],
        facts={
            "horizon": horizons,
            "segments": {k: slice_to_seconds(v, rate) for k, v in segments.items()},
        },
        notes=[NO_UNVOICED_NOTE] * ([*segments] == [VOICED]),
        method=[method.of_predictors(candidates), *how],
    )
    return add_segment_metadata(result, signal, rate, segments, **settings, seed=seed)


def _iter_runs(
    candidates: Sequence[LabelledPredictor],
    samples: Array,
    rate: int,
    segments: Mapping[str, slice],
    options: Mapping[str, Any],
) -> Iterator[Run]:
    for name, candidate in track_progress(
        [(n, c) for n in segments for c in candidates], "free runs"
    ):
        span, model = segments[name], candidate.predictor
        run_options = {**options, **slice_to_seconds(span, rate)}
        if name == NOISE_LIKE:
            model = for_noisy_segment(candidate).predictor
            run_options |= {"excitation": "noise"} if run_options["excitation"] == "auto" else {}
        with prefix_errors(candidate.label):
            if name == WHOLE:
                yield Run(name, span, candidate, resynthesize(model, samples, rate, **run_options))
                continue
            run_options["fit"] = not candidate.frozen
            sound = synthesize(model, samples, rate, **run_options)
            yield Run(name, span, candidate, sound)
            if (run_options["excitation"], sound.excitation) == (
                "auto",
                "none",
            ) and candidate.is_linear:
                driven = replace(candidate, label=f"{candidate.label} with pulses")
                run_options["excitation"] = "pulses"
                sound = synthesize(model, samples, rate, **run_options)
                yield Run(name, span, driven, sound, requested=False)


def _measure_horizons(runs: Sequence[Run], samples: Array, rate: int, duration: float) -> list[Row]:
    """Return the gains for 1, 2, … steps ahead on the held-out part of one segment.

    A run's settings were searched on the whole segment, so the search is repeated on the training
    part.
    """
    span, length = runs[0].span, runs[0].span.stop - runs[0].span.start
    fitted = {}
    for run in (run for run in runs if run.requested and not run.candidate.frozen):
        label = run.candidate.label
        fitted[label] = LabelledPredictor(label, run.sound.predictor)
        if len(run.sound.trials) > 1:
            training = EvaluationSplit.from_signal(
                samples, rate, "held-out", **slice_to_seconds(span, rate)
            ).training
            options: dict[str, Any] = {"duration": duration, "excitation": "none"}
            searched = synthesize(
                run.candidate.predictor, samples[training], rate, start=0, **options
            )
            fitted[label] = LabelledPredictor(label, searched.predictor)
            fitted[label + AS_CONFIGURED] = run.candidate
    if not fitted:
        return []
    linear = make_long_context_baseline(
        min(max(c.predictor.context for c in fitted.values()), length // 4)
    )
    fitted.setdefault(linear.label, linear)
    steps, times = (
        max(1, min(round(HORIZON_SECONDS * rate), length // 2)),
        slice_to_seconds(span, rate),
    )
    return [
        {
            "predictor": label,
            "mode": "causal" if each.is_adaptive else "held-out",
            "gain_db": gain_by_horizon(
                each.predictor, samples, rate, steps, keep_rate=True, **times
            ).tolist(),
        }
        for label, each in fitted.items()
        if each.predictor.context <= length // 2
    ]


def _summarise_runs(runs: Sequence[Run], duration: float) -> tuple[list[str], list[str]]:
    """Return the answer and the method, for the runs from the first segment."""
    asked, first = [run for run in runs if run.requested], runs[0]
    lasting = [run for run in runs if run.sound.verdict == "sustained"]
    sustained = listing([run.candidate.label for run in asked if run in lasting])
    failed = listing([run.candidate.label for run in asked if run not in lasting])
    opening, segment = _DRIVEN[first.sound.excitation], f"the {first.segment} segment"
    if not sustained:
        answer = [f"{opening}, no predictor sustains {segment} for {duration:g} s."]
    else:
        but = f", but not with {failed}" * bool(failed)
        answer = [f"{opening}, {segment} lasts for {duration:g} s with {sustained}{but}."]

    def distance(run: Run) -> float:
        return run.sound.judgement.spectral_distance_db

    if fallen := [run.candidate.label for run in runs if run.row()["fell_back"]]:
        answer.append(f"{listing(fallen)} grew no units, and fell back to a linear term.")
    elif len(lasting) > 1:
        best = min(lasting, key=distance)
        others = [run for run in lasting if run is not best]
        rival = min(others, key=lambda run: (not run.candidate.is_linear, distance(run)))
        answer.append(
            f"Of the lasting runs, {best.candidate.label} has the least spectral distance:"
            f" {distance(best):.2f} dB, against {distance(rival):.2f} dB for"
            f" {rival.candidate.label}."
        )
    n_trials = max(len(run.sound.trials) for run in runs)
    how = [
        "Each model that is not pretrained is fitted to the segment. It starts from the segment's"
        f" first samples, and runs for {duration:g} s. The last 100 ms are judged."
    ]
    if n_trials == 1:
        return [*answer, "This is one segment of one recording, so others may differ."], how
    how.append(
        "Without excitation, a search replaces a network's settings: it is trained on noisy"
        " copies of the segment with several wider contexts, and the run that is most like the"
        " segment is kept."
    )
    context = max(run.sound.predictor.context for run in runs if len(run.sound.trials) > 1)
    caveat = (
        f"Each network got up to {n_trials} tries on this one segment, and reads up to {context}"
        " samples."
    )
    return [*answer, caveat], how


def _summarise_utterances(runs: Sequence[Run], stretch: float) -> tuple[list[str], list[str]]:
    """Return the answer and the method, for rebuilt recordings."""
    best = max(runs, key=lambda run: run.sound.level_kept)
    answer = [
        "The recording was rebuilt from short runs, each of a new model and rescaled to the"
        " recording's level.",
        f"{best.candidate.label} was within 6 dB of that level, before rescaling, in"
        f" {100 * best.sound.level_kept:.0f} % of"
        " its runs" + ", the highest share" * (len(runs) > 1) + ".",
        "No run is unaided: the table says what drives it, and where it starts from.",
    ]
    how = [
        "A model is fitted every 10 ms to a frame of 25.6 ms, unless it asks for shorter ones, and"
        " runs for two such steps. Added noise and pulses have the level of its residual. The runs"
        " are rescaled and cross-faded."
    ]
    return answer, how + [f"The result lasts {stretch:g} times as long."] * (stretch != 1)


def _iter_attachments(runs: Sequence[Run], source: Array, rate: int) -> Iterator[Attachment]:
    segment = runs[0].segment
    signals = {ORIGINAL_LABEL: source} | {run.candidate.label: run.sound.samples for run in runs}
    verdicts = {} if segment == WHOLE else {run.candidate.label: run.sound.verdict for run in runs}
    what = "the recording" if segment == WHOLE else f"the {segment} segment"
    displayed = RunFigures(f"iterate.{segment}", what, signals, verdicts, rate)
    if segment == WHOLE:
        yield from (displayed.waveforms(with_ends=False), displayed.spectrograms())
    elif runs[0].sound.excitation == "none":
        yield from (displayed.waveforms(with_ends=True), displayed.portraits())
        fitted = {r.candidate.label: r.sound.predictor for r in runs if not r.candidate.frozen}
        yield from learned_maps(displayed.name, what, fitted, source)
    else:
        yield displayed.spectrograms()
    takes = [Take(label, verdicts.get(label, ""), {"": x}) for label, x in signals.items()]
    yield players(f"{what.capitalize()} and its runs, at one volume", rate, takes)
    files = [f"original.{segment}.wav", *(run.file for run in runs)]
    gain = compute_shared_gain(*signals.values())
    for name, samples in zip(files, [source, *(run.sound.samples for run in runs)], strict=True):
        yield File(name, encode_playback_wav(samples, rate, gain=gain))


def _tabulate_horizons(horizons: Sequence[Row], rate: int) -> Table:
    columns = [each["predictor"] + LITERAL_HEADING_SUFFIX for each in horizons]
    rows = [
        {"ahead (ms)": f"{1000 * step / rate:.2f}"} | dict(zip(columns, gains, strict=True))
        for step, gains in enumerate(zip(*(each["gain_db"] for each in horizons), strict=True), 1)
    ]
    return Table(rows, caption="The gain against horizon")
