"""Takes files out of the catalogue, once it is known which of them only moved."""

import os
import time
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath
from graindex.indexer.catalogue.database import Database, write_setting
from graindex.indexer.catalogue.labels.explicit import carry_labels
from graindex.indexer.catalogue.schema import State, entries, files, folders, materials, roots
from graindex.indexer.catalogue.sql import as_path
from graindex.indexer.pipeline.store import drop_entries, purge_images
from graindex.indexer.pipeline.survey import (
    has_images,
    relabel_folders,
    reopen_materials,
    set_online,
)

KEEP_SECONDS = 30 * 24 * 3600
"""How long the values of a deleted file are kept, in case it turns up in another folder."""


def settle(connection: Connection) -> int:
    """End a run's changes, after every new file has been read. Gives the files that left."""
    _leave_moved_roots(connection)
    carry_labels(connection)
    connection.execute(update(files).where(files.c.arrived).values(arrived=False))
    removed = _remove_unranked(connection)
    purge_images(connection, released_by=time.time() - KEEP_SECONDS)
    write_setting(connection, "unsettled", False)
    return removed


def forget_root(database: Database, folder: AnyPath) -> int:
    """Drop a root with its entries, values and thumbnails, and give the number of files dropped.

    No file on disk is touched. Explicit labels are kept, in case the same files are indexed again.
    """
    given = Path(folder).expanduser().absolute()
    spellings = [os.fsencode(given), os.fsencode(os.path.realpath(given))]
    with database.writer_lock(), database.writing() as connection:
        root_id = connection.scalar(select(roots.c.id).where(roots.c.path.in_(spellings)))
        if root_id is None:
            raise CollectionError(f"{folder}: not a root of this collection")
        held = select(files.c.id).join(folders).where(folders.c.root_id == root_id)
        removed = _count_files(connection, entries.c.file_id.in_(held))
        drop_entries(connection, entries.c.file_id.in_(held))
        shared = set(connection.scalars(held.with_only_columns(files.c.material_id)))
        connection.execute(delete(roots).where(roots.c.id == root_id))
        # A material may have maps in another root; the next run elects one of those.
        reopen_materials(connection, shared)
        write_setting(connection, "unsettled", True)
        _tidy(connection)
        relabel_folders(connection)
        purge_images(connection, released_by=time.time())
    return removed


def _leave_moved_roots(connection: Connection) -> None:
    """A missing root has moved, and is not just offline, if most of its files arrived elsewhere."""
    arrivals = files.alias()
    has_twin = files.c.content_hash.in_(select(arrivals.c.content_hash).where(arrivals.c.arrived))
    left_behind = has_twin & ~files.c.arrived & func.likely(files.c.state == State.RANKED)
    suspects = select(roots.c.id, roots.c.path, func.count()).select_from(
        files.join(folders).join(roots)
    )
    for root_id, path, twins in connection.execute(
        suspects.where(left_behind).group_by(roots.c.id)
    ).all():
        if has_images(as_path(path)):
            continue
        set_online(connection, root_id, False)
        inside = files.c.folder_id.in_(select(folders.c.id).where(folders.c.root_id == root_id))
        ranked = select(func.count()).where(inside, files.c.state == State.RANKED)
        total = connection.execute(ranked).scalar_one()
        if 2 * twins > total:
            gone = update(files).where(inside).values(state=State.GONE)
            connection.execute(gone.where(left_behind))
            # What has no twin stays offline, with the other maps of its material.
            staying = select(arrivals.c.id).where(
                arrivals.c.material_id == files.c.material_id, arrivals.c.state == State.RANKED
            )
            connection.execute(gone.where(files.c.state != State.RANKED, ~staying.exists()))
            # Should the root come back after all, its folders have to be compared file by file.
            connection.execute(
                update(folders).where(folders.c.root_id == root_id).values(listing=b"")
            )


def _remove_unranked(connection: Connection) -> int:
    unranked = files.c.state.in_([State.SPARE, State.SKIPPED, State.UNREADABLE, State.GONE])
    is_stale = entries.c.file_id.in_(select(files.c.id).where(unranked))
    removed = _count_files(connection, is_stale)
    drop_entries(connection, is_stale)
    connection.execute(delete(files).where(files.c.state == State.GONE))
    _tidy(connection)
    return removed


def _count_files(connection: Connection, condition: ColumnElement[bool]) -> int:
    query = select(func.count(entries.c.file_id.distinct())).where(condition)
    return int(connection.execute(query).scalar_one())


def _tidy(connection: Connection) -> None:
    is_empty = ~exists().where(files.c.folder_id == folders.c.id)
    if connection.execute(delete(folders).where(is_empty, folders.c.cause.is_(None))).rowcount:
        relabel_folders(connection)
    connection.execute(
        delete(materials).where(~exists().where(files.c.material_id == materials.c.id))
    )
