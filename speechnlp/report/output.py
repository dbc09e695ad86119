"""The files of a report: tables, figures, audio, the JSON object and the page."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from speechnlp.audio.reading import read_channels
from speechnlp.audio.writing import hash_samples
from speechnlp.evaluation.result_rows import Row
from speechnlp.report.figures import render
from speechnlp.report.page import Shown, page
from speechnlp.report.section import File, Picture, Section, Sheet
from speechnlp.storage.manifest import Owner
from speechnlp.storage.output_directory import (
    InputFilter,
    StagingArea,
    check_no_conflicts,
    create_output_directory,
    make_input_filter,
    stage_outputs,
)
from speechnlp.util.checks import InputError
from speechnlp.util.version import __version__

PAGE_NAME, JSON_NAME = "report.html", "results.json"


def check_report_directory(directory: Path, command: str, input_paths: Iterable[Path]) -> None:
    """Create `directory`, and check the files that every report has for conflicts."""
    create_output_directory(directory)
    names = PAGE_NAME, JSON_NAME, f"{command.replace('-', '_')}.csv"
    owners = dict.fromkeys(names, Owner(command))
    check_no_conflicts(directory, owners, make_input_filter(input_paths))


def write_report(
    directory: Path,
    command: str,
    sections: Sequence[Section],
    figure_format: str,
    command_line: str | None = None,
    public_command_line: str | None = None,
) -> None:
    """Write each section's tables, figures and audio, results.json and report.html.

    The page may be shared, so it shows `public_command_line`, which names no directories.
    """
    owner = Owner(command)
    with stage_outputs(directory, _make_section_filter(sections), supersedes=owner) as staging:
        rendered = [_write_section(staging, owner, section, figure_format) for section in sections]
        with staging.add_file(JSON_NAME, owner).open("w") as file:
            file.writelines(iter_json_chunks(sections, command_line))
        staging.add_file(PAGE_NAME, owner).write_text(page(rendered, public_command_line))


def _make_section_filter(sections: Sequence[Section]) -> InputFilter:
    """Match the input files, and any WAV file that contains exactly the input samples."""
    is_listed = make_input_filter(path for section in sections for path in section.input_paths)
    hashes = {section.input_hash for section in sections if section.input_hash}

    def contains_input(path: Path) -> bool:
        try:
            return hash_samples(read_channels(path).channels) in hashes
        except InputError:
            return False

    return lambda path: (
        is_listed(path) or bool(hashes and path.suffix == ".wav" and contains_input(path))
    )


def _write_section(
    staging: StagingArea, owner: Owner, section: Section, figure_format: str
) -> Shown:
    rendered, formats = Shown(section), ["png", figure_format]
    means = (Sheet(name, section.facts.get(name, ())) for name in ("summary", "contrasts"))
    for attachment in chain([Sheet(section.name, section.results)], means, section.attachments()):
        match attachment:
            case Sheet(name, rows):
                if rows:
                    rendered.csv_files.append(staging.add_file(f"{name}.csv", owner))
                    _write_csv(rendered.csv_files[-1], rows)
            case Picture(name, caption, figure):
                paths = [staging.add_file(f"{name}.{suffix}", owner) for suffix in formats]
                for path, content in zip(paths, render(figure, formats), strict=True):
                    path.write_bytes(content)
                rendered.pictures.append((caption, paths[0], paths[1]))
            case File(name, content, file_owner):
                staging.add_file(name, file_owner or owner).write_bytes(content)
            case _:
                rendered.players.append(attachment)
    return rendered


def iter_json_chunks(sections: Sequence[Section], command: str | None) -> Iterator[str]:
    """Yield one strict JSON object in chunks, since a corpus may have very many rows."""
    single = len(sections) == 1
    separator = "\n"
    yield '{"results": ['
    for section in sections:
        for row in section.results:
            labelled = row if single else {"experiment": section.name, **row}
            yield separator + json.dumps(labelled, allow_nan=False)
            separator = ",\n"
    facts = sections[0].facts if single else {"experiments": {s.name: s.facts for s in sections}}
    rest = facts | {"command": command, "version": __version__}
    yield "\n],\n" + json.dumps(rest, allow_nan=False).removeprefix("{") + "\n"


def _write_csv(path: Path, rows: Iterable[Row]) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, columns))
        writer.writerows([_escape_formula(row.get(key)) for key in columns] for row in rows)


def _escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
