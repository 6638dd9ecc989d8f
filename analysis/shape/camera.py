"""The pinhole camera of an image: its focal length, given or from EXIF, and its principal point."""

import math
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from graindex.core.arrays import Floats
from graindex.core.errors import QueryError
from graindex.indexer.decoding.sources import ImageSource, opened

FocalLength: TypeAlias = float | str
"""Pixels of the whole image, or a 35 mm equivalent such as "26mm"."""

_FILM_DIAGONAL = math.hypot(36, 24)
_SHORTEST, _LONGEST = 0.1, 100  # Focal lengths, in longer sides of the image.


class Camera(NamedTuple):
    """The focal length and the principal point, in pixels of the original of a picture."""

    focal_length: float
    x: float
    y: float

    def places(self, pixels: Floats) -> Floats:
        """Convert (..., 2) pixel coordinates to normalised image coordinates, here called places.

        A place is measured from the principal point in focal lengths, x to the right and y down.
        """
        places: Floats = (pixels - np.array([self.x, self.y])) / self.focal_length
        return places


def _in_pixels(millimetres: float, size: tuple[int, int]) -> float:
    """Convert a 35 mm equivalent focal length to pixels, by the diagonal of a (width, height)."""
    return millimetres * math.hypot(*size) / _FILM_DIAGONAL


def camera_of(
    image: ImageSource, *, page: int, corner: tuple[int, int], focal_length: FocalLength | None
) -> Camera:
    """The camera for the crop of an upright image that starts at an (x, y) corner.

    The focal length is the one given, or else that of the EXIF data, or else the longer side.

    Raises:
        QueryError: The given focal length is no number, or is implausible for the image's size.
    """
    with opened(image, page=page) as raster:
        (width, height), recorded = raster.size, _in_pixels(raster.focal_length(), raster.size)
    side = max(width, height)
    if focal_length is None:
        pixels = recorded if _SHORTEST <= recorded / side <= _LONGEST else side
    else:
        pixels = _parsed(focal_length, (width, height))
    if not _SHORTEST <= pixels / side <= _LONGEST:
        raise QueryError(
            f"a focal length of {focal_length} does not fit an image {side} long; "
            "give pixels, or a 35 mm equivalent such as 26mm"
        )
    return Camera(pixels, width / 2 - corner[0], height / 2 - corner[1])


def _parsed(focal_length: FocalLength, size: tuple[int, int]) -> float:
    """A user's focal length in pixels; NaN if it is no number."""
    number, millimetres, rest = str(focal_length).lower().partition("mm")
    with suppress(ValueError):
        length = float(number + rest)
        return _in_pixels(length, size) if millimetres else length
    return math.nan
