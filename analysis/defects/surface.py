"""Reads the part of an image that is inspected, at its own resolution, in sections of bounded size.

Margins are left out, and the light is evened out.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from graindex.analysis.defects.lighting import Lighting
from graindex.analysis.defects.margins import Allowances, inside_margins
from graindex.analysis.defects.views import CELL
from graindex.analysis.grid import Cutting, window_spans
from graindex.analysis.segmentation.paints import source_name
from graindex.core.arrays import Flags
from graindex.core.errors import ImageError
from graindex.indexer.decoding.large_image import LargeImage
from graindex.indexer.decoding.picture import Box, Grid, Picture
from graindex.indexer.loader import ImageSource, load, probe

_LEAST_SIDE = 2 * CELL
_SECTIONS = Cutting(window=104, overlap=2)
OVERVIEW_PIXELS = (_SECTIONS.window * CELL) ** 2
"""An image of up to this area is decoded once, and is one section."""


class Page(NamedTuple):
    """An image, or one page of a TIFF file.

    Attributes:
        number: from 0, or None if the source holds just one image.
    """

    source: ImageSource
    number: int | None

    @classmethod
    def all_of(cls, source: ImageSource) -> list[Self]:
        """Every page. Raises `ImageError` if a file's header is unreadable."""
        count = probe(source).pages if isinstance(source, str | os.PathLike | bytes) else 1
        return [cls(source, n) for n in range(count)] if count > 1 else [cls(source, None)]

    def name(self, otherwise: str) -> str:
        """What messages call it: its path if it has one, and its number if it has one."""
        name = source_name(self.source, otherwise)
        return name if self.number is None else f"{name} (page {self.number})"

    def load(self, **options: Any) -> Picture:
        """Decode it, with the options of the loader's `load`."""
        return load(self.source, page=self.number or 0, name=self.name("image"), **options)


class Section(NamedTuple):
    """A rectangle of a surface.

    Attributes:
        picture: at the original's resolution, with some overlap where it was cut.
        shape: (rows, columns) of cells over the picture.
        core: the slices of those cells without the overlap.
        place: the slices of the surface's cells that the core covers.
    """

    picture: Picture
    shape: Grid
    core: tuple[slice, slice]
    place: tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class Surface:
    """An image within its margins.

    Attributes:
        box: the part within the margins, in pixels of the original.
        bands: those along a side that would be margins, but are too wide.
    """

    image: LargeImage
    box: Box
    bands: list[Box]
    lighting: Lighting

    @classmethod
    def of(cls, page: Page, allowances: Allowances) -> Self:
        """Find a page's margins and lighting. Raises `ImageError` if it is unreadable or tiny."""
        overview = load_overview(page)
        box, bands = inside_margins(overview, allowances)
        large = LargeImage(overview, partial(page.load, bit_depth=overview.bit_depth))
        return cls(large, box, bands, Lighting.of(overview, box))

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) of the whole image."""
        return self.image.overview.size

    @property
    def shape(self) -> Grid:
        """(rows, columns) of cells over `box`."""
        return max(1, round(self.box.height / CELL)), max(1, round(self.box.width / CELL))

    def cells_in_bands(self) -> Flags:
        """(rows, columns), true for the cells whose centres lie in one of the `bands`."""
        rows, columns = np.indices(self.shape) + 0.5
        x = self.box.x + columns * self.box.width / self.shape[1]
        y = self.box.y + rows * self.box.height / self.shape[0]
        inside = np.zeros(self.shape, np.bool_)
        for left, top, width, height in self.bands:
            inside |= (left <= x) & (x < left + width) & (top <= y) & (y < top + height)
        return inside

    def sections(self) -> Iterator[Section]:
        """The sections that are not wholly transparent. One row of them is decoded at a time."""
        x, y, width, height = self.box
        spans = window_spans((width, height), self.shape, _SECTIONS)
        for down, pairs in groupby(spans, key=itemgetter(0)):
            row = [across for _, across in pairs]
            top = y + down.first_pixel
            boxes = [Box(x + one.first_pixel, top, one.pixels, down.pixels) for one in row]
            for index, part in self.image.row(boxes):
                across = row[index]
                even = self.lighting.evened(part, across.first_pixel, down.first_pixel)
                core, place = (down.core, across.core), (down.place, across.place)
                yield Section(even, (down.cells, across.cells), core, place)


def load_overview(page: Page) -> Picture:
    """The page, shrunk to `OVERVIEW_PIXELS`. Raises `ImageError` if it is unreadable or tiny."""
    overview = page.load(max_pixels=OVERVIEW_PIXELS)
    if min(overview.size) < _LEAST_SIDE:
        name, size = page.name("image"), "{}×{}".format(*overview.size)
        raise ImageError(f"{name}: {size} is too small; a side needs {_LEAST_SIDE} pixels")
    return overview
