"""Read and write records, with the variants, items and index of values that follow from them."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import reduce
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import Table, bindparam, delete, exists, func, select, update

from graindex.indexer.catalogue.database import Transaction, write_setting
from graindex.indexer.catalogue.fields.cells import ISO_DATE, folded
from graindex.indexer.catalogue.fields.known import MOST_VALUES, SHEETS, FieldSheet
from graindex.indexer.catalogue.labels.explicit import delete_empty_labels
from graindex.indexer.catalogue.records import FieldValue, Variant
from graindex.indexer.catalogue.schema import field_values, fields, items, labels, records, variants
from graindex.indexer.catalogue.sql import insert_rows, plain_rows

# With `old`, the label is replaced only if no other import has replaced it since.
_RELABEL = (
    update(labels)
    .where(labels.c.id == bindparam("at"), labels.c.imported.is_distinct_from(bindparam("new")))
    .where(labels.c.imported.is_(func.coalesce(bindparam("old"), labels.c.imported)))
    .values(imported=bindparam("new"))
)


class Row(NamedTuple):
    """What one row of a sheet says about one file, and the name by which it knows that file."""

    name: str
    item: str | None
    label: str | None
    fields: dict[str, FieldValue]


Record: TypeAlias = dict[str, list[Row]]
"""The rows that name a file, by the key of their sheet."""


class Holder(NamedTuple):
    """A row of `labels` that has a record. It has no file while its picture is not indexed."""

    file_id: int | None
    is_copy: bool
    record: Record


def read_holders(transaction: Transaction) -> dict[int, Holder]:
    """Every stored record, by the id of its row in `labels`."""
    query = select(*labels.c["id", "file_id", "is_copy"], records.c.sheets)
    query = query.join_from(labels, records, labels.c.record_id == records.c.id)
    return {
        id_: Holder(file_id, bool(is_copy), _decoded(stored))
        for id_, file_id, is_copy, stored in plain_rows(transaction, query)
    }


def replace_rows(
    transaction: Transaction,
    sheets: Mapping[str, FieldSheet],
    holders: Mapping[int, Holder],
    by_sheet: Mapping[str, Mapping[int, list[Row]]],
) -> tuple[int, int, int, int]:
    """Replace all the rows of some sheets, and the labels that those give.

    Args:
        sheets: All the sheets, as they are to be.
        by_sheet: The new rows, by the key of their sheet and the id of their row in `labels`.

    Returns:
        How many files had these sheets' rows added, changed, left unchanged and removed.
    """
    every, changed, relabelled = {}, [], []
    counts: Counter[str] = Counter()
    for id_ in sorted(set(holders).union(*by_sheet.values())):
        old = holders[id_].record if id_ in holders else {}
        before = {key: old[key] for key in by_sheet if key in old}
        after = {key: rows[id_] for key, rows in by_sheet.items() if id_ in rows}
        every[id_] = new = {key: rows for key, rows in old.items() if key not in before} | after
        if before != after:
            changed.append(id_)
        if label := _label_of(after) or (_label_of(before) and _label_of(new)):
            relabelled.append({"at": id_, "old": None, "new": label})
        elif label := _label_of(before):
            relabelled.append({"at": id_, "old": label, "new": None})
        if (before or after) and (id_ not in holders or holders[id_].file_id):
            is_same = before == after or _contents(before) == _contents(after)
            kept = "unchanged" if is_same else "changed"
            counts["added" if not before else kept if after else "removed"] += 1
    if relabelled:
        transaction.execute(_RELABEL, relabelled)
    _write_records(transaction, sheets, every, changed)
    return counts["added"], counts["changed"], counts["unchanged"], counts["removed"]


def _label_of(record: Record) -> str | None:
    return next((row.label for rows in record.values() for row in rows if row.label), None)


def _contents(record: Record) -> list[object]:
    """The rows of a record without the file's name, whose spelling makes no difference."""
    return [row[1:] for rows in record.values() for row in rows]


def _write_records(
    transaction: Transaction,
    sheets: Mapping[str, FieldSheet],
    every: Mapping[int, Record],
    changed: Collection[int],
) -> None:
    """Store the sheets, and those records that have changed. An empty record is removed.

    Args:
        every: All the records as they are to be, by the id of their row in `labels`.
    """
    listed = {key: [os.fspath(path), *rest] for key, (path, *rest) in sheets.items()}
    write_setting(transaction, SHEETS, listed)
    joined = {id_: variants_of(record) for id_, record in every.items() if record}
    names = dict.fromkeys(name for sheet in sheets.values() for name in sheet.fields)
    field_ids = _put_fields(transaction, names, joined.values())
    if not changed:
        return
    ids = _new_ids(transaction, records)
    new = {id_: next(ids) for id_ in changed if id_ in joined}
    relink = "UPDATE labels SET record_id = ? WHERE id = ?"  # Tuples are faster than mappings.
    transaction.exec_driver_sql(relink, [(new.get(id_), id_) for id_ in changed])
    delete_empty_labels(transaction)
    transaction.execute(delete(records).where(~exists().where(labels.c.record_id == records.c.id)))
    insert_rows(transaction, records, [(new[id_], json.dumps(every[id_])) for id_ in new])
    _add_variants(transaction, {new[id_]: joined[id_] for id_ in new}, field_ids)
    transaction.execute(delete(items).where(~exists().where(variants.c.item_id == items.c.id)))


def variants_of(record: Record) -> list[Variant]:
    """A file's distinct rows, each joined with the rows of the later sheets that agree with it.

    Where two sheets give one field, the later sheet's value stands.
    """
    parts = (
        [Variant(row.item, row.fields) for row in record[key]] for key in sorted(record, key=int)
    )
    found = reduce(_joined, parts)
    if len(found) == 1:
        return found
    return list({(one.item, frozenset(one.fields.items())): one for one in found}.values())


def _joined(earlier: list[Variant], later: list[Variant]) -> list[Variant]:
    """A full outer join of two sheets' variants of one file.

    An earlier variant pairs with the later ones that share the most values with it, among those
    that do not belong to another item.
    """
    of_item = defaultdict(list)
    for at, other in enumerate(later):
        of_item[other.item].append(at)
    joined, paired = [], set()
    for one in earlier:
        fitting = of_item[one.item] + of_item[None] if one.item else range(len(later))
        shared = {at: len(one.fields.items() & later[at].fields.items()) for at in fitting}
        most = max(shared.values(), default=0)
        best = [at for at in fitting if shared[at] == most]
        paired.update(best)
        pairs = [Variant(one.item or later[at].item, one.fields | later[at].fields) for at in best]
        joined += pairs or [one]
    return joined + [other for at, other in enumerate(later) if at not in paired]


def _decoded(stored: str) -> Record:
    return {key: list(map(Row._make, rows)) for key, rows in json.loads(stored).items()}


def _new_ids(transaction: Transaction, table: Table) -> Iterator[int]:
    return count((transaction.scalar(select(func.max(table.c.id))) or 0) + 1)


def _add_variants(
    transaction: Transaction, by_record: Mapping[int, list[Variant]], field_ids: Mapping[str, int]
) -> None:
    item_ids = dict(plain_rows(transaction, select(items.c.name, items.c.id)))
    wanted = dict.fromkeys(one.item for some in by_record.values() for one in some if one.item)
    ids = _new_ids(transaction, items)
    new = {name: next(ids) for name in wanted if name not in item_ids}
    insert_rows(transaction, items, [(id_, name, folded(name)) for name, id_ in new.items()])
    item_ids |= new

    ids, rows, values = _new_ids(transaction, variants), [], []
    keys: dict[FieldValue, FieldValue] = {}
    for record_id, some in by_record.items():
        for item, by_name in some:
            rows.append((id_ := next(ids), record_id, item_ids.get(item), json.dumps(by_name)))
            for name, value in by_name.items():
                if value not in keys:
                    keys[value] = folded(value) if isinstance(value, str) else value
                values.append((id_, field_ids[name], keys[value]))
    insert_rows(transaction, variants, rows)
    insert_rows(transaction, field_values, values)


def _put_fields(
    transaction: Transaction, names: Iterable[str], by_file: Iterable[list[Variant]]
) -> dict[str, int]:
    """Make `fields` list these names, each with a summary of its values. Returns their ids."""
    values: dict[str, list[FieldValue]] = defaultdict(list)
    repeats: Counter[str] = Counter()
    for some in by_file:
        for variant in some:
            for name, value in variant.fields.items():
                values[name].append(value)
        if len(some) > 1:
            given = Counter(name for variant in some for name in variant.fields)
            repeats.update({name: number - 1 for name, number in given.items()})
    summaries = {name: _summary(values[name], len(values[name]) - repeats[name]) for name in names}
    stored = {row.name: row for row in transaction.execute(select(fields))}
    for name in stored.keys() - summaries.keys():
        transaction.execute(delete(fields).where(fields.c.name == name))
    for name, summary in summaries.items():
        if name not in stored:
            transaction.execute(fields.insert().values(name=name, summary=summary))
        elif stored[name].summary != summary:
            transaction.execute(update(fields).where(fields.c.name == name).values(summary=summary))
    return dict(plain_rows(transaction, select(fields.c.name, fields.c.id)))


def _summary(values: Iterable[FieldValue], files: int) -> dict[str, Any]:
    """The attributes of a `Field`, but for its name."""
    counts = Counter(values)
    numbers = sorted(one for one in counts if not isinstance(one, str))
    texts = sorted(one for one in counts if isinstance(one, str))
    ordered = numbers or (texts if all(map(ISO_DATE.fullmatch, texts)) else [])
    frequent = set(sorted([*texts, *numbers], key=counts.__getitem__, reverse=True)[:MOST_VALUES])
    return {
        "kind": "number" if numbers else "text",
        "files": files,
        "distinct": len(counts),
        "values": [one for one in (*numbers, *texts) if one in frequent],
        "lowest": ordered[0] if ordered else None,
        "highest": ordered[-1] if ordered else None,
    }
