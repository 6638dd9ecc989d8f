"""Tiles: overlapping parts of a large image, by which a close-up finds the image it came from.

An image is cut into about nine cells. Each cell is described once, giving a value per quadrant. A
tile is any two-by-two group of quadrants and has their mean, so 25 tiles that overlap by half cost
only nine descriptions.

A close-up may be taken at any angle. For a descriptor that is not invariant to rotation, two corner
cells are therefore rotated first, so that some tile is always near the close-up's angle. The other
cells stay upright, as most queries are.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.core.errors import DescriptorError
from graindex.indexer.decoding.picture import Box, Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor

SMALLEST_TILED_SIDE = 512
TILE_SOURCE_PIXELS = 1024 * 1024
"""The resolution at which an image is read for tiling."""

CORNER_ANGLES = (60, 120)
"""Of the first and the last cell, in degrees. With the others' 0 they divide half a turn evenly."""

_CELLS = 9
_ROTATED_SIDE = 196
"""In pixels, of a rotated cell: 14 patches of 14 pixels, all that a network sees of it."""


def tile_descriptors(descriptors: Sequence[Descriptor]) -> list[Descriptor]:
    """The tile descriptors of some descriptors. A `fallback_tiles` one must have the most weight.

    Raises:
        DescriptorError: Two have one name, under which their values would displace each other.
    """
    offers = [
        (one, tiles, one.facet_weight(facet.name for facet in tiles.facets))
        for one in descriptors
        if (tiles := one.tile_descriptor)
    ]
    names = [tiles.name for _, tiles, _ in offers]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise DescriptorError(f"two descriptors call their tiles {repeated[0]!r}; rename one")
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
    """Encoded values by tile and fingerprint, for the picture of a whole image.

    The tiles divide what lies within its frame or ground. Those mostly outside the mask are left
    out.
    """
    if min(picture.size) < SMALLEST_TILED_SIDE:
        return {}
    x, y, width, height = replace(picture, is_whole=True).unframed_box
    if 2 * min(width, height) < SMALLEST_TILED_SIDE:  # A small product on a wide ground.
        return {}
    across, down = _quadrant_edges(width, height)
    across, down = [x + edge for edge in across], [y + edge for edge in down]
    boxes = _boxes(across, down, stride=1)
    cells = [picture.crop(cell).shrunk() for cell in _boxes(across, down, stride=2)]
    angles = np.zeros(len(cells))
    angles[[0, -1]] = CORNER_ANGLES
    described: dict[Box, dict[str, bytes]] = {box: {} for box in boxes}
    for descriptor in descriptors:
        rotations = angles * ("rotation" not in descriptor.invariances)
        values = np.array(list(map(partial(_by_quadrant, descriptor), cells, rotations)))
        by_cell = values.reshape(len(down) // 2, len(across) // 2, 2, 2, -1)
        quadrants = by_cell.swapaxes(1, 2).reshape(len(down) - 1, len(across) - 1, -1)
        stacked = quadrants[:-1] + quadrants[1:]
        means = (stacked[:, :-1] + stacked[:, 1:]).reshape(len(boxes), -1) / 4
        for box, mean in zip(boxes, means, strict=True):
            described[box][descriptor.fingerprint] = descriptor.form.encode(mean)
    return {box: stored for box, stored in described.items() if _is_mostly_inside(picture, box)}


def _by_quadrant(descriptor: Descriptor, cell: Picture, angle: float) -> Floats:
    """(4, length): the mean of the descriptor's map over each quadrant of the upright cell."""
    if angle:
        side = min(_ROTATED_SIDE, *cell.pixels.shape[:2])
        cell = Picture(_rotated(resize(cell.pixels, side, side), angle, _ROTATED_SIDE), cell.size)
    values = descriptor.compute(cell)
    side = len(values)
    means: Floats = _quadrant_weights(angle, side) @ values.reshape(side * side, -1)
    return means


@cache
def _quadrant_weights(angle: float, side: int) -> Floats:
    """(4, side²): the weight of each point of a rotated cell's map in each quadrant's mean."""
    upright = np.eye(4, dtype=np.float32).reshape(2, 2, 4).repeat(side // 2, 0).repeat(side // 2, 1)
    shares = _rotated(upright, angle, side).reshape(side * side, 4)
    return np.asarray((shares / shares.sum(axis=0)).T)


def _rotated(square: Floats, angle: float, side: int) -> Floats:
    """Rotate by `angle` degrees and resize to `side` in one resampling; corners are mirrored."""
    matrix = cv2.getRotationMatrix2D(((len(square) - 1) / 2,) * 2, angle, side / len(square))
    matrix[:, 2] = matrix[:, 2] + (side - len(square)) / 2
    turned = cv2.warpAffine(
        square, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return np.asarray(turned, np.float32)


def _is_mostly_inside(picture: Picture, box: Box) -> bool:
    mask = None if picture.mask is None else picture.crop(box).mask
    return mask is None or bool(mask.mean() > 0.5)


def _quadrant_edges(width: int, height: int) -> tuple[list[int], list[int]]:
    """The x and the y coordinates of the quadrants' edges, for nearly square cells."""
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
