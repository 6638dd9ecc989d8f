"""Opens a collection's SQLite file, and gives out its transactions and locks."""

import os
import shutil
import sqlite3
import uuid
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout
from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath, stamp_of
from graindex.core.walk import CATALOGUE_FILE, COMMIT_LOCK, is_hidden
from graindex.indexer.catalogue import connections, schema
from graindex.indexer.catalogue.schema import settings

Transaction: TypeAlias = Connection
"""An open transaction, from `Database.reading` or `Database.writing`.

Code outside the catalogue only passes it on to the catalogue's functions.
"""

WRITER_WAIT_SECONDS = 3.0
_COMMIT_WAIT_SECONDS = 120.0
_WRITER_LOCK = "writer.lock"
_LOG_INDEX_BYTES = 2**16


class Database:
    """The SQLite file in a collection's folder. Threads and processes may share it.

    Attributes:
        read_only: this user may not write to it, so asking for any lock is an error.
    """

    def __init__(self, folder: AnyPath) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self._file = self.folder / CATALOGUE_FILE
        with self._explained():
            self._check_folder()
            self.read_only = not all(
                os.access(path, os.W_OK) for path in (self.folder, self._file) if path.exists()
            )
            is_stuck = self.read_only or shutil.disk_usage(self.folder).free < _LOG_INDEX_BYTES
            self._cannot_make_log = is_stuck and connections.has_log_mode(self._file)
        self._is_on_share = not self.read_only and connections.is_on_share(self.folder)
        # Without the log, or over a network, only a new connection is sure to see the last commit.
        is_kept = not (self.read_only or self._is_on_share)
        self._engine = connections.engine(
            self._file, "ro" if self.read_only else "rwc", keep=is_kept
        )
        self._frozen_engine = connections.engine(self._file, "frozen", keep=False)
        # Closing the last connection folds the log into the file, which is then safe to copy.
        weakref.finalize(self, self._engine.dispose)
        self._writer_lock = FileLock(self.folder / _WRITER_LOCK)
        self._commit_lock = FileLock(self.folder / COMMIT_LOCK)
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        self.identity: str = self.setting("identity")
        """Random, and fixed when the catalogue is made: a cache of another one is not ours."""

    def close(self) -> None:
        """Let go of the file. A later call opens it again."""
        self._engine.dispose()

    def revision(self) -> int:
        """A number that grows with every commit that changes anything."""
        return int(self.setting("revision"))

    def setting(self, key: str, default: Any = None) -> Any:
        with self.reading() as connection:
            return read_setting(connection, key, default)

    def set_setting(self, key: str, value: Any) -> None:
        """Keep a small JSON value."""
        with self.writing() as connection:
            write_setting(connection, key, value)

    def writer_lock(self) -> AbstractContextManager[None]:
        """Be the only one who indexes or compacts. Re-entrant; label edits do not need it."""
        return self._holding(self._writer_lock, WRITER_WAIT_SECONDS)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """One consistent view, beside any writer."""
        # SQLite cannot lock the file without making a log. If there is none, the file is complete.
        is_frozen = self._cannot_make_log and not connections.has_log(self._file)
        stamp = stamp_of(self._file) if is_frozen else None
        engine = self._frozen_engine if is_frozen else self._engine
        try:
            with self._explained(), engine.connect() as connection:
                connection.exec_driver_sql("BEGIN")
                yield connection  # the pool rolls back whatever it is handed
        finally:
            if is_frozen and stamp_of(self._file) != stamp:
                raise CollectionError(f"{self.folder}: changed while it was being read; try again")

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """One transaction. Keep it short: every other commit waits for it."""
        # Before 3.51.3 SQLite can lose a commit that races a checkpoint; the lock covers both.
        with (
            self._holding(self._commit_lock, _COMMIT_WAIT_SECONDS),
            self._explained(),
            self._engine.connect() as connection,
        ):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            changes = select(func.total_changes())
            before = connection.scalar(changes)
            yield connection
            if connection.scalar(changes) != before:
                write_setting(connection, "revision", read_setting(connection, "revision", 0) + 1)
            connection.exec_driver_sql("COMMIT")

    def _check_folder(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self.folder.iterdir() if not is_hidden(path.name)}
        if CATALOGUE_FILE not in names and names - {_WRITER_LOCK, COMMIT_LOCK}:
            raise CollectionError(
                f"{self.folder}: holds other files and no collection; choose a new or empty folder"
            )

    def _open(self) -> None:
        if not self._file.exists() or self._is_blank():
            with self._holding(self._commit_lock, _COMMIT_WAIT_SECONDS):
                if self._is_blank():  # still, now that nobody else can be creating it
                    self._create("DELETE" if self._is_on_share else "WAL")
        elif self._is_on_share:  # It may have been made on a local disk.
            self._set_journal("DELETE")

    def _is_blank(self) -> bool:
        """Whether the file is still to be made. Raises if it is anything but that or ours."""
        with self.reading() as connection:
            application, version, edits = (
                connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("application_id", "user_version", "schema_version")
            )
        if not (application or version or edits):
            return True
        if application != schema.APPLICATION_ID:
            raise CollectionError(f"{self._file}: not a Graindex catalogue")
        if version > schema.FORMAT:
            raise CollectionError(
                f"{self.folder}: has format {version}, and this Graindex reads format "
                f"{schema.FORMAT}; upgrade Graindex"
            )
        return False

    def _set_journal(self, mode: str) -> None:
        """The log, "WAL", never holds a reader up, but needs memory that machines cannot share."""
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA journal_mode = {mode}")

    def _create(self, journal: str) -> None:
        self._set_journal(journal)
        with self.writing() as connection:
            schema.metadata.create_all(connection, checkfirst=False)
            connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
            connection.exec_driver_sql(f"PRAGMA user_version = {schema.FORMAT}")
            write_setting(connection, "identity", uuid.uuid4().hex)

    @contextmanager
    def _holding(self, lock: FileLock, seconds: float) -> Iterator[None]:
        if self.read_only:
            raise CollectionError(
                f"{self.folder}: is read-only, so it can be searched but not changed; "
                "copy it to change it"
            )
        with self._explained():
            try:
                lock.acquire(timeout=seconds, poll_interval=0.01)
            except Timeout:
                raise CollectionError(
                    f"{self.folder}: another Graindex is writing to this collection; "
                    "try again when it has finished"
                ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a failure of the disk or of the file into one line."""
        try:
            yield
        except OSError as error:
            raise CollectionError(
                f"{self.folder}: cannot use this as a collection: {error.strerror}"
            ) from error
        except DBAPIError as error:
            code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
            if code not in _ADVICE:
                raise
            raise CollectionError(f"{self._file}: {error.orig}; {_ADVICE[code]}") from error


_RESTORE = "it is damaged: restore a backup, or index into a new collection"
_ADVICE = {
    sqlite3.SQLITE_CORRUPT: _RESTORE,
    sqlite3.SQLITE_NOTADB: _RESTORE,
    sqlite3.SQLITE_FULL: "finished work is kept: free some space and run again",
    sqlite3.SQLITE_IOERR: "finished work is kept: check that the disk is there and not full",
    sqlite3.SQLITE_CANTOPEN: "check that the disk is there, and that you may read its files",
    sqlite3.SQLITE_READONLY: "someone who may write to its folder has to open it once",
    sqlite3.SQLITE_BUSY: "another program is holding it",
}


def read_setting(transaction: Transaction, key: str, default: Any = None) -> Any:
    value = transaction.scalar(select(settings.c.value).where(settings.c.key == key))
    return default if value is None else value


def write_setting(transaction: Transaction, key: str, value: Any) -> None:
    if read_setting(transaction, key) != value:
        transaction.execute(
            insert(settings).prefix_with("OR REPLACE"), {"key": key, "value": value}
        )
