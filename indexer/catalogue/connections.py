"""How SQLite reaches a catalogue: on a local disk, on a network share, or read-only."""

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

Access: TypeAlias = Literal["rwc", "ro", "frozen"]
"""To read, write and create; only to read; or to read without locks a file that nobody writes."""

_SHARED_FILE_SYSTEMS = re.compile(r"nfs|cifs|smb|afp|dav|9p|ceph|lustre|gpfs|beegfs|fuse\.|macfuse")


def engine(file: Path, access: Access, *, keep: bool) -> Engine:
    """With `keep`, connections stay open between transactions."""
    pool = {"poolclass": QueuePool, "max_overflow": -1} if keep else {"poolclass": NullPool}
    return create_engine(
        "sqlite://",
        creator=partial(_connect, file, access),
        isolation_level="AUTOCOMMIT",  # `Database` begins its own transactions
        **pool,
    )


def has_log_mode(file: Path) -> bool:
    """Whether SQLite's header says that the file is written through a log."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        return stream.read(19)[18:] == b"\2"
    return False


def has_log(file: Path) -> bool:
    with suppress(FileNotFoundError):
        return Path(f"{file}-wal").stat().st_size > 0
    return False


def is_on_share(folder: Path) -> bool:
    """Whether other machines may have the folder mounted too."""
    mounts = [
        one for one in psutil.disk_partitions(all=True) if folder.is_relative_to(one.mountpoint)
    ]
    nearest = max(reversed(mounts), key=lambda one: len(one.mountpoint), default=None)
    if nearest is None:
        return folder.drive.startswith("\\\\")  # Windows resolves a mapped drive to this form.
    return bool(_SHARED_FILE_SYSTEMS.search(nearest.fstype))


def _connect(file: Path, access: Access) -> sqlite3.Connection:
    # Not `as_uri`, which would make a Windows server's name a host, and SQLite takes none.
    uri = f"file:{quote(os.fsencode(file))}"
    uri += "?immutable=1" if access == "frozen" else f"?mode={access}"
    connection = sqlite3.connect(
        uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False
    )
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
    # For a new file. Values of a few kilobytes would leave much of a smaller page empty.
    connection.execute("PRAGMA page_size = 8192")
    return connection
