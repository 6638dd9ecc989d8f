"""The method "regions": the two-layer model of Lazebnik, Schmid and Ponce (2003).

The paper's affine regions are called ellipses here. The first layer is a Gaussian mixture per class
over each ellipse's appearance. The second is relaxation labelling among neighbouring ellipses.
"""

from collections.abc import Sequence

import numpy as np

from graindex.analysis.naming.mixtures import Mixtures, fit_mixtures, posteriors
from graindex.analysis.naming.relaxation import compatibilities, neighbours, relaxed
from graindex.analysis.naming.training_images import TrainingImage
from graindex.core.arrays import Flags, Floats, softmax, unit_length
from graindex.indexer.decoding.picture import Picture, patch_grid
from graindex.indexer.descriptors import spin
from graindex.indexer.descriptors.affine.detection import detect_regions
from graindex.indexer.descriptors.affine.patches import Ellipses, ScaleSpace, unit_circle
from graindex.indexer.descriptors.affine.rings import polar_patches, rift, spin_images

DESCRIPTOR = spin.DESCRIPTOR
"""Shares this method's detectors and patches, so its fingerprint tells when a model is stale."""

_SUBCLASSES, _SHRINKAGE = 10, 0.03
_ELLIPSES_PER_IMAGE, _FITTED_ELLIPSES = 1000, 50_000
_MEASURE_WEIGHT = 0.2
_GRID_POINTS, _NEAREST_ELLIPSES = 64 * 64, 4


def fit(images: Sequence[TrainingImage], classes: Sequence[str]) -> tuple[Mixtures, Floats]:
    """Fit both layers: the mixtures, and the (sub-classes, sub-classes) compatibilities."""
    described = []
    for image in images:
        ellipses, appearances = _described(image.picture(), most=_ELLIPSES_PER_IMAGE)
        described.append(
            (appearances.astype(np.float16), neighbours(ellipses), image.allowed(classes))
        )
    step = 1 + sum(len(appearances) for appearances, _, _ in described) // _FITTED_ELLIPSES
    points = np.vstack([appearances[::step] for appearances, _, _ in described], dtype=np.float32)
    allowed = np.vstack([np.tile(tags, (len(some[::step]), 1)) for some, _, tags in described])
    if any(len(image.tags) > 1 for image in images):
        around = [near[::step] @ some.astype(np.float32) for some, near, _ in described]
        allowed = _likeliest_tags(np.vstack(around), allowed)
    mixtures = fit_mixtures(points, allowed, subclasses=_SUBCLASSES, shrinkage=_SHRINKAGE)
    labelled = ((posteriors(mixtures, some, tags), near) for some, near, tags in described)
    return mixtures, compatibilities(labelled, len(classes))


def scores(picture: Picture, mixtures: Mixtures, compatible: Floats, *, relax: bool) -> Floats:
    """The log-probability of each class on a grid, (rows, columns, classes).

    Each point of the grid takes the mean posterior of its few nearest ellipses.
    """
    from scipy.spatial import KDTree

    ellipses, appearances = _described(picture)
    shares = softmax(mixtures.scores(appearances)).astype(np.float32)
    if relax:
        shares = relaxed(shares, neighbours(ellipses), compatible)
    by_class = shares.reshape(len(shares), -1, _SUBCLASSES).sum(axis=2)
    grid = patch_grid(picture, _GRID_POINTS)
    points = (np.moveaxis(np.indices(grid), 0, 2) + 0.5) / grid * picture.grey.shape
    ranks = range(1, min(_NEAREST_ELLIPSES, len(by_class)) + 1)
    _, nearest = KDTree(ellipses.centres).query(points[..., ::-1], ranks)
    return np.asarray(np.log(by_class[nearest].mean(axis=2)))


def _likeliest_tags(surroundings: Floats, allowed: Flags) -> Flags:
    """Narrow each ellipse's (n, classes) allowed tags to the most probable one.

    The tag is chosen by `surroundings`, the (n, dimensions) mean appearance of its neighbours,
    since one ellipse alone says too little for EM to separate the tags.
    """
    mixtures = fit_mixtures(surroundings, allowed, subclasses=3, shrinkage=0.01)
    shares = posteriors(mixtures, surroundings, allowed).reshape(*allowed.shape, -1).sum(axis=2)
    return np.asarray(shares == shares.max(axis=1, keepdims=True))


def _described(picture: Picture, *, most: int | None = None) -> tuple[Ellipses, Floats]:
    """Detect up to `most` Harris and Laplacian ellipses, and give their (n, d) appearances.

    An appearance is the square roots of the spin image and of RIFT, and the logarithms of what
    those two are invariant to: the ellipse's contrast, size and elongation.
    """
    space = ScaleSpace(picture.grey)
    centres, axes = map(np.concatenate, zip(*detect_regions(space, picture.mask), strict=True))
    step = 1 + (len(centres) - 1) // (most or len(centres))
    ellipses = Ellipses(centres[::step], axes[::step])
    patches = polar_patches(ellipses, space)
    counts = (describe(patches).reshape(len(patches), -1) for describe in (spin_images, rift))
    rings = np.hstack([0.4 * unit_circle(8), 0.8 * unit_circle(12)])
    contrast = space.patches(ellipses, rings, detail=4).std(axis=1) + 1 / 255
    elongation = np.square(ellipses.axes).sum(axis=(1, 2)) / ellipses.radii**2
    measures = _MEASURE_WEIGHT * np.log(np.column_stack([contrast, ellipses.radii, elongation]))
    parts = [*(unit_length(np.sqrt(one)) for one in counts), measures]
    return ellipses, np.hstack(parts, dtype=np.float32)
