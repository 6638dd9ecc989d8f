"""Statistics of (rows, columns, dimensions) vectors under (rows, columns) labels from 0."""

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.pca import principal_axes
from graindex.indexer.decoding.picture import Grid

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


def pair_counts(first: Integers, second: Integers) -> Integers:
    """The contingency table of two equally large label arrays, with a row per label of `first`."""
    height, width = int(first.max()) + 1, int(second.max()) + 1
    pairs = first.ravel().astype(np.intp) * width + second.ravel()
    return np.bincount(pairs, minlength=height * width).reshape(height, width)


def means(vectors: Floats, labels: Integers) -> Floats:
    """The mean vector of each label, (labels, dimensions). Every label must occur."""
    flat = labels.ravel()
    sums = [np.bincount(flat, column) for column in vectors.reshape(len(flat), -1).T]
    return (np.stack(sums, axis=1) / np.bincount(flat)[:, None]).astype(np.float32)


def principal_components(vectors: Floats, count: int) -> Floats:
    """Project vectors onto their first `count` principal axes, (rows, columns, count)."""
    centred = vectors - vectors.mean(axis=(0, 1))
    axes = principal_axes(centred.reshape(-1, centred.shape[-1]), count).axes
    return np.asarray(centred @ axes, np.float32)


def whitened(vectors: Floats, labels: Integers) -> Floats:
    """Whiten vectors by their regularised covariance within regions, as in LDA."""
    residuals = vectors - means(vectors, labels)[labels]
    axes, variances = principal_axes(residuals.reshape(labels.size, -1))
    variances = variances + _ridge(variances)
    return np.asarray(vectors @ (axes / np.sqrt(variances)).astype(np.float32))


def regularised(covariances: Floats) -> Floats:
    """Add a ridge to (..., d, d) covariances, so that they can be inverted."""
    ridge = _ridge(covariances.diagonal(axis1=-2, axis2=-1))
    return np.asarray(covariances + ridge[..., None] * np.eye(covariances.shape[-1]))


def _ridge(variances: Floats) -> Floats:
    """The variance to add in every direction, (..., 1), given the (..., d) variances there are."""
    return np.asarray(_SHRINKAGE * variances.mean(axis=-1, keepdims=True) + _LEAST_VARIANCE)
