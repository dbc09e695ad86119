"""Finding the recordings below a directory, each counted once."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import soundfile

from speechnlp.audio.decoding import AUDIO_SUFFIXES, open_soundfile
from speechnlp.restoration.output import REPAIRED_SUFFIX
from speechnlp.storage.manifest import Entry, open_manifest
from speechnlp.util.checks import InputError
from speechnlp.util.files import PathLike

_OUTPUT_ENDINGS = (".prediction.wav", ".residual.wav", ".iterated.wav", ".decoded.wav")


@dataclass
class Listing:
    """Recordings by their names below `root`, and the skipped files with their reasons."""

    root: Path
    names: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(
        default_factory=dict
    )  # unreadable directories; later, files too
    description: str = ""  # the directory as the user named it

    def add(self, paths: Iterable[Path]) -> None:
        """Take each file once, under its own name rather than a link's."""
        known: dict[tuple[int, int], str] = {}
        for path in sorted(paths, key=lambda path: (path.resolve() != path, path)):
            name = first = path.relative_to(self.root).as_posix()
            if path.exists() and (status := path.stat()).st_ino:
                first = known.setdefault((status.st_dev, status.st_ino), name)
            if first == name:
                self.names.append(name)
            else:
                self.skipped[name] = f"is the same file as {first}"
        self.names = sorted(set(self.names))


def find_audio(folder: Path) -> Listing:
    """List the recordings below a directory. Links are followed, and hidden files skipped."""
    if not folder.is_dir():
        raise InputError(f"{folder}: {'is not a folder' if folder.exists() else 'no such folder'}")
    listing, paths, visited = Listing(folder.resolve()), [], set()

    def name(path: Path) -> str:
        return path.relative_to(listing.root).as_posix()

    def record_failure(error: OSError) -> None:
        listing.failures[name(Path(error.filename))] = str(error.strerror)

    for parent, subfolders, files in os.walk(
        listing.root, onerror=record_failure, followlinks=True
    ):
        here = Path(parent)
        if here.resolve() in visited:
            subfolders.clear()
            continue
        visited.add(here.resolve())
        visible = (entry for entry in subfolders if not entry.startswith("."))
        subfolders[:] = sorted(visible, key=lambda entry: ((here / entry).is_symlink(), entry))
        audio = [here / file for file in files if file[0] != "." and _is_audio(here / file)]
        generated = _find_generated_audio(here, audio) if audio else set()
        for path in audio:
            if path in generated:
                listing.skipped[name(path)] = "was written by speechnlp"
            else:
                paths.append(path)
    if originals := [path for path in paths if not path.name.endswith(REPAIRED_SUFFIX)]:
        copies = (name(path) for path in paths if path.name.endswith(REPAIRED_SUFFIX))
        listing.skipped |= dict.fromkeys(copies, "is a repaired copy")
    listing.add(originals or paths)
    if not listing.names:
        raise InputError(
            f"{folder}: holds no audio files" + " but speechnlp's own" * bool(listing.skipped)
        )
    return listing


def list_recordings(directory_or_files: PathLike | Iterable[PathLike]) -> Listing:
    """List the recordings below a directory, or the files of an iterable."""
    if isinstance(directory_or_files, str | os.PathLike):
        return replace(find_audio(Path(directory_or_files)), description=str(directory_or_files))
    listing = _list_files(directory_or_files)
    return replace(listing, description=listing.root.name)


def _list_files(files: Iterable[PathLike]) -> Listing:
    """List the given files below their common directory."""
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100 (a link keeps its name)
    if not paths:
        raise InputError("the list of files is empty")
    listing = Listing(Path(os.path.commonpath([path.parent for path in paths])))
    listing.add(paths)
    return listing


def _find_generated_audio(directory: Path, paths: list[Path]) -> set[Path]:
    """Return those of `paths` that belong to a report. Repaired recordings do not."""
    entries: dict[Path, Entry | None] = dict.fromkeys(paths)
    with suppress(InputError), open_manifest(directory) as manifest:  # it may be unreadable
        entries = {path: manifest.get_entry(path.name) for path in paths}
    is_report = (directory / "results.json").exists()  # a copy may lack the hidden manifest
    return {
        path
        for path, entry in entries.items()
        if (is_report and path.name.endswith(_OUTPUT_ENDINGS))
        or (entry and not entry.owner.source and entry.matches_file(path))
    }


def _is_audio(path: Path) -> bool:
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return not path.is_fifo()
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file, open_soundfile(file):
            return True
    except OSError, soundfile.LibsndfileError:  # a transcript or a licence
        return False
