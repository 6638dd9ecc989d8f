"""Reads an image as the windows of a feature grid, one row of windows at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from graindex.analysis.grid import WINDOW, Cutting, Span, window_spans
from graindex.indexer.decoding.large_image import LargeImage
from graindex.indexer.decoding.picture import Box, Grid, Picture
from graindex.indexer.loader import ImageSource, load

FINEST_SCALE = 4.0
"""The fewest pixels along a cell."""

COARSEST_SCALE = 32.0
"""With more pixels than this along a cell, the image is shrunk until there are so many."""

_CUTTING = Cutting(WINDOW, overlap=2)
_PREVIEW_PIXELS = 2048 * 2048


class Scale(NamedTuple):
    """The size of a cell of the feature grid.

    Attributes:
        pixels: along a cell, in a typical example.
        framed: if each example filled one window, the least and the most pixels that this gave.
    """

    pixels: float
    framed: tuple[float, ...] = ()


class Tile(NamedTuple):
    """Where one window of the feature grid lies in the image."""

    down: Span
    across: Span

    @property
    def grid(self) -> Grid:
        """Its (rows, columns) of cells."""
        return self.down.cells, self.across.cells

    @property
    def box(self) -> Box:
        """Its pixels, with the overlap."""
        down, across = self
        return Box(across.first_pixel, down.first_pixel, across.pixels, down.pixels)

    @property
    def place(self) -> tuple[slice, slice]:
        """The rows and columns of the image that this tile decides. Together they are all."""
        return self.down.place_pixels, self.across.place_pixels

    @property
    def core(self) -> tuple[slice, slice]:
        """The same pixels as `place`, counted from the corner of `box`."""
        rows, columns = (
            slice(s.place_pixels.start - s.first_pixel, s.place_pixels.stop - s.first_pixel)
            for s in self
        )
        return rows, columns


def framing_scale(size: tuple[int, int]) -> float:
    """The pixels along a cell at which one window just holds an image of this (width, height)."""
    return max(FINEST_SCALE, math.sqrt(math.prod(size)) / WINDOW)


def tiling(size: tuple[int, int], scale: float) -> list[Tile]:
    """The tiles of a (width, height) image with about `scale` pixels along a cell, by rows."""
    width, height = size
    rows, columns = (max(1, round(side / scale)) for side in (height, width))
    if scale >= framing_scale(size):  # Rounding up must not cut an image that fits one window.
        rows = min(rows, WINDOW**2)
        columns = min(columns, WINDOW**2 // rows)
    return [Tile(*spans) for spans in window_spans(size, (rows, columns), _CUTTING)]


def open_image(source: ImageSource | Picture, bit_depth: int | None) -> LargeImage:
    """Decode an image's overview. `bit_depth` is that of `load`."""
    if isinstance(source, Picture):
        return LargeImage(source)
    overview = load(source, max_pixels=_PREVIEW_PIXELS, bit_depth=bit_depth)
    return LargeImage(overview, partial(load, source, bit_depth=overview.bit_depth))


def read_tiles(image: LargeImage, tiles: Sequence[Tile]) -> Iterator[tuple[Tile, Picture]]:
    """Each tile that is not transparent, with its pixels. One row is decoded at a time."""
    for _, same_row in groupby(tiles, lambda tile: tile.down.first_pixel):
        row = list(same_row)
        scale = math.sqrt(row[0].box.width * row[0].box.height / math.prod(row[0].grid))
        for index, picture in image.row([tile.box for tile in row], scale / COARSEST_SCALE):
            yield row[index], picture
