"""Inpainting and outpainting from the rest of the same image. Known pixels never change."""

import math
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.errors import ImageError, QueryError
from graindex.core.progress import OnProgress
from graindex.indexer.decoding.masks import bounding_box
from graindex.indexer.loader import ImageSource, load_mask
from graindex.synthesis import growing
from graindex.synthesis.collage import EMPTY, Collage, identity_sources
from graindex.synthesis.limits import MOST_PIXELS, Size
from graindex.synthesis.matching import Matcher, whole_windows
from graindex.synthesis.quilting import BlockGrid, Patchwork, overlap_of
from graindex.synthesis.scale import MIN_BLOCK, choose_block, exact_periods, grain_and_period

_THINNEST_BLOCK = 24
_BLOCK_PER_DEPTH = 0.75
"""A block's side per pixel of a hole's depth, the distance from its rim to its farthest pixel."""
_REACH = 0.25
"""`Collage.reach`, in blocks."""
_STEP_TOLERANCE = 1.4
"""Lower than a quilt's, since the join at the rim is fixed and cannot follow a cheap path."""
_LEAST_SOURCE_SHARE = 0.1
"""A block shrinks until it has this many places to come from, as a share of the known pixels."""


class Margins(NamedTuple):
    """Pixels to add on each side."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, extend: int | tuple[int, int, int, int]) -> Self:
        """Check and expand the `extend` of `fill`: one number for all sides, or four."""
        sides = np.ravel(extend)
        if sides.dtype.kind not in "iu" or len(sides) not in (1, 4) or sides.min() < 0:
            raise QueryError(f"extend by one or four whole numbers, none negative, not by {extend}")
        return cls(*np.resize(sides, 4).tolist())

    def around(self, size: Size) -> Size:
        """The (width, height) of an image with these margins added."""
        return self.left + size[0] + self.right, self.top + size[1] + self.bottom


def known_pixels(mask: ImageSource | None, size: Size) -> Flags:
    """Read a mask of this (width, height), and give the pixels outside its holes.

    Raises:
        ImageError: The mask is empty, or covers everything.
    """
    if mask is None:
        return np.ones(size[::-1], np.bool_)
    holes = load_mask(mask, size)
    if not holes.any():
        raise ImageError("the mask is empty: make it white where the image is to be filled")
    if holes.all():
        raise ImageError("the mask covers the whole image, so there is nothing to copy from")
    return ~holes


def fill_by_quilting(
    guide: Floats,
    known: Flags,
    margins: Margins,
    block: int | None,
    seed: int,
    progress: OnProgress,
) -> Collage:
    """Quilt over the margins and all that is not `known`, from the rim inward."""
    sources = _canvas(known, margins)
    missing = sources == EMPTY
    depths = cv2.distanceTransform(missing.view(np.uint8), cv2.DIST_C, 3)
    side, periods = choose_block(guide[0], block), exact_periods(guide)
    if block is None:
        # One block seldom matches the whole rim of a hole, unless the texture is regular.
        period = max(grain_and_period(guide[0])[1], *periods)
        bridging = max(_BLOCK_PER_DEPTH * depths.max(), min(6 * depths.max(), 2.5 * period))
        side = min(side, max(_THINNEST_BLOCK, round(bridging)))
        while (
            side > MIN_BLOCK
            and whole_windows(known, side).sum() < _LEAST_SOURCE_SHARE * known.sum()
        ):
            side = max(MIN_BLOCK, side * 3 // 4)
    matcher = Matcher(guide, side, known)
    if not matcher.allowed.any():
        raise ImageError(f"the mask leaves no whole block of {side} pixels to copy from")
    grid, cells = _covering(missing, depths, side)
    filler = _HoleFiller(guide, sources, side, grid, seed, matcher)
    filler.fixed, filler.offset = ~missing, (margins.top, margins.left)
    filler.keep_in_phase(periods)
    filler.lay_all(cells, progress, "filling")
    return Collage(sources, known.shape, _REACH * side, new=missing, step_tolerance=_STEP_TOLERANCE)


def fill_by_pixels(
    guide: Floats,
    known: Flags,
    margins: Margins,
    window: int | None,
    seed: int,
    progress: OnProgress,
) -> Collage:
    """Fill the margins and all that is not `known` one pixel at a time, after Efros and Leung."""
    sources, side = _canvas(known, margins), growing.choose_window(guide[0], window)
    if (missing := np.count_nonzero(sources == EMPTY)) > (most := MOST_PIXELS["pixels"]):
        raise QueryError(
            f"{missing:,} new pixels are past the limit of the method pixels, {most:,}"
        )
    growing.complete(guide, known, sources, side, np.random.default_rng(seed), progress)
    return Collage(sources, known.shape)


class _HoleFiller(Patchwork):
    """Quilts into a hole with blocks from nearby, where light and scale are most alike."""

    @cached_property
    def _nearest(self) -> Integers:
        """For each coarse position, the (y, x) of the nearest one at which a block may start."""
        from scipy.ndimage import distance_transform_edt

        barred = ~self.matcher.allowed
        return np.asarray(
            distance_transform_edt(barred, return_distances=False, return_indices=True)
        )

    def lay(self, row: int, column: int) -> None:
        """Lay a block, unless its neighbours have already covered all of it."""
        top, left = self.grid.tops[row], self.grid.lefts[column]
        under = self.sources[max(0, top) : top + self.block, max(0, left) : left + self.block]
        if (under == EMPTY).any():
            super().lay(row, column)

    def template_for(
        self, top: int, left: int, old: Floats, painted: Flags, overlaps: list[int]
    ) -> tuple[Floats, Floats]:
        """Weight painted pixels by nearness to the gap, since lines must run on across its rim."""
        distances = cv2.distanceTransform(painted.view(np.uint8), cv2.DIST_L2, 3)
        nearness = np.square(np.maximum(1 - distances / overlap_of(self.block), 0)) * painted
        return old, np.repeat(nearness[None], len(old), axis=0)

    def search_centre(self, top: int, left: int) -> tuple[int, int]:
        place = np.subtract((top, left), self.offset) // self.matcher.step
        y, x = np.clip(place, 0, np.array(self.matcher.allowed.shape) - 1)
        return int(self._nearest[0, y, x]), int(self._nearest[1, y, x])


def _canvas(known: Flags, margins: Margins) -> Integers:
    """The sources before filling: each known pixel is its own; holes and margins are `EMPTY`."""
    own = identity_sources(known.shape)
    own[~known] = EMPTY
    left, top, right, bottom = margins
    return np.pad(own, ((top, bottom), (left, right)), constant_values=EMPTY)


def _covering(
    missing: Flags, depths: Floats, block: int
) -> tuple[BlockGrid, list[tuple[int, int]]]:
    """A grid of blocks centred on what is missing, and the cells to lay, nearest the rim first."""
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
    return BlockGrid(starts[0], starts[1]), sorted(needed, key=needed.__getitem__)
