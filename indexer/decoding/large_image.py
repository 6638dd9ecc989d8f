"""`LargeImage`: an image that is held in memory as an overview, and decoded in parts on demand."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from graindex.indexer.decoding.picture import Box, Picture


@dataclass(frozen=True, eq=False)
class LargeImage:
    """An image of any size, whose parts can be read at any resolution.

    Attributes:
        overview: All of it, shrunk if it is large.
        load: `loader.load` of the image, to be given `box` and `max_pixels`. None if the overview
            is all that there is.
    """

    overview: Picture
    load: Callable[..., Picture] | None = None

    def part(self, box: Box, reduction: float = 1) -> Picture | None:
        """The pixels under a box, with sides shrunk by `reduction`; None if all are transparent.

        They are cut from the overview if that is sharp enough, and otherwise decoded.
        """
        reduction = max(1, reduction)
        mask, most = self.overview.mask, math.ceil(box.width * box.height / reduction**2)
        if mask is not None and not mask[self.overview.window(box)].any():
            return None
        if self.load is None or self.overview.reduction <= reduction:
            return self.overview.crop(box).shrunk(most)
        return self.load(box=box, max_pixels=most)

    def row(self, boxes: Sequence[Box], reduction: float = 1) -> Iterator[tuple[int, Picture]]:
        """(index, `part`) of each visible box of one row, from left to right, by one decoding."""
        first, last = boxes[0], boxes[-1]
        if band := self.part(first._replace(width=last.x + last.width - first.x), reduction):
            for index, box in enumerate(boxes):
                part = band.crop(box._replace(x=box.x - first.x, y=0))
                if part.mask is None or part.mask.any():
                    yield index, part
