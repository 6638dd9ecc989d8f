"""Region merging: cut the picture into pieces, learn from them what varies, and join them."""

import math

import numpy as np

from graindex.analysis.segmentation.agglomeration import (
    Blend,
    Fisher,
    Hotelling,
    Steps,
    Ward,
    agglomerate,
)
from graindex.analysis.segmentation.borders import FREE, tidied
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
_DISTINCT = 62
"""Textures differ if joining them costs more than this times the fourth root of the cell count."""

_LEAST_STEP = 1000
"""Of the only border in a picture. Where there are several materials, a fainter one is believed."""


def segment(features: Features, regions: int | None, pins: Integers | None = None) -> Integers:
    """Cells pinned to different labels, which count from 0, end in the regions of those labels."""
    apart = 0 if pins is None else int(pins.max()) + 1
    pieces = _pieces(features, max(_PIECES + apart, 2 * (regions or 0)), pins, apart)
    telling = principal_components(whitened(features.smooth, pieces), _DIMENSIONS)
    # The discriminant sees the faintest steady difference, even a drift of focus within one
    # material. The plain features say how large a difference is.
    model = Blend(Hotelling(telling, pieces), Fisher(features.smooth, pieces), _PLAIN_SHARE)
    limit = math.inf if regions else _DISTINCT * pieces.size**0.25
    return agglomerate(
        pieces,
        model,
        count=regions or 1,
        limit=lambda _: limit,
        apart=apart,
        border_power=_BORDER_POWER,
    )


def without_faint_borders(features: Features, labels: Integers) -> Integers:
    """Join the regions that pass gradually into each other, as the parts of one material do."""
    steps = Steps(features.vectors, labels)
    return agglomerate(labels, steps, limit=lambda left: _LEAST_STEP / left**0.5, border_power=0)


def _pieces(features: Features, count: int, pins: Integers | None, apart: int) -> Integers:
    """From half of `count` to `count` pieces, each of one texture."""
    start = blocks(features.grid, 2)
    if pins is not None:
        start = renumbered(np.where(pins == FREE, start + apart, pins))
    pieces = agglomerate(start, Ward(features.points, start), count=count, apart=apart)
    return tidied(features, pieces, pins, least=math.ceil(count / 2))
