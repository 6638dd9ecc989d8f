"""Weighs all the evidence for the plane in a box, by Bayesian model selection.

A hypothesis scores the sum of its prior log odds, the log marginal likelihood of the box's line
segments, and a term for the homogeneity of the box's spectra.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from graindex.analysis.shape import hypotheses
from graindex.analysis.shape.camera import Camera
from graindex.analysis.shape.homogeneity import Homogeneity
from graindex.analysis.shape.hypotheses import Hypothesis
from graindex.analysis.shape.poses import (
    INCLINE,
    ROLL,
    TURN,
    YAW,
    Belief,
    axis_points,
    fit_pose,
    rays,
    rotations,
)
from graindex.analysis.shape.scene import calibrate, camera_prior, is_varied
from graindex.analysis.shape.segments import Segments, detect_segments, vanishing_points
from graindex.core.arrays import Flags, Floats, softmax, unit_length
from graindex.indexer.decoding.picture import Box, Picture

_SHORTEST_SIDE, _ANALYSED_PIXELS = 16, 512 * 512
_STARTS = 100
_LINES_COST = 6.0
"""The support that chance segments can give a plane."""

_SPECTRAL_WEIGHT = 0.4
"""What a unit of `Homogeneity.cost` takes off the score, for each place that was measured."""

_LEAST_ALIGNED, _LEAST_EVIDENCE = 0.75, 0.7
_LEAST_SLANT, _LEAST_GRAZING, _LEAST_CROSSING = map(math.radians, (8, 3, 20))
_AGREEMENT = 1.3
"""Surfaces count as one answer if one's swatch is the other's, stretched by less than this."""


class Surface(NamedTuple):
    """One explanation of a box.

    Attributes:
        name: That of its `Hypothesis`.
        belief: Its pose.
        lined: Whether lines run along the pose's axes.
        score: Its log posterior probability, up to a constant.
    """

    name: str
    belief: Belief
    lined: bool
    score: float


class NoPlaneError(Exception):
    """A box cannot be flattened, or need not be. The message says why."""


def find_surface(
    picture: Picture, photograph: Picture, camera: Camera, box: Box
) -> tuple[Surface, float]:
    """Estimate the slanted plane that fills a box, and give it with its posterior probability.

    Args:
        picture: The box's pixels.
        photograph: The whole image, at any resolution.

    Raises:
        NoPlaneError: The surface faces the camera, or the evidence is weak or divided.
    """
    if min(box.width, box.height) < _SHORTEST_SIDE:
        raise NoPlaneError("too little texture to tell a slant from")
    centre, lens = camera.outline(box).mean(axis=0), camera_prior(camera)
    if box != camera.frame and (scene := calibrate(photograph, camera, box)):
        expected = list(hypotheses.in_building(scene, centre))
        return _Evidence.of(picture, camera, box).choose(expected, scene.belief, hypotheses.RARE)

    evidence, expected = _Evidence.of(picture, camera, box), []
    if camera.may_be_cropped_to(box):
        expected.append(hypotheses.any_plane(hypotheses.cropped(lens), centre, 0))
    elif box != camera.frame and not is_varied(photograph):
        with suppress(NoPlaneError):
            around, _ = find_surface(photograph, photograph, camera, camera.frame)
            expected.append(hypotheses.continued(around.belief, around.lined))
    surface, probability = evidence.choose(expected, lens, 0)
    if is_varied(picture) and not evidence.fills(surface):
        raise NoPlaneError("more than one surface shows, so put a box on one")
    return surface, probability


class _Evidence(NamedTuple):
    """What a box shows: its (4, 3) corners as homogeneous places, its lines and its spectra."""

    outline: Floats
    segments: Segments
    texture: Homogeneity | None

    @classmethod
    def of(cls, picture: Picture, camera: Camera, box: Box) -> "_Evidence":
        small, to_places = picture.shrunk(_ANALYSED_PIXELS), camera.to_places(box)
        segments = detect_segments(small, to_places, pixels=_ANALYSED_PIXELS, thorough=True)
        return cls(camera.outline(box), segments, Homogeneity.of(small, to_places))

    def choose(
        self, expected: list[Hypothesis], lens: Belief, log_odds: float
    ) -> tuple[Surface, float]:
        """The best of some hypotheses and of those that any box allows, and its probability.

        Args:
            expected: What the box's surroundings suggest.
            lens: A belief about the camera.
            log_odds: Those of a plane that has nothing to do with the surroundings.
        """
        free = hypotheses.any_plane(lens, self.outline.mean(axis=0), log_odds)
        considered = [*expected, free]
        if self.texture and (pose := self.texture.best_pose(free.prior.mean)) is not None:
            considered.append(hypotheses.measured(free, pose, log_odds))
        square_on = lens._replace(mean=lens.mean * (np.arange(len(lens.mean)) < ROLL))
        support = max(0, _parallel_support(self.segments) - _LINES_COST)
        surfaces = [Surface("plane", square_on, False, log_odds + support)]
        points = vanishing_points(self.segments, 2)
        for hypothesis in considered:
            surfaces += filter(self._can_see, self._fitted(hypothesis, points))

        poses = np.array([one.belief.mean for one in surfaces])
        scores = np.array([one.score for one in surfaces], np.float64)
        if self.texture:
            costs = np.array([self.texture.cost(pose) for pose in poses])
            scores -= _SPECTRAL_WEIGHT * len(self.texture.places) * (costs - costs[0])
        best = scores.argmax()
        probability = softmax(scores) @ self._agreeing(surfaces, surfaces[best])
        if best == 0 and not (self.texture or support):
            raise NoPlaneError("too little texture to tell a slant from")
        if rotations(poses[best])[2, 2] > math.cos(_LEAST_SLANT):
            raise NoPlaneError("the texture shows no slant")
        if probability < _LEAST_EVIDENCE:
            raise NoPlaneError("too little evidence of one slanted plane")
        return surfaces[best], min(float(probability), 1)

    def fills(self, surface: Surface) -> bool:
        """Whether a surface explains most of the lines, or much of the change in the spectra."""
        pose = surface.belief.mean
        if self.texture and self.texture.explains(pose):
            return True
        aligned = self.segments.memberships(axis_points(pose)[:2]).sum(axis=0)
        return surface.lined and bool(aligned.mean() >= _LEAST_ALIGNED)

    def _fitted(self, hypothesis: Hypothesis, points: Floats) -> Iterator[Surface]:
        """A hypothesis as a surface without lines and as one with them, where each is possible.

        Args:
            points: (k, 3), the strongest vanishing points, from which fits start.
        """
        name, prior, log_odds, needs_lines, families = hypothesis
        if not needs_lines:
            yield Surface(name, prior, False, log_odds)
        if len(points):
            starts = prior.starts(_STARTS)
            if hypotheses.may_turn(prior):
                aims = [(starts, point) for point in points]
                if len(points) == 2:
                    aims.append((self._spanning(starts, points), points[0]))
                starts = np.vstack([self._turned_to(*aim) for aim in aims])
            belief, support = fit_pose(self.segments, prior, starts, families)
            if support > _LINES_COST:
                yield Surface(name, belief, True, log_odds + support - _LINES_COST)

    def _spanning(self, poses: Floats, points: Floats) -> Floats:
        """Yaw and incline (n, 8) poses so that their horizons join (2, 3) vanishing points."""
        inward = np.cross(*rays(poses, points[:, None]))
        inward *= np.sign(np.vecdot(inward, rays(poses, self.outline.mean(axis=0))))[:, None]
        spanning = poses * (np.arange(poses.shape[1]) < YAW)
        x, y, z = np.vecmat(inward, rotations(spanning)).T
        side = np.copysign(1, z)
        spanning[:, YAW] = np.arctan2(side * x, side * z)
        spanning[:, INCLINE] = np.arctan2(-y, side * np.hypot(x, z))
        return spanning

    def _turned_to(self, poses: Floats, point: Floats) -> Floats:
        """Turn (n, 8) poses by under 45°, so that an axis runs from the box's centre to a point."""
        x, y = (axis_points(poses)[:, :2] @ np.cross(self.outline.mean(axis=0), point)).T
        turns, turned = poses[:, TURN] + np.arctan2(-x, y), poses.copy()
        turned[:, TURN] = (turns + math.pi / 4) % (math.pi / 2) - math.pi / 4
        return turned

    def _agreeing(self, surfaces: list[Surface], best: Surface) -> Flags:
        """Which surfaces give the same answer as the best: the floor, or nearly its swatch."""
        axes = axis_points(np.array([one.belief.mean for one in (best, *surfaces)]))[:, :2]
        # How each plane's axes look at the box's centre, as (n, 2, 2).
        looks = axes[..., :2] - axes[..., 2:] * self.outline.mean(axis=0)[:2]
        alike = np.linalg.cond(looks[1:] @ np.linalg.inv(looks[0])) < _AGREEMENT
        return np.asarray(alike | [one.name == best.name == "floor" for one in surfaces])

    def _can_see(self, surface: Surface) -> bool:
        """Whether a surface can fill the box: its horizon cuts off no more than a corner."""
        pose, sides = surface.belief.mean, (self.outline + np.roll(self.outline, 1, axis=0)) / 2
        facing = unit_length(rays(pose, sides)) @ rotations(pose)[:, 2]
        return bool(facing.min() > 0 and facing.mean() > math.sin(_LEAST_GRAZING))


def _parallel_support(segments: Segments) -> float:
    """The support for two families of parallel lines at any angle, as a frontal view may have."""
    angles = np.arange(240) * math.pi / 240
    points = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    first = points[segments.support(points[:, None]).argmax()]
    # Two families that nearly agree would pass for one that converges.
    others = points[np.abs(points @ first) < math.cos(_LEAST_CROSSING)]
    support = segments.support(np.stack(np.broadcast_arrays(first, others), axis=1))
    return float(support.max()) - math.log(len(angles))  # The price of choosing the angles.
