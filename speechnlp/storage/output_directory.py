"""Transactional writing of results, repaired recordings and models to an output directory.

A file is replaced or removed only if the manifest lists it under the same owner, its content is
unchanged, and it is not an input of the run. Either all files of a run are written, or none.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from speechnlp.storage.manifest import Entry, Manifest, Owner, get_manifest_path, open_manifest
from speechnlp.util.checks import InputError
from speechnlp.util.files import hash_file

InputFilter = Callable[[Path], bool]  # returns whether an existing file is an input of the run


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of `path`, or None if it is inaccessible."""
    try:
        status = path.stat()
    except OSError, ValueError:  # the code that reads the file reports the error
        return None
    return status.st_dev, status.st_ino


def make_input_filter(paths: Iterable[Path]) -> InputFilter:
    """Return a filter that matches `paths` under any name, including links."""
    identities = {_get_file_identity(path) for path in paths} - {None}
    return lambda path: _get_file_identity(path) in identities


NO_INPUTS = make_input_filter(())


@dataclass
class StagingArea:
    """A temporary directory that collects the files of one run."""

    directory: Path
    owners: dict[str, Owner] = field(default_factory=dict)  # by file name

    def add_file(self, name: str, owner: Owner) -> Path:
        """Register a file, and return the path to write it to."""
        if Path(name).name != name:
            raise InputError(f"a file name must not contain a directory; got {name!r}")
        self.owners[name] = owner
        return self.directory / name


def create_output_directory(directory: Path) -> None:
    """Create `directory` if it is missing, and raise `InputError` unless it is writable."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{directory}: cannot be used as the output directory: {cause}") from None


def check_no_conflicts(
    directory: Path, owners: Mapping[str, Owner], is_input: InputFilter = NO_INPUTS
) -> None:
    """Raise `InputError` if a file named in `owners` could not be replaced. Call it before a run.

    `stage_outputs` checks again under the lock, since the directory may change in between.
    """
    # The files are listed first: a concurrent writer creates the manifest before any file.
    if existing := {name: owners[name] for name in owners if os.path.lexists(directory / name)}:
        with open_manifest(directory) as manifest:
            _raise_on_conflict(manifest, existing, is_input)


@contextmanager
def stage_outputs(
    directory: Path, is_input: InputFilter = NO_INPUTS, *, supersedes: Owner | None = None
) -> Iterator[StagingArea]:
    """Yield a staging area, and move its files to `directory` when the block completes.

    The unchanged files of the owner `supersedes` that were not staged again are removed.
    """
    create_output_directory(directory)
    with TemporaryDirectory(dir=directory, prefix=".unfinished-") as temporary:
        staging, backups = StagingArea(Path(temporary, "new")), Path(temporary, "old")
        staging.directory.mkdir()
        backups.mkdir()
        try:
            yield staging
        except OSError as error:
            raise InputError(f"{directory}: cannot be written: {error.strerror}") from None
        entries = {
            name: Entry(owner, hash_file(staging.directory / name))
            for name, owner in staging.owners.items()
        }
        if not get_manifest_path(directory).exists():  # a rejected run must not create it
            check_no_conflicts(directory, _select_changed(directory, entries), is_input)
        with open_manifest(directory, create=True) as manifest, ExitStack() as rollback:
            for name in _update_manifest(manifest, entries, is_input, supersedes):
                _replace_file(directory / name, staging.directory / name, backups / name, rollback)
            manifest.commit()
            rollback.pop_all()


def write_output(
    path: Path, content: bytes, owner: Owner, is_input: InputFilter = NO_INPUTS
) -> None:
    """Write a single file by the rules of `stage_outputs`."""
    with stage_outputs(path.parent, is_input) as staging:
        staging.add_file(path.name, owner).write_bytes(content)


def _select_changed(directory: Path, entries: Mapping[str, Entry]) -> dict[str, Owner]:
    """Return the owners of the files whose content changes. The others keep their timestamps."""
    return {
        name: entry.owner
        for name, entry in entries.items()
        if not entry.matches_file(directory / name)
    }


def _update_manifest(
    manifest: Manifest,
    entries: Mapping[str, Entry],
    is_input: InputFilter,
    supersedes: Owner | None,
) -> list[str]:
    """Record `entries`, and return the names of the files to replace or remove."""
    changed = _select_changed(manifest.directory, entries)
    _raise_on_conflict(manifest, changed, is_input)
    outdated = []
    for name, entry in (manifest.list_entries(supersedes) if supersedes else {}).items():
        path = manifest.directory / name
        if name not in entries and entry.matches_file(path) and not is_input(path):
            outdated.append(name)
            manifest.delete_entry(name)
    for name in changed:
        manifest.set_entry(name, entries[name])
    return [*changed, *outdated]


def _raise_on_conflict(
    manifest: Manifest, owners: Mapping[str, Owner], is_input: InputFilter
) -> None:
    """Raise `InputError`, naming every conflict, if a file in `owners` must not be replaced."""
    causes = {name: _find_conflict(manifest, name, owners[name], is_input) for name in owners}
    if conflicts := sorted(filter(causes.get, causes)):
        first_name, *other_names = conflicts
        suffix = f" (other conflicts: {', '.join(other_names)})" if other_names else ""
        raise InputError(
            f"{manifest.directory / first_name}: {causes[first_name]}, and would be"
            f" overwritten{suffix}; move it, or choose another output path"
        )


def _find_conflict(manifest: Manifest, name: str, owner: Owner, is_input: InputFilter) -> str:
    """Return why `owner` must not replace a file, or "" if it may."""
    path, entry = manifest.directory / name, manifest.get_entry(name)
    if not os.path.lexists(path):
        return ""
    if path.is_file() and not path.is_symlink() and not path.stat().st_size:
        return ""  # an empty file, such as one from `tempfile.mkstemp`
    if is_input(path):
        return "is an input"
    if entry is None or entry.owner.command != owner.command:
        return f"was not written by speechnlp {owner.command}"
    if not entry.matches_file(path):
        return f"has been changed since speechnlp {owner.command} wrote it"
    return "" if entry.owner == owner else f"is the {owner.command} of another recording"


def _replace_file(target: Path, staged: Path, backup: Path, rollback: ExitStack) -> None:
    """Replace `target` with `staged`, or remove it if nothing is staged. `rollback` undoes it."""
    try:
        if existed := target.exists():
            shutil.copy2(target, backup)
        if staged.exists():
            staged.replace(target)
        else:
            target.unlink()
    except OSError as error:
        raise InputError(
            f"{target}: cannot be replaced ({error.strerror}); close any program that has it open."
            " The earlier results are unchanged"
        ) from None
    rollback.callback(lambda: backup.replace(target) if existed else target.unlink())
