"""A nearest-neighbour field of patches, improved by PatchMatch (Barnes and others, 2009).

Images are (height, width, channels) float32.
"""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, compiled
from graindex.indexer.decoding.picture import resize

PATCH = 8
CENTRE = PATCH // 2
MIN_SIDE = 2 * PATCH
"""Of a sample and of an image, at every level."""
_RATIO = 1.4
"""The most by which one level of a pyramid is larger than the last."""
_DENSE_PIXELS = 128 * 128
"""Patches lie 2 pixels apart at levels where the sample has at most these pixels, and else 4."""
_POLISHING_DRAWS, _POLISHING_REACH = 5, 16
_EXACT = 1e-4
"""The squared error of a patch that lies inside one piece."""
_AROUND = ((0, 0), (0, -1), (-1, 0), (0, 1), (1, 0))
_BELL = np.hanning(PATCH + 2)[1:-1].astype(np.float32)


class Field:
    """For each patch on a grid over an image, the place in a sample of a patch that is like it.

    A match costs its squared error, its price, its toll, and the bonds that it breaks.

    Attributes:
        shape: the image's (height, width).
        tops, lefts: where its patches start. If it `wraps`, the last ones run over its edges.
        corners: (rows, columns, 2), the same as a (y, x) for each patch.
        places: (rows, columns, 2), the (y, x) in the sample at which each match starts.
        pinned: (rows, columns), the patches whose match must stay.
        prices: the cost of each place in the sample, which spreads the matches over it.
        tolls: the cost of each of the `displacements`, which breaks up copies; empty for none.
        bonds: for each place, the cost of a neighbour that does not continue it.
    """

    def __init__(self, sample: Floats, shape: tuple[int, int], wraps: bool) -> None:
        self.sample, self.shape, self.wraps = sample, shape, wraps
        self.stride = 2 if sample[..., 0].size <= _DENSE_PIXELS else 4
        self.tops, self.lefts = (
            np.arange(0, side, self.stride)
            if wraps
            else np.minimum(np.arange(0, side - PATCH + self.stride, self.stride), side - PATCH)
            for side in shape
        )
        starts = np.meshgrid(self.tops, self.lefts, indexing="ij", copy=False)
        self.corners = np.stack(starts, axis=2, dtype=np.int32)
        self.places = np.zeros_like(self.corners)
        self.pinned = np.zeros(self.corners.shape[:2], np.bool_)
        self.prices: Floats = np.zeros(np.subtract(sample.shape[:2], PATCH - 1), np.float32)
        self.bonds: Floats = np.zeros_like(self.prices)
        self.tolls: Floats = np.zeros((0, 0), np.float32)

    @property
    def displacements(self) -> Integers:
        """(rows, columns, 2), how far each match is moved, plus enough to make that positive."""
        return np.asarray(self.corners - self.places + self.prices.shape)

    def place(self, places: Floats | Integers) -> None:
        """Set `places`, rounded and moved into the sample."""
        self.places[:] = np.clip(np.rint(places), 0, np.subtract(self.prices.shape, 1))

    def pin(self, sources: Integers) -> None:
        """Pin the patches at whose centre a (height, width) collage is not empty, to follow it."""
        rows, columns = (self.tops + CENTRE) % self.shape[0], (self.lefts + CENTRE) % self.shape[1]
        places = np.dstack(np.divmod(sources[rows][:, columns], self.sample.shape[1])) - CENTRE
        self.pinned = ((places >= 0) & (places < self.prices.shape)).all(axis=2)
        self.places[self.pinned] = places[self.pinned]

    def inherit(self, coarse: Self) -> None:
        """Give each patch the scaled displacement of the nearest one of a coarser field."""
        down, across = np.divide(coarse.shape, self.shape)
        rows = _nearest(coarse.tops, (self.tops + CENTRE) * down)
        columns = _nearest(coarse.lefts, (self.lefts + CENTRE) * across)
        zoom = np.divide(self.sample.shape[:2], coarse.sample.shape[:2])
        shifts = np.rint((coarse.places - coarse.corners) * zoom).astype(np.int32)
        self.place(self.corners + shifts[rows][:, columns])

    def vote(self) -> Floats:
        """The image in which each pixel is a weighted mean of the matches that cover it."""
        (height, width), channels = self.shape, self.sample.shape[2]
        down, across = map(_shares, (self.tops, self.lefts), self.shape)
        sums = np.zeros((height, width + PATCH, channels), np.float32)
        grid = self.tops, self.lefts, self.places
        _vote(_rows(sums), _rows(self.sample), *grid, down, across.repeat(channels, axis=1))
        sums[:, :PATCH] += sums[:, width:]
        return sums[:, :width]

    def search(self, image: Floats, rng: np.random.Generator, *, draws: int) -> float:
        """Let each patch of an image try its neighbours' matches, and `draws` random ones.

        These lie anywhere, then within half that distance of its best, and so on.

        Returns:
            The mean squared error of a patch that is not pinned.
        """
        return self._improve(image, rng, draws, max(self.prices.shape), 0.0)

    def polish(self, image: Floats, rng: np.random.Generator) -> None:
        """A quick `search`: only near each match, and only where pieces meet."""
        self._improve(image, rng, _POLISHING_DRAWS, _POLISHING_REACH, _EXACT)

    def _improve(
        self, image: Floats, rng: np.random.Generator, draws: int, reach: int, enough: float
    ) -> float:
        if self.wraps:
            image = np.pad(image, ((0, PATCH), (0, PATCH), (0, 0)), "wrap")
        radii = np.resize(reach / 2 ** np.arange(reach.bit_length()), draws)
        jumps = np.rint(rng.uniform(-1, 1, (251, draws, 2)) * radii[:, None]).astype(np.int32)
        return _search(
            _rows(image),
            _rows(self.sample),
            (self.tops, self.lefts, self.places, self.pinned.reshape(-1)),
            (self.prices, self.tolls, self.bonds),
            jumps,
            enough,
            rng.random() < 0.5,
        )

    def sources(self) -> Integers:
        """The collage in which each pixel follows that one of its patches which best fits the vote.

        Joins then follow the vote's smooth contours, and not the grid.
        """
        return _sources(self.vote(), self.sample, self.tops, self.lefts, self.places)


def zooms(coarsest: float, *shapes: tuple[int, ...]) -> list[float]:
    """The scales of a pyramid, up to 1. At the first, every shape still has `MIN_SIDE`."""
    coarsest = min(1, max(coarsest, MIN_SIDE / min(map(min, shapes))))
    return list(np.geomspace(coarsest, 1, 1 + math.ceil(math.log(1 / coarsest, _RATIO))))


def fields(
    samples: Iterator[Floats], shape: tuple[int, int], scales: list[float], *, wraps: bool = False
) -> Iterator[Field]:
    """Yield a field for each scale, initialised from the last once the caller has improved it."""
    coarse = None
    for sample, scale in zip(samples, scales, strict=True):
        field = Field(sample, (round(shape[0] * scale), round(shape[1] * scale)), wraps)
        if coarse:
            field.inherit(coarse)
        yield (coarse := field)


def zoomed(image: Floats, scale: float) -> Floats:
    """Resize an image by a factor."""
    return resize(image, round(image.shape[1] * scale), round(image.shape[0] * scale))


def _nearest(starts: Integers, positions: Floats) -> Integers:
    """Along one axis, the number of the patch whose centre is nearest to each position."""
    return np.searchsorted((starts[1:] + starts[:-1]) / 2 + CENTRE, positions)


def _shares(starts: Integers, length: int) -> Floats:
    """(patches, PATCH) weights along one axis: bells, scaled to sum to one at every pixel."""
    covered = (starts[:, None] + np.arange(PATCH)) % length
    totals = np.bincount(covered.ravel(), np.tile(_BELL, len(starts)))
    return np.asarray(_BELL / totals[covered], np.float32)


def _rows(image: Floats) -> Floats:
    """(height, width × channels), in which a row of a patch is contiguous."""
    return np.ascontiguousarray(image).reshape(len(image), -1)


@compiled
def _vote(
    sums: Floats,
    sample: Floats,
    tops: Integers,
    lefts: Integers,
    places: Integers,
    down: Floats,
    across: Floats,
) -> None:
    """Add each match to `sums`, weighted by the `_shares` of its row and column."""
    # Unsigned indices spare the test for negative ones, which would prevent vector instructions.
    span, channels = np.uint64(across.shape[1]), across.shape[1] // PATCH
    for row, top in enumerate(tops):
        for line in range(PATCH):
            y, weight = np.uint64((top + line) % len(sums)), down[row, line]
            for column, left in enumerate(lefts):
                x, from_y = np.uint64(left * channels), np.uint64(places[row, column, 0] + line)
                from_x = np.uint64(places[row, column, 1] * channels)
                for at in range(span):
                    share = weight * across[column, at]
                    sums[y, x + np.uint64(at)] += share * sample[from_y, from_x + np.uint64(at)]


@compiled
def _search(
    image: Floats,
    sample: Floats,
    grid: tuple[Integers, Integers, Integers, Flags],
    costs: tuple[Floats, Floats, Floats],
    jumps: Integers,
    enough: float,
    backward: bool,
) -> float:
    """One pass of PatchMatch over the free patches. Gives their mean squared error.

    Args:
        jumps: (n, draws, 2), offsets from the best place so far. Patches take their rows in turn.
        enough: a patch stops searching at this error.
    """
    (tops, lefts, places, pinned), (prices, tolls, bonds) = grid, costs
    height, width = prices.shape
    channels = sample.shape[1] // (width + PATCH - 1)
    # The places that would continue this patch's match and its neighbours', and their bonds.
    offers, held = np.empty((len(_AROUND), 2), np.int64), np.empty(len(_AROUND), np.float32)
    total, free = 0.0, np.flatnonzero(~pinned)
    for cell in free[::-1] if backward else free:
        (row, column), count = divmod(cell, len(lefts)), 0
        top, left = tops[row], lefts[column]
        for down, across in _AROUND:
            if 0 <= row + down < len(tops) and 0 <= column + across < len(lefts):
                beside = row + down, column + across
                y, x = places[beside[0], beside[1], 0], places[beside[0], beside[1], 1]
                offers[count, 0] = y + top - tops[row + down]
                offers[count, 1] = x + left - lefts[column + across]
                held[count], count = bonds[y, x], count + 1
        best_y, best_x, least, error = -1, -1, np.float32(np.inf), np.float32(0)
        drawn = cell % len(jumps)
        for trial in range(count + jumps.shape[1]):
            if trial < count:
                y, x = offers[trial, 0], offers[trial, 1]
            else:
                y = _reflected(best_y + jumps[drawn, trial - count, 0], height)
                x = _reflected(best_x + jumps[drawn, trial - count, 1], width)
            if not (0 <= y < height and 0 <= x < width) or (y == best_y and x == best_x):
                continue
            dues = prices[y, x]
            if tolls.size:
                dues += tolls[top - y + height, left - x + width]
            for other in range(1, count):
                if offers[other, 0] != y or offers[other, 1] != x:
                    dues += bonds[y, x] + held[other]
            squares = np.float32(0)
            ours, theirs = np.uint64(left * channels), np.uint64(x * channels)
            for line in range(PATCH):
                if dues + squares >= least:
                    break
                our_y, their_y = np.uint64(top + line), np.uint64(y + line)
                for at in range(np.uint64(PATCH * channels)):
                    step = image[our_y, ours + np.uint64(at)]
                    step -= sample[their_y, theirs + np.uint64(at)]
                    squares += step * step
            if dues + squares < least:
                best_y, best_x, least, error = y, x, dues + squares, squares
                if squares < enough:
                    break
        places[row, column, 0], places[row, column, 1] = best_y, best_x
        total += float(error)
    return total / max(1, len(free))


@compiled
def _reflected(position: int, length: int) -> int:
    return abs(position) if position < length else 2 * length - 1 - position


@compiled
def _sources(
    image: Floats, sample: Floats, tops: Integers, lefts: Integers, places: Integers
) -> Integers:
    """For each pixel, its source in the covering match that differs least from `image` there."""
    height, width, channels = image.shape
    sources = np.empty((height, width), np.int32)
    least = np.full((height, width), np.inf, np.float32)
    errors = np.zeros((PATCH, PATCH), np.float32)
    for row, top in enumerate(tops):
        for column, left in enumerate(lefts):
            from_y, from_x = places[row, column, 0], places[row, column, 1]
            for down in range(PATCH):
                y = _wrapped(top + down, height)
                for across in range(PATCH):
                    x, error = _wrapped(left + across, width), np.float32(0)
                    for channel in range(channels):
                        theirs = sample[from_y + down, from_x + across, channel]
                        error += (image[y, x, channel] - theirs) ** 2
                    errors[down, across] = error
            for down in range(PATCH):
                y = _wrapped(top + down, height)
                above, below = max(down - 1, 0), min(down + 1, PATCH - 1)
                for across in range(PATCH):
                    x, error = _wrapped(left + across, width), errors[down, across]
                    error += errors[above, across] + errors[down, max(across - 1, 0)]
                    error += errors[below, across] + errors[down, min(across + 1, PATCH - 1)]
                    if not error >= least[y, x]:
                        least[y, x] = error
                        sources[y, x] = (from_y + down) * sample.shape[1] + from_x + across
    return sources


@compiled
def _wrapped(position: int, length: int) -> np.uint64:
    return np.uint64(position if position < length else position - length)
