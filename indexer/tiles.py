"""Tiles: the parts of a large image that let a detail find its source.

An image is cut into about nine cells, each described once, by quadrant. A tile is any two-by-two
group of quadrants, so 25 tiles that overlap by half cost only those nine descriptions.
"""

import math
from collections.abc import Sequence

import numpy as np

from graindex.indexer.descriptors.declaration import Descriptor
from graindex.indexer.picture import Box, Picture

SMALLEST_TILED_SIDE = 512
TILE_SOURCE_PIXELS = 1024 * 1024
"""The resolution at which an image is read for tiling."""

_CELLS = 9
_PREFERENCE = ("learned", "texton")


def tile_descriptors(descriptors: Sequence[Descriptor]) -> list[Descriptor]:
    """What tiles carry. A tile has room for one vector, so it is the best that is on offer."""
    offered = {descriptor.name: descriptor.tiles for descriptor in descriptors}
    return [tiles for name in _PREFERENCE if (tiles := offered.get(name))][:1]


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
    described: dict[Box, dict[str, bytes]] = {box: {} for box in boxes}
    for descriptor in descriptors:
        values = np.array([descriptor.compute(cell) for cell in cells])
        by_cell = values.reshape(len(down) // 2, len(across) // 2, 2, 2, -1)
        quadrants = by_cell.swapaxes(1, 2).reshape(len(down) - 1, len(across) - 1, -1)
        stacked = quadrants[:-1] + quadrants[1:]
        means = (stacked[:, :-1] + stacked[:, 1:]).reshape(len(boxes), -1) / 4
        for box, mean in zip(boxes, means, strict=True):
            described[box][descriptor.fingerprint] = descriptor.form.encode(mean)
    return {box: stored for box, stored in described.items() if _is_texture(picture, box)}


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
