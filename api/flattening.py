"""Turns a surface that was photographed at an angle into a frontal swatch."""

from dataclasses import dataclass

from graindex.indexer.errors import QueryError
from graindex.indexer.loader import ImageSource, load
from graindex.indexer.picture import WORKING_PIXELS, Picture
from graindex.segmentation.needles import Needles, local_normals, needle_overlay
from graindex.segmentation.overlays import Rgb
from graindex.segmentation.shape import Camera, Plane, fit_plane, frontal_view

LEAST_EVIDENCE = 0.35
LEAST_SLANT = 8.0
LARGEST_SWATCH = 50_000_000
"""Pixels. A larger photograph is flattened at this size."""


@dataclass(frozen=True, eq=False)
class Flattened:
    """
    Attributes:
        picture: the frontal swatch, of the size of `original`; without a plane, `original` itself.
        plane: its slant, tilt and normal; None if the image was left alone.
        remark: one line that says what was found.
    """

    picture: Picture
    original: Picture
    plane: Plane | None
    remark: str

    def needles(self) -> Needles:
        """The plane's normal, or without a plane the local normals of a curved surface."""
        return local_normals(self.original, self.plane)

    def overlay(self) -> Rgb:
        """The original with its `needles`, (height, width, 3) uint8."""
        return needle_overlay(self.original, self.needles())


def flatten(
    image: ImageSource,
    focal_length: float | None = None,
    *,
    box: tuple[int, int, int, int] | None = None,
    page: int = 0,
    max_pixels: int = LARGEST_SWATCH,
    name: str | None = None,
) -> Flattened:
    """Estimate a textured plane's slant and tilt, and undo them.

    Args:
        focal_length: in pixels; by default the image's longer side, which is a 36 mm lens.
        box: (x, y, width, height), the part of the image that the plane fills.
        max_pixels: a larger image is shrunk to this area first.
        name: what messages call the image.
    """
    picture = load(image, page=page, box=box, max_pixels=max_pixels, name=name)
    width, height = load(image, page=page, max_pixels=WORKING_PIXELS).size if box else picture.size
    side, (left, top) = max(width, height), box[:2] if box else (0, 0)
    if focal_length is not None and not side / 10 <= focal_length <= side * 100:
        raise QueryError(
            f"a focal length of {focal_length:g} pixels does not fit an image {side} long; "
            "multiply the 35 mm equivalent by the longer side and divide by 36"
        )
    camera = Camera(focal_length or side, width / 2 - left, height / 2 - top)
    plane = fit_plane(picture, camera)
    if plane is None:
        remark = "too little texture to tell a slant from"
    elif plane.slant < LEAST_SLANT:
        remark = "the texture shows no slant"
    elif plane.evidence < LEAST_EVIDENCE:
        remark = "too little evidence of one slanted plane"
    else:
        remark = f"flattened from a slant of {plane.slant:.0f}° and a tilt of {plane.tilt:.0f}°"
        return Flattened(frontal_view(picture, camera, plane), picture, plane, remark)
    return Flattened(picture, picture, None, f"{remark}; the image is left as it is")
