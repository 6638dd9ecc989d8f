"""Find the product in a shot on a plain background, its *ground*: a swatch on white, a letterbox.

The ground is flood-filled from the corners through smooth cells, so it takes in a soft shadow and
uneven light. The product is the one convex shape that is left. Where there is no such shape, as
among dots, veins or stripes, the plain parts belong to the pattern.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.frames import within_outer_edges

Window: TypeAlias = tuple[slice, slice]
"""Rows and columns."""

_CELLS = 160
"""Shapes are judged on a grid with this many cells on its longer side."""

_LEAST_CELLS = 32
_CORNER = 3  # In cells: the side of the square at each corner that must be ground.
_CORNER_DEVIATION = 4 / 255  # Within one corner.
_CORNER_RANGE = 0.2  # Between the colours of the corners, under uneven light.
_LEAST_DETAIL, _MOST_DETAIL = 0.7 / 255, 3 / 255  # Bounds on the estimate of the ground's noise.
_FAINT = 1.5 / 255  # Colours that differ by no more are the same.
_DARK, _LIGHT = 0.35, 0.65  # Levels of a ground.
_RINGING, _JPEG_BLOCK = 0.12, 16
"""Compression leaves ripples of up to this share of an edge's detail, within so many pixels."""

_LEAST_AREA = 0.08  # Of the image.
_MOST_CLUTTER = 0.15  # Captions and logos, as a share of the product's area.
_LEAST_OUTLINE = 0.85  # The share of the convex hull's outline that the product must reach.
_RECTANGULAR, _ELLIPTICAL = 0.96, 0.997  # The least fit to either, where 1 is exact.
_EXACT = 0.98  # On a dark ground, anything less than a rectangle may be a specimen.
_PEELED = 0.7  # Taking off a shadow leaves at least this share of a shape.
_CONTACT = 0.4  # A product that covers this share of a side runs off the image there.
_RIM_CELLS, _RIM_SHARE = 2, 0.03  # For the edge's own detail, ringing, or a bevel.
_SHADOW = 0.1  # A straight edge within this share of a side parts the product from a shadow.


def inside_ground(pixels: Floats, mask: Flags | None = None) -> Window | None:
    """The largest upright rectangle within the product of a shot; None if it is no such shot.

    Args:
        pixels: (height, width) or (height, width, 3), in [0, 1].
        mask: False on a transparent ground, if there is one.
    """
    height, width = pixels.shape[:2]
    cell = max(1, max(height, width) / _CELLS)
    grid = round(width / cell), round(height / cell)
    if min(grid) < _LEAST_CELLS:
        return None
    side = round(_CORNER * cell)
    if mask is None and _are_plain(_corners(np.atleast_3d(pixels), side)):
        cells = _on_grid(pixels, grid)
        product = _product(cells, cell)
    elif mask is not None and not _corners(mask, side).any():
        cells = _on_grid(pixels, grid)
        product = _convex_shape(_on_grid(mask.astype(np.float32), grid)[..., 0] > 0.5)
    else:
        return None
    if product is None or (inner := _largest_rectangle(_without_rim(product))) is None:
        return None
    grey = cells[inner].mean(axis=2)
    window = []
    for lines, part, scale in zip(
        (grey, grey.T), inner, (height / grid[1], width / grid[0]), strict=True
    ):
        kept = range(part.start, part.stop)[within_outer_edges(lines, _SHADOW)]
        window.append(slice(round(kept.start * scale), round(kept.stop * scale)))
    return window[0], window[1]


def _corners(image: NDArray[Any], side: int) -> Floats:
    """(4, side, side, ...): the squares at the corners."""
    ends = np.s_[:side], np.s_[-side:]
    return np.array([image[rows, columns] for rows in ends for columns in ends], np.float32)


def _are_plain(corners: Floats) -> bool:
    """Whether the corners are plain and of about one colour. This rules out most images."""
    return bool(
        corners.std(axis=(1, 2)).max() <= _CORNER_DEVIATION
        and np.ptp(corners.mean(axis=(1, 2)), axis=0).max() <= _CORNER_RANGE
    )


def _on_grid(pixels: Floats, grid: tuple[int, int]) -> Floats:
    """The mean of each cell of a (columns, rows) grid, as (rows, columns, channels)."""
    return np.atleast_3d(np.asarray(cv2.resize(pixels, grid, interpolation=cv2.INTER_AREA)))


def _product(cells: Floats, cell: float) -> Flags | None:
    """The product's shape on a grid whose cells are `cell` pixels wide, if there is a product."""
    tones = _corners(cells, _CORNER)
    found = None
    for ground in _grounds(cells, cell):
        shape = _convex_shape(~ground)
        if shape is None or not _is_surrounded(shape, cells):
            continue
        # An irregular shape is part of a scene, unless it is clear of the sides on a light ground.
        is_clear = tones.min() > _LIGHT and shape[1:-1, 1:-1].sum() == shape.sum()
        is_regular = _is_regular(shape) if tones.mean() > _DARK else _rectangularity(shape) > _EXACT
        if found is None:
            found = shape if is_regular or is_clear else None
        elif is_regular and shape.sum() > _PEELED * found.sum():
            found = shape
    if found is None and tones.min() > 1 - _FAINT:
        # White marble on white has no edge to speak of, but it is not quite the ground's tone.
        shape = _convex_shape(_channel_max(np.abs(cells - cells[0, 0])) > _FAINT)
        if shape is not None and _is_surrounded(shape, cells) and _is_regular(shape):
            return shape
    return found


def _grounds(cells: Floats, cell: float) -> Iterator[Flags]:
    """Candidates for the ground: the cells that smooth paths connect to the corners.

    Each tolerates more detail than the last, and so takes in more of a shadow or of noise.
    """
    blurred = cv2.blur(cells, (3, 3), borderType=cv2.BORDER_REPLICATE)
    detail = _channel_max(np.abs(cells - np.atleast_3d(blurred)))
    block = np.ones((2 * round(_JPEG_BLOCK / cell) + 3,) * 2, np.uint8)
    is_ripple = detail <= _RINGING * cv2.dilate(detail, block)
    noise = np.clip(5 * np.median(_corners(detail, _CORNER)), _LEAST_DETAIL, _MOST_DETAIL)
    for tolerance in (noise, 2.5 * noise, 6 * noise):
        is_smooth = is_ripple | (detail <= tolerance)
        areas = cv2.connectedComponents(is_smooth.view(np.uint8), connectivity=4)[1]
        if (at_corners := _corners(areas, 1).astype(areas.dtype)).all():
            yield np.isin(areas, at_corners)


def _channel_max(cells: NDArray[Any]) -> Floats:
    """The greatest channel of each cell. NumPy's `max` is slow over so short an axis."""
    return np.asarray(reduce(np.maximum, np.atleast_3d(cells).transpose(2, 0, 1)))


def _convex_shape(blobs: Flags) -> Flags | None:
    """The filled convex hull of the largest blob, if the blob follows it and little lies outside.

    The hull closes the gaps in the outline of a product that is as pale as its ground.
    """
    outlines = cv2.findContours(blobs.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = max(map(cv2.convexHull, outlines[0]), key=cv2.contourArea, default=None)
    if hull is None:
        return None
    filled = cv2.fillConvexPoly(np.zeros(blobs.shape, np.uint8), hull, (1,))
    shape = filled > 0
    outline = filled > cv2.erode(filled, np.ones((3, 3), np.uint8))
    if not outline.any() or shape.mean() < _LEAST_AREA:
        return None
    is_near = cv2.dilate(blobs.view(np.uint8), np.ones((5, 5), np.uint8))
    is_alone = np.count_nonzero(blobs & ~shape) <= _MOST_CLUTTER * np.count_nonzero(shape)
    return shape if is_alone and is_near[outline].mean() >= _LEAST_OUTLINE else None


def _is_surrounded(shape: Flags, cells: Floats) -> bool:
    """Whether a shape runs off no side, runs off one and is a rectangle, or is letterboxed."""
    top, bottom, left, right = (
        side.mean() > _CONTACT for side in (shape[0], shape[-1], shape[:, 0], shape[:, -1])
    )
    if (top or bottom) and (left or right):
        return False
    if left and right:
        return _lies_between_bars(shape, cells)
    if top and bottom:
        return _lies_between_bars(shape.T, cells.swapaxes(0, 1))
    return not (top or bottom or left or right) or _rectangularity(shape) > _RECTANGULAR


def _is_regular(shape: Flags) -> bool:
    """Whether a convex shape is a rectangle or an ellipse, at any angle."""
    moments = cv2.moments(shape.view(np.uint8))
    # Of all shapes with these second moments, an ellipse has the greatest area.
    most = 4 * math.pi * math.sqrt(moments["mu20"] * moments["mu02"] - moments["mu11"] ** 2)
    return moments["m00"] ** 2 > _ELLIPTICAL * most or _rectangularity(shape) > _RECTANGULAR


def _rectangularity(shape: Flags) -> float:
    """The share that a convex shape fills of the least rectangle around it, at any angle."""
    hull = cv2.convexHull(cv2.findNonZero(shape.view(np.uint8)))
    return cv2.contourArea(hull) / max(1, math.prod(cv2.minAreaRect(hull)[1]))


def _lies_between_bars(shape: Flags, cells: Floats) -> bool:
    """Whether a shape has equal bars above and below, of one tone that does not recur in it."""
    rows = np.flatnonzero(shape.any(axis=1))
    first, last = rows[0], rows[-1]
    is_bar = _channel_max(np.abs(cells - cells[0, 0])) <= _FAINT
    return bool(
        abs(first - (len(shape) - 1 - last)) <= _CORNER
        and shape[first : last + 1].mean() >= _RECTANGULAR
        and is_bar[[0, -1]].all()
        and not is_bar[first + 2 * _CORNER : last - 2 * _CORNER].all(axis=1).any()
    )


def _without_rim(shape: Flags) -> Flags:
    """Erode a shape, except where it runs off the image."""
    depth = cv2.distanceTransform(shape.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.asarray(depth > _RIM_CELLS + _RIM_SHARE * 2 * depth.max())


def _largest_rectangle(shape: Flags) -> Window | None:
    """The largest upright rectangle in a convex shape, by trying every top and bottom row."""
    starts = shape.argmax(axis=1)
    stops = starts + shape.sum(axis=1)
    lefts, rights = np.maximum.outer(starts, starts), np.minimum.outer(stops, stops)
    rows = np.arange(len(shape))
    areas = (rights - lefts).clip(0) * (rows + 1 - rows[:, None])
    top, bottom = map(int, np.unravel_index(areas.argmax(), areas.shape))
    if areas[top, bottom] <= 0:
        return None
    return slice(top, bottom + 1), slice(int(lefts[top, bottom]), int(rights[top, bottom]))
