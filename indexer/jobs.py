"""The work that the catalogue shows to be unfinished, as jobs for the workers.

A job never writes. It queues its writes, and `commit` makes all that are queued one transaction, so
an entry never appears without its image, nor an image without its values.
"""

from array import array
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
from sqlalchemy import (
    Column,
    Connection,
    Executable,
    Select,
    bindparam,
    func,
    select,
    tuple_,
    update,
)

from graindex.indexer import extraction, loader, tiles
from graindex.indexer.database import AnyRow, Database, among, as_path, as_text
from graindex.indexer.errors import GraindexError
from graindex.indexer.extraction import Description, Inspection, Recipe, Source, UnreadableError
from graindex.indexer.picture import WORKING_PIXELS
from graindex.indexer.schema import (
    State,
    descriptors,
    entries,
    files,
    folders,
    images,
    regions,
    roots,
    values,
)
from graindex.indexer.store import ImageKey, Store, drop_entries, find_image, link, revive
from graindex.indexer.survey import reopen_materials
from graindex.indexer.walk import stamp_of
from graindex.indexer.workers import MEMORY_BUDGET, Call, Job

_ROWS_PER_READ = 500
_ONLINE_FILES = files.join(folders).join(roots, (roots.c.id == folders.c.root_id) & roots.c.online)
_UPDATE_FILE = update(files).where(files.c.id == bindparam("at"))
_UPDATE_IMAGE = update(images).where(images.c.id == bindparam("at"))


class Batch(NamedTuple):
    """Jobs that are made as they are needed, and how many there will be."""

    total: int
    jobs: Iterator[Job]


class Work:
    """Finds the jobs of one run, and stores their results.

    Attributes:
        added: the files that have been given a new entry.
        described: the whole images that have been decoded and described.
    """

    def __init__(self, database: Database, recipe: Recipe) -> None:
        self.added = self.described = 0
        self._database, self._recipe = database, recipe
        self._writes: list[Callable[[Connection], object]] = []
        self._claimed: set[bytes] = set()
        with database.writing() as connection:
            self._store = Store(connection, recipe)

    @property
    def queued(self) -> int:
        return len(self._writes)

    def commit(self) -> None:
        writes, self._writes = self._writes, []
        if writes:
            with self._database.writing() as connection:
                for write in writes:
                    write(connection)

    def bit_depths(self) -> Batch:
        """Measure the folders whose 16-bit files are waiting for it, or have changed."""
        due = select(folders.c.id).join(roots).where(roots.c.online, folders.c.bit_depth == 0)
        return self._batch(due, select(folders), self._measure)

    def new_files(self) -> Batch:
        """Read the pending files, but of a material only the best map."""
        rival = files.alias()
        beaten = select(rival.c.id).where(
            rival.c.material_id == files.c.material_id,
            func.likely(rival.c.state.in_([State.PENDING, State.RANKED])),
            tuple_(rival.c.priority, rival.c.path) < tuple_(files.c.priority, files.c.path),
        )
        is_pending = files.c.state == State.PENDING
        with self._database.writing() as connection:
            connection.execute(
                update(files).where(is_pending, beaten.exists()).values(state=State.SPARE)
            )
        due = select(files.c.id).select_from(_ONLINE_FILES).where(is_pending)
        return self._batch(due, select(files, folders.c.bit_depth).join(folders), self._read)

    def missing_values(self) -> Batch:
        """Give images the descriptors that were added or changed since they were read."""
        return self._batch(self._due(images.c.whole_recipe), select(images), self._complete)

    def missing_tiles(self) -> Batch:
        due = self._due(images.c.tile_recipe)
        small = array("q")
        with self._database.reading() as connection:
            for id_, *size in connection.execute(due.add_columns(images.c.width, images.c.height)):
                if not (self._recipe.tiled and tiles.tile_boxes(*size)):
                    small.append(id_)
        if small:
            with self._database.writing() as connection:
                done = update(images).where(among(images.c.id, small))
                connection.execute(done.values(tile_recipe=self._recipe.digest))
        return self._batch(due, select(images), self._tile)

    def _due(self, recipe: Column[str]) -> Select[Any]:
        shown = select(entries.c.id).select_from(entries.join(_ONLINE_FILES))
        # Two ranges use the index, where `!=` would scan every image.
        is_other = func.unlikely(recipe < self._recipe.digest) | func.unlikely(
            recipe > self._recipe.digest
        )
        return select(images.c.id).where(
            is_other, shown.where(entries.c.image_id == images.c.id).exists()
        )

    def _batch(self, due: Select[Any], details: Select[Any], job: Callable[[AnyRow], Job]) -> Batch:
        with self._database.reading() as connection:
            ids = np.sort(np.fromiter(connection.scalars(due), np.int64))

        def jobs() -> Iterator[Job]:
            for start in range(0, len(ids), _ROWS_PER_READ):
                chosen = among(details.selected_columns.id, ids[start : start + _ROWS_PER_READ])
                with self._database.reading() as connection:
                    rows = connection.execute(details.where(chosen)).all()
                yield from map(job, rows)

        return Batch(len(ids), jobs())

    def _queue(self, statement: Executable, **parameters: Any) -> None:
        self._writes.append(lambda connection: connection.execute(statement, parameters))

    def _measure(self, folder: AnyRow) -> Job:
        try:
            depth = yield Call(
                partial(loader.folder_bit_depth, as_path(folder.path)), MEMORY_BUDGET
            )
        except GraindexError:
            depth = 16  # the file at fault is named when its own turn comes
        self._queue(update(folders).where(folders.c.id == folder.id).values(bit_depth=depth))
        misread = (
            select(entries.c.id)
            .join(images)
            .where(entries.c.file_id == files.c.id, images.c.bit_depth.not_in([0, depth]))
        )
        inside = update(files).where(
            files.c.folder_id == folder.id, func.likely(files.c.state == State.RANKED)
        )
        self._queue(inside.where(misread.exists()).values(state=State.PENDING))

    def _read(self, file: AnyRow) -> Job:
        """Identify a file and describe what is new in it. If it has to wait, it stays pending."""
        path = as_path(file.path)
        try:
            found = yield Call(
                partial(extraction.inspect, path, bit_depth_known=bool(file.bit_depth))
            )
        except GraindexError as error:
            self._writes.append(partial(_skip, file, error))
            return
        if found is None:
            self._queue(update(folders).where(folders.c.id == file.folder_id).values(bit_depth=0))
            return
        if found.content_hash in self._claimed:
            return  # a copy is being described
        self._claimed.add(found.content_hash)

        pages: dict[int, list[str]] = {}
        errors: dict[int, GraindexError] = {}
        for page in range(found.header.pages):
            try:
                pages[page] = yield from self._read_page(file, found, page)
            except UnreadableError as error:
                pages, errors = {}, {0: error}
                break
            except GraindexError as error:
                errors[page] = error
        if pages:
            causes = [f"page {page + 1}: {error}" for page, error in errors.items()]
            causes += chain(*pages.values())
            self._writes.append(partial(self._rank, file, found, list(pages), causes))
        else:
            self._writes.append(partial(_skip, file, errors[0]))
        self._writes.append(lambda _: self._claimed.remove(found.content_hash))

    def _read_page(
        self, file: AnyRow, found: Inspection, page: int
    ) -> Generator[Call, Any, list[str]]:
        """Give a page its entry, describing it unless its image is known. Gives what failed."""
        source, header = Source(as_path(file.path), found.stamp, page, 0), found.header
        if page:
            header = yield Call(partial(extraction.probe, source))
        if loader.needs_bit_depth(header):
            source = source._replace(bit_depth=file.bit_depth)
        key, description = ImageKey(found.content_hash, page, source.bit_depth), None
        with self._database.reading() as connection:
            is_known = find_image(connection, key) is not None
        if not is_known:
            describe = partial(extraction.describe, source, self._recipe)
            description = yield Call(describe, header.decode_bytes)
            self.described += 1
        self._writes.append(partial(self._show, file.id, key, description))
        return description.failures if description else []

    def _show(
        self, file_id: int, key: ImageKey, description: Description | None, connection: Connection
    ) -> None:
        if description is not None:
            image_id = self._store.add_image(connection, key, description)
        else:
            image_id = cast(int, find_image(connection, key))
            revive(connection, image_id)
        is_new = link(connection, file_id, key.page, image_id)
        self.added += is_new and key.page == 0

    def _rank(
        self,
        file: AnyRow,
        found: Inspection,
        pages: list[int],
        causes: list[str],
        connection: Connection,
    ) -> None:
        if file.material_id is not None:
            siblings = (files.c.material_id == file.material_id) & (files.c.id != file.id)
            drop_entries(connection, entries.c.file_id.in_(select(files.c.id).where(siblings)))
            demoted = update(files).where(siblings, func.likely(files.c.state == State.RANKED))
            connection.execute(demoted.values(state=State.SPARE))
        if file.content_hash is not None:
            drop_entries(connection, (entries.c.file_id == file.id) & ~among(entries.c.page, pages))
        facts = {
            "state": State.RANKED,
            "stamp": found.stamp,
            "content_hash": found.content_hash,
            "arrived": file.arrived or file.content_hash != found.content_hash,
            "cause": _summary(causes),
        }
        connection.execute(_UPDATE_FILE, {"at": file.id, **facts})

    def _complete(self, image: AnyRow) -> Job:
        known = self._fingerprints(image, whole=True)
        if not known >= {descriptor.fingerprint for descriptor in self._recipe.whole}:
            describe = partial(extraction.describe, recipe=self._recipe, known=known)
            if not (yield from self._extend(image, describe, WORKING_PIXELS)):
                return
            self.described += 1
        self._queue(_UPDATE_IMAGE, at=image.id, whole_recipe=self._recipe.digest)

    def _tile(self, image: AnyRow) -> Job:
        if not self._fingerprints(image, whole=False) >= {
            d.fingerprint for d in self._recipe.tiled
        }:
            describe = partial(extraction.describe_tiles, recipe=self._recipe)
            if not (yield from self._extend(image, describe, tiles.TILE_SOURCE_PIXELS)):
                return
        self._queue(_UPDATE_IMAGE, at=image.id, tile_recipe=self._recipe.digest)

    def _fingerprints(self, image: AnyRow, *, whole: bool) -> set[str]:
        query = select(descriptors.c.fingerprint).select_from(
            regions.join(values).join(descriptors)
        )
        query = query.where(regions.c.image_id == image.id, regions.c.is_whole == whole)
        with self._database.reading() as connection:
            return set(connection.scalars(query))

    def _extend(
        self, image: AnyRow, describe: Callable[[Source], Description], max_pixels: int
    ) -> Generator[Call, Any, bool]:
        """Add values to an image from any file that still holds it. False if none does now."""
        holders = select(files).join(entries).where(entries.c.image_id == image.id)
        with self._database.reading() as connection:
            rows = connection.execute(
                holders.where(func.likely(files.c.state == State.RANKED))
            ).all()
        file = next((row for row in rows if stamp_of(as_path(row.path)) == row.stamp), None)
        if file is None:
            return False
        source = Source(as_path(file.path), file.stamp, image.page, image.bit_depth)
        try:
            header = yield Call(partial(extraction.probe, source, max_pixels))
            description = yield Call(partial(describe, source), header.decode_bytes)
        except UnreadableError:
            return False
        except GraindexError as error:
            causes = [str(error)]
        else:
            causes = description.failures
            self._writes.append(
                lambda connection: self._store.add_values(connection, image.id, description)
            )
        if causes:
            self._queue(_UPDATE_FILE, at=file.id, cause=_summary(causes))
        return True


def _skip(file: AnyRow, error: GraindexError, connection: Connection) -> None:
    state = State.UNREADABLE if isinstance(error, UnreadableError) else State.SKIPPED
    connection.execute(_UPDATE_FILE, {"at": file.id, "state": state, "cause": as_text(str(error))})
    reopen_materials(connection, [file.material_id])


def _summary(causes: list[str]) -> str | None:
    return as_text("; ".join(list(dict.fromkeys(causes))[:3])) or None
