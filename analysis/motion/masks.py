"""Turns evidence of foreground into a mask that follows the frame's edges."""

import cv2
import numpy as np

from graindex.analysis.segmentation.borders import edge_links
from graindex.analysis.segmentation.minimum_cut import expand
from graindex.core.arrays import Flags, Floats, Pixels
from graindex.indexer.decoding.picture import resize


def halved(pixels: Floats | Pixels) -> Floats:
    """A frame, or a map of it, on the grid of cells on which masks are cut."""
    return resize(np.asarray(pixels, np.float32), pixels.shape[1] // 2, pixels.shape[0] // 2)


def channel_mean(pixels: cv2.typing.MatLike) -> Floats:
    """The mean over the last axis, of three. A product is much faster than `mean` on so few."""
    return np.asarray(pixels @ np.full(3, 1 / 3, np.float32))


def cut(logits: Floats, colours: Floats, smoothness: float) -> Flags:
    """The (rows, columns) cells of the foreground, by a minimum cut.

    Args:
        logits: (rows, columns), positive for the foreground.
        colours: (rows, columns, channels), between which borders are cheap.
    """
    found = np.zeros(logits.shape, np.bool_)
    left, top, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
    if width:
        box = np.s_[max(top - 4, 0) : top + height + 4, max(left - 4, 0) : left + width + 4]
        costs = np.dstack([logits[box].clip(0), (-logits[box]).clip(0)])
        found[box] = expand(found[box].view("u1"), costs, smoothness * edge_links(colours[box]))
    return found


def enlarged(cells: Flags, width: int, height: int) -> Flags:
    """A mask at another size, with smooth outlines."""
    return resize(cells.astype(np.float32), width, height) > 0.5
