"""The earth mover's distance between signatures (Rubner and others, 2000), and exact search.

A value is one signature per channel. The distance between two values is the sum of their channels'
EMDs under the Euclidean ground distance.
"""

from collections.abc import Sequence

import numpy as np

from graindex.indexer.arrays import Floats, Integers, compiled
from graindex.indexer.descriptors.forms import Signature
from graindex.search.emd_bounds import ROUNDING, dual_bounds
from graindex.search.transport import Problems, transport_cost, transport_costs, unit_mass

_BATCH = 128
"""Candidates handled at once: enough to hide Python's overhead, few enough to stay in cache."""

_SINKHORN_ITERATIONS = (0, 8)
"""The cascade of dual bounds, cheapest first."""


def emd(first: Sequence[Signature], second: Sequence[Signature]) -> float:
    """The sum over channels of the least work that turns one signature into the other."""
    return float(SignatureSet([second]).distances(first)[0])


def emd_flow(first: Signature, second: Signature) -> Floats:
    """The optimal plan, (n, m): how much weight goes from each centre to each of `second`."""
    supply, demand, costs, _ = _Channel([first]).problems(_checked(second), np.arange(1))
    return transport_cost(supply, demand, costs).plan


class SignatureSet:
    """Values packed once for many queries. It never changes, so threads may share it."""

    def __init__(self, values: Sequence[Sequence[Signature]]) -> None:
        self._count = len(values)
        self._channels = [_Channel(signatures) for signatures in zip(*values, strict=True)]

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
        distances = np.zeros(len(rows))
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            for channel, signature in zip(self._channels, query, strict=True):
                problems = channel.problems(signature, batch)
                distances[start : start + _BATCH] += transport_costs(
                    problems, np.arange(len(batch))
                )
        return distances

    def _within(
        self, query: Sequence[Signature], rows: Integers, bounds: Floats, limit: float
    ) -> tuple[Integers, Floats]:
        """The rows no further than `limit`, and their distances.

        The (channels, rows) `bounds` are tightened a channel at a time, at last to the exact EMD,
        and a row drops out as soon as their sum passes the limit.
        """
        alive = np.arange(len(rows))
        posed: dict[int, tuple[Problems, Integers]] = {}
        for iterations in (*_SINKHORN_ITERATIONS, None):
            for index, channel in enumerate(self._channels):
                if index not in posed:
                    posed[index] = channel.problems(query[index], rows[alive]), alive
                problems, members = posed[index]
                which = members.searchsorted(alive)
                if iterations is None:
                    bounds[index, alive] = transport_costs(problems, which)
                else:
                    tighter = dual_bounds(problems, which, iterations=iterations)
                    bounds[index, alive] = np.fmax(bounds[index, alive], tighter)
                alive = alive[bounds.sum(axis=0)[alive] <= limit]
                if not len(alive):
                    return rows[:0], np.empty(0)
        return rows[alive], bounds.sum(axis=0)[alive]

    def _rows(self, rows: Integers | None) -> Integers:
        everything = np.arange(self._count)
        # Indexing checks the range, which compiled code does not.
        return everything if rows is None else everything[np.asarray(rows, np.intp)]


class _Channel:
    """The signatures of one channel, end to end."""

    def __init__(self, signatures: Sequence[Signature]) -> None:
        signatures = [_checked(signature) for signature in signatures]
        self._weights = np.concatenate([weights for weights, _ in signatures])
        self._centres = np.concatenate([centres for _, centres in signatures])
        self._starts = np.cumsum([0, *(len(weights) for weights, _ in signatures)])
        self._centroids = np.array([w @ centres for w, centres in signatures], np.float32)

    def centroid_bounds(self, query: Signature, rows: Integers) -> Floats:
        """No plan does less work than moving the centre of mass."""
        centroid = (query.weights @ query.centres).astype(np.float32)
        apart = _ground_distances(self._centroids, rows, centroid[None])[:, 0].astype(np.float64)
        bounds: Floats = apart - ROUNDING * (apart + np.linalg.norm(centroid))
        return bounds

    def problems(self, query: Signature, rows: Integers) -> Problems:
        """The transport of each row's signature onto the query's."""
        sizes = self._starts[rows + 1] - self._starts[rows]
        starts = np.append(0, sizes.cumsum())
        members = np.arange(starts[-1]) + np.repeat(self._starts[rows] - starts[:-1], sizes)
        costs = _ground_distances(self._centres, members, query.centres)
        return Problems(self._weights[members], query.weights, costs, starts)


def _checked(signature: Signature) -> Signature:
    """In the types that compiled code takes, and free of what would make it misbehave."""
    weights, centres = unit_mass(signature[0]), np.require(signature[1], np.float32, ["C", "W"])
    if centres.ndim != 2 or len(centres) != len(weights) or not np.abs(centres).max() < 1e15:
        raise ValueError("a signature needs one finite centre per weight")
    return Signature(weights, centres)


def _ground_distances(points: Floats, rows: Integers, targets: Floats) -> Floats:
    """Euclidean distances, (rows, targets), from differences.

    A matrix product is no faster on these sizes. It would lose small distances to cancellation, and
    round a pair differently from one batch to the next, which would upset ties.
    """
    if points.shape[1] != targets.shape[1]:
        raise ValueError("the centres of the two signatures differ in dimension")
    squares = np.empty((len(rows), len(targets)), np.float32)
    _squared_differences(points, rows, targets, squares)
    return np.sqrt(squares, out=squares)


@compiled
def _squared_differences(points: Floats, rows: Integers, targets: Floats, out: Floats) -> None:
    last = len(targets) - 1
    for i in range(len(rows)):
        point = points[rows[i]]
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
