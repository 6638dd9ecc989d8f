"""`learn_structure`: a pictorial structure from label maps."""

import math
from collections.abc import Sequence

import numpy as np

from graindex.analysis.parts.links import fit_tree, fit_von_mises
from graindex.analysis.parts.poses import Poses, points, read_poses
from graindex.analysis.parts.structure import ANGLE_STEP, PictorialStructure
from graindex.core.arrays import Floats, Integers
from graindex.core.errors import QueryError

_ANGLE_DEVIATIONS = 3


def learn_structure(maps: Sequence[Integers], numbers: Sequence[int]) -> PictorialStructure:
    """Every class is a part, except the ground: the one that covers most of the images' borders.

    Args:
        maps: each (height, width). Classes count from 1. 0 is transparent, and may be the ground.
        numbers: the label of each class.

    Raises:
        QueryError: The maps show nothing but ground.
    """
    borders = np.concatenate([side for m in maps for side in (m[0], m[-1], m[:, 0], m[:, -1])])
    shown = {one for labels in maps for one in np.unique(labels).tolist()}
    if not (classes := sorted(shown - {0, int(np.bincount(borders).argmax())})):
        raise QueryError("the examples show no part, only ground")
    maps = [labels for labels in maps if np.isin(labels, classes).any()]
    poses = read_poses(maps, classes)
    return PictorialStructure(
        [numbers[one - 1] for one in classes],
        poses.sides,
        [_directions(angles[np.isfinite(angles)]) for angles in poses.angles.T],
        fit_tree(poses),
        np.stack([_spread(maps, one, poses, index) for index, one in enumerate(classes)]),
    )


def _directions(angles: Floats) -> Floats:
    """Evenly spaced angles, as far around the mean of those in the examples as is plausible."""
    mean, concentration = fit_von_mises(angles)
    steps = math.ceil(_ANGLE_DEVIATIONS / math.sqrt(concentration) / ANGLE_STEP)
    around = round(math.tau / ANGLE_STEP)
    return mean + ANGLE_STEP * (np.arange(min(2 * steps + 1, around)) - min(steps, around // 2))


def _spread(maps: Sequence[Integers], label: int, poses: Poses, index: int) -> Floats:
    """The deviations of a class's pixels along and across its part, such as of both shoes."""
    variances = []
    for example in np.flatnonzero(np.isfinite(poses.angles[:, index])).tolist():
        offsets = points(maps[example] == label) - poses.centres[example, index]
        offsets *= np.exp(-1j * poses.angles[example, index]) / poses.scales[example]
        variances.append(np.mean([offsets.real**2, offsets.imag**2], axis=1))
    return np.asarray(np.sqrt(np.mean(variances, axis=0)))
