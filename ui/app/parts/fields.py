"""Filters on the fields of imported sheets.

The URL lists the fields in use under "field". For one called price, "is.price" holds its chosen
values, and "from.price" and "to.price" its range.
"""

import math
import re
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

import streamlit as st

from graindex import Collection, Field
from graindex.ui.app import links
from graindex.ui.app.workspace import collection, remembered

_ENDS = {"from": ">=", "to": "<="}


@remembered(2)
def known(collection: Collection) -> dict[str, Field]:
    return collection.fields()


def conditions() -> list[str]:
    """The conditions in the URL, for `Filter.fields`."""
    found = []
    for field in _in_use():
        if values := links.texts(f"is.{field.name}"):
            found.append(field.condition("=", *values))
        for end, relation in _ENDS.items():
            if (limit := _limit(field, end)) is not None:
                found.append(field.condition(relation, str(limit)))
    return found


def controls(**options: Any) -> None:
    """Show a menu of the fields, and the values or range of each chosen one.

    Args:
        options: For each `links.control`.
    """
    in_use = _in_use()
    links.control(
        st.multiselect,
        "Fields",
        "field",
        [field.name for field in in_use],
        options=list(known(collection())),
        placeholder="Choose fields to filter by",
        select_all=False,
        **options,
    )
    for field in in_use:
        title = re.sub(r"[\W_]+", " ", field.name).strip() or "Field"  # A label is Markdown.
        (_values if field.lowest is None else _range)(field, title, options)


def _in_use() -> list[Field]:
    fields = known(collection())
    return [fields[name] for name in dict.fromkeys(links.texts("field")) if name in fields]


def _values(field: Field, title: str, options: dict[str, Any]) -> None:
    chosen = links.texts(f"is.{field.name}")
    links.control(
        st.multiselect,
        title,
        f"is.{field.name}",
        chosen,
        options=list(dict.fromkeys([*map(str, field.values), *chosen])),
        accept_new_options=field.distinct > len(field.values),
        placeholder="Any",
        select_all=False,
        **options,
    )


def _range(field: Field, title: str, options: dict[str, Any]) -> None:
    for column, end, usual in zip(st.columns(2), _ENDS, (field.lowest, field.highest), strict=True):
        style: dict[str, Any] = {
            "min_value": date.min,
            "max_value": date.max,
            "format": "YYYY-MM-DD",
        }
        widget: Any = st.date_input
        if field.kind == "number":
            widget, style = st.number_input, {"format": "%.12g", "placeholder": str(usual)}
        with column:
            empty, name = partial(widget, value=None, **style), f"{end}.{field.name}"
            links.control(empty, f"{title} {end}", name, _limit(field, end), **options)


def _limit(field: Field, end: str) -> float | date | None:
    """One end of a field's range in the URL, or None if it is absent or malformed."""
    text = links.text(f"{end}.{field.name}")
    with suppress(ValueError):
        if field.kind == "number":
            return number if math.isfinite(number := float(text)) else None
        return date.fromisoformat(text)
    return None
