"""Tables of labels, as a spreadsheet saves them or as a corpus ships them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from speechnlp.util.checks import InputError

Labels = dict[str, str | None]
Rows = Iterator[tuple[int, Labels]]  # each with its line

HEADER_LINES = 20  # a title may stand above the header
_COMMON_VOICE = {"client_id": "speaker", "path": "file"}
_TIMIT = "speaker", "sex", "dr", "use", "recdate", "birthdate", "ht", "race", "edu", "comments"


def read_table(path: Path) -> tuple[list[str], Rows]:
    """Return the columns, among which is `file` or `speaker`, and the rows."""
    lines = _lines(path)
    wanted = "a column named file or speaker"
    return _speaker_list(lines) or _delimited(lines, {"file", "speaker"}.intersection, wanted)


def read_columns(path: Path, names: Sequence[str]) -> Rows:
    """Return the rows of a table that has all of these columns."""
    wanted = f"the columns {' and '.join(names)}"
    return _delimited(_lines(path), set(names).issubset, wanted)[1]


def _lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readlines()
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as “CSV UTF-8”") from None


def _speaker_list(lines: list[str]) -> tuple[list[str], Rows] | None:
    """Read a corpus's padded list of speakers. Its last field may hold the separator."""
    listed = [(n, line) for n, line in enumerate(lines, 1) if line.strip() and line[0] != ";"]
    first = listed[0][1] if listed else ""
    if any(re.match(r";ID *\| *SEX *\|", line) for line in lines):  # LibriSpeech
        columns = ["speaker", "sex", "subset", "minutes", "name"]
        cells = [(n, line.split("|", 4)) for n, line in listed]
    elif re.match(r"ID\s+AGE\s+GENDER\s+ACCENTS\s", first):  # VCTK; a comment is in brackets
        columns = ["speaker", "age", "gender", "accents", "region"]
        cells = [
            (n, re.sub(r"^(?=\d)", "p", line).partition("(")[0].split(maxsplit=4))
            for n, line in listed[1:]
        ]
    elif re.match(r"[A-Z]{3}\d\s+[MF]\s+\d\s", first):  # TIMIT, whose folders start with the sex
        columns = [*_TIMIT]
        cells = [
            (n, re.sub(r"^(\w+)\s+(\w)", r"\2\1 \2", line).split(maxsplit=9)) for n, line in listed
        ]
    else:
        return None
    return columns, ((n, _row(columns, each)) for n, each in cells)


def _delimited(
    lines: list[str], is_header: Callable[[list[str]], Any], wanted: str
) -> tuple[list[str], Rows]:
    for start, line in enumerate(lines[:HEADER_LINES]):
        for delimiter in ",;\t|":
            # Between tabs a quotation mark is text, unless the header shows that cells are quoted.
            quoted = delimiter != "\t" or line.startswith('"') or '\t"' in line
            reader = csv.reader(
                lines[start:],
                delimiter=delimiter,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                skipinitialspace=True,
                strict=True,
            )
            try:
                header = [cell.strip().lower() for cell in next(reader)]
            except csv.Error:
                continue
            if _COMMON_VOICE.keys() <= set(header):
                header = [_COMMON_VOICE.get(name, name) for name in header]
            if is_header(header):
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"has two columns named {repeated[0]}")
                return header, _delimited_rows(reader, header, start)
    raise InputError(f"has no header with {wanted}")


def _delimited_rows(reader: Any, header: list[str], start: int) -> Rows:
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"line {start + reader.line_num} has more cells than the header")
            yield start + reader.line_num, _row(header, cells)
    except csv.Error as error:
        raise InputError(f"line {start + reader.line_num}: {error}") from None


def _row(columns: Iterable[str], cells: Iterable[str]) -> Labels:
    pairs = zip(columns, map(str.strip, cells), strict=False)
    return {column: cell for column, cell in pairs if column and cell}
