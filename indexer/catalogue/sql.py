"""Small helpers for building and running queries."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias, cast

from sqlalchemy import ColumnElement, Executable, Row, Select, Table, func, select

from graindex.core.files import AnyPath
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.schema import files, folders

AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"


def first_id(transaction: Transaction, query: Select[Any]) -> int | None:
    """The first column of a query's first row, or None if it has no rows."""
    return cast(int | None, transaction.scalar(query))


def plain_rows(transaction: Transaction, query: Executable) -> Iterator[Any]:
    """Stream a query's rows as the driver's tuples, which is faster than SQLAlchemy's `Row`."""
    with transaction.execute(query) as result:
        yield from cast(sqlite3.Cursor, result.cursor)


def insert_rows(transaction: Transaction, table: Table, rows: list[Any]) -> None:
    """Insert tuples of all of a table's columns, which is several times faster than mappings."""
    if rows:
        transaction.exec_driver_sql(str(table.insert().compile(transaction)), rows)


def among(column: ColumnElement[int], ids: Iterable[Any]) -> ColumnElement[bool]:
    """`column IN ids`. They go as one JSON array, as SQLite limits the number of parameters."""
    listed = func.json_each(json.dumps([int(id_) for id_ in ids])).table_valued("value")
    return column.in_(select(listed.c.value))


def in_root(root_id: int) -> ColumnElement[bool]:
    """Whether a row of `files` lies in a root."""
    return files.c.folder_id.in_(select(folders.c.id).where(folders.c.root_id == root_id))


def at_or_below(column: ColumnElement[bytes], folder: Path) -> ColumnElement[bool]:
    """Whether a stored path is a folder's own, or lies below it."""
    return (column == os.fsencode(folder)) | below(column, folder)


def below(column: ColumnElement[bytes], folder: AnyPath) -> ColumnElement[bool]:
    """Whether a path lies inside a folder.

    It is a range of bytes, which unlike `LIKE` uses the index and has no wildcards to escape.
    """
    prefix = os.fsencode(os.fspath(folder).rstrip(os.sep) + os.sep)
    return (column >= prefix) & (column < prefix[:-1] + bytes([prefix[-1] + 1]))


def as_path(stored: bytes) -> Path:
    """A path from its stored bytes."""
    return Path(os.fsdecode(stored))
