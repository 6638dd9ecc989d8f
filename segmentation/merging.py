"""Region merging: cut the picture into pieces, learn from them what varies, and join them."""

import numpy as np

from graindex.indexer.arrays import Integers
from graindex.segmentation.agglomeration import Hotelling, Ward, agglomerate
from graindex.segmentation.borders import FREE, settled
from graindex.segmentation.features import Features
from graindex.segmentation.statistics import blocks, principal_components, renumbered, whitened

PIECES = 32
_DIMENSIONS = 24
_DISTINCT = 100
"""Textures differ if joining them costs more than this times the fourth root of the cell count."""


def segment(features: Features, regions: int | None) -> Integers:
    pieces = over_segmented(features, max(PIECES, 2 * (regions or 0)))
    model = piece_model(features, pieces)
    if regions:
        return agglomerate(pieces, model, count=regions)
    return agglomerate(pieces, model, limit=_DISTINCT * pieces.size**0.25)


def over_segmented(features: Features, count: int, pins: Integers | None = None) -> Integers:
    """Between `count` / 2 and `count` pieces of one texture each. Pinned cells keep labels."""
    start, apart = blocks(features.grid, 2), 0
    if pins is not None:
        apart = int(pins.max()) + 1
        start = renumbered(np.where(pins == FREE, start + apart, pins))
    pieces = agglomerate(start, Ward(features.points, start), count=count, apart=apart)
    moved = renumbered(settled(features, pieces, pins))
    return moved if 2 * (moved.max() + 1) >= count else pieces


def piece_model(features: Features, pieces: Integers) -> Hotelling:
    """The pieces as Gaussians, in the directions that best tell them apart."""
    return Hotelling(principal_components(whitened(features.smooth, pieces), _DIMENSIONS), pieces)
