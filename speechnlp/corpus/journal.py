"""The finished files of a corpus run, kept on disk so that a killed run can resume."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechnlp.util.checks import InputError

Rows = list[dict[str, Any]]


def stamp(path: Path) -> str:
    """Return a text that changes whenever the file does, even if its date is put back."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@dataclass(frozen=True)
class Journal:
    """Rows by file, under one set of settings. Other settings' rows stay, and stay apart."""

    database: sqlite3.Connection
    settings: str

    def get(self, name: str) -> tuple[str | None, Rows]:
        """Return the stamp that the file had when it was scored, and its rows."""
        query = "SELECT stamp, rows FROM scored WHERE settings = ? AND name = ?"
        found = self.database.execute(query, (self.settings, os.fsencode(name))).fetchone()
        return (found[0], json.loads(found[1])) if found else (None, [])

    def put(self, name: str, file_stamp: str, rows: Rows) -> None:
        values = self.settings, os.fsencode(name), file_stamp, json.dumps(rows)
        self.database.execute("INSERT OR REPLACE INTO scored VALUES (?, ?, ?, ?)", values)

    def distrust_all_but(self, names: Collection[str]) -> None:
        """Have every other file scored again. Its rows stay, for results that still read them."""
        query = "UPDATE scored SET stamp = NULL WHERE settings = ? AND name = ?"
        listed = "SELECT name FROM scored WHERE settings = ?"
        with self.database:  # all or none, even if the process is killed
            self.database.execute("BEGIN")
            for (name,) in self.database.execute(listed, (self.settings,)).fetchall():
                if os.fsdecode(name) not in names:
                    self.database.execute(query, (self.settings, name))


@contextmanager
def open_journal(path: Path, settings: str) -> Iterator[Journal]:
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            # Each statement is still atomic if the process dies; only a power cut can harm it.
            database.execute("PRAGMA synchronous = OFF")
            database.execute(
                "CREATE TABLE IF NOT EXISTS scored "
                "(settings, name, stamp, rows, PRIMARY KEY (settings, name))"
            )
            yield Journal(database, settings)
    except sqlite3.Error as error:
        raise InputError(f"{path}: {error}; if it is damaged, delete it to start afresh") from None
