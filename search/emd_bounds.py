"""Lower bounds on the cost of transport, from feasible points of the dual problem.

Any potentials with u[i] + v[j] <= cost[i, j] prove that the cost is at least
supply @ u + demand @ v. A few Sinkhorn iterations (Cuturi, 2013) guess good ones, and taking minima
makes the guess feasible. So the guess may be as rough as speed demands: it cannot break the bound.
"""

import numpy as np

from graindex.indexer.arrays import Floats, Integers, compiled
from graindex.search.transport import Problems

ROUNDING = 2e-6
"""Relative slack by which every bound is lowered: many times the error of float32."""

_TEMPERATURE = 0.12


def dual_bounds(problems: Problems, which: Integers, *, iterations: int) -> Floats:
    """A lower bound for each chosen problem; with no iterations, from row and column minima."""
    bounds = np.empty(len(which))
    _dual_bounds(*problems, which, iterations, bounds, _TEMPERATURE)
    return bounds


@compiled
def _dual_bounds(
    supplies: Floats,
    demand: Floats,
    costs: Floats,
    starts: Integers,
    which: Integers,
    iterations: int,
    bounds: Floats,
    T: float,
) -> None:
    m = len(demand)
    most = 0
    for problem in which:
        most = max(most, starts[problem + 1] - starts[problem])
    kernel = np.empty((most + 3, m), np.float32)
    v, scaling, received = kernel[most], kernel[most + 1], kernel[most + 2]
    u = np.empty((1, most), np.float32)[0]
    tiny = np.float32(1e-12)
    for index, problem in enumerate(which):
        rows = slice(starts[problem], starts[problem + 1])
        supply, cost = supplies[rows], costs[rows]
        n = len(supply)
        for j in range(m):
            v[j] = cost[0, j]
        for i in range(n):
            for j in range(m):
                v[j] = min(v[j], cost[i, j])
        if iterations:
            spread = np.float32(0)
            for i in range(n):
                least = np.float32(np.inf)
                for j in range(m):
                    least = min(least, cost[i, j] - v[j])
                for j in range(m):
                    kernel[i, j] = cost[i, j] - v[j] - least
                    spread += kernel[i, j]
                u[i] = least
            heat = T * spread / (n * m) + 1e-30
            rate = np.float32(1 / (8 * heat))
            for i in range(n):
                for j in range(m):
                    kernel[i, j] = (np.float32(1) / (np.float32(1) + rate * kernel[i, j])) ** 8
            for j in range(m):
                scaling[j] = demand[j] + tiny
            for it in range(iterations):
                for j in range(m):
                    received[j] = tiny
                for i in range(n):
                    offered = tiny
                    for j in range(m):
                        offered += kernel[i, j] * scaling[j]
                    u[i] = np.float32(supply[i]) / offered
                for i in range(n):
                    share = u[i]
                    for j in range(m):
                        received[j] += share * kernel[i, j]
                for j in range(m):
                    scaling[j] = np.float32(demand[j]) / received[j]
            for j in range(m):
                v[j] -= heat * np.log(received[j])
        for i in range(n):
            least = np.float32(np.inf)
            for j in range(m):
                least = min(least, cost[i, j] - v[j])
            u[i] = least
        for j in range(m):
            v[j] = np.inf
        for i in range(n):
            least = u[i]
            for j in range(m):
                v[j] = min(v[j], cost[i, j] - least)
        bound = 0.0
        for i in range(n):
            bound += supply[i] * (u[i] - ROUNDING * abs(u[i]))
        for j in range(m):
            bound += demand[j] * (v[j] - ROUNDING * abs(v[j]))
        bounds[index] = bound
