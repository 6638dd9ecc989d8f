"""Quilts on a torus, so that opposite edges meet."""

import math

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.progress import OnProgress, silently
from graindex.synthesis.collage import EMPTY, Collage, identity_sources
from graindex.synthesis.quilting import REACH, BlockGrid, Patchwork, overlap_of
from graindex.synthesis.repeats.correlation import Symmetry
from graindex.synthesis.seams import rolled_to_quiet_edges

_EDGE_TOLERANCE = 0.6
"""How much worse than the best a block may match, if it gives a smaller step at the edge."""


def quilt_tile(
    guide: Floats,
    shape: tuple[int, int],
    block: int,
    found: Symmetry,
    seed: int = 0,
    progress: OnProgress = silently,
) -> Collage:
    """Quilt a seamless (height, width) from a (channels, height, width) guide.

    Args:
        found: the guide's symmetry, which the tile keeps. The shape must be whole periods.
    """
    torus = _Torus(guide, shape, block, seed)
    torus.keep_in_phase(found.periods, choices=1)
    torus.keep_courses(found.courses)
    torus.lay_all(torus.grid.cells(), progress)
    sources = rolled_to_quiet_edges(guide, torus.sources)
    return Collage(sources, guide.shape[1:], REACH * torus.block, wraps=True, step_tolerance=0)


def join_edges(guide: Floats, block: int, seed: int, progress: OnProgress) -> Collage:
    """Make a (channels, height, width) guide seamless, by laying blocks only over its edges."""
    shape = guide.shape[1:]
    sources = _Torus(guide, shape, block, seed).join_edges(progress)
    # These joins form straight rows when the tile is repeated, so they are always levelled.
    return Collage(sources, shape, max(shape), wraps=True, step_tolerance=0)


class _Torus(Patchwork):
    """Quilts with wrap-around. Its blocks are spread evenly, so the last overlap the first."""

    def __init__(self, guide: Floats, shape: tuple[int, ...], block: int, seed: int) -> None:
        side = min(block, min(shape) // 2)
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
        half = self.block // 2
        self.sources = np.roll(identity_sources((height, width)), (half, half), axis=(0, 1))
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
