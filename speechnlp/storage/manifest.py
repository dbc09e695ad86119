"""The manifest of an output directory: the owner and SHA-256 of each file that speechnlp wrote.

It is an SQLite database, whose transaction also locks the directory against other writers.
"""

import getpass
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from speechnlp.util.checks import InputError
from speechnlp.util.files import hash_file

MANIFEST_NAME = ".speechnlp-manifest.sqlite"
_JSON_MANIFEST_PATTERN = ".speechnlp-*.json"  # release 0.3.0: {name: SHA-256} per command
_LOCK_TIMEOUT_SECONDS = 300


class Owner(NamedTuple):
    """The producer of a file. Only an equal owner may replace the file."""

    command: str
    source: str = ""  # hash of the input, for a file that a run on other input must not replace


class Entry(NamedTuple):
    """The manifest record of one file."""

    owner: Owner
    digest: str  # SHA-256 of the content

    def matches_file(self, path: Path) -> bool:
        """Return whether `path` is a regular file that is unchanged since it was written."""
        return path.is_file() and not path.is_symlink() and hash_file(path) == self.digest


@dataclass(frozen=True)
class Manifest:
    """An open transaction. It is rolled back unless `commit` is called."""

    directory: Path
    database: sqlite3.Connection

    def get_entry(self, name: str) -> Entry | None:
        """Return the entry of a file name, if there is one."""
        query = "SELECT command, source, digest FROM files WHERE name = ?"
        row = self.database.execute(query, (os.fsencode(name),)).fetchone()
        return Entry(Owner(*row[:2]), row[2]) if row else None

    def list_entries(self, owner: Owner) -> dict[str, Entry]:
        """Return the entries of one owner by file name."""
        query = "SELECT name, digest FROM files WHERE command = ? AND source = ?"
        rows = self.database.execute(query, owner)
        return {os.fsdecode(name): Entry(owner, digest) for name, digest in rows}

    def set_entry(self, name: str, entry: Entry) -> None:
        """Add or replace an entry."""
        values = os.fsencode(name), *entry.owner, entry.digest
        self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", values)

    def delete_entry(self, name: str) -> None:
        """Remove an entry."""
        self.database.execute("DELETE FROM files WHERE name = ?", (os.fsencode(name),))

    def commit(self) -> None:
        """Store the changes, and release the lock."""
        self.database.execute("COMMIT")


def get_manifest_path(directory: Path) -> Path:
    """Return the manifest's path, with a per-user suffix if the default one is not writable."""
    path = directory / MANIFEST_NAME
    if path.exists() and not os.access(path, os.W_OK) and os.access(directory, os.W_OK):
        return path.with_stem(f"{path.stem}-{getpass.getuser()}")
    return path


@contextmanager
def open_manifest(directory: Path, *, create: bool = False) -> Iterator[Manifest]:
    """Yield the manifest under a write lock. A missing file is created only with `create`."""
    path = get_manifest_path(directory)
    location = path if create or path.exists() else ":memory:"
    try:
        database = sqlite3.connect(location, timeout=_LOCK_TIMEOUT_SECONDS, autocommit=True)
        with closing(database):
            is_lockable = create or os.access(path, os.W_OK)
            database.execute("BEGIN IMMEDIATE" if is_lockable else "BEGIN")
            manifest = Manifest(directory, database)
            if not database.execute("SELECT name FROM sqlite_schema").fetchone():
                database.execute("CREATE TABLE files (name PRIMARY KEY, command, source, digest)")
                _migrate_json_manifests(manifest)
            yield manifest
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: {error}; if it is corrupt, delete it and the earlier results"
        ) from None


def _migrate_json_manifests(manifest: Manifest) -> None:
    """Import the entries of the JSON manifests of release 0.3.0, and skip invalid files."""
    for path in manifest.directory.glob(_JSON_MANIFEST_PATTERN):
        owner = Owner(path.stem.removeprefix(".speechnlp-"))
        with suppress(OSError, ValueError, TypeError):
            for name, digest in dict(json.loads(path.read_bytes())).items():
                if Path(name).name == name:
                    manifest.set_entry(name, Entry(owner, digest))
