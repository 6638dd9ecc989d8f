"""Read a collection. Every call is thread-safe, and works while another process writes.

Only images that have an entry are reported. One that loses its last entry and later gets another
keeps its `image_id`, but has new crop ids and value serials, so that caches pick it up again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from sqlalchemy import ColumnElement, Select, exists, func, select, union_all

from graindex.core.arrays import Integers
from graindex.core.errors import CollectionError, QueryError
from graindex.core.files import AnyPath, content_hash, stamp_of
from graindex.indexer.catalogue.database import Database, Transaction, read_setting
from graindex.indexer.catalogue.fields.known import (
    Field,
    FieldSheet,
    has_items,
    known_fields,
    known_sheets,
)
from graindex.indexer.catalogue.groups import read_member_entries, read_members
from graindex.indexer.catalogue.queries import (
    ENTRIES,
    LABEL,
    LABELLED,
    OUTLINED,
    entry_passes,
    file_id_at,
    ranked_file_id,
    read_entries,
    select_filtered,
    whole_crops,
)
from graindex.indexer.catalogue.records import Crops, Entry, Filter, Map, Members, Root, Skipped
from graindex.indexer.catalogue.region import FindOutline, IndexedRegion, RegionName
from graindex.indexer.catalogue.schema import (
    State,
    crops,
    descriptors,
    entries,
    files,
    folders,
    images,
    outlines,
    region_model,
    roots,
    thumbnails,
    values,
)
from graindex.indexer.catalogue.sql import among, as_path, first_id, plain_rows
from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.loader import is_clip

__all__ = ["Catalogue", "Crops", "Entry", "Filter", "Map", "Members", "Root", "Skipped"]

Ids: TypeAlias = Iterable[int] | Integers
_REMEMBERED_FILTERS = 32
_LATEST_SECOND = 1e12  # As a page, any later time would overflow SQLite's integers.
_HAS_ENTRY = exists().where(entries.c.image_id == crops.c.image_id)


def _without_models(model: bytes, label: int, picture: Picture) -> None:
    raise CollectionError("a collection that is indexed by a region must be opened as a Collection")


class Catalogue(Database):
    """The files, labels and stored values of the collection in a folder, opened or created.

    Args:
        find_outline: Applies the model, if the collection is indexed by a region.
    """

    def __init__(
        self, folder: AnyPath, find_outline: FindOutline = _without_models, *, create: bool = True
    ) -> None:
        super().__init__(folder, create=create)
        self._find_outline = find_outline
        self._passing: dict[tuple[int, Filter | None], Integers] = {}

    def entries(
        self,
        *,
        image_ids: Ids | None = None,
        where: Filter | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Entry]:
        """The entries that pass a filter, in order of path and page.

        A material has one entry, and each identical copy of a file has its own.
        """
        order = files.c.path, entries.c.page
        with self.reading() as transaction:
            passes = entry_passes(transaction, where, image_ids)
            if not passes and limit is not None:
                # Always true, but it has SQLite follow the index of paths instead of sorting all.
                passes = [files.c.path > b""]
            # The ids come first, so that the rows before a late page are not read in full.
            chosen = select(entries.c.id).join(files).where(*passes).order_by(*order)
            chosen = chosen.offset(offset).limit(limit).correlate(None)
            query = ENTRIES.where(entries.c.id.in_(chosen)).order_by(*order)
            return read_entries(transaction, query, where)

    def refreshed(self, stale: Iterable[Entry]) -> list[Entry | None]:
        """Each entry as it is now; None if it has gone, or its file shows another image."""
        ids = [(entry.id, entry.image_id) for entry in stale]
        found = self.entries(image_ids=[image_id for _, image_id in ids])
        return list(map({(entry.id, entry.image_id): entry for entry in found}.get, ids))

    def count(self, where: Filter | None = None) -> int:
        """The number of entries that pass a filter."""
        counted = (
            entries.c.id.distinct() if where and (where.fields or where.item) else entries.c.id
        )
        with self.reading() as transaction:
            return int(transaction.scalar(select_filtered(transaction, where, func.count(counted))))

    def image_ids(self, where: Filter | None = None) -> Integers:
        """The sorted ids of the images with an entry that passes a filter.

        The answers for the last few filters are remembered until the collection changes.
        """
        with self.reading() as transaction:
            key = read_setting(transaction, "revision"), where and _hashable(where)
            if (ids := self._passing.get(key)) is None:
                ids = _distinct(
                    transaction, select_filtered(transaction, where, entries.c.image_id)
                )
                recent = [one for one in self._passing.items() if one[0][0] == key[0]]
                # Replaced whole, since other threads may be reading it.
                self._passing = dict([*recent[1 - _REMEMBERED_FILTERS :], (key, ids)])
        return ids.copy()

    def members(self, where: Filter | None = None, *, image_ids: Integers | None = None) -> Members:
        """The entries that pass a filter, of all images or of some, with their result groups."""
        with self.reading() as transaction:
            return read_members(transaction, where, image_ids)

    def entries_of(self, members: Members, where: Filter | None = None) -> list[Entry | None]:
        """Each member's entry, with its own item's variants that pass `where`; None if gone."""
        with self.reading() as transaction:
            return read_member_entries(transaction, members, where)

    def has_items(self) -> bool:
        """Whether a sheet has been imported with items."""
        with self.reading() as transaction:
            return has_items(transaction)

    def fields(self) -> dict[str, Field]:
        """The imported fields, by name."""
        with self.reading() as transaction:
            return {field.name: field for field in known_fields(transaction).values()}

    def sheets(self) -> list[FieldSheet]:
        """The sheets that the fields came from, oldest first."""
        with self.reading() as transaction:
            return list(known_sheets(transaction).values())

    def folder_counts(self) -> dict[Path, int]:
        """How many entries lie directly in each folder."""
        query = select(folders.c.path, func.count()).select_from(entries.join(files).join(folders))
        return {as_path(path): count for path, count in self.rows(query.group_by(folders.c.path))}

    def repeated_image_ids(self) -> Integers:
        """The sorted ids of the images with several entries, that is, with identical copies."""
        query = select(entries.c.image_id).group_by(entries.c.image_id)
        with self.reading() as transaction:
            return _distinct(transaction, query.having(func.count() > 1))

    def image_labels(self) -> list[tuple[int, str]]:
        """Each distinct pair of image id and label, in order of path."""
        query = select(entries.c.image_id, LABEL).select_from(LABELLED).where(LABEL != "")
        with self.reading() as transaction:
            rows = plain_rows(transaction, query.order_by(files.c.path, entries.c.page))
            return list(dict.fromkeys(rows))

    def label_counts(self) -> dict[str, int]:
        """Entries per label, in order of label. Unlabelled entries are not counted."""
        query = select(LABEL, func.count()).select_from(LABELLED).group_by(LABEL)
        return {label: count for label, count in self.rows(query) if label is not None}

    def entry_at(self, path: AnyPath, page: int = 0, time: float | None = None) -> Entry | None:
        """The entry of an indexed path. For any map of a material, that of the material.

        For a clip it is the shot that holds the second `time`, or else the millisecond `page`.
        """
        if time is not None:
            if not (is_clip(path) and 0 <= time < _LATEST_SECOND):
                raise QueryError(f"{path}: a time applies to a clip, and counts seconds from 0")
            page = round(1000 * time)
        with self.reading() as transaction:
            query = ENTRIES.where(files.c.id == ranked_file_id(transaction, path))
            is_it = entries.c.page == page
            if is_clip(path) and read_setting(transaction, "videos"):
                # A page is a time rounded down, and the first frame may come late.
                is_it = (entries.c.shot_end > (page + 1) / 1000) & (page >= 0)
                query = query.order_by(entries.c.page).limit(1)
            found = read_entries(transaction, query.where(is_it))
        return found[0] if found else None

    def image_id_of(self, path: AnyPath, page: int = 0) -> int | None:
        """The id of the indexed image that has this file's content, wherever the file lies.

        The file is hashed unless it is indexed and unchanged. A material's spare map has no image.
        """
        query = select(entries.c.image_id).where(entries.c.page == page)
        with self.reading() as transaction:
            file_id = file_id_at(transaction, path)
            is_read = files.c.state.in_([State.RANKED, State.SPARE])
            stamp = transaction.scalar(select(files.c.stamp).where(files.c.id == file_id, is_read))
            if stamp and stamp == stamp_of(path):
                return first_id(transaction, query.where(entries.c.file_id == file_id))
        try:
            digest = content_hash(path) if Path(path).is_file() else b""
        except OSError:
            return None  # Whoever goes on to load it will learn why.
        with self.reading() as transaction:
            return first_id(transaction, query.join(images).where(images.c.content_hash == digest))

    def crops(
        self, *, ids: Ids | None = None, image_ids: Ids | None = None, tiles: bool = True
    ) -> Crops:
        """The crops (whole images and tiles) with these ids or of these images; by default all."""
        query = select(crops).where(_HAS_ENTRY)
        if not tiles:
            query = query.where(crops.c.is_whole)
        if ids is not None:
            query = query.where(among(crops.c.id, ids))
        if image_ids is not None and tiles:
            query = query.where(among(crops.c.image_id, image_ids))
        elif image_ids is not None:
            query = query.where(crops.c.id.in_(whole_crops(image_ids)))
        with self.reading() as transaction:
            numbers = chain.from_iterable(plain_rows(transaction, query))
            table = np.fromiter(numbers, np.int64).reshape(-1, len(crops.c))
        table = table[np.argsort(table[:, 0])]
        return Crops(table[:, 0], table[:, 1], table[:, 2].astype(np.bool_), table[:, 3:])

    def values(self, fingerprint: str, crop_ids: Ids) -> dict[int, bytes]:
        """One descriptor's encoded values, by crop id. Crops that lack one are left out."""
        query = select(values.c.region_id, values.c.value).where(
            _has_fingerprint(fingerprint), among(values.c.region_id, crop_ids)
        )
        with self.reading() as transaction:
            return dict(plain_rows(transaction, query))

    def all_values(self, fingerprint: str, *, whole: bool = True) -> Iterator[tuple[int, bytes]]:
        """Stream (crop id, encoded value) in order of id: of whole images, or else of tiles."""
        query = select(crops.c.id, values.c.value).join_from(crops, values).order_by(crops.c.id)
        query = query.where(_has_fingerprint(fingerprint), _HAS_ENTRY, crops.c.is_whole == whole)
        with self.reading() as transaction:
            yield from plain_rows(transaction, query)

    def bit_depth(self) -> int | None:
        """The depth at which 16-bit files that do not state theirs are read, if there are any."""
        if (depth := self.setting("bit_depth")) is None:  # No run has settled it yet.
            depth = self.scalar(select(func.max(images.c.bit_depth)).join(entries))
        return int(depth) if depth else None

    def has_videos(self) -> bool:
        """Whether the shots of clips are indexed."""
        return bool(self.setting("videos"))

    def region_name(self) -> RegionName | None:
        """The learnt region by which the images are described, if any."""
        stored = self.setting("region")
        return RegionName(*stored) if stored else None

    def region(self) -> IndexedRegion | None:
        """That region with its model."""
        with self.reading() as transaction:
            if not (stored := read_setting(transaction, "region")):
                return None
            model = transaction.execute(select(region_model.c.content)).scalar_one()
        named = RegionName(*stored)
        return IndexedRegion(model, named.label, named.name, self._find_outline)

    def outline(self, image_id: int) -> Outline | None:
        """Where that region lies in an image; None if the image was described whole."""
        query = select(outlines.c.mask, *crops.c[Box._fields]).select_from(OUTLINED)
        rows = self.rows(query.where(outlines.c.image_id == image_id)) if self.region_name() else []
        return next((Outline.decode(Box(*box), mask) for mask, *box in rows), None)

    def picture(self, entry: Entry) -> Picture:
        """Decode what was described of an entry: its region, or else all of it."""
        outline = entry.region_box and self.outline(entry.image_id)
        return outline.cut(entry.load(box=outline.box)) if outline else entry.load()

    def last_serial(self) -> int:
        """The serial of the newest value that was ever stored; 0 before the first."""
        query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        with self.reading() as transaction:
            return int(transaction.exec_driver_sql(query, (values.name,)).scalar() or 0)

    def cache_state(self) -> list[object]:
        """A JSON value that changes when entries or values come or go, or a cache file changes."""
        return [self.last_serial(), self.count(), *sorted(map(stamp_of, self.folder.glob("*.npz")))]

    def crops_changed_since(self, serial: int) -> Integers:
        """The ids of the crops that gained a value after `serial`, sorted."""
        query = select(values.c.region_id).join(crops).where(_HAS_ENTRY)
        with self.reading() as transaction:
            return _distinct(transaction, query.where(values.c.serial > int(serial)))

    def thumbnails(self, image_ids: Ids) -> dict[int, bytes]:
        """The WebP thumbnails of these images, by image id."""
        query = select(thumbnails).where(among(thumbnails.c.image_id, image_ids))
        return dict(self.rows(query))

    def descriptor_sources(self) -> list[str]:
        """The names or files of the descriptors that the collection was asked to hold.

        Some may have no values yet: see `stored_values.held_descriptors`.
        """
        return list(self.setting("descriptors", []))

    def descriptor_names(self) -> dict[str, str]:
        """By source, the name that each descriptor had when it was last indexed."""
        return dict(self.setting("descriptor_names", {}))

    def roots(self) -> list[Root]:
        """The indexed folders, in order of path. One whose files all moved away is not listed."""
        query = (
            select(roots.c.path, roots.c.online, func.count(entries.c.id))
            .select_from(roots.outerjoin(folders).outerjoin(files).outerjoin(entries))
            .group_by(roots.c.path)
            .having(roots.c.online | (func.count(files.c.id) > 0))
        )
        return [Root(as_path(path), online, count) for path, online, count in self.rows(query)]

    def skipped(self) -> list[Skipped]:
        """The files and folders that were left out and why, in order of path."""
        queries = (
            select(table.c.path, table.c.cause).where(table.c.cause.is_not(None))
            for table in (folders, files)
        )
        rows = self.rows(union_all(*queries))
        return sorted(Skipped(as_path(path), cause) for path, cause in rows)


def _distinct(transaction: Transaction, query: Select[Any]) -> Integers:
    """The sorted, distinct ids that a one-column query selects.

    SQLite joins them into one string, which spares a Python object for each row.
    """
    text = transaction.scalar(select(func.group_concat(query.subquery().c[0])))
    ids = np.sort(np.fromstring(text or "", np.int64, sep=","))
    return ids[np.diff(ids, prepend=0) > 0]


def _hashable(where: Filter) -> Filter:
    """The same filter, independent of the working folder and of later changes to its lists."""
    names = where.labels if isinstance(where.labels, str | None) else tuple(where.labels)
    folder = None if where.folder is None else Path(where.folder).expanduser().absolute()
    return replace(where, labels=names, folder=folder)


def _has_fingerprint(fingerprint: str) -> ColumnElement[bool]:
    descriptor = select(descriptors.c.id).where(descriptors.c.fingerprint == fingerprint)
    return values.c.descriptor_id == descriptor.scalar_subquery()
