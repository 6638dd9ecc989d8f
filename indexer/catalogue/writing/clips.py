"""Keep the shots of each distinct clip, so that no move, copy or resumed run scans it again."""

from collections.abc import Mapping

from sqlalchemy import delete, exists, insert, select

from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.records import Span
from graindex.indexer.catalogue.schema import clips, images


def stored_shots(database: Database, content_hash: bytes) -> dict[int, Span] | None:
    """The span of each shot of a clip, by page; None if this content has not been scanned."""
    with database.reading() as transaction:
        shots = transaction.scalar(select(clips.c.shots).filter_by(content_hash=content_hash))
    return shots and {page: Span(*span) for page, *span in shots}


def store_shots(transaction: Transaction, content_hash: bytes, shots: Mapping[int, Span]) -> None:
    rows = [[page, *span] for page, span in shots.items()]
    transaction.execute(insert(clips).values(content_hash=content_hash, shots=rows))


def purge_clips(transaction: Transaction) -> None:
    """Delete the shots of the clips that have no stored image."""
    is_shown = exists().where(images.c.content_hash == clips.c.content_hash)
    transaction.execute(delete(clips).where(~is_shown))
