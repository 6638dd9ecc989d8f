"""Finds a texture inside a collection's images: from a swatch to matches and their heat maps.

The order is that of the default ranking, in which images move up by their best parts if the texture
recurs in otherwise different images. Swatches, whole images, tiles and cells are compared in one
facet: the one that the dense features of the collection's `densest` descriptor pool to.
"""

import os
from dataclasses import replace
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
from graindex.indexer.descriptors.base.declaration import DenseFeatures, Descriptor, densest
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.loader import ImageSource
from graindex.search.index.embedder import Embedder
from graindex.search.ranking.by_example import search_by_example
from graindex.search.ranking.examples import (
    AnyBox,
    Example,
    described,
    described_part,
    entry_of,
    source_of,
)
from graindex.search.ranking.matches import Match, matches_of
from graindex.search.ranking.query import Ranking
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
        """The best `k` matches. The first `heat_maps` have one, if their files can be read."""
        if not 1 <= k <= MOST_CANDIDATES:
            raise QueryError(f"k must be from 1 to {MOST_CANDIDATES}, not {k}")
        descriptor, index = densest(self._ranker.descriptors()), self._ranker.index()
        dense, embedder = descriptor.dense, index.embedder
        assert dense
        vector = self._swatch_vector(embedder, descriptor, dense, swatch, box, mask)
        searched = self._searched(swatch, box, mask, where)
        among = None if where is None else self._catalogue.image_ids(where)
        images = candidates(index, dense.facet, vector, among, list(searched))
        if not images:
            return []
        detection = detect(vector, self._with_cells(embedder, dense, images))

        ranking = _reranked(descriptor.name, searched, images, detection, k)
        first = entry_of(self._catalogue, swatch)
        matches = matches_of(self._catalogue, ranking, where=where, first=first)[:k]
        matches = [_as_searched(one, searched.get(one.entry.image_id)) for one in matches]
        cells = self._cells(embedder, dense, [one.entry for one in matches[: max(heat_maps, 0)]])
        heats = {}
        for (image_id, *_), part_score in zip(images, detection.part_scores.tolist(), strict=True):
            if image_id in cells:
                score = searched[image_id].score if image_id in searched else 0
                heats[image_id] = heat_map(cells[image_id], vector, detection, score, part_score)
        return [Find.of(one, heats.get(one.entry.image_id)) for one in matches]

    def _searched(
        self, swatch: Example, box: AnyBox | None, mask: ImageSource | None, where: Filter | None
    ) -> dict[int, Match]:
        """What a default search finds, by image id, best first."""
        matches = search_by_example(
            self._ranker,
            swatch,
            MOST_CANDIDATES,
            text=None,
            item=None,
            unlike=(),
            by=None,
            metric=None,
            box=box,
            mask=mask,
            where=where,
            colour=None,
            direction=False,
            size=False,
            min_score=0,
            every_image=True,
        )
        return {one.entry.image_id: one for one in matches}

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


def _reranked(
    name: str, searched: dict[int, Match], images: list[Parts], detection: Detection, k: int
) -> Ranking:
    """The best `k` images, by the search's distances and scores, promoted for their parts.

    An image that only its parts brought in starts from the distance of the search's last.
    """
    unranked = max((one.distance for one in searched.values()), default=1.0), 0.0
    image_ids = np.array([one.image_id for one in images])
    measured = {image_id: (one.distance, one.score) for image_id, one in searched.items()}
    distances, scores = np.array([measured.get(id_, unranked) for id_ in image_ids]).T
    distances = distances * np.exp(-_PART_WEIGHT * detection.promotions)
    scores = np.maximum(scores, detection.support * detection.promotions)
    order = np.lexsort((-detection.promotions, distances))
    dealt = descending(scores[order], len(order))
    ranking = Ranking.by_one(
        name, image_ids[order], distances[order], dealt, detection.tile_ids[order]
    )
    return ranking.take(np.s_[:k])


def _as_searched(found: Match, searched: Match | None) -> Match:
    """A found match whose distance is split among descriptors as the search's was, if any."""
    if searched is None:
        return found
    factor = found.distance / (searched.distance or 1)
    parts = {name: factor * part for name, part in searched.contributions.items()}
    return replace(found, contributions=parts, missing=searched.missing)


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
