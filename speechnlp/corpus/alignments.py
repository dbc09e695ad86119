"""Finding, reading and validating the phone alignment of a recording."""

import codecs
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from speechnlp.corpus.label_lists import Entry, is_xlabel, make_entry, parse_htk, parse_xlabel
from speechnlp.corpus.textgrid import parse_textgrid
from speechnlp.util.checks import InputError, check_integer, prefix_errors
from speechnlp.util.files import PathLike

# In order of precedence: aligners also keep transcripts in .lab files.
SUFFIXES = ".TextGrid", ".phn", ".phones", ".lab"
PHONE_TIERS = "phones", "phone", "phonemes", "phoneme", "segments", "mau"
TIMIT_RATE, HTK_UNITS_PER_SECOND = 16_000, 10**7
COMMON_RATES = 8000, 10_000, 11_025, 16_000, 20_000, 22_050, 24_000, 32_000, 44_100, 48_000
BOUNDARY_TOLERANCE_SECONDS = 0.0005
MAX_OVERHANG_SECONDS = 0.03  # of an aligner's last frame, beyond the recording's end
END_TOLERANCE_SECONDS = 0.1  # within which an alignment ends with its recording
_UNIT_NAMES = {1: "seconds", HTK_UNITS_PER_SECOND: "units of 100 ns"}
_SUFFIX_LIST = f"{', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"

AlignmentSource = PathLike | Iterable[tuple[float, float, str]]


class Interval(NamedTuple):
    """One phone, in seconds."""

    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Alignment:
    """The labelled intervals of one recording, in order."""

    intervals: list[Interval]
    source: str  # the format and tier, as a noun phrase
    notice: str | None  # such as of time that no interval covers


def find_alignment(recording: Path) -> Path | None:
    """Return the alignment file that has the recording's stem, if there is one."""
    spellings = (form for suffix in SUFFIXES for form in (suffix, suffix.lower(), suffix.upper()))
    return next(filter(Path.is_file, map(recording.with_suffix, spellings)), None)


def require_alignment(recording: Path) -> Path:
    """Return the result of `find_alignment`, or raise `InputError` if there is none."""
    if path := find_alignment(recording):
        return path
    raise InputError(f"has no alignment beside it: {recording.stem}{_SUFFIX_LIST}")


def read_labels(path: Path, tier: str | None) -> set[str]:
    """Return the distinct labels of an alignment file."""
    return {entry.label for entry in _parse_file(path, tier)[0]} - {""}


def read_alignment(
    source: AlignmentSource,
    tier: str | None,
    seconds: float,
    rate: int,
    alignment_rate: int | None = None,
) -> Alignment:
    """Read a file, or (start, end, label) triples, for a recording of `seconds` at `rate`.

    `alignment_rate` is the number of time units per second in a TIMIT or HTK list. By default it
    is inferred, and `InputError` is raised if it is ambiguous.
    """
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, Iterable):
            raise InputError(f"alignment must be a path or (start, end, label) triples: {source!r}")
        with prefix_errors("the alignment"):
            return _validate(_make_entries(source), "the intervals that were given", seconds, "")
    path = Path(source)
    with prefix_errors(path.name):
        entries, description = _parse_file(path, tier)
        if description:
            return _validate(entries, description, seconds, f" of {path.name}")
        last_time = max([0, *(entry.end for entry in entries)])
        if alignment_rate is not None:
            unit = check_integer("alignment_rate", alignment_rate)
        elif path.suffix.lower() == ".phn":
            unit = _infer_phn_rate(last_time, seconds, rate)
        else:
            unit = HTK_UNITS_PER_SECOND if last_time >= HTK_UNITS_PER_SECOND / 100 else 1
    unit_name, notices = _UNIT_NAMES.get(unit, f"samples at {unit} Hz"), []
    if tier is not None:
        notices.append(f"{path.name} has no tiers, so all of it is read.")
    if path.suffix.lower() == ".phn" and alignment_rate is None and unit != rate:
        notices.append(f"{path.name} is read in {unit_name}, since it then ends with the audio.")
    entries = [entry._replace(start=entry.start / unit, end=entry.end / unit) for entry in entries]
    with prefix_errors(name := f"{path.name} (in {unit_name})"):
        return _validate(entries, f"a list in {unit_name}", seconds, f" of {name}", notices)


def _parse_file(path: Path, tier: str | None) -> tuple[list[Entry], str | None]:
    """Return the entries, and a description of the format if its times are always in seconds."""
    if path.suffix.lower() not in map(str.lower, SUFFIXES):
        raise InputError(f"is no alignment, whose name ends in {_SUFFIX_LIST}")
    text = _read_text(path)
    if path.suffix.lower() == ".textgrid":
        return _select_tier(text, tier)
    return (parse_xlabel(text), "an xlabel file") if is_xlabel(text) else (parse_htk(text), None)


def _infer_phn_rate(last_sample: float, seconds: float, rate: int) -> int:
    """Return the rate of a .phn file, which may be that of the audio before resampling."""
    complete = {
        candidate
        for candidate in (rate, TIMIT_RATE)
        if abs(last_sample / candidate - seconds) <= END_TOLERANCE_SECONDS
    }
    if len(complete) == 1:
        return complete.pop()
    candidates = {rate, TIMIT_RATE, *(common for common in COMMON_RATES if common < rate)}
    feasible = [c for c in sorted(candidates) if last_sample / c <= seconds + MAX_OVERHANG_SECONDS]
    if feasible == [rate] or not last_sample:
        return rate
    raise InputError(
        f"its sample rate is ambiguous: it ends at {last_sample / rate:.3f} s at the recording's"
        f" {rate} Hz, but the recording ends at {seconds:.3f} s; give --alignment-rate"
        " (alignment_rate= in Python)"
    )


def _read_text(path: Path) -> str:
    """Praat writes UTF-16 as soon as a label is not ASCII."""
    try:
        content = path.read_bytes()
        if content.startswith(b"ooBinaryFile"):
            raise InputError("is a binary TextGrid; save it as a text file in Praat")
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return path.read_text("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    except UnicodeError:
        raise InputError("is not text in UTF-8 or UTF-16; save it in one of these") from None


def _select_tier(text: str, requested: str | None) -> tuple[list[Entry], str]:
    tiers = [tier for tier in parse_textgrid(text) if tier.has_intervals]
    if requested is None:
        matches = [tier for tier in tiers if tier.name.lower() in PHONE_TIERS] or tiers
    else:
        matches = [tier for tier in tiers if tier.name == requested]
        matches = matches or [tier for tier in tiers if str(tier.number) == str(requested)]
    if not matches or any(tier.intervals != matches[0].intervals for tier in matches):
        problem = "several tiers that may hold the phones" if matches else "no such interval tier"
        names = ", ".join(f"{tier.number} “{tier.name}”" for tier in tiers) or "none"
        raise InputError(f"has {problem}; give --tier the name or number of one of: {names}")
    return _make_entries(matches[0].intervals), f"the tier “{matches[0].name}” of a TextGrid"


def _make_entries(triples: Iterable[object]) -> list[Entry]:
    return [make_entry(f"interval {number}", triple) for number, triple in enumerate(triples, 1)]


def _validate(
    entries: list[Entry], source: str, seconds: float, suffix: str, notices: Iterable[str] = ()
) -> Alignment:
    """Check the order and range of the intervals. `suffix` names the file in notices."""
    entries, notices = sorted(entries, key=lambda entry: (entry.start, entry.end)), list(notices)
    previous, previous_end = "", float("-inf")
    for location, start, end, label in entries:
        current = f"{location} (“{label}”, {start:g} to {end:g} s)"
        if end < start:
            raise InputError(f"{current} ends before it starts")
        if start < previous_end - BOUNDARY_TOLERANCE_SECONDS:
            raise InputError(f"{current} overlaps {previous}")
        if end > seconds + MAX_OVERHANG_SECONDS:
            raise InputError(f"{current} reaches past the recording's end at {seconds:g} s")
        previous, previous_end = current, end
    labelled = [Interval(start, end, label) for _, start, end, label in entries if label]
    if not labelled:
        raise InputError("has no interval with a label")
    if labelled[0].start < 0:
        notices.append(f"The labels{suffix} start at {labelled[0].start:g} s, before the audio.")
    if gaps := list(_find_uncovered(entries, seconds)):
        count = f", the first of {len(gaps)} such gaps" if gaps[1:] else ""
        notices.append(f"No interval{suffix} covers {gaps[0][0]:g} to {gaps[0][1]:g} s{count}.")
    return Alignment(labelled, source, " ".join(notices) or None)


def _find_uncovered(entries: list[Entry], seconds: float) -> Iterator[tuple[float, float]]:
    ends, starts = [0.0, *(entry.end for entry in entries)], [entry.start for entry in entries]
    for index, (end, start) in enumerate(zip(ends, [*starts, seconds], strict=True)):
        is_inner = 0 < index < len(entries)
        if start - end > (BOUNDARY_TOLERANCE_SECONDS if is_inner else MAX_OVERHANG_SECONDS):
            yield end, start
