"""What a box may show, with the prior of each: a floor, a wall, a roof or any other plane."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graindex.analysis.shape.poses import (
    CENTRE_X,
    CENTRE_Y,
    INCLINE,
    PITCH,
    ROLL,
    TURN,
    YAW,
    ZOOM,
    Belief,
    rays,
    rotations,
)
from graindex.analysis.shape.scene import Scene
from graindex.core.arrays import Floats, unit_length

_UNUSUAL, RARE = -2.0, -5.0
"""Prior log odds, against 0 for the ordinary case."""

_DEGREE = math.pi / 180
_ANY = 45 * _DEGREE
"""The standard deviation of an angle about which nothing is known."""

_EVEN_ODDS = math.sin(7 * _DEGREE)
"""So far below the horizon, a box is as likely to be on the ground as on a wall."""

_HEXAGONAL = np.array([(2, 0, 0), (1, math.sqrt(3), 0), (-1, math.sqrt(3), 0)]) / 2
_ROOF_INCLINE = -60 * _DEGREE, 5 * _DEGREE
_SPECTRAL_ERROR = 6 * _DEGREE


class Hypothesis(NamedTuple):
    """One kind of surface.

    Attributes:
        name: What a remark calls it. A worktop or a lawn is a "floor".
        prior: Its pose before the box is seen.
        log_odds: Its prior probability, up to a constant.
        needs_lines: Whether it is considered only if lines in the box support it.
        families: (k, 3), the directions of its lines; by default its x and y.
    """

    name: str
    prior: Belief
    log_odds: float
    needs_lines: bool = True
    families: Floats = np.eye(2, 3)


def may_turn(belief: Belief) -> bool:
    """Whether a surface's axes may run in any direction within it."""
    return bool(belief.covariance[TURN, TURN] > _ANY**2 / 2)


def in_building(scene: Scene, centre: Floats) -> Iterator[Hypothesis]:
    """The surfaces of a room or a house that may lie at a homogeneous place."""
    frame = scene.belief
    right, below, ahead = unit_length(rays(frame.mean, centre)) @ rotations(frame.mean)
    if below > 0:
        yield from _floors(scene, 4 * math.log(below / _EVEN_ODDS))

    bearing = math.atan2(right, ahead)
    walls = [(frame.given(YAW, frame.mean[YAW] + bearing, _ANY), _UNUSUAL, True)]
    for heading in np.arange(-2, 2) * math.pi / 2:
        if (facing := math.cos(bearing - heading)) > 0.1:
            # The more a wall faces the camera, the more of the picture it fills.
            walls.append((frame.shifted(YAW, heading, _DEGREE), 2 * math.log(facing), False))
    for wall, log_odds, askew in walls:
        coursed = wall.given(INCLINE, 0, _DEGREE).given(TURN, 0, _DEGREE)
        yield Hypothesis("wall", coursed, log_odds, needs_lines=askew)
        if not askew:
            yield Hypothesis("wall", wall.given(TURN, math.pi / 4, _DEGREE), log_odds + RARE)
        if below < 0:
            roof = coursed.given(INCLINE, *_ROOF_INCLINE)
            yield Hypothesis("roof", roof, log_odds + _roof_log_odds(scene, centre))


def _floors(scene: Scene, log_odds: float) -> Iterator[Hypothesis]:
    """A level floor, with square or hexagonal joints, and one whose own lines overrule the scene.

    A drive may slope, and walls that are not square give a wrong focal length.
    """
    floor = scene.belief.given(YAW, 0).given(INCLINE, -math.pi / 2).given(TURN, 0, _ANY)
    level = floor.shifted(ROLL, 0, 0.3 * _DEGREE).shifted(PITCH, 0, 0.5 * _DEGREE)
    yield Hypothesis("floor", level, log_odds, needs_lines=False)
    yield Hypothesis("floor", level, log_odds + RARE, families=_HEXAGONAL)
    sloping = floor.shifted(ROLL, 0, _DEGREE).shifted(PITCH, 0, 3 * _DEGREE)
    yield Hypothesis("floor", sloping.shifted(ZOOM, 0, scene.doubt), log_odds + RARE)


def _roof_log_odds(scene: Scene, centre: Floats) -> float:
    """The log odds of a roof against a wall: the upright edges near a roof are all below it."""
    x, y = (scene.verticals - centre[:2]).T
    near = np.exp(-np.square(x / 0.2))
    return float(4 - 16 * (near @ (y < 0.02) + 0.5) / (near.sum() + 1))


def any_plane(lens: Belief, centre: Floats, log_odds: float) -> Hypothesis:
    """A plane at a homogeneous place, most probably one that is square to the line of sight."""
    x, y, z = rays(lens.mean, centre)
    aimed = lens.given(ROLL, 0).given(PITCH, math.atan2(-y, z))
    aimed = aimed.given(YAW, math.atan2(x, math.hypot(y, z)), _ANY)
    prior = aimed.given(INCLINE, 0, _ANY).given(TURN, 0, _ANY)
    return Hypothesis("plane", prior, log_odds + RARE)


def measured(free: Hypothesis, pose: Floats, log_odds: float) -> Hypothesis:
    """`any_plane`, narrowed to near the pose that the spectra suggest."""
    prior = free.prior.given(YAW, pose[YAW], _SPECTRAL_ERROR)
    return Hypothesis(
        "plane", prior.given(INCLINE, pose[INCLINE], _SPECTRAL_ERROR), log_odds, False
    )


def cropped(lens: Belief) -> Belief:
    """A camera whose picture may have been cut from a larger one, so that its centre is lost."""
    return lens.shifted(CENTRE_X, 0, 0.7).shifted(CENTRE_Y, 0, 0.7).shifted(ZOOM, 0.5, 0.3)


def continued(around: Belief, lined: bool) -> Hypothesis:
    """The plane that the whole picture shows, when its texture is the same all over."""
    prior = around.shifted(YAW, 0, _DEGREE).shifted(INCLINE, 0, _DEGREE)
    return Hypothesis("plane", prior if lined else prior.given(TURN, 0, _ANY), -RARE, False)
