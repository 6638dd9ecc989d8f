"""Two ways to learn materials from tagged pictures and to score every part of another picture.

`regions` is the two-layer model of Lazebnik, Schmid and Ponce (2003). `cells` puts the same
mixtures on a grid of pooled cells, and is far more accurate.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers, unit_length
from graindex.indexer.descriptors.affine_regions import detect_regions
from graindex.indexer.descriptors.patches import Regions, ScaleSpace
from graindex.indexer.descriptors.rings import polar_patches, rift, spin_images
from graindex.indexer.descriptors.vit import patch_grid
from graindex.indexer.picture import Picture, resize
from graindex.search.cells import read_cells
from graindex.search.naming.mixtures import Mixtures, constrained, fit_mixtures, posteriors
from graindex.search.naming.neighbours import compatibilities, neighbours
from graindex.search.naming.relaxation import relaxed

SUBCLASSES = 10

_TRAINING_CELLS, _TRAINING_REACH = 18 * 18, 0.05
_TRAINING_REGIONS = 40_000
_COLLAGE_SIDE, _PIECES_PER_CLASS = 384, 16
_REGION_GRID, _NEAREST_REGIONS = 64 * 64, 4


class Tagged(NamedTuple):
    """What loads a picture, and (classes,) flags for the materials that are somewhere in it."""

    load: Callable[[], Picture]
    tags: Flags


class Model(NamedTuple):
    """
    Attributes:
        descriptor: "spin" for regions; for cells "learned" or "texton".
        compatibilities: (sub-classes, sub-classes) for regions; empty for cells.
    """

    descriptor: str
    mixtures: Mixtures
    compatibilities: Floats

    def scores(self, picture: Picture, *, relax: bool) -> Floats:
        """Log-probabilities of the classes on a grid over the picture, (rows, columns, classes)."""
        if self.descriptor != "spin":
            cells = read_cells(picture, self.descriptor)
            scores = self.mixtures.scores(cells.by_region() if relax else cells.blurred())
            scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
            return scores.reshape(*cells.grid, -1)
        regions, appearances = _described_regions(picture)
        shares = posteriors(self.mixtures.scores(appearances))
        if relax:
            shares = relaxed(shares, neighbours(regions), self.compatibilities)
        by_class = shares.reshape(len(shares), -1, SUBCLASSES).sum(axis=2)
        return np.log(_on_grid(picture, regions, by_class))


def fit_cells(examples: Sequence[Tagged], descriptor: str) -> Model:
    """Pictures of one material are first pasted into collages.

    A cell's vector depends on the rest of its picture, and the covariance must learn how.
    """
    points, allowed = [], []
    mixed = [one for one in examples if one.tags.sum() > 1]
    for picture, pieces, tags in _collages([one for one in examples if one.tags.sum() == 1]):
        cells = read_cells(picture, descriptor, most=_TRAINING_CELLS)
        y, x = ((np.arange(count) + 0.5) / count * len(pieces) for count in cells.grid)
        points.append(cells.blurred(_TRAINING_REACH))
        allowed.append(tags[pieces[np.ix_(y.astype(int), x.astype(int))].ravel()])
    for one in mixed:
        cells = read_cells(one.load(), descriptor, most=_TRAINING_CELLS)
        points.append(cells.blurred(_TRAINING_REACH)[cells.values.any(axis=1)])
        allowed.append(np.tile(one.tags, (len(points[-1]), 1)))
    mixtures = fit_mixtures(np.vstack(points), np.vstack(allowed), subclasses=1, shrinkage=0.1)
    return Model(descriptor, mixtures, np.empty((0, 0), np.float32))


def fit_regions(examples: Sequence[Tagged]) -> Model:
    images = []
    for one in examples:
        regions, appearances = _described_regions(one.load())
        images.append((regions, appearances.astype(np.float16), one.tags))
    points, allowed = [], []
    for _, appearances, tags in images:
        points.append(appearances[:: 1 + len(appearances) * len(images) // _TRAINING_REGIONS])
        allowed.append(np.tile(tags, (len(points[-1]), 1)))
    sample = np.vstack(points, dtype=np.float32)
    mixtures = fit_mixtures(sample, np.vstack(allowed), subclasses=SUBCLASSES, shrinkage=0.1)
    labelled = (
        (constrained(mixtures, appearances, tags), neighbours(regions))
        for regions, appearances, tags in images
    )
    return Model("spin", mixtures, compatibilities(labelled, len(examples[0].tags)))


def _collages(examples: Sequence[Tagged]) -> Iterator[tuple[Picture, Integers, Flags]]:
    """Pictures of four random pieces, with the piece under each pixel and the pieces' tags."""
    rng = np.random.default_rng(0)
    classes = np.array([one.tags.argmax() for one in examples], int)
    # A class with few pictures shows each of them several times.
    members = [np.flatnonzero(classes == one) for one in np.unique(classes)]
    each = max(4, min(_PIECES_PER_CLASS, 1600 // max(len(members), 1)) // 4 * 4)
    order = rng.permutation(np.array([np.resize(some, each) for some in members], int).ravel())
    for four in order.reshape(-1, 4):
        sources = [examples[index].load().rgb for index in four]
        # Small pictures make a small collage: enlarged, they would teach the wrong grain.
        side = int(np.clip(np.median([min(one.shape[:2]) for one in sources]), 64, _COLLAGE_SIDE))
        canvas, pieces = np.empty((side, side, 3), np.float32), np.empty((side, side), np.uint8)
        x, y = (side * rng.uniform(0.3, 0.7, 2)).astype(int)
        windows = [np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:]]
        for piece, (pixels, window) in enumerate(zip(sources, windows, strict=True)):
            shape = np.array(canvas[window].shape[:2])
            zoom = max(rng.uniform(0.6, 1.4) * side, *shape) / min(pixels.shape[:2])
            height, width = np.maximum(shape / zoom, 1).astype(int)
            top, left = rng.integers(np.subtract(pixels.shape[:2], (height, width)) + 1)
            canvas[window] = resize(pixels[top : top + height, left : left + width], *shape[::-1])
            pieces[window] = piece
        yield Picture(canvas, (side, side)), pieces, np.array([examples[i].tags for i in four])


def _described_regions(picture: Picture) -> tuple[Regions, Floats]:
    """The regions of both detectors, and the square roots of their spin images and RIFT."""
    space = ScaleSpace(picture.grey)
    regions = Regions(*map(np.concatenate, zip(*detect_regions(space, picture.mask), strict=True)))
    patches = polar_patches(regions, space)
    counts = (describe(patches).reshape(len(patches), -1) for describe in (spin_images, rift))
    return regions, np.hstack([unit_length(np.sqrt(one)) for one in counts], dtype=np.float32)


def _on_grid(picture: Picture, regions: Regions, values: Floats) -> Floats:
    """At each point of a grid, the mean of the (regions, n) values of the nearest few regions."""
    from scipy.spatial import KDTree

    grid = patch_grid(picture, _REGION_GRID)
    points = (np.moveaxis(np.indices(grid), 0, 2) + 0.5) / grid * picture.grey.shape
    ranks = range(1, min(_NEAREST_REGIONS, len(values)) + 1)
    means: Floats = values[KDTree(regions.centres).query(points[..., ::-1], ranks)[1]].mean(axis=2)
    return means
