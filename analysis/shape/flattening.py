"""Flattens a surface that was photographed at an angle, to save the swatch or to search with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.analysis.overlays import Rgb
from graindex.analysis.shape.camera import Camera, FocalLength, camera_of
from graindex.analysis.shape.frontal_view import frontal_view, warp
from graindex.analysis.shape.needles import Needles, local_normals, needle_overlay
from graindex.analysis.shape.planes import Plane, fit_plane
from graindex.core.arrays import Floats
from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.decoding.picture import WORKING_PIXELS, Picture
from graindex.indexer.descriptors.base.described import describe
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import (
    AnyBox,
    Example,
    Examples,
    as_list,
    picture_of,
    source_of,
)

Corners: TypeAlias = Sequence[Sequence[float]] | Floats

_LEAST_EVIDENCE = 0.4
_LEAST_SLANT, _MOST_SLANT = 8.0, 75.0


@dataclass(frozen=True, eq=False)
class Flattened:
    """The result of `flatten`.

    Attributes:
        picture: the frontal swatch, of the size of `original`; without a plane, `original` itself.
        original: the image, or its box, as it was read.
        plane: its slant, tilt and normal; None if the image was left alone.
        focal_length: the one that was used, in pixels.
        remark: one line that says what was found.
        homography: (3, 3), from (x, y, 1) in the whole upright image to the pixels of `picture`.
    """

    picture: Picture
    original: Picture
    plane: Plane | None
    focal_length: float
    remark: str
    homography: Floats

    def samples(self) -> NDArray[np.uint8 | np.uint16]:
        """`picture` as integers to save: 16 bits if the original has over 8, any mask as alpha."""
        pixels, mask = self.picture.pixels, self.picture.mask
        if mask is not None:
            pixels = np.dstack([pixels, mask])
        kind = np.uint8 if self.picture.bit_depth <= 8 else np.uint16
        return np.asarray(pixels * np.iinfo(kind).max + 0.5, kind)

    def needles(self) -> Needles:
        """Surface normals on a grid: the plane's, or without one those of a curved surface."""
        return local_normals(self.original, self.plane)

    def overlay(self) -> Rgb:
        """The original at working size with its `needles`, as (height, width, 3) uint8."""
        return needle_overlay(self.original.shrunk(), self.needles())


def flatten(
    image: Example,
    *,
    focal_length: FocalLength | None = None,
    box: AnyBox | None = None,
    corners: Corners | None = None,
    aspect: float | None = None,
    max_pixels: int = 50_000_000,
) -> Flattened:
    """Estimate a textured plane's slant and tilt, and undo them.

    Args:
        focal_length: pixels, or a 35 mm equivalent such as "26mm". By default that of the EXIF
            data, or else the longer side.
        box: (x, y, width, height), the part of the image that the plane fills.
        corners: instead of a box, four (x, y) corners of a rectangle on the plane, clockwise from
            its top left.
        aspect: that rectangle's true width over its height. By default it is estimated.
        max_pixels: a larger image is shrunk to this area first.
    """
    if corners is not None:
        if box is not None:
            raise QueryError("flatten takes a box or corners, not both")
        picture, (source, page) = picture_of(None, image, max_pixels=max_pixels), source_of(image)
        camera = camera_of(source, page=page, corner=(0, 0), focal_length=focal_length)
        points = np.array(corners, np.float32)
        square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
        sides = cv2.getPerspectiveTransform(square, camera.places(points).astype(np.float32)).T
        aspect = aspect or float(np.linalg.norm(sides[0]) / np.linalg.norm(sides[1]))
        height = math.sqrt(cv2.contourArea(points) / aspect) / picture.reduction
        size = round(height * aspect), round(height)
        homography = cv2.getPerspectiveTransform(
            points, square * np.array(size, np.float32)
        ).astype(float)
        swatch = warp(picture, homography @ np.diag([picture.reduction] * 2 + [1]), *size)
        normal = np.cross(sides[0], sides[1])
        plane = Plane.of(-normal[:2] / normal[2])
        remark = "flattened by its corners"
        return Flattened(swatch, picture, plane, camera.focal_length, remark, homography)
    if aspect is not None:
        raise QueryError("an aspect ratio needs corners")
    return _flattened(None, image, focal_length, box, max_pixels)


def with_frontal_view(
    catalogue: Catalogue,
    examples: Examples,
    box: AnyBox | None,
    mask: ImageSource | None,
    focal_length: FocalLength | None,
) -> list[Example]:
    """A search's examples, followed by the first one's frontal swatch if it is slanted.

    The photograph stays among them because the swatch is enlarged, and so blurred. Alone, the
    swatch finds the right kind of material but may rank a similar one before the source.
    """
    if mask is not None:
        raise QueryError("flatten takes a box, not a mask")
    examples = as_list(examples)
    for first in examples[:1]:
        # Flattening enlarges, so the photograph is read in more detail than is described.
        flat = _flattened(catalogue, first, focal_length, box, 4 * WORKING_PIXELS)
        if flat.plane:
            examples.append(describe(flat.picture.shrunk(), held_descriptors(catalogue)))
    return examples


def _flattened(
    catalogue: Catalogue | None,
    image: Example,
    focal_length: FocalLength | None,
    box: AnyBox | None,
    max_pixels: int,
) -> Flattened:
    """`flatten`, reading the image at the bit depth of a collection if one is given."""
    picture = picture_of(catalogue, image, box=box, max_pixels=max_pixels)
    (source, page), corner = source_of(image), (box[0], box[1]) if box else (0, 0)
    camera = camera_of(source, page=page, corner=corner, focal_length=focal_length)
    flat, scale = _flatten_picture(picture, camera), 1 / picture.reduction
    to_picture = np.array(
        [[scale, 0, -scale * corner[0]], [0, scale, -scale * corner[1]], [0, 0, 1]]
    )
    return replace(flat, homography=flat.homography @ to_picture)


def _flatten_picture(picture: Picture, camera: Camera) -> Flattened:
    """Fit a plane and rectify the picture, unless the slant is slight, extreme or uncertain."""
    plane, focal_length = fit_plane(picture, camera), camera.focal_length
    if plane is None:
        remark = "too little texture to tell a slant from"
    elif plane.slant < _LEAST_SLANT:
        remark = "the texture shows no slant"
    elif plane.evidence < _LEAST_EVIDENCE or plane.slant > _MOST_SLANT:
        remark = "too little evidence of one slanted plane"
    else:
        remark = f"flattened from a slant of {plane.slant:.0f}° and a tilt of {plane.tilt:.0f}°"
        swatch, homography = frontal_view(picture, camera, plane)
        return Flattened(swatch, picture, plane, focal_length, remark, homography)
    return Flattened(
        picture, picture, None, focal_length, f"{remark}; the image is left as it is", np.eye(3)
    )
