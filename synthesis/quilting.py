"""Image quilting (Efros and Freeman, 2001): overlapping blocks, joined where they differ least."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers, compiled
from graindex.indexer.errors import QueryError
from graindex.synthesis.collage import EMPTY, Collage, Report, Size, opened, silently
from graindex.synthesis.cuts import inside_cuts
from graindex.synthesis.matching import Matcher
from graindex.synthesis.scale import MIN_BLOCK, choose_block, grain_and_period

TOLERANCE = 0.1
"""A block is drawn from those whose error is within this share of the least."""
_WEAR, _IRREGULAR_WEAR = 2.0, 30.0
"""The most by which use raises the error of one part of the sample over another's. Without it a
quilt sticks in the flattest parts, which match anything fairly well. A lattice bears only a little,
since a block out of phase is worse than a repeated one."""
_ECHO = np.float32(1e9)
_SIDES = ((0, -1), (-1, 0), (0, 1), (1, 0))
_AROUND = (*_SIDES, (-1, -1), (-1, 1), (1, -1), (1, 1))


def overlap_of(block: int) -> int:
    return block // 3


class Lattice(NamedTuple):
    """Where blocks start on the collage. They may hang over its edges, or wrap around them."""

    tops: Sequence[int]
    lefts: Sequence[int]
    wraps: bool = False


def quilt(
    guide: Floats,
    size: Size,
    *,
    block: int | None = None,
    tileable: bool = False,
    seed: int = 0,
    progress: Report = silently,
) -> Collage:
    """Grow a (channels, height, width) guide to any size."""
    side = choose_block(guide[0], block)
    if tileable:
        if min(size) < 2 * (least := block or MIN_BLOCK):
            raise QueryError(f"a tile must be at least two blocks, {2 * least} pixels, each way")
        side = min(side, min(size) // 2)
    step = side - overlap_of(side)
    tops, lefts = (
        np.linspace(0, length, math.ceil(length / step), endpoint=False).astype(int).tolist()
        if tileable
        else range(0, max(1, length - overlap_of(side)), step)
        for length in size[::-1]
    )
    sources = np.full(size[::-1], EMPTY, np.int32)
    patchwork = Patchwork(
        guide, Matcher(guide, side), sources, Lattice(tops, lefts, tileable), seed
    )
    if not grain_and_period(guide[0])[1]:
        patchwork.most_wear = _IRREGULAR_WEAR
    patchwork.lay_all(list(np.ndindex(len(tops), len(lefts))), progress)
    return Collage(opened(guide, sources) if tileable else sources, guide.shape[1:])


class Patchwork:
    """A collage that blocks are being laid on. Filling and transfer change what they look for.

    Args:
        guide: (channels, height, width) of the sample, by which joins are cut.
        sources: Of the collage; changed in place.
        fixed: The pixels of `sources` that must stay.
    """

    def __init__(
        self,
        guide: Floats,
        matcher: Matcher,
        sources: Integers,
        lattice: Lattice,
        seed: int,
        fixed: Flags | None = None,
    ) -> None:
        self.guide, self.matcher, self.sources, self.lattice = guide, matcher, sources, lattice
        self.block = matcher.block
        self.rng, self.most_wear = np.random.default_rng(seed), _WEAR
        self._fixed = np.zeros((0, 0), np.bool_) if fixed is None else fixed
        self._origins: dict[tuple[int, int], tuple[int, int]] = {}
        self._wear: Floats = np.zeros(matcher.allowed.shape, np.float32)
        # The share of a block that another covers, by the coarse steps between them.
        reach = self.block // matcher.step
        ramp = 1 - np.abs(np.arange(-reach, reach + 1, dtype=np.float32)) / reach
        self._footprint = np.outer(ramp, ramp)

    def lay_all(
        self, cells: Sequence[tuple[int, ...]], progress: Report, stage: str = "quilting"
    ) -> None:
        """Lay a block at each (row, column) of the lattice, in turn."""
        for done, (row, column) in enumerate(cells, 1):
            self.lay(row, column)
            if done % 16 == 0 or done == len(cells):
                progress((stage, done, len(cells)))

    def wanted(
        self, top: int, left: int, old: Floats, painted: Flags, overlaps: list[int]
    ) -> tuple[Floats, Floats]:
        """The template for a block and its weights: here, whatever it will overlap."""
        return old, np.repeat(painted[None].astype(np.float32), len(old), axis=0)

    def search_centre(self, top: int, left: int) -> tuple[int, int]:
        """The coarse position around which a sample too large for one search is searched."""
        rows, columns = self._wear.shape
        return int(self.rng.random() * rows), int(self.rng.random() * columns)

    def handicap(self, window: tuple[slice, slice]) -> Floats:
        """What multiplies the error at each coarse position."""
        wear = self._wear[window]
        return np.asarray(self.most_wear ** (np.tanh(wear - wear.mean()) / 2))

    def lay(self, row: int, column: int) -> None:
        """Choose a block for one cell, and cut it in."""
        top, left = self.lattice.tops[row], self.lattice.lefts[column]
        wraps, block = self.lattice.wraps, self.block
        neighbours = self._neighbours(row, column)
        overlaps = [block - abs(sum(neighbours[to][0])) if to in neighbours else 0 for to in _SIDES]
        old, painted = _read(self.guide, self.sources, top, left, block, wraps)
        echoes = [(y + down, x + across) for (down, across), (y, x) in neighbours.values()]
        y, x = self._choose(top, left, *self.wanted(top, left, old, painted, overlaps), echoes)
        new = self.guide[:, y : y + block, x : x + block]
        taken = inside_cuts(old, new, painted, overlaps)
        _write(self.sources, self._fixed, top, left, taken, y, x, self.guide.shape[2], wraps)
        self._origins[row, column] = y, x
        _add(self._wear, self._footprint, y // self.matcher.step, x // self.matcher.step)

    def _neighbours(
        self, row: int, column: int
    ) -> dict[tuple[int, int], tuple[tuple[int, int], tuple[int, int]]]:
        """By direction, how far this cell is from each laid one, and where that one came from."""
        tops, lefts, wraps = self.lattice
        height, width = self.sources.shape
        found = {}
        for down, across in _AROUND:
            laps, other_row = divmod(row + down, len(tops))
            turns, other_column = divmod(column + across, len(lefts))
            if (wraps or laps == turns == 0) and (other_row, other_column) in self._origins:
                away = (
                    tops[row] - tops[other_row] - laps * height,
                    lefts[column] - lefts[other_column] - turns * width,
                )
                found[down, across] = away, self._origins[other_row, other_column]
        return found

    def _choose(
        self, top: int, left: int, template: Floats, weights: Floats, echoes: list[tuple[int, int]]
    ) -> tuple[int, int]:
        """Where in the sample a block comes from.

        An echo is where a neighbour simply goes on. It matches perfectly, and taking it would copy
        the sample whole, so it and its surroundings are a last resort.
        """
        window = self.matcher.window(*self.search_centre(top, left))
        handicap, step = self.handicap(window), self.matcher.step
        if not weights.any():
            handicap = handicap * self.rng.uniform(1, 2, handicap.shape).astype(np.float32)
        reach = max(1, self.block // step // 8)
        for y, x in echoes:
            _bar(
                handicap,
                round(y / step) - window[0].start,
                round(x / step) - window[1].start,
                reach,
            )
        places, errors = self.matcher.candidates(template, weights, window, handicap)
        good = np.flatnonzero(errors <= (1 + TOLERANCE) * errors.min())
        y, x = places[good[self.rng.integers(len(good))]].tolist()
        return y, x


@compiled
def _read(
    guide: Floats, sources: Integers, top: int, left: int, side: int, wraps: bool
) -> tuple[Floats, Flags]:
    """The guide's values in a square of the collage, and which of its pixels are painted."""
    colours, (height, width) = guide.reshape(len(guide), -1), sources.shape
    values, painted = (
        np.zeros((len(guide), side, side), np.float32),
        np.zeros((side, side), np.bool_),
    )
    for y in range(side):
        row = _along(top + y, height, wraps)
        for x in range(side if row >= 0 else 0):
            column = _along(left + x, width, wraps)
            if column >= 0 and sources[row, column] >= 0:
                painted[y, x] = True
                for channel in range(len(guide)):
                    values[channel, y, x] = colours[channel, sources[row, column]]
    return values, painted


@compiled
def _write(
    sources: Integers,
    fixed: Flags,
    top: int,
    left: int,
    taken: Flags,
    from_y: int,
    from_x: int,
    sample_width: int,
    wraps: bool,
) -> None:
    for y in range(len(taken)):
        row = _along(top + y, sources.shape[0], wraps)
        for x in range(len(taken) if row >= 0 else 0):
            column = _along(left + x, sources.shape[1], wraps)
            if column >= 0 and taken[y, x] and not (fixed.size and fixed[row, column]):
                sources[row, column] = (from_y + y) * sample_width + from_x + x


@compiled
def _along(position: int, length: int, wraps: bool) -> int:
    """A position on one axis of the collage; negative if it is outside."""
    if position < length:
        return position
    return position - length if wraps else -1


@compiled
def _bar(handicap: Floats, y: int, x: int, reach: int) -> None:
    for row in range(max(0, y - reach), min(handicap.shape[0], y + reach + 1)):
        for column in range(max(0, x - reach), min(handicap.shape[1], x + reach + 1)):
            handicap[row, column] = _ECHO


@compiled
def _add(total: Floats, patch: Floats, y: int, x: int) -> None:
    """Add a square patch, centred on (y, x), as far as it fits."""
    reach = len(patch) // 2
    for row in range(max(0, y - reach), min(total.shape[0], y + reach + 1)):
        for column in range(max(0, x - reach), min(total.shape[1], x + reach + 1)):
            total[row, column] += patch[row - y + reach, column - x + reach]
