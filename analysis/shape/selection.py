"""Selects the surface under one point of a photograph, as a box that holds nothing else."""

import math

import cv2
import numpy as np

from graindex.analysis.regions.features import TOKENS, best_available
from graindex.core.arrays import Flags, Floats, Integers, unit_length
from graindex.core.errors import DescriptorError, QueryError
from graindex.core.progress import OnProgress, silently
from graindex.indexer.decoding.picture import Box
from graindex.search.ranking.examples import Example, picture_of

_CELLS, _CELL_PIXELS = 32 * 32, 14
_LIKENESS = 0.72
"""The least cosine between a cell's tokens and the surface's mean ones."""

_ROUNDS = 2


def surface_at(
    image: Example, point: tuple[float, float], *, progress: OnProgress | None = None
) -> Box:
    """The largest box around an (x, y) point that holds only the surface under that point.

    Pass it as the `box` of `flatten`, `synthesize` or a search. The surface is the connected cells
    of a grid whose DINOv2 tokens are like those at the point.

    Raises:
        QueryError: The point is outside the image.
        DescriptorError: The network's weights are not to be had.
    """
    picture = picture_of(None, image, max_pixels=_CELLS * _CELL_PIXELS**2)
    (x, y), (width, height) = point, picture.size
    if not (0 <= x < width and 0 <= y < height):
        raise QueryError(f"the point {x:g},{y:g} is outside {width}×{height}")
    side = max(math.sqrt(width * height / _CELLS), _CELL_PIXELS / 2)
    rows, columns = (min(max(1, int(length / side)), _CELLS) for length in (height, width))
    if best_available(progress or silently) is not TOKENS:
        raise DescriptorError("selecting needs the vision model, which is not here; give a box")
    features = TOKENS.compute(picture, (rows, columns))
    cell = int(y * rows / height), int(x * columns / width)
    top, left, bottom, right = _largest_box(_grown(features, cell), cell)
    x0, x1 = left * width // columns, math.ceil(right * width / columns)
    y0, y1 = top * height // rows, math.ceil(bottom * height / rows)
    return Box(x0, y0, x1 - x0, y1 - y0)


def _grown(features: Floats, cell: tuple[int, int]) -> Flags:
    """The cells of (rows, columns, length) features that continue the surface at (row, column)."""
    features = unit_length(features)
    seed = np.zeros(features.shape[:2], np.bool_)
    seed[max(0, cell[0] - 1) : cell[0] + 2, max(0, cell[1] - 1) : cell[1] + 2] = True
    surface = seed
    for _ in range(_ROUNDS):
        is_like = features @ unit_length(features[surface].mean(axis=0)) > _LIKENESS
        # Closing bridges the joints, veins and highlights that belong to a surface.
        closed = cv2.morphologyEx((is_like | seed).view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3)))
        parts = cv2.connectedComponents(closed, connectivity=4)[1]
        surface = parts == parts[cell]
    return surface


def _largest_box(inside: Flags, cell: tuple[int, int]) -> tuple[int, int, int, int]:
    """The (top, left, bottom, right) of the largest rectangle of true cells around a true cell."""
    row, column = cell
    # In each row, how many true cells run from the cell's column to either side, itself included.
    lefts = inside[:, column::-1].cumprod(axis=1).sum(axis=1)
    rights = inside[:, column:].cumprod(axis=1).sum(axis=1)

    def reach(runs: Integers) -> Integers:
        up, down = np.minimum.accumulate(runs[row::-1]), np.minimum.accumulate(runs[row:])
        return np.minimum.outer(up, down)

    left, right = reach(lefts), reach(rights)
    areas = (left + right - 1) * (np.indices(left.shape).sum(axis=0) + 1)
    best = up, down = divmod(int(areas.argmax()), areas.shape[1])
    return row - up, column - int(left[best]) + 1, row + down + 1, column + int(right[best])
