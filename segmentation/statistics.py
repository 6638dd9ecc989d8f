"""Statistics of (rows, columns, dimensions) vectors under (rows, columns) labels from 0."""

import cv2
import numpy as np

from graindex.indexer.arrays import Floats, Integers
from graindex.indexer.descriptors.filtering import Grid

_SHRINKAGE = 0.015
_LEAST_VARIANCE = 1e-4


def blocks(grid: Grid, side: int) -> Integers:
    """Labels that cut a grid into squares."""
    row, column = np.indices(grid) // side
    return np.asarray(row * (column.max() + 1) + column)


def renumbered(labels: Integers) -> Integers:
    """The same regions, in the same order, numbered from 0 without gaps."""
    numbers: Integers = np.cumsum(np.bincount(labels.ravel()) > 0) - 1
    return numbers[labels]


def stretched(labels: Integers, grid: Grid) -> Integers:
    """The nearest label at each point of another grid."""
    nearest = cv2.resize(labels.astype(np.int32), grid[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(nearest, np.intp)


def pair_counts(first: Integers, second: Integers) -> Integers:
    """How often each value of one array meets each value of another, as a table."""
    height, width = int(first.max()) + 1, int(second.max()) + 1
    pairs = first.ravel().astype(np.intp) * width + second.ravel()
    return np.bincount(pairs, minlength=height * width).reshape(height, width)


def means(vectors: Floats, labels: Integers) -> Floats:
    """(labels, dimensions). Every label must occur."""
    flat = labels.ravel()
    sums = [np.bincount(flat, column) for column in vectors.reshape(len(flat), -1).T]
    return (np.stack(sums, axis=1) / np.bincount(flat)[:, None]).astype(np.float32)


def principal_components(vectors: Floats, count: int) -> Floats:
    centred = vectors - vectors.mean(axis=(0, 1))
    _, axes = _spread(centred)
    return np.asarray(centred @ axes[:, : -count - 1 : -1], np.float32)


def whitened(vectors: Floats, labels: Integers) -> Floats:
    """Rescale so that the variance within regions is near one in every direction, as in LDA."""
    variances, axes = _spread(vectors - means(vectors, labels)[labels])
    deviations = np.sqrt(variances + _SHRINKAGE * variances.mean() + _LEAST_VARIANCE)
    return np.asarray(vectors @ (axes / deviations), np.float32)


def _spread(centred: Floats) -> tuple[Floats, Floats]:
    """The variances, rising, and their axes."""
    points = centred.reshape(-1, centred.shape[-1])
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    return variances.clip(0), axes
