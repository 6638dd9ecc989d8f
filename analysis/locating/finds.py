"""What `Collection.find` gives."""

from dataclasses import dataclass, field

from graindex.analysis.locating.detector import HOT
from graindex.analysis.segmentation.overlays import Rgb, heat_overlay
from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.picture import resize
from graindex.indexer.loader import load
from graindex.search.ranking.matches import Match


@dataclass(frozen=True)
class Find(Match):
    """A match whose `box` bounds the texture.

    Attributes:
        heat: (rows, columns) from 0 to 1, covering the image. None past `heat_maps` and for a
            file that cannot be read; `box` is then the best tile, or the whole image.
    """

    heat: Floats | None = field(default=None, compare=False, repr=False)

    def mask(self) -> Flags | None:
        """(height, width) of the image, true where the heat is at least one half."""
        size = self.entry.width, self.entry.height
        return None if self.heat is None else resize(self.heat, *size) >= HOT

    def overlay(self) -> Rgb | None:
        """The image at working size, with heat and box, as (height, width, 3) uint8."""
        if self.heat is None:
            return None
        return heat_overlay(load(self.path, page=self.entry.page), self.heat, box=self.box)
