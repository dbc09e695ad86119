"""What a result says of its corpus, whatever was measured: files, speakers, groups and faults."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from speechnlp.corpus.run import CorpusRun
from speechnlp.corpus.statistics import MAX_GROUPS, Columns, contrasts
from speechnlp.evaluation.result_rows import Row
from speechnlp.report.result import Result
from speechnlp.report.sentences import counted, duration, listing, listing_first, narrow_band
from speechnlp.report.table_format import Table

MAX_ROWS = 2000  # of files, on the page
MAX_LISTED_FILES = 30  # in the notes, for failures and for notices
NO_LABEL = "(no label)"
_READING = "rate", "native_rate", "seconds", "bandwidth_hz", "notice"


def over_corpus(
    result: Result, run: CorpusRun, lead: Row, rows: Iterable[Row], columns: Columns
) -> Result:
    """Add to a result its corpus, the files that were left out, and any contrasts of groups.

    `lead` is the answer's mean. `rows` and `columns` are those that its summary was made from.
    """
    unlabelled, cut = limit_page_rows({"file": name} for name in run.labelling.unlabelled)
    read = {row["file"]: {key: row[key] for key in _READING} for row in run}
    notices = {name: row["notice"] for name, row in read.items() if row["notice"]}
    details, facts = tabulate_problems(run, "scored", notices)
    details = [
        *result.details,
        *details,
        Table(unlabelled, caption=f"Files that got no label{cut}"),
    ]
    facts |= {"speakers_from": run.labelling.speakers_from, "unlabelled": run.labelling.unlabelled}
    facts["contrasts"] = (
        contrasts(rows, columns, run.by) if run.by and "speaker" not in run.by else []
    )
    resumed = f"; {run.n_resumed} were scored earlier" * bool(run.n_resumed)
    total = duration(sum(row["seconds"] for row in read.values()))
    speech = (
        f"The folder “{run.listing.root.name}” gave {counted(len(read), 'file')}, {total} in all"
    )
    means = "Each file counts once in a mean."
    if lead["n_speakers"]:
        means = "Each speaker counts once in a mean, and intervals are Student's t over speakers."
    labels = [f"The labels come from {run.labelling.table}."] if run.labelling.table else []
    return replace(
        result,
        notes=[
            *_describe_exclusions(run, read, lead),
            *format_by_file(notices, "notices"),
            *result.notes,
        ],
        details=[table for table in details if table.rows],
        facts={"folder": run.listing.description} | result.facts | facts,
        source=f"{speech}{resumed}. {result.source} {_describe_speakers(run)}",
        method=[*labels, _describe_rates(read.values()), *result.method, means],
    )


def tabulate_problems(
    run: CorpusRun, participle: str, notices: Mapping[str, str]
) -> tuple[list[Table], dict[str, Any]]:
    """Return tables and JSON keys for the files that failed, were skipped, or have a notice.

    `participle` names the work, such as "scored". `notices` maps file names to their notices.
    """
    failed, skipped = (
        [{"file": name, "reason": reason} for name, reason in pairs]
        for pairs in (sorted(run.listing.failures.items()), run.listing.skipped.items())
    )
    noticed = [{"file": name, "notice": notice} for name, notice in notices.items()]
    page_rows, limit_note = limit_page_rows(noticed)
    tables = [
        Table(failed, caption=f"Files that could not be {participle}"),
        Table(page_rows, caption=f"Files with a notice{limit_note}"),
        Table(skipped, caption="Files that were skipped"),
    ]
    facts = {"failures": failed, "notices": noticed, "skipped": skipped}
    return tables, facts | {"n_resumed": run.n_resumed}


def format_failures(run: CorpusRun, participle: str) -> list[str]:
    """Return the number of failed files, and a line with the reason for each."""
    failures = {name: f"{reason}." for name, reason in sorted(run.listing.failures.items())}
    heading = f"{counted(len(failures), 'file')} could not be {participle}."
    return [heading, *format_by_file(failures, "failures")] if failures else []


def format_by_file(messages: Mapping[str, str], json_key: str) -> list[str]:
    """Return a line for each file's message. `json_key` names the full list, if it is cut."""
    lines = [f"{name}: {message}" for name, message in islice(messages.items(), MAX_LISTED_FILES)]
    if omitted := len(messages) - len(lines):
        lines.append(f"The key {json_key} of results.json lists {counted(omitted, 'more file')}.")
    return lines


def drop_training_rows(means: Sequence[Row]) -> list[Row]:
    """Drop a saved model's means over its training files, unless it has no others."""
    unseen = {row["predictor"] for row in means if row["mode"] != "in-sample"}
    return [row for row in means if row["mode"] != "in-sample" or row["predictor"] not in unseen]


def limit_page_rows(rows: Iterable[Row]) -> tuple[list[Row], str]:
    """Return as many rows as a page can take, and the words that say so if there are more."""
    page_rows = list(islice(rows, MAX_ROWS + 1))
    return page_rows[:MAX_ROWS], f" (only the first {MAX_ROWS} rows)" * (len(page_rows) > MAX_ROWS)


def with_group_names(row: Row, by: Sequence[str]) -> Row:
    """Give a name to the group of files that lack a label."""
    return {**row} | {label: row[label] or NO_LABEL for label in by if label in row}


def group_name(row: Row, by: Sequence[str]) -> str:
    """Return what a sentence calls a row's group of files."""
    return ", ".join(f"{label} {row[label]}" for label in by)


def compared(
    run: CorpusRun, columns: Columns, groups: Sequence[Row], key: str, where: str
) -> tuple[list[str], str]:
    """Compare one predictor's means of `key` in the groups. For two, say whether they differ."""
    by, name = run.by, f"{groups[0]['predictor']} {where}".strip()
    labelled = [row for row in groups if by and all(row[label] for label in by)]
    if len(labelled) < 2:
        rate = f"{groups[0]['rate'] / 1000:g} kHz"
        return [f"At {rate}, there are no two groups of {listing(by)} to compare."] * bool(by), ""
    low, *_, high = sorted(labelled, key=lambda row: row[f"{key}_db"])
    high_name, low_name = group_name(high, by), group_name(low, by)
    top, bottom = (
        format(row[f"{key}_db"], "+z.1f" if key == "margin" else ".1f") for row in (high, low)
    )
    if len(labelled) > 2:
        span = f"from {bottom} dB for {low_name} to {top} dB for {high_name}"
        return [f"Over the {len(labelled)} groups, the {key} of {name} runs {span}."], ""
    messages = f"The {key} of {name} is {top} dB for {high_name}, and {bottom} dB for {low_name}"
    gains = f"; the gains are {high['gain_db']:.1f} and {low['gain_db']:.1f} dB" * (key == "margin")
    # The same contrast as in the JSON object, but with the higher group first.
    rows = (row for row in run if all(row.get(k) == high.get(k) for k in (*columns.keys, "rate")))
    (found,) = contrasts(rows, columns._replace(spread=[f"{key}_db"]), by)
    if found["low"] is None:
        caveat = "Only groups of three or more speakers each, with none in both, can be told apart."
    else:
        ends = sorted(
            found[end] * (-1 if found["difference"] < 0 else 1) for end in ("low", "high")
        )
        caveat = (
            f"The {key}s {'differ' if ends[0] > 0 else 'do not clearly differ'}: the 95 % interval"
            f" of their difference is {ends[0]:+z.1f} to {ends[1]:+z.1f} dB."
        )
    return [f"{messages}{gains}."], caveat


def trust(mean: Row, key: str, where: str) -> str:
    """Give the interval of a mean, or say why it has none."""
    files = counted(mean["n_files"], "file")
    low, high = mean[f"{key}_low_db"], mean[f"{key}_high_db"]
    if mean["n_speakers"] is None:
        return f"This rests on {files}, and has no interval because not all speakers are known."
    speakers = counted(mean["n_speakers"], "speaker")
    if low is None:
        return f"This rests on {files} by {speakers}, who are too few for an interval."
    what, ends = key, f"{low:z.1f} to {high:z.1f}"
    if key == "margin" and high < 0:
        what, ends = "loss", f"{-high:.1f} to {-low:.1f}"
    elif key == "margin" and low < 0:
        ends = f"{low:+.1f} to {high:+.1f}"
    subject = f"{what} of {mean['predictor']} {where}".strip()
    return f"Over {speakers}, the 95 % interval of the {subject} is {ends} dB."


def dominating(mean: Row) -> list[str]:
    """Name the file that moves a mean margin the most, and the same for the mean gain."""
    messages = {}
    for kind in ("gain", "margin"):
        if name := mean[f"{kind}_dominated_by"]:
            messages[name] = (
                f"One file, {name}, lies far from the others: without it, the mean {kind} of"
                f" {mean['predictor']} is {mean[f'{kind}_without_it_db']:.1f} dB in place of"
                f" {mean[f'{kind}_db']:.1f}."
            )
    return list(messages.values())


def _describe_speakers(run: CorpusRun) -> str:
    name, labels = max(
        ((name, run.labelling.labels[name]) for name in run.scored),
        key=lambda row: bool(row[1]["speaker"]),
    )
    if not (source := run.labelling.speakers_from) or not labels["speaker"]:
        return "The speakers are not known."
    return f"The speakers come from {source}: {name} is by {labels['speaker']}, for example."


def _describe_rates(read: Iterable[Row]) -> str:
    counts = Counter((row["rate"], row["native_rate"]) for row in read)
    parts = [
        f"{rate} Hz for {counted(count, 'file')}"
        + f" (resampled from {native} Hz)" * (rate != native)
        for (rate, native), count in counts.most_common()
    ]
    return f"The rate is {listing(parts)}."


def _describe_exclusions(run: CorpusRun, read: dict[str, dict], lead: Row) -> list[str]:
    """Say which files are not in the answer, lack a label or are band-limited."""
    messages = []
    if others := len(read) - lead["n_files"]:
        messages.append(
            f"The answer is about {lead['n_files']} of the files, at {lead['rate'] / 1000:g} kHz."
            f" The tables also give {counted(others, 'file')} of another rate or mode."
        )
    messages += format_failures(run, "scored")
    if not run.labelling.speakers_from:
        messages.append(
            "No known corpus's layout fits every file; --speaker or --labels names speakers."
        )
    if missed := run.labelling.unlabelled:
        messages.append(f"No label was found for {listing_first(missed, 3)}.")

    groups = {tuple(run.labelling.labels[name][label] for label in run.by) for name in read}
    if sum(map(all, groups)) > MAX_GROUPS and "speaker" not in run.by:
        messages.append(f"There are over {MAX_GROUPS} groups, too many to list their contrasts.")

    if narrow := [name for name, row in read.items() if row["bandwidth_hz"]]:
        row, among = read[narrow[0]], f" (one of {len(narrow)} such files)" if narrow[1:] else ""
        messages.append(narrow_band(row["bandwidth_hz"], row["rate"], narrow[0] + among))
    return messages
