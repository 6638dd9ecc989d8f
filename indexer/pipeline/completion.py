"""Gives images that are already indexed what they lack: a descriptor's values, or their tiles."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy import Column, ColumnElement, func, select, update

from graindex.core.errors import GraindexError
from graindex.core.files import stamp_of
from graindex.indexer.catalogue.schema import (
    State,
    crops,
    descriptors,
    entries,
    files,
    images,
    values,
)
from graindex.indexer.catalogue.sql import AnyRow, among, as_path, plain_rows
from graindex.indexer.descriptors.base import tiles
from graindex.indexer.pipeline import extraction
from graindex.indexer.pipeline.extraction import Description, Source, UnreadableError
from graindex.indexer.pipeline.store import ImageKey
from graindex.indexer.pipeline.survey import UPDATE_FILE
from graindex.indexer.pipeline.work import ONLINE_FILES, Batch, Work, summary
from graindex.indexer.pipeline.workers import Call, Job


def missing_values(work: Work) -> Batch:
    """For the descriptors that were added or changed since an image was read."""
    is_due = _is_due(work, images.c.whole_recipe)
    _mark(work, images.c.whole_recipe, is_due & _is_complete(work, whole=True))
    return work.batch(select(images.c.id).where(is_due), select(images), partial(_complete, work))


def missing_tiles(work: Work) -> Batch:
    """For the images that are large enough to have tiles."""
    is_due = _is_due(work, images.c.tile_recipe)
    _mark(work, images.c.tile_recipe, is_due & _is_complete(work, whole=False))
    with work.database.reading() as connection:
        sizes = plain_rows(connection, select(*images.c["id", "width", "height"]).where(is_due))
        small = np.fromiter((id_ for id_, *size in sizes if not tiles.tile_boxes(*size)), np.int64)
    _mark(work, images.c.tile_recipe, among(images.c.id, small))
    return work.batch(select(images.c.id).where(is_due), select(images), partial(_tile, work))


def _is_due(work: Work, recipe: Column[str]) -> ColumnElement[bool]:
    """Whether an image is online, and this run's recipe has not been tried on it."""
    shown = select(entries.c.id).select_from(entries.join(ONLINE_FILES))
    digest = work.recipe.digest
    # Two ranges use the index, where `!=` would scan every image.
    is_other = func.unlikely(recipe < digest) | func.unlikely(recipe > digest)
    return is_other & shown.where(entries.c.image_id == images.c.id).exists()


def _is_complete(work: Work, *, whole: bool) -> ColumnElement[bool]:
    wanted = work.store.ids_of(work.recipe.whole if whole else work.recipe.tiled)
    held = (
        select(func.count(values.c.descriptor_id.distinct()))
        .select_from(crops.join(values))
        .where(crops.c.image_id == images.c.id, crops.c.is_whole == whole)
        .where(values.c.descriptor_id.in_(wanted))
    )
    return held.scalar_subquery() == len(wanted)


def _mark(work: Work, recipe: Column[str], is_done: ColumnElement[bool]) -> None:
    with work.database.writing() as connection:
        connection.execute(update(images).where(is_done).values({recipe: work.recipe.digest}))


def _complete(work: Work, image: AnyRow) -> Job:
    held = select(descriptors.c.fingerprint).select_from(crops.join(values).join(descriptors))
    with work.database.reading() as connection:
        known = set(connection.scalars(held.where(crops.c.image_id == image.id, crops.c.is_whole)))
    describe = partial(extraction.describe, recipe=work.recipe, known=known)
    if (yield from _extend(work, image, describe)):
        work.described += 1
        work.defer_statement(update(images).filter_by(id=image.id), whole_recipe=work.recipe.digest)


def _tile(work: Work, image: AnyRow) -> Job:
    pixels = work.spool.take(ImageKey(image.content_hash, image.page, image.bit_depth))
    describe = partial(extraction.describe_tiles, recipe=work.recipe, pixels=pixels)
    if (yield from _extend(work, image, describe)):
        work.defer_statement(update(images).filter_by(id=image.id), tile_recipe=work.recipe.digest)


def _extend(
    work: Work, image: AnyRow, describe: Callable[[Source], Description]
) -> Generator[Call, Any, bool]:
    """Add values to an image from any file that still holds it. False if none does now."""
    holders = select(files).join(entries).where(entries.c.image_id == image.id)
    with work.database.reading() as connection:
        rows = connection.execute(holders.where(func.likely(files.c.state == State.RANKED))).all()
    file = next((row for row in rows if stamp_of(as_path(row.path)) == row.stamp), None)
    if file is None:
        return False
    source = Source(as_path(file.path), file.stamp, image.page, image.bit_depth)
    try:
        header = yield Call(partial(extraction.probe, source), source.path)
        description = yield Call(
            partial(describe, source), source.path, extraction.memory_of(header)
        )
    except UnreadableError:
        return False
    except GraindexError as error:
        causes = [str(error)]
    else:
        causes = description.failures
        work.defer(lambda connection: work.store.add_values(connection, image.id, description))
    if causes:
        work.defer_statement(UPDATE_FILE, at=file.id, cause=summary(causes))
    return True
