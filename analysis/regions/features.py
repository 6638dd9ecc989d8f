"""The features of a grid's cells, from which regions are learnt."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from graindex.analysis.network import why_no_network
from graindex.core.arrays import Floats
from graindex.core.progress import OnProgress
from graindex.indexer.decoding.picture import Grid, Picture, resize
from graindex.indexer.descriptors import texton
from graindex.indexer.networks.dinov2 import DINOV2_SMALL
from graindex.indexer.networks.network import Network

_POINTS = 4  # Samples of colour along a cell.
_LEVELS = 4  # Of each channel, in the colour histogram.
_POOLING = (0.7, 2.5)  # Gaussian deviations, in cells.


class CellFeatures(NamedTuple):
    """One kind of features.

    Attributes:
        name: what a model file calls them.
        network: what they need, if anything.
        compute: maps a picture and a grid over it to (rows, columns, length).
        shallower: by length, cheaper functions that compute only the first so many features.
    """

    name: str
    network: Network | None
    compute: Callable[[Picture, Grid], Floats]
    shallower: Mapping[int, Callable[[Picture, Grid], Floats]]


def _tokens(picture: Picture, grid: Grid, deepest: int | None = None) -> Floats:
    """DINOv2's patch tokens at each depth. Late ones tell what is in a cell, early ones where."""
    by_depth = DINOV2_SMALL.tokens([picture], grid, deepest=deepest).values()
    return np.concatenate([tokens.patches[0] for tokens in by_depth], axis=-1)


def _histograms(picture: Picture, grid: Grid) -> Floats:
    """Root histograms of textons and colours around each cell, and a few of its own pixels."""
    from scipy.ndimage import gaussian_filter

    assert texton.DESCRIPTOR.dense
    rows, columns = grid
    points = resize(picture.rgb, columns * _POINTS, rows * _POINTS)
    points = points.reshape(rows, _POINTS, columns, -1).swapaxes(1, 2).reshape(*grid, -1, 3)
    bins = np.minimum(points * _LEVELS, _LEVELS - 1).astype(int) @ _LEVELS ** np.arange(3)
    colours = np.eye(_LEVELS**3, dtype=np.float32)[bins].sum(axis=2)
    counts = np.dstack([texton.DESCRIPTOR.dense.compute(picture, grid), colours])
    pooled = [np.sqrt(gaussian_filter(counts, (sigma, sigma, 0))) for sigma in _POOLING]
    return np.dstack([*pooled, points.reshape(*grid, -1)])


_SHALLOWER_TOKENS = {
    count * DINOV2_SMALL.width: partial(_tokens, deepest=depth)
    for count, depth in enumerate(DINOV2_SMALL.depths[:-1], 1)
}
TOKENS = CellFeatures("tokens", DINOV2_SMALL, _tokens, _SHALLOWER_TOKENS)
FILTERS = CellFeatures("filters", None, _histograms, {})
BY_NAME = {features.name: features for features in (TOKENS, FILTERS)}


def best_available(progress: OnProgress) -> CellFeatures:
    """`TOKENS`, fetching the network if need be, or `FILTERS` if it is not to be had."""
    return FILTERS if why_no_network(progress) else TOKENS
