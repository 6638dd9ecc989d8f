"""Finds the layout of least energy exactly, by dynamic programming over a tree of parts.

    E = Σᵢ costᵢ(poseᵢ) + Σᵢⱼ springᵢⱼ(poseᵢ, poseⱼ)

A pose is an index (angle, foreshortening, row, column). The sums are over any connected set of
parts, so that the others may lie outside the image. A spring is quadratic in the distance between
two joints, so a distance transform minimises it in time linear in the number of positions.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from graindex.core.arrays import Floats, Integers, compiled

Pose: TypeAlias = tuple[int, ...]


class Spring(NamedTuple):
    """The cost of two parts' poses together, which is never negative.

    Attributes:
        parent_joint: (angles, foreshortenings, 2), rows and columns from the centre to the joint.
        child_joint: the same for the child, in whole cells.
        stiffness: (2,), the cost of one cell between the joints, down and across.
        turning: (parent's angles, child's angles).
        stretching: (parent's foreshortenings, child's foreshortenings).
    """

    parent: int
    child: int
    parent_joint: Floats
    child_joint: Integers
    stiffness: Floats
    turning: Floats
    stretching: Floats

    def costs(self, parent: Pose, grid: tuple[int, ...]) -> Floats:
        """For every pose of the child on a (rows, columns) grid, given that of the parent."""
        angle, foreshortening, *centre = parent
        gaps = self.child_joint - self.parent_joint[angle, foreshortening] - centre
        down, across = (
            self.stiffness[axis] * (gaps[..., axis, None] + np.arange(side)) ** 2
            for axis, side in enumerate(grid)
        )
        bending = self.turning[angle, :, None] + self.stretching[foreshortening]
        return np.asarray((bending[..., None] + down)[..., None] + across[..., None, :])


def best_layout(
    costs: Sequence[Floats], springs: Sequence[Spring]
) -> tuple[float, dict[int, Pose]]:
    """The least energy, and the poses of the parts that take part in it.

    Args:
        costs: for each part, float32 (angles, foreshortenings, rows, columns), none above 0.
        springs: a tree, each after the one that has its parent as the child.
    """
    subtrees = [one.copy() for one in costs]
    for spring in reversed(springs):
        _add_message(spring, subtrees[spring.child], subtrees[spring.parent])
    top = int(np.argmin([one.min() for one in subtrees]))
    poses = {top: best_pose(subtrees[top])}
    for spring in springs:
        if spring.parent in poses:
            below = subtrees[spring.child]
            below = below + spring.costs(poses[spring.parent], below.shape[2:])
            if below.min() < 0:
                poses[spring.child] = best_pose(below)
    return float(subtrees[top].min()), poses


def best_pose(costs: Floats) -> Pose:
    """Where the costs are least."""
    return tuple(map(int, np.unravel_index(costs.argmin(), costs.shape)))


def _add_message(spring: Spring, child: Floats, parent: Floats) -> None:
    """Add to each of the parent's poses the least cost of the spring and child, or 0 without them.

    So only the child's negative costs matter, and the work is kept to the box that holds them.
    """
    cells = np.argwhere(child.min(axis=(0, 1)) < 0)
    if not len(cells):
        return
    first, last = cells.min(axis=0), cells.max(axis=0) + 1
    boxed = child[..., first[0] : last[0], first[1] : last[1]]
    least = spring.child_joint.min(axis=(0, 1))
    shifts = spring.child_joint - least
    by_joint = np.zeros((*child.shape[:2], *(last - first + shifts.max(axis=(0, 1)))), np.float32)
    for pose in np.ndindex(child.shape[:2]):
        down, across = map(slice, shifts[pose], shifts[pose] + last - first)
        by_joint[pose][down, across] = boxed[pose]
    stretched = np.stack([_min_plus(spring.stretching, one) for one in by_joint])
    turned = _min_plus(spring.turning, stretched)
    for pose in np.ndindex(parent.shape[:2]):
        start = spring.parent_joint[pose] - least - first
        _add_distance_transform(turned[pose], start, spring.stiffness, parent[pose])


def _min_plus(table: Floats, costs: Floats) -> Floats:
    """For each row i of the table, the least over j of table[i, j] + costs[j]."""
    columns = table.astype(np.float32).reshape(*table.shape, *[1] * (costs.ndim - 1))
    return np.stack([(column + costs).min(axis=0) for column in columns])


@compiled
def _add_distance_transform(costs: Floats, start: Floats, stiffness: Floats, sums: Floats) -> None:
    """Add to `sums[p]` the least over q of costs[q] + stiffness · (start + p − q)², if below 0."""
    halfway = np.zeros((costs.shape[0], sums.shape[1]), np.float32)
    apexes, borders = np.empty(max(costs.shape), np.int64), np.empty(max(costs.shape))
    for row in range(len(costs)):
        _add_envelope(costs[row], start[1], stiffness[1], halfway[row], apexes, borders)
    for column in range(sums.shape[1]):
        _add_envelope(halfway[:, column], start[0], stiffness[0], sums[:, column], apexes, borders)


@compiled
def _add_envelope(
    costs: Floats, start: float, stiffness: float, sums: Floats, apexes: Integers, borders: Floats
) -> None:
    """The same along one axis, by the lower envelope of parabolas.

    Args:
        apexes, borders: scratch space, for each parabola of the envelope and where it begins.
    """
    count = 0
    for q in range(len(costs)):
        if costs[q] >= 0:
            continue
        border = -np.inf
        while count:
            p = apexes[count - 1]
            border = ((costs[q] - costs[p]) / (stiffness * (q - p)) + q + p) / 2
            if count == 1 or border > borders[count - 1]:
                break
            count -= 1
        apexes[count], borders[count] = q, border
        count += 1
    at = 0
    for place in range(len(sums) if count else 0):
        while at + 1 < count and borders[at + 1] < start + place:
            at += 1
        sums[place] += min(0, costs[apexes[at]] + stiffness * (start + place - apexes[at]) ** 2)
