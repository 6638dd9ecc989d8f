"""Labels a grid by graph cuts: the alpha-expansion of Boykov, Veksler and Zabih (2001).

The energy is the sum of each cell's cost for its label, and of the weights of the links between
cells that differ (the Potts model). With two labels the result is its exact minimum.
"""

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, compiled

STEPS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
"""(down, across) from a cell to half of its eight neighbours. The others link to it."""

_QUANTUM = 1e-3  # Flows are whole numbers of this, so that saturation is exact.


def expand(labels: Integers, costs: Floats, links: Floats) -> Integers:
    """Make one expansion move for each label in turn, and give the new (rows, columns) labels.

    In a move, that label takes over whichever set of cells lowers the energy most.

    Args:
        labels: (rows, columns), to start from.
        costs: (rows, columns, labels), finite.
        links: (rows, columns, 4), what it costs to differ from the neighbour at each of `STEPS`.
    """
    rows, columns, count = costs.shape
    # With a frame of unlinked cells, the inner loops need no bounds checks.
    frame = ((1, 1), (1, 1), (0, 0))
    inside = np.pad(np.ones((rows, columns), np.bool_), 1).ravel()
    offsets = np.concatenate([STEPS, -STEPS]) @ (columns + 2, 1)
    forward = _to_integers(np.pad(links, frame)).reshape(-1, len(STEPS))
    for step, offset in enumerate(offsets[: len(STEPS)]):
        forward[:, step] *= np.roll(inside, -offset)
    backward = [np.roll(forward[:, step], offsets[step]) for step in range(len(STEPS))]
    weights = np.column_stack([forward, *backward])
    unaries = _to_integers(np.pad(costs, frame)).reshape(-1, count)
    result = np.pad(labels.astype(np.intp), 1)
    for label in range(count):
        gain, capacity = _expansion_graph(result.ravel(), label, unaries, weights, offsets)
        result.ravel()[_source_side(gain, capacity, offsets)] = label
    return result[1:-1, 1:-1]


def _to_integers(values: Floats) -> Integers:
    """Quantise costs to even integers, so that half a link is an integer too."""
    return np.asarray(2 * np.rint(values / _QUANTUM), np.int64)


@compiled
def _expansion_graph(
    labels: Integers, label: int, unaries: Integers, weights: Integers, offsets: Integers
) -> tuple[Integers, Integers]:
    """Build the flow network of one expansion move, over the flat cells.

    Returns:
        What each cell gains by taking the label, (cells,), and what it pays if it does and a
        neighbour does not, (cells, 8).
    """
    gain = np.empty(len(labels), np.int64)
    capacity = np.zeros_like(weights)
    for cell, own in enumerate(labels):
        gain[cell] = unaries[cell, own] - unaries[cell, label] - 1  # A tie keeps the old label.
        if own == label:
            continue
        for step in range(8):
            weight = weights[cell, step]
            if weight == 0:
                continue
            other = labels[cell + offsets[step]]
            shared = weight if other == own else 0 if other == label else weight // 2
            capacity[cell, step] = shared
            gain[cell] += weight - shared
    return gain, capacity


@compiled
def _source_side(excess: Integers, capacity: Integers, offsets: Integers) -> Flags:
    """Which cells lie on the source's side of a minimum cut (Goldberg and Tarjan's push-relabel).

    Args:
        excess: (cells,), the capacity from the source or, if negative, to the sink. Overwritten.
        capacity: (cells, 8), to each neighbour. Overwritten.
        offsets: (8,), from a cell's flat index to those of its neighbours.
    """
    cells = len(excess)
    while True:
        height = _steps_to_sink(excess, capacity, offsets)
        active = [cell for cell in range(cells) if excess[cell] > 0 and height[cell] < cells]
        if not active:
            return np.asarray(height == cells)
        # Heights drift from the true distances, so they are measured afresh after this many turns.
        for turn in range(cells // 2 + 1):
            if turn == len(active):
                break
            cell, lowest = active[turn], cells
            for step in range(8):
                if capacity[cell, step] == 0:
                    continue
                other = cell + offsets[step]
                if height[other] < height[cell]:
                    flow = min(excess[cell], capacity[cell, step])
                    if -flow < excess[other] <= 0:
                        active.append(other)
                    excess[cell] -= flow
                    excess[other] += flow
                    capacity[cell, step] -= flow
                    capacity[other, step ^ 4] += flow
                else:
                    lowest = min(lowest, height[other])
            if excess[cell] > 0:
                height[cell] = min(lowest + 1, cells)
                if height[cell] < cells:
                    active.append(cell)


@compiled
def _steps_to_sink(excess: Integers, capacity: Integers, offsets: Integers) -> Integers:
    """Breadth-first distances over unsaturated links; the number of cells if there is no way."""
    cells = len(excess)
    height, queue, length = np.full(cells, cells), np.empty(cells, np.intp), 0
    for cell in range(cells):
        if excess[cell] < 0:
            height[cell], queue[length] = 0, cell
            length += 1
    for turn in range(cells):
        if turn == length:
            break
        cell = queue[turn]
        for step in range(8):
            other = cell + offsets[step]
            if 0 <= other < cells and height[other] == cells and capacity[other, step ^ 4] > 0:
                height[other], queue[length] = height[cell] + 1, other
                length += 1
    return height
