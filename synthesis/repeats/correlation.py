"""Reads a pattern's periods, courses and direction from the autocorrelation of its edges.

A *course* is a straight line across the pattern, such as a row of bricks; it shows as a ridge of
the autocorrelation. In a *half drop*, each column of motifs lies half a period below the last.
"""

from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats

STRICT = 0.6
"""The least correlation of a strict repeat, such as a print has."""
_LONGEST = 0.86
"""The longest lag, as a share of the side. The rest is the overlap that shows the repeat."""
LEAST_OVERLAP = 0.05
"""The share of the side by which a sample must exceed whole periods, to be joined to itself."""
_LEAST_PERIOD, _RIM = 4, 5  # In pixels.
_LEAST_CORRELATION, _LEAST_SCORE = 0.18, 5.0
"""A peak counts from this correlation, and this many standard errors above zero."""
_PLAIN_REPEAT = 0.4
"""It also counts from this correlation times overlap, since a smooth wave has few samples."""
_AS_GOOD = 0.2
"""A shorter period is preferred if its correlation is within this share of the best."""
_IN_STEP = 0.05
"""It must also divide the best, within this share of it."""
_HALF_DROP = 0.5
"""The least correlation of a half drop that no period along an axis confirms."""
_COURSES, _FAINT_COURSES = 0.15, 0.07
"""The correlation that edges keep along a course. The lesser needs evenly spaced courses."""
_LEAST_RIDGE_SCORE = 1.5
"""The standard errors that a ridge must reach, since a few smooth blots line up by chance."""
_EVEN_SPACING = 0.45
"""The share of that correlation which the next course must have, for courses to have a period."""
COURSE_REACH = 0.4
"""The share of the side over which a course must keep it."""
SLACK = 0.03
"""The `slack` of `Autocorrelation.symmetry` for a sample that has not been straightened."""
_MOST_TURN, _MOST_SHEAR, _ANGLE_STEP = np.radians([20, 10, 0.25])


class Symmetry(NamedTuple):
    """The shifts that map a pattern onto itself. Pairs are (down, across).

    Attributes:
        periods: in pixels; 0 along an axis that does not repeat.
        courses: whether straight lines, such as joints or stripes, run along the axis.
        staggered: whether it also repeats after half of both periods, as a half drop does.
        strengths: the correlation at each period.
    """

    periods: tuple[float, float] = (0.0, 0.0)
    courses: tuple[bool, bool] = (False, False)
    staggered: bool = False
    strengths: tuple[float, float] = (0.0, 0.0)

    def __bool__(self) -> bool:
        return any(self.periods) or any(self.courses)

    def step(self, axis: int, length: int) -> float:
        """The period along an axis, or half of it if only a half drop fits in this `length`."""
        period = self.periods[axis]
        return period / 2 if self.staggered and period > (1 - LEAST_OVERLAP) * length else period


class Autocorrelation:
    """The normalised correlation of `edge_features` with their shifted selves, over the overlap."""

    def __init__(self, features: Floats) -> None:
        # Filters cannot see past the border, so the features beside it do not repeat.
        rim = min(_RIM, min(features.shape[-2:]) // 12)
        features = features[..., rim : features.shape[-2] - rim, rim : features.shape[-1] - rim]
        self.shape = height, width = features.shape[-2:]
        self._centre = np.array([height - 1, width - 1])
        families = features.reshape(2, -1, height, width)
        products = np.array([lagged_products(one) for one in families])
        powers = np.array([_overlap_sums(np.square(one).sum(axis=0)) for one in families])
        norms = np.sqrt(np.maximum(powers * powers[:, ::-1, ::-1], 0))
        norms += 1e-3 * norms.max() + 1e-9
        self._by_axis, self._total = products / norms, products.sum(axis=0) / norms.sum(axis=0)
        self._samples = [height * width / _lobe_area(one) for one in self._by_axis]

    def axes(self) -> Floats:
        """The pattern's own directions nearest to down and across, as the columns of a matrix.

        Each is the ray from the origin that collects the most correlation. The weaker one stays at
        a right angle to the stronger, unless it clearly does better elsewhere.
        """
        angles = np.arange(-_MOST_TURN, _MOST_TURN + _ANGLE_STEP / 2, _ANGLE_STEP)
        scores = np.array([self._ray_scores(axis, angles) for axis in (0, 1)])
        scores *= np.cos(2 * angles)  # Of two equally good directions, prefer the smaller turn.
        first = int(scores.max(axis=1).argmax())
        best = int(scores[first].argmax())
        others = np.where(np.abs(angles - angles[best]) <= _MOST_SHEAR, scores[1 - first], 0)
        clear = others.max() > max(1.5 * others[best], 0.1 * scores.max())
        turns = angles[[best, best]]
        turns[1 - first] = angles[others.argmax() if clear else best]
        return np.column_stack([_direction(axis, turn) for axis, turn in enumerate(turns)])

    def symmetry(self, reach: float = COURSE_REACH, slack: float = 0) -> Symmetry:
        """The periods and courses along the axes.

        Args:
            reach: the share of the side over which a course must run straight.
            slack: how far off its axis a repeat may lie, as a share of its distance.
        """
        ridges = [self._ridge(axis, reach) for axis in (0, 1)]
        periods, strengths = np.transpose([self._period(axis, slack) for axis in (0, 1)]).tolist()
        staggered = False
        for axis in np.argsort(strengths).tolist():
            if periods[1 - axis] and not staggered:
                half, strength = self._period(axis, slack, periods[1 - axis] / 2)
                agrees = abs(2 * half - periods[axis]) < 0.1 * half
                staggered = strength > strengths[axis] * (1 - _AS_GOOD if agrees else 1 + _AS_GOOD)
                periods[axis] = 2 * half if staggered and not agrees else periods[axis]
        if not all(periods) and (half_drop := self._half_drop(periods)):
            periods, staggered = half_drop, True
        for axis in (0, 1):
            if not periods[axis] and ridges[1 - axis] > _FAINT_COURSES:
                periods[axis] = self._spacing(
                    axis, _LONGEST if ridges[1 - axis] > _COURSES else 0.5
                )
        courses = ridges[0] > _COURSES, ridges[1] > _COURSES
        return Symmetry(tuple(periods), courses, staggered, tuple(strengths))

    def _half_drop(self, periods: list[float]) -> list[float] | None:
        """The periods that a pair of diagonal peaks implies, if the sample holds one of them.

        A chequerboard of under three squares shows no edge twice along an axis.
        """
        height, width = self.shape
        quarter = np.s_[: int(_LONGEST * height), : int(_LONGEST * width)]
        pairs = [
            np.minimum(one[height - 1 :, width - 1 :], one[height - 1 :, width - 1 :: -1])[quarter]
            for one in self._by_axis
        ]
        both = np.minimum(*pairs)
        downs, acrosses = np.indices(both.shape)
        overlap = (1 - downs / height) * (1 - acrosses / width)
        scores = _fisher(both) * np.sqrt(min(self._samples) * overlap)
        fits = np.minimum(downs / height, acrosses / width) <= (1 - LEAST_OVERLAP) / 2
        is_long = (downs > height / 4) & (acrosses > width / 4)
        is_peak = both == cv2.dilate(both, np.ones((5, 5), np.uint8))
        scores *= fits & is_long & is_peak & (both > _HALF_DROP)
        for period, lags in zip(periods, (downs, acrosses), strict=True):
            scores *= np.abs(2 * lags - period) < _IN_STEP * period if period else 1
        y, x = np.unravel_index(scores.argmax(), scores.shape)
        if scores[y, x] < _LEAST_SCORE / 2:
            return None
        return [periods[0] or 2.0 * float(y), periods[1] or 2.0 * float(x)]

    def _read(self, plane: Floats, downs: Floats, acrosses: Floats) -> Floats:
        """Interpolate a correlation at lags, which are arrays of one or two dimensions."""
        y, x = (
            np.atleast_2d(one + middle).astype(np.float32)
            for one, middle in zip(np.broadcast_arrays(downs, acrosses), self._centre, strict=True)
        )
        values = cv2.remap(plane, x, y, cv2.INTER_LINEAR)
        return np.asarray(values, np.float32).reshape(np.broadcast(downs, acrosses).shape)

    def _along(self, plane: Floats, axis: int, lags: Floats, aside: Floats) -> Floats:
        """`_read` at lags along one axis, with offsets `aside` on the other."""
        return self._read(plane, *((aside, lags) if axis else (lags, aside)))

    def _ray_scores(self, axis: int, angles: Floats) -> Floats:
        """For each angle from an axis, how much correlation lies on the ray in that direction."""
        lags = np.arange(_LEAST_PERIOD, _LONGEST * self.shape[axis])
        down, across = _direction(axis, angles)[..., None] * lags
        values = np.maximum(self._read(self._total, down, across), 0)
        return np.asarray(values**3 @ (1 - lags / self.shape[axis]) / len(lags))

    def _ridge(self, axis: int, reach: float) -> float:
        """The correlation that edges which run along an axis keep, over this share of it."""
        lags = np.linspace(0.5, 1, 32) * reach * self.shape[axis]
        ridge = self._along(self._by_axis[1 - axis], axis, lags, np.zeros(1))
        least = float(np.quantile(ridge, 0.25))
        return least if least**2 * self._samples[1 - axis] > _LEAST_RIDGE_SCORE**2 else 0.0

    def _spacing(self, axis: int, longest: float) -> float:
        """The period of the courses that cross an axis, up to this share of it; or 0.

        Averaging along them finds faint joints between tiles whose faces all differ.
        """
        lags = np.arange(int(longest * self.shape[axis]) + 1, dtype=np.float64)
        aside = np.linspace(-COURSE_REACH, COURSE_REACH, 64)[:, None] * self.shape[1 - axis]
        profile = self._along(self._by_axis[axis], axis, lags, aside).mean(axis=0)
        profile /= profile[0]
        peaks = np.flatnonzero(_is_peak(profile) & (_climb(profile) > _EVEN_SPACING))
        if not len(peaks):
            return 0.0
        best = int(peaks[(profile * (1 - lags / self.shape[axis]))[peaks].argmax()])
        return _refined(profile, best)

    def _period(self, axis: int, slack: float, drop: float = 0) -> tuple[float, float]:
        """The shortest good period along an axis, with a `drop` aside, and its correlation."""
        length = self.shape[axis]
        lags = np.arange(int(_LONGEST * length) + 1, dtype=np.float64)
        aside = drop + np.linspace(-slack, slack, 9)[:, None] * lags
        own, other, total = (
            self._along(plane, axis, lags, aside).max(axis=0)
            for plane in (self._by_axis[axis], self._by_axis[1 - axis], self._total)
        )
        overlap = (1 - lags / length) * (1 - drop / self.shape[1 - axis])
        error = 1 / np.sqrt(self._samples[axis] * overlap)
        climb = _climb(own)
        counts = (climb > _LEAST_CORRELATION) & (_fisher(climb) > _LEAST_SCORE * error)
        counts |= climb * overlap > _PLAIN_REPEAT
        if drop:  # Courses alone match at any drop.
            counts &= other > _LEAST_CORRELATION
        peaks = np.flatnonzero(_is_peak(own) & counts)
        if not len(peaks):
            return 0.0, 0.0
        best = peaks[(total - error)[peaks].argmax()]
        least = total[best] - max(_AS_GOOD * own[best], error[best])
        first = next(peak for peak in peaks.tolist() if _divides(peak, best, total >= least))
        return _summit(own, first) if drop else _refined(own, first), float(total[first])


def _direction(axis: int, angle: Floats) -> Floats:
    """The unit vector, (down, across), of an axis that is turned by an angle in radians."""
    return np.array([np.sin(angle), np.cos(angle)] if axis else [np.cos(angle), -np.sin(angle)])


def _is_peak(values: Floats) -> Flags:
    """Which lags of a correlation are local maxima that could be periods."""
    is_peak = (values > np.roll(values, 1)) & (values >= np.roll(values, -1))
    is_peak[:_LEAST_PERIOD] = is_peak[-1] = False
    return is_peak


def _climb(values: Floats) -> Floats:
    """How far a correlation has risen at each lag, from zero or from its lowest value so far."""
    return np.minimum(values, values - np.minimum.accumulate(values))


def _refined(values: Floats, first: int) -> float:
    """The period of a correlation's peak, which each further repeat gives more exactly."""
    period, peaks = _summit(values, first), np.flatnonzero(_is_peak(values))
    for count in range(2, len(values) // first + 2):
        near = peaks[np.abs(peaks - count * period) <= period / 6]
        if len(near) and values[top := near[values[near].argmax()]] > values[first] / 2:
            period = _summit(values, top) / count
    return period


def _divides(period: int, lag: int, is_good: Flags) -> bool:
    """Whether a lag is about a whole number of periods, with a good lag at each on the way."""
    count = round(lag / period)
    if abs(count * period - lag) > 1 + _IN_STEP * lag:
        return False
    multiples = np.rint(np.arange(1, count + 1) * lag / count).astype(np.intp)
    return all(is_good[max(0, one - 2) : one + 3].any() for one in multiples)


def _fisher(correlation: Floats) -> Floats:
    """Fisher's transform, under which a correlation's standard error is constant."""
    return np.asarray(np.arctanh(np.clip(correlation, 0, 0.99)))


def _summit(values: Floats, peak: int) -> float:
    """The position of a peak between samples, by a parabola through three."""
    before, top, after = values[peak - 1 : peak + 2]
    return float(peak + (after - before) / (2 * (2 * top - before - after)))


def lagged_products(planes: Floats) -> Floats:
    """The summed autocorrelation of planes: (2 height − 1, 2 width − 1), lag 0 in the middle."""
    _, height, width = planes.shape
    padded = np.zeros([cv2.getOptimalDFTSize(2 * side) for side in (height, width)], np.float32)
    power = np.zeros_like(padded)
    for plane in planes:
        padded[:height, :width] = plane
        spectrum = cv2.dft(padded, nonzeroRows=height)
        power += cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True)
    sums = cv2.idft(power, flags=cv2.DFT_SCALE)
    centred = np.roll(sums, (height - 1, width - 1), (0, 1))
    return np.asarray(centred[: 2 * height - 1, : 2 * width - 1], np.float32)


def _overlap_sums(plane: Floats) -> Floats:
    """The sum of a plane over its overlap with a shifted copy, laid out as `lagged_products`."""
    for _ in range(2):
        sums = plane.cumsum(axis=0)
        plane = np.concatenate([sums, sums[-1] - sums[:-1]]).T
    return np.ascontiguousarray(plane)


def _lobe_area(correlation: Floats) -> float:
    """The pixels per independent sample, by Bartlett's formula over the central peak."""
    _, parts = cv2.connectedComponents((correlation > 0.1).view(np.uint8), connectivity=4)
    own = parts[len(parts) // 2, parts.shape[1] // 2]
    return float(np.square(correlation[parts == own]).sum()) if own else float(parts.size)
