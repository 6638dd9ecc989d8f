"""A camera and a plane as one vector of parameters, a *pose*, and its fit to line segments.

Points of the image, here called *places*, are measured from its centre in lengths of its diagonal,
x to the right and y down. A pose holds the logarithm of the focal length, the principal point and
five angles in radians. They turn the camera's axes (right, down, forward) into the plane's: by roll
about z, pitch about x and yaw about y into those of an upright wall, and then by incline about x
and turn about z. The plane's x and y run along its joints, and its z points into it.
"""

from typing import NamedTuple

import numpy as np

from graindex.analysis.shape.segments import Segments
from graindex.core.arrays import Floats

ZOOM, CENTRE_X, CENTRE_Y, ROLL, PITCH, YAW, INCLINE, TURN = range(8)
FIXED = 1e-4
"""The standard deviation of a parameter that is not to change."""

_WIDENINGS = (2.0, 1.5, 1.0, 0.7, 0.4, 0.0, 0.0, 0.0, 0.0)
"""The further error of the segments in each step of a fit, in degrees."""

_KEPT_STARTS, _SCREENING_SEGMENTS = 5, 100


class Belief(NamedTuple):
    """A Gaussian distribution of poses: an (8,) mean and an (8, 8) covariance."""

    mean: Floats
    covariance: Floats

    def given(self, parameter: int, mean: float, deviation: float = FIXED) -> "Belief":
        """This belief with one parameter replaced by an independent one."""
        means, covariance = self.mean.copy(), self.covariance.copy()
        covariance[parameter] = covariance[:, parameter] = 0
        means[parameter], covariance[parameter, parameter] = mean, deviation**2
        return Belief(means, covariance)

    def shifted(self, parameter: int, by: float, deviation: float) -> "Belief":
        """This belief with an uncertain amount added to one parameter."""
        unit = np.eye(len(self.mean))[parameter]
        return Belief(self.mean + by * unit, self.covariance + np.diag(unit * deviation**2))

    def starts(self, count: int) -> Floats:
        """(count, 8) poses to start fits from: the mean, then seeded draws that reach the tails."""
        draws = 1.4 * np.random.default_rng(0).standard_normal((count, len(self.mean)))
        draws[0] = 0
        return self.mean + draws @ np.linalg.cholesky(self.covariance).T

    def surprise(self, poses: Floats) -> Floats:
        """Half the squared Mahalanobis distance of (..., 8) poses."""
        offsets = poses - self.mean
        return np.asarray(np.vecdot(offsets @ np.linalg.inv(self.covariance), offsets) / 2)


def rotations(poses: Floats) -> Floats:
    """(..., 3, 3) matrices whose columns are the plane's axes, in the camera's frame."""
    cosines, sines = np.cos(poses[..., ROLL:, None]), np.sin(poses[..., ROLL:, None])
    axes = [np.broadcast_to(axis, (*poses.shape[:-1], 3)) for axis in np.eye(3)]
    for angle, about in enumerate((2, 0, 1, 0, 2)):
        cosine, sine = cosines[..., angle, :], sines[..., angle, :]
        first, second = (about + 1) % 3, (about + 2) % 3
        axes[first], axes[second] = (
            cosine * axes[first] + sine * axes[second],
            cosine * axes[second] - sine * axes[first],
        )
    return np.stack(axes, axis=-1)


def axis_points(poses: Floats) -> Floats:
    """The homogeneous vanishing points of the plane's x, y and z, as rows of (..., 3, 3)."""
    points = rotations(poses).mT
    centres = poses[..., None, CENTRE_X : CENTRE_Y + 1]
    points[..., :2] = (
        np.exp(poses[..., ZOOM, None, None]) * points[..., :2] + centres * points[..., 2:]
    )
    return points


def rays(poses: Floats, points: Floats) -> Floats:
    """The directions in the camera's frame of homogeneous points, as (..., 3), of any length."""
    sideways = points[..., :2] - poses[..., CENTRE_X : CENTRE_Y + 1] * points[..., 2:]
    return np.concatenate([sideways, np.exp(poses[..., ZOOM, None]) * points[..., 2:]], axis=-1)


def fit_pose(
    segments: Segments, prior: Belief, starts: Floats, families: Floats
) -> tuple[Belief, float]:
    """Find the most probable pose for segments that run in (k, 3) directions of the plane's frame.

    Of (n, 8) `starts`, the best in each of a few bands of focal length is refined, by Gauss-Newton
    steps on reweighted least squares.

    Returns:
        The posterior, and the log marginal likelihood against clutter alone, both by Laplace's
        approximation.
    """

    def scores(poses: Floats, seen: Segments) -> Floats:
        return seen.support(families @ axis_points(poses)) - prior.surprise(poses)

    longest = segments.where(slice(_SCREENING_SEGMENTS)).widened(_WIDENINGS[0])
    rough, bands = scores(starts, longest), np.array_split(starts[:, ZOOM].argsort(), _KEPT_STARTS)
    poses = starts[[band[rough[band].argmax()] for band in bands]]
    precision, nudges = np.linalg.inv(prior.covariance), 1e-6 * np.eye(9, 8, -1)
    for degrees in _WIDENINGS:
        points = families @ axis_points(poses[:, None] + nudges)
        slopes = np.moveaxis(points[:, 1:] - points[:, :1], 1, 2) / 1e-6
        curvature, gradient = segments.widened(degrees).normal_equations(points[:, 0])
        hessians = precision + (slopes @ curvature @ slopes.mT).sum(axis=1)
        pull = np.matvec(slopes, gradient).sum(axis=1) + (poses - prior.mean) @ precision
        poses = poses - np.linalg.solve(hessians, pull[..., None])[..., 0]
    evidence = scores(poses, segments) - np.linalg.slogdet(hessians @ prior.covariance)[1] / 2
    best = evidence.argmax()
    return Belief(poses[best], np.linalg.inv(hessians[best])), float(evidence[best])
