"""Running a function on the files that a journal lacks, and reading all rows back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any
from weakref import finalize

from speechnlp.corpus import shipping
from speechnlp.corpus.discovery import Listing
from speechnlp.corpus.executor import Outcomes, outcomes
from speechnlp.corpus.job import FILE_COLUMNS, Job, Work
from speechnlp.corpus.journal import Journal, open_journal, stamp
from speechnlp.corpus.labels import Labelling, label_files
from speechnlp.evaluation.result_rows import group_by
from speechnlp.storage.output_directory import create_output_directory
from speechnlp.util.checks import InputError, check_choice, check_integer
from speechnlp.util.files import PathLike
from speechnlp.util.progress import track_progress
from speechnlp.util.threads import count_cores

JOURNAL = "corpus.journal.sqlite"


@dataclass(eq=False)
class CorpusRun:
    """Iterating reads the rows from the journal, so that memory does not grow with the corpus."""

    listing: Listing
    labelling: Labelling
    by: list[str]  # the labels to split a summary by
    journal_path: Path
    identity: str
    n_resumed: int = 0

    @property
    def scored(self) -> list[str]:
        return [name for name in self.listing.names if name not in self.listing.failures]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with open_journal(self.journal_path, self.identity) as journal:
            for name in self.scored:
                labels = {"file": name} | self.labelling.labels[name]
                yield from (labels | row for row in journal.get(name)[1])


def run_corpus(
    work: Work,
    listing: Listing,
    *,
    predictors: Sequence[Any],
    columns: Collection[str],
    reading: Mapping[str, Any] | None,
    reads: Callable[[Path], Path | None] | None = None,
    writes: Callable[[str], Path] | None = None,
    labels: PathLike | None = None,
    speaker: str | None = None,
    by: str | Iterable[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    resume_in: PathLike | None = None,
) -> CorpusRun:
    """Run `work` on each file that has no rows yet, or that has changed.

    `Job` explains `predictors` and `reading`, and `sn.score_corpus` the options. No label gets
    the name of one of the work's `columns`. If the work `reads` another file beside each
    recording, or `writes` one for each name, it runs again where that has changed too.
    """
    table, reserved = None if labels is None else Path(labels), {*FILE_COLUMNS, *columns}
    labelling = label_files(listing.root, listing.names, table, speaker, reserved)
    requested = (name.strip().lower() for name in ([by] if isinstance(by, str) else by))
    split = [f"label_{name}" if name in reserved else name for name in requested]
    for name in split:
        check_choice("label to split by", name, labelling.labels[listing.names[0]])
    count = count_cores() if jobs is None else check_integer("jobs", jobs)

    job = Job(listing.root, work, predictors, reading)
    folder = Path(resume_in or mkdtemp(prefix="speechnlp-"))
    run = CorpusRun(listing, labelling, split, folder / JOURNAL, shipping.identity(job))
    if not resume_in:
        finalize(run, rmtree, folder, ignore_errors=True)
    create_output_directory(folder)
    _fill(run, job, reads, writes, lambda names: outcomes(job, names, count, scheduler))
    if not run.scored:
        # The reason that most files share is the one to mend.
        first = max(group_by(listing.names, listing.failures.get).values(), key=len)[0]
        raise InputError(
            f"no file could be {'used' if writes else 'scored'}; {job.root / first}:"
            f" {listing.failures[first]}"
        )
    return run


def _fill(
    run: CorpusRun,
    job: Job,
    reads: Callable[[Path], Path | None] | None,
    writes: Callable[[str], Path] | None,
    score: Callable[[list[str]], Outcomes],
) -> None:
    def inputs(recording: Path) -> Iterator[Path]:
        return filter(None, [recording, reads(recording) if reads else None])

    def get_signature(name: str) -> str:
        """The input as it was before the work, and the output as it is now."""
        return stamps[name] + (f" {stamp(writes(name))}" if writes else "")

    with open_journal(run.journal_path, run.identity) as journal:
        stamps = {name: " ".join(map(stamp, inputs(job.root / name))) for name in run.listing.names}
        finished = {name for name in stamps if journal.get(name)[0] == get_signature(name)}
        if shipping.has_own_code(job):
            with closing(score(_select_validation_files(journal, finished))) as again:
                if any(outcome != journal.get(name)[1] for name, outcome in again):
                    finished = set()
            journal.distrust_all_but(finished)  # no witness speaks for the files of other runs
        run.n_resumed, pending = len(finished), [name for name in stamps if name not in finished]
        with closing(score(pending)) as results:
            for name, outcome in track_progress(results, "files", len(pending)):
                if isinstance(outcome, str):
                    run.listing.failures[name] = outcome
                else:
                    journal.put(name, get_signature(name), outcome)


def _select_validation_files(journal: Journal, finished: Collection[str]) -> list[str]:
    """Return the first and the last finished file of each rate, which are scored again.

    A user's predictor may depend on anything, such as a file of weights. Only its rows can show
    that it is still the same.
    """
    by_rate = group_by(sorted(finished), lambda name: journal.get(name)[1][0]["rate"])
    return sorted({names[end] for names in by_rate.values() for end in (0, -1)})
