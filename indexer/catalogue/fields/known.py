"""The fields that a collection has, and the sheets that they came from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from sqlalchemy import select

from graindex.indexer.catalogue.database import Transaction, read_setting
from graindex.indexer.catalogue.fields.cells import folded
from graindex.indexer.catalogue.materials import normalise_name
from graindex.indexer.catalogue.records import Entry, FieldValue, Variant
from graindex.indexer.catalogue.schema import fields

SHEETS = "sheets"  # The setting that lists them.
MOST_VALUES = 200


@dataclass(frozen=True)
class Field:
    """A column of the imported sheets, and its values as of the last import.

    Attributes:
        kind: A field of numbers may also hold a few words, such as "on request".
        files: How many files have a value.
        distinct: How many different values they have.
        values: The 200 most frequent of those, sorted.
        lowest, highest: The range of its numbers, or of its dates if all its values are written as
            2024-12-31. Otherwise None, and the field has no order.
    """

    name: str
    kind: Literal["number", "text"]
    files: int
    distinct: int
    values: tuple[FieldValue, ...]
    lowest: FieldValue | None
    highest: FieldValue | None

    def condition(self, operator: str, *values: FieldValue) -> str:
        """A condition for `Filter.fields`, quoted so that any name and value stay what they are."""
        return _quoted(self.name) + operator + ",".join(_quoted(str(one)) for one in values)


class FieldSheet(NamedTuple):
    """An imported sheet: where it lay, its columns that are fields, and its `item` and `label`."""

    path: Path
    fields: list[str]
    item: str | None
    label: str | None


def known_sheets(transaction: Transaction) -> dict[str, FieldSheet]:
    """The imported sheets by key, oldest first. A catalogue before format 3 has none."""
    stored = read_setting(transaction, SHEETS, {})
    return {key: FieldSheet(Path(path), *rest) for key, (path, *rest) in stored.items()}


def has_items(transaction: Transaction) -> bool:
    """Whether a sheet has been imported with items."""
    return any(sheet.item for sheet in known_sheets(transaction).values())


def known_fields(transaction: Transaction) -> dict[int, Field]:
    """The fields by id, in the order in which they were first imported."""
    if not known_sheets(transaction):
        return {}
    return {
        id_: Field(name, **summary | {"values": tuple(summary["values"])})
        for id_, name, summary in transaction.execute(select(fields).order_by(fields.c.id))
    }


def find_name(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that a user means, ignoring case and separators if none fits exactly."""
    names = list(names)
    for form in (str, folded, normalise_name):
        if len(alike := [one for one in names if form(one) == form(name)]) == 1:
            return alike[0]
    return None


def values_of(name: str, entries: Sequence[Entry]) -> list[FieldValue | None] | None:
    """Each entry's value of a field, or its item if the name is "item". None if none has any."""
    if field := find_name(name, {field for entry in entries for field in entry.fields}):
        return [entry.fields.get(field) for entry in entries]
    items: list[FieldValue | None] = [entry.item for entry in entries]
    return items if name == "item" and any(items) else None


def field_table(
    entries: Sequence[Entry | Variant | None], taken: Collection[str]
) -> tuple[list[str], list[list[FieldValue | None]]]:
    """The items and fields of some entries as a table: its headings, and a row for each entry.

    Args:
        taken: The other headings of the table. A field with such a name gets the prefix "field_".
    """
    names = list(dict.fromkeys(name for one in entries if one for name in one.fields))
    has_items = any(one and one.item for one in entries)
    headings = ["item"] * has_items
    used = {normalise_name(name) for name in (*taken, *headings)}
    for name in names:
        while normalise_name(name) in used:
            name = f"field_{name}"
        headings.append(name)
        used.add(normalise_name(name))
    blank: list[FieldValue | None] = [None] * len(headings)
    return headings, [
        [*[one.item] * has_items, *map(one.fields.get, names)] if one else blank for one in entries
    ]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if set(text) & set('",=<>!') else text
