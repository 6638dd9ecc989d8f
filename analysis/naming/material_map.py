"""The result of naming: a label map of an image's materials, made from a grid of class scores."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from graindex.analysis.label_maps import enlarged
from graindex.analysis.overlays import Rgb, named_overlay
from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Picture, resize

_UPSAMPLING = 4


@dataclass(frozen=True, eq=False)
class MaterialMap:
    """The material at every pixel of an image.

    Attributes:
        labels: (height, width) of the image; n is the nth of `shares`, and 0 is transparent.
        shares: the materials found, the largest first, with their share of the image.
        classes: all the materials that the model knows.
        scores: their log-probabilities on a grid over the image, (rows, columns, classes).
    """

    labels: Integers = field(repr=False)
    shares: dict[str, float]
    classes: tuple[str, ...] = field(repr=False)
    scores: Floats = field(repr=False)
    _picture: Picture = field(repr=False)

    @classmethod
    def from_scores(cls, picture: Picture, classes: tuple[str, ...], scores: Floats) -> Self:
        """Give each pixel the best class by (rows, columns, classes) scores over the picture."""
        best = _best_classes(scores)
        inside = picture.mask_at(best.shape)
        areas = dict(Counter(best[inside].tolist()).most_common())
        numbers = np.zeros(len(classes), np.min_scalar_type(len(areas)))
        numbers[list(areas)] = np.arange(1, len(areas) + 1)
        shares = {classes[one]: area / int(inside.sum()) for one, area in areas.items()}
        return cls(enlarged(numbers[best] * inside, picture.size), shares, classes, scores, picture)

    def overlay(self) -> Rgb:
        """The image at working size, its materials tinted and named; (height, width, 3) uint8."""
        return named_overlay(self._picture, self.labels, list(self.shares))


def _best_classes(scores: Floats) -> Integers:
    """The best class at each point of a grid `_UPSAMPLING` times finer, by interpolated scores."""
    rows, columns = (_UPSAMPLING * count for count in scores.shape[:2])
    coarse, layers = scores.argmax(axis=2), []
    for winner in (winners := np.unique(coarse)):
        # Only near its own cells, or a class that fits neither side would win the seam between two.
        is_near = resize((coarse == winner).astype(np.float32), columns, rows) > 0
        layers.append(np.where(is_near, resize(scores[..., winner], columns, rows), -np.inf))
    return np.asarray(winners[np.argmax(layers, axis=0)])
