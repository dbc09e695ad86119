"""Parsers for alignments with one interval per line: TIMIT, HTK and xlabel."""

import re
import unicodedata
from collections.abc import Iterator
from math import isfinite
from typing import Any, NamedTuple

from speechnlp.util.checks import InputError

_FULL_CONTEXT = re.compile(r"[^^]+\^[^-]+-(?P<phone>.+?)\+")  # HTS: p1^p2-p3+p4=p5…
_INDEXED_STATE = re.compile(r"(?P<model>.+)\[(?P<index>\d+)\]")
HMM_STATE = re.compile(r"s\d+")
_SCORE = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?")


class Entry(NamedTuple):
    """An interval in the time unit of its file, with its location there for error messages."""

    location: str
    start: float
    end: float
    label: str


def make_entry(location: str, fields: Any) -> Entry:
    """Convert (start, end, label), or raise an `InputError` that names `location`."""
    try:
        start, end, label = fields
        if isfinite(float(start)) and isfinite(float(end)) and isinstance(label, str):
            label = unicodedata.normalize("NFC", str(label).strip())
            if context := _FULL_CONTEXT.match(label):
                state = _INDEXED_STATE.fullmatch(label)
                label = context["phone"] + (f"[{state['index']}]" if state else "")
            return Entry(location, float(start), float(end), label)
    except TypeError, ValueError:
        pass
    raise InputError(f"{location} is not a start, an end and a label: {str(fields)[:60]}")


def is_xlabel(text: str) -> bool:
    """Tell whether `text` has the header of Festival, CMU ARCTIC and Buckeye, which ends in "#"."""
    return any(line.strip() == "#" for line in text.split("\n"))


def parse_xlabel(text: str) -> list[Entry]:
    """Parse lines of `END COLOUR LABEL`, in seconds. A label ends at the field separator."""
    lines = [line.strip() for line in text.split("\n")]
    header_length = lines.index("#") + 1
    declared = re.search(r"^separator\s+(\S)", "\n".join(lines[:header_length]), re.MULTILINE)
    entries: list[Entry] = []
    for location, line in _iter_lines(lines, header_length):
        end, _, label = [*line.split(maxsplit=2), "", ""][:3]
        label = label.partition(declared[1] if declared else ";")[0]
        entries.append(make_entry(location, (entries[-1].end if entries else 0, end, label)))
    return entries


def parse_htk(text: str) -> list[Entry]:
    """Parse lines of `START END LABEL …`, and merge the states of a state alignment into phones."""
    rows = [(location, line.split()) for location, line in _iter_lines(text.split("\n"), 0)]
    entries = [make_entry(location, fields[:3]) for location, fields in rows]
    models, previous = [], None  # the phone that each line starts, or "" if it continues one
    for entry, (_, fields) in zip(entries, rows, strict=True):
        state = _INDEXED_STATE.fullmatch(entry.label)
        if HMM_STATE.fullmatch(entry.label):
            # `HVite -f -m` names the phone on the line of its first state only, after any score.
            models.append(next((field for field in fields[3:] if not _SCORE.fullmatch(field)), ""))
        elif state and previous and state["model"] == previous["model"]:
            models.append("" if int(state["index"]) > int(previous["index"]) else state["model"])
        else:
            models.append(state["model"] if state else entry.label)
        previous = state
    return _merge_states(entries, models)


def _merge_states(states: list[Entry], models: list[str]) -> list[Entry]:
    """Start a phone at each state whose model is named, and extend it over the following ones."""
    phones: list[Entry] = []
    can_continue = False
    for state, model in zip(states, models, strict=True):
        if model:
            phones.append(make_entry(state.location, (state.start, state.end, model)))
            can_continue = model != state.label  # the line was a state, not a whole phone
        elif can_continue:
            phones[-1] = phones[-1]._replace(end=state.end)
        else:
            raise InputError(
                f"{state.location} names the HMM state {state.label} but no phone; align with"
                " HVite -m"
            )
    return phones


def _iter_lines(lines: list[str], start: int) -> Iterator[tuple[str, str]]:
    numbered = enumerate(lines[start:], start + 1)
    return ((f"line {number}", line) for number, line in numbered if line.strip())
