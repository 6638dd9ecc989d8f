import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from graindex.analysis.segmentation.minimum_cut import STEPS, expand


def linked(links):
    """(cell, neighbour, weight) for every link that stays inside the grid."""
    rows, columns, _ = links.shape
    for row, column, step in np.ndindex(links.shape):
        y, x = (row, column) + STEPS[step]
        if y < rows and 0 <= x < columns:
            yield row * columns + column, y * columns + x, links[row, column, step]


def energies(labellings, costs, links):
    """Of (labellings, cells)."""
    flat = costs.reshape(-1, costs.shape[-1])
    borders = sum(w * (labellings[:, a] != labellings[:, b]) for a, b, w in linked(links))
    return flat[np.arange(len(flat)), labellings].sum(axis=1) + borders


@pytest.mark.parametrize("seed", range(8))
def test_two_labels_reach_the_value_of_the_maximum_flow(seed):
    rng = np.random.default_rng(seed)
    grid = tuple(rng.integers(1, 25, 2))
    costs, links = rng.integers(0, 40, (*grid, 2)), rng.integers(0, 2 + seed, (*grid, 4))
    cells = costs.size // 2
    capacity = np.zeros((cells + 2, cells + 2), np.int32)
    capacity[cells, :cells], capacity[:cells, cells + 1] = costs.reshape(-1, 2).T
    for a, b, weight in linked(links):
        capacity[a, b] = capacity[b, a] = weight
    labels = expand(rng.integers(0, 2, grid), costs, links)
    least = maximum_flow(csr_array(capacity), cells, cells + 1).flow_value
    assert energies(labels.reshape(1, -1), costs, links) == least


@pytest.mark.parametrize("seed", range(8))
def test_each_move_is_the_best_of_all_expansions(seed):
    rng = np.random.default_rng(seed)
    costs, links = 6 * rng.random((3, 4, 4)), rng.random((3, 4, 4))
    start = rng.integers(0, 4, (3, 4))
    subsets, best = np.array(list(np.ndindex((2,) * 12)), bool), start.ravel()
    for label in range(4):
        moves = np.where(subsets, label, best)
        best = moves[energies(moves, costs, links).argmin()]
    assert expand(start, costs, links).ravel().tolist() == best.tolist()
