"""Store what a scan found in each folder, and keep folder labels up to date."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Executable, Table, bindparam, delete, exists, insert, select, update
from sqlalchemy.dialects.sqlite import insert as upsert

from graindex.core.walk import Listing
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.labels.from_folders import folder_labels
from graindex.indexer.catalogue.materials import Parts
from graindex.indexer.catalogue.schema import State, files, folders, materials, roots
from graindex.indexer.catalogue.sql import among, at_or_below, plain_rows
from graindex.indexer.catalogue.writing.files import UPDATE_FILE, mark_dirty, requeue_spare_maps
from graindex.indexer.catalogue.writing.materials import record_proposals, sole_material


class StoredFolder(NamedTuple):
    """A folder as the last scan saw it: its `Listing.digest`, or why it could not be listed."""

    id: int
    digest: bytes | None
    cause: str | None

    def matches(self, listing: Listing) -> bool:
        """Whether a new listing shows no change."""
        return self.cause == listing.cause and (bool(self.cause) or self.digest == listing.digest())


def holds_folder(transaction: Transaction, path: Path) -> bool:
    """Whether the catalogue has a folder at or below a path."""
    query = select(folders.c.id).where(at_or_below(folders.c.path, path))
    return bool(transaction.scalar(query.limit(1)))


def stored_folders(database: Database, root_id: int, path: Path) -> dict[bytes, StoredFolder]:
    """A root's folders at or below a path, by encoded path."""
    query = select(folders.c.path, folders.c.id, folders.c.listing, folders.c.cause)
    query = query.where(folders.c.root_id == root_id, at_or_below(folders.c.path, path))
    with database.reading() as transaction:
        return {row[0]: StoredFolder(*row[1:]) for row in plain_rows(transaction, query)}


def record_listings(
    database: Database, root_id: int, listings: Sequence[Listing], *, gone: Sequence[int] = ()
) -> None:
    """Store the listings of changed folders, and empty the folders whose ids are in `gone`.

    In one transaction, new and changed files become pending, and missing ones gone.
    """
    if not listings and not gone:
        return
    with database.writing() as transaction:
        mark_dirty(transaction)
        for listing in listings:
            _record_folder(transaction, root_id, listing)
        emptied = update(folders).where(among(folders.c.id, gone))
        transaction.execute(emptied.values(listing=None, cause=None))
        lost = update(files).where(among(files.c.folder_id, gone)).values(state=State.GONE)
        material_ids = set(transaction.scalars(lost.returning(files.c.material_id)))
        requeue_spare_maps(transaction, material_ids)


def relabel_folders(transaction: Transaction) -> None:
    """Derive every folder's label again: one new folder can change what tells the others apart."""
    query = select(roots.c.path, folders.c.id, folders.c.path, sole_material(), folders.c.label)
    query = query.join_from(folders, roots).where(folders.c.listing.is_not(None))
    by_root: dict[bytes, dict[Parts, str | None]] = defaultdict(dict)
    before = {}
    for root, id_, path, material, label in plain_rows(transaction, query):
        folder = _parts(path)
        by_root[root][folder] = material
        before[folder] = id_, label
    after = folder_labels({_parts(root): inside for root, inside in by_root.items()})
    changes = [
        {"at": id_, "label": after[folder]}
        for folder, (id_, label) in before.items()
        if after[folder] != label
    ]
    if changes:
        transaction.execute(update(folders).where(folders.c.id == bindparam("at")), changes)


def delete_empty_folders_and_materials(transaction: Transaction) -> None:
    """Delete the folders and materials without files. A folder that cannot be listed stays."""
    is_empty = ~exists().where(files.c.folder_id == folders.c.id)
    if transaction.execute(delete(folders).where(is_empty, folders.c.cause.is_(None))).rowcount:
        relabel_folders(transaction)
    transaction.execute(
        delete(materials).where(~exists().where(files.c.material_id == materials.c.id))
    )


def _parts(path: bytes) -> Parts:
    """Split a stored path. `Path.parts` is several times slower, and there are many folders."""
    return tuple(os.fsdecode(path).rstrip(os.sep).split(os.sep))  # noqa: PTH206


def _upsert(table: Table, key: str, *columns: str) -> Executable:
    """A statement that inserts a row, or updates the one with its `key`, and returns its id."""
    statement = upsert(table)
    changes = {name: statement.excluded[name] for name in columns}
    return statement.on_conflict_do_update([key], set_=changes).returning(table.c.id)


_PUT_UNLISTED = _upsert(folders, "path", "root_id", "cause")
_PUT_LISTED = _upsert(folders, "path", "root_id", "cause", "listing")
_FILES_OF = select(*files.c["path", "id", "state", "stamp", "material_id"]).where(
    files.c.folder_id == bindparam("folder_id")
)


def _record_folder(transaction: Transaction, root_id: int, listing: Listing) -> None:
    """Store one folder's listing and files, or why it could not be listed."""
    row: dict[str, object] = {
        "path": os.fsencode(listing.folder),
        "root_id": root_id,
        "cause": listing.cause,
    }
    if listing.cause:
        transaction.execute(_PUT_UNLISTED, row).scalar_one()
        return
    row["listing"] = listing.digest()
    folder_id = transaction.execute(_PUT_LISTED, row).scalar_one()
    _record_files(transaction, folder_id, listing)
    record_proposals(transaction, folder_id, listing)


def _record_files(transaction: Transaction, folder_id: int, listing: Listing) -> None:
    """Compare a listing with the stored files: new and changed become pending, missing gone."""
    unseen = {row.path: row for row in transaction.execute(_FILES_OF, {"folder_id": folder_id})}
    new, changed, touched = [], [], set()
    for name, stamp in sorted(listing.stamps.items()):
        path = os.fsencode(listing.folder.rstrip(os.sep) + os.sep + name)
        old = unseen.pop(path, None)
        if old and old.state != State.GONE and old.stamp == stamp:
            continue
        row = {"stamp": stamp, "state": State.PENDING, "cause": None}
        if old:
            changed.append(row | {"at": old.id, "bit_depth": None})
            touched.add(old.material_id)
        else:
            new.append(row | {"path": path, "folder_id": folder_id})
    gone = [{"at": old.id, "state": State.GONE} for old in unseen.values()]
    for statement, rows in ((insert(files), new), (UPDATE_FILE, changed), (UPDATE_FILE, gone)):
        if rows:
            transaction.execute(statement, rows)
    if touched := (touched | {old.material_id for old in unseen.values()}) - {None}:
        requeue_spare_maps(transaction, touched)
