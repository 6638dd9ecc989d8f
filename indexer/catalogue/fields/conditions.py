"""Turn conditions such as "price<40" into SQL on `variants`. Every value is a bound parameter."""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, exists, false, func, select

from graindex.core.errors import QueryError, UnknownItemError
from graindex.core.text import as_text
from graindex.indexer.catalogue.database import Transaction
from graindex.indexer.catalogue.fields.cells import ISO_DATE, as_number, folded
from graindex.indexer.catalogue.fields.known import (
    MOST_VALUES,
    Field,
    find_name,
    has_items,
    known_fields,
)
from graindex.indexer.catalogue.labels.from_folders import clean_label
from graindex.indexer.catalogue.records import FieldValue, Filter
from graindex.indexer.catalogue.schema import field_values, items, variants
from graindex.indexer.catalogue.sql import plain_rows

_CONDITION = re.compile(r'(?:"((?:[^"]|"")*)"\s*|([^"]*?))(<=|>=|!=|==|=|<|>)(.*)', re.DOTALL)
_ORDERS = ("<", "<=", ">", ">=")
_MOST_CONDITIONS, _MOST_LISTED = 64, 5000
_PROBED = 5000  # Matches are counted up to this, to find the most selective condition.
_VALUE = field_values.c.value
_IS_OF_VARIANT = field_values.c.variant_id == variants.c.id


class VariantTests(NamedTuple):
    """The SQL conditions of a filter's `item` and `fields`, on a row of `variants`.

    Attributes:
        need_variant: No file without variants can pass, so an inner join will do, which SQLite
            may start from either end. Otherwise `variants` must be outer-joined.
    """

    conditions: list[ColumnElement[bool]]
    need_variant: bool


class _Test(NamedTuple):
    """A variant has a value of a field within some limits, or with `is_negated` it has none."""

    field_id: int
    limits: list[ColumnElement[bool]]
    is_negated: bool = False


def variant_tests(
    transaction: Transaction, where: Filter | None, *, few: bool = False
) -> VariantTests:
    """Check a filter's `item` and `fields` against the known ones, and turn them into SQL.

    Args:
        few: Other conditions leave few variants, so each is looked up. Otherwise the search starts
            from the index of values, with the field that the fewest pass.
    """
    conditions, texts = [], (where and where.fields) or ()
    if where and where.item is not None:
        conditions.append(variants.c.item_id == _item_id(transaction, where.item))
    if len(texts) > _MOST_CONDITIONS or sum(text.count(",") + 1 for text in texts) > _MOST_LISTED:
        raise QueryError(
            f"a filter takes {_MOST_CONDITIONS} conditions at most, with {_MOST_LISTED:,} values"
        )
    known = known_fields(transaction) if texts else {}
    limits: dict[int, list[ColumnElement[bool]]] = defaultdict(list)
    unwanted = []
    for test in (_test(as_text(text), known) for text in texts):
        if test.is_negated:
            unwanted.append(_having(test.field_id, test.limits))
        else:
            limits[test.field_id] += test.limits  # So that two bounds make one range of the index.
    wanted = list(starmap(_having, limits.items()))
    if wanted and not (few or conditions):
        if len(wanted) > 1:
            wanted.sort(key=partial(_count, transaction))
        conditions.append(variants.c.id.in_(wanted.pop(0)))
    conditions += [exists(one.where(_IS_OF_VARIANT)) for one in wanted]
    negated = [~exists(one.where(_IS_OF_VARIANT)) for one in unwanted]
    return VariantTests([*conditions, *negated], bool(conditions))


def _item_id(transaction: Transaction, item: str) -> int:
    """The id of the item with this name, which a sheet may have written in another case."""
    name = clean_label(str(item)) or ""
    if not has_items(transaction):
        raise UnknownItemError(
            f"no item is named {name!r}: there are none yet; `fields import --item` makes them"
        )
    alike = select(items.c.name, items.c.id).where(items.c.key == folded(name))
    ids = dict(plain_rows(transaction, alike))
    if (found := find_name(name, ids)) is None:
        raise UnknownItemError(f"no item is named {name!r}")
    return int(ids[found])


def _having(field_id: int, limits: list[ColumnElement[bool]]) -> Select[Any]:
    return select(field_values.c.variant_id).where(field_values.c.field_id == field_id, *limits)


def _count(transaction: Transaction, having: Select[Any]) -> int:
    probed = select(func.count()).select_from(having.limit(_PROBED).subquery())
    return transaction.execute(probed).scalar_one()


def _test(text: str, known: Mapping[int, Field]) -> _Test:
    """Parse one condition."""
    if not (parts := _CONDITION.fullmatch(text.strip())):
        raise QueryError(f"{text!r} is no condition: write one such as price<40 or finish=matt")
    name = parts[2].strip() if parts[1] is None else parts[1].replace('""', '"')
    relation, operand = parts[3], parts[4].strip()
    ids = {field.name: id_ for id_, field in known.items()}
    if (found := find_name(name, ids)) is None:
        choices = f"choose {', '.join(ids)}" if ids else "there are none yet; see `fields import`"
        raise QueryError(f"unknown field {name!r}: {choices}")
    id_, values = ids[found], _listed(text, operand)
    if relation in _ORDERS:
        return _Test(id_, [_in_order(text, known[id_], relation, values)])
    if not values:  # "finish=" asks for no value, and "finish!=" for any.
        return _Test(id_, [], relation != "!=")
    return _Test(id_, [_is_among(text, known[id_], values, operand)], relation == "!=")


def _listed(text: str, operand: str) -> list[str]:
    """The values between the commas. Double quotes protect a value, as in a CSV file."""
    try:
        cells = next(csv.reader([" ".join(operand.split())], skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise QueryError(f"{text[:80]!r}: its quotes do not pair; write one as two") from error
    return [value for cell in cells if (value := cell.strip())]


def _is_among(text: str, field: Field, values: list[str], operand: str) -> ColumnElement[bool]:
    """Whether a value is one of those listed, or is the whole list: "Oak, dark" needs no quotes."""
    keys: set[FieldValue] = {folded(value) for value in (*values, operand)}
    if field.kind == "text" and field.lowest is not None:
        _check_dates(text, field, values)
    if field.kind == "number":
        words = {folded(one) for one in field.values if isinstance(one, str)}
        for value in values:
            if (number := as_number(value)) is not None:
                keys.add(number)
            elif field.distinct <= MOST_VALUES and folded(value) not in words:
                raise QueryError(f"{text!r}: {field.name} holds numbers, and {value!r} is none")
    return _VALUE.in_(keys)


def _check_dates(text: str, field: Field, values: list[str]) -> None:
    if not all(map(ISO_DATE.fullmatch, values)):
        raise QueryError(f"{text!r}: {field.name} holds dates; write one as 2024-12-31")


def _in_order(text: str, field: Field, relation: str, values: list[str]) -> ColumnElement[bool]:
    if not field.distinct:
        return false()
    if field.lowest is None:
        some = ", ".join(repr(str(one)[:30]) for one in field.values[-3:])
        raise QueryError(
            f"{text!r}: {relation} needs numbers, or dates as 2024-12-31, and {field.name} holds "
            f"text such as {some}"
        )
    if len(values) != 1:
        raise QueryError(f"{text!r}: {relation} takes one value; write decimals with a point")
    if field.kind == "text":
        _check_dates(text, field, values)
        # A day includes all its times, which sort before this suffix.
        suffix = "~" if relation in ("<=", ">") else ""
        return _VALUE.bool_op(relation)(folded(values[0]) + suffix)
    if (number := as_number(values[0])) is None:
        raise QueryError(f"{text!r}: {field.name} holds numbers, and {values[0]!r} is none")
    is_within = _VALUE.bool_op(relation)(number)  # To SQLite, any text is above any number.
    return is_within if "<" in relation else is_within & (func.typeof(_VALUE) != "text")
