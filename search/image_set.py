"""Described images for classifiers. What many splits need is read or computed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers
from graindex.indexer.descriptors.declaration import Descriptor
from graindex.indexer.descriptors.forms import Metric
from graindex.indexer.errors import QueryError
from graindex.indexer.picture import Picture, resize
from graindex.search.described import Described
from graindex.search.distances import ValueSet, value_set
from graindex.search.space import Readings, read_facets

PIXEL_SIDE = 32


class _Source:
    """The images that several sets are drawn from. Nothing kept here is fitted to them."""

    def __init__(
        self,
        descriptors: Sequence[Descriptor],
        images: Sequence[Described],
        picture: Callable[[int], Picture] | None,
    ) -> None:
        self.descriptors, self.images, self._picture = descriptors, images, picture
        self._packed: dict[tuple[str, Metric], ValueSet] = {}
        self._pairs: dict[tuple[str, Metric], Floats] = {}

    @cached_property
    def facets(self) -> dict[str, Readings]:
        return read_facets(self.descriptors, self.images)

    @cached_property
    def pixels(self) -> Floats:
        if self._picture is None:
            raise QueryError("a classifier on raw pixels needs the image files")
        pictures = map(self._picture, range(len(self.images)))
        return np.array([resize(one.grey, PIXEL_SIDE, PIXEL_SIDE).ravel() for one in pictures])

    def has(self, name: str) -> Flags:
        return np.array([name in image.values for image in self.images], np.bool_)

    def packed(self, descriptor: Descriptor, metric: Metric) -> ValueSet:
        """The values of the images that have them."""
        name = descriptor.name
        if (name, metric) not in self._packed:
            values = [image.values[name] for image in self.images if name in image.values]
            self._packed[name, metric] = value_set(descriptor.form, metric, values)
        return self._packed[name, metric]

    def pairs(self, name: str, metric: Metric) -> Floats:
        """The distances among the images, NaN until they are computed."""
        if (name, metric) not in self._pairs:
            self._pairs[name, metric] = np.full((len(self.images),) * 2, np.nan, np.float32)
        return self._pairs[name, metric]


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Make one with `of`, and `take` each split from it."""

    _source: _Source
    _rows: Integers

    @classmethod
    def of(
        cls,
        descriptors: Sequence[Descriptor],
        images: Sequence[Described],
        *,
        picture: Callable[[int], Picture] | None = None,
    ) -> "ImageSet":
        """
        Args:
            descriptors: those to classify by.
            picture: loads the image with an index. Only classifiers on raw pixels call it.
        """
        return cls(_Source(descriptors, images, picture), np.arange(len(images)))

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: Integers | Flags) -> "ImageSet":
        return replace(self, _rows=self._rows[rows])

    @property
    def descriptors(self) -> Sequence[Descriptor]:
        return self._source.descriptors

    @property
    def images(self) -> list[Described]:
        return [self._source.images[row] for row in self._rows]

    def has(self, descriptor: Descriptor) -> Flags:
        return self._source.has(descriptor.name)[self._rows]

    def facets(self) -> dict[str, Readings]:
        """As `read_facets` gives them."""
        taken = {}
        for name, (present, vectors) in self._source.facets.items():
            if (having := present[self._rows]).any():
                taken[name] = Readings(having, vectors[present.cumsum()[self._rows[having]] - 1])
        return taken

    def pixels(self) -> Floats:
        """(n, PIXEL_SIDE²) grey levels."""
        return self._source.pixels[self._rows]

    def distances(self, to: "ImageSet", descriptor: Descriptor, metric: Metric) -> Floats:
        """Exact distances, (len(self), len(to)); NaN where either image lacks the descriptor."""
        name, shared = descriptor.name, to._source is self._source
        table = np.full((len(self), len(to)), np.nan, np.float32)
        has = to._source.has(name)
        columns = np.flatnonzero(has[to._rows])
        if not len(columns):
            return table
        targets, places = to._rows[columns], has.cumsum() - 1
        packed = to._source.packed(descriptor, metric)
        for at in np.flatnonzero(self.has(descriptor)):
            row = self._rows[at]
            value = self._source.images[row].values[name]
            if shared:
                pairs = self._source.pairs(name, metric)
                if len(new := targets[np.isnan(pairs[row, targets])]):
                    pairs[row, new] = pairs[new, row] = packed.distances(value, places[new])
                table[at, columns] = pairs[row, targets]
            else:
                table[at, columns] = packed.distances(value, places[targets])
        return table
