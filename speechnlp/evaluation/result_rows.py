"""Result rows: mappings from column names to JSON-serialisable values."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

Row = Mapping[str, Any]


def get_statistic_column(column: str, statistic: str) -> str:
    """Return the column name for a statistic of `column`: "gain_db", "low" → "gain_low_db"."""
    stem = column.removesuffix("_db")
    return f"{stem}_{statistic}{column[len(stem) :]}"


def group_by[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Group `items` by `key(item)`, with the groups in order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
