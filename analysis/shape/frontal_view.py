"""Chooses the rectangle of a known plane that becomes the swatch, and resamples it."""

import math
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture

UNIT_SQUARE = np.array([(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)], np.float64)

_DEEPEST = 2.0
"""The greatest depth in a swatch, relative to the nearest. Detail falls with depth squared."""

_ASPECTS = np.geomspace(1 / 16, 16, 97)
_SQUARENESS = 0.25
"""How much a square is preferred: the area is multiplied by (short / long side) to this power."""

_AMPLE_PIXELS = 256 * 256
_WIDEST_STEP, _WIDEST_STEP_IF_SOFT = 1.2, 1.75
"""How many of a picture's pixels may lie between two samples before interpolation aliases."""

_SOFT_PIXELS = 2048 * 1024
"""A photograph with so many pixels on a swatch holds little detail at the scale of one pixel."""


class Rectangle(NamedTuple):
    """A rectangle of a plane.

    Attributes:
        to_picture: (3, 3), from the unit square to the rectangle in a picture's original pixels.
        aspect: Its true width over its true height.
    """

    to_picture: Floats
    aspect: float


def largest_rectangle(from_plane: Floats, size: tuple[int, int], turns: Floats) -> Rectangle:
    """The largest rectangle of a plane that a picture covers, short of its far, blurred part.

    For each turn and aspect ratio, the centre and size are a linear program, which is solved by
    trying every vertex.

    Args:
        from_plane: (3, 3), from the plane to the picture's pixels. Depth is the last coordinate.
        size: The picture's (width, height).
        turns: The angles, in radians, that the rectangle may make with the plane's axes.
    """
    horizon = np.linalg.inv(from_plane)[2]
    sides = (UNIT_SQUARE + np.roll(UNIT_SQUARE, 1, axis=0)) / 2 * [*size, 1]
    far = horizon - [0, 0, (sides @ horizon).max() / _DEEPEST]
    # Lines with what is to be kept on their positive side: the four edges, and the far limit.
    edges = np.array([[1, 0, 0], [-1, 0, size[0]], [0, 1, 0], [0, -1, size[1]], far])
    views = from_plane @ np.array([_rotation(turn) for turn in turns])
    lines = edges @ views
    lines /= np.linalg.norm(lines, axis=-1, keepdims=True)
    halves = np.sqrt([_ASPECTS, 1 / _ASPECTS]).T / 2
    # (turns, aspects, lines, 3): each row times (x, y, side) is at most that line's limit.
    reach = np.concatenate(
        np.broadcast_arrays(-lines[:, None, :, :2], np.zeros((len(halves), 1, 1))), -1
    )[..., :3]
    reach[..., 2] = halves @ np.abs(lines[..., :2]).mT
    limits, triples = lines[:, None, :, 2:], np.array(list(combinations(range(5), 3)))
    systems = reach[:, :, triples]
    systems[np.abs(np.linalg.det(systems)) < 1e-14] = np.eye(3)  # Parallel edges have no vertex.
    vertices = np.linalg.solve(systems, limits[:, :, triples])[..., 0]
    feasible = (reach @ vertices.mT <= limits + 1e-7).all(axis=2)
    merits = (
        feasible
        * vertices[..., 2]
        * np.minimum(_ASPECTS, 1 / _ASPECTS)[:, None] ** (_SQUARENESS / 2)
    )
    turn, aspect, vertex = np.unravel_index(merits.argmax(), merits.shape)
    x, y, side = vertices[turn, aspect, vertex]
    across, down = 2 * side * halves[aspect]
    placing = np.array([[across, 0, x - across / 2], [0, down, y - down / 2], [0, 0, 1]])
    return Rectangle(views[turn] @ placing, float(across / down))


def frontal_view(picture: Picture, rectangle: Rectangle) -> tuple[Picture, Floats]:
    """Resample a rectangle of a picture to a swatch of its true proportions.

    The swatch has as many pixels as the rectangle covers. A small one has more, up to 256², if
    they are needed to keep the detail across the line of sight.

    Returns:
        The swatch, and the homography to it from the picture's original pixels.
    """
    scales = np.divide(picture.pixels.shape[1::-1], picture.size)
    to_pixels = np.diag([*scales, 1]) @ rectangle.to_picture
    shape = np.array([math.sqrt(rectangle.aspect), 1 / math.sqrt(rectangle.aspect)])
    sharpest = np.linalg.norm(_jacobians(to_pixels, UNIT_SQUARE.mean(axis=0)) / shape, 2)
    corners = UNIT_SQUARE @ to_pixels.T
    covered = cv2.contourArea((corners[:, :2] / corners[:, 2:]).astype(np.float32))
    side = min(float(sharpest), math.sqrt(max(_AMPLE_PIXELS, covered)))
    width, height = (max(1, round(length)) for length in side * shape)

    # Where the swatch shrinks the picture, it is sampled more finely and then averaged.
    spans = np.linalg.norm(_jacobians(to_pixels, UNIT_SQUARE), axis=1).max(axis=0) / (width, height)
    widest = _WIDEST_STEP_IF_SOFT if covered > _SOFT_PIXELS else _WIDEST_STEP
    halvings = np.ceil(np.log2(spans / widest)).clip(0, 2).astype(int)
    fine = 2**halvings * (width, height)
    # OpenCV puts whole coordinates at the centres of pixels.
    centres = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    sampling = np.linalg.inv(centres) @ to_pixels @ np.diag([*1 / fine, 1]) @ centres

    def warped(layer: Floats) -> Floats:
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        seen = cv2.warpPerspective(layer, sampling, fine.tolist(), None, flags, border)
        for step in reversed(range(halvings.max())):
            # At a factor of two, linear interpolation is the mean of a pair, and the fastest.
            seen = cv2.resize(seen, (2 ** np.minimum(step, halvings) * (width, height)).tolist())
        return np.asarray(seen, np.float32)

    mask = None if picture.mask is None else warped(picture.mask.astype(np.float32)) > 0.5
    swatch = Picture(warped(picture.pixels), (width, height), mask, picture.bit_depth)
    return swatch, np.diag([width, height, 1]) @ np.linalg.inv(rectangle.to_picture)


def _rotation(angle: float) -> Floats:
    cosine, sine = math.cos(angle), math.sin(angle)
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


def _jacobians(homography: Floats, points: Floats) -> Floats:
    """The (..., 2, 2) derivatives of a homography at (..., 3) homogeneous points."""
    mapped = (points @ homography.T)[..., None]
    depths = mapped[..., 2:, :]
    return np.asarray(
        (homography[:2, :2] - mapped[..., :2, :] / depths * homography[2, :2]) / depths
    )
