"""Finds the margins of a sample: a selvedge, a dark border, or the ground beside the material.

A margin is a band along the whole of one side that is unlike the rest, and that ends in a step.
Uneven light has no step, and a defect that touches a side does not run all along it.
"""

import cv2
import numpy as np

from graindex.analysis.defects.views import CELL, cell_grid, log_intensity
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Box, Picture, resize

_STEP = 3.0
"""The least difference across a margin's end, in units of that between nearby cells."""

_FOREIGN = 5.0
"""The least median difference of a margin from the material, in the same units."""

_LEAST_UNIT = 0.05
_BLURRED_PIXELS = 2
_CLEAN_CUT = 0.15
"""A border is straight if the pixels past its end keep under this share of its contrast."""

_INNER = slice(2, 7)
"""The columns past a margin's last that stand for the material beside it."""


def inside_margins(picture: Picture) -> Box:
    """The box within the margins, in pixels of the original. Each takes up to half of a side."""
    rows, columns = cell_grid(picture)
    width, height = picture.size
    if min(rows, columns) < _INNER.stop:
        return Box(0, 0, width, height)
    image = log_intensity(picture.grey)
    cells = _cell_statistics(image, rows, columns)
    middle = cells[rows // 4 : -(rows // 4), columns // 4 : -(columns // 4)]
    usual = np.median(middle, axis=(0, 1))
    nearby = np.abs(middle[2:, 2:] - middle[:-2, :-2])
    unit = np.median(nearby, axis=(0, 1))
    unit[0] = 2 * middle[..., 0].std()  # Under uneven light, brightness alone says little.
    cells = (cells - usual) / (unit + _LEAST_UNIT)
    left, right = _between_margins(cells, image, width)
    top, bottom = _between_margins(cells.swapaxes(0, 1), image.T, height)
    box = Box(left, top, right - left, bottom - top)
    is_empty = picture.mask is not None and not picture.mask[picture.window(box)].any()
    return Box(0, 0, width, height) if is_empty else box


def _cell_statistics(image: Floats, rows: int, columns: int) -> Floats:
    """Each cell's mean, and the log of its mean absolute difference in 4 directions at 2 scales."""
    statistics = [resize(image, columns, rows)]
    for level in (image, np.asarray(cv2.pyrDown(image), np.float32)):
        here, right, below, both = level[:-1, :-1], level[:-1, 1:], level[1:, :-1], level[1:, 1:]
        for difference in (right - here, below - here, both - here, right - below):
            statistics.append(np.log(resize(np.abs(difference), columns, rows) + 2e-3))
    return np.stack(statistics, axis=-1)


def _between_margins(cells: Floats, image: Floats, width: int) -> tuple[int, int]:
    """The first pixel of the original after the left margin, and the first of the right one."""
    left, right = (round(width * _left_share(cells[:, ::way], image[:, ::way])) for way in (1, -1))
    rest = width - left - right
    if rest < 2 * width / cells.shape[1] or rest < 2 * CELL:  # Two materials, side by side.
        return 0, width
    # A wide margin grows to leave whole coarse cells, since resampling changes a fine weave.
    spare = rest % (2 * CELL) if max(left, right) >= 2 * CELL else 0
    return (left + spare, width - right) if left > right else (left, width - right - spare)


def _left_share(cells: Floats, image: Floats) -> float:
    """The share of the width that is dropped on the left."""
    columns = _left_margin(cells)
    if not columns:
        return 0
    # A thin or straight border is cut to the pixel, since defects are common at an edge.
    start = (columns - 1) * image.shape[1] // cells.shape[1]
    end = image[:, start : start + 2 * CELL]
    profile = np.median(end, axis=0)
    unlike = np.abs(profile[:CELL] - np.median(profile[CELL:]))
    first = int(np.flatnonzero(unlike >= unlike.max() / 2)[-1]) + 1 + _BLURRED_PIXELS
    material = np.median(end[:, CELL:], axis=1, keepdims=True)
    remainder = np.abs(end[:, first : first + CELL] - material).mean(axis=0)
    if columns == 1 or remainder.max() < _CLEAN_CUT * unlike.max():
        return int(start + first) / int(image.shape[1])
    # Any other margin wanders and fades into the material, so up to two more columns go with it.
    return (columns + min(columns // 2, 2)) / int(cells.shape[1])


def _left_margin(cells: Floats) -> int:
    """The left margin's columns in (rows, columns, statistics), centred on the material's."""
    profile = np.median(cells, axis=0)
    for last in reversed(range(min(len(profile) // 2, len(profile) - _INNER.start - 2))):
        inner = profile[last:][_INNER]
        beside, slope = np.median(inner, axis=0), np.abs(inner[2] - inner[0])
        if (np.abs(profile[last] - beside) - slope).max() < _STEP:
            continue
        band = cells[:, : last + 1]
        unlike = np.minimum(np.abs(band - beside).max(axis=-1), np.abs(band).max(axis=-1))
        all_along = np.quantile(unlike, 0.25, axis=0)
        is_unbroken = all_along[-1] > _STEP and np.mean(all_along > _STEP) >= 0.8
        if is_unbroken and np.median(all_along) > _FOREIGN:
            return last + 1
    return 0
