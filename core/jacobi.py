"""Powers of Gram matrices by the one-sided Jacobi method (Hestenes, 1958).

Rotating two rows of X leaves XᵀX as it is. Once all rows are orthogonal, each is an eigenvector
times the root of its eigenvalue. The steps are the same for every matrix, so the last axis of each
array here runs over `_LANES` matrices, and the innermost loops compile to vector instructions.
"""

import numpy as np

from graindex.core.arrays import Floats, compiled

_LANES = 64
_MOST_SWEEPS = 30
_LAST_COSINE = np.float32(3e-3)
"""Convergence is quadratic: a sweep that meets no larger cosine leaves about its square."""

_NEGLIGIBLE = np.float32(1e-14)
"""A squared length that is rounding noise, in a matrix whose squares sum to one."""


@compiled
def gram_powers_by_jacobi(points: Floats, power: float) -> Floats:
    """`matrix_powers.gram_powers` of (count, rows, d) float32 points."""
    count, height, width = points.shape
    powers = np.empty((count, width * (width + 1) // 2), np.float32)
    for first in range(0, count, _LANES):
        some = points[first : first + _LANES]
        rows, scales = np.zeros((height, width, _LANES), np.float32), np.zeros(_LANES)
        for lane in range(len(some)):
            scales[lane] = _squared_norm(some[lane])
            shrink = np.float32(1 / np.sqrt(scales[lane]) if scales[lane] else 0)
            for row in range(height):
                for column in range(width):
                    rows[row, column, lane] = some[lane, row, column] * shrink
        rows = _triangulated(rows)
        for _ in range(_MOST_SWEEPS):
            if not _sweep(rows):
                break
        triangles = _outer_sum(rows, power)
        for lane in range(len(some)):
            scale = scales[lane] ** power
            for place in range(len(triangles)):
                powers[first + lane, place] = triangles[place, lane] * scale
    return powers


@compiled
def _squared_norm(matrix: Floats) -> float:
    total = 0.0
    for entry in matrix.ravel():
        total += float(entry) * float(entry)
    return total


@compiled
def _triangulated(rows: Floats) -> Floats:
    """R of the QR decomposition, by Givens rotations. It has fewer rows, and needs fewer sweeps."""
    height, width, lanes = rows.shape
    cosines, sines = np.empty(lanes, np.float32), np.empty(lanes, np.float32)
    for p in range(min(height, width)):
        for q in range(p + 1, height):
            for lane in range(lanes):
                a, b = rows[p, p, lane], rows[q, p, lane]
                square = a * a + b * b
                inverse = np.float32(1) / np.sqrt(square)
                cosines[lane] = a * inverse if square > _NEGLIGIBLE**2 else np.float32(1)
                sines[lane] = -b * inverse if square > _NEGLIGIBLE**2 else np.float32(0)
            _rotate(rows, p, q, cosines, sines)
    return rows[:width]


@compiled
def _sweep(rows: Floats) -> bool:
    """Make each pair of rows orthogonal in turn, and tell whether another sweep is needed."""
    height, _, lanes = rows.shape
    squares = np.empty((height, lanes), np.float32)
    products = np.empty(lanes, np.float32)
    cosines, sines = np.empty_like(products), np.empty_like(products)
    for p in range(height):
        _dot(rows, p, p, squares[p])
    unfinished = 0
    for p in range(height):
        for q in range(p + 1, height):
            _dot(rows, p, q, products)
            for lane in range(lanes):
                a, b, product = squares[p, lane], squares[q, lane], products[lane]
                counts = min(a, b) > _NEGLIGIBLE
                unfinished += counts & (product * product > _LAST_COSINE**2 * a * b)
                half = (b - a) * np.float32(0.5)
                root = np.sqrt(half * half + product * product) + _NEGLIGIBLE
                tangent = product / (half + np.copysign(root, half)) if counts else np.float32(0)
                cosines[lane] = np.float32(1) / np.sqrt(np.float32(1) + tangent * tangent)
                sines[lane] = tangent * cosines[lane]
                products[lane] = tangent * product
            for lane in range(lanes):
                squares[p, lane] -= products[lane]
                squares[q, lane] += products[lane]
            _rotate(rows, p, q, cosines, sines)
    return unfinished > 0


@compiled
def _dot(rows: Floats, p: int, q: int, out: Floats) -> None:
    out[:] = 0
    for column in range(rows.shape[1]):
        for lane in range(_LANES):
            out[lane] += rows[p, column, lane] * rows[q, column, lane]


@compiled
def _rotate(rows: Floats, p: int, q: int, cosines: Floats, sines: Floats) -> None:
    for column in range(rows.shape[1]):
        for lane in range(_LANES):
            a, b = rows[p, column, lane], rows[q, column, lane]
            cosine, sine = cosines[lane], sines[lane]
            rows[p, column, lane] = cosine * a - sine * b
            rows[q, column, lane] = sine * a + cosine * b


@compiled
def _outer_sum(rows: Floats, power: float) -> Floats:
    """The lower triangle of Σ |r|^(2 power - 2) r rᵀ over the rows r, (entries, lanes)."""
    height, width, lanes = rows.shape
    triangles = np.zeros((width * (width + 1) // 2, lanes), np.float32)
    factors = np.empty(lanes, np.float32)
    for p in range(height):
        _dot(rows, p, p, factors)
        for lane in range(lanes):
            square = factors[lane]
            factors[lane] = square ** np.float32(power - 1) if square > _NEGLIGIBLE else 0
        for i in range(width):
            for j in range(i + 1):
                place = i * (i + 1) // 2 + j
                for lane in range(lanes):
                    triangles[place, lane] += factors[lane] * rows[p, i, lane] * rows[p, j, lane]
    return triangles
