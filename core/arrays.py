"""Array types and the few array helpers that every layer shares."""

from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Pixels: TypeAlias = NDArray[np.uint8]
"""An 8-bit image: (height, width) if grey, or (height, width, channels)."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile a function with Numba, releasing the GIL and caching the result on disk.

    It is never `parallel`: Numba's fallback threading layer ends the process when two threads enter
    a parallel function, as two browser tabs would. The cache misses edits in other files, so a
    compiled function may call only compiled functions of its own module.
    """
    import numba

    # Every fast-math flag but the two that assume away NaN and infinity.
    flags = {"contract", "reassoc", "arcp", "nsz", "afn"}
    compile_ = numba.njit(cache=True, nogil=True, fastmath=flags, error_model="numpy")
    return cast(Callable[Arguments, Result], compile_(function))


def batches(count: int, size: int) -> Iterator[slice]:
    """Slices of `size` rows, or fewer for the last, that cover `count` rows."""
    return (slice(start, start + size) for start in range(0, count, size))


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """The `arange(start, start + length)` of each pair, end to end."""
    return np.asarray(
        np.arange(lengths.sum()) + np.repeat(starts + lengths - lengths.cumsum(), lengths)
    )


def unit_length(vectors: Floats) -> Floats:
    """Scale the last axis to length one; zero vectors stay zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    scaled: Floats = vectors / np.maximum(lengths, 1e-12)
    return scaled


def softmax(logits: Floats) -> Floats:
    """Softmax over the last axis. A logit of minus infinity gets probability zero.

    SciPy's is not used because importing it would slow the start of a search.
    """
    shifted = logits - logits.max(axis=-1, keepdims=True)
    # The floor keeps the exponentials from becoming subnormal floats, which are slow.
    odds: Floats = np.exp(np.maximum(shifted, -60)) * np.isfinite(shifted)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def squared_distances(rows: Floats, columns: Floats) -> Floats:
    """(n, m) squared Euclidean distances between (n, d) and (m, d) points."""
    distances: Floats = rows @ (-2 * columns.T)
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", columns, columns)
    np.maximum(distances, 0, out=distances)
    return distances
