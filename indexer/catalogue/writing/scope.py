"""Change what a collection indexes: clips or none, and whole images or one region of each."""

from sqlalchemy import delete, insert, select, update

from graindex.indexer.catalogue.database import Transaction, read_setting, write_setting
from graindex.indexer.catalogue.region import IndexedRegion
from graindex.indexer.catalogue.schema import State, entries, files, folders, images, region_model
from graindex.indexer.catalogue.sql import among, as_path, plain_rows
from graindex.indexer.catalogue.writing.files import mark_dirty
from graindex.indexer.loader import is_clip


def set_videos(transaction: Transaction, videos: bool) -> None:
    """Record whether clips are indexed. If no longer, those of every root count as deleted."""
    if videos == read_setting(transaction, "videos", False):
        return
    write_setting(transaction, "videos", videos)
    if not videos:
        rows = plain_rows(transaction, select(files.c.id, files.c.path))
        is_gone = among(files.c.id, [id_ for id_, path in rows if is_clip(as_path(path))])
        transaction.execute(update(files).where(is_gone).values(state=State.GONE))
        # No listing has this digest, so their folders are compared afresh if clips are back.
        holding = folders.c.id.in_(select(files.c.folder_id).where(is_gone))
        transaction.execute(update(folders).where(holding).values(listing=b""))
        mark_dirty(transaction)


def replace_region(transaction: Transaction, region: IndexedRegion | None) -> None:
    """Store another region or none, delete every image, and make every ranked file pending.

    Values of two regions are thus never compared, wherever a run stops. Labels and fields are kept.
    """
    for table in (region_model, entries, images):
        transaction.execute(delete(table))
    if region:
        transaction.execute(insert(region_model).values(content=region.model))
    write_setting(transaction, "region", region and list(region.named))
    ranked = update(files).where(files.c.state == State.RANKED)
    transaction.execute(ranked.values(state=State.PENDING, cause=None))
    mark_dirty(transaction)
