"""Reviews a section's cut segment by segment, with the classifier of whole images.

A cell's features depend on its neighbours. A segment that is cut out and described alone is
compared with the training images on equal terms, and is named more surely.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np

from graindex.analysis.label_maps import resampled
from graindex.analysis.naming.material_map import UNKNOWN
from graindex.analysis.naming.mixtures import Mixtures
from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures

PartClassifier: TypeAlias = Callable[[Picture, Flags], Floats | None]
"""Gives the (classes,) probabilities of the pixels under a mask; None if they fit no class."""

_BROKEN_LINK = 0.5
"""A weaker link is an edge."""

_LEAST_DEPTH, _CORE_DEPTH = 2, 0.8
"""A core's distance from any edge or border: in cells, and as a share of the greatest near it."""

_FEWEST_CELLS, _NARROWEST = 7 * 7, 3
"""A smaller segment is not reviewed, and a narrower one is not classified."""

_EXAMPLE_SIDE, _CLOSE_UP_SIDE = 14, 24
"""In cells: about the side of a training image, and the most that is cut out of a segment."""

_LEAST_FILL = 0.7

_SURE_MARGIN = 1.5
"""A familiar segment whose class leads by so many times the separation needs no classifier."""

_CLASSIFIER_WEIGHT, _LEAST_PROBABILITY = 2.0, 1e-3
_LENIENCE = 0.5
"""Scales the least cosine where there is no classifier. It was calibrated in smaller windows."""


@dataclass(frozen=True, eq=False)
class Reviewer:
    """Renames the segments of a section, or calls them unknown.

    Attributes:
        least_cosine: a segment whose mean vector has less with its best class is unfamiliar.
        unknown: whether an unfamiliar segment is unknown, unless `classify` knows it.
    """

    dense: DenseFeatures
    mixtures: Mixtures
    least_cosine: float
    unknown: bool
    classify: PartClassifier | None

    def reviewed(
        self, picture: Picture, features: Floats, classes: Integers, segments: Integers
    ) -> Integers:
        """The (rows, columns) classes or `UNKNOWN`, given the cut's classes and `segments_of`."""
        sizes, separation = np.bincount(segments.ravel()), self.mixtures.separation()
        numbers = np.flatnonzero(sizes[1:] >= _FEWEST_CELLS) + 1
        if not len(numbers):
            return classes
        masks = [segments == number for number in numbers]
        vectors = self.dense.normalise(np.array([features[mask].sum(axis=0) for mask in masks]))
        scores, cosines = self.mixtures.scores(vectors) / separation, self.mixtures.best(vectors)[1]

        def verdict(at: int) -> int:
            own, is_familiar = int(classes[masks[at]][0]), cosines[at] >= self.least_cosine
            if not self.classify:
                is_strange = cosines[at] < _LENIENCE * self.least_cosine
                return UNKNOWN if self.unknown and is_strange else own
            if is_familiar and scores[at, own] - np.delete(scores[at], own).max() >= _SURE_MARGIN:
                return own
            box = _inner_box(masks[at])
            if (narrowest := min(box.width, box.height)) < _NARROWEST:
                return own
            trust = min(narrowest / _EXAMPLE_SIDE, 1)  # A sliver looks strange, whatever it is.
            probabilities = self.classify(*_close_up(picture, masks[at], box))
            if probabilities is None:
                return UNKNOWN if self.unknown and cosines[at] < trust * self.least_cosine else own
            evidence = _CLASSIFIER_WEIGHT * trust * np.log(probabilities + _LEAST_PROBABILITY)
            return int(np.argmax(scores[at] + evidence))

        result = classes.copy()
        verdicts = in_threads(verdict, range(len(masks)), threads=FILES_AT_ONCE)
        for mask, label in zip(masks, verdicts, strict=True):
            result[mask] = label
        return result


def segments_of(classes: Integers, links: Floats) -> Integers:
    """Divide (rows, columns) cells along borders and edges, into segments numbered from 1.

    Each segment grows from a connected core that is far from both, over the cells of its class.
    A patch that is too thin to have a core is 0.
    """
    from scipy.ndimage import distance_transform_edt

    barriers = np.zeros(classes.shape, np.bool_)
    for axis, turn in enumerate([(0, 1), (1, 0)]):  # To the right, and then downwards.
        marks, names, joins = (one.transpose(turn) for one in (barriers, classes, links[..., axis]))
        broken = (joins[:, :-1] < _BROKEN_LINK) | (names[:, :-1] != names[:, 1:])
        marks[:, :-1] |= broken
        marks[:, 1:] |= broken
    depths = cv2.distanceTransform(np.pad(~barriers, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    deepest = cv2.dilate(depths, np.ones((_EXAMPLE_SIDE + 1,) * 2, np.uint8))
    is_deep = depths >= np.maximum(_LEAST_DEPTH, _CORE_DEPTH * deepest)
    cores = cv2.connectedComponents(is_deep.view(np.uint8), connectivity=4)[1]
    segments = np.zeros_like(cores)
    for label in np.unique(classes[cores > 0]):
        is_member = classes == label
        is_core = is_member & (cores > 0)
        grown = cores[*distance_transform_edt(~is_core, None, False, return_indices=True)]
        patches = cv2.connectedComponents(is_member.view(np.uint8), connectivity=4)[1]
        patch_of = np.zeros(cores.max() + 1, patches.dtype)
        patch_of[cores[is_core]] = patches[is_core]
        segments += grown * (is_member & (patch_of[grown] == patches))
    return np.asarray(segments)


def _inner_box(cells: Flags) -> Box:
    """A box of cells that a segment nearly fills, and no larger than a close-up.

    The segment's bounding box loses its emptiest side, again and again.
    """
    x, y, across, down = cv2.boundingRect(cells.view(np.uint8))
    while across > 1 and down > 1:
        inside = cells[y : y + down, x : x + across]
        fills = np.array(
            [side.mean() for side in (inside[:, 0], inside[0], inside[:, -1], inside[-1])]
        )
        if fills.min() >= _LEAST_FILL:
            break
        side = int(fills.argmin())
        x, y = x + (side == 0), y + (side == 1)
        across, down = across - (side % 2 == 0), down - side % 2
    width, height = min(across, _CLOSE_UP_SIDE), min(down, _CLOSE_UP_SIDE)
    return Box(x + (across - width) // 2, y + (down - height) // 2, width, height)


def _close_up(picture: Picture, cells: Flags, box: Box) -> tuple[Picture, Flags]:
    """The part of a picture under a box of its cells, and which pixels are of a segment's `cells`.

    Half a cell is left out all round, since the true border may lie within the outermost cells.
    """
    x, y, across, down = box
    halves = cells[y : y + down, x : x + across].repeat(2, axis=0).repeat(2, axis=1)[1:-1, 1:-1]
    zoom = np.divide(picture.size, cells.shape[::-1]) / 2
    pixels = np.multiply([(2 * x + 1, 2 * y + 1), halves.shape[::-1]], zoom)
    part = picture.crop(Box(*pixels.astype(int).ravel().tolist()))
    return part, resampled(halves.view(np.uint8), part.grey.shape[::-1]) > 0
