"""Segmentation by k-means on each cell's features and position."""

from itertools import pairwise

import numpy as np

from graindex.analysis.segmentation.features import Features
from graindex.analysis.segmentation.statistics import renumbered
from graindex.core.arrays import Floats, Integers, squared_distances
from graindex.core.kmeans import kmeans, nearest_centre

_STARTS = 5
_SAMPLES = 1000
_MOST_CLUSTERS = 16
_LEAST_GAIN = 0.06
"""Another cluster must explain this share of the variance."""


def segment(features: Features, regions: int | None) -> Integers:
    """Label the cells from 0, with `regions` clusters or as many as the elbow method finds."""
    points = features.clustering_points
    centres = _fit(points, regions)[1] if regions else _fit_at_elbow(points)
    return renumbered(nearest_centre(points, centres)).reshape(features.grid)


def _fit(points: Floats, count: int) -> tuple[float, Floats]:
    """The mean squared error and the centres of the best of a few starts."""
    rng = np.random.default_rng(0)
    fits = [kmeans(rng.permutation(points)[:_SAMPLES], count).centres for _ in range(_STARTS)]
    errors = [float(squared_distances(points, centres).min(axis=1).mean()) for centres in fits]
    return min(errors), fits[np.argmin(errors)]


def _fit_at_elbow(points: Floats) -> Floats:
    """The centres for the least k at which one more cluster would gain under `_LEAST_GAIN`."""
    variance = points.var(axis=0).sum()
    fits = (_fit(points, count) for count in range(1, _MOST_CLUSTERS + 1))
    for (error, centres), (next_error, _) in pairwise(fits):
        if error - next_error < _LEAST_GAIN * variance:
            return centres
    return centres
