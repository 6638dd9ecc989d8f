"""Finds a texture inside a collection's images: from a swatch to matches and their heat maps."""

import os
from dataclasses import replace
from functools import lru_cache

import numpy as np

from graindex.analysis.grid import FEWEST_CELLS, read_cells, require_texture
from graindex.analysis.locating.detector import Parts, heat_map, hottest_box, sightings
from graindex.analysis.locating.finds import Find
from graindex.core.arrays import Floats, Integers, unit_length
from graindex.core.errors import ImageError, QueryError
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.catalogue.reader import Entry, Filter
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures, Descriptor, densest
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.loader import ImageSource, load
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.examples import (
    AnyBox,
    Example,
    described,
    entry_of,
    picture_of,
    source_of,
)
from graindex.search.ranking.matches import Match, matches_of
from graindex.search.ranking.query import Ranking
from graindex.search.ranking.ranker import Ranker

_CANDIDATES, _SHORTLIST = 400, 24
_TILES_SEARCHED = 4000
_ZOOMS = (0.62, 0.35)
"""Sides of the middle parts of a swatch that are described too, since a tile is a close-up."""

_SMALLEST_ZOOM = 64
_REMEMBERED = 256
"""Images whose cells are kept for the next swatch, at under half a megabyte each."""


class _Locator:
    """Works on the one facet that whole images, tiles and cells have in common."""

    def __init__(self, index: SearchIndex, descriptor: Descriptor) -> None:
        self._index, self.descriptor = index, descriptor.name
        assert descriptor.dense
        self.dense = descriptor.dense
        self._facet = self.dense.facet
        self._column = index.embedder.column(self._facet)
        self.block = index.embedder.blocks[self._column]

    def project(self, vectors: Floats) -> Floats:
        return self._index.embedder.project(self._facet, vectors)

    def swatch_vector(self, swatch: Picture) -> Floats:
        (width, height), views = swatch.size, [swatch]
        for side in (round(zoom * min(swatch.size)) for zoom in _ZOOMS):
            if side >= _SMALLEST_ZOOM:
                views.append(
                    swatch.crop(Box((width - side) // 2, (height - side) // 2, side, side))
                )
        means = [
            read_cells(view, self.dense, most=FEWEST_CELLS).mean()
            for view in views
            if view is swatch or view.mask is None or view.mask.mean() > 0.5
        ]
        return unit_length(self.project(np.array(means)).sum(axis=0))

    def candidates(self, swatch: Floats, among: Integers | None) -> list[Parts]:
        """The images with a stored part most like the swatch, best first."""
        images, tiles = self._index.images, self._index.tiles
        target = np.zeros(self._index.embedder.blocks[-1].stop, np.float32)
        target[self.block] = swatch
        weights = np.eye(len(self._index.embedder.facets))[self._column]
        image_ids = images.image_ids[images.search(target, weights, _CANDIDATES, among)]
        if tiles:
            near = tiles.search(swatch, np.ones(1), _TILES_SEARCHED, among)
            image_ids = np.union1d(image_ids, tiles.image_ids[near])
            image_ids = image_ids[images.rows_of(image_ids) >= 0]
        vectors = images.vectors(images.rows_of(image_ids))[:, self.block]
        owners, tile_ids = image_ids, np.zeros_like(image_ids)
        if tiles:
            rows = np.flatnonzero(np.isin(tiles.image_ids, image_ids) & tiles.present[:, 0])
            vectors = np.vstack([vectors, tiles.vectors(rows)])
            owners = np.append(owners, tiles.image_ids[rows])
            tile_ids = np.append(tile_ids, tiles.crop_ids[rows])
        vectors = unit_length(vectors)
        found = [
            Parts(id_, vectors[own := owners == id_], tile_ids[own]) for id_ in image_ids.tolist()
        ]
        return sorted(found, key=lambda one: -(one.vectors @ swatch).max())[:_CANDIDATES]


class Finder:
    """Remembers the cells of the images that it has read. Threads may share one."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._catalogue = ranker, ranker.catalogue
        self._pooled_cells = lru_cache(_REMEMBERED)(_pooled_cells)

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
        if not 1 <= k <= _CANDIDATES:
            raise QueryError(f"k must be from 1 to {_CANDIDATES}, not {k}")
        descriptor = densest(self._ranker.descriptors())
        locator = _Locator(self._ranker.index(), descriptor)
        vector = self._swatch_vector(locator, swatch, box, mask)
        among = None if where is None else self._catalogue.image_ids(where)
        images = locator.candidates(vector, among)
        if not images:
            return []

        # A small image has no tiles, so the cells of the likeliest ones stand in for them.
        small = [one.image_id for one in images[:_SHORTLIST] if len(one.vectors) == 1]
        cells = self._cells(locator, self._catalogue.entries(image_ids=small))
        for place, one in enumerate(images[:_SHORTLIST]):
            if one.image_id in cells:
                parts = np.vstack([one.vectors, *cells[one.image_id]])
                images[place] = one._replace(
                    vectors=parts, tile_ids=one.tile_ids.repeat(len(parts))
                )

        seen, detector = sightings(vector, images)
        image_ids, distances, tile_ids = map(np.array, zip(*seen[:k], strict=True))
        ranking = Ranking.by_one(descriptor.name, image_ids, distances, tile_ids)
        first = entry_of(self._catalogue, swatch)
        matches = matches_of(self._catalogue, ranking, where=where, first=first)[:k]
        cells = self._cells(locator, [match.entry for match in matches[: max(heat_maps, 0)]])
        return [_with_heat(match, cells.get(match.entry.image_id), detector) for match in matches]

    def _swatch_vector(
        self, locator: _Locator, swatch: Example, box: AnyBox | None, mask: ImageSource | None
    ) -> Floats:
        entry = entry_of(self._catalogue, swatch)
        is_away = entry and not os.path.lexists(entry.path)
        if isinstance(swatch, Described) or is_away:
            needed = self._ranker.descriptors([locator.descriptor])
            stored = described(self._catalogue, swatch, needed, box=box, mask=mask)
            return self._ranker.index().embedder.embed([stored]).vectors[0, locator.block]
        picture = picture_of(self._catalogue, swatch, box=box, mask=mask)
        require_texture(picture, source_of(swatch).name)
        return locator.swatch_vector(picture)

    def _cells(self, locator: _Locator, entries: list[Entry]) -> dict[int, Floats]:
        """The projected cells of each image that has a readable file."""

        def read(entry: Entry) -> Floats | None:
            try:
                return locator.project(self._pooled_cells(entry, locator.dense))
            except ImageError:
                return None

        pairs = zip(entries, in_threads(read, entries, threads=FILES_AT_ONCE), strict=True)
        return {entry.image_id: cells for entry, cells in pairs if cells is not None}


def _pooled_cells(entry: Entry, dense: DenseFeatures) -> Floats:
    cells = read_cells(load(entry.path, page=entry.page), dense)
    return cells.by_region().reshape(*cells.grid, -1).astype(np.float16)


def _with_heat(match: Match, cells: Floats | None, detector: Floats) -> Find:
    if cells is None:
        return Find(**vars(match))
    heat = heat_map(cells, detector)
    box = hottest_box(heat, (match.entry.width, match.entry.height))
    return Find(**vars(replace(match, box=box or match.box)), heat=heat)
