"""k-means clustering, for texton vocabularies, signatures and colour palettes."""

from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers


class Clusters(NamedTuple):
    """The result of k-means: (k,) shares of the points, which sum to one, and (k, d) centres."""

    weights: Floats
    centres: Floats


def nearest_centre(points: Floats, centres: Floats) -> Integers:
    """Index of the nearest of (k, d) centres for each of (n, d) points."""
    closeness = points @ centres.T
    closeness -= 0.5 * np.einsum("ij,ij->i", centres, centres)
    nearest: Integers = closeness.argmax(axis=1)
    return nearest


def kmeans(points: Floats, count: int, *, iterations: int = 10) -> Clusters:
    """Cluster (n, d) points by Lloyd's algorithm into at most `count` weighted centres.

    It starts from points evenly spaced in the input, so the result is repeatable. Empty clusters
    are dropped. Unlike scikit-learn's, it costs no import and no set-up on a few hundred points.
    """
    centres = points[np.linspace(0, len(points) - 1, min(count, len(points))).astype(int)]
    for _ in range(iterations):
        nearest = nearest_centre(points, centres)
        members = np.eye(len(centres), dtype=points.dtype).take(nearest, axis=0)
        sizes = np.bincount(nearest, minlength=len(centres)).astype(points.dtype)
        centres = (members.T @ points)[sizes > 0] / sizes[sizes > 0, None]
    return Clusters(sizes[sizes > 0].astype(np.float64) / len(points), centres)
