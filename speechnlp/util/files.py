"""Atomic writing and hashing of single files."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from speechnlp.util.checks import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary binary file that atomically replaces `path` if the block succeeds.

    An `OSError`, including one from the block, is raised as an `InputError` that names `path`.
    """
    target_path = Path(path)
    temporary_path = target_path.parent / f".{secrets.token_hex(8)}.part"
    try:
        file = temporary_path.open("x+b")
        try:
            with file:
                yield file
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{target_path}: cannot be written: {error.strerror or error}") from error


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def select_paths(*values: object) -> list[Path]:
    """Return the path-like `values` as absolute paths, and skip the others."""
    return [Path(value).absolute() for value in values if isinstance(value, str | os.PathLike)]
