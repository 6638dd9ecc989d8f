"""An exact solver of the transportation problem: the network simplex method, in integers.

    minimise sum(plan * cost) over plan >= 0 whose rows sum to supply and columns to demand

Masses and costs are rounded to 64-bit integers, which keeps twelve digits or so of the largest.
Pivots then need no tolerance, and Orden's perturbation of the masses makes each one lower the cost
strictly. So the method ends, at the optimum, on any input: it has no iteration cap to hit.

A basis is a spanning tree over sources 0..n-1 and sinks n..n+m-1, held as one array with a column
per node. Integer costs, "prices", leave their low bits free for a column's index, so that one
vectorised minimum finds both the best price in a row and where it is.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers, compiled

# Rows of the tree array. _FLOW is between a node and its parent; _CHILD is its first child.
_PARENT, _FLOW, _CHILD, _SIBLING, _DEPTH, _POTENTIAL, _QUEUE = range(7)
_NONE = -1
_LARGE = 1 << 62
_TOTAL_MASS = 1 << 61
_ROWS_PER_PIVOT = 5
"""Rows of the cost matrix searched for the best arc before one is taken."""


class Problems(NamedTuple):
    """Transportation problems with one demand, stacked: problem p has rows starts[p]:starts[p + 1].

    Attributes:
        supplies: (rows,) float64; those of each problem sum to one.
        demand: (m,) float64, summing to one.
        costs: (rows, m) float32, finite.
        starts: (problems + 1,).
    """

    supplies: Floats
    demand: Floats
    costs: Floats
    starts: Integers


def transport_cost(supply: Floats, demand: Floats, cost: Floats) -> tuple[float, Floats]:
    """The least cost from (n,) `supply` to (m,) `demand`, and the demand's (m,) dual potentials.

    The masses are scaled to sum to one. Errors are relative to the largest entry of the (n, m)
    `cost`, so do not forbid an arc by giving it a huge one.
    """
    supply, demand = unit_mass(supply), unit_mass(demand)
    cost = np.array(cost, np.float64, order="C")
    if cost.shape != (len(supply), len(demand)) or not np.isfinite(cost).all():
        raise ValueError("costs must be finite, with a row per supply and a column per demand")
    potentials = np.empty(len(demand))
    return _solve(supply, demand, cost, potentials), potentials


def transport_costs(problems: Problems) -> Floats:
    """The least cost of each problem."""
    supplies, demand, costs, starts = problems
    costs, potentials = costs.astype(np.float64), np.empty(len(demand))
    spans = pairwise(starts.tolist())
    return np.array([_solve(supplies[a:b], demand, costs[a:b], potentials) for a, b in spans])


def unit_mass(weights: Floats) -> Floats:
    """(n,) weights as float64 that sum to one."""
    weights = np.asarray(weights, np.float64)
    total = weights.sum()
    if not (0 < total < np.inf and weights.min() >= 0):
        raise ValueError("weights must be finite, not negative and not all zero")
    shares: Floats = weights / total
    return shares


@compiled
def _solve(supply: Floats, demand: Floats, cost: Floats, duals: Floats) -> float:
    """The least cost. Fills `duals` with the demand's potentials."""
    n, m = cost.shape
    largest = 1e-200
    for i in range(n):
        for j in range(m):
            largest = max(largest, abs(cost[i, j]))
    low = 1
    while low < m:
        low = 2 * low + 1
    # A potential sums fewer than n + m prices, so nothing overflows.
    scale = _LARGE / (4 * (n + m) * largest)
    prices = np.empty((n, m), np.int64)
    for i in range(n):
        for j in range(m):
            prices[i, j] = int(cost[i, j] * scale) & ~low

    tree = np.empty((7, n + m), np.int64)
    _initial_basis(supply, demand, prices, low, tree)
    row, rows_without_gain = n - 1, 0
    while rows_without_gain < n:
        best, source = 0, row
        for _ in range(_ROWS_PER_PIVOT):
            row = row + 1 if row + 1 < n else 0
            reduced = _cheapest(prices[row], tree[_POTENTIAL, n:]) - tree[_POTENTIAL, row]
            if reduced < best:
                best, source = reduced, row
        if best < 0:
            _pivot(tree, n, source, n + (best & low), best & ~low)
        rows_without_gain = 0 if best < 0 else rows_without_gain + _ROWS_PER_PIVOT

    for j in range(m):
        duals[j] = tree[_POTENTIAL, n + j] / scale
    total = 0.0
    for node in range(n + m):
        parent = tree[_PARENT, node]
        if parent != _NONE:
            i, j = min(node, parent), max(node, parent) - n
            total += tree[_FLOW, node] / _TOTAL_MASS * cost[i, j]
    return total


@compiled
def _cheapest(prices: Integers, potentials: Integers) -> int:
    """The minimum of prices − potentials, with its index in the low bits."""
    least = _LARGE
    for j in range(len(prices)):
        least = min(least, (prices[j] - potentials[j]) | j)
    return least


@compiled
def _initial_basis(
    supply: Floats, demand: Floats, prices: Integers, low: int, tree: Integers
) -> None:
    """Fill `tree` with a feasible basis, by a greedy rule.

    Each source in turn ships to the sinks whose price is lowest relative to their mean price. Every
    shipment exhausts its source or its sink, which becomes a child of the other.
    """
    n, m = prices.shape
    mass, potential, spent_nodes = tree[_FLOW], tree[_POTENTIAL], tree[_QUEUE]
    excess, heaviest = 0, n
    for node in range(n + m):
        # Multiples of n + 1, plus one at each source: no proper part of the network balances.
        share = supply[node] if node < n else demand[node - n]
        mass[node] = (int(share * (_TOTAL_MASS // (n + 1))) + 1) * (n + 1) + (node < n)
        excess += mass[node] if node < n else -mass[node]
        if node >= n and mass[node] > mass[heaviest]:
            heaviest = node
        tree[_CHILD, node], potential[node] = _NONE, 0
    mass[heaviest] += excess
    averages = potential[n:]
    for i in range(n):
        for j in range(m):
            averages[j] += int(supply[i] * prices[i, j]) & ~low

    source = 0
    for index in range(n + m - 1):
        sink = n + (_cheapest(prices[source], averages) & low)
        if mass[sink] < mass[source]:
            spent, other = sink, source
            potential[sink] = -_LARGE // 2  # Never the cheapest again.
        else:
            spent, other = source, sink
            source += 1
        mass[other] -= mass[spent]
        tree[_PARENT, spent], spent_nodes[index] = other, spent
        tree[_SIBLING, spent], tree[_CHILD, other] = tree[_CHILD, other], spent

    tree[_PARENT, other], tree[_DEPTH, other], potential[other] = _NONE, 0, 0
    for index in range(n + m - 2, -1, -1):
        node = spent_nodes[index]
        parent = tree[_PARENT, node]
        potential[node] = prices[min(node, parent), max(node, parent) - n] - potential[parent]
        tree[_DEPTH, node] = tree[_DEPTH, parent] + 1


@compiled
def _pivot(tree: Integers, n: int, source: int, sink: int, reduced_price: int) -> None:
    """Bring the arc from `source` to `sink` into the tree, and drop the one that it empties."""
    # Climb from both ends to where they meet, noting the least flow that runs against the cycle.
    left, right, moved, leaving, cut_end = source, sink, _LARGE, source, source
    while left != right:
        if tree[_DEPTH, left] > tree[_DEPTH, right]:
            if left < n and tree[_FLOW, left] < moved:
                moved, leaving, cut_end = tree[_FLOW, left], left, source
            left = tree[_PARENT, left]
        else:
            if right >= n and tree[_FLOW, right] < moved:
                moved, leaving, cut_end = tree[_FLOW, right], right, sink
            right = tree[_PARENT, right]
    for node, change in ((source, moved), (sink, -moved)):
        while node != left:
            tree[_FLOW, node] += -change if node < n else change
            node = tree[_PARENT, node]

    # Hang the part that is cut off from the new arc, reversing the path up to the cut.
    node, parent = cut_end, source + sink - cut_end
    while parent != leaving:
        former = tree[_PARENT, node]
        link, holder = _CHILD, former
        while tree[link, holder] != node:
            link, holder = _SIBLING, tree[link, holder]
        tree[link, holder] = tree[_SIBLING, node]
        tree[_SIBLING, node], tree[_CHILD, parent] = tree[_CHILD, parent], node
        tree[_PARENT, node] = parent
        tree[_FLOW, node], moved = moved, tree[_FLOW, node]
        node, parent = former, node

    # Shift that part's potentials, so that the new arc's reduced price is zero.
    shift = reduced_price if cut_end < n else -reduced_price
    tree[_QUEUE, 0], queued, visited = cut_end, 1, 0
    while visited < queued:
        node = tree[_QUEUE, visited]
        visited += 1
        tree[_POTENTIAL, node] += shift if node < n else -shift
        tree[_DEPTH, node] = tree[_DEPTH, tree[_PARENT, node]] + 1
        child = tree[_CHILD, node]
        while child != _NONE:
            tree[_QUEUE, queued] = child
            queued += 1
            child = tree[_SIBLING, child]
