"""Retrieves the images that may contain a texture, with the stored vectors of their parts."""

import numpy as np

from graindex.analysis.locating.detector import Parts
from graindex.core.arrays import Floats, Integers, unit_length
from graindex.search.index.embedder import Embedder
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.vector_table import VectorTable

MOST_CANDIDATES = 400
_TILES_SEARCHED = 4000


def candidates(
    index: SearchIndex, facet: str, swatch: Floats, among: Integers | None, ranked: list[int]
) -> list[Parts]:
    """The `ranked` images in order, then others with a part like the swatch in one facet.

    Tiles take part only if they carry that facet.

    Args:
        swatch: (dimensions,), a unit vector in the facet's projection.
        among: the ids of the images to consider; None for all.
        ranked: the ids of the images that the default ranking found, best first.
    """
    tables = [(index.images, index.embedder, MOST_CANDIDATES)]
    if index.tiles and any(one.name == facet for one in index.tile_embedder.facets):
        tables.append((index.tiles, index.tile_embedder, _TILES_SEARCHED))
    nearest = [
        _nearest_images(table, embedder, facet, swatch, count, among)
        for table, embedder, count in tables
    ]
    image_ids = np.unique(np.concatenate([*nearest, np.array(ranked, np.int64)]))
    image_ids = image_ids[index.images.holds(image_ids)]

    vectors, owners, tile_ids = [], [], []
    for table, embedder, _ in tables:
        column, is_tile = embedder.column(facet), table is index.tiles
        rows = np.flatnonzero(table.belongs_to(image_ids) & table.present[:, column])
        vectors.append(unit_length(table.vectors(rows)[:, embedder.blocks[column]]))
        owners.append(table.image_ids[rows])
        tile_ids.append(table.crop_ids[rows] * is_tile)
    vector_of, owner_of, tile_of = np.vstack(vectors), np.hstack(owners), np.hstack(tile_ids)
    found = {
        image_id: Parts(image_id, vector_of[own := owner_of == image_id], tile_of[own])
        for image_id in np.unique(owner_of).tolist()
    }
    closest = sorted(found, key=lambda image_id: -(found[image_id].vectors @ swatch).max())
    chosen = dict.fromkeys([*ranked, *closest[:MOST_CANDIDATES]])
    return [found[image_id] for image_id in chosen if image_id in found]


def _nearest_images(
    table: VectorTable,
    embedder: Embedder,
    facet: str,
    swatch: Floats,
    count: int,
    among: Integers | None,
) -> Integers:
    """The image ids of the `count` rows of a table that are nearest to a swatch in one facet."""
    column, query = embedder.column(facet), np.zeros(embedder.dimensions, np.float32)
    query[embedder.blocks[column]] = swatch
    weights = np.eye(len(embedder.facets))[column]
    return table.image_ids[table.search(query, weights, count, among)]
