"""Move files from one `State` to another, and keep the catalogue's dirty flag.

The catalogue is *dirty* from the first change to its files until a run has read them all, carried
labels over and deleted the gone ones. A run that finds it clean skips those steps.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, delete, func, select, tuple_, update

from graindex.core.text import as_text
from graindex.indexer.catalogue.database import Database, Transaction, read_setting, write_setting
from graindex.indexer.catalogue.schema import State, entries, files
from graindex.indexer.catalogue.sql import among, below
from graindex.indexer.catalogue.writing.entries import count_files, drop_entries, drop_other_pages

UPDATE_FILE = update(files).where(files.c.id == bindparam("at"))
"""Sets the given columns of the file whose id is the parameter `at`."""

_DIRTY = "unsettled"  # The flag's key among the stored settings.


class PendingFile(NamedTuple):
    """A file that is still to be read.

    Attributes:
        content_hash: From the last time it was read, if ever.
        arrived: It has had new content since the catalogue was last clean.
        bit_depth: What its 16-bit samples need, if that has been measured at this `stamp`.
    """

    id: int
    path: Path
    stamp: str
    material_id: int | None
    content_hash: bytes | None
    arrived: bool
    bit_depth: int | None


def is_dirty(transaction: Transaction) -> bool:
    """Whether changes to the files are still to be worked through."""
    return bool(read_setting(transaction, _DIRTY))


def mark_dirty(transaction: Transaction, dirty: bool = True) -> None:
    """Set or clear the dirty flag."""
    write_setting(transaction, _DIRTY, dirty)


def requeue_spare_maps(transaction: Transaction, material_ids: Iterable[int | None]) -> None:
    """Make the spare maps of these materials pending, so that the best map is chosen again."""
    affected = among(files.c.material_id, filter(None, material_ids))
    spare = update(files).where(affected, func.likely(files.c.state == State.SPARE))
    transaction.execute(spare.values(state=State.PENDING))


def requeue_failures(transaction: Transaction, recipe_digest: str) -> None:
    """Make pending the failed files that may succeed now, and store this run's recipe digest.

    Those are the unreadable files, and after a change of recipe every file with a failure, as long
    as this process may read them.
    """
    is_new_recipe = read_setting(transaction, "recipe") != recipe_digest
    write_setting(transaction, "recipe", recipe_digest)
    failed = select(files.c.id, files.c.path, files.c.state).where(files.c.cause.is_not(None))
    retried = [
        id_
        for id_, path, state in transaction.execute(failed)
        if state != State.GONE
        and (is_new_recipe or state == State.UNREADABLE)
        and os.access(path, os.R_OK)
    ]
    if retried:
        again = update(files).where(among(files.c.id, retried))
        transaction.execute(again.values(state=State.PENDING, cause=None))
        mark_dirty(transaction)


def mark_spare_maps(transaction: Transaction) -> None:
    """Mark as spare each pending map whose material has a better one, pending or ranked."""
    rival = files.alias()
    better = select(rival.c.id).where(
        rival.c.material_id == files.c.material_id,
        func.likely(rival.c.state.in_([State.PENDING, State.RANKED])),
        tuple_(rival.c.priority, rival.c.path) < tuple_(files.c.priority, files.c.path),
    )
    pending = update(files).where(files.c.state == State.PENDING)
    transaction.execute(pending.where(better.exists()).values(state=State.SPARE))


def record_bit_depth(transaction: Transaction, file_id: int, stamp: str, depth: int) -> None:
    """Store the bit depth that a file's 16-bit samples were found to need."""
    transaction.execute(UPDATE_FILE, {"at": file_id, "stamp": stamp, "bit_depth": depth})


def mark_ranked(
    transaction: Transaction,
    file: PendingFile,
    *,
    stamp: str,
    content_hash: bytes,
    pages: Collection[int],
    causes: Sequence[str],
) -> None:
    """Record that a file has been read, and make it the only ranked map of its material.

    Args:
        pages: Those that have been given an entry. The entries of any others are dropped.
        causes: Why any page or descriptor failed.
    """
    if file.material_id is not None:
        siblings = (files.c.material_id == file.material_id) & (files.c.id != file.id)
        drop_entries(transaction, entries.c.file_id.in_(select(files.c.id).where(siblings)))
        demoted = update(files).where(siblings, func.likely(files.c.state == State.RANKED))
        transaction.execute(demoted.values(state=State.SPARE))
    drop_other_pages(transaction, file.id, pages)
    columns = {
        "state": State.RANKED,
        "stamp": stamp,
        "content_hash": content_hash,
        "arrived": file.arrived or file.content_hash != content_hash,
        "cause": _summary(causes),
    }
    transaction.execute(UPDATE_FILE, {"at": file.id, **columns})


def mark_failed(transaction: Transaction, file: PendingFile, state: State, cause: str) -> None:
    """Mark a file as skipped or unreadable, and let another map of its material be tried."""
    transaction.execute(UPDATE_FILE, {"at": file.id, "state": state, "cause": as_text(cause)})
    requeue_spare_maps(transaction, [file.material_id])


def record_causes(transaction: Transaction, file_id: int, causes: Sequence[str]) -> None:
    """Store why a ranked file lacks some of its values."""
    transaction.execute(UPDATE_FILE, {"at": file_id, "cause": _summary(causes)})


def clear_arrivals(transaction: Transaction) -> None:
    """Reset every `arrived` flag, once moves have been detected and labels carried over."""
    transaction.execute(update(files).where(files.c.arrived).values(arrived=False))


def remove_unranked(transaction: Transaction) -> int:
    """Drop the entries of spare, failed and gone files, and delete the gone files.

    Returns the number of files that lost their entries.
    """
    unranked = files.c.state.in_([State.SPARE, State.SKIPPED, State.UNREADABLE, State.GONE])
    is_stale = entries.c.file_id.in_(select(files.c.id).where(unranked))
    removed = count_files(transaction, is_stale)
    drop_entries(transaction, is_stale)
    transaction.execute(delete(files).where(files.c.state == State.GONE))
    return removed


def count_ranked(database: Database, folders: Sequence[Path]) -> int:
    """The number of ranked files below some folders, of which none lies inside another."""
    # All files less the few others: the index of paths counts the former without reading a row.
    others = select(files.c.path).where(files.c.state.in_(set(State) - {State.RANKED}))
    other_paths = others.cte().prefix_with("MATERIALIZED").c.path
    with database.reading() as transaction:

        def count(paths: ColumnElement[bytes]) -> int:
            queries = (select(func.count()).where(below(paths, folder)) for folder in folders)
            return sum(transaction.execute(query).scalar_one() for query in queries)

        return count(files.c.path) - count(other_paths)


def _summary(causes: Sequence[str]) -> str | None:
    """The first three different causes on one line, or None if there are none."""
    return as_text("; ".join(list(dict.fromkeys(causes))[:3])) or None
