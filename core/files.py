"""Detect that a file has changed or may be written, and write a file atomically.

A file's *stamp* is its size, modification time and status-change time (`st_ctime`) as one string.
While the stamp stays the same, the content is taken to be unchanged and is not read again.
"""

import errno
import hashlib
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from graindex.core.errors import GraindexError

AnyPath: TypeAlias = str | os.PathLike[str]

REPLACE_WAIT_SECONDS = 3.0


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


def may_write(path: Path) -> bool:
    """Whether this user may change an existing file, or create files in a folder.

    It is found by trying, since on Windows `os.access` ignores access control lists and calls every
    folder writable. A full disk does not count as a refusal.
    """
    try:
        if path.is_dir():
            # Not `tempfile`, which on Windows answers a refusal by trying name after name.
            probe = _temporary_file(path, secrets.token_hex(8))
            probe.touch(exist_ok=False)
            with suppress(OSError):
                probe.unlink()
        elif sys.platform == "win32":
            os.close(os.open(path, os.O_WRONLY))
        else:
            # Opening and closing it would release this process's POSIX locks on it, SQLite's too.
            return os.access(path, os.W_OK)
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS)
    return True


@contextmanager
def replacing(path: Path, *, locked: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` if the block ends without an error.

    Args:
        locked: The caller is the only writer. The temporary file then has a fixed name, so that it
            overwrites one left by a killed process. Otherwise its name is random.
    """
    unfinished = _temporary_file(path.parent, path.name if locked else secrets.token_hex(8))
    try:
        with unfinished.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _replace_when_closed(unfinished, path)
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


def _temporary_file(folder: Path, name: str) -> Path:
    """A hidden path in a folder, which indexing ignores."""
    return folder / f".graindex-{name}.part"


def _replace_when_closed(source: Path, target: Path) -> None:
    """Rename a file over another, retrying for a few seconds if that is refused.

    Windows refuses while any process, such as a reader or a virus scanner, has either file open.
    """
    deadline = time.monotonic() + REPLACE_WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)
