"""Drawings of the evidence for a match. The SVG holds only numbers and our own words."""

import colorsys
from collections.abc import Mapping
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex import Evidence, Explanation, Flow
from graindex.ui.app.previews import as_image

Array: TypeAlias = NDArray[Any]

_GREY = "#858585"
"""Legible on both themes."""

_SIDE_COLOURS = {"Query": "#3f8fc4", "Result": "#d9692f"}
_WIDTH = 600
_SPIN_IMAGES = 12


def texton_histograms(explanation: Explanation) -> str:
    """The query's histogram upwards and the result's downwards, in order of hue."""
    colours = explanation.query.texton_colours
    order = np.argsort([colorsys.rgb_to_hsv(*colour)[0] for colour in colours])
    up, down = (np.sqrt(side.texton_histogram) for side in (explanation.query, explanation.result))
    scale, step = 125 / max(up.max(), down.max()), _WIDTH / len(order)
    bars = [
        _rect(place * step, top, step + 0.3, length, _css(colours[texton]))
        for place, texton in enumerate(order)
        for top, length in (
            (144 - up[texton] * scale, up[texton] * scale),
            (146, down[texton] * scale),
        )
    ]
    captions = _text(0, 13, "Query: how often each texton occurs"), _text(0, 286, "Result")
    return _svg(_WIDTH, 290, *bars, *captions)


def spectra(kind: str, histograms: Mapping[str, Array]) -> str:
    """A small plot for each scale, with a curve for each side."""
    parts = [_text(0, 14, kind.capitalize(), weight=600)]
    for place, (title, colour) in enumerate(_SIDE_COLOURS.items()):
        parts.append(_text(200 + 50 * place, 14, title, colour=colour))
    for row, scale in enumerate(("fine", "medium", "coarse")):
        floor, peak = 105 + 90 * row, max(curves[row].max() for curves in histograms.values())
        parts += [_text(0, floor - 62, scale), _rect(0, floor, 300, 0.5, _GREY)]
        for title, curves in histograms.items():
            xs, ys = np.linspace(0, 300, curves.shape[1]), floor - 72 * curves[row] / peak
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
            style = f'fill="none" stroke="{_SIDE_COLOURS[title]}" stroke-width="2"'
            parts.append(f'<polyline points="{points}" {style}/>')
    return _svg(300, 290, *parts)


def ellipses(side: Evidence, detector: str) -> Array:
    image = as_image(side.picture).convert("RGB")
    size = np.maximum(np.array(image.size) * 640 // max(image.size), 1)
    pixels = np.array(image.resize(tuple(size)))
    outlines = list(np.rint(side.ellipses[detector].outlines * size * 16).astype(np.int32))
    for colour, thickness in (((20, 20, 20), 4), ((255, 224, 70), 2)):
        cv2.polylines(pixels, outlines, True, colour, thickness, cv2.LINE_AA, shift=4)
    return pixels


def spin_images(side: Evidence, detector: str) -> Array:
    """The first few, in two rows, as RGBA with clear gaps."""
    cells = np.zeros((_SPIN_IMAGES, 104, 104, 4), np.uint8)
    for cell, image in zip(cells, side.ellipses[detector].spin_images, strict=False):
        levels = np.rint(255 * np.sqrt(image / image.max())).astype(np.uint8)
        enlarged = cv2.resize(levels, (98, 98), interpolation=cv2.INTER_NEAREST)
        coloured = cv2.applyColorMap(enlarged, cv2.COLORMAP_MAGMA)
        cell[3:-3, 3:-3] = cv2.cvtColor(coloured, cv2.COLOR_BGR2RGBA)
    return np.vstack([np.hstack(list(row)) for row in np.split(cells, 2)])


def flow(moved: Flow, colours: tuple[Array, Array] | None = None) -> str:
    """Two rows of clusters, joined by ribbons as wide as the weight that moves.

    Without `colours`, a ribbon's colour says how far it carries its weight.
    """
    plan, costs = moved
    if colours is None:  # Put each of the result's clusters under those that feed it.
        order = np.argsort(np.arange(len(plan)) @ plan / plan.sum(axis=0))
        plan, costs = plan[:, order], costs[:, order]
    widths = plan * _WIDTH
    tops = (widths.cumsum() - widths.ravel()).reshape(plan.shape)
    bottoms = (widths.T.cumsum() - widths.T.ravel()).reshape(plan.T.shape).T
    near, far = np.array([0.25, 0.56, 0.77]), np.array([0.85, 0.41, 0.18])
    parts = [_text(0, 13, "Query"), _text(0, 286, "Result")]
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


def _text(x: float, y: float, text: str, *, colour: str = _GREY, weight: int = 400) -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" font-weight="{weight}">{text}</text>'


def _svg(width: int, height: int, *parts: str) -> str:
    frame = f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>'
