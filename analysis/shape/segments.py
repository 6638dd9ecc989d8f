"""Detects line segments, and scores how well they point at vanishing points."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.shape.streaks import streak_ends
from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.picture import Picture, resize

_MOST_SEGMENTS, _SHORTEST = 300, 14
_CONTRAST, _MOST_GAIN = 0.12, 5.0
_MOST_ENLARGEMENT = 1.6
_END_ERROR = 0.6
"""How far a segment's end lies off the true line, in analysed pixels."""

_BENDING = math.radians(0.4)
"""The error in direction that length does not reduce, from lens distortion and workmanship."""

_CLUTTER_SPREAD = math.radians(8)
_UNIFORM_COUNT = 50
_MIXTURE_STEPS = 3
_INDEPENDENCE = 0.5
"""What one segment counts for. Both edges of a joint are detected, and they err alike."""


class Segments(NamedTuple):
    """n line segments, longest first.

    Attributes:
        middles: (n, 2) points.
        directions: (n, 2) unit vectors.
        errors: (n,) standard errors of the directions, in radians.
        clutter: (n,) the density, per radian, of chance segments in each one's direction.
    """

    middles: Floats
    directions: Floats
    errors: Floats
    clutter: Floats

    def where(self, chosen: Flags | slice) -> "Segments":
        return Segments(*(field[chosen] for field in self))

    def widened(self, degrees: float) -> "Segments":
        """These segments with a further error, which gives a rough guess a wider basin."""
        return self._replace(errors=np.hypot(self.errors, np.float32(math.radians(degrees))))

    def bearings(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """How (..., 3) homogeneous points lie from each segment, as three (..., n) arrays.

        Returns:
            The x and y of a vector from its middle along the line to the point, and the sine of
            the angle from the segment to that vector, signed as if they pointed the same way.
        """
        points = points.astype(np.float32)[..., None]
        x = points[..., 0, :] - self.middles[:, 0] * points[..., 2, :]
        y = points[..., 1, :] - self.middles[:, 1] * points[..., 2, :]
        across, down = self.directions.T
        lengths = np.copysign(np.sqrt(x * x + y * y) + 1e-9, across * x + down * y)
        return x, y, (across * y - down * x) / lengths

    def odds(self, sines: Floats) -> Floats:
        """The likelihood that a segment runs to a point, over that of clutter; as `sines`.

        The angle between them follows Student's t distribution with 3 degrees of freedom.
        """
        peak = 2 / (math.pi * math.sqrt(3)) / (self.errors * self.clutter)
        return peak / np.square(1 + np.square(sines / self.errors) / 3)

    def _mixture(self, sines: Floats) -> tuple[Floats, Floats]:
        """Explain the segments as a mixture of clutter and k families, with weights found by EM.

        Args:
            sines: (..., k, n), from the `bearings` of each family's vanishing point.

        Returns:
            Each segment's probability of being in each family, (..., k, n), and its likelihood
            over that of clutter, (..., 1, n).
        """
        odds = self.odds(sines)
        weights = np.full((*odds.shape[:-1], 1), 0.5 / odds.shape[-2], np.float32)
        for _ in range(_MIXTURE_STEPS):
            likelihoods = 1 - weights.sum(axis=-2, keepdims=True) + weights.mT @ odds
            memberships = weights * odds / likelihoods
            # As if two more segments were in each family, and in the clutter.
            counts = memberships.sum(axis=-1, keepdims=True) + 2
            weights = counts / (odds.shape[-1] + 2 * odds.shape[-2] + 2)
        return memberships, likelihoods

    def memberships(self, points: Floats) -> Floats:
        """Each segment's probability of running to each of (k, 3) vanishing points, (k, n)."""
        return self._mixture(self.bearings(points)[2])[0]

    def support(self, points: Floats) -> Floats:
        """The log likelihood ratio of (..., k, 3) vanishing points against clutter alone, (...)."""
        likelihoods = self._mixture(self.bearings(points)[2])[1]
        return np.asarray(_INDEPENDENCE * np.log(likelihoods).sum(axis=(-2, -1)))

    def normal_equations(self, points: Floats) -> tuple[Floats, Floats]:
        """The Gauss-Newton Hessian and the gradient of minus `support`, for each point.

        Returns:
            (..., k, 3, 3) and (..., k, 3), by the coordinates of (..., k, 3) `points`.
        """
        x, y, sines = self.bearings(points)
        shares = self._mixture(sines)[0]
        weights = _INDEPENDENCE * shares * 4 / (3 * np.square(self.errors) + np.square(sines))
        slopes = np.stack([-y, x, y * self.middles[:, 0] - x * self.middles[:, 1]], axis=-2)
        slopes = (slopes / (x * x + y * y + 1e-9)[..., None, :]).astype(np.float64)
        weighted = slopes * weights[..., None, :]
        return weighted @ slopes.mT, np.matvec(weighted, sines)


def detect_segments(
    picture: Picture, to_places: Floats, *, pixels: int, thorough: bool = False
) -> Segments:
    """Find a picture's longest line segments by LSD (Grompone von Gioi and others, 2010).

    Args:
        to_places: (3, 3), the scale and shift from the picture's original pixels to the result.
        pixels: The area at which it is analysed. A small picture is enlarged, a little.
        thorough: Also look at half that size, and for streaks, which finds rough and faint lines.
    """
    small = picture.shrunk(pixels)
    zoom = min(_MOST_ENLARGEMENT, math.sqrt(pixels / small.grey.size))
    levels = [_segment_ends(small, zoom / 2**octave) for octave in range(1 + thorough)]
    if thorough:
        levels.append(streak_ends(small))
    ends, lengths = map(np.concatenate, zip(*levels, strict=True))
    longest = np.argsort(-lengths)[:_MOST_SEGMENTS]
    ends = ends[longest]
    angles = np.arctan2(*(ends[:, 1] - ends[:, 0]).T[::-1])
    fields = (
        ends.mean(axis=1) @ to_places[:2, :2].T + to_places[:2, 2],
        np.column_stack([np.cos(angles), np.sin(angles)]),
        np.hypot(_BENDING, _END_ERROR / lengths[longest]),
        _clutter_density(angles),
    )
    return Segments(*(field.astype(np.float32) for field in fields))


def _segment_ends(picture: Picture, zoom: float) -> tuple[Floats, Floats]:
    """Run LSD on a picture resized by a factor.

    Returns:
        The (n, 2, 2) ends in pixels of the original, and the (n,) lengths in analysed pixels.
    """
    height, width = (max(2, round(side * zoom)) for side in picture.grey.shape)
    detail = resize(picture.grey, width, height)
    detail -= cv2.blur(detail, (41, 41))
    # LSD ignores gradients under a fixed threshold, which pale joints do not reach.
    detail *= min(_MOST_GAIN, _CONTRAST / (float(detail.std()) + 1e-6))
    grey = (255 * (detail + 0.5)).clip(0, 255).astype(np.uint8)
    found = cv2.createLineSegmentDetector().detect(grey)[0]
    ends = np.reshape([] if found is None else found, (-1, 2, 2)) + 0.5
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    columns, rows = np.clip(ends.mean(axis=1), 0, (width - 1, height - 1)).astype(int).T
    kept = (lengths >= _SHORTEST) & picture.mask_at(grey.shape)[rows, columns]
    return ends[kept] * np.divide(picture.size, (width, height)), lengths[kept]


def _clutter_density(angles: Floats) -> Floats:
    """A smooth density of (n,) directions at each of them, nearer to uniform if they are few.

    Grain and foreshortening make chance segments roughly parallel, which is no sign of a joint.
    """
    apart = np.sin(angles[:, None] - angles) / _CLUTTER_SPREAD
    kernel = np.exp(-np.square(apart) / 2) / (_CLUTTER_SPREAD * math.sqrt(2 * math.pi))
    return np.asarray(
        (kernel.sum(axis=1) + _UNIFORM_COUNT / math.pi) / (len(angles) + _UNIFORM_COUNT)
    )


def vanishing_points(segments: Segments, count: int) -> Floats:
    """Find up to `count` vanishing points by RANSAC, strongest first, as (k, 3) homogeneous."""
    rng = np.random.default_rng(0)
    found: list[Floats] = []
    while len(found) < count and len(segments.errors) >= 2:
        middles, directions = (np.pad(one, [(0, 0), (0, 1)]) for one in segments[:2])
        lines = np.cross(middles + np.array([0, 0, 1]), directions)
        # Squaring favours the long segments, which come first.
        first, second = (len(lines) * rng.random((2, 200)) ** 2).astype(int)
        points = np.cross(lines[first], lines[second])
        points[first == second] = directions[first[first == second]]
        odds = segments.odds(segments.bearings(points)[2])
        best = np.log1p(odds).sum(axis=1).argmax()
        found.append(points[best])
        segments = segments.where(odds[best] < 0.2)
    return np.reshape(found, (-1, 3))
