"""Which entries make one search result: those of an item, or else of a file or one shot."""

from dataclasses import replace
from itertools import chain

import numpy as np
from sqlalchemy import ColumnElement, case, func, select

from graindex.core.arrays import Integers
from graindex.indexer.catalogue.database import Transaction, read_setting
from graindex.indexer.catalogue.fields.known import has_items
from graindex.indexer.catalogue.queries import ENTRIES, read_entries, select_filtered
from graindex.indexer.catalogue.records import Entry, Filter, Members
from graindex.indexer.catalogue.schema import entries, files, items, variants
from graindex.indexer.catalogue.sql import among, plain_rows

_SHOT_GROUPS = 2**48  # Past the id of any file.
_FILE = files.alias()
_PATH = select(_FILE.c.path).where(_FILE.c.id == entries.c.file_id).scalar_subquery()


def read_members(
    transaction: Transaction, where: Filter | None, image_ids: Integers | None
) -> Members:
    """The entries that pass a filter, of all images or of some, with their groups."""
    group: ColumnElement[int] = entries.c.file_id
    order = [entries.c.image_id, _PATH, entries.c.page]
    if read_setting(transaction, "videos"):
        group = case((entries.c.shot_start.is_(None), group), else_=entries.c.id + _SHOT_GROUPS)
    if by_item := has_items(transaction):
        group = func.coalesce(-variants.c.item_id, group)
        order.append(variants.c.id)
    columns = entries.c.id, entries.c.image_id, group
    few = image_ids is not None
    query = select_filtered(transaction, where, *columns, few=few, by_variant=by_item)
    if image_ids is not None:
        query = query.where(among(entries.c.image_id, image_ids))
    rows = dict.fromkeys(plain_rows(transaction, query.order_by(*order)))
    return Members(*np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 3).T.copy())


def read_member_entries(
    transaction: Transaction, members: Members, where: Filter | None
) -> list[Entry | None]:
    """Each member's entry, with the variants of its own item alone; None if it has since gone."""
    query = ENTRIES.where(among(entries.c.id, members.entry_id))
    by_id = {entry.id: entry for entry in read_entries(transaction, query, where)}
    found = [by_id.get(id_) for id_ in members.entry_id.tolist()]
    if not any(entry.variants[1:] for entry in by_id.values()):
        return found
    named = select(-items.c.id, items.c.name).where(among(items.c.id, -members.group))
    names = dict(plain_rows(transaction, named))
    return [
        entry and _as_item(entry, names.get(group))
        for entry, group in zip(found, members.group.tolist(), strict=True)
    ]


def _as_item(entry: Entry, item: str | None) -> Entry:
    return replace(entry, variants=tuple(one for one in entry.variants if one.item == item))
