"""`speechnlp check`: screen recordings for damage, without writing audio."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from speechnlp.audio.bandwidth import estimate_bandwidth
from speechnlp.audio.containers import UNREAD_TRACK
from speechnlp.audio.decoding import decode_file
from speechnlp.corpus import notes
from speechnlp.corpus.discovery import list_recordings
from speechnlp.corpus.journal import Rows
from speechnlp.corpus.run import CorpusRun, run_corpus
from speechnlp.evaluation.result_rows import Row
from speechnlp.experiments.repair_report import DETECTION_METHOD, SCOPE
from speechnlp.report.result import Result
from speechnlp.report.section import File
from speechnlp.report.sentences import counted, duration
from speechnlp.report.table_format import Table
from speechnlp.restoration.detection import detect_damage
from speechnlp.util.checks import InputError, replace_nonfinite

COLUMNS = "file", "channel", "kind", "start", "end", "confirmed", "detail"
DECODE_ERROR, SILENCE, BAND_LIMITED = "decode_error", "silence", "band_limited"
MAX_SILENT_RANGE = 2.0**-14  # ±1 step of 16-bit dither
_FILE_COLUMNS = "file", "n_confirmed", "n_suspected", "damaged_share", "kinds"


def check_recordings(path: Path, output_directory: Path, **workers: Any) -> Result:
    """Screen a file, or each recording below a directory. Unchanged files are not read again."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    listing = list_recordings(path if path.is_dir() else [path])
    run = run_corpus(
        _check_file,
        listing,
        predictors=[],
        columns=(),
        reading=None,
        resume_in=output_directory,
        **workers,
    )
    files = [_summarise_file(name, list(rows)) for name, rows in groupby(run, itemgetter("file"))]
    files.sort(key=itemgetter("damaged_share", "n_confirmed", "n_suspected"), reverse=True)
    page_rows, limit_note = notes.limit_page_rows(files)
    damaged_count = sum(row["n_confirmed"] > 0 for row in files)
    suspected_count = sum(row["n_suspected"] > 0 and not row["n_confirmed"] for row in files)
    answer = [f"Damage is confirmed in {damaged_count} of {counted(len(files), 'file')}."]
    if suspected_count:
        answer.append(
            f"Only unconfirmed findings, marked with ?, are in {counted(suspected_count, 'file')}."
        )
    findings = _Findings(run)
    details, facts = notes.tabulate_problems(run, "checked", {})
    del facts["notices"]  # they are findings here
    header = File("check.csv", ",".join(COLUMNS).encode() + b"\r\n")
    resumed = (
        f"; {counted(run.n_resumed, 'file')} came from an earlier run" if run.n_resumed else ""
    )
    return Result(
        "check",
        "Which recordings are damaged?",
        "Each recording is decoded, and screened with the detectors of speechnlp repair.",
        answer,
        [Table(page_rows, _FILE_COLUMNS, f"Each file, the worst first{limit_note}.")],
        findings,
        lambda: [] if any(findings) else [header],  # a program that reads the table should find one
        [table for table in details if table.rows],
        lambda: _make_finding_tables(findings, page_rows),
        facts={
            "folder": listing.description,
            "summary": files,
            "n_damaged": damaged_count,
            "settings": {},
        }
        | facts,
        notes=[*notes.format_failures(run, "checked"), SCOPE],
        source=f"The audio lasts {duration(sum(row['seconds'] for row in files))}{resumed}.",
        method=[DETECTION_METHOD],
        input_paths=[listing.root / name for name in listing.names],
    )


def _check_file(root: Path, name: str) -> Rows:
    """Return a row with the file's size, and then one for each finding."""

    def make_finding(kind: str, confirmed: bool, detail: str) -> dict[str, Any]:
        return {"kind": kind, "confirmed": confirmed, "detail": detail}

    try:
        channels, rate, notices = decode_file(root / name)
    except InputError as error:
        size = {"rate": None, "n_channels": None, "seconds": 0.0}
        return [size, make_finding(DECODE_ERROR, True, str(error))]
    rows: Rows = [{"rate": rate, "n_channels": channels.shape[1], "seconds": len(channels) / rate}]
    rows += [make_finding(kind, kind != UNREAD_TRACK, text) for kind, text in notices.items()]
    finite = replace_nonfinite(channels)
    ranges = np.ptp(finite, axis=0)
    if ranges.max() <= MAX_SILENT_RANGE and np.isfinite(channels).all():
        return [*rows, make_finding(SILENCE, True, "Every channel is silent or constant.")]
    if bandwidth := estimate_bandwidth(finite[:, ranges.argmax()], rate):
        detail = f"The bandwidth is {bandwidth:g} Hz, at a sample rate of {rate} Hz."
        rows.append(make_finding(BAND_LIMITED, False, detail))
    return rows + detect_damage(channels, rate)


def _summarise_file(name: str, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Count a file's findings. One that applies to the whole file counts as its whole duration."""
    size, *findings = rows
    confirmed = [row for row in findings if row["confirmed"]]
    fractions = (
        (row["end"] - row["start"]) / size["seconds"] / size["n_channels"]
        if "start" in row
        else 1.0
        for row in confirmed
    )
    kinds = {row["kind"] for row in confirmed}
    suspected = {f"{row['kind']}?" for row in findings if row["kind"] not in kinds}
    return (
        {"file": name}
        | {key: size[key] for key in ("rate", "n_channels", "seconds")}
        | {
            "n_confirmed": len(confirmed),
            "n_suspected": len(findings) - len(confirmed),
            "damaged_share": min(sum(fractions), 1.0),
            "kinds": ", ".join([*sorted(kinds), *sorted(suspected)]),
        }
    )


def _make_finding_tables(findings: Iterable[Row], files: list[Row]) -> list[Table]:
    """Return the findings in the order of `files`, as far as the page has room for them."""
    ranks, row_count = {}, 0
    for rank, row in enumerate(files):
        if row_count < notes.MAX_ROWS:
            ranks[row["file"]] = rank
        row_count += row["n_confirmed"] + row["n_suspected"]
    rows = sorted(
        (row for row in findings if row["file"] in ranks), key=lambda row: ranks[row["file"]]
    )
    limit_note = f" (only the first {notes.MAX_ROWS} rows)" if row_count > notes.MAX_ROWS else ""
    return [Table(rows[: notes.MAX_ROWS], caption=f"Each finding{limit_note}")] if rows else []


@dataclass
class _Findings:
    """The findings of a run, which are read from its journal each time."""

    run: CorpusRun

    def __iter__(self) -> Iterator[Row]:
        return ({key: row.get(key) for key in COLUMNS} for row in self.run if "kind" in row)
