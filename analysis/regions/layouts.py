"""Finds a layout from the pixel classifier's evidence, and better evidence from that layout."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from graindex.analysis.parts.poses import unit
from graindex.analysis.parts.structure import Layout, PictorialStructure
from graindex.core.arrays import Floats, softmax
from graindex.indexer.decoding.picture import Box, Picture

_MARGIN = 0.12  # Around the parts, as a share of their extent.
_MOST_ZOOM = 1.3  # Against the examples. The classifier has seen nothing larger.
_MOST_SHARE = 0.9  # Of the image. A larger window would show nothing new.


def look_twice(
    structure: PictorialStructure,
    rows: Sequence[int],
    picture: Picture,
    classify: Callable[[Picture], Floats],
) -> tuple[Floats, Layout]:
    """A picture's (classes, height, width) logits, and the layout of its parts.

    A first layout tells where the object is. That window is classified again, by itself and so in
    more detail, and the layout is found anew from both views.

    Args:
        rows: each part's place among the classes.
        classify: gives the logits of a picture, or of a part of it.
    """
    logits = classify(picture)

    def find() -> Layout:
        return structure.find(part_probabilities(logits, rows, picture), picture.size)

    layout = find()
    if layout.parts:
        box = _window(layout, picture.size)
        share = box.width * box.height / math.prod(picture.size)
        if share <= _MOST_SHARE:
            # Each view counts as much as it has cells on the object.
            window = np.s_[:, *picture.window(box)]
            logits[window] = (share * logits[window] + classify(picture.crop(box))) / (share + 1)
            layout = find()
    return logits, layout


def part_probabilities(logits: Floats, rows: Sequence[int], picture: Picture) -> Floats:
    """Those of some classes, (parts, height, width). They are 0 where it is transparent."""
    planes = np.moveaxis(softmax(np.moveaxis(logits, 0, -1)), -1, 0)[list(rows)]
    return planes if picture.mask is None else planes * picture.mask


def _window(layout: Layout, size: tuple[int, int]) -> Box:
    """The box around the parts, in an image of this (width, height)."""
    corners = np.vstack([part.corners for part in layout.parts])
    first, last = corners.min(axis=0), corners.max(axis=0)
    sides = last - first + 2 * _MARGIN * (last - first).max()
    sides *= max(1, layout.scale * unit(size) / _MOST_ZOOM / math.sqrt(sides.prod()))
    sides = np.ceil(sides).clip(1, size).astype(int)
    corner = ((first + last - sides) / 2).clip(0, size - sides).astype(int)
    return Box(*corner.tolist(), *sides.tolist())
