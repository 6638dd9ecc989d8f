"""The texture and contour cues of Malik, Belongie, Leung and Shi (2001), for normalised cuts."""

from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.segmentation.features import FINE, Features, quantised
from graindex.analysis.segmentation.statistics import blocks, pair_counts
from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Grid, resize
from graindex.indexer.descriptors.filters.banks import BANKS
from graindex.indexer.descriptors.filters.filtering import respond
from graindex.indexer.descriptors.texton import weber_responses

_TEXTONS = 36
_RADII = (2, 6)  # The least and the greatest half side of a window, in cells.
_RADIUS_PER_SPACING = 0.75
_CONTOUR_ENERGY = 0.01
_TEXTURE_STEP, _TEXTURE_SOFTNESS = 0.3, 0.04


class Cues(NamedTuple):
    """Texture and contour cues on the grid of cells.

    Attributes:
        counts: (rows, columns, bins), each cell's histogram of textons and then of shades.
        radii: (rows, columns), half the side of the window that texture is measured in, in cells.
        contours: (rows, columns), the probability of a contour that is no part of a texture.
    """

    counts: Floats
    radii: Integers
    contours: Floats


def measure(features: Features) -> Cues:
    """Compute the cues, with textons clustered from this picture's Leung-Malik responses."""
    responses = weber_responses(features.picture, "lm", features.shades.shape[:2], zooms=1)[0]
    textons = quantised(responses, _TEXTONS)
    cells = blocks(textons.shape[:2], FINE)
    tables = [pair_counts(cells, kinds) for kinds in (textons, features.shades)]
    counts: Floats = np.hstack(tables, dtype=np.float32).reshape(*features.grid, -1)
    radii = local_radii(textons[1::2, 1::2], features.grid)
    gated = _contour_probability(features) * (1 - _texture_probability(counts, radii))
    return Cues(counts, radii, gated)


def local_radii(textons: Integers, grid: Grid) -> Integers:
    """Choose each cell's window radius from the local spacing in a (height, width) texton map.

    An occurrence is a connected patch of one texton. Its spacing is the median distance to the six
    nearest occurrences of that texton, which replace the paper's Delaunay neighbours.
    """
    from scipy.spatial import KDTree

    spacing = np.zeros(textons.shape, np.float32)
    for texton in np.unique(textons):
        here = textons == texton
        _, patches, _, centres = cv2.connectedComponentsWithStats(here.view(np.uint8))
        distances, _ = KDTree(centres[1:]).query(centres[1:], k=range(2, 8))
        spacing[here] = np.median(distances, axis=1).clip(max=max(grid))[patches[here] - 1]
    steady = np.asarray(cv2.medianBlur(spacing, 5), np.float32)
    in_cells = resize(steady, grid[1], grid[0]) * grid[0] / len(textons)
    return np.asarray(np.rint(_RADIUS_PER_SPACING * in_cells).clip(*_RADII), np.intp)


def window_histograms(counts: Floats, radii: Integers) -> Floats:
    """Sum cell counts over each cell's window, and normalise: (rows, columns, bins).

    A window that holds no count gives zeros.
    """
    return _histograms(_integral(counts), -radii, radii, -radii, radii)


def chi_square(first: Floats, second: Floats) -> Floats:
    """The χ² distance of histograms along the last axis, from 0 if equal to 1 if disjoint."""
    return np.asarray((np.square(first - second) / (first + second + 1e-9)).sum(axis=-1) / 2)


def _contour_probability(features: Features) -> Floats:
    """The probability of a contour in each cell, from its strongest oriented energy.

    Oriented energy is the sum of squares of an edge filter's and a bar filter's response.
    """
    bank = [BANKS["lm"][0]._replace(levels=(2,))]  # Its edges and bars, at one scale.
    responses = respond(features.picture.grey, bank, features.shades.shape[:2])[0]
    edges, bars = np.split(np.square(responses), 2)
    rows, columns = features.grid
    energy = (edges + bars).max(axis=0).reshape(rows, FINE, columns, FINE).max(axis=(1, 3))
    return np.asarray(1 - np.exp(-energy / _CONTOUR_ENERGY))


def _texture_probability(counts: Floats, radii: Integers) -> Floats:
    """The probability that a cell lies inside a texture: high if its window's halves are alike."""
    table, one = _integral(counts), np.ones_like(radii)
    above, below = (_histograms(table, *s, -radii, radii) for s in ((-radii, -one), (one, radii)))
    left, right = (_histograms(table, -radii, radii, *s) for s in ((-radii, -one), (one, radii)))
    step = np.maximum(chi_square(above, below), chi_square(left, right))
    return np.asarray(1 / (1 + np.exp((step - _TEXTURE_STEP) / _TEXTURE_SOFTNESS)))


def _integral(counts: Floats) -> Floats:
    return np.pad(counts, ((1, 0), (1, 0), (0, 0))).cumsum(0, np.float32).cumsum(1)


def _histograms(
    table: Floats, up: Integers, down: Integers, back: Integers, forth: Integers
) -> Floats:
    """Normalised histograms of a box around each cell, from an integral image of counts.

    The box reaches from each cell by the four (rows, columns) offsets, and is clipped to the grid.
    """
    rows, columns = up.shape
    row, column = np.indices(up.shape)
    top, bottom = ((row + offset).clip(0, rows - 1) for offset in (up, down))
    left, right = ((column + offset).clip(0, columns - 1) for offset in (back, forth))
    sums = table[bottom + 1, right + 1] - table[top, right + 1]
    sums -= table[bottom + 1, left] - table[top, left]
    return np.asarray(sums / np.maximum(sums.sum(axis=-1, keepdims=True), 1))
