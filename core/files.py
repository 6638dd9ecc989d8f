"""Single files: telling whether one has changed, and writing one whole or not at all."""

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
    """Changes whenever the file may have; empty if there is no such file."""
    try:
        return stamp_from(Path(file).stat())
    except OSError:
        return ""


def stamp_from(status: os.stat_result) -> str:
    """The status time notices what keeps size and modification time.

    That is two files from one archive that trade names, or a permission that was put right.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def content_hash(path: AnyPath) -> bytes:
    """The first 128 bits of the file's SHA-256."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


@contextmanager
def replacing(path: Path, *, locked: bool = False) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` only if the block ends without an error.

    Args:
        locked: whether the caller is the only writer. It then writes over what a killed
            process left, where others must each have a name of their own.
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
    """Write a file that appears whole or not at all."""
    try:
        with replacing(Path(path)) as stream:
            stream.write(content)
    except OSError as error:
        raise GraindexError(f"{path}: {error.strerror}") from error
