"""Fits the linear map that reduces one facet to a short vector, without labels."""

from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.pca import principal_axes
from graindex.indexer.descriptors.base.facets import Facet


class _Reduction(NamedTuple):
    """How PCA reduces a kind of facet.

    Attributes:
        axes: how many principal axes classifiers use.
        searched: how many of them search uses.
        whitening: 0 keeps the variance of each axis, and 1 makes them all equal.
    """

    axes: int
    searched: int
    whitening: float


_FINE = _Reduction(axes=64, searched=64, whitening=0.3)
# A broad facet's leading axes are the kinds of material. The others help only when labels say how.
_BROAD = _Reduction(axes=96, searched=32, whitening=0.0)


class Projection(NamedTuple):
    """An affine map followed by scaling to length one.

    Attributes:
        matrix: (length, dimensions), with the most important column first.
        offset: (dimensions,).
        searched: how many of the leading dimensions search uses.
    """

    matrix: Floats
    offset: Floats
    searched: int

    @property
    def dimensions(self) -> int:
        return len(self.offset)

    def __call__(self, readings: Floats) -> Floats:
        """From (..., length) readings to (..., dimensions) unit vectors."""
        return unit_length(readings @ self.matrix + self.offset)

    def for_search(self) -> "Projection":
        """Only the dimensions that search uses."""
        count = self.searched
        return Projection(self.matrix[:, :count], self.offset[:count], count)


def fit_projection(facet: Facet, readings: Floats) -> Projection:
    """Fit a facet's projection to its (images, length) readings.

    A pattern facet is centred, so that unrelated images have a cosine near 0, and reduced by
    partly whitened PCA after its nuisance projection. Other facets are left as they are.
    """
    length = readings.shape[1]
    if facet.aspect != "pattern":
        return Projection(np.eye(length, dtype=np.float32), np.zeros(length, np.float32), length)
    reduction = _BROAD if facet.broad else _FINE
    if nuisance := facet.nuisance:
        # A small collection is padded with shipped vectors, so that its axes are not noise.
        readings = np.vstack([readings, nuisance.sample[len(readings) :]])
        mean = readings.mean(axis=0)
        matrix = nuisance(_whitened_axes(nuisance(readings - mean), reduction).T).T
        return Projection(matrix, -mean @ matrix, reduction.searched)
    # Such a facet may have so few dimensions that its direction alone says little. A constant
    # last coordinate lets its length count too.
    mean = readings.mean(axis=0)
    matrix = np.pad(_whitened_axes(readings - mean, reduction), [(0, 0), (0, 1)])
    offset = -mean @ matrix
    offset[-1] = 0.5 * np.linalg.norm(readings @ matrix + offset, axis=1).mean() or 1.0
    return Projection(matrix, offset, len(offset))


def _whitened_axes(centred: Floats, reduction: _Reduction) -> Floats:
    """Principal axes as columns, each divided by its relative deviation to the whitening power."""
    axes, variances = principal_axes(centred, reduction.axes)
    relative = np.maximum(variances / (variances[0] or 1), 1e-6)
    return np.asarray(axes * relative ** (-reduction.whitening / 2), np.float32)
