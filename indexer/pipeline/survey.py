"""Brings the catalogue's roots, folders and files in line with the disk. It opens no image."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Table,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.dialects.sqlite import insert as upsert

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.core.text import as_text
from graindex.core.walk import Listing, is_hidden, walk
from graindex.indexer.catalogue.database import Database, write_setting
from graindex.indexer.catalogue.labels.from_folders import folder_labels
from graindex.indexer.catalogue.materials import Member, Parts, find_materials
from graindex.indexer.catalogue.schema import State, files, folders, materials, roots
from graindex.indexer.catalogue.sql import among, as_path, below, plain_rows

_FILES_PER_COMMIT = 5000


def choose_tops(database: Database, asked: Sequence[AnyPath]) -> list[Path]:
    """The folders to walk, none inside another: those asked for, or else every root."""
    with database.reading() as connection:
        known = list(_roots(connection))
        wanted = sorted({Path(os.path.realpath(Path(top).expanduser())) for top in asked or known})
        for top in wanted:
            held = select(folders.c.id).where(_in_or_below(top)).limit(1)
            if asked and not top.is_dir() and top not in known and not connection.scalar(held):
                raise CollectionError(f"{top}: {'not a' if top.exists() else 'no such'} folder")
    tops: set[Path] = set()
    for top in wanted:
        if not any(parent in tops and _reaches(parent, top) for parent in top.parents):
            tops.add(top)
    return sorted(tops)


def survey(database: Database, top: Path) -> Iterator[int]:
    """Record what changed below `top`. Yields each folder's number of files."""
    root, root_id = _claim_root(database, top)
    with database.reading() as connection:
        query = select(folders.c.path, folders.c.id, folders.c.listing, folders.c.cause)
        rows = plain_rows(connection, query.where(folders.c.root_id == root_id, _in_or_below(top)))
        unseen = {path: (id_, listing, cause) for path, id_, listing, cause in rows}

    changed: list[Listing] = []
    waiting, found = 0, False
    for listing in walk(top, root=root) if top.is_dir() else ():
        path = os.fsencode(listing.folder)
        _, digest, cause = unseen.pop(path, (None, None, None))
        if listing.cause:
            # What cannot be listed is not known to be gone.
            inside = path + os.sep.encode()
            unseen = {other: row for other, row in unseen.items() if not other.startswith(inside)}
        found |= bool(listing.stamps)
        if cause != listing.cause or (not cause and digest != listing.digest()):
            changed.append(listing)
            waiting += len(listing.stamps)
        yield len(listing.stamps)
        if waiting >= _FILES_PER_COMMIT:
            _record(database, root_id, changed)
            changed, waiting = [], 0

    online = found or (top != root and has_images(root))
    _record(database, root_id, changed, gone=[row[0] for row in unseen.values()] if online else [])
    with database.writing() as connection:
        set_online(connection, root_id, online)
        if not online and not connection.scalar(
            select(folders.c.id).where(folders.c.root_id == root_id)
        ):
            connection.execute(delete(roots).where(roots.c.id == root_id))


def has_images(root: Path) -> bool:
    """False for a root that is missing, or empty like the mount point of an unplugged drive.

    One that has become a link has moved, and is indexed where the link leads.
    """
    is_link = Path(os.path.realpath(root)) != root
    return not is_link and any(found.stamps for found in walk(root, root=root))


def set_online(connection: Connection, root_id: int, online: bool) -> None:
    differs = update(roots).where(roots.c.id == root_id, roots.c.online != online)
    connection.execute(differs.values(online=online))


def reopen_materials(connection: Connection, material_ids: Iterable[int | None]) -> None:
    """Let the spare maps of these materials stand for election again."""
    affected = among(files.c.material_id, filter(None, material_ids))
    spare = update(files).where(affected, func.likely(files.c.state == State.SPARE))
    connection.execute(spare.values(state=State.PENDING))


def relabel_folders(connection: Connection) -> None:
    """One new folder can change what tells the others apart, so all are labelled afresh."""
    query = select(roots.c.path, *folders.c["id", "path", "sole_material", "label"])
    query = query.join_from(folders, roots).where(folders.c.listing.is_not(None))
    held: dict[bytes, dict[Parts, str | None]] = defaultdict(dict)
    before = {}
    for root, id_, path, material, label in plain_rows(connection, query):
        folder = _parts(path)
        held[root][folder] = material
        before[folder] = id_, label
    after = folder_labels({_parts(root): inside for root, inside in held.items()})
    changes = [
        {"at": id_, "label": after[folder]}
        for folder, (id_, label) in before.items()
        if after[folder] != label
    ]
    if changes:
        connection.execute(update(folders).where(folders.c.id == bindparam("at")), changes)


def _parts(path: bytes) -> Parts:
    """Several times quicker than `Path.parts`, which tells over thousands of folders."""
    return tuple(os.fsdecode(path).rstrip(os.sep).split(os.sep))  # noqa: PTH206


def _roots(connection: Connection) -> dict[Path, int]:
    return {as_path(row.path): row.id for row in connection.execute(select(roots))}


def _in_or_below(top: Path) -> ColumnElement[bool]:
    return (folders.c.path == os.fsencode(top)) | below(folders.c.path, top)


def _reaches(outer: Path, inner: Path) -> bool:
    """Whether a walk from `outer` comes to `inner`."""
    return inner.is_relative_to(outer) and not any(map(is_hidden, inner.relative_to(outer).parts))


def _claim_root(database: Database, top: Path) -> tuple[Path, int]:
    """The root that `top` lies in, or `top` as a new one. It takes over the roots inside it.

    An inner root that is offline stays a root: as a part of the outer one it would look deleted.
    """
    with database.reading() as connection:
        known = _roots(connection)
    root = max((root for root in known if _reaches(root, top)), default=top)
    inner = {
        known[path]: has_images(path) for path in known if path != root and _reaches(top, path)
    }
    with database.writing() as connection:
        root_id = (
            known.get(root)
            or connection.execute(
                insert(roots).values(path=os.fsencode(root), online=True)
            ).lastrowid
        )
        for inner_id, present in inner.items():
            set_online(connection, inner_id, present)
            if present:
                taken = update(folders).where(folders.c.root_id == inner_id)
                connection.execute(taken.values(root_id=root_id))
                connection.execute(delete(roots).where(roots.c.id == inner_id))
                write_setting(connection, "unsettled", True)
    return root, root_id


def _record(
    database: Database, root_id: int, listings: list[Listing], *, gone: Sequence[int] = ()
) -> None:
    if not listings and not gone:
        return
    with database.writing() as connection:
        write_setting(connection, "unsettled", True)
        for listing in listings:
            _record_folder(connection, root_id, listing)
        emptied = update(folders).where(among(folders.c.id, gone))
        connection.execute(emptied.values(listing=None, cause=None))
        lost = update(files).where(among(files.c.folder_id, gone)).values(state=State.GONE)
        reopen_materials(connection, set(connection.scalars(lost.returning(files.c.material_id))))


def _upsert(table: Table, key: str, *columns: str, **changes: Any) -> Executable:
    """A statement that inserts a row, or updates the one with its key, and gives its id."""
    statement = upsert(table)
    changes |= {name: statement.excluded[name] for name in columns}
    return statement.on_conflict_do_update([key], set_=changes).returning(table.c.id)


_PUT_MATERIAL = _upsert(materials, "key", "name")
_PUT_UNLISTED = _upsert(folders, "path", "root_id", "cause")
# Multiplying keeps a null, and marks a measured bit depth as due again.
_PUT_LISTED = _upsert(
    folders,
    "path",
    "root_id",
    "cause",
    "listing",
    "sole_material",
    bit_depth=folders.c.bit_depth * 0,
)


def _record_folder(connection: Connection, root_id: int, listing: Listing) -> None:
    row: dict[str, object] = {
        "path": os.fsencode(listing.folder),
        "root_id": root_id,
        "cause": listing.cause,
    }
    if listing.cause:
        connection.execute(_PUT_UNLISTED, row).scalar_one()
        return
    members = find_materials(Path(listing.folder), listing.stamps)
    names = {member.name for member in members.values()}
    is_sole = len(names) == 1 and len(members) == len(listing.stamps)
    row |= {"listing": listing.digest(), "sole_material": as_text(*names) if is_sole else None}
    _record_files(connection, connection.execute(_PUT_LISTED, row).scalar_one(), listing, members)


_FACTS = ("stamp", "material_id", "role", "priority")
_FILES_OF = select(files.c.path, files.c.id, files.c.state, *files.c[_FACTS]).where(
    files.c.folder_id == bindparam("folder_id")
)
UPDATE_FILE = update(files).where(files.c.id == bindparam("at"))


def _record_files(
    connection: Connection, folder_id: int, listing: Listing, members: dict[str, Member]
) -> None:
    material_ids = _material_ids(connection, members.values())
    unseen = {row.path: row for row in connection.execute(_FILES_OF, {"folder_id": folder_id})}
    new, changed, touched = [], [], set()
    for name, stamp in sorted(listing.stamps.items()):
        path = os.fsencode(listing.folder.rstrip(os.sep) + os.sep + name)
        member = members.get(name)
        place = (material_ids[member.key], member.role, member.priority) if member else (None,) * 3
        old = unseen.pop(path, None)
        if old and old.state != State.GONE and old[3:] == (stamp, *place):
            continue
        row = dict(zip(_FACTS, (stamp, *place), strict=True), state=State.PENDING, cause=None)
        if old:
            changed.append(row | {"at": old.id})
            touched.add(old.material_id)
        else:
            new.append(row | {"path": path, "folder_id": folder_id})
    gone = [{"at": old.id, "state": State.GONE} for old in unseen.values()]
    for statement, rows in ((insert(files), new), (UPDATE_FILE, changed), (UPDATE_FILE, gone)):
        if rows:
            connection.execute(statement, rows)
    if touched := (touched | {old.material_id for old in unseen.values()}) - {None}:
        reopen_materials(connection, touched)


def _material_ids(connection: Connection, members: Iterable[Member]) -> dict[str, int]:
    return {
        key: connection.execute(
            _PUT_MATERIAL, {"key": os.fsencode(key), "name": as_text(name)}
        ).scalar_one()
        for key, name in {member.key: member.name for member in members}.items()
    }
