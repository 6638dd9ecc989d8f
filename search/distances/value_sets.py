"""Exact distances from one value to many, under each metric that a descriptor's form offers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from graindex.core.arrays import Floats, Integers, squared_distances
from graindex.indexer.descriptors.base.forms import Form, Histograms, Metric, Signatures, Value

_ROWS_IN_CACHE = 256


class ValueSet(Protocol):
    """Values packed once for many queries. `rows` limits a call to some of them."""

    def distances(self, query: Value, rows: Integers | None = None) -> Floats:
        """The distance from the query to each row."""

    def nearest(
        self, query: Value, k: int, rows: Integers | None = None
    ) -> tuple[Integers, Floats]:
        """The rows and distances that sorting `distances` would put first; ties go by row."""


def value_set(form: Form, metric: Metric, values: Sequence[Value]) -> ValueSet:
    """Pack values for queries under a metric.

    `l2` here is between the form's plain embeddings, with nothing fitted to a collection.
    """
    if metric == "l2":
        return _Elementwise(values, form.embed, _euclidean)
    if metric == "chi2":
        return _Elementwise(values, np.ravel, _chi_square)
    if not isinstance(form, Histograms):
        from graindex.search.distances.emd import SignatureSet  # Numba is slow to import.

        return SignatureSet(values)
    if form.bin_positions is not None:
        return _HistogramSet(values, form.bin_positions())
    return _Elementwise(values, lambda marginals: marginals.cumsum(axis=-1).ravel(), _manhattan)


def stored_value_set(form: Form, metric: Metric, stored: Iterable[bytes]) -> ValueSet:
    """`value_set` from stored bytes. Signatures stay in 8 bits, so a whole collection fits."""
    if metric == "emd" and isinstance(form, Signatures):
        from graindex.search.distances.emd import SignatureSet

        return SignatureSet.from_stored(form, stored)
    return value_set(form, metric, [form.decode(one) for one in stored])


def _euclidean(rows: Floats, query: Floats) -> Floats:
    return np.asarray(np.linalg.norm(rows - query, axis=1))


def _chi_square(rows: Floats, query: Floats) -> Floats:
    """½ Σ (h − g)² / (h + g), where a bin that is empty in both counts for nothing."""
    return np.asarray(0.5 * (np.square(rows - query) / (rows + query + 1e-30)).sum(axis=1))


def _manhattan(rows: Floats, query: Floats) -> Floats:
    """The L1 distance. Between cumulative histograms, it is the EMD on a line."""
    return np.asarray(np.abs(rows - query).sum(axis=1))


class _Elementwise:
    """A `ValueSet` for a closed-form metric, which is computed for every row."""

    def __init__(
        self,
        values: Sequence[Value],
        flatten: Callable[[Value], Floats],
        metric: Callable[[Floats, Floats], Floats],
    ) -> None:
        self._flatten, self._metric = flatten, metric
        self._table = np.array([flatten(value) for value in values], np.float32)

    def distances(self, query: Value, rows: Integers | None = None) -> Floats:
        rows = np.arange(len(self._table)) if rows is None else rows
        flat = self._flatten(query).astype(np.float32)
        blocks = np.split(rows, range(_ROWS_IN_CACHE, len(rows), _ROWS_IN_CACHE))
        return np.concatenate([self._metric(self._table[block], flat) for block in blocks])

    def nearest(
        self, query: Value, k: int, rows: Integers | None = None
    ) -> tuple[Integers, Floats]:
        rows = np.arange(len(self._table)) if rows is None else rows
        return smallest(rows, self.distances(query, rows), k)


class _HistogramSet:
    """A `ValueSet` for the EMD between histograms whose bins are points, such as textons.

    Every pair has the same ground distance, which is a metric. So mass that both share stays put,
    and any 1-Lipschitz function f over the bins bounds every EMD: f · (g − h) ≤ EMD(g, h). Each
    problem solved yields such a function from its duals, and it prunes the problems that remain.
    """

    def __init__(self, values: Sequence[Floats], positions: Floats) -> None:
        self._table = np.array(values, np.float64)
        self._table /= self._table.sum(axis=1, keepdims=True)
        points = positions.astype(np.float64)
        self._ground = np.sqrt(squared_distances(points, points))
        np.fill_diagonal(self._ground, 0)

    def distances(self, query: Value, rows: Integers | None = None) -> Floats:
        histograms = self._table if rows is None else self._table[rows]
        return np.array([self._solve(surplus)[0] for surplus in _unit_sum(query) - histograms])

    def nearest(
        self, query: Value, k: int, rows: Integers | None = None
    ) -> tuple[Integers, Floats]:
        rows = np.arange(len(self._table)) if rows is None else rows
        surpluses = _unit_sum(query) - self._table[rows]
        bounds, exact = np.zeros(len(rows)), np.full(len(rows), np.inf)
        waiting = np.arange(len(rows))
        while len(waiting) and k > 0:
            chosen = waiting[bounds[waiting].argmin()]
            exact[chosen], potential = self._solve(surpluses[chosen])
            np.maximum(bounds, np.abs(surpluses @ potential) - 1e-7, out=bounds)
            limit = np.partition(exact, k - 1)[k - 1] if k < len(rows) else np.inf
            waiting = waiting[(bounds[waiting] <= limit) & (waiting != chosen)]
        return smallest(rows, exact, k)

    def _solve(self, surplus: Floats) -> tuple[float, Floats]:
        """From the difference of two histograms, their EMD and an optimal 1-Lipschitz potential."""
        from graindex.search.distances.transport import transport_cost

        sources, sinks = surplus > 0, surplus < 0
        if not (sources.any() and sinks.any()):
            return 0.0, np.zeros(len(surplus))
        to_sinks = self._ground[:, sinks]
        cost, sink_duals = transport_cost(surplus[sources], -surplus[sinks], to_sinks[sources])
        return cost * float(surplus[sources].sum()), (to_sinks - sink_duals).min(axis=1)


def _unit_sum(histogram: Floats) -> Floats:
    exact = histogram.astype(np.float64)
    return np.asarray(exact / exact.sum())


def smallest(rows: Integers, distances: Floats, k: int) -> tuple[Integers, Floats]:
    """The `k` rows with the smallest distances, in order; ties go by row."""
    order = np.lexsort((rows, distances))[:k]
    return rows[order], distances[order]
