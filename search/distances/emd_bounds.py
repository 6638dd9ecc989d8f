"""Lower bounds on the cost of transport, from feasible points of the dual problem.

Any potentials with u[i] + v[j] <= cost[i, j] prove that the cost is at least
supply @ u + demand @ v. A few Sinkhorn iterations (Cuturi, 2013) estimate good ones, and
c-transforms make them feasible. A rough estimate therefore loosens the bound but never breaks it.
"""

import numpy as np

from graindex.core.arrays import Floats, Integers, compiled
from graindex.search.distances.transport import Problems

ROUNDING = 2e-6
"""Relative slack by which every bound is lowered: many times the error of float32."""

_TEMPERATURE = 0.15
"""Sinkhorn's entropic regularisation, as a share of the mean reduced cost."""

_ONE, _TINY = np.float32(1), np.float32(1e-12)


def dual_bounds(problems: Problems, *, iterations: int) -> Floats:
    """A lower bound for each problem; with no iterations, from column and row minima."""
    _, demand, _, starts = problems
    bounds = np.empty(len(starts) - 1)
    kernel = np.empty((np.diff(starts).max(), len(demand)), np.float32)
    by_row = np.empty(len(kernel), np.float32)
    by_column = np.empty((3, len(demand)), np.float32)
    _bound_each(*problems, iterations, kernel, by_row, by_column, bounds)
    return bounds


@compiled
def _bound_each(
    supplies: Floats,
    demand: Floats,
    costs: Floats,
    starts: Integers,
    iterations: int,
    kernel: Floats,
    u: Floats,
    by_column: Floats,
    bounds: Floats,
) -> None:
    """Fill `bounds` for `dual_bounds`. `kernel`, `u` and `by_column` are scratch space."""
    v = by_column[0]
    for problem in range(len(bounds)):
        rows = slice(starts[problem], starts[problem + 1])
        supply, cost = supplies[rows], costs[rows]
        for i in range(len(supply)):
            u[i] = 0
        _raise_columns(cost, u, v)
        _raise_rows(cost, u, v)
        if iterations:
            _sinkhorn(supply, demand, cost, iterations, kernel, u, by_column)
            _raise_rows(cost, u, v)
            _raise_columns(cost, u, v)
        bound = 0.0
        for i in range(len(supply)):
            bound += supply[i] * (u[i] - ROUNDING * abs(u[i]))
        for j in range(len(demand)):
            bound += demand[j] * (v[j] - ROUNDING * abs(v[j]))
        bounds[problem] = bound


@compiled
def _raise_rows(cost: Floats, u: Floats, v: Floats) -> None:
    """The c-transform u[i] = min over j of cost[i, j] − v[j], in place."""
    for i in range(len(cost)):
        least = cost[i, 0] - v[0]
        for j in range(len(v)):
            least = min(least, cost[i, j] - v[j])
        u[i] = least


@compiled
def _raise_columns(cost: Floats, u: Floats, v: Floats) -> None:
    """The c-transform v[j] = min over i of cost[i, j] − u[i], in place."""
    for j in range(len(v)):
        v[j] = np.inf
    for i in range(len(cost)):
        potential = u[i]
        for j in range(len(v)):
            v[j] = min(v[j], cost[i, j] - potential)


@compiled
def _sinkhorn(
    supply: Floats,
    demand: Floats,
    cost: Floats,
    iterations: int,
    kernel: Floats,
    u: Floats,
    by_column: Floats,
) -> None:
    """Improve v, which is `by_column[0]`, by Sinkhorn iterations. `u` is overwritten."""
    n, m = cost.shape
    v, scaling, received = by_column[0], by_column[1], by_column[2]
    total = _TINY
    for i in range(n):
        potential = u[i]
        for j in range(m):
            kernel[i, j] = abs(cost[i, j] - potential - v[j])
            total += kernel[i, j]
    temperature = _TEMPERATURE * total / (n * m)
    rate = np.float32(1 / (8 * temperature))
    for i in range(n):
        for j in range(m):
            # Near enough to exp(-x / temperature), and it vectorises.
            kernel[i, j] = (_ONE / (_ONE + rate * kernel[i, j])) ** 8
    for j in range(m):
        received[j] = _ONE
    for _ in range(iterations):
        for j in range(m):
            scaling[j], received[j] = np.float32(demand[j]) / received[j], _TINY
        for i in range(n):
            offered = _TINY
            for j in range(m):
                offered += kernel[i, j] * scaling[j]
            u[i] = np.float32(supply[i]) / offered
        for i in range(n):
            share = u[i]
            for j in range(m):
                received[j] += share * kernel[i, j]
    for j in range(m):
        v[j] -= temperature * np.log(received[j])
