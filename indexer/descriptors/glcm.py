"""Statistics of grey-level co-occurrence matrices (Haralick, Shanmugam and Dinstein, 1973).

A matrix p(i, j) holds how often grey levels i and j lie a given distance apart, at a given angle.
As in the paper, levels are equally frequent, and each statistic is summarised by its mean and its
range over four angles.
"""

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import Curves, Drawing, Explainer
from graindex.indexer.descriptors.base.forms import Vector

LEVELS = 16
DISTANCES = (1, 2, 4, 8)
"""In pixels of the picture at working size."""

STATISTICS = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")
"""As scikit-image's `graycoprops` defines them."""

_UNITS = np.array([(LEVELS**2 - 1) / 6, LEVELS / 3, 1, 1, 1])
"""Contrast and dissimilarity are divided by their values for noise, so that none dominates L2."""

_ANGLES = np.arange(4) * np.pi / 4
_OFFSETS = np.rint([np.outer(DISTANCES, wave(_ANGLES)) for wave in (np.sin, np.cos)]).astype(int)
"""(down or across, distances, angles), in whole pixels."""

QUANTILES = np.arange(1, LEVELS) / LEVELS
"""The shares of the pixels at which one grey level ends and the next begins."""


def haralick_statistics(picture: Picture) -> Floats:
    """The mean and the range over angle of each statistic, (2, statistics, distances).

    Only pairs of pixels that both lie inside the mask count.
    """
    levels = _levels(picture)
    statistics = matrix_statistics(cooccurrences(levels, levels))
    by_angle = np.array([statistics[name] for name in STATISTICS])
    scaled: Floats = np.array([by_angle.mean(axis=2), np.ptp(by_angle, axis=2)]) / _UNITS[:, None]
    return scaled


def cooccurrences(first: Integers, second: Integers) -> Floats:
    """Symmetric counts of pairs of grey levels, (distances, angles, LEVELS, LEVELS).

    Args:
        first: (height, width) uint8, the levels of the pixels at which a pair may start. The value
            `LEVELS` marks a pixel that is left out.
        second: likewise, of those at which it may end.
    """
    (height, width), reach = first.shape, max(DISTANCES)
    padded = np.pad(second, reach, constant_values=LEVELS)
    counts = np.empty((len(DISTANCES), len(_ANGLES), LEVELS, LEVELS))
    for distance, angle in np.ndindex(counts.shape[:2]):
        top, left = reach + _OFFSETS[:, distance, angle]
        pair = [first, padded[top : top + height, left : left + width]]
        counts[distance, angle] = cv2.calcHist(pair, [0, 1], None, [LEVELS] * 2, [0, LEVELS] * 2)
    return counts + counts.swapaxes(2, 3)


def matrix_statistics(counts: Floats) -> dict[str, Floats]:
    """The `STATISTICS` and the entropy, in nats, of symmetric (..., LEVELS, LEVELS) counts."""
    shares = counts / np.maximum(counts.sum(axis=(-2, -1), keepdims=True), 1)

    def expected(values: Floats) -> Floats:
        return np.asarray((shares * values).sum(axis=(-2, -1)))

    i, j = np.indices((LEVELS, LEVELS), np.float64)
    mean = expected(i)[..., None, None]
    variance, covariance = expected((i - mean) ** 2), expected((i - mean) * (j - mean))
    return {
        "contrast": expected((i - j) ** 2),
        "dissimilarity": expected(np.abs(i - j)),
        "homogeneity": expected(1 / (1 + (i - j) ** 2)),
        "energy": np.sqrt(expected(shares)),
        "correlation": np.divide(covariance, variance, np.ones_like(variance), where=variance > 0),
        "entropy": expected(-np.log(np.where(shares > 0, shares, 1))),
    }


def _levels(picture: Picture) -> Integers:
    """Each pixel's grey level among `LEVELS` quantiles, or `LEVELS` itself outside the mask."""
    inside = picture.mask_at(picture.grey.shape)
    edges = np.quantile(picture.grey[inside], QUANTILES, method="lower")
    return np.where(inside, np.searchsorted(edges, picture.grey), LEVELS).astype(np.uint8)


def _draw(query: Picture, result: Picture) -> Drawing:
    means = zip(haralick_statistics(query)[0], haralick_statistics(result)[0], strict=True)
    ticks = list(map(str, DISTANCES))
    return Drawing(
        "How alike two pixels' grey levels are, at 1, 2, 4 and 8 pixels apart from left to right. "
        "Like textures have like curves.",
        [
            [
                Curves({"": pair}, name.capitalize(), ("pixels apart", ""), ticks)
                for name, pair in zip(STATISTICS, means, strict=True)
            ]
        ],
    )


DESCRIPTOR = Descriptor(
    name="glcm",
    title="Co-occurrence statistics",
    compute=lambda picture: haralick_statistics(picture).ravel(),
    form=Vector(2 * len(STATISTICS) * len(DISTANCES)),
    parameters={"levels": LEVELS, "distances": DISTANCES, "statistics": STATISTICS},
    invariances=("brightness", "contrast", "translation"),
    explainer=Explainer(_draw),
)
