"""Clusters a collection without its labels, and arranges the clusters on a grid."""

import math

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers, batches, squared_distances, unit_length
from graindex.core.kmeans import nearest_centre
from graindex.core.pca import principal_axes
from graindex.search.browsing.stored_vectors import Rows
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.weighting import split_among_facets

_SHARES = {"pattern": 0.5, "concept": 0.4, "colour": 0.1}
"""The weight of each aspect. Colour has more than in a search: people compare it first."""

_DIMENSIONS = 48
_SAMPLE = 3000
_BATCH = 4096
_SORTING_ROUNDS = 24


def appearances(index: SearchIndex, image_ids: Integers) -> Rows:
    """Short unit vectors of pattern, concepts and colour, for those images that are searchable."""
    embedder, table = index.embedder, index.images
    rows = table.rows_of(image_ids)
    image_ids, rows = image_ids[rows >= 0], rows[rows >= 0]
    if not len(rows):
        return Rows(image_ids, np.empty((0, _DIMENSIONS), np.float32))
    shares = dict(_SHARES)
    if not any(facet.aspect == "concept" for facet in embedder.facets):
        shares["pattern"] += shares.pop("concept")
    weights = split_among_facets(
        shares, np.array([facet.weight for facet in embedder.facets]), embedder
    )
    scale = np.sqrt(embedder.per_dimension(weights), dtype=np.float32)
    sample = table.vectors(rows[_sample(len(rows))]) * scale
    axes = principal_axes(sample, _DIMENSIONS).axes * scale[:, None]
    reduced = [table.vectors(rows[batch]) @ axes for batch in batches(len(rows), _BATCH)]
    return Rows(image_ids, unit_length(np.vstack(reduced)))


def clusters(vectors: Floats, count: int) -> list[Integers]:
    """The rows of at most `count` clusters: the largest first, each with its most typical first.

    Ward's linkage divides a sample, and every row then joins the nearest centre.
    """
    from scipy.cluster.hierarchy import fcluster, ward

    if len(vectors) <= count:
        return list(np.arange(len(vectors))[:, None])
    sample = vectors[_sample(len(vectors))]
    owners = fcluster(ward(sample), count, "maxclust")
    centres = np.array([sample[owners == owner].mean(axis=0) for owner in np.unique(owners)])
    parts = batches(len(vectors), _BATCH)
    nearest = np.concatenate([nearest_centre(vectors[batch], centres) for batch in parts])
    order = np.lexsort((np.linalg.norm(vectors - centres[nearest], axis=1), nearest))
    found = np.split(order, np.flatnonzero(np.diff(nearest[order])) + 1)
    return sorted(found, key=len, reverse=True)


def natural_count(images: int) -> int:
    """The default number of groups. It errs high: users can merge groups, but not split one."""
    return min(60, max(2, round(1.5 * math.sqrt(images))))


def arranged(vectors: Floats, columns: int) -> Integers:
    """An order in which to fill a grid, row by row, so that neighbours are alike.

    Linear assignment sorting (Barthel, Hezel, Jung and Schall, 2023): blur the grid, move every
    vector to the place that it now suits best, and repeat with less blur.
    """
    from scipy.optimize import linear_sum_assignment

    count, length = vectors.shape
    rows = math.ceil(count / columns)
    order: Integers = np.random.default_rng(0).permutation(count)
    grid = np.zeros((rows * columns, length + 1), np.float32)
    grid[:count, -1] = 1  # Counts the weight that a place gets from places that are filled.
    for blur in np.geomspace(max(rows, columns) / 3, 0.8, _SORTING_ROUNDS):
        grid[:count, :-1] = vectors[order]
        blurred = cv2.GaussianBlur(grid.reshape(rows, columns, -1), (0, 0), blur)
        wanted = np.reshape(blurred, grid.shape)[:count].astype(np.float32)
        costs = squared_distances(wanted[:, :-1] / wanted[:, -1:], vectors)
        order = linear_sum_assignment(costs)[1]
    return order


def _sample(count: int) -> Integers:
    return np.random.default_rng(0).permutation(count)[:_SAMPLE]
