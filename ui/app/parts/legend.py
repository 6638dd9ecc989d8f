"""The key to a map of regions."""

from collections.abc import Iterable
from html import escape

import streamlit as st

from graindex import printable, region_colour

_HATCHED = "repeating-linear-gradient(135deg, #aaa 0 1px, #444 0 6px)"


def legend(key: str, rows: Iterable[tuple[int, str, float]]) -> None:
    """Show each (label, name, share of the area) beside its tint. Label 0 is hatched."""
    cells = "".join(
        f'<span style="height: 1.1em; border-radius: 3px; background: {_tint(label)}"></span>'
        f'<span style="overflow-wrap: anywhere">{escape(printable(name))}</span>'
        f'<span style="text-align: right">{share:.1%}</span>'
        for label, name, share in rows
    )
    style = "display: grid; grid-template-columns: 2em 1fr auto; gap: 6px 10px; align-items: center"
    st.container(key=key).html(f'<div style="{style}">{cells}</div>')


def _tint(label: int) -> str:
    """How a label looks in an overlay, where it is laid over the picture's grey."""
    return f"color-mix(in srgb, {region_colour(label)} 45%, #888)" if label else _HATCHED
