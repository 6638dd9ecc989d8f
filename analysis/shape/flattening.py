"""Flattens a surface that was photographed at an angle, by its box or by its corners."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graindex.analysis.overlays import Rgb
from graindex.analysis.shape.camera import Camera, FocalLength, camera_of
from graindex.analysis.shape.corners import (
    Corners,
    bounding_box,
    check_aspect,
    checked_corners,
    from_unit_square,
    right_angled,
)
from graindex.analysis.shape.estimation import NoPlaneError, find_surface
from graindex.analysis.shape.frontal_view import (
    UNIT_SQUARE,
    Rectangle,
    frontal_view,
    largest_rectangle,
)
from graindex.analysis.shape.hypotheses import cropped, may_turn
from graindex.analysis.shape.needles import Needles, local_normals, needle_overlay
from graindex.analysis.shape.planes import Plane
from graindex.analysis.shape.poses import ZOOM, Belief, axis_points, rays, rotations
from graindex.analysis.shape.repeats import squared
from graindex.analysis.shape.scene import SCENE_PIXELS, calibrate, camera_prior
from graindex.core.arrays import Floats
from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.loader import checked_box
from graindex.search.ranking.examples import AnyBox, Example, picture_of, source_of

_TURNS = np.radians(sorted(range(-45, 45, 5), key=abs))
"""Those tried for the largest swatch of a surface that has no direction of its own."""


@dataclass(frozen=True, eq=False)
class Flattened:
    """The result of `flatten`.

    Points are (x, y) in pixels, from the top left corner of the first pixel.

    Attributes:
        picture: the frontal swatch; without a plane, `original` itself. All of it is surface.
        original: the part of the image under `box`, as it was read.
        plane: its slant, tilt and normal; None if the image was left alone.
        focal_length: the one that was used, in pixels.
        remark: one line that says what was found.
        homography: (3, 3), from (x, y, 1) in the whole upright image to `picture.pixels`.
        box: the one given, or the one around the corners, or the whole image.
    """

    picture: Picture
    original: Picture
    plane: Plane | None
    focal_length: float
    remark: str
    homography: Floats
    box: Box

    @property
    def corners(self) -> Floats:
        """The (4, 2) corners of the swatch in the whole image, clockwise from its top left."""
        height, width = self.picture.pixels.shape[:2]
        points = UNIT_SQUARE * [width, height, 1] @ np.linalg.inv(self.homography).T
        # Rounding could put a corner just outside the image, where `flatten` would refuse it.
        return np.asarray((points[:, :2] / points[:, 2:]).round(3) + 0.0)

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
        """The original at working size with `needles` and `corners`, (height, width, 3) uint8."""
        outline = self.corners - self.box[:2] if self.plane else None
        return needle_overlay(self.original.shrunk(), self.needles(), outline)


def flatten(
    image: Example,
    *,
    focal_length: FocalLength | None = None,
    box: AnyBox | None = None,
    corners: Corners | None = None,
    aspect: float | None = None,
    max_pixels: int = 50_000_000,
) -> Flattened:
    """Turn a flat surface that is seen at an angle into a frontal swatch of true proportions.

    Args:
        focal_length: pixels, or a 35 mm equivalent such as "26mm". By default that of the EXIF
            data, or else it is estimated.
        box: (x, y, width, height), the part of the image that the surface fills.
        corners: instead of a box, the four (x, y) corners of a rectangle on the surface, clockwise
            from its top left. That rectangle becomes the swatch.
        aspect: its true width over its height. By default it is estimated from the perspective.
        max_pixels: a larger image or box is shrunk to this area first.

    Raises:
        QueryError: The corners, the aspect ratio or the focal length are impossible.
    """
    if corners is None and aspect is not None:
        raise QueryError("an aspect ratio needs corners")
    if corners is not None and box is not None:
        raise QueryError("flatten takes a box or corners, not both")
    if corners is None:
        return flatten_box(None, image, focal_length, box, max_pixels)
    camera = _camera(image, focal_length)
    points = checked_corners(corners, camera.size)
    if aspect is not None:
        check_aspect(aspect)
    return _by_corners(
        _View.read(None, image, camera, bounding_box(points), max_pixels), points, aspect
    )


def flatten_box(
    catalogue: Catalogue | None,
    image: Example,
    focal_length: FocalLength | None,
    box: AnyBox | None,
    max_pixels: int,
) -> Flattened:
    """`flatten` without corners, reading at the bit depth of a collection if one is given."""
    return _estimated(_View.read(catalogue, image, _camera(image, focal_length), box, max_pixels))


def _camera(image: Example, focal_length: FocalLength | None) -> Camera:
    source, page = source_of(image)
    return camera_of(source, page=page, focal_length=focal_length)


@dataclass(frozen=True)
class _View:
    """A box of a photograph: its pixels in full and `small`, and a small `photograph`."""

    camera: Camera
    box: Box
    picture: Picture
    small: Picture
    photograph: Picture

    @classmethod
    def read(
        cls,
        catalogue: Catalogue | None,
        image: Example,
        camera: Camera,
        box: AnyBox | None,
        max_pixels: int,
    ) -> "_View":
        """Decode an image, at the bit depth of a collection if one is given."""
        picture = picture_of(catalogue, image, box=box, max_pixels=max_pixels)
        box, small = checked_box(box, camera.size), picture.shrunk(SCENE_PIXELS)
        whole = box == camera.frame
        photograph = small if whole else picture_of(catalogue, image, max_pixels=SCENE_PIXELS)
        return cls(camera, box, picture, small, photograph)

    def sides(self, rectangle: Floats, poses: Floats) -> tuple[Floats, Floats]:
        """The top and left sides of a `Rectangle.to_picture`, in each pose's camera frame."""
        across, down, _ = (self.camera.to_places(self.box) @ rectangle).T
        return rays(poses, across), rays(poses, down)

    def squared(self, rectangle: Rectangle, lens: Belief) -> Rectangle:
        """`squared`, by as much as the doubt about the camera allows."""
        lens = cropped(lens) if self.camera.may_be_cropped_to(self.box) else lens
        widths, heights = np.linalg.norm(self.sides(rectangle.to_picture, lens.starts(50)), axis=-1)
        return squared(self.small, rectangle, float(np.log(widths / heights).std()))

    def result(
        self, swatch: tuple[Picture, Floats], plane: Plane | None, lens: Belief, remark: str
    ) -> Flattened:
        """Wrap a swatch and the homography to it from the box."""
        picture, from_box = swatch
        homography = from_box @ np.array([[1, 0, -self.box.x], [0, 1, -self.box.y], [0, 0, 1]])
        estimate = math.exp(lens.mean[ZOOM]) * self.camera.diagonal
        focal_length = self.camera.focal_length or round(estimate, 1)
        return Flattened(picture, self.picture, plane, focal_length, remark, homography, self.box)


def _estimated(view: _View) -> Flattened:
    """Find the plane in a box and rectify it, or say why the box is left as it is."""
    camera, box = view.camera, view.box
    try:
        surface, evidence = find_surface(view.small, view.photograph, camera, box)
    except NoPlaneError as error:
        scaling = np.diag([*np.divide(view.picture.pixels.shape[1::-1], box[2:]), 1])
        advice = "try a box on one surface alone, or flatten it by four corners"
        remark = f"{error}; the image is left as it is ({advice})"
        return view.result((view.picture, scaling), None, camera_prior(camera), remark)
    pose = surface.belief.mean
    to_places = np.column_stack([*axis_points(pose)[:2], camera.outline(box).mean(axis=0)])
    from_plane = np.linalg.solve(camera.to_places(box), to_places)
    turns = _TURNS if may_turn(surface.belief) else _TURNS[:1]
    rectangle = largest_rectangle(from_plane, view.picture.size, turns)
    if surface.lined:
        rectangle = view.squared(rectangle, surface.belief)
    plane = Plane.facing_away(rotations(pose)[:, 2], evidence)
    kind = "" if surface.name == "plane" else f", as a {surface.name}"
    tilt = round(plane.tilt) % 360
    remark = f"flattened from a slant of {plane.slant:.0f}° and a tilt of {tilt}°{kind}"
    return view.result(frontal_view(view.picture, rectangle), plane, surface.belief, remark)


def _by_corners(view: _View, points: Floats, aspect: float | None) -> Flattened:
    """Rectify the rectangle with (4, 2) corners, estimating its aspect ratio if none is given."""
    camera, box = view.camera, view.box
    scene = calibrate(view.photograph, camera, box)
    lens = scene.belief.shifted(ZOOM, 0, scene.doubt / 3) if scene else camera_prior(camera)
    to_places = camera.to_places(camera.frame)
    lens = right_angled(lens, points @ to_places[:2, :2] + to_places[:2, 2])
    to_picture = from_unit_square(points - box[:2])
    across, down = view.sides(to_picture, lens.mean)
    if aspect is None:
        estimate = float(np.linalg.norm(across) / np.linalg.norm(down))
        rectangle = view.squared(Rectangle(to_picture, estimate), lens)
    else:
        rectangle = Rectangle(to_picture, aspect)
    remark = f"flattened by its corners, with an aspect ratio of {rectangle.aspect:.2f}"
    plane = Plane.facing_away(np.cross(across, down))
    return view.result(frontal_view(view.picture, rectangle), plane, lens, remark)
