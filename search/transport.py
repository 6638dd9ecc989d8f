"""An exact solver of the transportation problem: the network simplex method, in integers.

    minimise sum(plan * cost) over plan >= 0 whose rows sum to supply and columns to demand

Masses and costs are rounded to 64-bit integers, which keeps twelve digits or so of the largest.
Pivots then need no tolerance, and Orden's perturbation of the masses makes each one lower the cost
strictly. So the method ends, at the optimum, on any input: it has no iteration cap to hit.

A basis is a spanning tree over sources 0..n-1 and sinks n..n+m-1. Each node but the root holds its
parent and the flow on the arc between the two.
"""

from typing import NamedTuple

import numpy as np

from graindex.indexer.arrays import Floats, Integers, compiled

_NONE = -1
_LARGE = 1 << 62
_ROWS_PER_PIVOT = 5
"""Rows of the cost matrix searched for the best arc before one is taken."""


class Transport(NamedTuple):
    """An optimal plan, (n, m), its cost, and the dual potentials that prove it optimal.

    `supply_potentials[i] + demand_potentials[j] <= cost[i, j]`, with equality where the plan flows.
    """

    cost: float
    supply_potentials: Floats
    demand_potentials: Floats
    plan: Floats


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


def transport_cost(supply: Floats, demand: Floats, cost: Floats) -> Transport:
    """Move (n,) `supply` onto (m,) `demand`, each scaled to sum to one, at least (n, m) `cost`."""
    supply, demand = unit_mass(supply), unit_mass(demand)
    cost = np.array(cost, np.float64, order="C")
    if cost.shape != (len(supply), len(demand)) or not np.isfinite(cost).all():
        raise ValueError("costs must be finite, with a row per supply and a column per demand")
    potentials, plan = np.empty(sum(cost.shape)), np.zeros(cost.shape)
    total = _solve(supply, demand, cost, potentials, plan)
    return Transport(total, potentials[: len(supply)], potentials[len(supply) :], plan)


def transport_costs(problems: Problems, which: Integers) -> Floats:
    """The least cost of each chosen problem."""
    supplies, demand, costs, starts = problems
    totals = np.empty(len(which))
    potentials, plan = np.empty(sum(costs.shape)), np.empty(costs.shape)
    for index, (start, stop) in enumerate(zip(starts[which].tolist(), starts[which + 1].tolist())):
        cost = costs[start:stop].astype(np.float64)
        totals[index] = _solve(supplies[start:stop], demand, cost, potentials, plan)
    return totals


def unit_mass(weights: Floats) -> Floats:
    """(n,) weights as float64 that sum to one."""
    weights = np.asarray(weights, np.float64)
    total = weights.sum()
    if not (0 < total < np.inf and weights.min() >= 0):
        raise ValueError("weights must be finite, not negative and not all zero")
    return weights / total


@compiled
def _solve(supply: Floats, demand: Floats, cost: Floats, duals: Floats, plan: Floats) -> float:
    n, m = cost.shape
    nodes = n + m
    work = np.empty((9, nodes), np.int64)
    mass, parent, flow, potential, depth = work[0], work[1], work[2], work[3], work[4]
    child, sibling, order = work[5], work[6], work[7]
    prices = np.empty((n, m), np.int64)

    largest = 1e-200
    for i in range(n):
        for j in range(m):
            largest = max(largest, abs(cost[i, j]))
    bits = 0
    while 1 << bits < m:
        bits += 1
    scale = (_LARGE >> bits) / (4 * nodes * largest)
    for i in range(n):
        for j in range(m):
            prices[i, j] = int(cost[i, j] * scale) << bits
    low = (1 << bits) - 1

    units = _LARGE // (n + 1)
    excess = 0
    heaviest = n
    for node in range(nodes):
        share = supply[node] if node < n else demand[node - n]
        mass[node] = (int(share * units) + 1) * (n + 1) + (node < n)
        excess += mass[node] if node < n else -mass[node]
        if node >= n and mass[node] > mass[heaviest]:
            heaviest = node
        child[node] = _NONE
        potential[node] = _LARGE >> 1
    mass[heaviest] += excess

    sinks = potential[n:]
    for i in range(n):
        for j in range(m):
            sinks[j] = min(sinks[j], prices[i, j])
    count = 0
    for i in range(n):
        while mass[i] > 0:
            best = _LARGE
            for j in range(m):
                best = min(best, (prices[i, j] - sinks[j]) | j)
            sink = n + (best & low)
            spent, other = (sink, i) if mass[sink] < mass[i] else (i, sink)
            parent[spent], flow[spent] = other, mass[spent]
            sibling[spent], child[other] = child[other], spent
            mass[other] -= mass[spent]
            mass[spent] = 0
            potential[spent] = -(_LARGE >> 1)
            order[count] = spent
            count += 1
    root = other
    parent[root], potential[root], depth[root] = _NONE, 0, 0
    for index in range(nodes - 2, -1, -1):
        node = order[index]
        above = parent[node]
        potential[node] = prices[min(node, above), max(node, above) - n] - potential[above]
        depth[node] = depth[above] + 1

    row, clean = 0, 0
    block = _ROWS_PER_PIVOT
    while clean < n:
        best, source = 0, 0
        for _ in range(block):
            row = row + 1 if row + 1 < n else 0
            least = _LARGE
            for j in range(m):
                least = min(least, (prices[row, j] - sinks[j]) | j)
            least -= potential[row]
            if least < best:
                best, source = least, row
        if best == 0:
            clean += block
            continue
        clean = 0
        sink = n + (best & low)
        gain = best & ~low

        a, b, moved, leaving, inner = source, sink, _LARGE, 0, 0
        while a != b:
            if depth[a] > depth[b]:
                if a < n and flow[a] < moved:
                    moved, leaving, inner = flow[a], a, source
                a = parent[a]
            else:
                if b >= n and flow[b] < moved:
                    moved, leaving, inner = flow[b], b, sink
                b = parent[b]
        apex = a
        for node, change in ((source, moved), (sink, -moved)):
            while node != apex:
                flow[node] += -change if node < n else change
                node = parent[node]

        node, above = inner, source + sink - inner
        while above != leaving:
            former = parent[node]
            if child[former] == node:
                child[former] = sibling[node]
            else:
                before = child[former]
                while sibling[before] != node:
                    before = sibling[before]
                sibling[before] = sibling[node]
            sibling[node], child[above], parent[node] = child[above], node, above
            flow[node], moved = moved, flow[node]
            node, above = former, node

        if inner >= n:
            gain = -gain
        order[0], count, index = inner, 1, 0
        while index < count:
            node = order[index]
            index += 1
            potential[node] += gain if node < n else -gain
            depth[node] = depth[parent[node]] + 1
            node = child[node]
            while node != _NONE:
                order[count] = node
                count += 1
                node = sibling[node]

    total = 0.0
    for node in range(nodes):
        duals[node] = (potential[node] >> bits) / scale
        if node != root:
            i, j = min(node, parent[node]), max(node, parent[node]) - n
            plan[i, j] = flow[node] / _LARGE
            total += plan[i, j] * cost[i, j]
    return total
