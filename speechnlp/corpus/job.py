"""What a worker does with one file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechnlp.audio.bandwidth import estimate_bandwidth
from speechnlp.audio.reading import read_recording
from speechnlp.corpus.journal import Rows
from speechnlp.util.checks import Array, InputError
from speechnlp.util.progress import enable_progress
from speechnlp.util.threads import limit_threads

# It takes samples and their rate; or, if it reads the file itself, the root and the name.
Work = Callable[[Array, int], Rows] | Callable[[Path, str], Rows]
FILE_COLUMNS = "file", "rate", "native_rate", "channel", "seconds", "bandwidth_hz", "notice"


@dataclass(frozen=True)
class Job:
    """Reads a file below `root`, and gives it to a function that can be pickled."""

    root: Path
    work: Work
    predictors: Sequence[Any]  # whose code the work runs, so that workers must have it too
    reading: Mapping[str, Any] | None  # the options of `read_recording`, unless the work reads

    def __call__(self, name: str) -> Rows | str:
        """Return the file's rows, or the reason why there are none."""
        try:
            # Rows must not depend on the number of workers.
            with limit_threads(1), enable_progress(False):
                return self._rows(name)
        except InputError as error:
            return str(error).removeprefix(f"{self.root / name}: ")
        except Exception as error:  # whatever one file does, the others are still scored
            return f"{type(error).__name__}: {error}"

    def _rows(self, name: str) -> Rows:
        work: Any = self.work
        if self.reading is None:
            return work(self.root, name)
        samples, source = read_file(self.root / name, self.reading)
        return [row | source for row in work(samples, source["rate"])]


def read_file(path: Path, reading: Mapping[str, Any]) -> tuple[Array, dict[str, Any]]:
    """Return the samples to measure, and the columns that describe them."""
    audio = read_recording(path, require_full_band=True, **reading)
    return audio.samples, {
        "rate": audio.rate,
        "native_rate": audio.native_rate,
        "channel": audio.channel,
        "seconds": len(audio.samples) / audio.rate,
        "bandwidth_hz": estimate_bandwidth(audio.samples, audio.rate),
        "notice": audio.notice or None,
    }
