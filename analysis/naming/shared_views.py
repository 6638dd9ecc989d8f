"""The semantic descriptor's value for many parts of one picture, from few runs of its network.

A search for one part runs SigLIP on the part, and again on a view that includes its surroundings.
Here parts whose views would be much alike share one, and each pools the tokens under its own mask.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.networks.siglip import GRID, SIGLIP_IMAGE

_MOST_GROWTH = 2.5
"""A shared view has at most so many times the area of the smallest view that it stands for."""


def semantic_values(picture: Picture, masks: Sequence[Flags]) -> Floats:
    """A unit vector for each (height, width) mask of a picture's pixels: (masks, width).

    Raises:
        DescriptorError: The network's weights are not to be had.
    """
    picture = replace(picture, size=picture.grey.shape[::-1], mask=None)
    values = np.empty((len(masks), SIGLIP_IMAGE.width), np.float32)

    def read(shared: tuple[Box, list[int]]) -> None:
        view, members = shared
        [tokens] = SIGLIP_IMAGE.patch_tokens([picture.crop(view)])
        inside = [replace(picture, mask=masks[at]).crop(view).mask_at(GRID) for at in members]
        values[members] = SIGLIP_IMAGE.pool(tokens, np.array(inside))

    parts = [Box(*cv2.boundingRect(mask.view(np.uint8))) for mask in masks]
    views = [part.with_surroundings(picture.size) for part in parts]
    in_threads(read, shared_views(views), threads=FILES_AT_ONCE)
    return values


def shared_views(views: Sequence[Box]) -> list[tuple[Box, list[int]]]:
    """Group boxes greedily, the smallest first: the bounds of each group, and its indices."""
    groups: list[list[int]] = []
    for at in sorted(range(len(views)), key=lambda at: _area(views[at])):
        growths = [
            _area(_bounds([views[one] for one in (*group, at)])) / _area(views[group[0]])
            for group in groups
        ]
        if min(growths, default=math.inf) <= _MOST_GROWTH:
            groups[np.argmin(growths)].append(at)
        else:
            groups.append([at])
    return [(_bounds([views[at] for at in group]), group) for group in groups]


def _bounds(boxes: Sequence[Box]) -> Box:
    corners, sides = np.hsplit(np.array(boxes), 2)
    corner, end = corners.min(axis=0), (corners + sides).max(axis=0)
    return Box(*corner.tolist(), *(end - corner).tolist())


def _area(box: Box) -> int:
    return box.width * box.height
