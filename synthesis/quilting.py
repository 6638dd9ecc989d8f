"""Image quilting (Efros and Freeman, 2001): overlapping blocks, joined where they differ least."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, compiled
from graindex.core.progress import OnProgress, Progress, silently
from graindex.synthesis.collage import EMPTY, Collage
from graindex.synthesis.cuts import inside_cuts
from graindex.synthesis.limits import Size
from graindex.synthesis.matching import Matcher
from graindex.synthesis.scale import choose_block, exact_periods, grain_and_period

TOLERANCE = 0.1
"""A block is drawn from those whose error is within this share of the least."""
_REUSE_PENALTY, _IRREGULAR_REUSE_PENALTY = 2.0, 30.0
"""The largest factor by which earlier use raises the error of one part of the sample.

Without it a quilt keeps to the flattest parts, which match anything fairly well. It is small for a
regular texture, where a block out of phase is worse than a repeated one.
"""
REACH = 0.5
"""`Collage.reach`, in blocks."""
_CONTINUATION_PENALTY, _PHASE_PENALTY = 1e9, 1e18
"""Factors on the error of a block that continues its neighbour, and of one out of phase."""
_SIDES = ((0, -1), (-1, 0), (0, 1), (1, 0))
"""Left, top, right and bottom, as (down, across)."""


def overlap_of(block: int) -> int:
    """The pixels by which neighbouring blocks of this side overlap."""
    return block // 3


class BlockGrid(NamedTuple):
    """Where blocks start on the collage. They may hang over its edges, or wrap around them."""

    tops: Sequence[int]
    lefts: Sequence[int]
    wraps: bool = False

    @classmethod
    def covering(cls, shape: tuple[int, ...], block: int) -> Self:
        """The grid of overlapping blocks that covers a (height, width)."""
        overlap = overlap_of(block)
        tops, lefts = (range(0, max(1, side - overlap), block - overlap) for side in shape)
        return cls(tops, lefts)

    def cells(self) -> list[tuple[int, int]]:
        """Each (row, column), in reading order."""
        return list(product(range(len(self.tops)), range(len(self.lefts))))


def quilt(
    guide: Floats,
    size: Size,
    block: int | None = None,
    seed: int = 0,
    progress: OnProgress = silently,
) -> Collage:
    """Quilt a (width, height) from a (channels, height, width) guide, in reading order."""
    side, sources = choose_block(guide[0], block), np.full(size[::-1], EMPTY, np.int32)
    patchwork = Patchwork(guide, sources, side, BlockGrid.covering(sources.shape, side), seed)
    patchwork.keep_in_phase(exact_periods(guide))
    patchwork.penalise_reuse()
    patchwork.lay_all(patchwork.grid.cells(), progress)
    return Collage(sources, guide.shape[1:], REACH * side)


class Patchwork:
    """Lays blocks on a collage. Tiling, filling and transfer override how blocks are chosen.

    Args:
        guide: (channels, height, width) of the sample, on which joins are cut.
        sources: those of the collage; changed in place.
        block: a block's side in pixels.
        matcher: finds blocks, by default anywhere in the guide.

    Attributes:
        origins: for each laid (row, column), the (y, x) in the sample that its block came from.
        fixed: the pixels of `sources` that must stay; empty if none.
        offset: the (y, x) on the collage of the sample's own corner, which fixes the phase.
    """

    def __init__(
        self,
        guide: Floats,
        sources: Integers,
        block: int,
        grid: BlockGrid,
        seed: int,
        matcher: Matcher | None = None,
    ) -> None:
        self.guide, self.sources, self.block, self.grid = guide, sources, block, grid
        self.matcher = matcher = matcher or Matcher(guide, block)
        self.origins: dict[tuple[int, int], tuple[int, int]] = {}
        self.fixed: Flags = np.zeros((0, 0), np.bool_)
        self.offset, self._periods = (0, 0), dict[int, float]()
        self._beside = [
            _beside(*axis, grid.wraps) for axis in zip(grid[:2], sources.shape, strict=True)
        ]
        self._courses: dict[int, dict[int, int]] = {}
        self._rng, self._reuse_penalty = np.random.default_rng(seed), _REUSE_PENALTY
        self._usage: Floats = np.zeros(matcher.allowed.shape, np.float32)
        # The share of a block that another covers, by the coarse steps between them.
        reach = self.block // matcher.step
        ramp = 1 - np.abs(np.arange(-reach, reach + 1, dtype=np.float32)) / reach
        self._footprint = np.outer(ramp, ramp)

    def keep_in_phase(self, periods: Sequence[float], *, choices: int = 2) -> None:
        """Take blocks only from whole `periods` away, (down, across) in pixels; 0 for none.

        Matching keeps a fine weave in phase by itself, but the tones of bricks or tiles outweigh
        their thin joints. A period is ignored unless the sample has room for `choices` of them.
        """
        for axis, period in enumerate(periods):
            room = self.guide.shape[1 + axis] - self.block
            if 2 * self.matcher.step <= period <= room / choices:
                self._periods[axis] = period

    def keep_courses(self, courses: Sequence[bool]) -> None:
        """Keep straight the lines that run (down, across), however unevenly they are spaced.

        For lines across, all blocks of one row come from the same height in the sample.
        """
        self._courses = {1 - axis: {} for axis, runs in enumerate(courses) if runs}

    def penalise_reuse(self) -> None:
        """Raise the penalty on parts of the sample that were used before, unless it is regular."""
        if not grain_and_period(self.guide[0])[1]:
            self._reuse_penalty = _IRREGULAR_REUSE_PENALTY

    def lay_all(
        self, cells: Sequence[tuple[int, int]], progress: OnProgress, stage: str = "quilting"
    ) -> None:
        """Lay a block at each (row, column) of the grid, in turn."""
        for done, (row, column) in enumerate(cells, 1):
            self.lay(row, column)
            if done % 16 == 0 or done == len(cells):
                progress(Progress(stage, done, len(cells)))

    def template_for(
        self, top: int, left: int, old: Floats, painted: Flags, overlaps: list[int]
    ) -> tuple[Floats, Floats]:
        """The template that a block must match and its weights, both (channels, block, block).

        Here it is whatever the block will overlap. The arguments are as in `inside_cuts`.
        """
        return old, np.repeat(painted[None].astype(np.float32), len(old), axis=0)

    def search_centre(self, top: int, left: int) -> tuple[int, int]:
        """The coarse position around which a sample too large for one search is searched."""
        rows, columns = self._usage.shape
        return int(self._rng.random() * rows), int(self._rng.random() * columns)

    def pick(self, top: int, left: int, places: Integers, errors: Floats) -> Integers:
        """Draw one of the (n, 2) places whose error is within `TOLERANCE` of the least."""
        good = places[errors <= (1 + TOLERANCE) * errors.min()]
        return np.asarray(good[self._rng.integers(len(good))])

    def lay(self, row: int, column: int) -> None:
        """Choose a block for one cell, and join it along minimum-error cuts."""
        top, left = self.grid.tops[row], self.grid.lefts[column]
        wraps, block = self.grid.wraps, self.block
        neighbours = self._neighbours(row, column)
        overlaps = [block - abs(sum(neighbours[to][0])) if to in neighbours else 0 for to in _SIDES]
        old, painted = _read(self.guide, self.sources, top, left, block, wraps)
        continuations = [(y + down, x + across) for (down, across), (y, x) in neighbours.values()]
        y, x = self._choose(
            top, left, *self.template_for(top, left, old, painted, overlaps), continuations
        )
        new = self.guide[:, y : y + block, x : x + block]
        taken = inside_cuts(old, new, painted, overlaps)
        _write(self.sources, self.fixed, top, left, taken, y, x, self.guide.shape[2], wraps)
        self.origins[row, column] = y, x
        for axis, starts in self._courses.items():
            starts.setdefault((top, left)[axis], (y, x)[axis])
        _add(self._usage, self._footprint, y // self.matcher.step, x // self.matcher.step)

    def _neighbours(
        self, row: int, column: int
    ) -> dict[tuple[int, int], tuple[tuple[int, int], tuple[int, int]]]:
        """The laid neighbours by direction: this cell's (y, x) offset from each, and its origin."""
        found = {}
        for down, other_row, above in self._beside[0][row]:
            for across, other_column, before in self._beside[1][column]:
                if (down or across) and (origin := self.origins.get((other_row, other_column))):
                    found[down, across] = (above, before), origin
        return found

    def _choose(
        self,
        top: int,
        left: int,
        template: Floats,
        weights: Floats,
        continuations: list[tuple[int, int]],
    ) -> tuple[int, int]:
        """Choose the (y, x) in the sample of the block at (top, left).

        `continuations` are the places that simply carry on a neighbour. They match perfectly, and
        taking them would copy the sample whole, so they and their surroundings are a last resort.
        """
        corner, step, centre = (top, left), self.matcher.step, list(self.search_centre(top, left))
        held = [axis for axis, starts in self._courses.items() if corner[axis] in starts]
        for axis in held:
            centre[axis] = self._courses[axis][corner[axis]] // step
        window, bound = self.matcher.window(*centre), {*held, *self._periods}
        usage = self._usage[window]
        mean = usage.sum() / usage.size
        penalty = np.exp(np.tanh(usage - mean) * (math.log(self._reuse_penalty) / 2))
        if not weights.any():
            penalty = penalty * self._rng.uniform(1, 2, penalty.shape).astype(np.float32)
        reach = max(1, self.block // step // 8)
        # A block that is held to one course has too few places to bar any: it would repeat them.
        for y, x in () if held else set(continuations):
            row, column = round(y / step) - window[0].start, round(x / step) - window[1].start
            penalty[_around(row, reach), _around(column, reach)] = _CONTINUATION_PENALTY
        for axis in bound:
            starts = step * np.arange(*window[axis].indices(self._usage.shape[axis]))
            out_of_phase = np.abs(self._in_phase(starts, corner, axis) - starts) >= step
            np.moveaxis(penalty, axis, 0)[out_of_phase] = _PHASE_PENALTY
        places, errors = self.matcher.candidates(template, weights, window, penalty)
        for axis in bound:
            moved = places.copy()
            moved[:, axis] = self._in_phase(places[:, axis], corner, axis)
            places = np.where(self.matcher.starts[tuple(moved.T)][:, None], moved, places)
        y, x = self.pick(top, left, places, errors).tolist()
        return y, x

    def _in_phase(self, starts: Integers, corner: tuple[int, int], axis: int) -> Integers:
        """Round starts along one axis to the nearest that are in phase for a block at `corner`."""
        if corner[axis] in self._courses.get(axis, ()):
            return np.full_like(starts, self._courses[axis][corner[axis]])
        period, last = self._periods[axis], self.guide.shape[1 + axis] - self.block
        first = (corner[axis] - self.offset[axis]) % period
        count = np.clip(np.rint((starts - first) / period), 0, (last - first) // period)
        return np.asarray(np.rint(first + count * period), np.intp)


def _beside(starts: Sequence[int], length: int, wraps: bool) -> list[list[tuple[int, int, int]]]:
    """For each block along an axis, itself and its neighbours: (direction, number, distance)."""
    return [
        [
            (way, other, start - starts[other] - laps * length)
            for way in (-1, 0, 1)
            for laps, other in [divmod(number + way, len(starts))]
            if wraps or not laps
        ]
        for number, start in enumerate(starts)
    ]


def _around(centre: int, reach: int) -> slice:
    return slice(max(0, centre - reach), max(0, centre + reach + 1))


@compiled
def _read(
    guide: Floats, sources: Integers, top: int, left: int, side: int, wraps: bool
) -> tuple[Floats, Flags]:
    """The guide's values in a square of the collage, and which of its pixels are painted."""
    colours, (height, width) = guide.reshape(len(guide), -1), sources.shape
    values = np.zeros((len(guide), side, side), np.float32)
    painted = np.zeros((side, side), np.bool_)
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
    """Set the `taken` pixels of the block at (top, left) to the sample's from (from_y, from_x)."""
    for y in range(len(taken)):
        row = _along(top + y, sources.shape[0], wraps)
        for x in range(len(taken) if row >= 0 else 0):
            column = _along(left + x, sources.shape[1], wraps)
            if column >= 0 and taken[y, x] and not (fixed.size and fixed[row, column]):
                sources[row, column] = (from_y + y) * sample_width + from_x + x


@compiled
def _along(position: int, length: int, wraps: bool) -> int:
    """Wrap a position on one axis of the collage if it `wraps`; negative if it is outside."""
    if position < length:
        return position
    return position - length if wraps else -1


@compiled
def _add(total: Floats, patch: Floats, y: int, x: int) -> None:
    """Add a square patch, centred on (y, x), as far as it fits."""
    reach = len(patch) // 2
    for row in range(max(0, y - reach), min(total.shape[0], y + reach + 1)):
        for column in range(max(0, x - reach), min(total.shape[1], x + reach + 1)):
            total[row, column] += patch[row - y + reach, column - x + reach]
