"""Segmentation by region merging: over-segment, fit a discriminant to the pieces, merge them."""

import math

import numpy as np

from graindex.analysis.segmentation.agglomeration import (
    Blend,
    BorderStep,
    Fisher,
    Hotelling,
    Ward,
    agglomerate,
)
from graindex.analysis.segmentation.borders import FREE, refine_pieces
from graindex.analysis.segmentation.features import Features
from graindex.analysis.segmentation.statistics import (
    blocks,
    principal_components,
    renumbered,
    whitened,
)
from graindex.core.arrays import Integers

_PIECES = 32
_DIMENSIONS = 24
_PLAIN_SHARE = 0.4
_BORDER_POWER = 0.3
_MERGE_THRESHOLD = 62
"""Merging stops at a cost of this times the fourth root of the number of cells."""

_LEAST_STEP = 1000
"""The `BorderStep` loss that a picture's only border needs; with more regions, less will do."""


def segment(features: Features, regions: int | None, pins: Integers | None = None) -> Integers:
    """Label the cells from 0, merging down to `regions` or, given None, up to the threshold.

    Args:
        pins: (rows, columns), the label from 0 that a cell must end with, or `FREE`.
    """
    protected = 0 if pins is None else int(pins.max()) + 1
    pieces = _pieces(features, max(_PIECES + protected, 2 * (regions or 0)), pins, protected)
    discriminant = principal_components(whitened(features.smooth, pieces), _DIMENSIONS)
    # The discriminant responds to any consistent difference, even a drift of focus within one
    # material. Blending in the unwhitened features makes the size of the difference count too.
    criterion = Blend(
        Hotelling(discriminant, pieces), Fisher(features.smooth, pieces), _PLAIN_SHARE
    )
    limit = math.inf if regions else _MERGE_THRESHOLD * pieces.size**0.25
    return agglomerate(
        pieces,
        criterion,
        count=regions or 1,
        limit=lambda _: limit,
        protected=protected,
        border_power=_BORDER_POWER,
    )


def without_faint_borders(features: Features, labels: Integers) -> Integers:
    """Merge the regions that pass gradually into each other, as the parts of one material do."""
    steps = BorderStep(features.vectors, labels)
    return agglomerate(labels, steps, limit=lambda left: _LEAST_STEP / left**0.5, border_power=0)


def _pieces(features: Features, count: int, pins: Integers | None, protected: int) -> Integers:
    """Over-segment by Ward's criterion into `count` / 2 to `count` pieces, each of one texture."""
    start = blocks(features.grid, 2)
    if pins is not None:
        start = renumbered(np.where(pins == FREE, start + protected, pins))
    pieces = agglomerate(start, Ward(features.points, start), count=count, protected=protected)
    return refine_pieces(features, pieces, pins, least=math.ceil(count / 2))
