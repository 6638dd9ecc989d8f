"""Small charts that several pages draw."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import streamlit as st

from graindex import printable
from graindex.ui.app.parts.component import mount


def shares(key: str, values: Mapping[str, float], style: str = "{:.0%}") -> None:
    """Show a labelled bar for each value from 0 to 1. `style` formats the number beside it."""
    rows = [[printable(name), value, style.format(value)] for name, value in values.items()]
    mount("shares", key, {"rows": rows})


def curves(lines: Mapping[str, tuple[Iterable[float], Iterable[float]]], x: str, y: str) -> None:
    """Plot a line for each name, from its x and y values (0 to 1). `x` and `y` title the axes."""
    points = [
        {"name": printable(name), "x": float(across), "y": float(up)}
        for name, line in lines.items()
        for across, up in zip(*line, strict=True)
    ]
    share = {"type": "quantitative", "scale": {"domain": [0, 1]}, "axis": {"format": "%"}}
    encoding = {
        "x": {"field": "x", "title": x, **share},
        "y": {"field": "y", "title": y, **share},
        "color": {"field": "name", "title": None, "sort": None, "legend": {"orient": "top"}},
    }
    st.vega_lite_chart(points, {"mark": "line", "encoding": encoding}, height=380)


def matrix(
    key: str,
    names: Sequence[str],
    counts: Sequence[Sequence[int]],
    on_cell: Callable[[int, int], None],
) -> None:
    """Show a confusion matrix. A click on a non-empty cell calls `on_cell(row, column)`."""
    mount("matrix", key, {"names": names, "counts": counts}, lambda cell: on_cell(*cell))
