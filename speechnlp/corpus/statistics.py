"""Means over speakers, with Student's t intervals. Different rates are never pooled.

A speaker's files are not independent, so each speaker counts once. With so few speakers the
bootstrap's percentile interval is far too narrow: with three, it covers about 73 %.
"""

import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from speechnlp.evaluation.result_rows import Row, get_statistic_column
from speechnlp.util.checks import Array

FEWEST_SPEAKERS = 3
MAX_GROUPS = 40  # whose pairs are listed
DOMINATING_DB = 0.1  # the least that a file must move a mean: a sentence rounds to this


class Columns(NamedTuple):
    """The columns of an experiment's rows that a summary reads."""

    keys: Sequence[str]  # rows are never pooled if they differ in one of these, or in their rate
    means: Sequence[str]
    spread: Sequence[str] = ()  # those of the means that get an interval and quartiles
    watched: Sequence[str] = ()  # those of these, in dB, for which a file that dominates is named


def summarise(
    rows: Iterable[Row], columns: Columns, by: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Return a row for each group of rows that share their keys, their rate and the labels `by`."""
    summary = [
        dict(group) | _means(table, files, columns)
        for group, table, files in _groups(rows, columns, by)
    ]
    return sorted(summary, key=lambda row: (row["rate"], *(str(row[key]) for key in by)))


def contrasts(rows: Iterable[Row], columns: Columns, by: Sequence[str]) -> list[dict[str, Any]]:
    """Return a row for each pair of labelled groups and each measure: the first less the second."""
    alike: dict[tuple, dict[str, Array]] = defaultdict(dict)  # all but the labels are the same
    for group, table, _ in _groups(rows, columns, by):
        if all(labels := [value for _, value in group[: len(by)]]):
            alike[group[len(by) :]][", ".join(labels)] = table
    found = []
    for keys, tables in alike.items():
        for first, second in combinations(sorted(tables) * (len(tables) <= MAX_GROUPS), 2):
            named = {"by": ", ".join(by), "first": first, "second": second} | dict(keys)
            for key in columns.spread:
                column = 1 + columns.means.index(key)
                a, b = (tables[name][:, [0, column]] for name in (first, second))
                a, b = a[~np.isnan(a[:, 1])], b[~np.isnan(b[:, 1])]
                if len(a) and len(b):
                    found.append(named | {"measure": key} | _difference(a, b))
    return found


def _difference(*groups: Array) -> dict[str, Any]:
    """A row of a group is a file's speaker and its value. Welch's interval needs two sets apart."""
    known = all(each[:, 0].all() for each in groups)
    a, b = (_speaker_means(g[:, 1], g[:, 0]) if g[:, 0].all() else g[:, 1] for g in groups)
    difference, low, high = float(a.mean() - b.mean()), None, None
    shared = set(groups[0][:, 0]) & set(groups[1][:, 0])
    if known and not shared and min(len(a), len(b)) >= FEWEST_SPEAKERS:
        counts = np.array([len(a), len(b)])
        variances = np.array([a.var(ddof=1), b.var(ddof=1)]) / counts + 1e-30  # of the two means
        freedom = variances.sum() ** 2 / np.sum(variances**2 / (counts - 1))
        reach = float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
        low, high = difference - reach, difference + reach
    speakers = {"first_n_speakers": len(a), "second_n_speakers": len(b)}
    return {"difference": difference, "low": low, "high": high} | (
        speakers if known else dict.fromkeys(speakers)
    )


def _groups(
    rows: Iterable[Row], columns: Columns, by: Sequence[str]
) -> Iterator[tuple[tuple, Array, list[str]]]:
    """A row of a group's table is a file's speaker, which is 0 if unknown, and then its values."""
    groups: dict[tuple, array] = defaultdict(lambda: array("d"))  # compact, for a large corpus
    files: dict[tuple, list[str]] = defaultdict(list)
    speakers: dict[str | None, int] = {None: 0}
    for row in rows:
        group = tuple((key, row[key]) for key in (*by, *columns.keys, "rate") if key in row)
        groups[group].append(speakers.setdefault(row["speaker"], len(speakers)))
        groups[group].extend(np.nan if row.get(key) is None else row[key] for key in columns.means)
        files[group].append(sys.intern(row["file"]))
    for group, values in groups.items():
        yield group, np.reshape(values, (len(files[group]), -1)), files[group]


def count_column(key: str) -> str:
    """Return the summary's column that counts the files with a value of `key`."""
    return f"{key.removesuffix('_db')}_n_files"


def commonest_rate(summary: Iterable[Row]) -> int:
    """Return the rate of the mean over the most files, which an answer is about."""
    return int(max(summary, key=lambda row: row["n_files"])["rate"])


def _means(table: Array, files: list[str], columns: Columns) -> dict[str, Any]:
    known = table[:, 0].all()
    speakers = table[:, 0] if known else np.arange(len(files), dtype=float)
    found: dict[str, Any] = {
        "n_files": len(files),
        "n_speakers": len(set(speakers)) if known else None,
    }
    for key, column in zip(columns.means, table.T[1:], strict=True):
        name, present = key.removesuffix("_db"), np.flatnonzero(~np.isnan(column))
        values, means = column[present], _speaker_means(column[present], speakers[present])
        found[key] = float(means.mean()) if len(means) else None
        if key in columns.spread:
            found[count_column(key)] = len(values)
            ends = *(t_interval(means) if known else (None, None)), *_quartiles(values)
            parts = (get_statistic_column(key, part) for part in ("low", "high", "q1", "q3"))
            found |= dict(zip(parts, ends, strict=True))
        if key in columns.watched:
            place, without = _dominant(values, speakers[present])
            found[f"{name}_dominated_by"] = None if place is None else files[present[place]]
            found[f"{name}_without_it_db"] = without
    return found


def t_interval(means: Array) -> tuple[float | None, float | None]:
    """Return the 95 % interval of the mean over speakers; none for fewer than three."""
    if len(means) < FEWEST_SPEAKERS:
        return None, None
    reach = stdtrit(len(means) - 1, 0.975) * means.std(ddof=1) / np.sqrt(len(means))
    return float(means.mean() - reach), float(means.mean() + reach)


def _dominant(values: Array, speakers: Array) -> tuple[int | None, float | None]:
    """Return the file that is an outlier by Grubbs's test and moves the mean; and the rest's."""
    n = len(values)
    if n < 4:
        return None, None
    place = int(np.abs(values - values.mean()).argmax())
    others = np.delete(values, place)
    chance = stdtrit(n - 2, 1 - 0.025 / n) * others.std(ddof=1) * np.sqrt(n / (n - 1))
    without = float(_speaker_means(others, np.delete(speakers, place)).mean())
    moves = abs(without - _speaker_means(values, speakers).mean()) >= DOMINATING_DB
    return (
        (place, without) if moves and abs(values[place] - others.mean()) > chance else (None, None)
    )


def _quartiles(values: Array) -> tuple[float | None, ...]:
    return tuple(np.percentile(values, [25, 75]).tolist()) if len(values) > 1 else (None, None)


def _speaker_means(values: Array, speakers: Array) -> Array:
    index = np.unique(speakers, return_inverse=True)[1]
    return np.bincount(index, values) / np.bincount(index)
