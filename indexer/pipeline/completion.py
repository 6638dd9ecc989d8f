"""Step 4: give stored images the descriptor values and the tiles that they lack."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from graindex.core.errors import GraindexError
from graindex.core.files import stamp_of
from graindex.indexer.catalogue.records import Description
from graindex.indexer.catalogue.writing import files, images
from graindex.indexer.catalogue.writing.backlog import (
    Backlog,
    ImageBacklog,
    PendingImage,
    files_showing,
)
from graindex.indexer.descriptors.base import tiles
from graindex.indexer.pipeline import extraction
from graindex.indexer.pipeline.extraction import FilePage, UnreadableError
from graindex.indexer.pipeline.work import Work
from graindex.indexer.pipeline.workers import Call, Job


def value_jobs(work: Work) -> Backlog[Job]:
    """A job for each image that lacks a descriptor: a `later` one, or a new or changed one."""
    backlog = ImageBacklog(work.database, work.recipe.digest, whole=True)
    backlog.skip_complete(work.writer.ids_of(work.recipe.whole))
    return backlog.pending().map(partial(_describe_whole, work, backlog))


def tile_jobs(work: Work) -> Backlog[Job]:
    """A job for each image that is large enough to have tiles, and lacks their values."""
    backlog = ImageBacklog(work.database, work.recipe.digest, whole=False)
    backlog.skip_complete(work.writer.ids_of(work.recipe.tiled))
    backlog.skip_by_size(lambda width, height: not tiles.tile_boxes(width, height))
    return backlog.pending().map(partial(_describe_tiles, work, backlog))


def _describe_whole(work: Work, backlog: ImageBacklog, image: PendingImage) -> Job:
    known = images.stored_fingerprints(work.database, image.id)
    outline = work.database.outline(image.id) if work.region else None
    describe = partial(extraction.describe, recipe=work.recipe, known=known, region=outline)
    if (yield from _add_values(work, image, describe)):
        work.described.add(image.id)
        work.defer(backlog.mark_done, image.id)


def _describe_tiles(work: Work, backlog: ImageBacklog, image: PendingImage) -> Job:
    pixels = work.spool.take(image.key)
    outline = work.database.outline(image.id) if work.region else None
    describe = partial(extraction.describe_tiles, recipe=work.recipe, pixels=pixels, region=outline)
    is_small = outline and not tiles.tile_boxes(*outline.box[2:])
    if is_small or (yield from _add_values(work, image, describe)):
        work.defer(backlog.mark_done, image.id)


def _add_values(
    work: Work, image: PendingImage, describe: Callable[[FilePage], Description]
) -> Generator[Call, Any, bool]:
    """Describe an image from an unchanged file that shows it, and store the values or the failure.

    Returns False if no such file can be read now, so that a later run tries again.
    """
    candidates = files_showing(work.database, image.id)
    file = next((one for one in candidates if stamp_of(one.path) == one.stamp), None)
    if file is None:
        return False
    page = FilePage(file.path, file.stamp, image.key.page, image.key.bit_depth)
    try:
        header = yield Call(partial(extraction.probe, page), page.path)
        description = yield Call(partial(describe, page), page.path, extraction.memory_of(header))
    except UnreadableError:
        return False
    except GraindexError as error:
        causes = [str(error)]
    else:
        causes = description.failures
        work.defer(work.writer.add_values, image.id, description)
    if causes:
        work.defer(files.record_causes, file.id, causes)
    return True
