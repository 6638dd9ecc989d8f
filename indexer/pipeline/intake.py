"""Step 2: read the pending files, describe the images that are new, and give the files entries."""

from collections.abc import Generator
from functools import partial
from itertools import chain
from typing import Any, cast

from graindex.core.errors import GraindexError
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.schema import State
from graindex.indexer.catalogue.writing import backlog, entries, files, folders, images
from graindex.indexer.catalogue.writing.backlog import Backlog, PendingFolder
from graindex.indexer.catalogue.writing.files import PendingFile
from graindex.indexer.catalogue.writing.images import ImageKey
from graindex.indexer.decoding.depth import folder_bit_depth
from graindex.indexer.loader import Header
from graindex.indexer.pipeline import extraction
from graindex.indexer.pipeline.extraction import (
    Description,
    FilePage,
    Inspection,
    TileTiming,
    UnreadableError,
)
from graindex.indexer.pipeline.work import Work
from graindex.indexer.pipeline.workers import Call, Job

# From this size, decoding a file a second time would cost as much as describing its tiles.
_SPOOLED_PIXELS = 8_000_000
# From this size, describing the tiles adds little to the time that decoding takes.
_TILED_AT_ONCE_PIXELS = 8192 * 4096


class Intake:
    """Makes the jobs that turn pending files into entries.

    Attributes:
        added: The number of files that have been given a new entry.
    """

    def __init__(self, work: Work) -> None:
        self.added = 0
        self._work = work
        self._in_progress: set[bytes] = set()  # Content hashes whose results are not committed.

    def bit_depth_jobs(self) -> Backlog[Job]:
        """A job for each folder whose bit depth is to be measured."""
        return backlog.unmeasured_folders(self._work.database).map(self._measure_bit_depth)

    def file_jobs(self) -> Backlog[Job]:
        """A job for each pending file. Of a material's maps, only the best is read."""
        with self._work.database.writing() as transaction:
            files.mark_spare_maps(transaction)
        return backlog.pending_files(self._work.database).map(self._read_file)

    def _measure_bit_depth(self, folder: PendingFolder) -> Job:
        try:
            depth = yield Call(partial(folder_bit_depth, folder.path), folder.path)
        except GraindexError:
            depth = 16  # The file at fault is reported when it is read itself.
        self._work.defer(folders.set_bit_depth, folder.id, depth)

    def _read_file(self, file: PendingFile) -> Job:
        """Hash a file, give each page an entry, and mark the file as ranked or failed.

        It stays pending, for a later round, if its folder's bit depth is needed and not yet known,
        or if a copy of it is being described.
        """
        inspect = partial(extraction.inspect, file.path, bit_depth_known=bool(file.bit_depth))
        try:
            found = yield Call(inspect, file.path)
        except GraindexError as error:
            self._fail(file, error)
            return
        if found is None:
            self._work.defer(folders.request_bit_depth, file.folder_id)
            return
        if found.content_hash in self._in_progress:
            return
        self._in_progress.add(found.content_hash)

        pages: dict[int, list[str]] = {}  # For each page with an entry, its descriptors' failures.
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
            self._work.defer(
                files.mark_ranked,
                file,
                stamp=found.stamp,
                content_hash=found.content_hash,
                pages=set(pages),
                causes=[*causes, *chain(*pages.values())],
            )
        else:
            self._fail(file, errors[0])
        # Deferred like the writes, so that a copy is not read before it can find the stored image.
        self._work.defer(lambda _: self._in_progress.remove(found.content_hash))

    def _read_page(
        self, file: PendingFile, found: Inspection, number: int
    ) -> Generator[Call, Any, list[str]]:
        """Give a page its entry, describing it unless its image is already stored.

        Returns a message for each descriptor that failed.
        """
        page, header = FilePage(file.path, found.stamp, number, 0), found.header
        if number:
            header = yield Call(partial(extraction.probe, page), page.path)
        if header.depth_unknown:
            page = page._replace(bit_depth=cast(int, file.bit_depth))
        key, description = ImageKey(found.content_hash, number, page.bit_depth), None
        with self._work.database.reading() as transaction:
            is_stored = images.find_image(transaction, key) is not None
        if not is_stored:
            describe = partial(
                extraction.describe, page, self._work.recipe, tiling=self._tile_timing(header)
            )
            description = yield Call(describe, page.path, extraction.memory_of(header))
            if description.tile_pixels:
                self._work.spool.put(key, description.tile_pixels)
                description.tile_pixels = None
            self._work.described += 1
        self._work.defer(self._store_page, file.id, key, description)
        return description.failures if description else []

    def _tile_timing(self, header: Header) -> TileTiming:
        """Choose when to describe an image's tiles, so that a slow file is decoded only once."""
        pixels = header.width * header.height
        if header.decodes_reduced or pixels < _SPOOLED_PIXELS or not self._work.recipe.tiled:
            return "later"
        if pixels >= _TILED_AT_ONCE_PIXELS:
            return "now"
        return "spool" if self._work.spool.has_room else "later"

    def _store_page(
        self, transaction: Transaction, file_id: int, key: ImageKey, description: Description | None
    ) -> None:
        """Write a page's entry, and its image if that is new and so comes with a description."""
        if description is not None:
            image_id = self._work.writer.add_image(transaction, key, description)
        else:
            image_id = cast(int, images.find_image(transaction, key))
            images.renumber_if_unused(transaction, image_id)
        is_new = entries.put_entry(transaction, file_id, key.page, image_id)
        self.added += is_new and key.page == 0

    def _fail(self, file: PendingFile, error: GraindexError) -> None:
        state = State.UNREADABLE if isinstance(error, UnreadableError) else State.SKIPPED
        self._work.defer(files.mark_failed, file, state, str(error))
