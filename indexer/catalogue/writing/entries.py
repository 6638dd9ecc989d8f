"""Add and drop entries, the links from a page of a file to the image that it shows."""

import time
from collections.abc import Collection

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, update

from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.records import Span
from graindex.indexer.catalogue.schema import entries, images
from graindex.indexer.catalogue.sql import among

_ENTRIES_OF_FILE = select(entries).where(entries.c.file_id == bindparam("file_id"))
_ENTRY_OF_PAGE = select(entries.c.id, entries.c.image_id).where(
    entries.c.file_id == bindparam("file_id"), entries.c.page == bindparam("page")
)


def put_entry(
    transaction: Transaction, file_id: int, page: int, image_id: int, shot: Span | None
) -> bool:
    """Link a page of a file to an image, in place of any other. True if the page had none."""
    place = {"file_id": file_id, "page": page}
    if old := transaction.execute(_ENTRY_OF_PAGE, place).first():
        if old.image_id == image_id:
            return False
        drop_entries(transaction, entries.c.id == old.id)
    start, end = shot or (None, None)
    row = {"image_id": image_id, "shot_start": start, "shot_end": end}
    transaction.execute(insert(entries), place | row)
    return old is None


def drop_entries(transaction: Transaction, condition: ColumnElement[bool]) -> None:
    """Delete the entries that meet a condition. Their images stay until `purge_images`."""
    shown = images.c.id.in_(select(entries.c.image_id).where(condition))
    transaction.execute(update(images).where(shown).values(released=int(time.time())))
    transaction.execute(delete(entries).where(condition))


def drop_other_pages(transaction: Transaction, file_id: int, pages: Collection[int]) -> None:
    """Delete a file's entries for all pages but these."""
    stored = transaction.execute(_ENTRIES_OF_FILE, {"file_id": file_id})
    if surplus := [entry.id for entry in stored if entry.page not in pages]:
        drop_entries(transaction, among(entries.c.id, surplus))


def count_files(transaction: Transaction, *conditions: ColumnElement[bool]) -> int:
    """The number of files with an entry that meets all conditions."""
    query = select(func.count(entries.c.file_id.distinct())).where(*conditions)
    return int(transaction.execute(query).scalar_one())
