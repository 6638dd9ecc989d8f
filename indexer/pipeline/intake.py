"""Reads the files that a survey left pending, and describes what is new in them."""

from collections.abc import Generator
from functools import partial
from itertools import chain
from typing import Any, cast

from sqlalchemy import Connection, bindparam, func, select, tuple_, update

from graindex.core.errors import GraindexError
from graindex.core.text import as_text
from graindex.indexer.catalogue.schema import (
    State,
    entries,
    files,
    folders,
    images,
    roots,
)
from graindex.indexer.catalogue.sql import AnyRow, among, as_path
from graindex.indexer.decoding.depth import folder_bit_depth
from graindex.indexer.loader import Header
from graindex.indexer.pipeline import extraction
from graindex.indexer.pipeline.extraction import (
    Description,
    Inspection,
    Source,
    TileTiming,
    UnreadableError,
)
from graindex.indexer.pipeline.store import ImageKey, drop_entries, find_image, link, revive
from graindex.indexer.pipeline.survey import UPDATE_FILE, reopen_materials
from graindex.indexer.pipeline.work import ONLINE_FILES, Batch, Work, summary
from graindex.indexer.pipeline.workers import Call, Job

# Past the first, decoding a file again would cost as much as its tiles. Past the second, they add
# little to the wait for it.
_SPOOLED_PIXELS, _TILED_AT_ONCE_PIXELS = 8_000_000, 8192 * 4096

_ENTRIES_OF = select(entries).where(entries.c.file_id == bindparam("file_id"))


class Intake:
    """The jobs that turn pending files into entries.

    Attributes:
        added: the files that have been given a new entry.
    """

    def __init__(self, work: Work) -> None:
        self.added = 0
        self._work = work
        self._claimed: set[bytes] = set()

    def bit_depths(self) -> Batch:
        """Measure the folders whose 16-bit files are waiting for it, or have changed."""
        due = select(folders.c.id).join(roots).where(roots.c.online, folders.c.bit_depth == 0)
        return self._work.batch(due, select(folders), self._measure)

    def new_files(self) -> Batch:
        """Read the pending files, but of a material only the best map."""
        rival = files.alias()
        beaten = select(rival.c.id).where(
            rival.c.material_id == files.c.material_id,
            func.likely(rival.c.state.in_([State.PENDING, State.RANKED])),
            tuple_(rival.c.priority, rival.c.path) < tuple_(files.c.priority, files.c.path),
        )
        is_pending = files.c.state == State.PENDING
        with self._work.database.writing() as connection:
            connection.execute(
                update(files).where(is_pending, beaten.exists()).values(state=State.SPARE)
            )
        due = select(files.c.id).select_from(ONLINE_FILES).where(is_pending)
        return self._work.batch(due, select(files, folders.c.bit_depth).join(folders), self._read)

    def _measure(self, folder: AnyRow) -> Job:
        path = as_path(folder.path)
        try:
            depth = yield Call(partial(folder_bit_depth, path), path)
        except GraindexError:
            depth = 16  # the file at fault is named when its own turn comes
        self._work.defer_statement(
            update(folders).where(folders.c.id == folder.id).values(bit_depth=depth)
        )
        misread = (
            select(entries.c.id)
            .join(images)
            .where(entries.c.file_id == files.c.id, images.c.bit_depth.not_in([0, depth]))
        )
        inside = update(files).where(
            files.c.folder_id == folder.id, func.likely(files.c.state == State.RANKED)
        )
        self._work.defer_statement(inside.where(misread.exists()).values(state=State.PENDING))

    def _read(self, file: AnyRow) -> Job:
        """Identify a file and describe what is new in it. If it has to wait, it stays pending."""
        path = as_path(file.path)
        try:
            found = yield Call(
                partial(extraction.inspect, path, bit_depth_known=bool(file.bit_depth)), path
            )
        except GraindexError as error:
            self._work.defer(partial(_skip, file, error))
            return
        if found is None:
            self._work.defer_statement(
                update(folders).where(folders.c.id == file.folder_id).values(bit_depth=0)
            )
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
            self._work.defer(partial(self._rank, file, found, set(pages), causes))
        else:
            self._work.defer(partial(_skip, file, errors[0]))
        self._work.defer(lambda _: self._claimed.remove(found.content_hash))

    def _read_page(
        self, file: AnyRow, found: Inspection, page: int
    ) -> Generator[Call, Any, list[str]]:
        """Give a page its entry, describing it unless its image is known. Gives what failed."""
        source, header = Source(as_path(file.path), found.stamp, page, 0), found.header
        if page:
            header = yield Call(partial(extraction.probe, source), source.path)
        if header.depth_unknown:
            source = source._replace(bit_depth=file.bit_depth)
        key, description = ImageKey(found.content_hash, page, source.bit_depth), None
        with self._work.database.reading() as connection:
            is_known = find_image(connection, key) is not None
        if not is_known:
            describe = partial(
                extraction.describe, source, self._work.recipe, tiling=self._tiling(header)
            )
            description = yield Call(describe, source.path, extraction.memory_of(header))
            if description.tile_pixels:
                self._work.spool.put(key, description.tile_pixels)
                description.tile_pixels = None
            self._work.described += 1
        self._work.defer(partial(self._show, file.id, key, description))
        return description.failures if description else []

    def _tiling(self, header: Header) -> TileTiming:
        pixels = header.width * header.height
        if header.skips_detail or pixels < _SPOOLED_PIXELS or not self._work.recipe.tiled:
            return "later"
        if pixels >= _TILED_AT_ONCE_PIXELS:
            return "now"
        return "spool" if self._work.spool.has_room else "later"

    def _show(
        self, file_id: int, key: ImageKey, description: Description | None, connection: Connection
    ) -> None:
        if description is not None:
            image_id = self._work.store.add_image(connection, key, description)
        else:
            image_id = cast(int, find_image(connection, key))
            revive(connection, image_id)
        is_new = link(connection, file_id, key.page, image_id)
        self.added += is_new and key.page == 0

    def _rank(
        self,
        file: AnyRow,
        found: Inspection,
        pages: set[int],
        causes: list[str],
        connection: Connection,
    ) -> None:
        if file.material_id is not None:
            siblings = (files.c.material_id == file.material_id) & (files.c.id != file.id)
            drop_entries(connection, entries.c.file_id.in_(select(files.c.id).where(siblings)))
            demoted = update(files).where(siblings, func.likely(files.c.state == State.RANKED))
            connection.execute(demoted.values(state=State.SPARE))
        shown = connection.execute(_ENTRIES_OF, {"file_id": file.id})
        if surplus := [entry.id for entry in shown if entry.page not in pages]:
            drop_entries(connection, among(entries.c.id, surplus))
        facts = {
            "state": State.RANKED,
            "stamp": found.stamp,
            "content_hash": found.content_hash,
            "arrived": file.arrived or file.content_hash != found.content_hash,
            "cause": summary(causes),
        }
        connection.execute(UPDATE_FILE, {"at": file.id, **facts})


def _skip(file: AnyRow, error: GraindexError, connection: Connection) -> None:
    state = State.UNREADABLE if isinstance(error, UnreadableError) else State.SKIPPED
    connection.execute(UPDATE_FILE, {"at": file.id, "state": state, "cause": as_text(str(error))})
    reopen_materials(connection, [file.material_id])
