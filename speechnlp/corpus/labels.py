"""Each file's speaker and other labels. A table wins over a pattern, and that over a layout."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from speechnlp.corpus.speakers import by_layout, by_pattern
from speechnlp.corpus.tables import Labels, Rows, read_table
from speechnlp.util.checks import InputError, prefix_errors


@dataclass(frozen=True)
class Labelling:
    """The labels of a corpus, and how they were found."""

    labels: dict[str, Labels]  # every file has every column
    speakers_from: str | None  # such as "the layout of TIMIT"
    unlabelled: list[str]  # the files that the table or the pattern passed over
    table: str | None  # its file's name


def label_files(
    root: Path, names: list[str], table: Path | None, pattern: str | None, reserved: Collection[str]
) -> Labelling:
    """Label the files below a folder. A column with a `reserved` name gets "label_" in front."""
    if pattern is None:
        found, corpus = by_layout(root, names)
        source = f"the layout of {corpus}" if found else None
    else:
        found, source = by_pattern(names, pattern), f"the pattern {pattern}"
    labelled = set(found or names)
    if table is not None:
        with prefix_errors(table):
            rows = _rows_by_file(table, root, names, found, pattern is not None)
        labelled &= rows.keys()
        if any(_renames(found.get(name, {}), row) for name, row in rows.items()):
            found, source = {}, f"the table {table.name}"  # two ways of naming must not mix
            labelled = set(rows)
        found |= {name: found.get(name, {}) | row for name, row in rows.items()}
    columns = dict.fromkeys(["speaker", *(key for labels in found.values() for key in labels)])
    labels = {
        name: {f"label_{k}" if k in reserved else k: found.get(name, {}).get(k) for k in columns}
        for name in names
    }
    unlabelled = [name for name in names if name not in labelled]
    return Labelling(labels, source, unlabelled, table.name if table else None)


def _renames(by_path: Labels, row: Labels) -> bool:
    """Tell whether a table's row names a speaker that the file's path did not."""
    return "speaker" in row and _key(str(row["speaker"])) != _key(by_path.get("speaker") or "")


def _rows_by_file(
    table: Path, root: Path, names: list[str], by_path: dict[str, Labels], by_user: bool
) -> dict[str, Labels]:
    """Return the table's row for each file that has one."""
    header, rows = read_table(table)
    column = "file" if "file" in header else "speaker"
    by_key = _index(rows, column)
    if column == "file":
        keys = _match_files(root, names, by_key)
    elif by_user:
        speakers = {name: str(labels["speaker"]) for name, labels in by_path.items()}
        keys = {name: speaker for name, speaker in speakers.items() if _key(speaker) in by_key}
    else:
        keys = _match_speakers(root, names, by_key, by_path)
    if not keys:
        raise InputError(f"no {column} in it matches a recording, such as {names[0]}")
    spellings: dict[tuple[str, str], str] = {}  # "f" and "F" are one group
    return {
        name: {
            label: spellings.setdefault((label, _key(str(value))), str(value))
            for label, value in ({column: key} | by_key[_key(key)]).items()
            if label != "file"
        }
        for name, key in keys.items()
    }


def _index(rows: Rows, column: str) -> dict[str, Labels]:
    by_key: dict[str, Labels] = {}
    for line, row in rows:
        key = _key(row.pop(column, None) or "")
        if key and not _alike(by_key.setdefault(key, row), row):
            raise InputError(f"line {line} gives {column} {key} other labels than an earlier line")
    return by_key


def _alike(first: Labels, second: Labels) -> bool:
    return first is second or all(
        _key(first.get(column) or "") == _key(second.get(column) or "") for column in first | second
    )


def _match_files(root: Path, names: list[str], known: Collection[str]) -> dict[str, str]:
    """Return each file's key in the table: the longest tail of its path, with or without suffix."""
    keys, owners = {}, dict[str, PurePosixPath]()
    for name in names:
        path = PurePosixPath((root / name).as_posix())
        tails = [PurePosixPath(*path.parts[i:]) for i in range(len(path.parts))]
        forms = (_key(str(each)) for tail in tails for each in (tail, tail.with_suffix("")))
        if key := next((form for form in forms if form in known), None):
            owner = owners.setdefault(key, PurePosixPath(name))
            if owner.with_suffix("") != PurePosixPath(name).with_suffix(""):
                raise InputError(f"its file {key} may be {owner} or {name}; give the folder too")
            keys[name] = key
    return keys


def _match_speakers(
    root: Path, names: list[str], known: Collection[str], layout: dict[str, Labels]
) -> dict[str, str]:
    """Return each file's speaker, from the one place in the paths that holds the table's names."""
    places: dict[int | str, dict[str, str]] = defaultdict(dict)  # a folder's place is its depth
    for name in names:
        path = PurePosixPath(name)
        words = re.split("[-_ ]", path.stem)
        if layout:
            places["layout"][name] = str(layout[name]["speaker"])
        else:
            places["first word"][name], places["stem"][name] = words[0], path.stem
        for depth, folder in enumerate(path.parts[:-1] or [root.name]):
            if not (layout and folder in words):  # a chapter's number may be a speaker's too
                places[depth][name] = folder
    matches = {
        place: {name: part for name, part in parts.items() if _key(part) in known}
        for place, parts in places.items()
    }
    chosen = max(matches, key=lambda place: len(matches[place]))
    best, homes = matches[chosen], dict[str, tuple[str, ...]]()
    # Where some folders are speakers, the others may be speakers that the table lacks.
    doubtful = [
        name
        for place in filter(matches.get, places)
        for name, part in (places if isinstance(place, int) else matches)[place].items()
        if (name in best or name in matches[place]) and _key(best.get(name, "")) != _key(part)
    ]
    for name, part in best.items():  # a number that recurs in several folders may count takes
        above = PurePosixPath(name).parts[: chosen if isinstance(chosen, int) else -1]
        if chosen != "layout" and part.isdecimal() and homes.setdefault(part, above) != above:
            doubtful.append(name)
    if doubtful:
        raise InputError(
            f"its speakers may stand in several places of a path such as {doubtful[0]}; say which, "
            "as with --speaker '{speaker}/*/*'"
        )
    return best


def _key(text: str) -> str:
    """Undo what a spreadsheet does to a name: 026 and 26.0 are 26."""
    plain = unicodedata.normalize("NFKC", text).replace("\\", "/").casefold()
    plain = plain.removeprefix("'").removeprefix("./")
    return re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", plain)
