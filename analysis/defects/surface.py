"""Reads the part of an image that is inspected, at its own resolution, in sections of bounded size.

Margins are left out, and the light is evened out.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, Self

from graindex.analysis.defects.lighting import Lighting, exposed
from graindex.analysis.defects.margins import inside_margins
from graindex.analysis.defects.views import CELL
from graindex.analysis.grid import Cutting, window_spans
from graindex.core.errors import ImageError
from graindex.indexer.decoding.picture import Box, Grid, Picture
from graindex.indexer.loader import ImageSource, load

_LEAST_SIDE = 2 * CELL
_SECTIONS = Cutting(window=104, overlap=2)
OVERVIEW_PIXELS = (_SECTIONS.window * CELL) ** 2
"""An image of up to this area is decoded once, and is one section."""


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
        overview: the whole image, shrunk to `OVERVIEW_PIXELS` if it is larger.
        box: the part within the margins, in pixels of the original.
    """

    image: ImageSource
    overview: Picture
    box: Box
    lighting: Lighting

    @classmethod
    def of(cls, image: ImageSource) -> Self:
        """Find an image's margins and lighting. Raises `ImageError` if it is unreadable or tiny."""
        overview = load_overview(image)
        box = inside_margins(exposed(overview))
        return cls(image, overview, box, Lighting.of(overview, box))

    @property
    def shape(self) -> Grid:
        """(rows, columns) of cells over `box`."""
        return max(1, round(self.box.height / CELL)), max(1, round(self.box.width / CELL))

    def sections(self) -> Iterator[Section]:
        """The sections that are not wholly transparent. One row of them is decoded at a time."""
        x, y, width, height = self.box
        spans = window_spans((width, height), self.shape, _SECTIONS)
        for down, row in groupby(spans, key=itemgetter(0)):
            band = self._read(Box(x, y + down.first_pixel, width, down.pixels))
            if band is None:
                continue
            for _, across in row:
                part = band.crop(Box(across.first_pixel, 0, across.pixels, down.pixels))
                if part.mask is None or part.mask.any():
                    shape = down.cells, across.cells
                    core, place = (down.core, across.core), (down.place, across.place)
                    even = self.lighting.evened(part, across.first_pixel, down.first_pixel)
                    yield Section(even, shape, core, place)
            del band  # Or two would be held while the next is read.

    def _read(self, box: Box) -> Picture | None:
        """The pixels under a box at the original's resolution; None if all are transparent."""
        if math.prod(self.overview.size) <= OVERVIEW_PIXELS:
            return self.overview.crop(box)
        mask = self.overview.mask
        if mask is not None and not mask[self.overview.window(box)].any():
            return None
        depth = self.overview.bit_depth
        return load(self.image, box=box, max_pixels=box.width * box.height, bit_depth=depth)


def load_overview(image: ImageSource) -> Picture:
    """The image, shrunk to `OVERVIEW_PIXELS`. Raises `ImageError` if it is unreadable or tiny."""
    overview = load(image, max_pixels=OVERVIEW_PIXELS)
    if min(overview.size) < _LEAST_SIDE:
        size = "{}×{}".format(*overview.size)
        raise ImageError(
            f"{name_of(image)}: {size} is too small; a side needs {_LEAST_SIDE} pixels"
        )
    return overview


def name_of(image: ImageSource, number: int | None = None) -> str:
    """An image's path, or else "image" and its number."""
    if isinstance(image, str | os.PathLike):
        return os.fspath(image)
    return f"image {number}" if number else "image"
