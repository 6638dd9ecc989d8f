"""The method "cells": linear discriminant analysis of the pooled features of a grid's cells."""

from collections.abc import Iterator, Sequence

import numpy as np

from graindex.analysis.naming.mixtures import Mixtures, fit_mixtures
from graindex.analysis.naming.training_images import TrainingImage, classes_of
from graindex.analysis.pooling import read_cells
from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import DenseFeatures

_TRAINING_CELLS, _TRAINING_SIGMA = 18 * 18, 0.05
_COLLAGE_SIDE, _PIECES_PER_CLASS, _MOST_PIECES = 384, 16, 1600


def fit(images: Sequence[TrainingImage], classes: Sequence[str], dense: DenseFeatures) -> Mixtures:
    """Fit one Gaussian per class, with a shared covariance, to the cells of the training images.

    Images of one material are first pasted into collages of four. A cell's features depend on the
    rest of its picture, and the covariance must include that variation. Images with several tags
    are used as they are, and EM assigns their cells.
    """

    def from_collage(
        drawn: tuple[list[TrainingImage], np.random.Generator],
    ) -> tuple[Floats, Flags]:
        four, rng = drawn
        collage, pieces = _collage([one.picture().rgb for one in four], rng)
        cells = read_cells(collage, dense, most=_TRAINING_CELLS)
        y, x = (((np.arange(n) + 0.5) / n * len(pieces)).astype(int) for n in cells.grid)
        allowed = np.array([one.allowed(classes) for one in four])
        return cells.gaussian(_TRAINING_SIGMA), allowed[pieces[y][:, x].ravel()]

    def from_picture(image: TrainingImage) -> tuple[Floats, Flags]:
        cells = read_cells(image.picture(), dense, most=_TRAINING_CELLS)
        points = cells.gaussian(_TRAINING_SIGMA)[cells.features.any(axis=1)]
        return points, np.tile(image.allowed(classes), (len(points), 1))

    rng = np.random.default_rng(0)
    fours = list(_groups_of_four([one for one in images if len(one.tags) == 1], rng))
    drawn = list(zip(fours, rng.spawn(len(fours)), strict=True))
    mixed = [one for one in images if len(one.tags) > 1]
    points, allowed = zip(
        *in_threads(from_collage, drawn, threads=FILES_AT_ONCE),
        *in_threads(from_picture, mixed, threads=FILES_AT_ONCE),
        strict=True,
    )
    return fit_mixtures(np.vstack(points), np.vstack(allowed), subclasses=1, shrinkage=0.1)


def scores(picture: Picture, mixtures: Mixtures, dense: DenseFeatures, *, relax: bool) -> Floats:
    """The log-probability of each class at each cell, (rows, columns, classes).

    With `relax`, cells are pooled by a wide bilateral filter, and otherwise by a narrow Gaussian.
    """
    cells = read_cells(picture, dense)
    likelihoods = mixtures.scores(cells.bilateral() if relax else cells.gaussian())
    likelihoods -= np.logaddexp.reduce(likelihoods, axis=1, keepdims=True)
    return likelihoods.reshape(*cells.grid, -1)


def _groups_of_four(
    images: Sequence[TrainingImage], rng: np.random.Generator
) -> Iterator[list[TrainingImage]]:
    """Draw images in random groups of four, each class equally often, repeating where needed."""
    classes = classes_of(images)
    each = 4 * max(1, min(_PIECES_PER_CLASS, _MOST_PIECES // max(len(classes), 1)) // 4)
    members = ([one for one in images if one.tags[0] == label] for label in classes)
    pieces = [some[turn % len(some)] for some in members for turn in range(each)]
    for four in rng.permutation(len(pieces)).reshape(-1, 4):
        yield [pieces[index] for index in four]


def _collage(sources: Sequence[Floats], rng: np.random.Generator) -> tuple[Picture, Integers]:
    """Paste random crops of four RGB images into a square; also give which one each pixel is."""
    # Small images make a small collage, since enlarging them would coarsen the grain.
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
    return Picture(canvas, (side, side)), pieces
