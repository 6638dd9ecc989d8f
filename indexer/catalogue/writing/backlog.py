"""Find the work that is left in online roots: files to read, images to extend.

The catalogue is the only work queue, so an interrupted run needs no other record to resume.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from sqlalchemy import ColumnElement, Select, func, select, update

from graindex.core.arrays import batches
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.schema import (
    ONLINE_FILES,
    State,
    crops,
    entries,
    files,
    images,
    values,
)
from graindex.indexer.catalogue.sql import AnyRow, among, as_path, plain_rows
from graindex.indexer.catalogue.writing.files import PendingFile
from graindex.indexer.catalogue.writing.images import ImageKey

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROWS_PER_READ = 500


@dataclass(frozen=True)
class Backlog(Generic[Item]):
    """Items of work that are produced as they are needed, and how many there will be."""

    total: int
    items: Iterator[Item]

    def map(self, function: Callable[[Item], Result]) -> "Backlog[Result]":
        """This backlog with a function applied lazily to each item."""
        return Backlog(self.total, map(function, self.items))


class PendingImage(NamedTuple):
    """A stored image that lacks some descriptor values."""

    id: int
    key: ImageKey


class RankedFile(NamedTuple):
    """A ranked file, with the stamp that it had when it was read."""

    id: int
    path: Path
    stamp: str


def pending_files(database: Database) -> Backlog[PendingFile]:
    """The files that are new or changed, or are to be tried again."""
    due = select(files.c.id).select_from(ONLINE_FILES).where(files.c.state == State.PENDING)
    return _rows(database, due, select(files)).map(
        lambda row: PendingFile(
            id=row.id,
            path=as_path(row.path),
            stamp=row.stamp,
            material_id=row.material_id,
            content_hash=row.content_hash,
            arrived=row.arrived,
            bit_depth=row.bit_depth,
        )
    )


def files_showing(database: Database, image_id: int) -> list[RankedFile]:
    """The ranked files with an entry for an image: those from which it can be decoded again."""
    query = select(files).join(entries).where(entries.c.image_id == image_id)
    rows = database.rows(query.where(func.likely(files.c.state == State.RANKED)))
    return [RankedFile(row.id, as_path(row.path), row.stamp) for row in rows]


class ImageBacklog:
    """Tracks the images on which a recipe has not been tried, either for the whole or for tiles.

    An image is *done* once it carries the recipe's digest, even if a descriptor failed on it.
    """

    def __init__(self, database: Database, recipe_digest: str, *, whole: bool) -> None:
        self._database, self._whole = database, whole
        column = images.c.whole_recipe if whole else images.c.tile_recipe
        self._mark_done = update(images).values({column: recipe_digest})
        # Two ranges use the index, where `!=` would scan every image.
        is_other = func.unlikely(column < recipe_digest) | func.unlikely(column > recipe_digest)
        online = select(entries.c.id).select_from(entries.join(ONLINE_FILES))
        self._is_due = is_other & online.where(entries.c.image_id == images.c.id).exists()

    def skip_complete(self, descriptor_ids: Sequence[int]) -> None:
        """Mark as done the images that already have values of all these descriptors."""
        held = (
            select(func.count(values.c.descriptor_id.distinct()))
            .select_from(crops.join(values))
            .where(crops.c.image_id == images.c.id, crops.c.is_whole == self._whole)
            .where(values.c.descriptor_id.in_(descriptor_ids))
        )
        self._skip(self._is_due & (held.scalar_subquery() == len(descriptor_ids)))

    def skip_by_size(self, needs_nothing: Callable[[int, int], bool]) -> None:
        """Mark as done the images for which `needs_nothing(width, height)` holds."""
        query = select(*images.c["id", "width", "height"]).where(self._is_due)
        with self._database.reading() as transaction:
            sizes = plain_rows(transaction, query)
            ids = np.fromiter((id_ for id_, *size in sizes if needs_nothing(*size)), np.int64)
        self._skip(among(images.c.id, ids))

    def pending(self) -> Backlog[PendingImage]:
        """The images that are not done."""
        due = select(images.c.id).where(self._is_due)
        return _rows(self._database, due, select(images)).map(
            lambda row: PendingImage(row.id, ImageKey(row.content_hash, row.page, row.bit_depth))
        )

    def mark_done(self, transaction: Transaction, image_id: int) -> None:
        """Record that the recipe has been tried on an image."""
        transaction.execute(self._mark_done.where(images.c.id == image_id))

    def _skip(self, condition: ColumnElement[bool]) -> None:
        with self._database.writing() as transaction:
            transaction.execute(self._mark_done.where(condition))


def _rows(database: Database, due: Select[Any], details: Select[Any]) -> Backlog[AnyRow]:
    """The row of `details` for each id that `due` selects.

    Only the ids are read at once. The rows follow in batches, so that memory stays small and no
    transaction is open while the work is done.
    """
    with database.reading() as transaction:
        ids = np.sort(np.fromiter(transaction.scalars(due), np.int64))

    def rows() -> Iterator[AnyRow]:
        for batch in batches(len(ids), _ROWS_PER_READ):
            yield from database.rows(details.where(among(details.selected_columns.id, ids[batch])))

    return Backlog(len(ids), rows())
