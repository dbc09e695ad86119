"""From parsed options to a recording and predictors, and from results to the user."""

import re
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import click

import speechnlp as sn
from speechnlp.audio.channels import select_speech_channel
from speechnlp.audio.reading import (
    DEFAULT_MAX_RATE,
    ChannelSelector,
    Recording,
    bundled,
    read_recording,
)
from speechnlp.audio.writing import quantise
from speechnlp.evaluation.labelled_predictor import (
    LabelledPredictor,
    label_predictors,
    load_labelled_predictor,
)
from speechnlp.experiments.common import thesis
from speechnlp.experiments.common.source import from_file
from speechnlp.predictors.adapter import is_built_in
from speechnlp.predictors.registry import has_order_option
from speechnlp.report import terminal
from speechnlp.report.output import check_report_directory, iter_json_chunks, write_report
from speechnlp.report.result import Result
from speechnlp.util.checks import Array, InputError, prefix_errors
from speechnlp.util.files import select_paths

_DIRECTORY_OPTIONS = "labels", "speaker", "by", "jobs", "scheduler"


@dataclass
class Request:
    """The options that commands share."""

    name: str  # of the command
    command: str  # the line that repeats the run
    asks_order: bool  # whether --order was given, with one order or several
    file: Path | None = None
    specs: tuple[str, ...] = ()
    models: tuple[Path, ...] = ()
    unseen: bool = False
    order: int | None = None
    start: float | None = None
    end: float | None = None
    rate: int | str | None = None
    channel: int | None = None
    seed: int = 0
    bits: int | None = None
    scale_whole: bool = False
    thesis: bool = False
    labels: Path | None = None
    classes: Path | None = None
    speaker: str | None = None
    by: tuple[str, ...] = ()
    jobs: int | None = None
    scheduler: str | None = None
    out: Path | None = None
    figure_format: str = "svg"
    as_json: bool = False
    verbose: bool = False
    audio: Recording | None = field(default=None, init=False)  # once it is read

    @property
    def is_directory(self) -> bool:
        """Whether FILE is a directory of recordings."""
        return self.file is not None and self.file.is_dir()

    @property
    def times(self) -> dict[str, Any]:
        """The `start` and `end` that were asked for."""
        return {"start": self.start, "end": self.end}

    @property
    def seeded_times(self) -> dict[str, Any]:
        """The same with the `seed`, for an experiment that draws noise."""
        return self.times | {"seed": self.seed}

    @property
    def model_rate(self) -> int | None:
        """The rate of the saved or pretrained predictors, if there are any that have one."""
        return next((each.rate for each in self._named if each.rate), None)

    @property
    def input_paths(self) -> list[Path]:
        """The files that the options name."""
        return select_paths(self.file, self.labels, self.classes, *self.models)

    def require_one_file(self) -> None:
        """Reject the options that apply only to a directory."""
        self._reject_options("goes with a folder, not with one file", *_DIRECTORY_OPTIONS)

    def read(
        self,
        defaults: Sequence[str],
        file: str = "one.wav",
        max_rate: int = DEFAULT_MAX_RATE,
        select_channel: ChannelSelector = select_speech_channel,
    ) -> tuple[list[LabelledPredictor], Array, int]:
        """Return the predictors, and the samples and rate of FILE or else of a bundled `file`."""
        self.require_one_file()
        rate = self.model_rate if self.rate is None else self.rate
        for_model = rate is not None and rate == self.model_rate
        with prefix_errors(f"for a model of {rate} Hz") if for_model else nullcontext():
            audio = read_recording(
                self.file or bundled(file),
                rate=rate,
                channel=self.channel,
                max_rate=thesis.RATE if self.thesis else max_rate,
                require_full_band=self.rate is None,
                select_channel=select_channel,
            )
        bits = thesis.BITS if self.thesis and self.bits is None else self.bits
        samples = audio.samples if bits is None else quantise(audio.samples, bits)
        self.audio, self.bits = replace(audio, samples=samples), bits
        scale_range = thesis.whole_range(samples) if self.scale_whole or self.thesis else None
        return self.predictors(defaults, scale_range=scale_range), samples, audio.rate

    def predictors(self, defaults: Sequence[str], **shared: Any) -> list[LabelledPredictor]:
        """Return any saved models, and the predictors that were asked for or else the defaults."""
        given = self._named or label_predictors(thesis.PREDICTORS if self.thesis else defaults)
        if not any(each.frozen for each in given):
            self._reject_options("goes with --model, or with a pretrained predictor", "unseen")
        given = [each.as_unseen() if self.unseen else each for each in given]
        if self.asks_order:
            _require_orders(given)
        return [
            each.with_default_options(order=self.order, random_state=self.seed, **shared)
            for each in given
        ]

    def study(self, defaults: Sequence[str], **settings: Any) -> Result:
        """Run this command's experiment on every recording below the folder."""
        self._reject_options(
            "goes with one file, not with a folder", "bits", "scale_whole", "thesis"
        )
        settings |= {name: getattr(self, name) for name in (*_DIRECTORY_OPTIONS, "rate", "channel")}
        settings |= {name: time for name, time in self.times.items() if time is not None}
        settings |= {"experiment": self.name, "resume_in": self.out}
        return sn.score_corpus(self.predictors(defaults), str(self.file), **settings)

    def write_results(self, *sections: Result) -> None:
        """Write the output directory, if there is one, and print the summary."""
        if self.audio:
            names = "order", "seed", "bits", "scale_whole", "thesis"
            settings = {name: getattr(self, name) for name in names}
            file = str(self.file or self.audio.path.name)
            sections = tuple(from_file(each, self.audio, file, **settings) for each in sections)
            self.audio = None  # later errors are not about the recording
        if self.out:
            commands = self.command, self._strip_directories(self.command)
            # The commands know their input files, so no file needs to be identified by its samples.
            inputs = [*sections[0].input_paths, *self.input_paths]
            saved = [replace(s, input_paths=inputs, input_hash=None) for s in sections]
            write_report(self.out, self.name, saved, self.figure_format, *commands)
        if self.as_json:
            for chunk in iter_json_chunks(sections, self.command):
                click.echo(chunk, nl=False)
        elif self.verbose:
            for each in sections:
                used = ", ".join(f"{k}={v}" for k, v in each.facts["settings"].items())
                click.echo(terminal.in_full(each, details=True))
                click.echo(terminal.paragraph("Settings:", used or "none") + "\n")
        elif len(sections) > 1:
            click.echo(terminal.story(sections) + "\n")
        else:
            click.echo(terminal.compact(sections[0]))
        if self.out:
            hint = f"Open {self.out / 'report.html'} for the full report."
            click.echo(terminal.paragraph(hint), err=self.as_json)

    def _strip_directories(self, command: str) -> str:
        """Shorten each path to its last component, since the page may be shared."""
        paths = {self.file, self.labels, self.classes, self.out, *self.models}

        def shorten_path(argument: str) -> str:
            option = re.match(r"(--[\w-]+=)?", argument)[0]  # type: ignore[index]
            path = Path(argument.removeprefix(option))
            return option + (path.name or str(path)) if path in paths else argument

        return shlex.join(map(shorten_path, shlex.split(command)))

    @cached_property
    def _named(self) -> list[LabelledPredictor]:
        """Those of --model and -p. Several models are told apart by their files' names."""
        imports_user_class = any("." in spec.partition(":")[0] for spec in self.specs)
        if imports_user_class and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))  # as `python -m` would; a console script lacks it
        saved = [*map(load_labelled_predictor, self.models)]
        if len(saved) > 1:
            pairs = zip(saved, self.models, strict=True)
            saved = [replace(each, label=f"{each.label} {path.stem}") for each, path in pairs]
        named: list[LabelledPredictor | str] = [*saved, *dict.fromkeys(self.specs)]
        return label_predictors(named) if named else []

    def _reject_options(self, reason: str, *names: str) -> None:
        for name in names:
            if getattr(self, name):
                raise InputError(f"--{name.replace('_', '-')} {reason}")


def run(function: Callable[..., None], given: dict[str, Any]) -> None:
    """Call a command's function. Once a recording is read, its name stands before any error."""
    context = click.get_current_context()
    asks_order = given.get("orders", given.get("order")) is not None
    shared = {each.name: given.pop(each.name) for each in fields(Request) if each.name in given}
    request = Request(str(context.command.name), context.obj, asks_order, **shared)
    if request.out and (request.file is None or request.file.exists()):  # else reading fails
        check_report_directory(request.out, request.name, request.input_paths)
    try:
        function(request, **given)
    except InputError as error:
        raise InputError(f"{request.audio.path}: {error}" if request.audio else error) from None


def _require_orders(candidates: Sequence[LabelledPredictor]) -> None:
    """Refuse an --order that a user's class would ignore, or that serves no predictor at all."""
    fixed = [each for each in candidates if each.frozen or not has_order_option(each.predictor)]
    for each in fixed:
        if not is_built_in(each.predictor) or len(fixed) == len(candidates):
            why = "is used as it is" if each.frozen else "has no option named order"
            raise InputError(f"--order does not go with {each.label}, which {why}")
