"""Diffusion on a nearest-neighbour graph (Zhou et al., 2003; Iscen et al., 2017).

Two views of one material can be far apart, yet joined by a chain of views in between. Letting
scores spread along the graph's edges finds such chains.
"""

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.search.ranking.settings import DEFAULT_SETTINGS, RankingSettings

_SHORTEST_EDGE, _LONGEST_EDGE = 0.1, 3.0
"""In neighbourhood radii. The floor keeps a pair of near copies from being a cluster of its own."""

_SMOOTHING_STEPS = 6
_SMALLEST_BLOCK = 32


def neighbour_graph(distances: Floats, neighbours: int, sharpness: float) -> Floats:
    """Symmetric (n, n) edge weights that join each node to its nearest ones.

    An edge of length d weighs exp(−sharpness · d / √(r₁ r₂)), where r is each end's distance to
    its last neighbour. This local scaling (Zelnik-Manor and Perona, 2004) lets tight and loose
    clusters cohere alike. No node is joined to more than a quarter of the others by its own choice.

    Args:
        distances: (n, n), symmetric, and 0 on the diagonal.
    """
    neighbours = min(neighbours, len(distances) // 4)
    radius = np.partition(distances, neighbours, axis=1)[:, neighbours : neighbours + 1] + 1e-6
    near = distances < radius
    near |= near.T
    np.fill_diagonal(near, False)
    rows, columns = np.divmod(np.flatnonzero(near), len(near))
    relative = distances[rows, columns] / np.sqrt(radius[rows, 0] * radius[columns, 0])
    edges = np.zeros_like(distances)
    edges[rows, columns] = np.exp(-sharpness * relative.clip(_SHORTEST_EDGE, _LONGEST_EDGE))
    return edges


def smoothed(values: Floats, distances: Floats, settings: RankingSettings) -> Floats:
    """Average each node's value with those that a short random walk from it meets.

    Args:
        values: (n, ...).
        distances: (n, n), symmetric.
    """
    if not len(values):
        return values
    edges = neighbour_graph(distances, settings.neighbours, settings.edge_sharpness)
    np.fill_diagonal(edges, 1e-20)  # A node with no edge keeps its value.
    steps = settings.smoothing * edges / edges.sum(axis=1, keepdims=True)
    averaged = values
    for _ in range(_SMOOTHING_STEPS):
        averaged = (1 - settings.smoothing) * values + steps @ averaged
    return averaged


def diffusion_matrix(edges: Floats, alpha: float) -> Floats:
    """(I − alpha · D^-½ W D^-½)⁻¹ for (n, n) edge weights W with row sums D.

    W is symmetric, with a zero diagonal. Row i holds the score that reaches each node from a
    source at node i.
    """
    scale = 1 / np.sqrt(edges.sum(axis=1, keepdims=True) + 1e-12)
    system = np.asarray(edges * (-alpha * scale), np.float32)
    system *= scale.T
    np.fill_diagonal(system, 1)
    _invert(system)
    return system


def _invert(matrix: Floats) -> None:
    """Invert a symmetric, positive definite matrix in place, by halves and their Schur complement.

    Nearly all the work is then in matrix products, which at these sizes beat LAPACK's inverse.
    """
    if len(matrix) <= _SMALLEST_BLOCK:
        # NumPy's inverse works in float64 and takes four times as long; SciPy is slow to import.
        matrix[:] = cv2.invert(matrix, flags=cv2.DECOMP_CHOLESKY)[1]
        return
    half = len(matrix) // 2
    first, between, second = matrix[:half, :half], matrix[:half, half:], matrix[half:, half:]
    _invert(first)
    solved = first @ between
    second -= between.T @ solved
    _invert(second)
    between[:] = solved @ -second
    first -= between @ solved.T
    matrix[half:, :half] = between.T


def diffusion_similarity(
    distances: Floats, seeds: int | Integers, settings: RankingSettings = DEFAULT_SETTINGS
) -> Floats:
    """How alike the diffusion from each seed is to that from every node.

    It is the Bhattacharyya coefficient of the two nodes' rows of the diffusion matrix.

    Args:
        distances: (n, n), symmetric.
        seeds: their places, or how many of the first nodes they are.

    Returns:
        (seeds, n), from 0 for nodes in separate clusters to 1 for nodes at one place in a cluster.
    """
    edges = neighbour_graph(distances, settings.neighbours, settings.edge_sharpness)
    scores = diffusion_matrix(edges, settings.alpha)
    totals = scores.clip(0, out=scores).sum(axis=1)
    roots = np.sqrt(scores, out=scores)
    at = np.arange(seeds) if isinstance(seeds, int) else seeds
    return np.asarray(roots[at] @ roots.T / np.sqrt(totals[at, None] * totals))
