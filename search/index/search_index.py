"""The searchable form of a collection: an embedder, and tables of image and tile vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np

from graindex.core.arrays import Integers, batches
from graindex.core.threads import each_in_threads, one_blas_thread
from graindex.indexer.catalogue.reader import Catalogue, Crops
from graindex.indexer.catalogue.stored_values import has_values
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.tiles import tile_descriptors
from graindex.search.index.embedder import UNTUNED, Embedded, Embedder, Tuning, read_stored_facets
from graindex.search.index.faiss_index import FaissIndex
from graindex.search.index.vector_table import VectorTable

FITTING_SAMPLE = 4000
"""The most images that the projections are fitted to."""

BATCH = 1000
"""Crops that are read and embedded at once."""


@dataclass(frozen=True, eq=False)
class SearchIndex:
    """An embedder and the vectors that it gave. It is immutable, so threads may share one.

    Attributes:
        images: a row per whole image.
        tiles: a row per tile, by `tile_embedder`; None if no image has tiles.
    """

    embedder: Embedder
    images: VectorTable
    tiles: VectorTable | None = None

    @classmethod
    def build(
        cls, catalogue: Catalogue, descriptors: Sequence[Descriptor], tuning: Tuning = UNTUNED
    ) -> "SearchIndex":
        """Fit an embedder to a sample of the catalogue, and embed every image and tile."""
        crops = catalogue.crops()
        wholes = crops.some(crops.is_whole)
        # The first image with each descriptor joins the sample, however rare that descriptor is.
        firsts = [
            crop_id
            for descriptor in descriptors
            for crop_id, _ in islice(catalogue.all_values(descriptor.fingerprint), 1)
        ]
        chosen = np.isin(wholes.id, [*_sample(wholes, FITTING_SAMPLE).id, *firsts])
        with one_blas_thread():  # While indexing takes every core, several wait for one another.
            readings = read_stored_facets(catalogue, descriptors, wholes.some(chosen))
            fitted = Embedder.fit(descriptors, readings)
        embedder = replace(fitted, tuning=tuning)
        index = cls(embedder, _table(catalogue, embedder, wholes))
        # A writer may have stored the first tiles since the crops were read.
        if crops.is_whole.all() or not has_tiles(catalogue, descriptors):
            return index
        tiles = _table(catalogue, index.tile_embedder, crops.some(~crops.is_whole))
        return replace(index, tiles=tiles)

    @cached_property
    def tile_embedder(self) -> Embedder:
        """Embeds tiles by their few facets, with the projections of whole images."""
        return Embedder(tile_descriptors(self.embedder.descriptors), self.embedder.projections)

    def updated(
        self, catalogue: Catalogue, unchanged: Integers, changed: Integers
    ) -> "SearchIndex":
        """Keep the `unchanged` images, embed the `changed` ones again, and drop all others."""
        crops = catalogue.crops(image_ids=changed)

        def update(table: VectorTable, embedder: Embedder, fresh: Crops) -> VectorTable:
            table = table.keeping(unchanged)
            for batch in _batches(fresh):
                embedded = embedder.embed_stored(catalogue, batch)
                table = table.adding(batch.id, batch.image_id, embedded)
            return table

        images = update(self.images, self.embedder, crops.some(crops.is_whole))
        tiles = self.tiles and update(self.tiles, self.tile_embedder, crops.some(~crops.is_whole))
        return SearchIndex(self.embedder, images, tiles)

    def retuned(self, catalogue: Catalogue, tuning: Tuning) -> "SearchIndex":
        """A copy with the images embedded under another tuning. Tiles are never tuned."""
        embedder, table = replace(self.embedder, tuning=tuning), self.images
        wholes = catalogue.crops(ids=table.crop_ids[table.image_ids > 0].tolist())
        return SearchIndex(embedder, _table(catalogue, embedder, wholes), self.tiles)

    def embed_again(
        self, catalogue: Catalogue, embedder: Embedder, image_ids: Integers
    ) -> Embedded:
        """Embed indexed images by an embedder with the same projections but more axes.

        Blocks that the index holds are copied. Only the rest are computed from stored values.
        """
        rows, held = self.images.rows_of(image_ids), self.embedder
        columns = [held.column(facet.name) for facet in embedder.facets]
        places = list(zip((held.blocks[at] for at in columns), embedder.blocks, strict=True))
        lacking = {
            facet.name: embedder.projections[facet.name]
            for facet, (source, block) in zip(embedder.facets, places, strict=True)
            if source.stop - source.start != block.stop - block.start
        }
        rest = replace(embedder, projections=lacking)

        def embed(batch: slice) -> None:
            stored = self.images.vectors(rows[batch])
            ids, order = np.unique(self.images.crop_ids[rows[batch]], return_inverse=True)
            crops = catalogue.crops(ids=ids)
            fresh = np.zeros((len(ids), rest.dimensions), np.float32)  # Some may be gone.
            fresh[np.isin(ids, crops.id)] = rest.embed_stored(catalogue, crops).vectors
            for facet, (source, block) in zip(embedder.facets, places, strict=True):
                if facet.name in lacking:
                    vectors[batch, block] = fresh[order, rest.blocks[rest.column(facet.name)]]
                else:
                    vectors[batch, block] = stored[:, source]

        vectors = np.empty((len(rows), embedder.dimensions), np.float32)
        list(each_in_threads(embed, batches(len(rows), BATCH)))
        return Embedded(vectors, self.images.present[rows][:, columns])

    def images_with(self, descriptor: Descriptor) -> Integers:
        """The ids of its images that have a value of one of its descriptors."""
        table = self.images
        has_it = table.present[:, self.embedder.owners.index(descriptor.name)]
        return table.image_ids[has_it & (table.image_ids > 0)]

    @property
    def pending(self) -> int:
        """How many images have a row that is still outside FAISS."""
        tables = [table for table in (self.images, self.tiles) if table]
        return len(np.unique(np.concatenate([one.image_ids[len(one.base) :] for one in tables])))

    def compacted(self) -> "SearchIndex":
        """A copy with every row inside FAISS."""
        tiles = self.tiles and self.tiles.compacted()
        return SearchIndex(self.embedder, self.images.compacted(), tiles)


def has_tiles(catalogue: Catalogue, descriptors: Sequence[Descriptor]) -> bool:
    """Whether any tile has a value that a search by these descriptors would use."""
    return any(has_values(catalogue, one, whole=False) for one in tile_descriptors(descriptors))


def _table(catalogue: Catalogue, embedder: Embedder, crops: Crops) -> VectorTable:
    """Embed crops a batch at a time, so that only FAISS's compact form of them is all held."""
    count = len(crops.id)
    sample = _sample(crops, FaissIndex.training_size(count))
    # The rows that train FAISS come first, so that none is embedded twice.
    crops = crops.some(np.argsort(~np.isin(crops.id, sample.id), kind="stable"))
    embed, parts = partial(embedder.embed_stored, catalogue), _batches(crops)
    first = list(each_in_threads(embed, islice(parts, 1 + len(sample.id) // BATCH)))
    is_tuned, present = bool(embedder.tuning.maps), []
    base = FaissIndex.trained(np.vstack([one.vectors for one in first]), count, clustered=is_tuned)
    for batch in chain(first, each_in_threads(embed, parts)):
        base.append(batch.vectors)
        present.append(batch.present)
    no_delta = np.empty((0, embedder.dimensions), np.float32)
    return VectorTable(base, no_delta, crops.id, crops.image_id, np.vstack(present))


def _sample(crops: Crops, size: int) -> Crops:
    return crops.some(np.sort(np.random.default_rng(0).permutation(len(crops.id))[:size]))


def _batches(crops: Crops) -> Iterator[Crops]:
    return map(crops.some, batches(len(crops.id), BATCH))
