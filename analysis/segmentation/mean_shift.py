"""Segmentation by mean shift on each cell's features and position (Comaniciu and Meer, 2002)."""

import numpy as np

from graindex.analysis.segmentation.agglomeration import Ward, agglomerate
from graindex.analysis.segmentation.features import Features
from graindex.analysis.segmentation.statistics import renumbered
from graindex.core.arrays import Floats, Integers, squared_distances
from graindex.core.kmeans import nearest_centre

_SEEDS = 400
_STEPS = 15
_BANDWIDTH = 7.0
_NARROWING = 0.85
_NARROWINGS = 12
_LEAST_SHARE = 0.015
"""A mode that attracts a smaller share of the cells is a border or a blemish, and is dropped."""


def segment(features: Features, regions: int | None) -> Integers:
    """Label the cells from 0 by their nearest mode.

    Given `regions`, the bandwidth narrows until there are enough modes, and any surplus is merged.
    """
    points = features.clustering_points
    seeds = np.random.default_rng(0).permutation(points)[:_SEEDS]
    least_share = min(_LEAST_SHARE, 0.1 / (regions or 1))
    for bandwidth in _BANDWIDTH * _NARROWING ** np.arange(_NARROWINGS):
        peaks = modes(points, seeds, float(bandwidth))
        shares = np.bincount(nearest_centre(points, peaks), minlength=len(peaks)) / len(points)
        peaks = peaks[shares >= min(least_share, shares.max())]
        if len(peaks) >= (regions or 1):
            break
    labels = renumbered(nearest_centre(points, peaks)).reshape(features.grid)
    return agglomerate(labels, Ward(features.points, labels), count=regions) if regions else labels


def modes(points: Floats, seeds: Floats, bandwidth: float) -> Floats:
    """The density modes of (n, d) points that mean shift reaches from seeds, highest first.

    The kernel is Epanechnikov's, so a step goes to the mean of the points within the bandwidth.
    """
    for _ in range(_STEPS):
        in_reach = (squared_distances(seeds, points) < bandwidth**2).astype(points.dtype)
        counts = in_reach.sum(axis=1, keepdims=True)
        seeds = in_reach @ points / counts
    seeds = seeds[np.argsort(-counts[:, 0], kind="stable")]
    beside_a_higher = np.tril(squared_distances(seeds, seeds) < bandwidth**2, -1).any(axis=1)
    return np.asarray(seeds[~beside_a_higher])
