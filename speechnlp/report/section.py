"""What one experiment contributes to the terminal, to --json, to the page and to the folder."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import floor, log10
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speechnlp.audio.writing import MIN_PLAYBACK_SECONDS, compute_shared_gain, encode_playback_wav
from speechnlp.evaluation.result_rows import Row
from speechnlp.report.table_format import Table
from speechnlp.storage.manifest import Owner
from speechnlp.util.checks import Array

LONGEST_CLIP_SECONDS = 20


@dataclass(frozen=True)
class Picture:
    """A figure, which is shown and written as NAME.png and in a vector format."""

    name: str
    caption: str
    figure: Any


class Take(NamedTuple):
    """One row of players."""

    name: str
    score: str
    sounds: dict[str, Array]  # by what they are, such as "residual"


class Clip(NamedTuple):
    """One player."""

    kind: str
    remarks: list[str]  # on how it differs from the sound itself
    wav: bytes


@dataclass(frozen=True)
class Players:
    """Sounds to be compared."""

    heading: str
    rows: Sequence[tuple[Take, Sequence[Clip]]]


@dataclass(frozen=True)
class File:
    """A file that is written beside the page."""

    name: str
    content: bytes
    owner: Owner | None = None  # by default the command, whose next run replaces or removes it


@dataclass(frozen=True)
class Sheet:
    """A table that is written as NAME.csv, and that the page offers."""

    name: str
    rows: Iterable[Row]  # read more than once


Attachment = Picture | Players | File | Sheet


@dataclass(frozen=True, eq=False, repr=False)
class Section:
    """The answer first, then its tables, then everything else."""

    name: str  # results go to NAME.csv
    title: str
    intro: str  # what was done, for a reader who knows nothing of it
    answer: Sequence[str]  # at most three short sentences; the first stands alone in the demo
    tables: Sequence[Table]  # that bear the answer out
    results: Iterable[Row]  # read more than once
    attachments: Callable[[], Iterable[Attachment]]  # made only on demand, the main figure first
    details: Sequence[Table] = ()  # for --verbose and the page
    page_only: Callable[[], Sequence[Table]] = tuple
    facts: dict[str, Any] = field(default_factory=dict)  # further keys of the JSON object
    notes: Sequence[str] = ()  # what else a reader must know before quoting the answer
    source: str = ""  # what was analysed; the method's opening, which the terminal prints too
    method: Sequence[str] = ()
    # The inputs, which saving must not overwrite: files, and the hash of samples from Python.
    input_paths: Sequence[Path] = ()
    input_hash: str | None = None

    @property
    def method_text(self) -> str:
        """The whole method, as a paragraph."""
        seed = self.facts.get("settings", {}).get("seed")
        seeded = [] if seed is None else [f"The experiment's seed is {seed}."]
        return " ".join([self.source, *self.method, *seeded]).strip()


def players(heading: str, rate: int, takes: Sequence[Take], faint: str = "") -> Players:
    """Return players at one volume, of which the first is the original.

    The sounds of the kind `faint` share one boost.
    """
    most = LONGEST_CLIP_SECONDS * rate
    heard = [(kind, samples[:most]) for take in takes for kind, samples in take.sounds.items()]
    gain = compute_shared_gain(*(samples for _, samples in heard))
    room = [
        compute_shared_gain(samples) / gain for kind, samples in heard if faint and kind == faint
    ]
    boost_db = max(0, floor(20 * log10(min(room, default=1))))

    def clip(kind: str, samples: Array) -> Clip:
        wanted = gain * 10 ** (boost_db * (kind == faint) / 20)
        cut_db = (
            round(20 * log10(wanted / compute_shared_gain(samples[:most])))
            if np.ptp(samples)
            else 0
        )
        remarks = {
            f"boosted by {boost_db} dB": wanted > gain,
            f"turned down by {cut_db} dB": cut_db > 0,
            f"first {LONGEST_CLIP_SECONDS} s": len(samples) > most,
            "repeated, as it is so short": len(samples) < MIN_PLAYBACK_SECONDS * rate,
        }
        wav = encode_playback_wav(samples[:most], rate, gain=wanted, repeat=True)
        return Clip(kind, [remark for remark, holds in remarks.items() if holds], wav)

    return Players(heading, [(t, [clip(*each) for each in t.sounds.items()]) for t in takes])


def slug(label: str) -> str:
    """Return a label as part of a file name."""
    return re.sub(r"[^\w.+-]+", "_", label.replace("=", "-"))[:150]
