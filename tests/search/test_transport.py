import numpy as np
import ot
import pytest

from graindex.search.distances.transport import transport_cost


def problem(rng, kind):
    n, m = rng.integers(1, 40, 2)
    supply, demand, cost = rng.random(n), rng.random(m), rng.random((n, m))
    if kind == "assignment":
        supply, demand, cost = np.ones(n), np.ones(n), rng.integers(0, 3, (n, n))
    elif kind == "empty bins":
        supply[1:] *= rng.random(n - 1) < 0.3
        demand[:-1] *= rng.random(m - 1) < 0.3
    elif kind == "uneven":
        supply, demand = supply**40, demand**40
    elif kind == "free":
        cost[:] = 0
    elif kind == "negative":
        cost -= 0.5
    return supply / supply.sum(), demand / demand.sum(), cost.astype(float)


def test_a_case_solved_by_hand():
    total, _ = transport_cost(np.array([3, 1]), np.array([1, 1]), np.array([[0, 2], [5, 1]]))
    assert total == pytest.approx(0.5 * 0 + 0.25 * 2 + 0.25 * 1)


@pytest.mark.parametrize(
    "kind", ["plain", "assignment", "empty bins", "uneven", "free", "negative"]
)
def test_agrees_with_pot_and_proves_itself(kind):
    rng = np.random.default_rng(0)
    for _ in range(150):
        supply, demand, cost = problem(rng, kind)
        total, v = transport_cost(supply, demand, cost)
        assert total == pytest.approx(ot.emd2(supply, demand, cost + 1) - 1, abs=1e-9)
        u = (cost - v).min(axis=1)  # Feasible potentials, whose value is a lower bound.
        assert supply @ u + demand @ v == pytest.approx(total, abs=1e-11)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_a_large_problem_in_any_unit(unit):
    rng = np.random.default_rng(1)
    supply, demand, cost = *rng.dirichlet(np.ones(300), 2), rng.random((300, 300))
    total, _ = transport_cost(supply, demand, cost * unit)
    assert total / unit == pytest.approx(ot.emd2(supply, demand, cost), abs=1e-10)


@pytest.mark.parametrize(
    ("supply", "cost"),
    [
        ([0, 0], [[1], [1]]),
        ([2, -1], [[1], [1]]),
        ([1, np.nan], [[1], [1]]),
        ([1, 1], [[1], [np.inf]]),
        ([1, 1], [[1, 1]]),
        ([], []),
    ],
)
def test_refuses_what_has_no_answer(supply, cost):
    with pytest.raises(ValueError, match="must be finite"):
        transport_cost(np.array(supply), np.ones(1), np.array(cost))
