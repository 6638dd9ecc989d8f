"""Divides the labelled cells into folds for cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.analysis.regions.tiles import Tile
from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Picture

FOLDS = 4
"""The even folds together are one half of the examples, and the odd folds the other."""

_BLOCK_SIDES = (8, 4, 2, 1)
_LEAST_SHARE = 0.1


class LabelledTile(NamedTuple):
    """A tile of an example.

    Attributes:
        example: the example's place in the list.
        features: (rows, columns, length) of its cells, as float16.
        labels: (height, width) of the picture's pixels. Classes count from 1; 0 is unlabelled.
    """

    example: int
    tile: Tile
    picture: Picture
    features: Floats
    labels: Integers


def assign_folds(tiles: Sequence[LabelledTile], shares: Sequence[Floats]) -> list[Integers]:
    """The fold of each cell of each tile, (rows, columns).

    Whole images are left out if each half then has a fair part of every class. Otherwise, as with
    one example, square blocks are: the largest for which that holds.

    Args:
        shares: for each tile, how much of each cell every class covers, (classes, rows, columns).
    """
    order = sorted({tile.example for tile in tiles})
    folds: list[Integers] = [np.full(t.tile.grid, order.index(t.example) % FOLDS) for t in tiles]
    total = sum(share.sum(axis=(1, 2)) for share in shares)
    for side in _BLOCK_SIDES:
        odd = sum(np.tensordot(share, fold % 2) for share, fold in zip(shares, folds, strict=True))
        if np.all(np.minimum(odd, total - odd) >= _LEAST_SHARE * total):
            break
        folds = [_blocks(tile.tile, side) for tile in tiles]
    return folds


def _blocks(tile: Tile, side: int) -> Integers:
    """Folds in blocks of `side` cells, whose halves alternate as on a chessboard."""
    rows, columns = ((np.arange(s.cells) + s.place.start - s.core.start) // side for s in tile)
    return np.asarray((rows[:, None] + columns) % 2 + 2 * (rows[:, None] % 2))
