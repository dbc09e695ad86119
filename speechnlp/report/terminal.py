"""Sections as text: the answer first, in lines of at most 100 columns."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import fill

from speechnlp.report.section import Section
from speechnlp.report.table_format import WIDTH, Table
from speechnlp.util.text import escape_control_characters

MAX_LINES = 22  # two more may say where the files are, and that kernels were compiled


def paragraph(*sentences: str) -> str:
    """Return wrapped text."""
    return fill(escape_control_characters(" ".join(sentences)), WIDTH, break_on_hyphens=False)


def compact(section: Section) -> str:
    """Return the answer and the notes, and as many of the tables' rows as fit on a screen."""
    total = sum(len(table.rows) for table in section.tables)
    first, *others = section.tables
    whole = [[first, *others[:count]] for count in range(min(len(others), 3), -1, -1)]
    cut = [[replace(first, rows=first.rows[:count])] for count in range(MAX_LINES, 5, -1)]
    for tables in whole + cut:
        hidden = total - sum(len(table.rows) for table in tables)
        more = f"--verbose shows all {total} rows." * bool(hidden)
        text = _laid_out(section, tables, f"{section.source} {more}".strip())
        if text.count("\n") < MAX_LINES:
            break
    return text


def in_full(section: Section, *, details: bool = False) -> str:
    """Return the answer and its tables; with `details`, the controls and the method too."""
    if details:
        return _laid_out(section, [*section.tables, *section.details], section.method_text)
    return _laid_out(section, section.tables, section.source)


def story(sections: Sequence[Section]) -> str:
    """Return the first section's answer, and then each other's title and first sentence."""
    overview, *steps = sections
    told = (f"{n}. {each.title}\n{paragraph(each.answer[0])}" for n, each in enumerate(steps, 1))
    return _joined(f"{overview.title}\n{_lines(*overview.answer)}", *told)


def _laid_out(section: Section, tables: Sequence[Table], ending: str) -> str:
    return _joined(_lines(*section.answer), *map(str, tables), _lines(*section.notes, ending))


def _lines(*sentences: str) -> str:
    return "\n".join(map(paragraph, filter(None, sentences)))


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
