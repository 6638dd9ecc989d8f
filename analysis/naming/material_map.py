"""The result of naming: a label map of an image's materials."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from graindex.analysis.label_maps import enlarged
from graindex.analysis.overlays import Rgb, named_overlay
from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Picture, resize

UNKNOWN = -1
"""In a map of classes, a material that is none of them."""

_UPSAMPLING = 4


@dataclass(frozen=True, eq=False)
class MaterialMap:
    """The material at every pixel of an image.

    Attributes:
        labels: (height, width) of the image; n is the nth of `shares`, and 0 is unknown or
            transparent.
        shares: the materials found, the largest first, with their share of the image.
        unknown: the share of the image that is of no known material. With `shares` it sums to one.
        classes: all the materials that the model knows.
        scores: their log-probabilities on a grid over the image, (rows, columns, classes), given
            that the material is one of them.
    """

    labels: Integers = field(repr=False)
    shares: dict[str, float]
    unknown: float
    classes: tuple[str, ...] = field(repr=False)
    scores: Floats = field(repr=False)
    _picture: Picture = field(repr=False)

    @classmethod
    def of(cls, picture: Picture, classes: tuple[str, ...], scores: Floats, best: Integers) -> Self:
        """Number the materials of `best`, a grid over the picture of classes or `UNKNOWN`."""
        inside = picture.mask_at(best.shape)
        areas = np.bincount(best[inside] - UNKNOWN, minlength=len(classes) + 1) / inside.sum()
        unknown, *known = areas.tolist()
        found = sorted(np.flatnonzero(known).tolist(), key=lambda one: -known[one])
        numbers = np.zeros(len(classes) + 1, np.min_scalar_type(len(found)))  # `UNKNOWN` is last.
        numbers[found] = np.arange(1, len(found) + 1)
        labels = enlarged(numbers[best] * inside, picture.size)
        shares = {classes[one]: known[one] for one in found}
        return cls(labels, shares, unknown, classes, scores, picture)

    def overlay(self) -> Rgb:
        """The image at working size, its materials tinted and named; (height, width, 3) uint8.

        What is unknown is dark and hatched.
        """
        return named_overlay(self._picture, self.labels, list(self.shares))


def best_classes(scores: Floats) -> Integers:
    """The best class at each point of a grid `_UPSAMPLING` times finer, by interpolated scores."""
    rows, columns = (_UPSAMPLING * count for count in scores.shape[:2])
    coarse, layers = scores.argmax(axis=2), []
    for winner in (winners := np.unique(coarse)):
        # Only near its own cells, or a class that fits neither side would win the seam between two.
        is_near = resize((coarse == winner).astype(np.float32), columns, rows) > 0
        layers.append(np.where(is_near, resize(scores[..., winner], columns, rows), -np.inf))
    return np.asarray(winners[np.argmax(layers, axis=0)])
