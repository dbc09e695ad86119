"""A parser for Praat's text formats of a TextGrid: long, short and chronological.

By the page "TextGrid file formats" of Praat's manual, only free-standing numbers, quoted strings
and <flags> are data. All other text is comment, so the long and the short form have equal tokens.
"""

import re
from collections import deque
from typing import Any, NamedTuple

from speechnlp.util.checks import InputError

_TOKEN = re.compile(
    r"""
    "(?P<string>(?:[^"]|"")*+)"
    | ![^\n]* | \[[^\]"\n]*\]                                       # a comment; an index
    | <(?P<flag>\w+)>
    | (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![^\s!])
    | [^\s="]+
    """,
    re.VERBOSE,
)
_CHRONOLOGICAL = "Praat chronological TextGrid text file"


class Tier(NamedTuple):
    """A tier, with its number as Praat counts it, from 1."""

    number: int
    name: str
    has_intervals: bool  # False for a point tier
    intervals: list[tuple[float, float, str]]  # (start, end, label), in seconds


class _Tokens:
    """The data tokens of a text, read in order."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.remaining = deque(match for match in _TOKEN.finditer(text) if match.lastgroup)

    def read_token(self, kind: str) -> Any:
        """Return the next token, which must be a "number", a "string" or a "flag"."""
        if not self.remaining:
            raise InputError(f"is truncated, or is no TextGrid: expected a {kind} at its end")
        if self.remaining[0].lastgroup != kind:
            raise self.make_error(f"a {kind}")
        value = self.remaining.popleft()[kind]
        return float(value) if kind == "number" else value.replace('""', '"')

    def read_integer(self, low: int, high: int) -> int:
        """Return the next token, which must be an integer from `low` to `high`."""
        match = self.remaining[0] if self.remaining else None
        value = self.read_token("number")
        if not (value.is_integer() and low <= value <= high) and match:
            self.remaining.appendleft(match)
            raise self.make_error(f"an integer from {low} to {high}")
        return int(value)

    def make_error(self, expected: str) -> InputError:
        """Return the error for an unexpected next token."""
        match = self.remaining[0]
        line = self.text.count("\n", 0, match.start()) + 1
        return InputError(
            f"is no valid TextGrid: expected {expected} in line {line}, got {match[0][:40]}"
        )


def parse_textgrid(text: str) -> list[Tier]:
    """Return the tiers, or raise `InputError` with the line of the first unexpected token."""
    tokens = _Tokens(text)
    is_chronological = tokens.read_token("string") == _CHRONOLOGICAL
    if not is_chronological and (object_class := tokens.read_token("string")) != "TextGrid":
        raise InputError(f"contains a Praat object of class {object_class[:40]!r}, not a TextGrid")
    _read_time_domain(tokens)
    has_tiers = is_chronological or tokens.read_token("flag") == "exists"
    tiers = []
    for index in range(tokens.read_integer(0, len(text)) if has_tiers else 0):
        tier_class, name = tokens.read_token("string"), tokens.read_token("string")
        _read_time_domain(tokens)
        tiers.append(Tier(index + 1, name, tier_class == "IntervalTier", []))
        for _ in range(0 if is_chronological else tokens.read_integer(0, len(text))):
            _read_item(tokens, tiers[-1])
    while is_chronological and tokens.remaining:
        _read_item(tokens, tiers[tokens.read_integer(1, len(tiers)) - 1])
    if tokens.remaining:  # a count was too small
        raise tokens.make_error("the end of the file")
    return tiers


def _read_time_domain(tokens: _Tokens) -> tuple[float, float]:
    return tokens.read_token("number"), tokens.read_token("number")


def _read_item(tokens: _Tokens, tier: Tier) -> None:
    start = tokens.read_token("number")
    end = tokens.read_token("number") if tier.has_intervals else start
    tier.intervals.append((start, end, tokens.read_token("string")))
