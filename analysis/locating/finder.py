"""Finds a texture inside a collection's images: from a swatch to matches and their heat maps.

The order is that of the default ranking, in which images move up by their best parts if the texture
recurs in otherwise different images. Swatches, whole images, tiles and cells are compared in one
facet: the one that the dense features of the collection's `densest` descriptor pool to.
"""

import os
from functools import lru_cache, partial

import numpy as np

from graindex.analysis.locating.candidates import MOST_CANDIDATES, candidates
from graindex.analysis.locating.detector import Detection, Parts, detect
from graindex.analysis.locating.finds import Find
from graindex.analysis.locating.heat import heat_map
from graindex.analysis.pooling import FEWEST_CELLS, read_cells, require_texture
from graindex.core.arrays import Floats, unit_length
from graindex.core.errors import ImageError, QueryError
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.catalogue.reader import Entry, Filter
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures, densest
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.loader import ImageSource
from graindex.search.index.embedder import Embedder
from graindex.search.ranking.examples import (
    AnyBox,
    Example,
    described,
    described_part,
    entry_of,
    source_of,
)
from graindex.search.ranking.grouping import results_of
from graindex.search.ranking.matches import as_matches, ranked_members
from graindex.search.ranking.query import Query, Ranking
from graindex.search.ranking.ranker import Ranker
from graindex.search.ranking.scores import descending

_SHORTLIST = 24
"""Among this many best candidates, those without tiles are read and their cells used instead."""

_PART_WEIGHT = 12.0
"""A promotion of p multiplies an image's distance by exp(−12 p)."""

_CLOSE_UPS = (0.62, 0.35)
"""Sides of the central crops of a swatch that are described too, since a tile is a close-up."""

_SMALLEST_CLOSE_UP = 64
_CACHED_IMAGES = 256
"""Images whose cells are kept for the next swatch, at 150 kilobytes each."""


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
        """The best `k` results. The first `heat_maps` have one, if their files can be read."""
        if not 1 <= k <= MOST_CANDIDATES:
            raise QueryError(f"k must be from 1 to {MOST_CANDIDATES}, not {k}")
        catalogue, descriptors = self._catalogue, self._ranker.descriptors()
        index, dense = self._ranker.index(), densest(descriptors).dense
        assert dense
        example = described(catalogue, swatch, descriptors, box=box, mask=mask)
        vector = self._swatch_vector(index.embedder, dense, swatch, example, box, mask)
        among = None if where is None else catalogue.image_ids(where)
        searched = self._ranker.rank(Query(like=[example], among=among), MOST_CANDIDATES)
        images = candidates(index, dense.facet, vector, among, searched.image_ids.tolist())
        if not images:
            return []
        detection = detect(vector, self._with_cells(index.embedder, dense, images))

        place_of = {one.image_id: place for place, one in enumerate(images)}
        searched = _aligned(searched, list(place_of))
        ranking = _promoted(searched, detection)
        members = ranked_members(catalogue, ranking, where, entry_of(catalogue, swatch))
        results = results_of(ranking, members)
        entries = catalogue.entries_of(members.some(results.rows[:k]), where)
        matches = as_matches(catalogue, ranking, results.places[:k], entries)

        heats, to_read = {}, [one.entry for one in matches[: max(heat_maps, 0)]]
        for image_id, cells in self._cells(index.embedder, dense, to_read).items():
            scores = searched.scores[place_of[image_id]], detection.part_scores[place_of[image_id]]
            heats[image_id] = heat_map(cells, vector, detection, *scores)
        return [Find.of(one, heats.get(one.entry.image_id)) for one in matches]

    def _with_cells(
        self, embedder: Embedder, dense: DenseFeatures, images: list[Parts]
    ) -> list[Parts]:
        """The same images, with cells as the parts of those in the shortlist that have no tiles."""
        untiled = [one.image_id for one in images[:_SHORTLIST] if len(one.vectors) == 1]
        cells = self._cells(embedder, dense, self._catalogue.entries(image_ids=untiled))

        def with_cells(one: Parts) -> Parts:
            vectors = np.vstack([one.vectors, *cells[one.image_id]])
            return Parts(one.image_id, vectors, np.zeros(len(vectors), np.int64))

        return [with_cells(one) if one.image_id in cells else one for one in images]

    def _swatch_vector(
        self,
        embedder: Embedder,
        dense: DenseFeatures,
        swatch: Example,
        example: Described,
        box: AnyBox | None,
        mask: ImageSource | None,
    ) -> Floats:
        """A swatch's projected unit vector, from its pixels or else from its `example`."""
        entry = entry_of(self._catalogue, swatch)
        is_offline = entry and not os.path.lexists(entry.path)
        if isinstance(swatch, Described) or is_offline:
            block = embedder.blocks[embedder.column(dense.facet)]
            return embedder.embed([example]).vectors[0, block]
        picture, _ = described_part(self._catalogue, swatch, box=box, mask=mask)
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
                return self._pooled_cells(entry, embedder, dense)
            except ImageError:
                return None

        pairs = zip(entries, in_threads(read, entries, threads=FILES_AT_ONCE), strict=True)
        return {entry.image_id: cells for entry, cells in pairs if cells is not None}


def _aligned(searched: Ranking, image_ids: list[int]) -> Ranking:
    """A search's ranking of these images, in this order.

    An image that the search did not reach gets the distance of its last, and a score of 0.
    """
    place_of = {image_id: place for place, image_id in enumerate(searched.image_ids.tolist())}
    places = np.array([place_of.get(image_id, -1) for image_id in image_ids])
    found, is_reached = searched.take(places), places >= 0
    return found._replace(
        image_ids=np.array(image_ids),
        missing=found.missing & is_reached[:, None],
        scores=found.scores * is_reached,
    )


def _promoted(searched: Ranking, detection: Detection) -> Ranking:
    """Rank the same images again, with the distances shrunk of those that have a good part."""
    parts = searched.parts * np.exp(-_PART_WEIGHT * detection.promotions)[:, None]
    scores = np.maximum(searched.scores, detection.support * detection.promotions)
    order = np.lexsort((-detection.promotions, parts.sum(axis=1)))
    ranking = searched._replace(parts=parts, tile_ids=detection.tile_ids).take(order)
    return ranking._replace(scores=descending(scores[order], len(order)))


def _close_ups(swatch: Picture) -> list[Picture]:
    """Central square crops of a swatch, less those that are tiny or mostly outside its mask."""
    width, height = swatch.size
    crops = [
        swatch.crop(Box((width - side) // 2, (height - side) // 2, side, side))
        for share in _CLOSE_UPS
        if (side := round(share * min(width, height))) >= _SMALLEST_CLOSE_UP
    ]
    return [crop for crop in crops if crop.mask is None or crop.mask.mean() > 0.5]


def _pooled_cells(entry: Entry, embedder: Embedder, dense: DenseFeatures) -> Floats:
    """An image's bilaterally pooled and projected features, (rows, columns, dimensions)."""
    cells = read_cells(entry.load(), dense)
    return cells.bilateral(partial(embedder.project, dense.facet)).reshape(*cells.grid, -1)
