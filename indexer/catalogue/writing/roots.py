"""Add, merge and delete roots, and record which of them are online or have moved."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from sqlalchemy import ColumnElement, delete, func, insert, select, update

from graindex.core.files import AnyPath
from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.schema import State, entries, files, folders, proposals, roots
from graindex.indexer.catalogue.sql import as_path, first_id, in_root
from graindex.indexer.catalogue.writing.entries import count_files, drop_entries
from graindex.indexer.catalogue.writing.files import mark_dirty, requeue_spare_maps
from graindex.indexer.catalogue.writing.materials import withdraw_proposals


def root_ids(transaction: Transaction) -> dict[Path, int]:
    """The id of every root, by path."""
    return {as_path(row.path): row.id for row in transaction.execute(select(roots))}


def find_root(transaction: Transaction, spellings: Iterable[AnyPath]) -> int | None:
    """The id of the root that is stored under one of these paths."""
    paths = [os.fsencode(path) for path in spellings]
    return first_id(transaction, select(roots.c.id).where(roots.c.path.in_(paths)))


def offline_roots(database: Database) -> list[Path]:
    """The sorted paths of the offline roots that still have folders in the catalogue."""
    query = select(roots.c.path).join(folders).where(~roots.c.online).distinct()
    return sorted(as_path(path) for (path,) in database.rows(query))


def add_root(transaction: Transaction, path: Path) -> int:
    """Insert an online root, and return its id."""
    return transaction.execute(insert(roots).values(path=os.fsencode(path), online=True)).lastrowid


def set_online(transaction: Transaction, root_id: int, online: bool) -> None:
    """Mark a root online or offline. If it already is, the revision does not change."""
    differs = update(roots).where(roots.c.id == root_id, roots.c.online != online)
    transaction.execute(differs.values(online=online))


def merge_inner_roots(transaction: Transaction, root_id: int, inner: Mapping[int, bool]) -> None:
    """Give a root the folders of the roots inside it. `inner` says, by id, which are online.

    An offline one with images stays a root: as a part of the outer one it would look deleted.
    """
    for inner_id, online in inner.items():
        set_online(transaction, inner_id, online)
        if online or not has_folders(transaction, inner_id):
            taken = update(folders).where(folders.c.root_id == inner_id)
            transaction.execute(taken.values(root_id=root_id))
            transaction.execute(delete(roots).where(roots.c.id == inner_id))
            mark_dirty(transaction)


def delete_root_if_empty(transaction: Transaction, root_id: int) -> None:
    """Delete a root that has no folders in the catalogue."""
    if not has_folders(transaction, root_id):
        transaction.execute(delete(roots).where(roots.c.id == root_id))


def has_folders(transaction: Transaction, root_id: int) -> bool:
    """Whether the catalogue has folders with images, or that cannot be listed, in a root."""
    return bool(transaction.scalar(select(folders.c.id).where(folders.c.root_id == root_id)))


def delete_root(transaction: Transaction, root_id: int) -> int:
    """Delete a root with its folders, files and entries. Returns how many files had entries."""
    held = select(files.c.id).where(in_root(root_id))
    removed = count_files(transaction, entries.c.file_id.in_(held))
    drop_entries(transaction, entries.c.file_id.in_(held))
    material_ids = set(transaction.scalars(held.with_only_columns(files.c.material_id)))
    withdraw_proposals(transaction, proposals.c.file_id.in_(held))
    transaction.execute(delete(roots).where(roots.c.id == root_id))
    # A material may have maps in another root. The next run then ranks one of those.
    requeue_spare_maps(transaction, material_ids)
    mark_dirty(transaction)
    return removed


def roots_with_new_copies(transaction: Transaction) -> list[tuple[int, Path, int]]:
    """Roots that may have moved: (id, path, number of files whose content arrived elsewhere)."""
    query = select(roots.c.id, roots.c.path, func.count())
    query = query.select_from(files.join(folders).join(roots)).where(_has_new_copy())
    rows = transaction.execute(query.group_by(roots.c.id))
    return [(root_id, as_path(path), copied) for root_id, path, copied in rows]


def count_ranked_in_root(transaction: Transaction, root_id: int) -> int:
    """The number of ranked files in a root."""
    query = select(func.count()).where(in_root(root_id), files.c.state == State.RANKED)
    return transaction.execute(query).scalar_one()


def mark_moved(transaction: Transaction, root_id: int) -> None:
    """Mark as gone the files of a root whose content has arrived elsewhere.

    The other ranked files stay, offline, with the other maps of their materials.
    """
    gone = update(files).where(in_root(root_id)).values(state=State.GONE)
    transaction.execute(gone.where(_has_new_copy()))
    siblings = files.alias()
    staying = select(siblings.c.id).where(
        siblings.c.material_id == files.c.material_id, siblings.c.state == State.RANKED
    )
    transaction.execute(gone.where(files.c.state != State.RANKED, ~staying.exists()))
    # If the root comes back after all, no digest matches, so its files are compared one by one.
    transaction.execute(update(folders).where(folders.c.root_id == root_id).values(listing=b""))


def _has_new_copy() -> ColumnElement[bool]:
    """Whether a file was ranked before this run, and its content has just arrived in another."""
    arrivals = files.alias()
    is_copied = files.c.content_hash.in_(select(arrivals.c.content_hash).where(arrivals.c.arrived))
    return is_copied & ~files.c.arrived & func.likely(files.c.state == State.RANKED)
