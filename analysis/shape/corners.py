"""A plane that is given by the four corners of a rectangle on it."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np

from graindex.analysis.shape.frontal_view import UNIT_SQUARE
from graindex.analysis.shape.poses import ZOOM, Belief, rays
from graindex.core.arrays import Floats, softmax, unit_length
from graindex.core.errors import QueryError
from graindex.indexer.decoding.picture import Box

Corners: TypeAlias = Sequence[Sequence[float]] | Floats
"""Four (x, y) points, in pixels of the upright image."""

_SHORTEST_SIDE, _SHARPEST_CORNER = 2, math.sin(math.radians(1))
_MOST_ASPECT = 100
_CLICK_ERROR = 0.001
"""How far a chosen corner lies from the true one, in diagonals of the image."""


def checked_corners(corners: Corners, size: tuple[int, int]) -> Floats:
    """Validate corners against an image's (width, height), and give them clockwise as (4, 2).

    Raises:
        QueryError: They are not four points of the image around a convex shape.
    """
    try:
        points = np.array(corners, np.float64)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape != (4, 2) or not np.isfinite(points).all():
        raise QueryError("the corners must be four points, each an x and a y in pixels")
    for x, y in points:
        if not (0 <= x <= size[0] and 0 <= y <= size[1]):
            raise QueryError("the corner {:g},{:g} is outside {}×{}".format(x, y, *size))
    sides = (np.roll(points, -1, axis=0) - points) @ np.array([1, 1j])
    if np.abs(sides).min() < _SHORTEST_SIDE:
        raise QueryError("two of the corners are in the same place")
    bends = np.sin(np.angle(np.roll(sides, -1) / sides))
    if np.abs(bends).min() < _SHARPEST_CORNER:
        raise QueryError("three of the corners lie on one line")
    clockwise = np.count_nonzero(bends > 0)
    if clockwise == 2:
        raise QueryError("the sides between the corners cross; give them in order, clockwise")
    if clockwise in (1, 3):
        raise QueryError("one corner lies inside the other three, which no rectangle's can")
    # Taken as they come, anticlockwise corners would mirror the swatch.
    return points if clockwise else points[[0, 3, 2, 1]]


def check_aspect(aspect: float) -> None:
    """Refuse an aspect ratio that is not a number from 1/100 to 100."""
    if not 1 / _MOST_ASPECT <= aspect <= _MOST_ASPECT:
        raise QueryError(
            f"an aspect ratio of {aspect:g} is not between 1:{_MOST_ASPECT} and {_MOST_ASPECT}:1"
        )


def bounding_box(points: Floats) -> Box:
    """The smallest box of whole pixels that holds (n, 2) points."""
    low, high = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    return Box(*map(int, (*low, *(high - low))))


def from_unit_square(points: Floats) -> Floats:
    """The (3, 3) homography from the unit square to (4, 2) corners."""
    square = UNIT_SQUARE[:, :2].astype(np.float32)
    return np.asarray(cv2.getPerspectiveTransform(square, points.astype(np.float32)), np.float64)


def right_angled(lens: Belief, places: Floats) -> Belief:
    """Update a belief about the focal length by the right angles between (4, 2) corners.

    As in Zhang and He (2007), the directions to the sides' two vanishing points are perpendicular.
    That says nothing when two sides look parallel, so each focal length is weighed by its prior.
    """
    steps = np.linspace(-4, 4, 321)
    poses = lens.mean + np.outer(steps * math.sqrt(lens.covariance[ZOOM, ZOOM]), np.eye(8)[ZOOM])

    def cosines(corners: Floats) -> Floats:
        across, down, _ = from_unit_square(corners).T
        return np.asarray(
            np.vecdot(unit_length(rays(poses, across)), unit_length(rays(poses, down)))
        )

    seen = cosines(places)
    moved = [cosines(places + _CLICK_ERROR * step.reshape(4, 2)) for step in np.eye(8)]
    errors = np.linalg.norm(moved - seen, axis=0) + 0.005
    # Student's t, since the shape may be no true rectangle.
    weights = softmax(-np.square(steps) / 2 - 5 * np.log1p(np.square(seen / errors) / 9))
    zoom = weights @ poses[:, ZOOM]
    return lens.given(ZOOM, zoom, math.sqrt(weights @ np.square(poses[:, ZOOM] - zoom)))
