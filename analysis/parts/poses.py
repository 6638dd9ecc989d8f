"""Reads the parts' poses from label maps, apart from the size and turn of the whole."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.core.arrays import Flags, Floats, Integers

Points: TypeAlias = NDArray[np.complexfloating[Any, Any]]

_LEAST_DEPTH = 0.5  # Of the deepest point's, for a centre.
_ELONGATED = 0.5  # The eccentricity of a rectangle that is 1.7 times as long as it is wide.
_ITERATIONS = 5


class Poses(NamedTuple):
    """The parts of some examples. Lengths are in each image's `unit`; an absent part has NaN.

    Attributes:
        centres: (examples, parts).
        angles: (examples, parts), in radians.
        lengths, widths: (examples, parts), along and across those angles.
        scales: (examples,), the size of each object as a multiple of the usual one.
    """

    centres: Points
    angles: Floats
    lengths: Floats
    widths: Floats
    scales: Floats

    @property
    def sides(self) -> Floats:
        """The usual length and width of each part, (parts, 2)."""
        sides = np.stack([self.lengths, self.widths], axis=2) / self.scales[:, None, None]
        return np.asarray(np.nanmedian(sides, axis=0))

    @property
    def foreshortenings(self) -> Floats:
        """(examples, parts)."""
        return np.asarray(self.lengths / self.scales[:, None] / self.sides[:, 0])


def unit(shape: Sequence[int]) -> float:
    """The length, in pixels, that stands for the size of an image of this shape."""
    return max(math.sqrt(math.prod(shape)), max(shape) / 2)


def points(region: Flags) -> Points:
    """The centres of a region's pixels, in its image's `unit`."""
    return np.asarray((np.argwhere(region) + 0.5) @ [1j, 1] / unit(region.shape))


def read_poses(maps: Sequence[Integers], classes: Sequence[int]) -> Poses:
    """The poses of some classes. Each map holds one at least, and each class is in some map."""
    moments = np.array([[_moments(labels == one) for one in classes] for labels in maps])
    centres, spreads, stretches = moments[..., 0], moments[..., 1].real, moments[..., 2]
    scales = _scales(centres, np.sqrt(spreads))
    turns, main_axis = _turns(centres / scales[:, None], math.sqrt(np.nanmedian(spreads)))
    angles = _angles(stretches * (1 / spreads), turns, main_axis)
    along = (stretches * np.exp(-2j * angles)).real
    # A rectangle's variance along a side is a twelfth of its square.
    lengths, widths = np.sqrt(6 * (spreads + along)), np.sqrt(6 * (spreads - along))
    return Poses(centres, angles, lengths, widths, scales)


def _moments(region: Flags) -> tuple[complex, complex, complex]:
    """A region's centre, and the means of |z|² and z² about its centroid.

    Its largest piece stands for it. The centre is the nearest point to the centroid that lies well
    inside, since the centroid of hair is in the face, and that of trousers between the legs.
    """
    if not region.any():
        return math.nan, math.nan, math.nan
    _, pieces = cv2.connectedComponents(region.view(np.uint8))
    piece = pieces == np.bincount(pieces[region]).argmax()
    depths = cv2.distanceTransform(np.pad(piece, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    places, pixel = points(piece), 1 / unit(region.shape)
    offsets = places - places.mean()
    is_deep = depths[piece] >= _LEAST_DEPTH * depths.max()
    centre = places[is_deep][np.abs(offsets[is_deep]).argmin()]
    return centre, np.mean(np.abs(offsets) ** 2) + pixel**2 / 6, np.mean(offsets**2)


def _scales(centres: Points, radii: Floats) -> Floats:
    """Each object's size against the usual, by the parts' radii and the distances between them."""
    distances = np.abs(centres[:, None] - centres[..., None]).reshape(len(centres), -1)
    measures = np.hstack([distances, radii])
    measures = measures[:, np.isfinite(measures).any(axis=0)]
    scales = np.ones(len(measures))
    for _ in range(_ITERATIONS):
        usual = np.nanmedian(measures / scales[:, None], axis=0)
        scales = np.nansum(measures * usual, axis=1) / (np.isfinite(measures) @ usual**2)
        scales /= np.median(scales)
    return scales


def _turns(centres: Points, radius: float) -> tuple[Floats, float]:
    """The object's rotation from its mean shape near each part, and that shape's long axis.

    This is Procrustes analysis of the spans between the (examples, parts) centres. Short spans
    count most, down to a part's usual `radius`, so that a swinging leg does not turn the head.
    """
    spans = np.nan_to_num(centres[:, None] - centres[..., None])
    shape = spans[np.count_nonzero(spans, axis=(1, 2)).argmax()]
    for _ in range(_ITERATIONS):
        turns = np.angle(np.tensordot(spans, shape.conj()))
        shape = np.tensordot(np.exp(-1j * turns), spans, 1) / np.count_nonzero(spans, 0).clip(1)
    rotations = (spans * shape.conj() / np.hypot(np.abs(shape), radius) ** 8).sum(axis=2)
    # A part that shows alone is taken to stand as it does elsewhere.
    rotations = np.where(rotations, rotations, rotations.sum(axis=0))
    return np.angle(rotations), float(np.angle(np.sum(shape**2))) / 2


def _angles(eccentricities: Points, turns: Floats, main_axis: float) -> Floats:
    """Each part's direction: its own long axis where that is plain, and otherwise the object's.

    An axis has two directions. The one nearer to the part's usual direction in the object is taken.

    Args:
        eccentricities: (examples, parts), from 0 for a disc to 1 for a line, at twice its angle.
    """
    in_object = eccentricities * np.exp(-2j * turns)
    is_long = np.nanmedian(np.abs(in_object), axis=0) > _ELONGATED
    usual = np.where(is_long, np.angle(np.nansum(in_object, axis=0)) / 2, main_axis)
    swings = np.angle(in_object * np.exp(-2j * usual)) / 2
    # The products keep the NaN of an absent part.
    return np.asarray(turns + usual + swings * is_long * (np.abs(in_object) > _ELONGATED))
