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
    index: SearchIndex, facet: str, swatch: Floats, among: Integers | None
) -> list[Parts]:
    """The images whose whole or best tile is most like a swatch in one facet, best first.

    Tiles take part only if they carry that facet.

    Args:
        swatch: (dimensions,), a unit vector in the facet's projection.
        among: the ids of the images to consider; None for all.
    """
    tables = [(index.images, index.embedder, MOST_CANDIDATES)]
    if index.tiles and any(one.name == facet for one in index.tile_embedder.facets):
        tables.append((index.tiles, index.tile_embedder, _TILES_SEARCHED))
    nearest = [
        _nearest_images(table, embedder, facet, swatch, count, among)
        for table, embedder, count in tables
    ]
    image_ids = np.unique(np.concatenate(nearest))
    image_ids = image_ids[index.images.holds(image_ids)]

    vectors, owners, tile_ids = [], [], []
    for table, embedder, _ in tables:
        column, is_tile = embedder.column(facet), table is index.tiles
        rows = np.flatnonzero(np.isin(table.image_ids, image_ids) & table.present[:, column])
        vectors.append(unit_length(table.vectors(rows)[:, embedder.blocks[column]]))
        owners.append(table.image_ids[rows])
        tile_ids.append(table.crop_ids[rows] * is_tile)
    vector_of, owner_of, tile_of = np.vstack(vectors), np.hstack(owners), np.hstack(tile_ids)
    found = [
        Parts(image_id, vector_of[own := owner_of == image_id], tile_of[own])
        for image_id in np.unique(owner_of).tolist()
    ]
    return sorted(found, key=lambda one: -(one.vectors @ swatch).max())[:MOST_CANDIDATES]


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
