"""Connect to a SQLite file on a local disk, on a network share, or read-only."""

import os
import re
import sqlite3
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias
from urllib.parse import quote

import psutil
from sqlalchemy import Engine, create_engine
from sqlalchemy.pool import NullPool, QueuePool

from graindex.core.errors import CollectionError
from graindex.core.text import has_words

Access: TypeAlias = Literal["rwc", "ro", "immutable"]
"""SQLite's open modes: read, write and create; read only; or read without locks or a log."""

_OLDEST_SQLITE = 3, 35  # The first with RETURNING and MATERIALIZED.
_SHARED_FILE_SYSTEMS = re.compile(r"nfs|cifs|smb|afp|dav|9p|ceph|lustre|gpfs|beegfs|fuse\.|macfuse")


def check_sqlite_version() -> None:
    """Raise `CollectionError` if Python's SQLite library is too old for the catalogue's SQL."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise CollectionError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Graindex needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or newer; use a Python from uv or conda-forge"
        )


def engine(file: Path, access: Access, *, keep: bool) -> Engine:
    """A SQLAlchemy engine for a file. With `keep`, connections stay open between transactions."""
    pool = {"poolclass": QueuePool, "max_overflow": -1} if keep else {"poolclass": NullPool}
    return create_engine(
        "sqlite://",
        creator=partial(_connect, file, access),
        isolation_level="AUTOCOMMIT",  # `Database` begins its own transactions
        **pool,
    )


def is_in_wal_mode(file: Path) -> bool:
    """Whether the file's header says that it uses SQLite's write-ahead log (WAL)."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        return stream.read(19)[18:] == b"\2"
    return False


def has_wal(file: Path) -> bool:
    """Whether a write-ahead log that is not empty lies beside the file."""
    with suppress(FileNotFoundError):
        return Path(f"{file}-wal").stat().st_size > 0
    return False


def is_on_share(folder: Path) -> bool:
    """Whether a folder is on a network or FUSE file system, which other machines may mount too."""
    mounts = [
        one for one in psutil.disk_partitions(all=True) if folder.is_relative_to(one.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda one: len(one.mountpoint), default=None)
    if nearest is None:
        return folder.drive.startswith("\\\\")  # Windows resolves a mapped drive to this form.
    return bool(_SHARED_FILE_SYSTEMS.search(nearest.fstype))


def _is_named(words: str, path: bytes, label: str | None) -> bool:
    """An SQL function. SQLite's own `LIKE` has wildcards, and knows the case of ASCII only."""
    return has_words(words, f"{os.fsdecode(path)} {label or ''}")


def _connect(file: Path, access: Access) -> sqlite3.Connection:
    # `as_uri` would turn a Windows server's name into a URI host, which SQLite refuses.
    uri = f"file:{quote(os.fsencode(file))}"
    uri += "?immutable=1" if access == "immutable" else f"?mode={access}"
    connection = sqlite3.connect(
        uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False
    )
    connection.create_function("is_named", 3, _is_named, deterministic=True)
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
    # Affects only a new file. Values of a few kilobytes would leave much of a smaller page empty.
    connection.execute("PRAGMA page_size = 8192")
    return connection
