"""Open or create a collection's SQLite file, and provide its transactions, locks and settings."""

import os
import shutil
import sqlite3
import uuid
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Executable, func, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath, may_write, stamp_of
from graindex.core.walk import CATALOGUE_FILE, COLLECTION_MARK, is_hidden
from graindex.indexer.catalogue import connections, migrations, schema
from graindex.indexer.catalogue.schema import settings

Transaction: TypeAlias = Connection
"""An open transaction, from `Database.reading` or `Database.writing`.

Code outside the catalogue only passes it on to the catalogue's functions.
"""

WRITER_WAIT_SECONDS = 3.0
_COMMIT_WAIT_SECONDS = 120.0
_COMMIT_LOCK = "commit.lock"
_WRITER_LOCK = "writer.lock"
_WAL_INDEX_BYTES = 2**16  # Free space that SQLite needs to open a file in WAL mode.


class Database:
    """The SQLite file in a collection's folder. Safe for threads and processes.

    There are two file locks. The commit lock is held for one write transaction, and the writer lock
    for a whole indexing run.

    Args:
        create: Whether to create the file if there is none. If not, that is an error.

    Attributes:
        identity: A random id, fixed at creation. Caches store it, to notice a replaced catalogue.
        read_only: This user may not write to the collection, so taking either lock is an error.
    """

    def __init__(self, folder: AnyPath, *, create: bool = True) -> None:
        connections.check_sqlite_version()
        self.folder = Path(folder).expanduser().resolve()
        self._file = self.folder / CATALOGUE_FILE
        if not (create or os.path.lexists(self._file)):
            raise CollectionError(f"{folder}: no collection here yet; `graindex index` makes one")
        with self._translating_errors():
            self._check_folder()
            self.read_only = not all(
                may_write(path) for path in (self.folder, self._file) if path.exists()
            )
            cannot_write = self.read_only or shutil.disk_usage(self.folder).free < _WAL_INDEX_BYTES
            self._cannot_make_wal = cannot_write and connections.is_in_wal_mode(self._file)
        self._is_on_share = not self.read_only and connections.is_on_share(self.folder)
        # Read-only or over a network, only a new connection is sure to see the last commit.
        is_kept = not (self.read_only or self._is_on_share)
        self._engine = connections.engine(
            self._file, "ro" if self.read_only else "rwc", keep=is_kept
        )
        self._immutable_engine = connections.engine(self._file, "immutable", keep=False)
        # Closing the last connection checkpoints the WAL, after which the file is safe to copy.
        weakref.finalize(self, self._engine.dispose)
        self._writer_lock = FileLock(self.folder / _WRITER_LOCK)
        self._commit_lock = FileLock(self.folder / _COMMIT_LOCK)
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        self.identity: str = self.setting("identity")

    def close(self) -> None:
        """Close the open connections. A later call opens new ones."""
        self._engine.dispose()

    def format(self) -> int:
        """The stored format. It is behind `schema.FORMAT` only if the file cannot be written."""
        with self.reading() as connection:
            return migrations.stored_format(connection)

    def revision(self) -> int:
        """A number that grows with every commit that changes anything."""
        return int(self.setting("revision"))

    def setting(self, key: str, default: Any = None) -> Any:
        """The JSON value that is stored under a key, or `default`."""
        with self.reading() as connection:
            return read_setting(connection, key, default)

    def set_setting(self, key: str, value: Any) -> None:
        """Store a small JSON value under a key."""
        with self.writing() as connection:
            write_setting(connection, key, value)

    def scalar(self, query: Executable) -> Any:
        """The first column of a query's first row, or None, read in a transaction of its own."""
        with self.reading() as transaction:
            return transaction.scalar(query)

    def rows(self, query: Executable) -> list[Any]:
        """All of a query's rows, read in a transaction of its own."""
        with self.reading() as transaction:
            return list(transaction.execute(query))

    def writer_lock(self) -> AbstractContextManager[None]:
        """Hold the lock for indexing or compacting. Re-entrant; label edits do not need it."""
        return self._holding(self._writer_lock, WRITER_WAIT_SECONDS)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """A read transaction: one consistent snapshot, even while another process writes."""
        # In WAL mode even a reader must create the log. Where it cannot and there is none, the file
        # is complete: read it without locks, and check afterwards that nobody changed it.
        is_immutable = self._cannot_make_wal and not connections.has_wal(self._file)
        stamp = stamp_of(self._file) if is_immutable else None
        engine = self._immutable_engine if is_immutable else self._engine
        try:
            with self._translating_errors(), engine.connect() as connection:
                connection.exec_driver_sql("BEGIN")
                yield connection  # The pool ends the transaction with a rollback.
        finally:
            if is_immutable and stamp_of(self._file) != stamp:
                raise CollectionError(f"{self.folder}: changed while it was being read; try again")

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """A write transaction, committed if the block ends without an error.

        Keep it short: every other writer waits for it. If it changes a row, the revision grows.
        A catalogue of an earlier format is upgraded first.
        """
        # Before 3.51.3 SQLite can lose a commit that races a checkpoint; the lock covers both.
        with (
            self._holding(self._commit_lock, _COMMIT_WAIT_SECONDS),
            self._translating_errors(),
            self._engine.connect() as connection,
        ):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            changes = select(func.total_changes())
            before = connection.scalar(changes)
            migrations.upgrade(connection)
            yield connection
            if connection.scalar(changes) != before:
                write_setting(connection, "revision", read_setting(connection, "revision", 0) + 1)
            connection.exec_driver_sql("COMMIT")

    def vacuum(self) -> None:
        """Rewrite the file without the space of deleted rows. It takes as long as a copy would."""
        with (
            self._holding(self._commit_lock, _COMMIT_WAIT_SECONDS),
            self._translating_errors(),
            self._engine.connect() as connection,
        ):
            connection.exec_driver_sql("VACUUM")

    def _check_folder(self) -> None:
        """Create the folder, and refuse one that holds other files but no catalogue."""
        self.folder.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self.folder.iterdir() if not is_hidden(path.name)}
        if CATALOGUE_FILE not in names and names - {_WRITER_LOCK, _COMMIT_LOCK}:
            raise CollectionError(
                f"{self.folder}: holds other files and no collection; choose a new or empty folder"
            )

    def _open(self) -> None:
        if not self._file.exists() or self._is_blank():
            with self._holding(self._commit_lock, _COMMIT_WAIT_SECONDS):
                if self._is_blank():  # Another process may have created it meanwhile.
                    self._create("DELETE" if self._is_on_share else "WAL")
        elif self._is_on_share:  # It may have been made on a local disk.
            self._set_journal("DELETE")
        with suppress(OSError):  # It is there already, or the folder is read-only.
            (self.folder / COLLECTION_MARK).touch(exist_ok=False)
        if self.format() < schema.FORMAT:
            # One that cannot be written now is read as it is, and upgraded by the first write.
            with suppress(CollectionError), self.writing():
                pass

    def _is_blank(self) -> bool:
        """Whether the file has no tables yet. Raises if it is foreign or of a newer format."""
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
        """Set SQLite's journal mode.

        "WAL" never blocks readers, but needs shared memory, so a network share takes "DELETE".
        """
        with self._translating_errors(), self._engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA journal_mode = {mode}")

    def _create(self, journal: str) -> None:
        """Create the tables, and mark the file with our application id and format."""
        self._set_journal(journal)
        with self.writing() as connection:
            schema.metadata.create_all(connection, checkfirst=False)
            connection.exec_driver_sql(f"PRAGMA application_id = {schema.APPLICATION_ID}")
            connection.exec_driver_sql(f"PRAGMA user_version = {schema.FORMAT}")
            write_setting(connection, "identity", uuid.uuid4().hex)

    @contextmanager
    def _holding(self, lock: FileLock, seconds: float) -> Iterator[None]:
        """Hold a file lock, waiting at most `seconds` for it."""
        if self.read_only:
            raise CollectionError(
                f"{self.folder}: is read-only, so it can be searched but not changed; "
                "copy it to change it"
            )
        with self._translating_errors():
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
    def _translating_errors(self) -> Iterator[None]:
        """Turn a failure of the disk or the file into a `CollectionError` with advice."""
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
    """The JSON value that is stored under a key, or `default`."""
    value = transaction.scalar(select(settings.c.value).where(settings.c.key == key))
    return default if value is None else value


def overwrite_deleted(transaction: Transaction, is_on: bool) -> None:
    """Set whether this connection overwrites the rows that it deletes with zeros."""
    transaction.exec_driver_sql(f"PRAGMA secure_delete = {is_on}")


def write_setting(transaction: Transaction, key: str, value: Any) -> None:
    """Store a JSON value. An unchanged one is not written, so that the revision stays."""
    if read_setting(transaction, key) != value:
        transaction.execute(
            insert(settings).prefix_with("OR REPLACE"), {"key": key, "value": value}
        )
