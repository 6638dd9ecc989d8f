"""Fills holes and extends borders from the rest of the same image. Known pixels never change."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers
from graindex.indexer.decoding.masks import bounding_box
from graindex.indexer.errors import ImageError
from graindex.synthesis import growing
from graindex.synthesis.collage import EMPTY, Collage, Report, silently
from graindex.synthesis.levelling import Mended
from graindex.synthesis.matching import Matcher, whole_windows
from graindex.synthesis.quilting import Lattice, Patchwork, overlap_of
from graindex.synthesis.scale import MIN_BLOCK, choose_block

_THINNEST_BLOCK = 24
_LEVELLED = 0.08
"""How far a step in tone at the rim is spread, as a share of a block."""
_ROOM = 0.1
"""A block shrinks until it has this many places to come from, as a share of the known pixels."""


class Margins(NamedTuple):
    """Pixels to add on each side."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


def fill_by_quilting(
    guide: Floats,
    known: Flags,
    margins: Margins,
    *,
    block: int | None = None,
    seed: int = 0,
    progress: Report = silently,
) -> Collage:
    """Lay blocks over all that is not `known`, from its rim inward."""
    sources = _canvas(known, margins)
    missing = sources == EMPTY
    depths = cv2.distanceTransform(missing.view(np.uint8), cv2.DIST_C, 3)
    side = choose_block(guide[0], block)
    if block is None:
        # A scratch needs no more than a block that bridges it.
        side = min(side, max(_THINNEST_BLOCK, 6 * int(depths.max())))
        while side > MIN_BLOCK and whole_windows(known, side).sum() < _ROOM * known.sum():
            side = max(MIN_BLOCK, side * 3 // 4)
    matcher = Matcher(guide, side, known)
    if not matcher.allowed.any():
        raise ImageError(f"the mask leaves no whole block of {side} pixels to copy from")
    lattice, cells = _covering(missing, depths, side)
    _Mending(guide, matcher, sources, lattice, seed, ~missing, margins).lay_all(
        cells, progress, "filling"
    )
    return Mended(sources, known.shape, missing, _LEVELLED * side)


def fill_by_pixels(
    guide: Floats,
    known: Flags,
    margins: Margins,
    *,
    window: int | None = None,
    seed: int = 0,
    progress: Report = silently,
) -> Collage:
    """Grow the known pixels over the rest, one at a time."""
    sources, side = _canvas(known, margins), growing.choose_window(guide[0], window)
    growing.complete(guide, known, sources, side, np.random.default_rng(seed), progress)
    return Collage(sources, known.shape)


class _Mending(Patchwork):
    """Takes blocks from nearby, where light and scale are most alike."""

    def __init__(
        self,
        guide: Floats,
        matcher: Matcher,
        sources: Integers,
        lattice: Lattice,
        seed: int,
        fixed: Flags,
        margins: Margins,
    ) -> None:
        from scipy.ndimage import distance_transform_edt

        super().__init__(guide, matcher, sources, lattice, seed, fixed)
        self._margins = margins
        self._nearest = distance_transform_edt(
            ~matcher.allowed, return_distances=False, return_indices=True
        )

    def lay(self, row: int, column: int) -> None:
        """Only if the neighbours' overlaps have left something to do."""
        top, left = self.lattice.tops[row], self.lattice.lefts[column]
        under = self.sources[max(0, top) : top + self.block, max(0, left) : left + self.block]
        if (under == EMPTY).any():
            super().lay(row, column)

    def wanted(
        self, top: int, left: int, old: Floats, painted: Flags, overlaps: list[int]
    ) -> tuple[Floats, Floats]:
        """What lies next to the gap counts most, since lines must run on across its rim."""
        distances = cv2.distanceTransform(painted.view(np.uint8), cv2.DIST_L2, 3)
        nearness = np.square(np.maximum(1 - distances / overlap_of(self.block), 0)) * painted
        return old, np.repeat(nearness[None], len(old), axis=0)

    def search_centre(self, top: int, left: int) -> tuple[int, int]:
        place = np.array([top - self._margins.top, left - self._margins.left]) // self.matcher.step
        y, x = np.clip(place, 0, np.array(self.matcher.allowed.shape) - 1)
        return int(self._nearest[0, y, x]), int(self._nearest[1, y, x])


def _canvas(known: Flags, margins: Margins) -> Integers:
    """The collage in which each known pixel is its own source."""
    own = np.arange(known.size, dtype=np.int32).reshape(known.shape)
    own[~known] = EMPTY
    left, top, right, bottom = margins
    return np.pad(own, ((top, bottom), (left, right)), constant_values=EMPTY)


def _covering(missing: Flags, depths: Floats, block: int) -> tuple[Lattice, list[tuple[int, int]]]:
    """A lattice centred on what is missing, and the cells that it needs, the shallowest first."""
    box, overlap = bounding_box(missing), overlap_of(block)
    step = block - overlap
    starts = []
    for first, length in ((box.y, box.height), (box.x, box.width)):
        count = math.ceil(length / step)
        origin = first - (count * step - length) // 2 - overlap // 2
        starts.append(range(origin, origin + count * step, step))
    # The cores, which are the blocks less half of each overlap, tile the plane.
    down, across = (
        [slice(max(0, start + overlap // 2), start + overlap // 2 + step) for start in axis]
        for axis in starts
    )
    needed = {
        (row, column): depths[down[row], across[column]].mean()
        for row, column in np.ndindex(len(down), len(across))
        if missing[down[row], across[column]].any()
    }
    return Lattice(starts[0], starts[1]), sorted(needed, key=needed.__getitem__)
