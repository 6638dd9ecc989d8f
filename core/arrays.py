"""Array types and the few array helpers that every layer shares."""

from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile a hot loop with Numba, cached on disk.

    It releases the GIL and is never `parallel`: Numba's fallback threading layer ends the process
    when two threads enter a parallel function, as two browser tabs would. The cache misses edits in
    other files, so compiled functions call only those of their own module.
    """
    import numba

    # Every fast-math flag but the two that assume away NaN and infinity.
    flags = {"contract", "reassoc", "arcp", "nsz", "afn"}
    compile_ = numba.njit(cache=True, nogil=True, fastmath=flags, error_model="numpy")
    return cast(Callable[Arguments, Result], compile_(function))


def batches(count: int, size: int) -> Iterator[slice]:
    """Slices of `size` rows, or fewer for the last, that cover `count` rows."""
    return (slice(start, start + size) for start in range(0, count, size))


def unit_length(vectors: Floats) -> Floats:
    """Scale the last axis to length one; zero vectors stay zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Floats = vectors / np.maximum(lengths, 1e-12)
    return scaled


def softmax(logits: Floats) -> Floats:
    """Probabilities over the last axis. SciPy's would cost a cold search its import."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    # Cut before it becomes subnormal, and slow.
    odds: Floats = np.exp(np.maximum(shifted, -60)) * np.isfinite(shifted)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def squared_distances(rows: Floats, columns: Floats) -> Floats:
    """Squared Euclidean distances between (n, d) and (m, d) points, by one matrix product."""
    distances: Floats = rows @ (-2 * columns.T)
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", columns, columns)
    np.maximum(distances, 0, out=distances)
    return distances
