"""The feature grid: a descriptor's dense features of a picture of any size, window by window.

The image is divided evenly into cells, and each cell gets one feature vector. A large grid is
computed in overlapping windows. Each cell is taken from the one window that has it at least
`OVERLAP` cells from any cut, so that filters and attention see its surroundings.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.errors import ImageError
from graindex.indexer.decoding.picture import Box, Grid, Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures

WINDOW = 32
"""The largest side of a window, in cells. A grid of up to `WINDOW`² cells is never cut."""

OVERLAP = 4
"""Cells of context that a window has on each side where it was cut."""


class Cutting(NamedTuple):
    """Another `WINDOW` and `OVERLAP`. Small windows with little overlap cost a network less."""

    window: int
    overlap: int


_USUAL = Cutting(WINDOW, OVERLAP)


class Window(NamedTuple):
    """The dense features of one rectangle of a grid.

    Attributes:
        features: (rows, columns, length) float32, with the overlap; zero where not `inside`.
        inside: (rows, columns), false for cells that are transparent or outside the mask.
        core: the slices of `features` without the overlap. The cores of all windows tile the grid.
        place: the slices of the whole grid that the core covers.
    """

    features: Floats
    inside: Flags
    core: tuple[slice, slice]
    place: tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class FeatureGrid:
    """Dense features on a grid of cells over an image. They are computed when they are asked for.

    Attributes:
        dense: what computes the features, as a descriptor declares it.
        shape: (rows, columns) of cells.
    """

    picture: Picture
    dense: DenseFeatures
    shape: Grid
    cutting: Cutting = _USUAL

    def windows(self) -> Iterator[Window]:
        """Compute the windows one at a time, in reading order. Transparent ones are left out."""
        for down, across in window_spans(self.picture.size, self.shape, self.cutting):
            box = Box(across.first_pixel, down.first_pixel, across.pixels, down.pixels)
            part, shape = self.picture.crop(box), (down.cells, across.cells)
            if part.mask is None or part.mask.any():
                inside = part.mask_at(shape)
                features = np.asarray(self.dense.compute(part, shape) * inside[..., None], "f4")
                yield Window(features, inside, (down.core, across.core), (down.place, across.place))

    def map(self, model: Callable[[Window], Floats]) -> Floats:
        """Apply a model to every window, and join the cores of its results.

        Args:
            model: maps a window to (its rows, its columns, ...) values, such as class scores.

        Returns:
            (rows, columns, ...), zero under the windows that are left out.

        Raises:
            ImageError: The whole image is transparent.
        """
        joined = None
        for window in self.windows():
            values = model(window)
            if joined is None:
                joined = np.zeros((*self.shape, *values.shape[2:]), values.dtype)
            joined[window.place] = values[window.core]
        if joined is None:
            raise ImageError("the image is wholly transparent")
        return joined

    def features(self) -> Floats:
        """All features at once, (rows, columns, length). For a large grid, use `map` instead."""
        return self.map(lambda window: window.features)


class Span(NamedTuple):
    """A window along one axis. `core` and `place` are as in `Window`; the last is in pixels."""

    first_pixel: int
    pixels: int
    cells: int
    core: slice
    place: slice
    place_pixels: slice


def window_spans(
    size: tuple[int, int], shape: Grid, cutting: Cutting = _USUAL
) -> list[tuple[Span, Span]]:
    """Where each window of a grid over a (width, height) lies, down and across, by rows."""
    is_cut = math.prod(shape) > cutting.window**2
    down = _spans(shape[0], size[1], is_cut, cutting)
    return list(product(down, _spans(shape[1], size[0], is_cut, cutting)))


def _spans(cells: int, pixels: int, is_cut: bool, cutting: Cutting) -> Iterator[Span]:
    """Cover one axis with the fewest windows.

    All have the same length, since a network's features depend on the size of what it is shown.
    """
    window, overlap = cutting
    count = math.ceil((cells - 2 * overlap) / (window - 2 * overlap)) if is_cut else 1
    count = max(count, 1)
    length = 2 * overlap + math.ceil((cells - 2 * overlap) / count)
    starts = [(cells - length) * index // max(count - 1, 1) for index in range(count)]
    cuts = [0, *((one + length + following) // 2 for one, following in pairwise(starts)), cells]
    for start, (first, stop) in zip(starts, pairwise(cuts), strict=True):
        edges = start, first, stop, start + length
        low, near, far, high = (round(edge * pixels / cells) for edge in edges)
        core = slice(first - start, stop - start)
        yield Span(low, high - low, length, core, slice(first, stop), slice(near, far))
