"""`speechnlp corpus`: how predictable are many recordings? It runs the other sweeps too."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from speechnlp.corpus.alignments import find_alignment
from speechnlp.corpus.discovery import list_recordings
from speechnlp.corpus.job import Work
from speechnlp.corpus.journal import Rows
from speechnlp.corpus.run import CorpusRun, run_corpus
from speechnlp.corpus.statistics import Columns
from speechnlp.evaluation.comparison import run_comparison
from speechnlp.evaluation.labelled_predictor import (
    LabelledPredictor,
    PredictorCollection,
    expand_orders,
    freeze_fitted,
    label_predictors,
    require_causal_forms,
)
from speechnlp.experiments import code, code_report, phones, phones_report
from speechnlp.experiments.common import method
from speechnlp.experiments.common.file_rows import file_rows
from speechnlp.experiments.common.method import analysed_part
from speechnlp.experiments.common.study import COLUMNS, Study
from speechnlp.experiments.common.sweep_figures import order_axis
from speechnlp.experiments.common.sweeps import Point, Sweep
from speechnlp.experiments.gain import OrderSweep
from speechnlp.experiments.noise import NoiseSweep
from speechnlp.report.result import Result
from speechnlp.report.section import Picture
from speechnlp.report.sentences import counted
from speechnlp.util.checks import Array, InputError, check_choice, check_number, check_rate
from speechnlp.util.defaults import NATIVE
from speechnlp.util.files import PathLike, select_paths


@dataclass(kw_only=True)
class WholeFiles(Sweep):
    """One comparison of all candidates at all orders, on the whole selection."""

    MODES, DEFAULT_PART = ("causal",), "the whole"

    def points(
        self, candidates: Sequence[LabelledPredictor], samples: Array, rate: int, references: bool
    ) -> list[Point]:
        options: dict[str, Any] = {"start": self.start, "end": self.end, "references": references}
        group = expand_orders(candidates, self.orders)
        return [Point(run_comparison(group, samples, rate, self.modes[0], **options))]

    def over_corpus(self, study: Study) -> Result:
        def pictures() -> Iterator[Picture]:
            if len(self.orders) > 1:
                yield from study.curves(order_axis(self.orders))
            yield study.intervals()

        title, intro = "How predictable is this corpus?", f"{method.PREDICTING} {method.GAIN}"
        result = study.result("corpus", title, intro, pictures)
        return replace(result, details=[*study.by_voicing(), *result.details])


_OPTIONS: dict[str, Any] = {
    "corpus": WholeFiles,
    "gain": OrderSweep,
    "noise": NoiseSweep,
    "code": code.Coders,
    "phones": phones.PhoneOptions,
}


def score_corpus(
    predictors: PredictorCollection,
    folder_or_files: PathLike | Iterable[PathLike],
    *,
    experiment: str = "corpus",
    labels: PathLike | None = None,
    speaker: str | None = None,
    by: str | Iterable[str] = (),
    rate: int | str | None = None,
    channel: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume_in: PathLike | None = None,
    **options: Any,
) -> Result:
    """Score predictors on many recordings, and give means with intervals over speakers.

    Parameters
    ----------
    predictors : list, or dict of {label: predictor}
    folder_or_files : path-like, or iterable of them
    experiment : {"corpus", "gain", "noise", "code", "phones"}
        Score each whole file, run `gain_by_order` or `gain_in_noise` on its segments, or run
        `compare_coders` on it, or `gain_by_phone` with the alignment beside it.
    labels : path-like, optional
        A CSV file with a column `file` or `speaker`, and any others; or the table of speakers
        that LibriSpeech, VCTK, TIMIT or Common Voice ships.
    speaker : str, optional
        Where a file's path below the folder names its speaker, such as "{speaker}/*/*".
    by : str or iterable of str
        Labels to split the summary by.
    rate : int or "native", optional
        By default the rate that each file's content fills, up to 16 kHz, or 10 kHz for "gain".
        For "code" it is up to 8 kHz, or without loss the file's own.
    channel : int, optional
        Of each file.
    jobs : int, optional
        Processes; by default one for each core.
    scheduler : str, optional
        The address of a Dask cluster to run on.
    resume_in : path-like, optional
        A folder that keeps the finished rows, so that the same call later goes on from them.
    **options
        The `mode`, `orders`, `surrogates`, `start`, `end` and `seed` of `gain_by_order`, and for
        "noise" those of `gain_in_noise`. For whole files the mode is "causal" by default, and
        "pretrained" scores fitted predictors as they are. "code" takes those of `compare_coders`,
        and "phones" takes `tier`, `classes` and `alignment_rate`. A file that ends before `end` is
        scored to its end.

    Returns
    -------
    Result
        With a row for each file and predictor, and the means in `summary`. With `by`,
        `facts["contrasts"]` has the differences between the groups.

    Examples
    --------
    >>> study = sn.score_corpus(["lpc"], sn.bundled("one.wav").parent, rate=8000, jobs=1)
    >>> study.summary[0]["n_files"]
    3
    """
    kind = _OPTIONS[check_choice("experiment", experiment, _OPTIONS)]
    for name in options:
        check_choice(
            f"{experiment} option", name, [each.name for each in fields(kind) if each.init]
        )
    plan = kind(**options)
    candidates = label_predictors(predictors, frozen=options.get("mode") == "pretrained")
    candidates = freeze_fitted(candidates) if experiment == "code" else candidates
    listing = list_recordings(folder_or_files)
    recordings = [listing.root / name for name in listing.names]
    reading = {"rate": _rate(rate, candidates), "max_rate": plan.MAX_RATE, "channel": channel}

    def run(
        work: Work,
        columns: Columns,
        reading: Any = reading,
        reads: Any = None,
        more: Sequence[str] = (),
    ) -> CorpusRun:
        return run_corpus(
            work,
            listing,
            predictors=[each.predictor for each in candidates],
            columns=[
                *columns.keys,
                *columns.means,
                "start",
                "end",
                "role",
                "n_bytes",
                "n_files",
                *more,
            ],
            reading=reading,
            reads=reads,
            labels=labels,
            speaker=speaker,
            by=by,
            jobs=jobs,
            scheduler=scheduler,
            resume_in=resume_in,
        )

    if experiment == "phones":
        require_causal_forms(candidates)
        plan.detect_corpus_phone_set(recordings)
        work = partial(phones.score_file, plan, candidates, reading)
        done = run(
            work,
            phones_report.COLUMNS,
            reading=None,
            reads=find_alignment,
            more=phones.OTHER_COLUMNS,
        )
        result, used = phones_report.of_corpus(done, candidates), vars(plan)
    elif experiment == "code":
        reading["rate"] = rate or (reading["rate"] if plan.bitrates[0] else NATIVE)
        plan.check(candidates, reading["rate"] if isinstance(reading["rate"], int) else None)
        done = run(partial(_up_to_its_end, code.file_rows, plan, candidates), code_report.COLUMNS)
        part = analysed_part(plan.start, plan.end, "the whole")
        result = code_report.of_corpus(done, candidates, plan.settings(), part)
        used = plan.settings() | {"start": plan.start, "end": plan.end}
    else:
        if all(each.frozen for each in candidates):  # a reader will ask how they compare with it
            candidates += label_predictors(["rls"])
        swept = expand_orders(candidates, plan.orders)
        require_causal_forms(swept if plan.featured_mode == "causal" else [])
        done = run(partial(_up_to_its_end, file_rows, plan, candidates), COLUMNS)
        result = plan.over_corpus(Study(done, plan, candidates))
        used = vars(plan) | {"mode": plan.modes[-1]}
    settings = {"predictors": [each.label for each in candidates], "experiment": experiment}
    facts = result.facts | {"settings": settings | used | reading}
    inputs = [*recordings, *select_paths(labels, options.get("classes"))]
    notes = [*_shorter(done, plan), *result.notes]
    return replace(result, facts=facts, notes=notes, input_paths=inputs)


def _up_to_its_end(
    rows: Callable[..., Rows],
    plan: Any,
    candidates: Sequence[LabelledPredictor],
    samples: Array,
    rate: int,
) -> Rows:
    """One `end` serves files of any length."""
    plan = copy(plan)
    for name, end in _ends(plan).items():
        setattr(plan, name, min(end, len(samples) / rate))
    return rows(plan, candidates, samples, rate)


def _ends(plan: Any) -> dict[str, float]:
    given = {name: getattr(plan, name, None) for name in ("end", "noise_end")}
    return {name: check_number(name, end, 0) for name, end in given.items() if end is not None}


def _shorter(run: CorpusRun, plan: Any) -> list[str]:
    end = max(_ends(plan).values(), default=0)
    short = {row["file"] for row in run if row["seconds"] < end} if end else ()
    said = f"In {counted(len(short), 'file')} of under {end:g} s, all up to the end is scored."
    return [said] * bool(short)


def _rate(asked: int | str | None, candidates: Sequence[LabelledPredictor]) -> int | str | None:
    """Return the rate that was asked for, or else that of any frozen models."""
    fitted = {each.rate for each in candidates} - {None}
    if len(fitted | {asked} - {None, NATIVE}) > 1:
        rates = " and ".join(map(str, fitted))
        raise InputError(f"the saved models were fitted at {rates} Hz, and work only there")
    if asked is None:
        return next(iter(fitted), None)
    return asked if asked == NATIVE else check_rate(asked)
