"""The result of every synthesis method: a map of which pixel of the sample goes where.

Methods compare pixels on a guide (see `guide.py`) and never compute new values. Copying stored
samples afterwards keeps any type, alpha and range, and lets one result serve all the maps of a
material.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graindex.core.arrays import Flags, Integers, compiled
from graindex.indexer.decoding.picture import Box
from graindex.indexer.decoding.raster import Samples
from graindex.synthesis.limits import Size
from graindex.synthesis.resampling import nearest_indices

EMPTY = -1
"""The source of a pixel that has not been painted yet."""


@dataclass(frozen=True, eq=False)
class Collage:
    """The source of each pixel of a result, and what levelling needs to know about its joins.

    Attributes:
        sources: (height, width) int32, for each pixel the flat index of one of the sample's.
        sample_shape: (height, width).
        reach: over how many pixels a step at a join may be spread; 0 for no levelling.
        wraps: whether its opposite edges meet.
        new: (height, width), the pixels that a fill made. The others must stay as they are.
        size: (width, height) that a tile is to be stretched to.
        step_tolerance: joins are levelled if their steps exceed this multiple of the sample's own.
        outlined: whole elements were laid over others, so a large step is an outline, to be kept.
    """

    sources: Integers
    sample_shape: tuple[int, ...]
    reach: float = 0
    wraps: bool = False
    new: Flags | None = None
    size: Size | None = None
    step_tolerance: float = 2.0
    outlined: bool = False

    @classmethod
    def of_part(cls, sources: Integers, part: Box, sample_shape: tuple[int, ...]) -> Self:
        """Make a collage from sources that index only a box of the sample."""
        rows, columns = np.divmod(sources, part.width)
        return cls((part.y + rows) * sample_shape[1] + part.x + columns, sample_shape)

    def render(self, samples: Samples) -> Samples:
        """Copy the collage's pixels from (height, width, channels) samples."""
        return samples.reshape(-1, samples.shape[2]).take(self.sources, axis=0)

    def rescaled(self, shape: tuple[int, ...]) -> Self:
        """The same collage for a copy of the sample at another resolution, (height, width)."""
        if shape == self.sample_shape:
            return self
        width, height = scaled(self.sources.shape[::-1], self.sample_shape, shape)
        rows, columns = map(nearest_indices, (height, width), self.sources.shape)
        return replace(
            self,
            sources=_rescaled(self.sources, rows, columns, self.sample_shape, shape),
            sample_shape=shape,
            reach=self.reach * shape[0] / self.sample_shape[0],
            new=None if self.new is None else self.new[rows][:, columns],
        )


def identity_sources(shape: tuple[int, ...]) -> Integers:
    """The sources of a collage that is the sample itself."""
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def scaled(size: tuple[int, ...], shape: tuple[int, ...], other: tuple[int, ...]) -> Size:
    """Convert a (width, height) from pixels of an image of `shape` to those of it at `other`."""
    width, height = size[0] * other[1] / shape[1], size[1] * other[0] / shape[0]
    return max(1, round(width)), max(1, round(height))


def middle(size: Size, side: int) -> Box:
    """The central part of an image, of at most `side` pixels each way."""
    width, height = min(size[0], side), min(size[1], side)
    return Box((size[0] - width) // 2, (size[1] - height) // 2, width, height)


@compiled
def _rescaled(
    sources: Integers, rows: Integers, columns: Integers, old: tuple[int, ...], new: tuple[int, ...]
) -> Integers:
    """Resample sources from a sample of shape `old` to one of shape `new`.

    Each pixel takes the scaled displacement of the old pixel that `rows` and `columns` give.
    """
    moved = np.empty((len(rows), len(columns)), np.int32)
    for y, row in enumerate(rows):
        for x, column in enumerate(columns):
            from_row, from_column = divmod(sources[row, column], old[1])
            from_y = y + math.floor((from_row - row) * new[0] / old[0] + 0.5)
            from_x = x + math.floor((from_column - column) * new[1] / old[1] + 0.5)
            moved[y, x] = min(max(from_y, 0), new[0] - 1) * new[1] + min(max(from_x, 0), new[1] - 1)
    return moved
