"""The method "cells": linear discriminant analysis of the pooled features of a grid's cells."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graindex.analysis.label_maps import resampled
from graindex.analysis.naming.mixtures import Mixtures, fit_mixtures, posteriors
from graindex.analysis.naming.training_images import TrainingImage, classes_of
from graindex.analysis.pooling import Cells, read_cells
from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import DenseFeatures

_TRAINING_CELLS, _TRAINING_SIGMA = 18 * 18, 0.05
_COLLAGE_SIDE, _PIECES_PER_CLASS, _MOST_PIECES = 384, 16, 1600
_SHRINKAGE = 0.1

_FOLDS, _FOLD_STRIDE = 4, 3
"""Cross-validation fits to every third cell, since neighbours share most of what they pool."""

_UNFAMILIAR_SHARE, _LEAST_PRECISION = 0.02, 0.95
"""At least 2% of held-out areas fall below the threshold, and 95% of those above it are right."""

_SAME_IMAGE_DISCOUNT = 0.35
"""Scales the cosines of a class with one image, whose held-out pieces are of that same image."""


class _Sample(NamedTuple):
    """The cells of one training picture.

    Attributes:
        fold: for cross-validation. An image is in one fold, or in all if its class has no other.
        points: (cells, length), pooled for training.
        allowed: (cells, classes), the classes that each cell may belong to.
        relaxed: (cells, length) float16, pooled as for naming.
    """

    fold: int
    points: Floats
    allowed: Flags
    relaxed: Floats

    @classmethod
    def of(cls, fold: int, cells: Cells, allowed: Flags) -> "_Sample":
        points, relaxed = cells.gaussian(_TRAINING_SIGMA), cells.bilateral().astype(np.float16)
        return cls(fold, points[cells.inside], allowed[cells.inside], relaxed[cells.inside])


def fit(
    images: Sequence[TrainingImage], classes: Sequence[str], dense: DenseFeatures
) -> tuple[Mixtures, float]:
    """Fit one Gaussian per class, with a shared covariance, to the cells of the training images.

    Images of one material are first pasted into collages of four. A cell's features depend on the
    rest of its picture, and the covariance must include that variation. Images with several tags
    are used as they are, and EM assigns their cells.

    Returns:
        The Gaussians, and the least cosine with its class at which an area is familiar.
    """

    def from_collage(drawn: tuple[tuple[int, list[TrainingImage]], np.random.Generator]) -> _Sample:
        (fold, four), rng = drawn
        collage, pieces = _collage([one.picture().rgb for one in four], rng)
        cells = read_cells(collage, dense, most=_TRAINING_CELLS)
        allowed = np.array([one.allowed(classes) for one in four])
        return _Sample.of(fold, cells, allowed[resampled(pieces, cells.grid[::-1]).ravel()])

    def from_picture(numbered: tuple[int, TrainingImage]) -> _Sample:
        number, image = numbered
        cells = read_cells(image.picture(), dense, most=_TRAINING_CELLS)
        allowed = np.tile(image.allowed(classes), (len(cells.features), 1))
        return _Sample.of(number % _FOLDS, cells, allowed)

    rng = np.random.default_rng(0)
    fours = list(_groups_of_four([one for one in images if len(one.tags) == 1], rng))
    drawn = list(zip(fours, rng.spawn(len(fours)), strict=True))
    mixed = list(enumerate(one for one in images if len(one.tags) > 1))
    samples = [
        *in_threads(from_collage, drawn, threads=FILES_AT_ONCE),
        *in_threads(from_picture, mixed, threads=FILES_AT_ONCE),
    ]
    mixtures = _fitted(samples)
    counts = np.sum([one.allowed(classes) for one in images], axis=0)
    held_out = _held_out(samples, mixtures, np.where(counts > 1, 1, _SAME_IMAGE_DISCOUNT))
    return mixtures, _least_cosine(list(held_out))


def pooled(cells: Cells, *, relax: bool) -> Floats:
    """The vectors to classify, (rows, columns, length).

    With `relax`, cells are pooled by a wide bilateral filter, and otherwise by a narrow Gaussian.
    """
    return (cells.bilateral() if relax else cells.gaussian()).reshape(*cells.grid, -1)


def scores(vectors: Floats, mixtures: Mixtures) -> Floats:
    """The log-probability of each class, (..., classes), for (..., length) pooled vectors."""
    likelihoods = mixtures.scores(vectors)
    return np.asarray(likelihoods - np.logaddexp.reduce(likelihoods, axis=-1, keepdims=True))


def _fitted(samples: Sequence[_Sample], stride: int = 1) -> Mixtures:
    points = np.vstack([one.points[::stride] for one in samples])
    allowed = np.vstack([one.allowed[::stride] for one in samples])
    sizes = [len(one.points[::stride]) for one in samples]
    return fit_mixtures(points, allowed, subclasses=1, shrinkage=_SHRINKAGE, sizes=sizes)


def _least_cosine(held_out: Sequence[tuple[float, bool]]) -> float:
    """The threshold of familiarity, from each held-out area's cosine and whether it was right."""
    if not held_out:
        return -math.inf
    cosines, is_right = np.array(sorted(held_out, reverse=True)).T
    precisions = is_right.cumsum() / np.arange(1, len(cosines) + 1)
    precise = cosines[precisions >= _LEAST_PRECISION].min(initial=cosines[0])
    return float(max(precise, np.quantile(cosines, _UNFAMILIAR_SHARE)))


def _held_out(
    samples: Sequence[_Sample], mixtures: Mixtures, discounts: Floats
) -> Iterator[tuple[float, bool]]:
    """Cross-validate each material of each picture: its best class's cosine, and if it is right.

    Args:
        mixtures: fitted to all samples. They settle which tag each cell has.
        discounts: (classes,), factors for the cosines.
    """
    settled = []
    for one in samples:
        labels = posteriors(mixtures, one.points, one.allowed).argmax(axis=1)
        settled.append(one._replace(allowed=labels[:, None] == np.arange(len(discounts))))
    for fold in range(_FOLDS):
        training = [one for one in settled if one.fold != fold]
        areas = [
            (one.relaxed[one.allowed[:, label]].mean(axis=0, dtype=np.float32), label)
            for one in settled
            if one.fold == fold
            for label in np.flatnonzero(one.allowed.any(axis=0))
        ]
        if training and areas:
            vectors, labels = map(np.array, zip(*areas, strict=True))
            best, cosines = _fitted(training, _FOLD_STRIDE).best(vectors)
            yield from zip(cosines * discounts[labels], best == labels, strict=True)


def _groups_of_four(
    images: Sequence[TrainingImage], rng: np.random.Generator
) -> Iterator[tuple[int, list[TrainingImage]]]:
    """Draw each class equally often, repeating images if need be, in fours that share a fold."""
    classes = classes_of(images)
    each = 4 * max(1, min(_PIECES_PER_CLASS, _MOST_PIECES // max(len(classes), 1)) // 4)
    folds: list[list[TrainingImage]] = [[] for _ in range(_FOLDS)]
    for label in classes:
        members = [one for one in images if one.tags[0] == label]
        for turn in range(each):
            number = turn % len(members)
            folds[(number if len(members) > 1 else turn) % _FOLDS].append(members[number])
    for fold, pieces in enumerate(folds):
        for four in np.resize(rng.permutation(len(pieces)), (math.ceil(len(pieces) / 4), 4)):
            yield fold, [pieces[index] for index in four]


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
