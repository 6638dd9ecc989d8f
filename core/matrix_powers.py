"""Fractional powers of many small Gram matrices."""

import numpy as np

from graindex.core.arrays import Floats

_FEWEST_FOR_JACOBI = 256
"""LAPACK is ten times slower for each matrix, but below this Numba's import costs more."""


def gram_powers(points: Floats, power: float) -> Floats:
    """The lower triangle of (XᵀX)^power for each X: (..., rows, d) to (..., d (d + 1) / 2).

    The triangle is read row by row, in float32. The power must be positive.
    """
    if points.ndim == 3 and len(points) >= _FEWEST_FOR_JACOBI:
        from graindex.core.jacobi import gram_powers_by_jacobi

        return gram_powers_by_jacobi(np.ascontiguousarray(points, np.float32), power)
    exact = points.astype(np.float64)
    values, axes = np.linalg.eigh(exact.mT @ exact)
    powers = (axes * np.abs(values[..., None, :]) ** power) @ axes.mT
    return np.asarray(powers[..., np.tri(points.shape[-1], dtype=np.bool_)], np.float32)
