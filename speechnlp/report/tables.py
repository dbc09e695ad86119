"""Tables of margins. Each has one baseline, which its caption names and a row shows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from speechnlp.evaluation.result_rows import Row, group_by
from speechnlp.report.sentences import baseline_name
from speechnlp.report.table_format import Table

_SHARED = "rate", "samples_of", "condition", "n_files", "n_speakers"  # by a row and its baseline


def by_baseline(
    rows: Iterable[Row], columns: Sequence[str], split: Sequence[str] = (), opening: str = ""
) -> list[Table]:
    """Return a table for each baseline, with its row above each group of rows that `split` makes.

    A row that has no baseline is one.
    """
    tables, groups = [], group_by(rows, _baseline_of)
    for (label, order, _, rate), group in groups.items():
        shown = with_baselines(group, split)
        modes = " or ".join(dict.fromkeys(row["mode"] for row in shown))
        caption = f"{opening}Gains at {rate / 1000:g} kHz ({modes})."
        if any(row["baseline"] for row in group):
            shown = [row if row["baseline"] else {**row, "margin_db": "baseline"} for row in shown]
            caption += f" The baseline is {baseline_name(label, order)}."
        fallen = any(row.get("fell_back") for row in group)
        tables.append(Table(shown, [c for c in columns if c != "fell_back" or fallen], caption))
    return tables


def with_baselines(rows: Iterable[Row], split: Sequence[str] = ()) -> list[Row]:
    """Put each baseline's row before those of its group that are set against it."""
    shown: list[Row] = []
    groups = group_by(rows, lambda row: (*_baseline_of(row), *(row[key] for key in split)))
    for group in groups.values():
        added = [_baseline_row(row, split) for row in group if row["baseline"]]
        asked = [row for row in group if not row["baseline"]]
        # In a corpus, rows that rest on different files have different means of one baseline.
        shown += {round(row["gain_db"], 9): row for row in added + asked}.values()
        shown += [row for row in group if row["baseline"]]
    return shown


def lead_first(rows: Iterable[Row], lead: Row) -> list[Row]:
    """Sort the rows, so that the table which bears out the answer comes first."""
    return sorted(rows, key=lambda row: _baseline_of(row) != _baseline_of(lead))


def pivot(
    rows: Iterable[Row], fixed: Sequence[str], column: Callable[[Row], str], cell: Callable
) -> list[Row]:
    """Return a row for each value of the `fixed` columns, with its rows' cells side by side."""
    groups = group_by(rows, lambda row: tuple(row.get(key) for key in fixed))
    return [
        dict(zip(fixed, values, strict=True)) | {column(row): cell(row) for row in group}
        for values, group in groups.items()
    ]


def _baseline_of(row: Row) -> tuple[Any, ...]:
    if row["baseline"]:
        return row["baseline"], row["baseline_order"], row["baseline_mode"], row["rate"]
    return row["predictor"], row["order"], row["mode"], row["rate"]


def _baseline_row(row: Row, split: Sequence[str]) -> Row:
    label, order, mode, _ = _baseline_of(row)
    own = {"predictor": label, "order": order, "mode": mode, "gain_db": row["baseline_gain_db"]}
    unset = {"role": "baseline", "baseline": None, "margin_db": None}
    return {key: row[key] for key in (*split, *_SHARED) if key in row} | own | unset
