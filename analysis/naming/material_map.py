"""The result of naming: a label map of an image's materials."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from graindex.analysis.label_maps import enlarged
from graindex.analysis.naming.key import keyed_overlay
from graindex.analysis.overlays import Rgb, named_overlay
from graindex.core.arrays import Floats, Integers, batches
from graindex.indexer.decoding.picture import Picture, resize

UNKNOWN = -1
"""In a map of classes, a material that is none of them."""

FIRST_CODE = 2
"""In a map of codes, that of class 0. The code of `UNKNOWN` is 1, and 0 is transparent."""

_UPSAMPLING = 4
_STRIP_ROWS = 256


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
        cell_size: the side of a cell in pixels, if the image was named in sections, at the scale
            of the training images. None if it was named whole.
    """

    labels: Integers = field(repr=False)
    shares: dict[str, float]
    unknown: float
    classes: tuple[str, ...] = field(repr=False)
    scores: Floats = field(repr=False)
    cell_size: float | None
    _picture: Picture = field(repr=False)

    @classmethod
    def of(cls, picture: Picture, classes: tuple[str, ...], scores: Floats, best: Integers) -> Self:
        """Number the materials of `best`, a grid over the picture of classes or `UNKNOWN`."""
        codes = ((best + FIRST_CODE) * picture.mask_at(best.shape)).astype(np.uint16)
        return cls.coded(picture, classes, scores, codes, None)

    @classmethod
    def coded(
        cls,
        picture: Picture,
        classes: tuple[str, ...],
        scores: Floats,
        codes: Integers,
        cell_size: float | None,
    ) -> Self:
        """Number the materials of a grid of codes (see `FIRST_CODE`), which is overwritten."""
        # By strips, since counting and indexing both copy their input at 8 bytes a pixel.
        strips = [codes[rows] for rows in batches(len(codes), _STRIP_ROWS)]
        count = FIRST_CODE + len(classes)
        areas = np.sum([np.bincount(strip.ravel(), minlength=count) for strip in strips], axis=0)
        unknown, *known = (areas[1:] / areas[1:].sum()).tolist()
        found = sorted(np.flatnonzero(known).tolist(), key=lambda one: -known[one])
        numbers = np.zeros(count, np.min_scalar_type(len(found)))
        numbers[FIRST_CODE:][found] = np.arange(1, len(found) + 1)
        for strip in strips:
            strip[:] = numbers[strip]
        labels = codes.astype(numbers.dtype, copy=False)
        if cell_size is None:
            labels = enlarged(labels, picture.size)
        shares = {classes[one]: known[one] for one in found}
        return cls(labels, shares, unknown, classes, scores, cell_size, picture)

    def overlay(self, *, keyed: bool = False) -> Rgb:
        """The image at working size, its materials tinted and named; (height, width, 3) uint8.

        What is unknown is dark and hatched. An image that was named in sections is drawn larger,
        with numbers for names and a key below it. `keyed` gives any image that key.
        """
        if self.cell_size is None and not keyed:
            return named_overlay(self._picture, self.labels, list(self.shares))
        return keyed_overlay(self._picture, self.labels, self.shares, self.unknown)


def best_classes(scores: Floats) -> Integers:
    """The best class at each point of a grid `_UPSAMPLING` times finer, by interpolated scores."""
    rows, columns = (_UPSAMPLING * count for count in scores.shape[:2])
    coarse, layers = scores.argmax(axis=2), []
    for winner in (winners := np.unique(coarse)):
        # Only near its own cells, or a class that fits neither side would win the seam between two.
        is_near = resize((coarse == winner).astype(np.float32), columns, rows) > 0
        layers.append(np.where(is_near, resize(scores[..., winner], columns, rows), -np.inf))
    return np.asarray(winners[np.argmax(layers, axis=0)])
