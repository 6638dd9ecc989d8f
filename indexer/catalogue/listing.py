"""Read entries as columns, for a pass over a whole collection that needs no `Entry` for each."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from graindex.core.arrays import Integers
from graindex.indexer.catalogue.queries import LABEL, LABELLED, entry_passes
from graindex.indexer.catalogue.reader import Catalogue, Filter
from graindex.indexer.catalogue.schema import entries, files
from graindex.indexer.catalogue.sql import plain_rows


class Listing(NamedTuple):
    """Some fields of `Entry`, as parallel columns."""

    ids: Integers
    paths: Sequence[str]
    pages: Integers
    labels: Sequence[str | None]
    image_ids: Integers

    @classmethod
    def of(cls, catalogue: Catalogue, where: Filter | None = None) -> "Listing":
        """The entries that pass a filter, in order of path and page."""
        columns = entries.c.id, files.c.path, entries.c.page, LABEL, entries.c.image_id
        query = select(*columns).select_from(LABELLED).order_by(files.c.path, entries.c.page)
        with catalogue.reading() as transaction:
            rows = list(plain_rows(transaction, query.where(*entry_passes(transaction, where))))
        ids, pages, image_ids = (np.array([row[at] for row in rows], np.int64) for at in (0, 2, 4))
        paths, labels = [os.fsdecode(row[1]) for row in rows], [row[3] for row in rows]
        return cls(ids, paths, pages, labels, image_ids)
