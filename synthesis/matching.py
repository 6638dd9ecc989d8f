"""Finds the blocks of a sample that best match a weighted template, from coarse to fine.

Every position is tried on a reduced copy, and the best few are refined up a pyramid. The error is
the weighted sum of squared differences over a limited number of the template's pixels, its taps.
The work for one block is therefore the same whatever the sizes of the block and the sample.
"""

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, compiled

_COARSE_BLOCK = 10
"""The pyramid stops before a block has fewer pixels than this along its side."""
_WINDOW = 128
"""The most coarse positions, each way, that one search tries."""
_CANDIDATES = 12
_COARSE_TAPS, _FINE_TAPS = 256, 768
_FLOOR = np.float32(1e-3)
"""Added to every error, so that a handicap also decides between perfect matches."""


class Matcher:
    """Searches one sample for blocks of one size.

    Args:
        guide: (channels, height, width).
        known: blocks come only from where this is true; by default from anywhere.

    Attributes:
        step: pixels between coarse positions.
        starts: for each position, whether a block may start there.
        allowed: the same for each coarse position.
    """

    def __init__(self, guide: Floats, block: int, known: Flags | None = None) -> None:
        self._levels = [guide]
        while block >> len(self._levels) >= _COARSE_BLOCK:
            self._levels.append(_halved(self._levels[-1]))
        self.step = 1 << (len(self._levels) - 1)
        self.starts = whole_windows(
            np.ones(guide.shape[1:], bool) if known is None else known, block
        )
        self.allowed = np.ascontiguousarray(self.starts[:: self.step, :: self.step])

    def window(self, y: int, x: int) -> tuple[slice, slice]:
        """The coarse positions that a search around one of them tries."""
        top, left = (
            max(0, min(at - _WINDOW // 2, count - _WINDOW))
            for at, count in zip((y, x), self.allowed.shape, strict=True)
        )
        return slice(top, top + _WINDOW), slice(left, left + _WINDOW)

    def candidates(
        self, template: Floats, weights: Floats, window: tuple[slice, slice], penalty: Floats
    ) -> tuple[Integers, Floats]:
        """Find a few well-separated matches: their (n, 2) positions as (y, x), and (n,) errors.

        Args:
            template: (channels, block, block), as is `weights`.
            window: the coarse positions to try.
            penalty: multiplies the error at each position of `window`, and the errors returned.
        """
        pyramid = [np.concatenate([template * weights, weights])]
        for _ in self._levels[1:]:
            pyramid.append(_halved(pyramid[-1]))
        top, left = window[0].start, window[1].start
        (rows, columns), side = penalty.shape, pyramid[-1].shape[1]
        area = self._levels[-1][:, top : top + rows + side, left : left + columns + side]
        area = np.ascontiguousarray(area)
        errors = np.full((rows, area.shape[2]), _FLOOR)
        _add_errors(area, pyramid[-1], errors.ravel()[: errors.size - area.shape[2] + columns])
        costs = np.where(self.allowed[window], errors[:, :columns] * penalty, np.inf)
        places = _minima(costs, max(1, side // 6))
        at = places[:, 0], places[:, 1]
        found, factors = errors[at], penalty[at]
        places += (top, left)
        for level in reversed(range(len(self._levels) - 1)):
            _refine(self._levels[level], pyramid[level], self.starts, level, places, found)
        return places, found * factors


def whole_windows(known: Flags, side: int) -> Flags:
    """For each position at which a square fits, whether all its pixels are known."""
    height, width = known.shape
    if known.all():
        return np.ones((height - side + 1, width - side + 1), np.bool_)
    gaps = cv2.integral((~known).view(np.uint8))
    columns = gaps[side:] - gaps[:-side]
    return np.asarray(columns[:, side:] == columns[:, :-side])


@compiled
def _halved(planes: Floats) -> Floats:
    """Reduce (channels, height, width) planes by averaging 2×2 pixels."""
    half = np.empty((len(planes), planes.shape[1] // 2, planes.shape[2] // 2), np.float32)
    for channel in range(len(planes)):
        for y in range(half.shape[1]):
            upper, lower = planes[channel, 2 * y], planes[channel, 2 * y + 1]
            for x in range(half.shape[2]):
                total = upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
                half[channel, y, x] = total / 4
    return half


@compiled
def _taps(template: Floats, height: int, width: int, limit: int) -> tuple[Integers, Floats, Floats]:
    """Sample about `limit` of a template's pixels that have weight, evenly spread.

    Args:
        template: (2 × channels, side, side), its values times their weights, and then the weights.

    Returns:
        Their offsets into a flat guide of this height and width, their values, and weights that sum
        to one.
    """
    channels, side = len(template) // 2, template.shape[1]
    weighted, weights = template[:channels], template[channels:]
    flat, nonzero = weights.reshape(-1), 0
    for index in range(len(flat)):
        nonzero += flat[index] > 0
    stride = max(1.0, nonzero / limit)
    tries = int(len(flat) / stride)
    offsets, values = np.empty(tries, np.uintp), np.empty(tries, np.float32)
    shares = np.empty(tries, np.float32)
    count, total, jitter, start, channel, y = 0, 0.0, 0.0, 0, 0, 0
    for attempt in range(tries):
        # The golden ratio's jitter keeps the taps from lining up in columns.
        jitter += 0.618034 - (jitter >= 0.381966)
        index = int(attempt * stride + jitter * (stride - 1))
        if flat[index] > 0:
            while index >= start + side:  # To the row that holds it.
                start, y = start + side, y + 1
                if y == side:
                    channel, y = channel + 1, 0
            offsets[count] = (channel * height + y) * width + index - start
            values[count] = weighted[channel, y, index - start] / flat[index]
            shares[count], count, total = flat[index], count + 1, total + flat[index]
    for tap in range(count):
        shares[tap] /= total
    return offsets[:count], values[:count], shares[:count]


@compiled
def _add_errors(planes: Floats, template: Floats, errors: Floats) -> None:
    """Add a template's squared error at each flat position. Ignoring row ends lets it vectorise."""
    guide, zero = planes.reshape(-1), np.float32(0)
    offsets, values, weights = _taps(template, planes.shape[1], planes.shape[2], _COARSE_TAPS)
    last = len(offsets) - 1
    # Four taps at a time, since reading and writing the sums costs more than the arithmetic.
    for tap in range(0, last + 1, 4):
        taps = tap, min(tap + 1, last), min(tap + 2, last), min(tap + 3, last)
        a, b = guide[offsets[taps[0]] :], guide[offsets[taps[1]] :]
        c, d = guide[offsets[taps[2]] :], guide[offsets[taps[3]] :]
        wanted = values[taps[0]], values[taps[1]], values[taps[2]], values[taps[3]]
        shares = (
            weights[tap],
            weights[taps[1]] if tap + 1 <= last else zero,
            weights[taps[2]] if tap + 2 <= last else zero,
            weights[taps[3]] if tap + 3 <= last else zero,
        )
        for at in range(len(errors)):
            errors[at] += (
                shares[0] * (a[at] - wanted[0]) ** 2
                + shares[1] * (b[at] - wanted[1]) ** 2
                + shares[2] * (c[at] - wanted[2]) ** 2
                + shares[3] * (d[at] - wanted[3]) ** 2
            )


@compiled
def _minima(costs: Floats, radius: int) -> Integers:
    """The (y, x) of the lowest finite costs, more than `radius` apart. Overwrites `costs`."""
    rows, columns = costs.shape
    places, least = np.empty((_CANDIDATES, 2), np.intp), np.empty(rows, np.float32)
    for row in range(rows):
        least[row] = costs[row, _lowest(costs[row])]
    for count in range(_CANDIDATES):
        y = _lowest(least)
        if least[y] == np.inf:
            return places[:count]
        x = _lowest(costs[y])
        places[count, 0], places[count, 1] = y, x
        for row in range(max(0, y - radius), min(rows, y + radius + 1)):
            for column in range(max(0, x - radius), min(columns, x + radius + 1)):
                costs[row, column] = np.inf
            least[row] = costs[row, _lowest(costs[row])]
    return places


@compiled
def _lowest(values: Floats) -> int:
    """`argmin`, which Numba takes seconds to compile."""
    place, least = 0, values[0]
    for index, value in enumerate(values):
        if value < least:
            place, least = index, value
    return place


@compiled
def _refine(
    planes: Floats,
    template: Floats,
    starts: Flags,
    level: int,
    places: Integers,
    found: Floats,
) -> None:
    """Move `places` to the next finer level, each to the best of 3×3; put errors in `found`."""
    guide, width = planes.reshape(-1), planes.shape[2]
    offsets, values, weights = _taps(template, planes.shape[1], width, _FINE_TAPS)
    for place in range(len(places)):
        found[place] = np.inf
        middle_y, middle_x = 2 * places[place, 0], 2 * places[place, 1]
        for y in (middle_y, middle_y - 1, middle_y + 1):
            for x in (middle_x, middle_x - 1, middle_x + 1):
                if not (0 <= y << level < starts.shape[0] and 0 <= x << level < starts.shape[1]):
                    continue
                if not starts[y << level, x << level]:
                    continue
                shifted, error = guide[y * width + x :], _FLOOR
                for tap in range(len(offsets)):
                    difference = shifted[offsets[tap]] - values[tap]
                    error += weights[tap] * difference * difference
                if error < found[place]:
                    places[place, 0], places[place, 1], found[place] = y, x, error
