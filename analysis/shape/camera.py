"""What is known of an image's camera beforehand: its size, and a focal length given or in EXIF."""

import math
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from graindex.core.arrays import Floats
from graindex.core.errors import QueryError
from graindex.indexer.decoding.picture import Box
from graindex.indexer.decoding.sources import ImageSource, opened

FocalLength: TypeAlias = float | str
"""Pixels of the whole image, or a 35 mm equivalent such as "26mm"."""

_FILM_DIAGONAL = math.hypot(36, 24)
_SHORTEST, _LONGEST = 0.1, 100  # Focal lengths, in longer sides of the image.


class Camera(NamedTuple):
    """The (width, height) of an upright image, and its focal length in pixels if that is known."""

    size: tuple[int, int]
    focal_length: float | None = None

    @property
    def diagonal(self) -> float:
        return math.hypot(*self.size)

    @property
    def frame(self) -> Box:
        """The box that is the whole image."""
        return Box(0, 0, *self.size)

    def may_be_cropped_to(self, box: Box) -> bool:
        """Whether a box is all that is left of a photograph, for all that is known."""
        return box == self.frame and self.focal_length is None

    def to_places(self, box: Box) -> Floats:
        """The (3, 3) map from pixels of a box in the image to places.

        A place is measured from the image's centre in diagonals, x to the right and y down.
        """
        x, y = np.subtract(box[:2], np.divide(self.size, 2))
        return np.asarray(np.divide([[1, 0, x], [0, 1, y], [0, 0, self.diagonal]], self.diagonal))

    def outline(self, box: Box) -> Floats:
        """A box's corners, clockwise from the top left, as (4, 3) homogeneous places."""
        corners = [(0, 0, 1), (box.width, 0, 1), (box.width, box.height, 1), (0, box.height, 1)]
        return np.asarray(corners @ self.to_places(box).T)


def camera_of(image: ImageSource, *, page: int, focal_length: FocalLength | None) -> Camera:
    """An image's camera, with the focal length given, or else a plausible one from EXIF.

    Raises:
        QueryError: The given focal length is no number, or is implausible for the image's size.
    """
    with opened(image, page=page) as raster:
        size, recorded = raster.size, _in_pixels(raster.focal_length(), raster.size)
    pixels = recorded if focal_length is None else _parsed(focal_length, size)
    if _SHORTEST <= pixels / max(size) <= _LONGEST:
        return Camera(size, pixels)
    if focal_length is None:
        return Camera(size)
    raise QueryError(
        f"a focal length of {focal_length} does not fit an image {max(size)} long; "
        "give pixels, or a 35 mm equivalent such as 26mm"
    )


def _in_pixels(millimetres: float, size: tuple[int, int]) -> float:
    """Convert a 35 mm equivalent focal length to pixels, by the diagonal of a (width, height)."""
    return millimetres * math.hypot(*size) / _FILM_DIAGONAL


def _parsed(focal_length: FocalLength, size: tuple[int, int]) -> float:
    """A user's focal length in pixels; NaN if it is no number."""
    number, millimetres, rest = str(focal_length).lower().partition("mm")
    with suppress(ValueError):
        length = float(number + rest)
        return _in_pixels(length, size) if millimetres else length
    return math.nan
