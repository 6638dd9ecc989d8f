"""The Gibbs sampler's inner loop: one draw at each site, scored by its effect on histograms."""

import math

import numpy as np

from graindex.core.arrays import Floats, Integers, compiled
from graindex.indexer.descriptors.spectral import BINS
from graindex.synthesis.responses import GUARD, KNEE, OCTAVES, PERIOD, Stamps

CANDIDATES = 3
"""The values that a draw chooses among: darker, unchanged and brighter."""
_OWN = 1


@compiled
def visit(
    image: Floats,
    field: Floats,
    excess: Floats,
    weights: Floats,
    sites: Integers,
    steps: Floats,
    uniforms: Floats,
    spot: Floats,
    stamps: Stamps,
    gain: float,
    margin: int,
    limits: tuple[float, float],
) -> None:
    """Resample a spot at each (y, x) site, and keep `image`, `field` and `excess` up to date.

    Args:
        field: the responses to `gain` times the image, with a `margin` of pixels around it.
        excess: histogram counts less the target's, flat. The energy is Σ weights × excess².
        steps: the difference in brightness between the candidates, for each site.
        uniforms: a random number in [0, 1) for each site.
        limits: the darkest and the brightest that a site may become.
    """
    flat, scale, most = field.ravel(), (len(spot) + 1) // 2, len(stamps.effects)
    _, height, width, depth = field.shape
    places, cells = np.empty(most, np.uint32), np.empty(most, np.uint32)
    values, parts = np.empty(most, np.float32), np.empty(most, np.float32)
    counts = np.empty((CANDIDATES, len(excess)), np.float32)
    changes, odds = np.zeros(CANDIDATES, np.float32), np.empty(CANDIDATES)
    for turn in range(len(sites)):
        row, column = sites[turn, 0], sites[turn, 1]
        bounds = stamps.bounds[row % PERIOD // scale * (PERIOD // scale) + column % PERIOD // scale]
        effects, rows = stamps.effects[bounds[0] : bounds[-1]], stamps.rows[bounds[0] : bounds[-1]]
        count = 0
        for octave in range(OCTAVES):
            y, x = GUARD + ((row + margin) >> octave), GUARD + ((column + margin) >> octave)
            base = ((octave * height + y) * width + x) * depth
            for offset in stamps.offsets[bounds[octave] : bounds[octave + 1]]:
                places[count] = base + offset
                values[count] = flat[places[count]]
                count += 1
        changes[0] = -min(steps[turn], max(0, image[row, column] - limits[0]))
        changes[2] = min(steps[turn], max(0, limits[1] - image[row, column]))
        for candidate in range(CANDIDATES):
            change = np.float32(gain * changes[candidate])
            _count(values, effects, change, rows, cells, parts, counts[candidate])
        chosen = _draw(excess, weights, counts, odds, uniforms[turn])
        if chosen == _OWN:
            continue
        for cell in range(len(excess)):
            excess[cell] += counts[chosen, cell] - counts[_OWN, cell]
        for entry in range(count):
            flat[places[entry]] += np.float32(gain * changes[chosen]) * effects[entry]
        for y in range(len(spot)):
            for x in range(len(spot)):
                down, across = row + y + 1 - scale, column + x + 1 - scale
                image[down % image.shape[0], across % image.shape[1]] += (
                    changes[chosen] * spot[y, x]
                )


@compiled
def _count(
    values: Floats,
    effects: Floats,
    change: np.float32,
    rows: Integers,
    cells: Integers,
    parts: Floats,
    counts: Floats,
) -> None:
    """Write to `counts` the histograms of `values` + `change` × `effects`.

    A response is shared between its two nearest bins. With hard binning the chain would only nudge
    responses over the bins' edges, which does nothing for the image. `cells` and `parts` are
    scratch space.
    """
    for entry in range(len(effects)):
        value = values[entry] + change * effects[entry]
        position = value / (abs(value) + KNEE) * np.float32(BINS / 2) + np.float32((BINS - 1) / 2)
        position = min(max(position, np.float32(0)), np.float32(BINS - 1.001))
        below = np.int32(position)
        cells[entry], parts[entry] = rows[entry] * BINS + below, position - np.float32(below)
    for cell in range(len(counts)):
        counts[cell] = 0
    for entry in range(len(effects)):
        counts[cells[entry]] += np.float32(1) - parts[entry]
        counts[cells[entry] + np.uint32(1)] += parts[entry]


@compiled
def _draw(excess: Floats, weights: Floats, counts: Floats, odds: Floats, uniform: float) -> int:
    """Draw a candidate with probability in proportion to exp(−energy). `odds` is scratch space."""
    least = np.inf
    for candidate in range(CANDIDATES):
        rise = np.float32(0)
        for cell in range(len(excess)):
            change = counts[candidate, cell] - counts[_OWN, cell]
            rise += weights[cell] * change * (excess[cell] + excess[cell] + change)
        odds[candidate], least = rise, min(least, float(rise))
    total = 0.0
    for candidate in range(CANDIDATES):
        total += math.exp(least - odds[candidate])
        odds[candidate] = total
    chosen = 0
    while chosen < CANDIDATES - 1 and odds[chosen] <= uniform * total:
        chosen += 1
    return chosen
