"""What was learnt about some materials, by either method, and what it makes of a picture."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.analysis.naming import by_cells, by_regions
from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.naming.training_images import (
    Lesson,
    Tags,
    check_method,
    classes_of,
    tagged_lessons,
)
from graindex.core.arrays import Floats, Integers
from graindex.core.errors import DescriptorError
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import DenseFeatures
from graindex.indexer.descriptors.base.registry import find_descriptor

REGION_DESCRIPTOR = "spin"

_REFINEMENT = 4


class Naming(NamedTuple):
    """
    Attributes:
        labels: on a grid over the picture; n is the nth of `shares`, and 0 is transparent.
        shares: the materials found, the largest first, with their share of the picture.
        scores: log-probabilities on a coarser grid, (rows, columns, classes).
    """

    labels: Integers
    shares: dict[str, float]
    scores: Floats


class Model(NamedTuple):
    """
    Attributes:
        descriptor: `REGION_DESCRIPTOR`, or for cells "learned" or "texton".
        compatibilities: (sub-classes, sub-classes) for regions; empty for cells.
    """

    classes: tuple[str, ...]
    descriptor: str
    mixtures: Mixtures
    compatibilities: Floats

    def name(self, picture: Picture, *, relax: bool) -> Naming:
        if self.descriptor == REGION_DESCRIPTOR:
            scores = by_regions.scores(picture, self.mixtures, self.compatibilities, relax=relax)
        else:
            scores = by_cells.scores(picture, self.mixtures, _dense(self.descriptor), relax=relax)
        best = _winners(scores)
        inside = picture.mask_at(best.shape)
        areas = dict(Counter(best[inside].tolist()).most_common())
        numbers = np.zeros(len(self.classes), np.min_scalar_type(len(areas)))
        numbers[list(areas)] = np.arange(1, len(areas) + 1)
        shares = {self.classes[one]: area / int(inside.sum()) for one, area in areas.items()}
        return Naming(numbers[best] * inside, shares, scores)


def learn(lessons: Sequence[Lesson], descriptor: str) -> Model:
    classes = classes_of(lessons)
    if descriptor == REGION_DESCRIPTOR:
        return Model(classes, descriptor, *by_regions.fit(lessons, classes))
    return Model(
        classes, descriptor, by_cells.fit(lessons, classes, _dense(descriptor)), np.empty((0, 0))
    )


def learn_from_tags(tags: Tags, method: str) -> Model:
    """Cells are described by textons if the network's weights are not to be had."""
    check_method(method)
    lessons = tagged_lessons(tags, method)
    descriptor = REGION_DESCRIPTOR if method == "regions" else "learned"
    try:
        if prepare := find_descriptor(descriptor).prepare:
            prepare()
    except DescriptorError:
        descriptor = "texton"
    return learn(lessons, descriptor)


def _dense(descriptor: str) -> DenseFeatures:
    dense = find_descriptor(descriptor).dense
    assert dense
    return dense


def _winners(scores: Floats) -> Integers:
    """The best class at each point of a finer grid."""
    rows, columns = (_REFINEMENT * count for count in scores.shape[:2])
    coarse, layers = scores.argmax(axis=2), []
    for winner in (winners := np.unique(coarse)):
        # Only near its own cells, or a class that fits neither side would win the seam between two.
        is_near = resize((coarse == winner).astype(np.float32), columns, rows) > 0
        layers.append(np.where(is_near, resize(scores[..., winner], columns, rows), -np.inf))
    return np.asarray(winners[np.argmax(layers, axis=0)])
