"""`Part`, the pixels that one row of measurements describes, which are read block by block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.indexer.decoding.picture import Box, resize

BLOCK_SIDE = 512


class Block(NamedTuple):
    """A rectangle of a part, small enough to work on whole.

    Attributes:
        top: with `left`, where it starts in the part, not counting its margin.
        luma: (height, width) with the margin; NaN outside the part.
    """

    top: int
    left: int
    luma: Floats


@dataclass(frozen=True, eq=False)
class Part:
    """An image, a window, or a region within its bounding box.

    Every pixel outside it reads as NaN, so no statistic can depend on one.

    Attributes:
        luma: (height, width), NaN where the image is transparent.
        labels: for a region, the label map over the same pixels, in which it has the value `label`.
    """

    luma: Floats
    labels: Integers | None = None
    label: int = 0

    def cropped(self, box: Box) -> "Part":
        window = np.s_[box.y : box.y + box.height, box.x : box.x + box.width]
        labels = None if self.labels is None else self.labels[window]
        return Part(self.luma[window], labels, self.label)

    def blocks(self, *, margin: int = 0, multiple: int = 8) -> Iterator[Block]:
        """Cover the part with blocks of one shape, leaving out those that hold none of it.

        Args:
            margin: the pixels by which each block is extended on every side.
            multiple: divides each side of a block.
        """
        rows, columns = self.luma.shape
        height, width = (
            math.ceil(length / math.ceil(length / BLOCK_SIDE) / multiple) * multiple
            for length in (rows, columns)
        )
        for top, left in product(range(0, rows, height), range(0, columns, width)):
            y, x = max(0, top - margin), max(0, left - margin)
            piece = self.cropped(Box(x, y, left + width + margin - x, top + height + margin - y))
            inside = np.True_ if piece.labels is None else piece.labels == self.label
            if not inside.any():
                continue
            luma = np.full((height + 2 * margin, width + 2 * margin), np.nan, np.float32)
            under = luma[y - top + margin :, x - left + margin :]
            np.copyto(under[: len(piece.luma), : piece.luma.shape[1]], piece.luma, where=inside)
            yield Block(top, left, luma)

    def reduced(self, factor: int) -> Floats:
        """The part's luma, averaged over squares of side `factor`; NaN outside it."""
        rows, columns = (length // factor for length in self.luma.shape)
        small = np.full((rows, columns), np.nan, np.float32)
        for top, left, luma in self.blocks(multiple=factor):
            means = resized_inside(luma, luma.shape[1] // factor, len(luma) // factor)
            under = small[top // factor :, left // factor :][: len(means), : means.shape[1]]
            under[:] = means[: len(under), : under.shape[1]]
        return small


def zero_filled(luma: Floats) -> tuple[Floats, Flags]:
    """Luma with 0 in place of NaN, and the mask of the pixels that were numbers."""
    inside = np.isfinite(luma)
    return np.where(inside, luma, 0), inside


def resized_inside(luma: Floats, width: int, height: int) -> Floats:
    """Resample luma from its numbers alone. A pixel that is mostly NaN becomes NaN."""
    values, inside = zero_filled(luma)
    if inside.all():
        return resize(values, width, height)
    sums, weights = (resize(one.astype(np.float32), width, height) for one in (values, inside))
    return np.asarray(sums / np.where(weights >= 0.5, weights, np.nan))
