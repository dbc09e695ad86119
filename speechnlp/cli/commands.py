"""One function for each command. The library is imported only when one runs."""

import json
import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
from click import option

import speechnlp as sn
from speechnlp.cli import options
from speechnlp.util.defaults import (
    BATCH_PREDICTORS,
    BITRATES,
    CAUSAL_PREDICTORS,
    CODING_PREDICTORS,
    NATIVE,
    PHONE_PREDICTORS,
    REPAIR_PREDICTOR,
    SNRS,
    TELEPHONE_RATE,
)
lazy from speechnlp.cli.request import Request, run
lazy from speechnlp.corpus.alignments import require_alignment
lazy from speechnlp.experiments.check import check_recordings
lazy from speechnlp.experiments.common.thesis import RATE
lazy from speechnlp.experiments.demo import sections
lazy from speechnlp.experiments.fit import fit_and_save
lazy from speechnlp.experiments.phones import PhoneOptions
lazy from speechnlp.experiments.repair import repair_file
lazy from speechnlp.experiments.repair_directory import repair_directory
lazy from speechnlp.report.terminal import paragraph
lazy from speechnlp.util.threads import limit_threads

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


@click.group(context_settings=_SETTINGS)
@click.version_option(sn.__version__, prog_name="speechnlp")
def speechnlp() -> None:
    """Predict speech one sample at a time. Start with: speechnlp demo"""


def command(function: Callable[..., None]) -> click.Command:
    """Add a command. Its function gets the shared options as a `Request`, and its own by name."""

    @wraps(function)
    def callback(**values: Any) -> None:
        run(function, values)

    return speechnlp.command()(callback)


@command
@options.seed
@options.output("results")
def demo(request: Request) -> None:
    """Tell the whole story on the bundled speech."""
    request.write_results(*sections(request.seed))


@command
@options.optional_file
@options.predictors(CAUSAL_PREDICTORS)
@options.order
@options.mode("causal")
@options.models
@options.unseen
@options.audio
@options.thesis
@options.output()
def predict(request: Request, **settings: Any) -> None:
    """Measure how predictable FILE is."""
    if request.models and settings["mode"] != "causal":
        raise click.UsageError("--mode does not go with --model, which is scored as it is")
    predictors, samples, rate = request.read(CAUSAL_PREDICTORS)
    settings |= {"split": True, "keep_rate": True}  # `read` has chosen the rate
    request.write_results(sn.compare(predictors, samples, rate, **request.times, **settings))


@command
@options.optional_file
@options.predictors(BATCH_PREDICTORS)
@options.orders("Such as 12, or 8,12,16, or 1-20. [default: 2, 4, ... 16]")
@options.mode(None)
@options.models
@options.unseen
@options.surrogates
@options.audio
@options.thesis
@options.folder
@options.output()
def gain(request: Request, **settings: Any) -> None:
    """Plot gain against order on the loudest voiced 100 ms of FILE, or of each file in a folder."""
    if request.is_directory:
        return request.write_results(request.study(BATCH_PREDICTORS, seed=request.seed, **settings))
    predictors, samples, rate = request.read(BATCH_PREDICTORS, max_rate=RATE)
    settings["keep_rate"] = True
    request.write_results(
        sn.gain_by_order(predictors, samples, rate, **request.seeded_times, **settings)
    )


@command
@options.optional_file
@options.predictors(BATCH_PREDICTORS)
@options.order
@options.mode(None)
@options.models
@options.unseen
@option("--snr", "snrs", type=float, multiple=True, default=SNRS, metavar="DB", show_default=True)
@options.seconds("--noise-start", "Of the noise-like segment.")
@options.seconds("--noise-end", "Of the noise-like segment.")
@options.audio
@options.thesis
@options.folder
@options.output()
def noise(request: Request, **settings: Any) -> None:
    """Test a noise-like segment, and a voiced one at falling SNR, in FILE or a folder."""
    if request.is_directory:
        return request.write_results(request.study(BATCH_PREDICTORS, seed=request.seed, **settings))
    predictors, samples, rate = request.read(BATCH_PREDICTORS, "arctic_a0007.wav")
    settings["keep_rate"] = True
    request.write_results(
        sn.gain_in_noise(predictors, samples, rate, **request.seeded_times, **settings)
    )


@command
@options.optional_file
@options.predictors(BATCH_PREDICTORS)
@options.order
@options.models
@options.seconds("--duration", "Of each run. [default: 1]")
@option(
    "--excitation",
    type=click.Choice(["auto", "none", "noise", "pulses", "residual"]),
    help="What drives the model. [default: auto: nothing for a vowel, and noise for a hiss]",
)
@option(
    "--search/--no-search",
    default=True,
    help="Choose a network's settings by trial runs, or run it exactly as configured.",
)
@option("--whole", is_flag=True, help="Rebuild the utterance with a model a frame (lpc, lowd).")
@option("--stretch", type=float, metavar="FACTOR", help="With --whole: 2 is half as fast.")
@options.audio
@options.thesis
@options.output("results/iterate")
def iterate(request: Request, excitation: str | None, **settings: Any) -> None:
    """Let fitted models run freely, and write what they say to WAV."""
    if settings["whole"]:
        predictors, samples, rate = request.read(("lpc", "lowd"))
    else:
        predictors, samples, rate = request.read(BATCH_PREDICTORS, "arctic_a0009.wav")
    settings |= {"excitation": excitation or "auto"}
    if request.thesis:
        settings |= {"excitation": excitation or "none", "search": False}
    request.write_results(
        sn.free_runs(predictors, samples, rate, **request.seeded_times, **settings)
    )


@command
@options.optional_file
@options.predictors(CODING_PREDICTORS)
@options.order
@options.models
@options.unseen
@option(
    "--bitrate", "kilobits", multiple=True, metavar="KBIT/S", help="[default: 16,24,32 at 8 kHz]"
)
@option("--entropy", is_flag=True, help="Use a code of variable length, at most that mean rate.")
@option("--shaping", is_flag=True, help="Hide the noise under the speech's spectrum.")
@option("--lossless", is_flag=True, help="Code the file's own samples, of up to 24 bits, exactly.")
@option(
    "--against",
    multiple=True,
    metavar="CODEC",
    help="Add g726, g722, opus, opus-voip or flac as rows; may be repeated.",
)
@options.audio
@options.folder
@options.output("results/code")
def code(request: Request, kilobits: tuple[str, ...], lossless: bool, **settings: Any) -> None:
    """Code FILE, or each file in a folder, with each predictor in a closed loop."""
    try:
        bitrates = [1000 * float(item) for text in kilobits for item in text.split(",")]
    except ValueError:
        raise click.UsageError(
            "--bitrate takes kilobits per second, such as 16 or 16,24,32"
        ) from None
    if lossless and (bitrates or settings["entropy"] or settings["shaping"]):
        raise click.UsageError("--lossless does not go with --bitrate, --entropy or --shaping")
    if lossless and request.rate is None:
        request.rate = NATIVE
    settings["against"] = [name.strip() for text in settings["against"] for name in text.split(",")]

    def get_bitrates(rate: Any) -> Any:
        """The default bit rates are 2, 3 and 4 bits for each sample, which a fixed rate needs."""
        scale = rate / TELEPHONE_RATE if isinstance(rate, int) and not settings["entropy"] else 1
        return None if lossless else bitrates or [round(bitrate * scale) for bitrate in BITRATES]

    if request.is_directory:
        settings["bitrates"] = get_bitrates(request.rate or request.model_rate)
        return request.write_results(request.study(CODING_PREDICTORS, **settings))
    predictors, samples, rate = request.read(CODING_PREDICTORS, "arctic_a0007.wav", TELEPHONE_RATE)
    settings["bitrates"] = get_bitrates(rate)
    request.write_results(sn.compare_coders(predictors, samples, rate, **request.times, **settings))


@command
@click.argument("file", type=options.PATH, metavar="FILE_OR_FOLDER")
@options.predictors([REPAIR_PREDICTOR], several=False)
@options.model("Use this saved model, which must have the recording's rate.")
@option(
    "--missing",
    multiple=True,
    callback=options.spans,
    metavar="START-END",
    help="Fill these seconds, at most 0.1, and detect nothing; may be repeated.",
)
@option(
    "--refine/--no-refine",
    default=True,
    help="Refine the predictor's estimate by least squares, or keep it as it is.",
)
@option(
    "--keep-level",
    is_flag=True,
    help="Write repaired peaks above full scale as floats, and do not attenuate the file.",
)
@options.workers
@options.output("results/repair")
def repair(request: Request, missing: Any, **settings: Any) -> None:
    """Restore clipping, wraparound, dropouts and clicks in a file, or in each file of a folder.

    Noise, hum and reverberation are out of scope.
    """
    assert request.file and request.out
    if len(request.specs) + len(request.models) > 1:
        raise click.UsageError("repair uses one predictor: give one --predictor or one --model")
    settings["predictor"] = request.predictors([REPAIR_PREDICTOR])[0]
    if not request.is_directory:
        thread_count, request.jobs = request.jobs, None
        request.require_one_file()
        with limit_threads(thread_count):
            result = repair_file(request.file, request.out, missing=missing, **settings)
        return request.write_results(result)
    if missing:
        raise click.UsageError("--missing goes with one file, not with a folder")
    settings |= {"jobs": request.jobs, "scheduler": request.scheduler}
    request.write_results(repair_directory(request.file, request.out, **settings))


@command
@click.argument("file", type=options.PATH, metavar="FILE_OR_DIRECTORY")
@options.workers
@options.output("results/check")
def check(request: Request) -> None:
    """Screen recordings for damage, and exit with 1 if any is confirmed. It writes no audio.

    Noise, hum and reverberation are out of scope.
    """
    assert request.file and request.out
    jobs = request.jobs if request.is_directory else 1
    result = check_recordings(request.file, request.out, jobs=jobs, scheduler=request.scheduler)
    request.write_results(result)
    if result.facts["n_damaged"] or result.facts["failures"]:
        sys.exit(1)


@command
@click.argument("file", type=options.PATH, metavar="FILE_OR_FOLDER")
@options.predictors(PHONE_PREDICTORS)
@options.order
@options.models
@options.unseen
@option(
    "--tier",
    metavar="NAME",
    help="Name or number of a TextGrid's tier. [default: one named like phones, or the only one]",
)
@option(
    "--alignment-rate",
    type=click.IntRange(1),
    metavar="HZ",
    help="Time units per second in a .phn or HTK file. [default: inferred from the duration]",
)
@option(
    "--classes",
    type=options.PATH,
    metavar="TABLE",
    help="A CSV file with the columns label and class, for labels outside ARPAbet and the IPA.",
)
@options.reading
@options.folder
@options.output("results/phones")
def phones(request: Request, **settings: Any) -> None:
    """Score each phone of the .TextGrid, .phn, .phones or .lab file beside each recording."""
    if request.is_directory:
        return request.write_results(
            request.study(PHONE_PREDICTORS, classes=request.classes, **settings)
        )
    assert request.file
    select_channel = partial(PhoneOptions(**settings).select_channel, request.file)
    predictors, samples, rate = request.read(PHONE_PREDICTORS, select_channel=select_channel)
    assert request.audio
    settings |= {"classes": request.classes, "native_rate": request.audio.native_rate}
    alignment = require_alignment(request.file)
    request.write_results(
        sn.gain_by_phone(predictors, samples, rate, alignment, keep_rate=True, **settings)
    )


@command
@click.argument("file", type=options.PATH, metavar="FOLDER")
@options.predictors(CAUSAL_PREDICTORS)
@options.orders("Such as 12, or 8,12,16. [default: 12; 40 for rls]")
@options.mode("causal")
@options.models
@options.unseen
@options.surrogates
@options.audio
@options.folder
@options.output("results/corpus")
def corpus(request: Request, **settings: Any) -> None:
    """Score every audio file below FOLDER. Run it again to resume."""
    request.write_results(request.study(CAUSAL_PREDICTORS, seed=request.seed, **settings))


@command
@click.argument("files", type=options.PATH, nargs=-1, required=True)
@option("--save", type=options.PATH, required=True, metavar="MODEL", help="File to write.")
@options.predictors(["lowd"], several=False)
@options.order
@options.audio
@options.json_flag
def fit(request: Request, files: tuple[Path, ...], save: Path) -> None:
    """Train one predictor on FILES or folders, and save it."""
    if len(request.specs) > 1:
        raise click.UsageError("fit saves one model: give one --predictor")
    (candidate,) = request.predictors(["lowd"])
    messages, facts = fit_and_save(
        candidate, files, save, request.times, rate=request.rate, channel=request.channel
    )
    click.echo(json.dumps(facts) if request.as_json else "\n".join(map(paragraph, messages)))


_quick = option("--quick", is_flag=True, help="Use small models and short runs, as a smoke test.")


@command
@options.seed
@_quick
@options.output()
def mackey_glass(request: Request, **settings: Any) -> None:
    """Repeat Chui's Mackey-Glass experiments."""
    request.write_results(sn.repeat_mackey_glass(seed=request.seed, **settings))


@command
@options.seed
@_quick
@options.output()
def system_identification(request: Request, **settings: Any) -> None:
    """Repeat Arisariyawong and Charoenseang's experiments."""
    request.write_results(sn.repeat_system_identification(seed=request.seed, **settings))
