"""Turns a surface that was photographed at an angle into a frontal swatch."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.analysis.segmentation.overlays import Rgb
from graindex.analysis.shape.camera import Camera
from graindex.analysis.shape.needles import Needles, local_normals, needle_overlay
from graindex.analysis.shape.planes import Plane, fit_plane, stretch
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture

_LEAST_EVIDENCE = 0.4
_LEAST_SLANT, _MOST_SLANT = 8.0, 75.0
_FURTHEST = 1.6
"""In depths of the picture's middle. What lies beyond is too blurred to go into a swatch."""


@dataclass(frozen=True, eq=False)
class Flattened:
    """
    Attributes:
        picture: the frontal swatch, of the size of `original`; without a plane, `original` itself.
        plane: its slant, tilt and normal; None if the image was left alone.
        focal_length: the one that was used, in pixels.
        remark: one line that says what was found.
    """

    picture: Picture
    original: Picture
    plane: Plane | None
    focal_length: float
    remark: str

    def samples(self) -> NDArray[np.uint8 | np.uint16]:
        """`picture` to save: in 16 bits if the original has more than 8, and any mask as alpha."""
        pixels, mask = self.picture.pixels, self.picture.mask
        if mask is not None:
            pixels = np.dstack([pixels, mask])
        kind = np.uint8 if self.picture.bit_depth <= 8 else np.uint16
        return np.asarray(pixels * np.iinfo(kind).max + 0.5, kind)

    def needles(self) -> Needles:
        """The plane's normal, or without a plane the local normals of a curved surface."""
        return local_normals(self.original, self.plane)

    def overlay(self) -> Rgb:
        """The original at working size with its `needles`, as (height, width, 3) uint8."""
        return needle_overlay(self.original.shrunk(), self.needles())


def flatten_picture(picture: Picture, camera: Camera) -> Flattened:
    """With too little evidence of a slant, the picture is left alone."""
    plane, focal_length = fit_plane(picture, camera), camera.focal_length
    if plane is None:
        remark = "too little texture to tell a slant from"
    elif plane.slant < _LEAST_SLANT:
        remark = "the texture shows no slant"
    elif plane.evidence < _LEAST_EVIDENCE or plane.slant > _MOST_SLANT:
        remark = "too little evidence of one slanted plane"
    else:
        remark = f"flattened from a slant of {plane.slant:.0f}° and a tilt of {plane.tilt:.0f}°"
        return Flattened(frontal_view(picture, camera, plane), picture, plane, focal_length, remark)
    return Flattened(picture, picture, None, focal_length, f"{remark}; the image is left as it is")


def frontal_view(picture: Picture, camera: Camera, plane: Plane) -> Picture:
    """The largest part of the plane that fills a picture like this one, as seen square on."""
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

    def warped(layer: Floats) -> Floats:
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        seen = cv2.warpPerspective(layer, homography, (width, height), None, flags, border)
        return np.asarray(seen, np.float32)

    mask = None if picture.mask is None else warped(picture.mask.astype(np.float32)) > 0.5
    return Picture(warped(picture.pixels), picture.size, mask, picture.bit_depth)
