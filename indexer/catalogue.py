"""Answers questions about a collection. Every call is thread-safe and works beside a writer.

Only images that have an entry are ever reported. One that loses its last entry and later comes
back keeps its `image_id`, but its regions and values get new ids and serials, so a cache that
follows either will pick it up.

The writers are functions that take a catalogue: `pipeline.index_folders`, `labels.set_labels`,
`label_files.import_labels` and `removal.forget_root`.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Select, exists, func, or_, select

from graindex.indexer.arrays import Integers
from graindex.indexer.storage.database import Database, among, as_path, below, first_id, plain_rows
from graindex.indexer.storage.records import Entry, Filter, Map, Regions, Root, Skipped
from graindex.indexer.storage.schema import (
    State,
    descriptors,
    entries,
    files,
    folders,
    images,
    labels,
    materials,
    regions,
    roots,
    thumbnails,
    values,
)
from graindex.indexer.walk import content_hash, stamp_of

__all__ = ["Catalogue", "Entry", "Filter", "Map", "Regions", "Root", "Skipped"]

Ids = Iterable[int] | Integers
AnyPath = str | os.PathLike[str]

_LABEL = func.coalesce(labels.c.edited, labels.c.imported, folders.c.label)
_LABELLED = entries.join(files).join(folders).outerjoin(labels)
_IS_LIVE = exists().where(entries.c.image_id == regions.c.image_id)
_ENTRIES = select(
    entries.c.id,
    files.c.path,
    entries.c.page,
    _LABEL.label("label"),
    entries.c.image_id,
    images.c.width,
    images.c.height,
    roots.c.online,
    roots.c.path.label("root"),
    materials.c.name,
    files.c.material_id,
).select_from(_LABELLED.join(images).join(roots).outerjoin(materials))


class Catalogue(Database):
    """The files, labels and stored values of the collection in a folder, opened or created."""

    def entries(
        self,
        *,
        image_ids: Ids | None = None,
        where: Filter | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Entry]:
        """Ranked files in order of path and page: one per material, and every copy."""
        # The ids come first, so that the rows before a late page are not read in full.
        conditions, order = list(_conditions(where)), (files.c.path, entries.c.page)
        tables = _LABELLED.join(images) if conditions else entries.join(files)
        chosen = select(entries.c.id).select_from(tables).where(*conditions)
        if image_ids is not None:
            chosen = chosen.where(among(entries.c.image_id, image_ids))
        elif limit is not None:
            # Always true, but it has SQLite follow the index of paths instead of sorting them all.
            chosen = chosen.where(files.c.path > b"")
        chosen = chosen.order_by(*order).offset(offset).limit(limit).correlate(None)
        with self.reading() as connection:
            return _read_entries(
                connection, _ENTRIES.where(entries.c.id.in_(chosen)).order_by(*order)
            )

    def count(self, where: Filter | None = None) -> int:
        """How many entries pass."""
        with self.reading() as connection:
            return int(connection.execute(_passing(func.count(entries.c.id), where)).scalar_one())

    def image_ids(self, where: Filter | None = None) -> Integers:
        """The images with an entry that passes, sorted."""
        return self._distinct(_passing(entries.c.image_id, where))

    def label_counts(self) -> dict[str, int]:
        """Entries per label, in order of label. Unlabelled entries are not counted."""
        query = select(_LABEL, func.count()).select_from(_LABELLED).group_by(_LABEL)
        with self.reading() as connection:
            return {label: n for label, n in connection.execute(query) if label is not None}

    def entry_at(self, path: AnyPath, page: int = 0) -> Entry | None:
        """The entry of an indexed path. For any map of a material, that of the material."""
        with self.reading() as connection:
            query = _ENTRIES.where(files.c.id == ranked_file_id(connection, path))
            found = _read_entries(connection, query.where(entries.c.page == page))
        return found[0] if found else None

    def is_unchanged(self, path: AnyPath) -> bool:
        """Whether the file is on disk just as it was when it was indexed."""
        query = select(files.c.stamp).where(files.c.state.in_([State.RANKED, State.SPARE]))
        with self.reading() as connection:
            stamp = connection.scalar(query.where(files.c.id == _file_id(connection, path)))
        return bool(stamp) and stamp == stamp_of(Path(path))

    def image_id_of(self, path: AnyPath, page: int = 0) -> int | None:
        """The indexed image with this file's content, wherever the file lies.

        An unchanged indexed file is not even read. A map that is not ranked has no image.
        """
        query = select(entries.c.image_id).where(entries.c.page == page)
        if self.is_unchanged(path):
            with self.reading() as connection:
                return first_id(
                    connection, query.where(entries.c.file_id == _file_id(connection, path))
                )
        try:
            digest = content_hash(Path(path)) if Path(path).is_file() else b""
        except OSError:
            return None  # whoever goes on to load it will learn why
        with self.reading() as connection:
            return first_id(connection, query.join(images).where(images.c.content_hash == digest))

    def regions(
        self, *, after: int = 0, ids: Ids | None = None, image_ids: Ids | None = None
    ) -> Regions:
        """The regions with an id above `after`: each image's whole, and its tiles."""
        query = select(regions).where(_IS_LIVE)
        if after:
            query = query.where(regions.c.id > int(after))
        if ids is not None:
            query = query.where(among(regions.c.id, ids))
        if image_ids is not None:
            query = query.where(among(regions.c.image_id, image_ids))
        with self.reading() as connection:
            numbers = chain.from_iterable(plain_rows(connection, query))
            table = np.fromiter(numbers, np.int64).reshape(-1, len(regions.c))
        table = table[np.argsort(table[:, 0])]
        return Regions(table[:, 0], table[:, 1], table[:, 2].astype(np.bool_), table[:, 3:])

    def values(self, fingerprint: str, region_ids: Ids) -> dict[int, bytes]:
        """Stored values by region id. Regions that lack one are left out."""
        query = select(values.c.region_id, values.c.value).where(
            _is_of(fingerprint), among(values.c.region_id, region_ids)
        )
        with self.reading() as connection:
            return {row.region_id: row.value for row in connection.execute(query)}

    def all_values(self, fingerprint: str, *, whole: bool = True) -> Iterator[tuple[int, bytes]]:
        """Stream (region id, value) in order of id: of whole images, or of tiles."""
        query = _valued(fingerprint, regions.c.id, values.c.value).order_by(regions.c.id)
        query = query.where(regions.c.is_whole == whole)
        with self.reading() as connection:
            yield from plain_rows(connection, query)

    def count_described(self, fingerprint: str) -> int:
        """How many images have a value with this fingerprint for their whole region."""
        query = _valued(fingerprint, func.count()).where(regions.c.is_whole)
        with self.reading() as connection:
            return int(connection.execute(query).scalar_one())

    def last_serial(self) -> int:
        """The serial of the newest value that was ever stored; 0 before the first."""
        query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        with self.reading() as connection:
            return int(connection.exec_driver_sql(query, (values.name,)).scalar() or 0)

    def regions_changed_since(self, serial: int) -> Integers:
        """The ids of the regions that gained a value after `serial`, sorted."""
        query = select(values.c.region_id).join(regions).where(_IS_LIVE)
        return self._distinct(query.where(values.c.serial > int(serial)))

    def thumbnails(self, image_ids: Ids) -> dict[int, bytes]:
        query = select(thumbnails).where(among(thumbnails.c.image_id, image_ids))
        with self.reading() as connection:
            return {row.image_id: row.data for row in connection.execute(query)}

    def descriptor_sources(self) -> list[str]:
        """The descriptors that the collection was asked to hold; see `count_described`."""
        return list(self.setting("descriptors", []))

    def roots(self) -> list[Root]:
        """The indexed folders, in order of path. One whose files all moved away is not listed."""
        query = (
            select(roots.c.path, roots.c.online, func.count(entries.c.id))
            .select_from(roots.outerjoin(folders).outerjoin(files).outerjoin(entries))
            .group_by(roots.c.path)
        )
        with self.reading() as connection:
            rows = connection.execute(query)
            return [Root(as_path(path), online, n) for path, online, n in rows if online or n]

    def skipped(self) -> list[Skipped]:
        """What was left out and why, in order of path."""
        with self.reading() as connection:
            return sorted(
                Skipped(as_path(path), cause)
                for table in (folders, files)
                for path, cause in connection.execute(
                    select(table.c.path, table.c.cause).where(table.c.cause.is_not(None))
                )
            )

    def _distinct(self, query: Select[Any]) -> Integers:
        """One column of integers. As a single string, a million take no million Python objects."""
        with self.reading() as connection:
            text = connection.scalar(select(func.group_concat(query.subquery().c[0])))
        ids = np.sort(np.fromstring(text or "", np.int64, sep=","))
        return ids[np.diff(ids, prepend=0) > 0]


def ranked_file_id(connection: Connection, path: AnyPath) -> int | None:
    """The file with entries that an indexed path leads to: itself, or another of its material."""
    file_id = _file_id(connection, path)
    material = connection.scalar(select(files.c.material_id).where(files.c.id == file_id))
    is_it = files.c.id == file_id if material is None else files.c.material_id == material
    query = select(files.c.id).join(entries).where(is_it)
    return first_id(connection, query.order_by(files.c.state != State.RANKED).limit(1))


def _file_id(connection: Connection, path: AnyPath) -> int | None:
    for spelling in _spellings(path):
        query = select(files.c.id).where(files.c.path == os.fsencode(spelling))
        if (file_id := connection.scalar(query)) is not None:
            return int(file_id)
    return None


def _spellings(path: AnyPath) -> Iterator[Path]:
    """How a path may be stored: links up to its root are resolved, and those below it are not."""
    absolute = Path(path).expanduser().absolute()
    yield absolute
    for folder in (*absolute.parents, absolute):
        yield Path(os.path.realpath(folder), absolute.relative_to(folder))


def _conditions(where: Filter | None) -> Iterator[ColumnElement[bool]]:
    if where is None:
        return
    if where.labels is not None:
        wanted = [where.labels] if isinstance(where.labels, str) else where.labels
        yield func.coalesce(_LABEL, "").in_([label or "" for label in wanted])
    if where.folder is not None:
        yield or_(*(below(files.c.path, folder) for folder in set(_spellings(where.folder))))
    if where.min_side is not None:
        yield func.min(images.c.width, images.c.height) >= where.min_side
    if where.max_side is not None:
        yield func.max(images.c.width, images.c.height) <= where.max_side


def _passing(column: ColumnElement[int], where: Filter | None) -> Select[Any]:
    conditions = list(_conditions(where))
    return (
        select(column)
        .select_from(_LABELLED.join(images) if conditions else entries)
        .where(*conditions)
    )


def _is_of(fingerprint: str) -> ColumnElement[bool]:
    descriptor = select(descriptors.c.id).where(descriptors.c.fingerprint == fingerprint)
    return values.c.descriptor_id == descriptor.scalar_subquery()


def _valued(fingerprint: str, *columns: ColumnElement[Any]) -> Select[Any]:
    return select(*columns).select_from(regions.join(values)).where(_is_of(fingerprint), _IS_LIVE)


def _read_entries(connection: Connection, query: Select[Any]) -> list[Entry]:
    rows = connection.execute(query).all()
    maps = defaultdict(list)
    if material_ids := {row.material_id for row in rows} - {None}:
        members = select(files.c.material_id, files.c.role, files.c.path).where(
            among(files.c.material_id, material_ids)
        )
        for material_id, role, path in connection.execute(members.order_by(files.c.priority)):
            maps[material_id].append(Map(role, as_path(path)))
    root_paths = {root: as_path(root) for root in {row.root for row in rows}}
    return [
        Entry(
            id=row.id,
            path=as_path(row.path),
            page=row.page,
            label=row.label,
            image_id=row.image_id,
            width=row.width,
            height=row.height,
            online=row.online,
            root=root_paths[row.root],
            material=row.name,
            maps=tuple(maps.get(row.material_id, ())),
        )
        for row in rows
    ]
