"""The earth mover's distance between signatures (Rubner and others, 2000), and exact search.

A value is one signature per channel. The distance between two values is the sum of their channels'
EMDs under the Euclidean ground distance.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from graindex.core.arrays import Floats, Integers, batches, compiled
from graindex.indexer.descriptors.base.forms import Quantised, Signature, Signatures
from graindex.search.distances.emd_bounds import ROUNDING, dual_bounds
from graindex.search.distances.transport import Problems, transport_costs, unit_mass

_BATCH = 128
"""Candidates handled at once: enough to hide Python's overhead, few enough to stay in cache."""

_PACKED_AT_ONCE = 512
_SINKHORN_ITERATIONS = (0, 8)
"""For each dual bound that a candidate must pass, cheapest first."""


class SignatureSet:
    """Signature values, packed for exact EMD queries. It is immutable, so threads may share it."""

    def __init__(self, values: Sequence[Sequence[Signature]]) -> None:
        self._count = len(values)
        self._channels = [_Channel.of(signatures) for signatures in zip(*values, strict=True)]

    @classmethod
    def from_stored(cls, form: Signatures, stored: Iterable[bytes]) -> Self:
        """The same from stored bytes. The centres stay in 8 bits, a quarter of the memory."""
        packed, unread, parts = cls([]), iter(stored), []
        while batch := list(islice(unread, _PACKED_AT_ONCE)):
            packed._count += len(batch)
            parts.append(list(map(_Channel.of_quantised, form.unpack_batch(batch))))
        packed._channels = [_Channel.joined(channel) for channel in zip(*parts, strict=True)]
        return packed

    def __len__(self) -> int:
        return self._count

    def distances(self, query: Sequence[Signature], rows: Integers | None = None) -> Floats:
        """The exact distance to each of `rows`, or to every value."""
        return self._distances([_checked(signature) for signature in query], self._rows(rows))

    def nearest(
        self, query: Sequence[Signature], k: int, rows: Integers | None = None
    ) -> tuple[Integers, Floats]:
        """The `k` nearest of `rows`, or of all values, and their distances; ties go by row.

        The answer is that of sorting `distances`. Candidates are visited in order of the distance
        between centroids, the cheapest lower bound, until that exceeds the k-th best distance.
        """
        rows = self._rows(rows)
        if k <= 0 or not len(rows):
            return rows[:0], np.empty(0)
        query = [_checked(signature) for signature in query]
        bounds = np.array(
            [c.centroid_bounds(s, rows) for c, s in zip(self._channels, query, strict=True)]
        )
        totals = bounds.sum(axis=0)
        order = np.argsort(totals)
        best = rows[order[:k]]
        distances = self._distances(query, best)
        start = k
        while True:
            ranking = np.lexsort((best, distances))[:k]
            best, distances = best[ranking], distances[ranking]
            # Small batches at first, while the limit still falls quickly.
            batch = order[start : start + min(start, _BATCH)]
            batch = batch[totals[batch] <= distances[-1]]
            if not len(batch):
                return best, distances
            start += len(batch)
            found, exact = self._within(query, rows[batch], bounds[:, batch], distances[-1])
            best, distances = np.append(best, found), np.append(distances, exact)

    def _distances(self, query: Sequence[Signature], rows: Integers) -> Floats:
        """`distances`, for a query and rows that have been checked."""
        distances = np.zeros(len(rows))
        for batch in batches(len(rows), _BATCH):
            for channel, signature in zip(self._channels, query, strict=True):
                distances[batch] += channel.distances(signature, rows[batch])
        return distances

    def _within(
        self, query: Sequence[Signature], rows: Integers, bounds: Floats, limit: float
    ) -> tuple[Integers, Floats]:
        """The rows no further than `limit`, and their distances.

        The (channels, rows) `bounds` are tightened a channel at a time, at last to the exact EMD,
        and a row drops out as soon as their sum passes the limit.
        """
        alive = np.arange(len(rows))
        for iterations in (*_SINKHORN_ITERATIONS, None):
            for channel, signature, own in zip(self._channels, query, bounds, strict=True):
                if iterations is None:
                    own[alive] = channel.distances(signature, rows[alive])
                else:
                    problems = channel.relaxed_problems(signature, rows[alive])
                    own[alive] = np.fmax(own[alive], dual_bounds(problems, iterations=iterations))
                alive = alive[bounds.sum(axis=0)[alive] <= limit]
                if not len(alive):
                    return rows[:0], np.empty(0)
        return rows[alive], bounds.sum(axis=0)[alive]

    def _rows(self, rows: Integers | None) -> Integers:
        everything = np.arange(self._count)
        # Indexing checks the range, which compiled code does not.
        return everything if rows is None else everything[np.asarray(rows, np.intp)]


class _Channel(NamedTuple):
    """The signatures of one channel, concatenated.

    Attributes:
        spans: (signatures, 2), where each starts and stops in `weights` and `levels`.
        scales: (signatures, 2), the step and the lowest value that turn levels into centres.
        centroids: (signatures, dimensions), the weighted mean of each.
    """

    weights: Floats
    levels: NDArray[Any]
    spans: Integers
    scales: Floats
    centroids: Floats

    @classmethod
    def of(cls, signatures: Sequence[Signature]) -> "_Channel":
        """Pack plain signatures: their levels are their centres, with a step of one."""
        weights, centres = zip(*map(_checked, signatures), strict=True)
        centroids = np.array(list(map(np.matmul, weights, centres)), np.float32)
        spans = _spans(np.array([len(one) for one in weights]))
        scales = np.tile(np.array([1, 0], np.float32), (len(spans), 1))
        return cls(np.concatenate(weights), np.concatenate(centres), spans, scales, centroids)

    @classmethod
    def of_quantised(cls, batch: Quantised) -> "_Channel":
        """Pack stored signatures, without their padding."""
        weights, levels, step, lowest = batch
        means, is_used = (weights[:, None] @ levels)[:, 0], weights > 0
        centroids = (means * step[:, None] + lowest[:, None]).astype(np.float32)
        spans, scales = _spans(is_used.sum(axis=1)), np.column_stack([step, lowest])
        levels = levels.reshape(weights.size, -1).compress(is_used.ravel(), axis=0)
        return cls(weights[is_used], levels, spans, scales, centroids)

    @classmethod
    def joined(cls, parts: Sequence["_Channel"]) -> "_Channel":
        """Concatenate channels that were packed in batches."""
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return whole._replace(spans=_spans(np.diff(whole.spans)[:, 0]))

    def centroid_bounds(self, query: Signature, rows: Integers) -> Floats:
        """A lower bound on each row's EMD: the distance between centroids, less rounding error."""
        centroid = (query.weights @ query.centres).astype(np.float32)
        apart = _ground_distances(self.centroids[rows], centroid[None])[:, 0].astype(np.float64)
        slack = ROUNDING * (apart + np.linalg.norm(query.centres, axis=1).max())
        bounds: Floats = apart - slack
        return bounds

    def distances(self, query: Signature, rows: Integers) -> Floats:
        """The exact EMD from each row's signature to the query's."""
        weights, points, starts = self._gathered(rows)
        costs = _ground_distances(points[:, :-2].copy(), query.centres)
        return transport_costs(Problems(weights, query.weights, costs, starts))

    def relaxed_problems(self, query: Signature, rows: Integers) -> Problems:
        """The same problems with costs that may be slightly too low, which suits lower bounds.

        One matrix product gives every |p − q|² as |p|² + |q|² − 2 p·q, several times faster than
        differences do. Both squares are lowered by more than the rounding error of that sum.
        """
        weights, points, starts = self._gathered(rows)
        centres = query.centres
        lowered = np.full(len(centres), 1 - (centres.shape[1] + 4) * 2.0**-21, np.float32)
        costs = points @ np.vstack([-2 * centres.T, lowered, lowered * np.vecdot(centres, centres)])
        costs.clip(0, np.inf, out=costs)  # NumPy vectorises this only with both ends given.
        return Problems(weights, query.weights, np.sqrt(costs, out=costs), starts)

    def _gathered(self, rows: Integers) -> tuple[Floats, Floats, Integers]:
        """The rows' weights, each of their centres p as (p, |p|², 1), and where each row starts."""
        spans = self.spans[rows]
        starts = np.append(0, (spans[:, 1] - spans[:, 0]).cumsum())
        weights = np.empty(starts[-1])
        points = np.empty((starts[-1], self.levels.shape[1] + 2), np.float32)
        _gather(self.weights, self.levels, spans, self.scales[rows], weights, points)
        return weights, points, starts


def _spans(sizes: Integers) -> Integers:
    """The (n, 2) starts and stops of consecutive runs of these sizes."""
    return np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])


@compiled
def _gather(
    all_weights: Floats,
    levels: NDArray[Any],
    spans: Integers,
    scales: Floats,
    weights: Floats,
    points: Floats,
) -> None:
    """Fill `weights` and `points` for `_Channel._gathered`, turning levels into floats."""
    at, dimensions = 0, levels.shape[1]
    for row in range(len(spans)):
        step, lowest = scales[row, 0], scales[row, 1]
        for source in range(spans[row, 0], spans[row, 1]):
            weights[at], square = all_weights[source], np.float32(0)
            # Two loops, because a fused multiply-add would not round as `Signatures.decode` does.
            for axis in range(dimensions):
                points[at, axis] = np.float32(levels[source, axis]) * step
            for axis in range(dimensions):
                points[at, axis] += lowest
                square += points[at, axis] ** 2
            points[at, dimensions], points[at, dimensions + 1] = square, 1
            at += 1


def _checked(signature: Signature) -> Signature:
    """A signature with float64 weights of sum one and float32 centres; ValueError if invalid."""
    weights, centres = unit_mass(signature[0]), np.require(signature[1], np.float32, ["C", "W"])
    if centres.ndim != 2 or len(centres) != len(weights) or not np.abs(centres).max() < 1e15:
        raise ValueError("a signature needs one finite centre per weight")
    return Signature(weights, centres)


def _ground_distances(points: Floats, targets: Floats) -> Floats:
    """Euclidean distances, (points, targets), from differences.

    A matrix product would lose small distances to cancellation, and round a pair differently from
    one batch to the next, which would upset ties.
    """
    if points.shape[1] != targets.shape[1]:
        raise ValueError("the centres of the two signatures differ in dimension")
    squares = np.empty((len(points), len(targets)), np.float32)
    _squared_differences(points, targets, squares)
    return np.sqrt(squares, out=squares)


@compiled
def _squared_differences(points: Floats, targets: Floats, out: Floats) -> None:
    """Fill `out`, (points, targets), with squared Euclidean distances."""
    last = len(targets) - 1
    for i in range(len(points)):
        point = points[i]
        # Four targets share each load of the point; past the end, the last one stands in.
        for a in range(0, len(targets), 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            to_a = to_b = to_c = to_d = np.float32(0)
            for axis in range(len(point)):
                to_a += (point[axis] - targets[a, axis]) ** 2
                to_b += (point[axis] - targets[b, axis]) ** 2
                to_c += (point[axis] - targets[c, axis]) ** 2
                to_d += (point[axis] - targets[d, axis]) ** 2
            out[i, a], out[i, b], out[i, c], out[i, d] = to_a, to_b, to_c, to_d
