"""The perceptual qualities that a collection stores, for a window or a region of any outline."""

import math

import numpy as np

from graindex.analysis.measuring.parts import Part, resized_inside, zero_filled
from graindex.indexer.decoding.picture import WORKING_PIXELS
from graindex.indexer.descriptors.measures.qualities import SIDE, seamlessness, spectral_qualities

_LEAST_SIDE = 16
_LEAST_PIXELS = 32 * 32
"""Of the square of `SIDE` pixels, which a region must fill."""


def perceptual_qualities(part: Part, frame: tuple[int, int]) -> dict[str, float]:
    """Coarseness, directionality and regularity, and seamlessness if the part fills its frame.

    Args:
        frame: the (height, width) of the image or window. The qualities are judged at its scale,
            so that those of a region do not depend on the region's size.
    """
    factor = min(math.ceil(math.sqrt(math.prod(frame) / WORKING_PIXELS)), *part.luma.shape)
    side = min(frame) // factor
    if side < _LEAST_SIDE or part.luma.size * (SIDE / min(frame)) ** 2 < _LEAST_PIXELS:
        return {}
    luma, columns = part.reduced(factor), {}
    if part.luma.shape == frame and np.isfinite(luma).all():
        columns["seamlessness"] = seamlessness(luma)
    luma = np.pad(
        luma, [(max(0, side - one + 1) // 2,) for one in luma.shape], constant_values=np.nan
    )
    top, left = ((length - side) // 2 for length in luma.shape)
    middle = luma[top : top + side, left : left + side]
    square, inside = zero_filled(resized_inside(middle, SIDE, SIDE))
    if np.count_nonzero(inside) >= _LEAST_PIXELS and (
        found := spectral_qualities(square, None if inside.all() else inside)
    ):
        columns |= zip(("coarseness", "directionality", "regularity"), found, strict=True)
    return columns
