"""Tiles: the parts of a large image that let a detail find its source.

An image is cut into about nine cells, each described once, by quadrant. A tile is any two-by-two
group of quadrants, so 25 tiles that overlap by half cost only those nine descriptions.

A detail may be photographed at any angle. So a descriptor that heeds direction sees two corner
cells turned, and some tile of a texture is always near to the detail's angle. The other cells stay
upright, as most queries are.
"""

import math
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Box, Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor

SMALLEST_TILED_SIDE = 512
TILE_SOURCE_PIXELS = 1024 * 1024
"""The resolution at which an image is read for tiling."""

CORNER_ANGLES = (60, 120)
"""Of the first and the last cell, in degrees. With the others' 0 they divide half a turn evenly."""

_CELLS = 9
_TURNED_SIDE = 196
"""All that `learned` sees of a cell."""


def tile_descriptors(descriptors: Sequence[Descriptor]) -> list[Descriptor]:
    """The descriptors that tiles carry: all on offer, but for fallbacks that another outweighs."""
    offers = [
        (one, tiles, one.facet_weight(facet.name for facet in tiles.facets))
        for one in descriptors
        if (tiles := one.tile_descriptor)
    ]
    most = max((weight for _, _, weight in offers), default=0)
    return [tiles for one, tiles, weight in offers if weight == most or not one.fallback_tiles]


def tile_boxes(width: int, height: int) -> list[Box]:
    """The tiles of an image, row by row. A small image has none."""
    if min(width, height) < SMALLEST_TILED_SIDE:
        return []
    return _boxes(*_quadrant_edges(width, height), stride=1)


def describe_tiles(
    picture: Picture, descriptors: Sequence[Descriptor]
) -> dict[Box, dict[str, bytes]]:
    """Stored values by tile and fingerprint. Tiles that are mostly cut away are left out."""
    boxes = tile_boxes(*picture.size)
    if not boxes:
        return {}
    across, down = _quadrant_edges(*picture.size)
    cells = [picture.crop(cell).shrunk() for cell in _boxes(across, down, stride=2)]
    angles = np.zeros(len(cells))
    angles[[0, -1]] = CORNER_ANGLES
    described: dict[Box, dict[str, bytes]] = {box: {} for box in boxes}
    for descriptor in descriptors:
        turns = angles * ("rotation" not in descriptor.invariances)
        values = np.array(list(map(partial(_by_quadrant, descriptor), cells, turns)))
        by_cell = values.reshape(len(down) // 2, len(across) // 2, 2, 2, -1)
        quadrants = by_cell.swapaxes(1, 2).reshape(len(down) - 1, len(across) - 1, -1)
        stacked = quadrants[:-1] + quadrants[1:]
        means = (stacked[:, :-1] + stacked[:, 1:]).reshape(len(boxes), -1) / 4
        for box, mean in zip(boxes, means, strict=True):
            described[box][descriptor.fingerprint] = descriptor.form.encode(mean)
    return {box: stored for box, stored in described.items() if _is_texture(picture, box)}


def _by_quadrant(descriptor: Descriptor, cell: Picture, angle: float) -> Floats:
    """(4, length): the mean of the descriptor's map over each quadrant of the upright cell."""
    if angle:
        side = min(_TURNED_SIDE, *cell.pixels.shape[:2])
        cell = Picture(_turned(resize(cell.pixels, side, side), angle, _TURNED_SIDE), cell.size)
    values = descriptor.compute(cell)
    side = len(values)
    upright = np.eye(4, dtype=np.float32).reshape(2, 2, 4).repeat(side // 2, 0).repeat(side // 2, 1)
    shares = _turned(upright, angle, side).reshape(side * side, 4)
    means: Floats = (shares / shares.sum(axis=0)).T @ values.reshape(side * side, -1)
    return means


def _turned(square: Floats, angle: float, side: int) -> Floats:
    """Turned and enlarged in one step, which blurs less than two. Reflections fill the corners."""
    matrix = cv2.getRotationMatrix2D(((len(square) - 1) / 2,) * 2, angle, side / len(square))
    matrix[:, 2] = matrix[:, 2] + (side - len(square)) / 2
    turned = cv2.warpAffine(
        square, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return np.asarray(turned, np.float32)


def _is_texture(picture: Picture, box: Box) -> bool:
    mask = None if picture.mask is None else picture.crop(box).mask
    return mask is None or bool(mask.mean() > 0.5)


def _quadrant_edges(width: int, height: int) -> tuple[list[int], list[int]]:
    """Where the quadrants of nearly square cells meet, across and down."""
    fewer = max(1, round(math.sqrt(_CELLS * min(width, height) / max(width, height))))
    more = min(round(fewer * max(width, height) / min(width, height)), (_CELLS + 1) // fewer)
    columns, rows = (more, fewer) if width >= height else (fewer, more)
    return (
        [width * edge // (2 * columns) for edge in range(2 * columns + 1)],
        [height * edge // (2 * rows) for edge in range(2 * rows + 1)],
    )


def _boxes(across: list[int], down: list[int], *, stride: int) -> list[Box]:
    """Boxes two quadrants wide and high, `stride` quadrants apart."""
    return [
        Box(left, top, right - left, bottom - top)
        for top, bottom in zip(down[::stride], down[2::stride], strict=False)
        for left, right in zip(across[::stride], across[2::stride], strict=False)
    ]
