"""Turns an image's descriptor values into one vector, with a unit-length block for each facet."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from graindex.core.arrays import Flags, Floats, unit_length
from graindex.indexer.catalogue.reader import Catalogue, Crops
from graindex.indexer.catalogue.stored_values import crop_embeddings
from graindex.indexer.descriptors.base.declaration import Descriptor, facets_of
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.facets import Facet, Sizes
from graindex.indexer.descriptors.base.forms import Value
from graindex.search.index.projection import Projection, fit_projection

FACETS_VERSION = 6
"""Raise it when a facet's `read` gives other vectors. Caches are rebuilt, and tunings lapse."""

TUNED = " (tuned)"
"""Follows a facet's name in that of the facet which tuning derives from it."""


class Readings(NamedTuple):
    """One facet's raw vectors for some images, as `Facet.read` gives them, before projection.

    Attributes:
        present: (images,), true for those that have the facet's descriptor.
        vectors: (those images, length).
    """

    present: Flags
    vectors: Floats


class Embedded(NamedTuple):
    """Images after their facets' projections.

    Attributes:
        vectors: (images, dimensions), a unit block per facet, or zeros where it is missing.
        present: (images, facets).
    """

    vectors: Floats
    present: Flags


class FacetMap(Protocol):
    """Maps a facet's (n, length) readings to (n, dimensions) unit vectors."""

    @property
    def dimensions(self) -> int: ...

    def __call__(self, readings: Floats) -> Floats: ...


class Tuning(NamedTuple):
    """Further facets and other weights, as `search.tuning` learns them from labels.

    Attributes:
        maps: by the name of a facet, the map that derives a tuned facet from its readings.
        weights: by name, for the pattern facets and the tuned ones.
        digest: tells one stored tuning from another.
    """

    maps: Mapping[str, FacetMap]
    weights: Mapping[str, float]
    digest: str = ""


UNTUNED = Tuning({}, {})


def basis_of(descriptors: Sequence[Descriptor]) -> str:
    """A version string for some descriptors: it changes whenever their readings would."""
    return " ".join([str(FACETS_VERSION), *(one.fingerprint for one in descriptors)])


def read_facets(
    descriptors: Sequence[Descriptor], images: Sequence[Described]
) -> dict[str, Readings]:
    """The readings of each facet, by name. A facet that no image has is left out."""
    readings: dict[str, Readings] = {}
    for descriptor in descriptors:
        present = np.array([descriptor.name in image.values for image in images])
        having = [image for image in images if descriptor.name in image.values]
        if not having:
            continue
        alone = _embeddings(descriptor, [image.values for image in having])
        in_context = alone
        if any(descriptor.name in image.in_context for image in having):
            in_context = _embeddings(descriptor, [{**i.values, **i.in_context} for i in having])
        sizes = np.array([image.size for image in having], np.float32)
        readings |= _read(descriptor.fused_facets, present, sizes, alone, in_context)
    return readings


def read_stored_facets(
    catalogue: Catalogue,
    descriptors: Sequence[Descriptor],
    crops: Crops,
    only: Container[str] | None = None,
) -> dict[str, Readings]:
    """`read_facets` of crops, straight from their stored bytes: all facets, or `only` some."""
    readings: dict[str, Readings] = {}
    for descriptor in descriptors:
        facets = [one for one in descriptor.fused_facets if only is None or one.name in only]
        if not facets:
            continue
        present, embeddings = crop_embeddings(catalogue, descriptor, crops.id)
        if present.any():
            sizes = crops.box[present, 2:].astype(np.float32)
            readings |= _read(facets, present, sizes, embeddings, embeddings)
    return readings


def _read(
    facets: Sequence[Facet], present: Flags, sizes: Sizes, alone: Floats, in_context: Floats
) -> dict[str, Readings]:
    """The readings of a descriptor's facets, from the embeddings of the images that have it."""
    readings = {}
    for facet in facets:
        vectors = facet.read(in_context if facet.in_context else alone, sizes)
        readings[facet.name] = Readings(present, np.asarray(vectors, np.float32))
    return readings


def _embeddings(descriptor: Descriptor, images: Sequence[Mapping[str, Value]]) -> Floats:
    return np.array([descriptor.form.embed(one[descriptor.name]) for one in images], np.float32)


class _Block(NamedTuple):
    """One block of a vector. `source` names the facet whose readings `project` is applied to."""

    facet: Facet
    descriptor: str
    source: str
    project: FacetMap


@dataclass(frozen=True, eq=False)
class Embedder:
    """Embeds images by the facets of some descriptors.

    Attributes:
        projections: by facet name. A facet that has none is left out.
        all_axes: whether to keep the axes that only classifiers use.
    """

    descriptors: Sequence[Descriptor]
    projections: Mapping[str, Projection]
    tuning: Tuning = UNTUNED
    all_axes: bool = False

    @classmethod
    def fit(cls, descriptors: Sequence[Descriptor], readings: Mapping[str, Readings]) -> "Embedder":
        """Fit each facet's projection to what `read_facets` gave."""
        projections = {
            name: fit_projection(facet, readings[name].vectors)
            for name, (facet, _) in facets_of(descriptors).items()
            if name in readings
        }
        return cls(descriptors, projections)

    @cached_property
    def facets(self) -> list[Facet]:
        """In the order of their blocks."""
        return [block.facet for block in self._blocks]

    @cached_property
    def owners(self) -> list[str]:
        """The name of each facet's descriptor."""
        return [block.descriptor for block in self._blocks]

    @cached_property
    def blocks(self) -> list[slice]:
        """Where each facet lies in a vector."""
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *self._widths]).tolist())]

    @property
    def dimensions(self) -> int:
        return sum(self._widths)

    @cached_property
    def as_tuned(self) -> "Embedder":
        """A copy in which the concept facets that have a tuned weight are broad pattern facets.

        The vectors are the same, but the ranking then uses the learnt weights for those facets, in
        place of its fixed rule for concepts.
        """
        weighed = self.tuning.weights

        def tuned(facet: Facet) -> Facet:
            is_weighed = facet.aspect == "concept" and facet.name in weighed
            return replace(facet, aspect="pattern", broad=True) if is_weighed else facet

        descriptors = [
            replace(one, facets=list(map(tuned, one.facets))) for one in self.descriptors
        ]
        return replace(self, descriptors=descriptors)

    def column(self, facet: str) -> int:
        """The place of a facet among `facets`, `owners` and `blocks`."""
        return [one.name for one in self.facets].index(facet)

    def project(self, facet: str, readings: Floats) -> Floats:
        """One facet's block, (..., width), for (..., length) readings."""
        return self._blocks[self.column(facet)].project(readings)

    def embed(self, images: Sequence[Described]) -> Embedded:
        return self.embed_readings(read_facets(self.descriptors, images), len(images))

    def embed_stored(self, catalogue: Catalogue, crops: Crops) -> Embedded:
        """Embed a batch of crops from their stored values."""
        sources = {block.source for block in self._blocks}
        readings = read_stored_facets(catalogue, self.descriptors, crops, sources)
        return self.embed_readings(readings, len(crops.id))

    def embed_readings(self, readings: Mapping[str, Readings], count: int) -> Embedded:
        """Embed `count` images from what `read_facets` gave."""
        vectors = np.zeros((count, self.dimensions), np.float32)
        present = np.zeros((count, len(self.facets)), np.bool_)
        for column, (block, place) in enumerate(zip(self._blocks, self.blocks, strict=True)):
            if found := readings.get(block.source):
                present[:, column] = found.present
                vectors[found.present, place] = block.project(found.vectors)
        return Embedded(vectors, present)

    def is_part_of(self, other: "Embedder") -> bool:
        """Whether each of its blocks is a prefix of one of `other`'s, as `cut_from` requires."""
        is_untuned = not self.tuning.maps
        return is_untuned and self.projections is other.projections and other.all_axes

    def cut_from(self, other: "Embedder", vectors: Floats) -> Floats:
        """This embedder's vectors, by truncating and normalising the blocks of `other`'s."""
        starts = [other.blocks[other.column(facet.name)].start for facet in self.facets]
        pieces = zip(starts, self._widths, strict=True)
        return np.hstack([unit_length(vectors[:, at : at + width]) for at, width in pieces])

    def per_dimension(self, per_facet: Floats) -> Floats:
        """Repeat each facet's number over its block: (..., facets) to (..., dimensions)."""
        return np.repeat(per_facet, self._widths, axis=-1)

    def per_facet(self, per_dimension: Floats) -> Floats:
        """Sum over each facet's block: (..., dimensions) to (..., facets)."""
        starts = [block.start for block in self.blocks]
        sums: Floats = np.add.reduceat(per_dimension, starts, axis=-1)
        return sums

    @cached_property
    def _widths(self) -> list[int]:
        return [block.project.dimensions for block in self._blocks]

    @cached_property
    def _blocks(self) -> list[_Block]:
        plain, tuned = [], []
        for name, (facet, descriptor) in facets_of(self.descriptors).items():
            if projection := self.projections.get(name):
                used = projection if self.all_axes else projection.for_search()
                plain.append(_Block(facet, descriptor.name, name, used))
            if learnt := self.tuning.maps.get(name):
                # Only the tuning weighs it. It is broad, as it separates classes, not surfaces.
                derived = replace(
                    facet, name=name + TUNED, weight=0, broad=True, aspect="pattern", unrelated=1
                )
                tuned.append(_Block(derived, descriptor.name, name, learnt))
        return plain + tuned
