"""Finds a texture inside a collection's images: from a swatch to matches and their heat maps.

Swatches, whole images, tiles and cells are all compared in one facet: the one that the dense
features of the collection's `densest` descriptor pool to.
"""

import os
from functools import lru_cache

import numpy as np

from graindex.analysis.locating.candidates import MOST_CANDIDATES, candidates
from graindex.analysis.locating.detector import detect
from graindex.analysis.locating.finds import Find
from graindex.analysis.pooling import FEWEST_CELLS, read_cells, require_texture
from graindex.core.arrays import Floats, unit_length
from graindex.core.errors import ImageError, QueryError
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.catalogue.reader import Entry, Filter
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures, Descriptor, densest
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.loader import ImageSource
from graindex.search.index.embedder import Embedder
from graindex.search.ranking.examples import (
    AnyBox,
    Example,
    described,
    entry_of,
    picture_of,
    source_of,
)
from graindex.search.ranking.matches import matches_of
from graindex.search.ranking.query import Ranking
from graindex.search.ranking.ranker import Ranker

_SHORTLIST = 24
"""Among this many best candidates, those without tiles are read and their cells used instead."""

_CLOSE_UPS = (0.62, 0.35)
"""Sides of the central crops of a swatch that are described too, since a tile is a close-up."""

_SMALLEST_CLOSE_UP = 64
_CACHED_IMAGES = 256
"""Images whose cells are kept for the next swatch, at under half a megabyte each."""


class Finder:
    """Runs `Collection.find`, and caches the cells of the images read. Threads may share one."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._catalogue = ranker, ranker.catalogue
        self._pooled_cells = lru_cache(_CACHED_IMAGES)(_pooled_cells)

    def find(
        self,
        swatch: Example,
        k: int,
        box: AnyBox | None,
        mask: ImageSource | None,
        where: Filter | None,
        heat_maps: int,
    ) -> list[Find]:
        """The best `k` matches. The first `heat_maps` have one, if their files can be read."""
        if not 1 <= k <= MOST_CANDIDATES:
            raise QueryError(f"k must be from 1 to {MOST_CANDIDATES}, not {k}")
        descriptor, index = densest(self._ranker.descriptors()), self._ranker.index()
        dense, embedder = descriptor.dense, index.embedder
        assert dense
        vector = self._swatch_vector(embedder, descriptor, dense, swatch, box, mask)
        among = None if where is None else self._catalogue.image_ids(where)
        images = candidates(index, dense.facet, vector, among)
        if not images:
            return []

        untiled = [one.image_id for one in images[:_SHORTLIST] if len(one.vectors) == 1]
        cells = self._cells(embedder, dense, self._catalogue.entries(image_ids=untiled))
        for place, one in enumerate(images[:_SHORTLIST]):
            if one.image_id in cells:
                parts = np.vstack([one.vectors, *cells[one.image_id]])
                images[place] = one._replace(
                    vectors=parts, tile_ids=one.tile_ids.repeat(len(parts))
                )

        detections, detector = detect(vector, images)
        image_ids, distances, tile_ids = map(np.array, zip(*detections[:k], strict=True))
        ranking = Ranking.by_one(
            descriptor.name, image_ids, distances, (1 - distances).clip(0, 1), tile_ids
        )
        first = entry_of(self._catalogue, swatch)
        matches = matches_of(self._catalogue, ranking, where=where, first=first)[:k]
        cells = self._cells(embedder, dense, [one.entry for one in matches[: max(heat_maps, 0)]])
        responses = {image_id: grid @ detector for image_id, grid in cells.items()}
        return [Find.from_responses(one, responses.get(one.entry.image_id)) for one in matches]

    def _swatch_vector(
        self,
        embedder: Embedder,
        descriptor: Descriptor,
        dense: DenseFeatures,
        swatch: Example,
        box: AnyBox | None,
        mask: ImageSource | None,
    ) -> Floats:
        """A swatch's projected unit vector, from its pixels or else from its stored values."""
        entry = entry_of(self._catalogue, swatch)
        is_offline = entry and not os.path.lexists(entry.path)
        if isinstance(swatch, Described) or is_offline:
            stored = described(self._catalogue, swatch, [descriptor], box=box, mask=mask)
            block = embedder.blocks[embedder.column(dense.facet)]
            return embedder.embed([stored]).vectors[0, block]
        picture = picture_of(self._catalogue, swatch, box=box, mask=mask)
        require_texture(picture, source_of(swatch).name)
        views = [picture, *_close_ups(picture)]
        means = np.array([read_cells(view, dense, most=FEWEST_CELLS).mean() for view in views])
        return unit_length(embedder.project(dense.facet, means).sum(axis=0))

    def _cells(
        self, embedder: Embedder, dense: DenseFeatures, entries: list[Entry]
    ) -> dict[int, Floats]:
        """Projected cells, (rows, columns, dimensions), by the id of each readable image."""

        def read(entry: Entry) -> Floats | None:
            try:
                return embedder.project(dense.facet, self._pooled_cells(entry, dense))
            except ImageError:
                return None

        pairs = zip(entries, in_threads(read, entries, threads=FILES_AT_ONCE), strict=True)
        return {entry.image_id: cells for entry, cells in pairs if cells is not None}


def _close_ups(swatch: Picture) -> list[Picture]:
    """Central square crops of a swatch, less those that are tiny or mostly outside its mask."""
    width, height = swatch.size
    crops = [
        swatch.crop(Box((width - side) // 2, (height - side) // 2, side, side))
        for share in _CLOSE_UPS
        if (side := round(share * min(width, height))) >= _SMALLEST_CLOSE_UP
    ]
    return [crop for crop in crops if crop.mask is None or crop.mask.mean() > 0.5]


def _pooled_cells(entry: Entry, dense: DenseFeatures) -> Floats:
    """An image's bilaterally pooled features, (rows, columns, length) float16."""
    cells = read_cells(entry.load(), dense)
    return cells.bilateral().reshape(*cells.grid, -1).astype(np.float16)
