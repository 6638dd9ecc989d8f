"""Step 2: read the pending files, describe the images that are new, and give the files entries."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, cast

from graindex.core.errors import GraindexError, ImageError
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.records import Description, Shots, Span
from graindex.indexer.catalogue.schema import State
from graindex.indexer.catalogue.writing import backlog, clips, entries, files, images, rereading
from graindex.indexer.catalogue.writing.backlog import Backlog
from graindex.indexer.catalogue.writing.files import PendingFile
from graindex.indexer.catalogue.writing.images import ImageKey, StoredImage
from graindex.indexer.loader import Header, is_clip
from graindex.indexer.pipeline import extraction
from graindex.indexer.pipeline.extraction import FilePage, Inspection, TileTiming, UnreadableError
from graindex.indexer.pipeline.work import Work
from graindex.indexer.pipeline.workers import TIME_LIMIT, Call, Job

# From this size, decoding a file a second time would cost as much as describing its tiles.
_SPOOLED_PIXELS = 8_000_000
# From this size, describing the tiles adds little to the time that decoding takes.
_TILED_AT_ONCE_PIXELS = 8192 * 4096
# A larger file, or a clip with larger frames, gets proportionally more time.
_BYTES_PER_TIME_LIMIT, _FRAME_PIXELS_PER_TIME_LIMIT = 1e9, 1920 * 1080
_ALL_PAGES = -1


class _CopyInProgressError(Exception):
    """Another job is describing the same image, and has not been committed yet."""


class Intake:
    """Makes the jobs that turn pending files into entries.

    Args:
        all_at_once: Whether a file that is slow to decode gets its `later` descriptors too.

    Attributes:
        added: The ids of the files that have been given their first entry, or show new content.
    """

    def __init__(self, work: Work, *, all_at_once: bool) -> None:
        self.added: set[int] = set()
        self._work, self._all_at_once = work, all_at_once
        self._bit_depth = 0  # Unknown until the pending files have been measured.
        self._in_progress: set[ImageKey] = set()
        self._refused: dict[ImageKey, str] = {}  # The cause, which holds for every copy.

    def settle_bit_depth(self) -> None:
        """Take the collection's bit depth from the files that have been measured by now."""
        with self._work.database.writing() as transaction:
            self._bit_depth = rereading.settle_bit_depth(transaction)

    def file_jobs(self) -> Backlog[Job]:
        """A job for each pending file. Of a material's maps, only the best is read."""
        with self._work.database.writing() as transaction:
            files.mark_spare_maps(transaction)
        return backlog.pending_files(self._work.database).map(self._read_file)

    def _read_file(self, file: PendingFile) -> Job:
        """Hash a file, give each page an entry, and mark the file as ranked or failed.

        It stays pending, for a later round, if it needs more bits than the collection's depth has
        so far, or if a copy of it is being described.
        """
        inspect = partial(extraction.inspect, file.path, {file.stamp: file.bit_depth})
        try:
            found = yield Call(inspect, file.path, seconds=_seconds_to_hash(file))
            shots = (yield from self._shots(file, found)) if is_clip(file.path) else None
        except _CopyInProgressError:
            return
        except GraindexError as error:
            self._fail(file, error)
            return
        if found.bit_depth != (file.bit_depth or 0):
            self._work.defer(files.record_bit_depth, file.id, found.stamp, found.bit_depth)
        if found.bit_depth > self._bit_depth:
            return

        pages: dict[int, list[str]] = {}  # For each page with an entry, its descriptors' failures.
        errors: dict[int, GraindexError] = {}
        for page in shots.spans if shots else range(found.header.pages):
            shot = shots.spans[page] if shots else None
            try:
                pages[page] = yield from self._read_page(file, found, page, shot)
            except _CopyInProgressError:
                return
            except UnreadableError as error:
                pages, errors = {}, {0: error}
                break
            except GraindexError as error:
                errors[page] = error
        if not pages:
            self._fail(file, errors[min(errors)])
            return
        causes = [shots.cause] if shots and shots.cause else []
        for page, failure in errors.items():
            place = f"the shot at {page / 1000:.2f} s" if shots else f"page {page + 1}"
            causes.append(f"{place}: {failure}")
        self._work.defer(
            files.mark_ranked,
            file,
            stamp=found.stamp,
            content_hash=found.content_hash,
            pages=set(pages),
            causes=[*causes, *chain(*pages.values())],
        )

    def _shots(self, file: PendingFile, found: Inspection) -> Generator[Call, Any, Shots]:
        """The shots of a clip, whose content is scanned only once."""
        key, header = ImageKey(found.content_hash, _ALL_PAGES, 0), found.header
        self._check_unclaimed(key)
        if stored := clips.stored_shots(self._work.database, found.content_hash):
            return stored
        seconds = TIME_LIMIT * max(1, header.width * header.height / _FRAME_PIXELS_PER_TIME_LIMIT)
        scan = partial(extraction.shots_of, file.path, found.stamp)
        with self._claiming(key):
            shots: Shots = yield Call(scan, file.path, extraction.memory_of(header), seconds)
            self._work.defer(clips.store_shots, found.content_hash, shots)
        return shots

    def _read_page(
        self, file: PendingFile, found: Inspection, number: int, shot: Span | None
    ) -> Generator[Call, Any, list[str]]:
        """Give a page its entry, describing it unless its image is already stored.

        Returns a message for each descriptor that failed.
        """
        page, header = FilePage(file.path, found.stamp, number, 0), found.header
        if number and not shot:
            header = yield Call(partial(extraction.probe, page), page.path)
        if header.depth_unknown:
            page = page._replace(bit_depth=self._bit_depth or 16)
        key, description = ImageKey(found.content_hash, number, page.bit_depth), None
        self._check_unclaimed(key)
        with self._work.database.reading() as transaction:
            stored = images.find_image(transaction, key)
        if stored and stored.is_current:
            self._work.defer(self._store_page, file, key, shot, None)
            return []
        with self._claiming(key):
            if stored is None or not (yield from self._is_unchanged(stored.id, page, header)):
                description = yield from self._describe(key, page, header)
            self._work.defer(self._store_page, file, key, shot, description)
        return description.failures if description else []

    def _check_unclaimed(self, key: ImageKey) -> None:
        """Raise if the job of a copy is working on an image, or has failed on it."""
        if key in self._in_progress:
            raise _CopyInProgressError
        if key in self._refused:
            raise ImageError(self._refused[key])

    @contextmanager
    def _claiming(self, key: ImageKey) -> Iterator[None]:
        """Keep the jobs of copies from working on an image, until this job's writes have run."""
        self._in_progress.add(key)
        try:
            yield
        except GraindexError as error:
            if not isinstance(error, UnreadableError):
                self._refused[key] = str(error)
            raise
        finally:
            self._work.defer(lambda _: self._in_progress.remove(key))

    def _is_unchanged(
        self, image_id: int, page: FilePage, header: Header
    ) -> Generator[Call, Any, bool]:
        """Whether an image that an earlier loader read has the same pixels now."""
        outline = self._work.database.outline(image_id)
        measure = partial(extraction.measure, page, self._work.recipe, outline)
        measured = yield Call(measure, page.path, extraction.memory_of(header))
        if is_same := images.agrees_with(self._work.database, image_id, measured):
            self._work.defer(images.mark_current, image_id)
        return is_same

    def _describe(
        self, key: ImageKey, page: FilePage, header: Header
    ) -> Generator[Call, Any, Description]:
        tiling = self._tile_timing(header)
        recipe = self._work.early_recipe
        if self._all_at_once and _is_slow_to_decode(header):
            recipe = self._work.recipe
        describe = partial(
            extraction.describe, page, recipe, tiling=tiling, region=self._work.region
        )
        description: Description = yield Call(describe, page.path, extraction.memory_of(header))
        if description.tile_pixels:
            self._work.spool.put(key, description.tile_pixels)
            description.tile_pixels = None
        return description

    def _tile_timing(self, header: Header) -> TileTiming:
        """Choose when to describe an image's tiles, so that a slow file is decoded only once."""
        if not _is_slow_to_decode(header) or not self._work.recipe.tiled or self._work.region:
            return "later"
        if header.width * header.height >= _TILED_AT_ONCE_PIXELS:
            return "now"
        return "spool" if self._work.spool.has_room else "later"

    def _store_page(
        self,
        transaction: Transaction,
        file: PendingFile,
        key: ImageKey,
        shot: Span | None,
        description: Description | None,
    ) -> None:
        """Write a page's entry, and its image if that is new and so comes with a description."""
        if description is not None:
            image_id = self._work.writer.add_image(transaction, key, description)
            self._work.described.add(image_id)
        else:
            image_id = cast(StoredImage, images.find_image(transaction, key)).id
            images.renumber_if_unused(transaction, image_id)
        is_new = entries.put_entry(transaction, file.id, key.page, image_id, shot)
        if (shot or key.page == 0) and (is_new or key.content_hash != file.content_hash):
            self.added.add(file.id)

    def _fail(self, file: PendingFile, error: GraindexError) -> None:
        state = State.UNREADABLE if isinstance(error, UnreadableError) else State.SKIPPED
        self._work.defer(files.mark_failed, file, state, str(error))


def _seconds_to_hash(file: PendingFile) -> float:
    size = file.stamp.partition(" ")[0]
    return TIME_LIMIT * max(1, int(size) / _BYTES_PER_TIME_LIMIT if size.isdigit() else 1)


def _is_slow_to_decode(header: Header) -> bool:
    return not header.decodes_reduced and header.width * header.height >= _SPOOLED_PIXELS
