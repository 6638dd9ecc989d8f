"""Renders the panels of a descriptor's `Drawing`: pictures as pixels, and charts as SVG."""

import html
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex import Bars, Curves, Flow, Outlines, PixelMap, Ribbons
from graindex.ui.app.previews import as_image

Array: TypeAlias = NDArray[Any]

_GREY = "#858585"
"""Legible on both themes."""

_SIDE_COLOURS = {"Query": "#3f8fc4", "Result": "#d9692f"}
_WIDTH, _MARGIN = 600, 52
"""Of a chart, and of the room on its left for the vertical axis."""

_HEAT_MAPS = 12


def render(panel: PixelMap | Outlines | Bars | Curves | Ribbons) -> list[tuple[Array | str, str]]:
    """The images that show a panel, from the top down, each with the caption to put under it."""
    match panel:
        case PixelMap():
            return [(panel.pixels.clip(0, 1), panel.caption)]
        case Outlines() if panel.heat_maps is not None:
            return [(_outlined(panel), ""), (_heat_maps(panel.heat_maps), panel.caption)]
        case Outlines():
            return [(_outlined(panel), panel.caption)]
        case Bars() if panel.labels is not None:
            return [(_labelled_bars(panel), "")]
        case Bars():
            return [(_bars(panel), "")]
        case Curves():
            return [(_curves(panel), "")]
        case Ribbons():
            return [(_ribbons(panel.flow, panel.colours), panel.caption)]


def _bars(panel: Bars) -> str:
    """The query's bars upwards and the result's downwards, on one scale."""
    left, middle, full = _MARGIN, 150, 115
    highest = max(panel.query.max(), panel.result.max()) or 1
    step = (_WIDTH - left) / len(panel.query)
    width = step - 1 if step > 4 else step + 0.3  # Thin bars overlap, so that no seams show.
    parts = [
        _text(0, 14, panel.caption, weight=600),
        _rect(left - 3, middle - full, 1, 2 * full, _GREY),
    ]
    for place, pair in enumerate(zip(panel.query, panel.result, strict=True)):
        x, (up, down) = left + place * step, np.multiply(pair, full / highest)
        own = None if panel.colours is None else _css(panel.colours[place])
        parts.append(_rect(x, middle - 1 - up, width, up, own or _SIDE_COLOURS["Query"]))
        parts.append(_rect(x, middle + 1, width, down, own or _SIDE_COLOURS["Result"]))
    for y, value in (middle - full, highest), (middle, 0), (middle + full, highest):
        parts.append(_text(left - 7, y + 4, f"{value:.2g}", anchor="end"))
    for (title, colour), y in zip(_SIDE_COLOURS.items(), (30, 278), strict=True):
        shade = colour if panel.colours is None else _GREY
        parts.append(_text(left, y, title, colour=shade, weight=600))
    return _svg(_WIDTH, 300, *parts, *_axis_titles(panel.axes, _WIDTH, 300))


def _labelled_bars(panel: Bars) -> str:
    """A row for each label, with the query's bar above the result's, and their values."""
    left, full = 120, _WIDTH - 190
    scale = full / (max(panel.query.max(), panel.result.max()) or 1)
    parts = [_text(0, 14, panel.caption, weight=600)]
    for place, (title, colour) in enumerate(_SIDE_COLOURS.items()):
        parts.append(_text(left + 55 * place, 14, title, colour=colour, weight=600))
    rows = list(zip(panel.labels or (), panel.query, panel.result, strict=False))
    for row, (label, *values) in enumerate(rows):
        top = 30 + 36 * row
        parts += [_text(0, top + 18, label), _rect(left, top, 0.5, 27, _GREY)]
        for side, (value, colour) in enumerate(zip(values, _SIDE_COLOURS.values(), strict=True)):
            y, width = top + 14 * side, value * scale
            parts += [
                _rect(left, y, width, 13, colour),
                _text(left + width + 5, y + 11, f"{value:.2f}"),
            ]
    return _svg(_WIDTH, 30 + 36 * len(rows), *parts)


def _curves(panel: Curves) -> str:
    """A small plot for each label, with a curve for each side. Its range includes zero."""
    left, right, full, row_height = _MARGIN, 285, 72, 112
    parts = [_text(0, 14, panel.caption, weight=600)]
    for x, (title, colour) in zip((160, 228), _SIDE_COLOURS.items(), strict=True):
        parts += [_rect(x, 9, 14, 2, colour), _text(x + 18, 14, title, colour=colour)]
    for row, (label, curves) in enumerate(panel.plots.items()):
        floor, values = 112 + row_height * row, np.concatenate([[0], *curves])
        parts += [
            _text(left + 5, floor - full + 4, label),
            _rect(left, floor, right - left, 1, _GREY),
            _rect(left, floor - full, 1, full, _GREY),
            _text(left - 4, floor + 4, f"{values.min():.2g}", anchor="end"),
            _text(left - 4, floor - full + 4, f"{values.max():.2g}", anchor="end"),
        ]
        for x, tick in zip(np.linspace(left, right, len(panel.ticks)), panel.ticks, strict=True):
            parts.append(_text(x, floor + 15, tick, anchor="middle"))
        for curve, colour in zip(curves, _SIDE_COLOURS.values(), strict=True):
            xs = np.linspace(left, right, len(curve))
            ys = floor - full * (curve - values.min()) / (np.ptp(values) or 1)
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
            style = f'fill="none" stroke="{colour}" stroke-width="2"'
            parts.append(f'<polyline points="{points}" {style}/>')
    height = 38 + row_height * len(panel.plots)
    return _svg(300, height, *parts, *_axis_titles(panel.axes, 300, height))


def _axis_titles(titles: tuple[str, str], width: int, height: int) -> list[str]:
    upright = _text(-height / 2, 11, titles[1], anchor="middle")
    return [
        _text((_MARGIN + width) / 2, height - 5, titles[0], anchor="middle"),
        f'<g transform="rotate(-90)">{upright}</g>',
    ]


def _outlined(panel: Outlines) -> Array:
    """The picture, 640 pixels long, with its polygons in yellow on black."""
    image = as_image(panel.picture).convert("RGB")
    size = np.maximum(np.array(image.size) * 640 // max(image.size), 1)
    pixels = np.array(image.resize(tuple(size)))
    polygons = list(np.rint(panel.polygons * size * 16).astype(np.int32))  # In 1/16 pixels.
    for colour, thickness in (((20, 20, 20), 4), ((255, 224, 70), 2)):
        cv2.polylines(pixels, polygons, True, colour, thickness, cv2.LINE_AA, shift=4)
    return pixels


def _heat_maps(maps: Array) -> Array:
    """The first few heat maps in two rows, as RGBA with transparent gaps."""
    cells = np.zeros((_HEAT_MAPS, 104, 104, 4), np.uint8)
    for cell, heat in zip(cells, maps, strict=False):
        levels = np.rint(255 * np.sqrt(heat / (heat.max() or 1))).astype(np.uint8)
        enlarged = cv2.resize(levels, (98, 98), interpolation=cv2.INTER_NEAREST)
        coloured = cv2.applyColorMap(enlarged, cv2.COLORMAP_MAGMA)
        cell[3:-3, 3:-3] = cv2.cvtColor(coloured, cv2.COLOR_BGR2RGBA)
    return np.vstack([np.hstack(list(row)) for row in np.split(cells, 2)])


def _ribbons(flow: Flow, colours: tuple[Array, Array] | None) -> str:
    """Two rows of clusters, joined by ribbons as wide as the weight that moves.

    Without `colours`, a ribbon's colour says how far it carries its weight.
    """
    plan, costs = flow
    if colours is None:  # Put each of the result's clusters under those that feed it.
        order = np.argsort(np.arange(len(plan)) @ plan / plan.sum(axis=0))
        plan, costs = plan[:, order], costs[:, order]
    widths = plan * _WIDTH
    tops = (widths.cumsum() - widths.ravel()).reshape(plan.shape)
    bottoms = (widths.T.cumsum() - widths.T.ravel()).reshape(plan.T.shape).T
    near, far = np.array([0.25, 0.56, 0.77]), np.array([0.85, 0.41, 0.18])
    parts = [_text(0, 13, "Query"), _text(0, 286, "Result")]
    parts.append(_text(_WIDTH, 286, "width: share of the image's weight", anchor="end"))
    if colours is None:
        parts.append(_text(480, 13, "similar", colour=_css(near)))
        parts.append(_text(540, 13, "different", colour=_css(far)))
    for i, j in np.argwhere(plan > 1e-9):
        x, to, width = tops[i, j], bottoms[i, j], widths[i, j]
        remoteness = np.clip(2 * costs[i, j] - 0.75, 0, 1)
        ends = [colours[0][i], colours[1][j]] if colours else [near + (far - near) * remoteness]
        stops = (f'<stop offset="{at}" stop-color="{_css(end)}"/>' for at, end in enumerate(ends))
        parts.append(
            f'<linearGradient id="{i}-{j}" x2="0" y2="1">{"".join(stops)}</linearGradient>'
        )
        down = f"M{x:.1f} 62C{x:.1f} 145 {to:.1f} 145 {to:.1f} 228h{width:.1f}"
        up = f"C{to + width:.1f} 145 {x + width:.1f} 145 {x + width:.1f} 62z"
        parts.append(f'<path d="{down}{up}" fill="url(#{i}-{j})" opacity="0.75"/>')
    for side, top in enumerate((20, 230)):
        sizes = widths.sum(axis=1 - side)
        for place, (end, size) in enumerate(zip(sizes.cumsum(), sizes, strict=True)):
            fill = _GREY if colours is None else _css(colours[side][place])
            parts.append(_rect(end - size, top, max(size - 1, 0.5), 40, fill))
    return _svg(_WIDTH, 290, *parts)


def _css(colour: Array) -> str:
    return "#" + bytes(np.rint(np.clip(colour, 0, 1) * 255).astype(np.uint8)).hex()


def _rect(x: float, y: float, width: float, height: float, fill: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{fill}"/>'
    )


def _text(
    x: float, y: float, text: str, *, colour: str = _GREY, weight: int = 400, anchor: str = "start"
) -> str:
    style = f'fill="{colour}" font-weight="{weight}" text-anchor="{anchor}"'
    return f'<text x="{x}" y="{y}" {style}>{html.escape(text)}</text>'


def _svg(width: int, height: int, *parts: str) -> str:
    frame = f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>'
