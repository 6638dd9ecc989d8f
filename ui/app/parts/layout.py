"""The two arrangements that the pages keep using: a row of controls, and a gallery."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

Item = TypeVar("Item")


def row(**options: Any) -> DeltaGenerator:
    """A container whose elements stand side by side. The options are those of `st.container`."""
    options.setdefault("vertical_alignment", "center")
    return st.container(horizontal=True, **options)


def gallery(
    items: Iterable[Item], across: int, **options: Any
) -> Iterator[tuple[int, Item, DeltaGenerator]]:
    """Yield each item's place, the item, and a column for it, in rows of `st.columns(across)`."""
    for place, item in enumerate(items):
        if place % across == 0:
            columns = st.columns(across, **options)
        yield place, item, columns[place % across]
