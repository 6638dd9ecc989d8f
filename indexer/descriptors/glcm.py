"""Statistics of grey-level co-occurrence matrices (Haralick, Shanmugam and Dinstein, 1973).

A matrix p(i, j) holds how often grey levels i and j lie a given distance apart, at a given angle.
As in the paper, levels are equally frequent, and each statistic is summarised by its mean and its
range over four angles.
"""

from functools import partial

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import Curves, Drawing, Explainer
from graindex.indexer.descriptors.base.extras import import_extra
from graindex.indexer.descriptors.base.forms import Vector

LEVELS = 16
DISTANCES = (1, 2, 4, 8)
"""In pixels of the picture at working size."""

STATISTICS = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")
"""As scikit-image's `graycoprops` defines them."""

_UNITS = np.array([(LEVELS**2 - 1) / 6, LEVELS / 3, 1, 1, 1])
"""Contrast and dissimilarity are divided by their values for noise, so that none dominates L2."""

_ANGLES = np.arange(4) * np.pi / 4
_scikit_image = partial(import_extra, "skimage.feature", extra="baselines")


def haralick_statistics(picture: Picture) -> Floats:
    """The mean and the range over angle of each statistic, (2, statistics, distances).

    Only pairs of pixels that both lie inside the mask count.
    """
    feature = _scikit_image()
    counts = feature.graycomatrix(_levels(picture), DISTANCES, _ANGLES, LEVELS + 1, symmetric=True)
    inside = counts[:LEVELS, :LEVELS]
    by_angle = np.array([feature.graycoprops(inside, name) for name in STATISTICS])
    scaled: Floats = np.array([by_angle.mean(axis=2), np.ptp(by_angle, axis=2)]) / _UNITS[:, None]
    return scaled


def _levels(picture: Picture) -> Integers:
    """Each pixel's grey level among `LEVELS` quantiles, or `LEVELS` itself outside the mask."""
    inside = picture.mask_at(picture.grey.shape)
    edges = np.quantile(picture.grey[inside], np.arange(1, LEVELS) / LEVELS, method="lower")
    return np.where(inside, np.searchsorted(edges, picture.grey), LEVELS).astype(np.uint8)


def _draw(query: Picture, result: Picture) -> Drawing:
    means = zip(haralick_statistics(query)[0], haralick_statistics(result)[0], strict=True)
    return Drawing(
        "How alike two pixels' grey levels are, at 1, 2, 4 and 8 pixels apart from left to right. "
        "Like textures have like curves.",
        [
            [
                Curves({"": pair}, name.capitalize())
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
    prepare=_scikit_image,
    explainer=Explainer(_draw),
)
