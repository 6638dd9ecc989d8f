"""Finds the margins of a sample: a selvedge, a dark border, or the ground beside the material.

A margin is a band along the whole of one side that is unlike the rest, and that ends in a step.
Uneven light has no step, and a defect that touches a side does not run all along it.
A band that is wider than the `Allowance` is no margin, and is inspected like the rest.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import cv2
import numpy as np

from graindex.analysis.defects.lighting import exposed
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

_NARROW, _WIDE = 0.1, 1 / 3
"""The share of a side that a margin may always take, and the most that needs no precedent."""

_SLACK = 1.2
"""A margin may be this many times as wide as the widest in the good samples."""


class Allowance(NamedTuple):
    """What the good samples show of margins along one axis, in pixels.

    Attributes:
        widest: the widest margin of any sample.
        length: that of the shortest sample.
    """

    widest: float
    length: float

    @classmethod
    def of(cls, samples: Sequence[tuple[tuple[int, int], Box]]) -> tuple[Self, Self]:
        """Those across and down, from each sample's (width, height) and box within its margins."""
        sizes = np.array([size for size, _ in samples])
        starts, lengths = np.hsplit(np.array([box for _, box in samples]), 2)
        margins = np.maximum(starts, sizes - starts - lengths)
        across, down = map(cls, margins.max(axis=0).tolist(), sizes.min(axis=0).tolist())
        return across, down

    def limit(self, length: int) -> float:
        """The widest margin that is normal in an image of this length."""
        # Where there is a real selvedge or ground, how much of it shows varies widely.
        if self.widest >= 2 * CELL:
            return max(_WIDE * length, _SLACK * self.widest)
        # Otherwise only a larger frame explains a wide margin, since it displaces no material.
        return min(_WIDE * length, _NARROW * length + max(0, length - self.length))


Allowances: TypeAlias = tuple[Allowance, Allowance]
"""Across, and down."""

WITHOUT_SAMPLES: Allowances = (Allowance(0, 0),) * 2
ANY_WIDTH: Allowances = (Allowance(math.inf, 0),) * 2
"""For good samples, in which every band up to half of a side is a margin."""


def inside_margins(picture: Picture, allowances: Allowances) -> tuple[Box, list[Box]]:
    """The box within the margins, and the bands too wide for them, in pixels of the original."""
    rows, columns = cell_grid(picture)
    width, height = picture.size
    if min(rows, columns) < _INNER.stop:
        return Box(0, 0, width, height), []
    image = log_intensity(exposed(picture).grey)
    cells = _cell_statistics(image, rows, columns)
    middle = cells[rows // 4 : -(rows // 4), columns // 4 : -(columns // 4)]
    usual = np.median(middle, axis=(0, 1))
    nearby = np.abs(middle[2:, 2:] - middle[:-2, :-2])
    unit = np.median(nearby, axis=(0, 1))
    unit[0] = 2 * middle[..., 0].std()  # Under uneven light, brightness alone says little.
    cells = (cells - usual) / (unit + _LEAST_UNIT)
    left, right, across = _between_margins(cells, image, width, allowances[0])
    top, bottom, down = _between_margins(cells.swapaxes(0, 1), image.T, height, allowances[1])
    box = Box(left, top, right - left, bottom - top)
    is_empty = picture.mask is not None and not picture.mask[picture.window(box)].any()
    bands = [Box(one.start, 0, one.stop - one.start, height) for one in across]
    bands += [Box(0, one.start, width, one.stop - one.start) for one in down]
    return Box(0, 0, width, height) if is_empty else box, bands


def _cell_statistics(image: Floats, rows: int, columns: int) -> Floats:
    """Each cell's mean, and the log of its mean absolute difference in 4 directions at 2 scales."""
    statistics = [resize(image, columns, rows)]
    for level in (image, np.asarray(cv2.pyrDown(image), np.float32)):
        here, right, below, both = level[:-1, :-1], level[:-1, 1:], level[1:, :-1], level[1:, 1:]
        for difference in (right - here, below - here, both - here, right - below):
            statistics.append(np.log(resize(np.abs(difference), columns, rows) + 2e-3))
    return np.stack(statistics, axis=-1)


def _between_margins(
    cells: Floats, image: Floats, width: int, allowance: Allowance
) -> tuple[int, int, list[slice]]:
    """The first pixel of the original after the left margin, and the first of the right one.

    Also the pixels of each band that is too wide to be a margin.
    """
    cuts, too_wide, cell = [], [], width / cells.shape[1]
    for way in (1, -1):
        columns = _left_margin(cells[:, ::way])
        cut = round(width * _left_share(columns, cells.shape[1], image[:, ::way]))
        band = min(cut, round((columns + 0.5) * cell))  # A cut can take material with it.
        if band > max(allowance.limit(width), 2 * cell):
            too_wide.append(slice(0, band) if way == 1 else slice(width - band, width))
            cut = 0
        cuts.append(cut)
    left, right = cuts
    rest = width - left - right
    if rest < 2 * cell or rest < 2 * CELL:  # Two materials, side by side.
        return 0, width, too_wide
    # A wide margin grows to leave whole coarse cells, since resampling changes a fine weave.
    spare = rest % (2 * CELL) if max(left, right) >= 2 * CELL else 0
    if left > right:
        return left + spare, width - right, too_wide
    return left, width - right - spare, too_wide


def _left_share(columns: int, total: int, image: Floats) -> float:
    """The share of the width that is dropped for a left margin in `columns` of `total` columns."""
    if not columns:
        return 0
    # A thin or straight border is cut to the pixel, since defects are common at an edge.
    start = (columns - 1) * image.shape[1] // total
    end = image[:, start : start + 2 * CELL]
    profile = np.median(end, axis=0)
    unlike = np.abs(profile[:CELL] - np.median(profile[CELL:]))
    first = int(np.flatnonzero(unlike >= unlike.max() / 2)[-1]) + 1 + _BLURRED_PIXELS
    material = np.median(end[:, CELL:], axis=1, keepdims=True)
    remainder = np.abs(end[:, first : first + CELL] - material).mean(axis=0)
    if columns == 1 or remainder.max() < _CLEAN_CUT * unlike.max():
        return int(start + first) / int(image.shape[1])
    # Any other margin wanders and fades into the material, so up to two more columns go with it.
    return (columns + min(columns // 2, 2)) / total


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
