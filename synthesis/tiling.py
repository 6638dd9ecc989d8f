"""Seamless tiles, by quilting on a torus so that opposite edges meet."""

import math
from dataclasses import replace

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress, silently
from graindex.indexer.decoding.picture import resize
from graindex.synthesis.collage import EMPTY, Collage, identity_sources
from graindex.synthesis.limits import Size
from graindex.synthesis.quilting import REACH, BlockGrid, Patchwork, overlap_of
from graindex.synthesis.scale import MIN_BLOCK, choose_block, exact_periods

_EDGE_TOLERANCE = 0.6
"""How much worse than the best a block may match, if it gives a smaller step at the edge."""
_MOST_STRETCH = 0.12
_SEAM = 1.3
"""Edges do not meet if the step across them is this many times the steps beside them."""


def quilt_tile(
    guide: Floats,
    size: Size | None,
    *,
    block: int | None = None,
    stretch: bool = True,
    seed: int = 0,
    progress: OnProgress = silently,
) -> Collage:
    """Make a seamless tile of a (width, height) from a (channels, height, width) guide.

    Args:
        size: if None, the sample is kept, and blocks are laid only over its edges.
        stretch: quilt a lattice at a whole number of periods, to be resampled to the size.
    """
    _, height, width = guide.shape
    keep, size = size is None, size or (width, height)
    torus = _Torus(guide, size, block, stretch, seed)
    torus.keep_in_phase(torus.periods, choices=1 if keep else 2)
    if not keep:
        torus.lay_all(torus.grid.cells(), progress)
        sources = rolled_to_quiet_edges(guide, torus.sources)
    elif all(map(_edges_meet, guide)):
        return Collage(identity_sources((height, width)), (height, width))
    else:
        sources = torus.join_edges(progress)
    tile = Collage(sources, (height, width), REACH * torus.block, wraps=True, size=size)
    # The joins of a kept sample form straight rows when it is repeated, so they are always
    # levelled, and over the whole tile, which also removes a gradient of light.
    return replace(tile, reach=max(size), step_tolerance=0) if keep else tile


def rolled_to_quiet_edges(guide: Floats, sources: Integers) -> Integers:
    """Roll a tile's sources so that its edges fall on the row and column that change least."""
    down, across = np.zeros(sources.shape[0]), np.zeros(sources.shape[1])
    for plane in guide:
        tile = plane.take(sources)
        down += cv2.absdiff(tile, np.roll(tile, 1, axis=0)).sum(axis=1)
        across += cv2.absdiff(tile, np.roll(tile, 1, axis=1)).sum(axis=0)
    return np.roll(sources, (-int(down.argmin()), -int(across.argmin())), axis=(0, 1))


class _Torus(Patchwork):
    """Quilts with wrap-around. Its blocks are spread evenly, so the last overlap the first."""

    def __init__(
        self, guide: Floats, size: Size, block: int | None, stretch: bool, seed: int
    ) -> None:
        side = choose_block(guide[0], block)
        if min(size) < 2 * (least := block or MIN_BLOCK):
            raise QueryError(f"a tile must be at least two blocks, {2 * least} pixels, each way")
        shape, self.periods = zip(
            *(
                _whole_periods(*axis, stretch)
                for axis in zip(size[::-1], exact_periods(guide), strict=True)
            ),
            strict=True,
        )
        side = min(side, min(shape) // 2)
        step = side - overlap_of(side)
        tops, lefts = (
            np.linspace(0, length, math.ceil(length / step), endpoint=False).astype(int).tolist()
            for length in shape
        )
        sources = np.full(shape, EMPTY, np.int32)
        super().__init__(guide, sources, side, BlockGrid(tops, lefts, wraps=True), seed)
        self.penalise_reuse()

    def join_edges(self, progress: OnProgress) -> Integers:
        """Keep the sample, lay a row and a column of blocks over its edges; give the sources."""
        (tops, lefts, _), (height, width) = self.grid, self.sources.shape
        whole, half = identity_sources(self.guide.shape[1:])[:height, :width], self.block // 2
        self.sources[: len(whole), : whole.shape[1]] = whole
        self.sources, self.offset = np.roll(self.sources, (half, half), axis=(0, 1)), (half, half)
        self.sources[tops[-1] + self.block - height : tops[1]] = EMPTY
        self.sources[:, lefts[-1] + self.block - width : lefts[1]] = EMPTY
        cells = self.grid.cells()
        self.origins = {(y, x): (tops[y] - half, lefts[x] - half) for y, x in cells if y and x}
        self.lay_all([cell for cell in cells if cell not in self.origins], progress)
        return np.roll(self.sources, (-half, -half), axis=(0, 1))

    def pick(self, top: int, left: int, places: Integers, errors: Floats) -> Integers:
        """In the first row and column, prefer the least step where the tile's edges will fall."""
        if top and left:
            return super().pick(top, left, places, errors)

        def edge_step(place: Integers) -> float:
            (y, x), side, half = place, self.block, self.block // 2
            rows = self.guide[:, y + half - 1 : y + half + 1, x : x + side]
            columns = self.guide[:, y : y + side, x + half - 1 : x + half + 1]
            down, across = np.abs(np.diff(rows, axis=1)).sum(), np.abs(np.diff(columns)).sum()
            return float((0 if top else down) + (0 if left else across))

        return np.asarray(
            min(places[errors <= (1 + _EDGE_TOLERANCE) * errors.min()], key=edge_step)
        )


def _whole_periods(length: int, period: float, stretch: bool) -> tuple[int, float]:
    """Round a length to whole periods, if it may stretch that far: (length, period or else 0)."""
    whole = round(round(length / period) * period) if period else length
    if abs(whole - length) <= 1:
        return length, period
    return (whole, period) if stretch and abs(whole / length - 1) <= _MOST_STRETCH else (length, 0)


def _edges_meet(image: Floats) -> bool:
    """Whether an image tiles already, at full size and at an eighth, which shows broad tones."""
    height, width = image.shape
    for view in (image, resize(image, width // 8, height // 8)):
        for lines in (view, view.T):
            before, across, after = np.abs(np.diff(lines[[-2, -1, 0, 1]], axis=0)).mean(axis=1)
            if across > _SEAM * (before + after) / 2:
                return False
    return True
