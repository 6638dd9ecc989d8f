"""Upgrade a catalogue of an earlier format, in the caller's one transaction.

A kill therefore leaves the old format or the new one. Upgrades only add tables and columns, and
searching reads those only once something is stored in them, so a read-only collection of an earlier
format opens as it is.
"""

from sqlalchemy import Column, Connection, func, select, update
from sqlalchemy.schema import CreateColumn

from graindex.indexer.catalogue.schema import (
    FORMAT,
    State,
    entries,
    files,
    folders,
    images,
    labels,
    metadata,
)

_NEW_COLUMNS = {
    2: (files.c.bit_depth, images.c.loader, *labels.c["former_hashes", "is_copy"]),
    3: (labels.c.record_id,),
    4: tuple(entries.c["shot_start", "shot_end"]),
}


def stored_format(connection: Connection) -> int:
    """The format of the catalogue; 0 if it has no tables yet."""
    return int(connection.exec_driver_sql("PRAGMA user_version").scalar_one())


def upgrade(connection: Connection) -> None:
    """Bring a catalogue to `FORMAT`. One that has it, or has no tables yet, is left alone."""
    stored = stored_format(connection)
    if not 0 < stored < FORMAT:
        return
    for version in range(stored + 1, FORMAT + 1):
        for column in _NEW_COLUMNS[version]:
            _add_column(connection, column)
    metadata.create_all(connection)  # Only the tables that are missing.
    for table in metadata.sorted_tables:
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    if stored == 1:
        _plan_rereading(connection)
    connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT}")


def _plan_rereading(connection: Connection) -> None:
    """Mark what the next run must look at again in a collection that loader 1 has read."""
    # Until they are measured, 16-bit files count as needing the depth that they were read at.
    read_at = select(func.max(images.c.bit_depth)).select_from(images.join(entries))
    read_at = read_at.where(entries.c.file_id == files.c.id)
    connection.execute(update(files).values(bit_depth=read_at.scalar_subquery()))
    # No listing has this digest, and no file this stamp: every folder is compared afresh, and
    # every file that was refused is tried again.
    connection.execute(update(folders).where(folders.c.listing.is_not(None)).values(listing=b""))
    connection.execute(update(files).where(files.c.state == State.SKIPPED).values(stamp="retry"))


def _add_column(connection: Connection, column: Column[int]) -> None:
    definition = CreateColumn(column).compile(connection)
    connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")
