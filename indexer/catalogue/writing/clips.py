"""Keep the shots of each distinct clip, so that no move, copy or resumed run scans it again."""

from sqlalchemy import delete, exists, insert, select

from graindex.indexer.catalogue.database import Database, Transaction
from graindex.indexer.catalogue.records import Shots, Span
from graindex.indexer.catalogue.schema import clips, images


def stored_shots(database: Database, content_hash: bytes) -> Shots | None:
    """The shots of a clip; None if this content has not been scanned."""
    with database.reading() as transaction:
        row = transaction.execute(select(clips).filter_by(content_hash=content_hash)).first()
    return Shots({page: Span(*span) for page, *span in row.shots}, row.cause) if row else None


def store_shots(transaction: Transaction, content_hash: bytes, shots: Shots) -> None:
    """Store the shots of a clip that has just been scanned."""
    rows = [[page, *span] for page, span in shots.spans.items()]
    transaction.execute(
        insert(clips).values(content_hash=content_hash, shots=rows, cause=shots.cause)
    )


def purge_clips(transaction: Transaction) -> None:
    """Delete the shots of the clips that have no stored image."""
    is_shown = exists().where(images.c.content_hash == clips.c.content_hash)
    transaction.execute(delete(clips).where(~is_shown))
