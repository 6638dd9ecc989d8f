"""Detect that a file has changed, and write a file atomically.

A file's *stamp* is its size, modification time and status-change time (`st_ctime`) as one string.
While the stamp stays the same, the content is taken to be unchanged and is not read again.
"""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from graindex.core.errors import GraindexError

AnyPath: TypeAlias = str | os.PathLike[str]


def stamp_of(file: AnyPath) -> str:
    """The stamp of the file at a path, or "" if it is missing or out of reach."""
    try:
        return stamp_from(Path(file).stat())
    except OSError:
        return ""


def stamp_from(status: os.stat_result) -> str:
    """The stamp of a file, from its `stat` result.

    `st_ctime` reveals changes that keep the size and modification time, such as two files from one
    archive swapping names, or a corrected permission.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def content_hash(path: AnyPath) -> bytes:
    """The first 128 bits of the file's SHA-256."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


@contextmanager
def replacing(path: Path, *, locked: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` if the block ends without an error.

    Args:
        locked: The caller is the only writer. The temporary file then has a fixed name, so that it
            overwrites one left by a killed process. Otherwise its name is random.
    """
    unfinished = path.with_name(f".graindex-{path.name if locked else secrets.token_hex(8)}.part")
    try:
        with unfinished.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        unfinished.replace(path)
    finally:
        with suppress(OSError):
            unfinished.unlink()


def save_bytes(path: AnyPath, content: bytes) -> None:
    """Write a file atomically. Raises `GraindexError` if it cannot be written."""
    try:
        with replacing(Path(path)) as stream:
            stream.write(content)
    except OSError as error:
        raise GraindexError(f"{path}: {error.strerror}") from error
