"""The images that a classifier is fitted to or asked about."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.errors import CollectionError, QueryError
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.forms import Metric
from graindex.search.classification.targets import balanced_sample
from graindex.search.distances.value_sets import value_set
from graindex.search.index.embedder import Embedded, Embedder, Readings, read_facets
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.copies import are_copies

PIXEL_SIDE = 32

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Some rows of a pool of images. Make the pool with `of` or `indexed`, and `take` from it.

    All sets of one pool share what is read or computed about single images and pairs, so many
    splits cost little more than one. Nothing that they share is fitted to labels.

    Attributes:
        descriptors: those to classify by.
        rows: (n,), this set's places in the pool.
        read_values: gives every image of the pool, with at least this descriptor if it has it.
        read_picture: loads the image at a place in the pool.
        embedded: an embedder and what it gives for the pool, where those exist already.
    """

    descriptors: Sequence[Descriptor]
    rows: Integers
    read_values: Callable[[Descriptor], Sequence[Described]]
    read_picture: Callable[[int], Picture] | None = None
    embedded: tuple[Embedder, Embedded] | None = None
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        descriptors: Sequence[Descriptor],
        images: Sequence[Described],
        *,
        picture: Callable[[int], Picture] | None = None,
    ) -> "ImageSet":
        """Images that are described already. Only classifiers on raw pixels call `picture`."""
        return cls(descriptors, np.arange(len(images)), lambda _: images, picture)

    @classmethod
    def indexed(cls, catalogue: Catalogue, index: SearchIndex, image_ids: Integers) -> "ImageSet":
        """Images that a search index holds. Their values and files are read only on demand."""
        removed = CollectionError(f"{catalogue.folder}: images were removed meanwhile; try again")

        def read_values(descriptor: Descriptor) -> list[Described]:
            found = stored_images(catalogue, [descriptor], image_ids)
            if found.keys() != set(image_ids.tolist()):
                raise removed
            return [found[image_id] for image_id in image_ids.tolist()]

        def read_picture(row: int) -> Picture:
            for entry in catalogue.entries(image_ids=[image_ids[row]]):
                return catalogue.picture(entry)
            raise removed

        embedder = Embedder(index.embedder.descriptors, index.embedder.projections, all_axes=True)
        embedded = embedder, index.embed_again(catalogue, embedder, image_ids)
        rows = np.arange(len(image_ids))
        return cls(embedder.descriptors, rows, read_values, read_picture, embedded)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Integers | Flags) -> "ImageSet":
        """Some of these images."""
        return replace(self, rows=self.rows[which])

    def by(self, descriptors: Sequence[Descriptor]) -> "ImageSet":
        """The same images, to be classified by other descriptors."""
        return replace(self, descriptors=descriptors)

    @property
    def images(self) -> list[Described]:
        """Each image with its values of `descriptors`."""
        pools = {one.name: self._pool(one) for one in self.descriptors}
        first = next(iter(pools.values()))
        return [
            replace(
                first[row],
                values={n: p[row].values[n] for n, p in pools.items() if n in p[row].values},
            )
            for row in self.rows
        ]

    def has(self, descriptor: Descriptor) -> Flags:
        """(n,), true for the images with a value of this descriptor."""
        return self._pool_has(descriptor)[self.rows]

    @cached_property
    def embedder(self) -> Embedder:
        """An embedder with all axes: fitted to these images, or to their collection if indexed.

        It never has a tuning, which has seen the labels that calibration holds out.
        """
        if self.embedded:
            return replace(self.embedded[0], descriptors=self.descriptors)
        return replace(
            Embedder.fit(self.descriptors, self._readings(self.descriptors)), all_axes=True
        )

    @cached_property
    def own_vectors(self) -> Floats:
        """(n, dimensions), by this set's own `embedder`."""
        return self.vectors(self.embedder)

    def vectors(self, embedder: Embedder) -> Floats:
        """(n, dimensions), by any embedder."""
        if self.embedded and embedder.is_part_of(self.embedded[0]):
            return embedder.cut_from(self.embedded[0], self.embedded[1].vectors[self.rows])
        return embedder.embed_readings(self._readings(embedder.descriptors), len(self)).vectors

    def embeddings(self, descriptor: Descriptor) -> Floats:
        """(n, length), of a descriptor that every image has. A box's has seen its surroundings."""
        images = (self._pool(descriptor)[row] for row in self.rows)
        values = ({**image.values, **image.in_context}[descriptor.name] for image in images)
        return np.array(list(map(descriptor.form.embed, values)), np.float32)

    def copies_of(self, images: "ImageSet") -> Flags:
        """(len(images), len(self)): true where one of these has the pixels of one of `images`."""
        return are_copies(images.vectors(self.embedder), self.own_vectors)

    def pixels(self) -> Floats:
        """(n, PIXEL_SIDE²) grey levels."""
        if (read := self.read_picture) is None:
            raise QueryError("a classifier on raw pixels needs the image files")

        def small(row: int) -> Floats:
            return resize(read(row).grey, PIXEL_SIDE, PIXEL_SIDE).ravel()

        return np.array([self._once(("pixels", r), small, r) for r in self.rows.tolist()])

    def distances(self, to: "ImageSet", descriptor: Descriptor, metric: Metric) -> Floats:
        """Exact distances, (len(self), len(to)); NaN where either image lacks the descriptor."""
        name, has = descriptor.name, to._pool_has(descriptor)
        table = np.full((len(self), len(to)), np.nan, np.float32)
        columns = np.flatnonzero(has[to.rows])
        if not len(columns):
            return table
        values = [image.values[name] for image in to._pool(descriptor) if name in image.values]
        packed = to._once(("packed", name, metric), value_set, descriptor.form, metric, values)
        targets, places = to.rows[columns], has.cumsum() - 1
        for at in np.flatnonzero(self.has(descriptor)):
            row = self.rows[at]
            value = self._pool(descriptor)[row].values[name]
            if to._shared is self._shared:
                shape = len(has), len(has)
                pairs = self._once(("pairs", name, metric), np.full, shape, np.nan, np.float32)
                if len(new := targets[np.isnan(pairs[row, targets])]):
                    pairs[row, new] = pairs[new, row] = packed.distances(value, places[new])
                table[at, columns] = pairs[row, targets]
            else:
                table[at, columns] = packed.distances(value, places[targets])
        return table

    def _once(self, key: Hashable, compute: Callable[..., Result], *arguments: object) -> Result:
        """What `compute` gives, kept for every set of this pool."""
        if key not in self._shared:
            self._shared[key] = compute(*arguments)
        result: Result = self._shared[key]
        return result

    def _pool(self, descriptor: Descriptor) -> Sequence[Described]:
        return self._once(("values", descriptor.name), self.read_values, descriptor)

    def _pool_has(self, descriptor: Descriptor) -> Flags:
        if self.embedded:
            embedder, (_, present) = self.embedded
            return np.asarray(present @ (np.array(embedder.owners) == descriptor.name))
        return np.array([descriptor.name in one.values for one in self._pool(descriptor)], np.bool_)

    def _readings(self, descriptors: Sequence[Descriptor]) -> dict[str, Readings]:
        taken = {}
        for one in descriptors:
            of_pool = self._once(("readings", one.name), read_facets, [one], self._pool(one))
            for name, (present, vectors) in of_pool.items():
                if (having := present[self.rows]).any():
                    taken[name] = Readings(having, vectors[present.cumsum()[self.rows[having]] - 1])
        return taken


def labelled_images(
    catalogue: Catalogue, index: SearchIndex, most: int
) -> tuple[Integers, list[str]]:
    """The ids and labels of the index's labelled images. Past `most`, large classes are sampled."""
    pairs = catalogue.image_labels()
    image_ids = np.array([image_id for image_id, _ in pairs], np.int64)
    held = np.flatnonzero(index.images.holds(image_ids))
    targets = np.unique([pairs[row][1] for row in held], return_inverse=True)[1]
    chosen = held[balanced_sample(targets, most)]
    return image_ids[chosen], [pairs[row][1] for row in chosen]
