"""Calibrates the camera of a room or a house from its lines: focal length, horizon and verticals.

Most lines of a building run along three perpendicular directions, the Manhattan frame (Coughlan
and Yuille, 1999).
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.shape.camera import Camera
from graindex.analysis.shape.poses import (
    FIXED,
    PITCH,
    ROLL,
    YAW,
    ZOOM,
    Belief,
    axis_points,
    fit_pose,
    rays,
)
from graindex.analysis.shape.segments import detect_segments, vanishing_points
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Box, Picture, resize

SCENE_PIXELS = 800 * 600

_WIDE_LENS = 22 / math.hypot(36, 24), 0.3
"""The usual focal length for a building in diagonals, and the deviation of its logarithm."""

_ZOOM_SPREAD = 0.5
_DECENTRING, _STRAIGHTENING = 0.005, 0.04
"""How far the principal point strays, and how far up or down after verticals were straightened."""

_ROLL_SPREAD, _PITCH_SPREAD = math.radians(3), math.radians(20)
_STARTS = 500
_LEAST_VARIETY, _LEAST_SUPPORT = 0.015, 5.0
_SHARED_ERRORS = 100
"""With this many segments, the errors that they share are as large as those that average out."""


class Scene(NamedTuple):
    """What a photograph of a room or a house says of its camera.

    Attributes:
        belief: The pose of one of the building's walls.
        verticals: (n, 2), the places of its upright edges.
        doubt: How far the logarithm of the focal length may be off if the walls are not square.
    """

    belief: Belief
    verticals: Floats
    doubt: float


def camera_prior(camera: Camera, *, wide: bool = False) -> Belief:
    """What is expected of a camera before its picture is seen: about level, and centred.

    An unknown focal length is expected to be the longer side. If `wide`, as for a room or a house,
    it is that of a 22 mm lens.
    """
    usual, spread = _WIDE_LENS if wide else (max(camera.size) / camera.diagonal, _ZOOM_SPREAD)
    if camera.focal_length:
        usual, spread = camera.focal_length / camera.diagonal, FIXED
    centre = _DECENTRING, _STRAIGHTENING if wide else _DECENTRING
    deviations = [spread, *centre, _ROLL_SPREAD, _PITCH_SPREAD, 1, FIXED, FIXED]
    return Belief(math.log(usual) * np.eye(8)[ZOOM], np.diag(np.square(deviations)))


def calibrate(photograph: Picture, camera: Camera, box: Box) -> Scene | None:
    """Fit a camera and a Manhattan frame to the lines outside a box; None if there is no frame."""
    if not is_varied(photograph):
        return None
    segments = detect_segments(photograph, camera.to_places(camera.frame), pixels=SCENE_PIXELS)
    low, high = camera.outline(box)[::2, :2]
    segments = segments.where(((segments.middles < low) | (segments.middles > high)).any(axis=1))
    steep = segments.where(np.abs(segments.directions[:, 1]) > math.cos(math.radians(30)))
    verticals = [*vanishing_points(steep, 2), np.array([0, 1, 0])]
    prior = camera_prior(camera, wide=True)
    starts = np.vstack([_standing(prior.starts(_STARTS), point) for point in verticals])
    # Dividing the prior's covariance, and multiplying the posterior's, tempers the likelihood.
    tempering = 1 + len(segments.errors) / _SHARED_ERRORS
    firm = Belief(prior.mean, prior.covariance / tempering)
    (pose, covariance), support = fit_pose(segments, firm, starts, np.eye(3))
    if support < _LEAST_SUPPORT:
        return None
    upright = segments.memberships(axis_points(pose))[1] > 0.5
    doubt = 0 if camera.focal_length else _WIDE_LENS[1]
    return Scene(Belief(pose, tempering * covariance), segments.middles[upright], doubt)


def is_varied(picture: Picture) -> bool:
    """Whether a picture's parts are as unlike as those of a room, and not of one texture.

    Over 6×6 cells, the standard deviation of colour is multiplied by that of the logarithm of local
    contrast. Each first loses its linear trend, which light and distance give to any surface.
    """
    small = Picture(resize(picture.pixels, 192, 192), picture.size)
    contrast = np.log(resize(np.abs(small.grey - cv2.blur(small.grey, (7, 7))), 6, 6) + 0.002)
    trend = np.column_stack([np.ones(36), *np.indices((6, 6)).reshape(2, -1)])
    detrend = np.eye(36) - trend @ np.linalg.pinv(trend)
    spreads = [
        (detrend @ cells.reshape(36, -1)).std() for cells in (resize(small.pixels, 6, 6), contrast)
    ]
    return bool(math.prod(spreads) >= _LEAST_VARIETY)


def _standing(poses: Floats, vertical: Floats) -> Floats:
    """Roll and pitch (n, 8) poses to a vertical vanishing point, and spread their yaws evenly."""
    down = rays(poses, vertical)
    x, y, z = (down * np.copysign(1, down[:, 1:2])).T
    poses[:, ROLL], poses[:, PITCH] = np.arctan2(-x, y), np.arctan2(z, np.hypot(x, y))
    poses[:, YAW] = np.linspace(-math.pi / 4, math.pi / 4, len(poses))
    return poses
