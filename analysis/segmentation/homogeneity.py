"""Tests whether a segmented picture shows one material after all.

Segmentation puts borders where the features change most, so it finds some in one material too:
along the grain of wood, a row of bricks or a fall of light. There, lines parallel to the border
show steps of much the same size. Between two materials, the step at the border stands alone.
"""

import math

import cv2
import numpy as np

from graindex.analysis.segmentation.agglomeration import BAND, border_lengths
from graindex.analysis.segmentation.statistics import means, regularised
from graindex.core.arrays import Flags, Floats, Integers

_PARALLELS = 12  # How many lines on each side a border is compared with, one cell apart.
_SPREADS, _LEAST_PROMINENCES = (7.0, 9.0), (4.2, 3.2)
"""As the variance between the regions' means rises over this range, a border needs less prominence.

Between two halves of a picture, the step must be twice its prominence times those at the parallels.
"""


def is_one_material(vectors: Floats, labels: Integers) -> bool:
    """Whether no border between two regions stands out from the lines parallel to it.

    One prominent border keeps all the others. A true border can be faint, as between two kinds of
    foliage, and is the more believable in a picture that is known to hold several materials. So is
    a border in a picture whose regions differ much, as those of a room do.

    Args:
        vectors: (rows, columns, dimensions).
        labels: (rows, columns), from 0 without gaps.
    """
    centres = means(vectors, labels)[labels]
    least = np.interp(centres.var(axis=(0, 1)).sum(), _SPREADS, _LEAST_PROMINENCES)
    return all(
        _prominence(vectors, labels == one, labels == other) < least
        for one, neighbours in enumerate(border_lengths(labels))
        for other in neighbours
        if one < other
    )


def _prominence(vectors: Floats, first: Flags, second: Flags) -> float:
    """The step at two regions' border, relative to the steps at parallel lines inside them.

    Like a two-sample t statistic, it is |step| / RMS(parallel steps) · √(p₁p₂ / (p₁ + p₂)), where
    p is a region's share of the picture. Steps are measured on the regions' linear discriminant,
    and each line counts by its length. It is 0 if a region is too thin to hold such a line, as the
    margin of a scan is.
    """
    values = vectors @ _discriminant(vectors[first], vectors[second])
    edges: list[float] = []
    steps: list[float] = []
    lengths: list[float] = []
    for region, other in ((first, second), (second, first)):
        levels, sizes = _profile(values, region, other)
        if not sizes[BAND:].any():
            return 0
        edges.append(levels[0])
        steps.extend((levels[BAND:] - levels[:-BAND])[:_PARALLELS])
        lengths.extend(np.minimum(sizes[BAND:], sizes[:-BAND])[:_PARALLELS])
    usual = math.sqrt(np.average(np.square(steps), weights=lengths) + 1e-9)
    share = 1 / (1 / first.mean() + 1 / second.mean())
    return float(abs(edges[0] - edges[1]) / usual * math.sqrt(share))


def _discriminant(first: Floats, second: Floats) -> Floats:
    """Fisher's linear discriminant of two (n, dimensions) samples: Σ⁻¹(m₁ − m₂), Σ pooled."""
    residuals = np.vstack([first - first.mean(axis=0), second - second.mean(axis=0)])
    pooled = regularised(residuals.T @ residuals / len(residuals))
    return np.asarray(np.linalg.solve(pooled, first.mean(axis=0) - second.mean(axis=0)))


def _profile(values: Floats, region: Flags, other: Flags) -> tuple[Floats, Floats]:
    """The mean of a region's values by distance from another region, and the cells in each mean.

    Entry i is for the band, `BAND` cells wide, that starts i cells from the border.
    """
    distances = cv2.distanceTransform((~other).view(np.uint8), cv2.DIST_C, 3)
    depths = distances[region].astype(np.intp) - 1
    sums, sizes = (
        np.convolve(np.bincount(depths, weights), np.ones(BAND))[BAND - 1 :]
        for weights in (values[region], None)
    )
    return sums / np.maximum(sizes, 1), sizes
