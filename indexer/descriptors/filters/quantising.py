"""Vector quantisation of filter responses, compiled: the nearest word of a vocabulary."""

import numpy as np

from graindex.core.arrays import Floats, Integers, compiled

_LANES = 256


def nearest_words(points: Floats, words: Floats) -> Integers:
    """The index of the nearest of (k, d) words for each of (..., d) float32 points.

    For a few dimensions this is four times as fast as `core.kmeans.nearest_centre`, which writes
    out all n × k distances.
    """
    length = words.shape[1]
    rows = np.ascontiguousarray(points.reshape(-1, length))
    return _nearest_words(rows, words, (0,) * length).reshape(points.shape[:-1])


@compiled
def _nearest_words(points: Floats, words: Floats, axes: tuple[int, ...]) -> Integers:
    """`axes` has d entries. A tuple's length is known to the compiler, which unrolls over it."""
    nearest = np.empty(len(points), np.intp)
    block = np.zeros((len(axes), _LANES), np.float32)
    least, found = np.empty(_LANES, np.float32), np.zeros(_LANES, np.int32)
    for start in range(0, len(points), _LANES):
        count = min(_LANES, len(points) - start)
        for lane in range(count):
            least[lane] = np.inf
            for axis in range(len(axes)):
                block[axis, lane] = points[start + lane, axis]
        for word in range(len(words)):
            half_square = np.float32(0)
            for axis in range(len(axes)):
                half_square += np.float32(0.5) * words[word, axis] ** 2
            for lane in range(_LANES):
                distance = half_square  # Halved, squared, and less the point's own term.
                for axis in range(len(axes)):
                    distance -= block[axis, lane] * words[word, axis]
                found[lane] = np.int32(word) if distance < least[lane] else found[lane]
                least[lane] = min(distance, least[lane])
        for lane in range(count):
            nearest[start + lane] = found[lane]
    return nearest
