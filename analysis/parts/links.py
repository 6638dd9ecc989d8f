"""The links between parts, and the tree of them under which the examples are likeliest.

Two linked parts share a joint, which is fixed in the frame of each. The gap between its two places
is Gaussian, as is the logarithm of the ratio of their foreshortenings. The angle between the parts
follows a von Mises distribution.
"""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np

from graindex.analysis.parts.inference import Spring
from graindex.analysis.parts.matching import FORESHORTENINGS
from graindex.analysis.parts.poses import Points, Poses
from graindex.core.arrays import Floats

_RIDGE = 0.05
"""Where parts never turn, any point is a joint. This chooses the one midway between them."""

_PRIOR_GAP, _PRIOR_TURN, _PRIOR_STRETCH = 0.5, 0.5, 0.4
"""Deviations that count as one more example: in the parts' mean side, radians, and logarithms."""

_ROUNDING = 0.07
"""Sizes and angles are tried in steps, which misplace a joint by this share of its distance."""

_UNSEEN_GAP = 100.0  # Of two parts that no example shows together.


class Link(NamedTuple):
    """How a part hangs from another. Lengths are those of an object of the usual size.

    Attributes:
        parent_joint, child_joint: along and across each part, from its centre.
        reach: the mean gap between the joint's two places, along the parent. Parts need not touch.
        gap_x, gap_y: the deviations of that gap.
        turn, concentration: the von Mises mean and κ of the child's angle less the parent's.
        stretch: the deviation of the logarithm of the foreshortenings' ratio.
    """

    parent: int
    child: int
    parent_joint: complex
    child_joint: complex
    reach: float
    gap_x: float
    gap_y: float
    turn: float
    concentration: float
    stretch: float

    @property
    def entropy(self) -> float:
        """But for a constant, and with the von Mises distribution taken as a narrow one."""
        return math.log(self.gap_x * self.gap_y * self.stretch / math.sqrt(self.concentration))

    def spring(self, parent_angles: Floats, child_angles: Floats, zoom: float) -> Spring:
        """Its negative log-likelihood, less the least, on a grid of `zoom` cells to the unit."""

        def joints(joint: complex, angles: Floats, reach: float = 0) -> Floats:
            column = angles[:, None]
            offsets = zoom * (_placed(joint, column, FORESHORTENINGS) + reach * np.exp(1j * column))
            return np.stack([offsets.imag, offsets.real], axis=-1)

        turns = child_angles - parent_angles[:, None] - self.turn
        stretches = np.log(FORESHORTENINGS / FORESHORTENINGS[:, None]) / self.stretch
        # Centres and joints are rounded to cells, which adds to the variance.
        variances = np.square([zoom * self.gap_y, zoom * self.gap_x]) + 1 / 4
        return Spring(
            self.parent,
            self.child,
            joints(self.parent_joint, parent_angles, self.reach),
            np.rint(joints(self.child_joint, child_angles)).astype(np.int64),
            1 / (2 * variances),
            self.concentration * (1 - np.cos(turns)),
            stretches**2 / 2,
        )


def fit_tree(poses: Poses) -> list[Link]:
    """The minimum spanning tree by entropy, grown from the largest part by Prim's algorithm."""
    areas = poses.sides.prod(axis=1)
    links = [_fit_link(poses, *pair) for pair in permutations(range(len(areas)), 2)]
    tree, joined = list[Link](), {int(areas.argmax())}
    while outward := [one for one in links if one.parent in joined and one.child not in joined]:
        tree.append(min(outward, key=lambda one: one.entropy))
        joined.add(tree[-1].child)
    return tree


def fit_von_mises(angles: Floats) -> tuple[float, float]:
    """The mean of some angles, and their concentration κ by Banerjee's approximation."""
    resultant = np.exp(1j * angles).sum()
    length = (abs(resultant) + math.exp(-(_PRIOR_TURN**2) / 2)) / (len(angles) + 1)
    return float(np.angle(resultant)), float(length * (2 - length**2) / (1 - length**2))


def _fit_link(poses: Poses, parent: int, child: int) -> Link:
    """By maximum likelihood, from the examples that show both. The joint is by least squares."""
    both = np.isfinite(poses.angles[:, [parent, child]]).all(axis=1)
    centres, angles, foreshortenings = (
        values[both][:, [parent, child]].T
        for values in (poses.centres, poses.angles, poses.foreshortenings)
    )
    spans = (centres[1] - centres[0]) / poses.scales[both]
    columns = [
        sign * _placed(axis, angles[side], foreshortenings[side])
        for side, sign in enumerate((1, -1))
        for axis in (1, 1j)
    ]
    design = np.column_stack([*columns, np.exp(1j * angles[0])])
    gram = (design.conj().T @ design).real + _RIDGE * np.eye(5)
    joints = np.linalg.solve(gram, (design.conj().T @ spans).real)
    gaps = spans - design @ joints
    prior_gap = _PRIOR_GAP * poses.sides[[parent, child]].mean() if both.any() else _UNSEEN_GAP
    rounding = _ROUNDING * _deviation(np.abs(spans), 0)
    return Link(
        parent,
        child,
        complex(*joints[:2]),
        complex(*joints[2:4]),
        float(joints[4]),
        math.hypot(_deviation(gaps.real, prior_gap), rounding),
        math.hypot(_deviation(gaps.imag, prior_gap), rounding),
        *fit_von_mises(angles[1] - angles[0]),
        _deviation(np.log(foreshortenings[1] / foreshortenings[0]), _PRIOR_STRETCH),
    )


def _placed(point: complex, angles: Floats, foreshortenings: Floats) -> Points:
    """Where a point in a part's own frame lies in the image, from the part's centre."""
    return np.asarray(np.exp(1j * angles) * (foreshortenings * point.real + 1j * point.imag))


def _deviation(errors: Floats, prior: float) -> float:
    return math.sqrt((errors @ errors + prior**2) / (len(errors) + 1))
