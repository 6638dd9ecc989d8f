"""Make files pending that have not changed, but would now be read as other pixels.

That happens when the collection's bit depth changes, and when a new version of the loader comes.
"""

from sqlalchemy import ColumnElement, func, select, update

from graindex.indexer.catalogue.database import Transaction, write_setting
from graindex.indexer.catalogue.schema import ONLINE_FILES, State, entries, files, images
from graindex.indexer.catalogue.writing.files import mark_dirty
from graindex.indexer.decoding.tone import SENSOR_DEPTHS
from graindex.indexer.loader import VERSION

_IS_LIVE = func.likely(files.c.state.in_([State.PENDING, State.RANKED]))


def settle_bit_depth(transaction: Transaction) -> int:
    """Set the collection's bit depth to the most that a file needs, and return it; 0 if none does.

    Files that were read at another depth become pending.
    """
    needs = select(files.c.bit_depth).where(files.c.bit_depth > 0, _IS_LIVE)
    depth = transaction.scalar(needs.order_by(files.c.bit_depth.desc()).limit(1)) or 0
    write_setting(transaction, "bit_depth", depth)
    if depth:
        _requeue(transaction, images.c.bit_depth.in_(set(SENSOR_DEPTHS) - {depth}))
    return depth


def requeue_outdated(transaction: Transaction) -> None:
    """Make pending the files whose pixels were given by an earlier version of the loader."""
    _requeue(transaction, images.c.loader < VERSION, bit_depth=None)


def _requeue(transaction: Transaction, image: ColumnElement[bool], **columns: object) -> None:
    """Make pending the online files that show such an image, and set their `columns`."""
    shown = entries.c.image_id.in_(select(images.c.id).where(image))
    due = select(files.c.id).select_from(ONLINE_FILES)
    due = due.where(files.c.id.in_(select(entries.c.file_id).where(shown))).correlate(None)
    again = update(files).where(files.c.id.in_(due), _IS_LIVE)
    if transaction.execute(again.values(state=State.PENDING, **columns)).rowcount:
        mark_dirty(transaction)
