"""The options that several commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click import option

from speechnlp.util.defaults import NATIVE

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path, readable=False)  # the library names what is wrong with a path
_LONGEST_RANGE = 1000


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _orders(context: Any, parameter: Any, texts: tuple[str, ...]) -> list[int] | None:
    orders: list[int] = []
    for item in (item for text in texts for item in text.split(",")):
        first, dash, last = item.strip().partition("-")
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
            raise click.BadParameter(f"{item!r} is not an order; write 12, or 8,12,16, or 2-16")
        orders += range(int(first), int(last) + 1)[:_LONGEST_RANGE]
    return orders or None


def _rate(context: Any, parameter: Any, text: str | None) -> int | str | None:
    if text is None or text == NATIVE:
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"{text!r} is neither a whole number of hertz nor {NATIVE!r}")
    return int(text)


def spans(context: Any, parameter: Any, texts: tuple[str, ...]) -> list[tuple[float, float]] | None:
    found = []
    for item in (item for text in texts for item in text.split(",")):
        try:
            start, end = map(float, item.split("-"))
        except ValueError:
            raise click.BadParameter(f"{item!r} is no span of seconds, such as 1.2-1.22") from None
        found.append((start, end))
    return found or None


def predictors(defaults: Sequence[str], several: bool = True) -> Decorator:
    text = (
        "lpc, lowd, dynamic, rls, online, or module.Class"
        + "; repeat it to compare several" * several
    )
    text += f". [default: {', '.join(defaults)}]"
    form = "NAME[:OPTION=VALUE,...]"
    return option("-p", "--predictor", "specs", multiple=True, metavar=form, help=text)


def orders(text: str) -> Decorator:
    return option("--order", "orders", multiple=True, callback=_orders, metavar="ORDERS", help=text)


def model(text: str) -> Decorator:
    return option("--model", "models", type=PATH, multiple=True, metavar="MODEL", help=text)


def seconds(name: str, text: str) -> Decorator:
    return option(name, type=float, metavar="SECONDS", help=text)


def mode(default: str | None) -> Decorator:
    return option(
        "--mode",
        type=click.Choice(["in-sample", "held-out", "causal"]),
        default=default,
        help=f"What models are fitted on. [default: {default or 'in-sample and held-out'}]",
    )


def output(default: str | None = None) -> Decorator:
    text = "Write report.html, figures, tables and sounds there."
    formats, beside = click.Choice(["svg", "pdf"]), "Of the figures, beside PNG. [default: svg]"
    return together(
        option("--out", type=PATH, default=default, show_default=True, metavar="DIR", help=text),
        option("--figure-format", type=formats, default="svg", help=beside),
        option("-v", "--verbose", is_flag=True, help="Print the controls and settings too."),
        json_flag,
    )


json_flag = option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed = option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Random seed.")
order = option("--order", type=int, help="Past samples read. [default: 12; 40 for rls]")
optional_file = click.argument("file", type=PATH, required=False)
models = model("Use a saved model as it is; may be repeated.")
unseen = option(
    "--unseen", is_flag=True, help="Say that no trained model has seen this speech: held-out."
)
surrogates = option(
    "--surrogates",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Test each margin against N linear look-alikes; 19 allow a test at 5 %.",
)
workers = together(
    option(
        "-j",
        "--jobs",
        type=click.IntRange(1),
        help="Processes, or threads for one file. [default: one a core]",
    ),
    option("--scheduler", metavar="ADDRESS", help="Run a folder on this Dask cluster."),
)
folder = together(
    option(
        "--labels",
        type=PATH,
        metavar="TABLE",
        help="A CSV file with a column file or speaker, or a corpus's own table of speakers.",
    ),
    option(
        "--speaker",
        metavar="PATTERN",
        help="Where a file's path names its speaker, such as '{speaker}/*/*' or '{speaker}_*'.",
    ),
    option("--by", multiple=True, metavar="LABEL", help="Split a folder's summary by this label."),
    workers,
)
reading = together(
    option(
        "--rate",
        callback=_rate,
        metavar="HZ|native",
        help=(
            "Analyse at this rate. [default: what the content fills, up to 16000; 10000 for gain,"
            " 8000 for code]"
        ),
    ),
    option(
        "--channel", type=int, help="Counted from 0. [default: the strongest that holds speech]"
    ),
    seed,
)
audio = together(
    seconds("--start", "Where the segment starts."), seconds("--end", "Where it ends."), reading
)
thesis = together(
    option("--bits", type=int, help="Round the audio to this many bits first."),
    option(
        "--scale-whole", is_flag=True, help="Scale lowd's input by the whole recording's range."
    ),
    option(
        "--thesis",
        is_flag=True,
        help=(
            "Chui's set-up: at most 10 kHz, --bits 12, --scale-whole, lpc against "
            "lowd:trainer=lms, and no search."
        ),
    ),
)
