"""The command line: argument parsing only. Commands import the library when they run."""

import atexit
import gc
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import click

from speechnlp.cli.commands import speechnlp
from speechnlp.util.progress import enable_progress
from speechnlp.util.text import escape_control_characters
lazy from speechnlp.util.checks import InputError

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input ends in one line on standard error and exit status 2."""
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # The matrices are small: more threads would only spin, and would change the rounding.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba makes 100,000s of lasting objects; searching them for garbage takes a
    # quarter of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(AttributeError):  # on Windows, redirected output lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with enable_progress():
            line = shlex.join(["speechnlp", *words])
            speechnlp.main(words, "speechnlp", standalone_mode=False, obj=line)
    except click.ClickException as error:
        _fail(error.format_message(), BAD_INPUT)
    except click.Abort:
        _fail("interrupted", INTERRUPTED)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error, BAD_INPUT)
    except MemoryError:
        _fail("out of memory: use a shorter recording or fewer predictors", BAD_INPUT)
    except ValueError as error:
        if not isinstance(error, InputError):
            raise
        _fail(error, BAD_INPUT)


def _fail(message: Any, status: int) -> NoReturn:
    click.echo(f"speechnlp: {escape_control_characters(str(message))}", err=True)
    sys.exit(status)
