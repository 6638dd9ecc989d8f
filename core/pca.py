"""Principal component analysis."""

from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, unit_length


class PrincipalAxes(NamedTuple):
    """Directions of greatest variance, the greatest first. The sign of each is arbitrary.

    Attributes:
        axes: (length, count), with orthonormal columns. With fewer points than dimensions, an
            axis of zero variance is rounding noise, and need not be orthogonal to the others.
        variances: (count,), the mean squared coordinate of the points along each axis.
    """

    axes: Floats
    variances: Floats


def principal_axes(points: Floats, count: int | None = None) -> PrincipalAxes:
    """The first `count` principal axes of (n, length) points, or all `min(n, length)` of them.

    The points are not centred here: subtract their mean first for the usual PCA. scikit-learn's
    is not used because importing it takes longer than a whole search.
    """
    rows, length = points.shape
    # The smaller of the two Gram matrices has the same non-zero eigenvalues.
    gram = points @ points.T if rows < length else points.T @ points
    values, vectors = np.linalg.eigh(gram)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    axes = unit_length(vectors.T @ points).T if rows < length else vectors
    return PrincipalAxes(axes, np.maximum(values, 0) / rows)
