"""Reads an image as the windows of a feature grid, one row of windows at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

from graindex.analysis.grid import WINDOW, Span, window_spans
from graindex.indexer.decoding.picture import Box, Grid, Picture
from graindex.indexer.loader import ImageSource, load

FINEST_SCALE = 4.0
"""The fewest pixels along a cell."""

COARSEST_SCALE = 32.0
"""With more pixels than this along a cell, the image is shrunk until there are so many."""

_PREVIEW_PIXELS = 2048 * 2048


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
    return [Tile(*spans) for spans in window_spans(size, (rows, columns))]


@dataclass(frozen=True, eq=False)
class TiledImage:
    """An image whose pixels are decoded as they are needed.

    Attributes:
        preview: all of it, shrunk if it is large.
    """

    source: ImageSource | Picture
    preview: Picture

    @classmethod
    def open(cls, source: ImageSource | Picture, bit_depth: int | None) -> Self:
        """Decode the preview. `bit_depth` is that of `load`."""
        if isinstance(source, Picture):
            return cls(source, source)
        return cls(source, load(source, max_pixels=_PREVIEW_PIXELS, bit_depth=bit_depth))

    def rows(self, tiles: Sequence[Tile]) -> Iterator[list[tuple[Tile, Picture]]]:
        """Each row of `tiles`, with their pixels. Transparent tiles are left out."""
        for _, same_row in groupby(tiles, lambda tile: tile.down.first_pixel):
            if row := [tile for tile in same_row if _is_visible(self.preview.crop(tile.box))]:
                yield self._read(row)

    def _read(self, row: list[Tile]) -> list[tuple[Tile, Picture]]:
        """Decode the band that holds a row of tiles, and cut them out of it."""
        first, last = row[0].box, row[-1].box
        box = first._replace(width=last.x + last.width - first.x)
        scale = math.sqrt(first.width * first.height / math.prod(row[0].grid))
        reduction = max(1, scale / COARSEST_SCALE)
        most = math.ceil(box.width * box.height / reduction**2)
        if isinstance(self.source, Picture) or self.preview.reduction <= reduction:
            band = self.preview.crop(box).shrunk(most)
        else:
            band = load(self.source, box=box, max_pixels=most, bit_depth=self.preview.bit_depth)
        parts = ((tile, band.crop(tile.box._replace(x=tile.box.x - box.x, y=0))) for tile in row)
        return [(tile, part) for tile, part in parts if _is_visible(part)]


def _is_visible(picture: Picture) -> bool:
    return picture.mask is None or bool(picture.mask.any())
