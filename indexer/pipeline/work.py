"""What the jobs of one run share.

A job never writes. It defers its writes, and `commit` makes all that are waiting one transaction,
so an entry never appears without its image, nor an image without its values.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Executable, Select

from graindex.core.arrays import batches
from graindex.core.text import as_text
from graindex.indexer.catalogue.database import Database
from graindex.indexer.catalogue.schema import files, folders, roots
from graindex.indexer.catalogue.sql import AnyRow, among
from graindex.indexer.pipeline.extraction import Recipe
from graindex.indexer.pipeline.spool import Spool
from graindex.indexer.pipeline.store import Store
from graindex.indexer.pipeline.workers import Job

ONLINE_FILES = files.join(folders).join(roots, (roots.c.id == folders.c.root_id) & roots.c.online)

_ROWS_PER_READ = 500


class Batch(NamedTuple):
    """Jobs that are made as they are needed, and how many there will be."""

    total: int
    jobs: Iterator[Job]


class Work:
    """The recipe of a run and its uncommitted results. `described` counts whole images."""

    def __init__(self, database: Database, recipe: Recipe, spool: Spool) -> None:
        self.database, self.recipe, self.spool = database, recipe, spool
        self.described = 0
        self._writes: list[Callable[[Connection], object]] = []
        with database.writing() as connection:
            self.store = Store(connection, recipe)

    @property
    def queued(self) -> int:
        return len(self._writes)

    def defer(self, write: Callable[[Connection], object]) -> None:
        self._writes.append(write)

    def defer_statement(self, statement: Executable, **parameters: Any) -> None:
        self.defer(lambda connection: connection.execute(statement, parameters))

    def commit(self) -> None:
        writes, self._writes = self._writes, []
        if writes:
            with self.database.writing() as connection:
                for write in writes:
                    write(connection)

    def batch(self, due: Select[Any], details: Select[Any], job: Callable[[AnyRow], Job]) -> Batch:
        """A job for each id that is `due`. Its row of `details` is read when its turn nears."""
        with self.database.reading() as connection:
            ids = np.sort(np.fromiter(connection.scalars(due), np.int64))

        def jobs() -> Iterator[Job]:
            for part in batches(len(ids), _ROWS_PER_READ):
                chosen = among(details.selected_columns.id, ids[part])
                with self.database.reading() as connection:
                    rows = connection.execute(details.where(chosen)).all()
                yield from map(job, rows)

        return Batch(len(ids), jobs())


def summary(causes: list[str]) -> str | None:
    """The first few different causes, as one line."""
    return as_text("; ".join(list(dict.fromkeys(causes))[:3])) or None
