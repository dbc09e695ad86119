"""`speechnlp repair FOLDER`: a repaired copy of each recording, under the same path."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from speechnlp.audio.metadata import read_metadata
from speechnlp.audio.reading import read_channels
from speechnlp.corpus import notes
from speechnlp.corpus.discovery import list_recordings
from speechnlp.corpus.journal import Rows
from speechnlp.corpus.run import CorpusRun, run_corpus
from speechnlp.evaluation.labelled_predictor import LabelledPredictor, freeze_fitted
from speechnlp.evaluation.result_rows import Row
from speechnlp.experiments import repair_report as report
from speechnlp.experiments.repair import get_settings, repair_channels
from speechnlp.predictors.protocol import PredictorLike
from speechnlp.report.result import Result
from speechnlp.report.section import Attachment
from speechnlp.report.sentences import counted, duration
from speechnlp.report.table_format import Table
from speechnlp.restoration.output import REPAIRED_SUFFIX, encode_repaired_wav, get_repair_owner
from speechnlp.restoration.validation import check_channels
from speechnlp.storage.output_directory import check_no_conflicts, make_input_filter, write_output

_FILE_COLUMNS = "file", *report.OUTCOMES, "changed_share", "output_gain_db"


def repair_directory(
    directory: Path,
    output_directory: Path,
    *,
    predictor: PredictorLike,
    refine: bool,
    keep_level: bool,
    **workers: Any,
) -> Result:
    """Repair the recordings that have no up-to-date copy, and report on them all."""
    (candidate,), listing = freeze_fitted([predictor]), list_recordings(directory)
    stems = Counter(_remove_suffix(name).casefold() for name in listing.names)
    shared = dict.fromkeys(stem for stem, n in stems.items() if n > 1)  # a set pickles in any order
    get_path = partial(_get_output_path, output_directory.resolve(), shared)
    run = run_corpus(
        partial(_repair_file, get_path, candidate, refine, keep_level),
        listing,
        predictors=[candidate.predictor],
        columns=(),
        reading=None,
        writes=get_path,
        resume_in=output_directory,
        **workers,
    )
    files = [_drop_speaker(row) for row in run if "kind" not in row]
    for row in files:
        row["repaired_file"] = (
            get_path(row["file"]).relative_to(output_directory.resolve()).as_posix()
        )
    findings, worst = _Findings(run), max(files, key=lambda row: row["changed_share"])
    kinds = report.count_by_kind(findings, searched=True)
    damaged_count = sum(bool(row["n_repairs"] or row["n_left"]) for row in files)
    settings = get_settings(candidate, refine, searched=True)

    def iter_attachments() -> Iterator[Attachment]:
        before, rate, _ = read_channels(listing.root / worst["file"])
        rows = [row for row in findings if row["file"] == worst["file"]]
        after = read_channels(get_path(worst["file"])).channels / 10 ** (
            worst["output_gain_db"] / 20
        )
        yield from report.iter_attachments(before, after, rate, rows, worst["file"])

    def make_file_tables() -> list[Table]:
        page_rows, limit_note = notes.limit_page_rows(files)
        return [Table(page_rows, _FILE_COLUMNS, f"Each file{limit_note}")]

    notices = {row["file"]: row["notice"] for row in files if row["notice"]}
    details, facts = notes.tabulate_problems(run, "repaired", notices)
    outputs = {row["repaired_file"]: " ".join(report.describe_output(row)) for row in files}
    resumed = (
        f"; {counted(run.n_resumed, 'file')} came from an earlier run" if run.n_resumed else ""
    )
    total = duration(sum(row["seconds"] for row in files))
    answer = [
        f"Damage was found in {damaged_count} of the {counted(len(files), 'file')} that were read."
    ]
    return Result(
        "repair",
        report.TITLE,
        report.INTRO,
        answer + (report.describe_findings(kinds) if any(findings) else []),
        [Table(kinds, caption="The damage in all files.")],
        findings,
        iter_attachments,
        [table for table in details if table.rows],
        make_file_tables,
        facts={"folder": listing.description, "summary": files, "settings": settings} | facts,
        notes=[
            *notes.format_failures(run, "repaired"),
            *notes.format_by_file(notices, "notices"),
            *report.locate_unrepaired(findings),
            *notes.format_by_file(
                {name: text for name, text in outputs.items() if text}, "summary"
            ),
            report.SCOPE,
        ],
        source=f"The directory “{listing.root.name}” has {total} of audio{resumed}.",
        method=report.describe_method(settings),
    )


def _remove_suffix(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(""))


def _get_output_path(output_directory: Path, shared_stems: Collection[str], name: str) -> Path:
    """Recordings that differ only in their suffix keep it."""
    return output_directory / (
        (name if _remove_suffix(name).casefold() in shared_stems else _remove_suffix(name))
        + REPAIRED_SUFFIX
    )


def _repair_file(
    get_path: Callable[[str], Path],
    candidate: LabelledPredictor,
    refine: bool,
    keep_level: bool,
    root: Path,
    name: str,
) -> Rows:
    """Return a row on the whole file, and then one for each finding."""
    audio = read_channels(root / name)
    channels, rate = check_channels(audio.channels, audio.rate)
    path, owner = get_path(name), get_repair_owner(channels, rate)
    is_input = make_input_filter([root / name])
    check_no_conflicts(path.parent, {path.name: owner}, is_input)
    repaired, rows = repair_channels(channels, rate, candidate, refine)
    file = encode_repaired_wav(repaired, channels, rate, keep_level, read_metadata(root / name))
    write_output(path, file.content, owner, is_input)
    changed_count = sum(row["n_samples"] for row in rows if row["restored"])
    outcomes = Counter(map(report.get_outcome, rows))
    summary = {
        "rate": rate,
        "n_channels": channels.shape[1],
        "seconds": len(channels) / rate,
        **{outcome: outcomes[outcome] for outcome in report.OUTCOMES},
        "changed_share": changed_count / channels.size,
        **file.summarise(),
        "notice": audio.notice or None,
    }
    return [summary, *rows]


def _drop_speaker(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key != "speaker"}


@dataclass
class _Findings:
    """The findings of a run, which are read from its journal each time."""

    run: CorpusRun

    def __iter__(self) -> Iterator[Row]:
        return (_drop_speaker(row) for row in self.run if "kind" in row)
