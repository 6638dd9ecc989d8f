"""Rectifies a picture of a known plane by a homography."""

import cv2
import numpy as np

from graindex.analysis.shape.camera import Camera
from graindex.analysis.shape.planes import Plane, stretch
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture

_FURTHEST = 1.6
"""The greatest depth in a swatch, relative to the picture's centre. Beyond, it is blurred."""


def frontal_view(picture: Picture, camera: Camera, plane: Plane) -> tuple[Picture, Floats]:
    """Warp a picture of a plane to a fronto-parallel view of the same size.

    The view is the largest rectangle of the plane, of the picture's proportions, that the picture
    covers within the depth `_FURTHEST`. A linear program finds its centre and width.
    """
    from scipy.optimize import linprog

    height, width = picture.pixels.shape[:2]
    gradient, half = plane.gradient, np.array([width, height]) / (2 * width)
    (left, top), (right, bottom) = camera.places(np.array([(0, 0), picture.size]))
    # Homogeneous, from the plane to places. The last coordinate is then the depth.
    to_places = np.linalg.inv(np.block([[stretch(gradient), np.zeros((2, 1))], [-gradient, 1]]))
    middle = max(1 - gradient @ [left + right, top + bottom] / 2, 0.05)
    # Lines with what is to be kept on their positive side: the four edges, and the far limit.
    edges = [[1, 0, -left], [-1, 0, right], [0, 1, -top], [0, -1, bottom]]
    lines = np.array([*edges, [*-gradient, 1 - middle / _FURTHEST]]) @ to_places
    reach = np.column_stack([-lines[:, :2], np.abs(lines[:, :2]) @ half])
    x, y, across = linprog([0, 0, -1], reach, lines[:, 2], bounds=(None, None)).x

    def from_pixels(x: float, y: float, step: float) -> Floats:
        return np.array([[step, 0, x + step / 2], [0, step, y + step / 2], [0, 0, 1]])

    homography = (
        np.linalg.inv(from_pixels(left, top, (right - left) / width))
        @ to_places
        @ from_pixels(x - across * half[0], y - across * half[1], across / width)
    )

    seen = from_pixels(0, 0, 1) @ homography @ from_pixels(-1, -1, 1)
    return warp(picture, np.linalg.inv(seen), width, height), np.linalg.inv(seen)


def warp(picture: Picture, to_swatch: Floats, width: int, height: int) -> Picture:
    """Resample a picture by a homography from its pixels to those of a swatch."""
    centres = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    homography = np.linalg.inv(to_swatch @ centres) @ centres

    def warped(layer: Floats) -> Floats:
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        seen = cv2.warpPerspective(layer, homography, (width, height), None, flags, border)
        return np.asarray(seen, np.float32)

    mask = None if picture.mask is None else warped(picture.mask.astype(np.float32)) > 0.5
    return Picture(warped(picture.pixels), (width, height), mask, picture.bit_depth)
