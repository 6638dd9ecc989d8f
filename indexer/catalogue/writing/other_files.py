"""Store how many files of each other kind than images a scan found."""

import os
from collections.abc import Mapping
from pathlib import Path

from sqlalchemy import delete, exists, insert, select

from graindex.core.text import as_text
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.schema import other_files
from graindex.indexer.catalogue.sql import at_or_below, plain_rows


def record_other_files(
    transaction: Transaction, root_id: int, top: Path, found: Mapping[str, Mapping[str, int]]
) -> None:
    """Replace the counts at and below `top` with `found`: by folder, then by extension."""
    rows = {
        (root_id, os.fsencode(folder), as_text(suffix), number)
        for folder, counts in found.items()
        for suffix, number in counts.items()
    }
    inside = at_or_below(other_files.c.folder, top) & (other_files.c.root_id == root_id)
    # Writing the same rows again would raise the revision, and so outdate every cache.
    if rows != set(plain_rows(transaction, select(other_files).where(inside))):
        transaction.execute(delete(other_files).where(inside))
        if rows:
            named = [dict(zip(other_files.c.keys(), row, strict=True)) for row in rows]
            transaction.execute(insert(other_files).prefix_with("OR REPLACE"), named)


def has_other_files(transaction: Transaction, root_id: int) -> bool:
    """Whether any such file is counted in a root."""
    return bool(transaction.scalar(select(exists().where(other_files.c.root_id == root_id))))
