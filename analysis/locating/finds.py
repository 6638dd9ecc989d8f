"""The result of `Collection.find`: a match with a heat map and a box around the texture."""

from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from graindex.analysis.overlays import Rgb, heat_overlay
from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.picture import Box, resize
from graindex.search.ranking.matches import Match

_HOT = 0.5
"""The heat from which a pixel counts as the texture."""


@dataclass(frozen=True)
class Find(Match):
    """A match whose `box` bounds the texture.

    Attributes:
        heat: (rows, columns) from 0 to 1, covering the image, and comparable between images and
            swatches. None past `heat_maps` and for a file that cannot be read. If nothing is hot,
            `box` is the best tile, or the whole image.
    """

    heat: Floats | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, match: Match, heat: Floats | None) -> Self:
        """A match with a heat map, if any, and with the box of its hottest area, if any."""
        if heat is None:
            return cls(**vars(match))
        box = _hottest_box(heat, (match.entry.width, match.entry.height))
        return cls(**vars(replace(match, box=box or match.box)), heat=heat)

    def mask(self) -> Flags | None:
        """Where the heat is at least one half, at the image's (height, width)."""
        size = self.entry.width, self.entry.height
        return None if self.heat is None else resize(self.heat, *size) >= _HOT

    def overlay(self) -> Rgb | None:
        """The image at working size, with heat and box, as (height, width, 3) uint8."""
        if self.heat is None:
            return None
        return heat_overlay(self.entry.load(), self.heat, box=self.box)


def _hottest_box(heat: Floats, size: tuple[int, int]) -> Box | None:
    """The bounds of the connected hot area around the peak, in an image of (width, height)."""
    fine = resize(heat, 4 * heat.shape[1], 4 * heat.shape[0])
    _, areas, bounds, _ = cv2.connectedComponentsWithStats((fine >= _HOT).astype(np.uint8))
    if not (area := int(areas.flat[fine.argmax()])):
        return None
    corner, extent = bounds[area, :4].reshape(2, 2)
    scale = np.divide(size, fine.shape[::-1])
    start, stop = np.floor(corner * scale), np.minimum(np.ceil((corner + extent) * scale), size)
    return Box(*map(int, start), *map(int, stop - start))
