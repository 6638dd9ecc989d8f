"""Naming by affine regions: the two-layer model of Lazebnik, Schmid and Ponce (2003)."""

from collections.abc import Sequence

import numpy as np

from graindex.analysis.naming.mixtures import Mixtures, constrained, fit_mixtures
from graindex.analysis.naming.relaxation import compatibilities, neighbours, relaxed
from graindex.analysis.naming.training_images import Lesson
from graindex.core.arrays import Flags, Floats, softmax, unit_length
from graindex.indexer.decoding.picture import Picture, patch_grid
from graindex.indexer.descriptors.affine.detection import detect_regions
from graindex.indexer.descriptors.affine.patches import Ellipses, ScaleSpace, unit_circle
from graindex.indexer.descriptors.affine.rings import polar_patches, rift, spin_images

_SUBCLASSES, _SHRINKAGE = 10, 0.03
_REGIONS_PER_LESSON, _FITTED_REGIONS = 1000, 50_000
_MEASURE_WEIGHT = 0.2
_GRID_POINTS, _NEAREST_REGIONS = 64 * 64, 4


def fit(lessons: Sequence[Lesson], classes: Sequence[str]) -> tuple[Mixtures, Floats]:
    """The mixtures, and the (sub-classes, sub-classes) compatibilities."""
    images = []
    for lesson in lessons:
        regions, appearances = _described(lesson.picture(), most=_REGIONS_PER_LESSON)
        images.append(
            (appearances.astype(np.float16), neighbours(regions), lesson.allowed(classes))
        )
    step = 1 + sum(len(appearances) for appearances, _, _ in images) // _FITTED_REGIONS
    points = np.vstack([appearances[::step] for appearances, _, _ in images], dtype=np.float32)
    allowed = np.vstack([np.tile(tags, (len(some[::step]), 1)) for some, _, tags in images])
    if any(len(lesson.tags) > 1 for lesson in lessons):
        around = [near[::step] @ some.astype(np.float32) for some, near, _ in images]
        allowed = _likeliest(np.vstack(around), allowed)
    mixtures = fit_mixtures(points, allowed, subclasses=_SUBCLASSES, shrinkage=_SHRINKAGE)
    labelled = ((constrained(mixtures, some, tags), near) for some, near, tags in images)
    return mixtures, compatibilities(labelled, len(classes))


def scores(picture: Picture, mixtures: Mixtures, compatible: Floats, *, relax: bool) -> Floats:
    """Log-probabilities on a grid, (rows, columns, classes): those of the nearest few regions."""
    from scipy.spatial import KDTree

    regions, appearances = _described(picture)
    shares = softmax(mixtures.scores(appearances)).astype(np.float32)
    if relax:
        shares = relaxed(shares, neighbours(regions), compatible)
    by_class = shares.reshape(len(shares), -1, _SUBCLASSES).sum(axis=2)
    grid = patch_grid(picture, _GRID_POINTS)
    points = (np.moveaxis(np.indices(grid), 0, 2) + 0.5) / grid * picture.grey.shape
    ranks = range(1, min(_NEAREST_REGIONS, len(by_class)) + 1)
    _, nearest = KDTree(regions.centres).query(points[..., ::-1], ranks)
    return np.asarray(np.log(by_class[nearest].mean(axis=2)))


def _likeliest(surroundings: Floats, allowed: Flags) -> Flags:
    """One of its image's tags for each region, by the mean appearance of its neighbours.

    One region says too little for EM to sort the tags out.
    """
    mixtures = fit_mixtures(surroundings, allowed, subclasses=3, shrinkage=0.01)
    shares = constrained(mixtures, surroundings, allowed).reshape(*allowed.shape, -1).sum(axis=2)
    return np.asarray(shares == shares.max(axis=1, keepdims=True))


def _described(picture: Picture, *, most: int | None = None) -> tuple[Ellipses, Floats]:
    """The regions of both detectors, and their appearances.

    An appearance is the square roots of the spin image and of RIFT, and what those two leave out:
    the region's contrast, size and elongation.
    """
    space = ScaleSpace(picture.grey)
    centres, axes = map(np.concatenate, zip(*detect_regions(space, picture.mask), strict=True))
    step = 1 + (len(centres) - 1) // (most or len(centres))
    regions = Ellipses(centres[::step], axes[::step])
    patches = polar_patches(regions, space)
    counts = (describe(patches).reshape(len(patches), -1) for describe in (spin_images, rift))
    rings = np.hstack([0.4 * unit_circle(8), 0.8 * unit_circle(12)])
    contrast = space.patches(regions, rings, detail=4).std(axis=1) + 1 / 255
    elongation = np.square(regions.axes).sum(axis=(1, 2)) / regions.radii**2
    measures = _MEASURE_WEIGHT * np.log(np.column_stack([contrast, regions.radii, elongation]))
    parts = [*(unit_length(np.sqrt(one)) for one in counts), measures]
    return regions, np.hstack(parts, dtype=np.float32)
