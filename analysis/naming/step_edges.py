"""Finds the step edges between a grid's cells, so that the borders of a map can follow them."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from graindex.analysis.label_maps import enlarged
from graindex.analysis.naming.scale import CELL_PIXELS
from graindex.analysis.segmentation.minimum_cut import STEPS
from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Grid, Picture, resize

_HALF = CELL_PIXELS // 2
_MEDIAN_SIDE, _STEP_WIDTH = 21, 7
_SIGMA_ALONG, _SURROUNDINGS = 3, (21, 7)
_NOISE_FLOOR = 0.5  # In grey levels of 255.
_CLEAR_EDGE = 3.0
"""The gradient of an edge of strength 1, as a multiple of the mean gradient around it."""

_WEAKEST_LINK = 0.05


class StepEdges(NamedTuple):
    """The strength of the edge between each pixel and the next, with `CELL_PIXELS` along a cell.

    Attributes:
        across: (height, width), towards the right.
        down: (width, height), downwards. It is transposed, so that one function serves both.
    """

    across: Floats
    down: Floats

    @classmethod
    def of(cls, picture: Picture, grid: Grid) -> Self:
        """Find the edges of a picture's luma. Thin lines are not edges: they divide nothing."""
        grey = 255 * resize(picture.grey, CELL_PIXELS * grid[1], CELL_PIXELS * grid[0])
        plain = cv2.medianBlur(cv2.convertScaleAbs(grey), _MEDIAN_SIDE).astype(np.float32)
        return cls(_strengths(grey, plain), _strengths(grey.T, plain.T))

    def links(self) -> Floats:
        """How well each cell is joined to its neighbours at `STEPS`: (rows, columns, 4), up to 1.

        A link is weakened by the strongest edge between the two centres: the intervening contour
        of Leung and Malik (1998). A diagonal link is the mean of the two ways round.
        """
        right, below = _joins(self.across), _joins(self.down).T
        left = np.roll(right, 1, axis=1)
        diagonals = [
            np.minimum(aside, np.roll(below, -step, axis=1)) / 2
            + np.minimum(below, np.roll(aside, -1, axis=0)) / 2
            for aside, step in ((right, 1), (left, -1))
        ]
        return np.asarray(np.dstack([right, below, *diagonals]) / np.hypot(*STEPS.T))

    def snapped(self, labels: Integers) -> Integers:
        """Enlarge (rows, columns) uint8 or uint16 labels to pixels, with borders on the edges.

        Between two cells' centres, distance is measured by the edge strength that is crossed.
        Where there is no edge, the result is that of `enlarged`.
        """
        smooth = enlarged(labels, (len(self.down), len(self.across)))
        x, y = _warped(self.across), _warped(self.down).T
        return np.asarray(cv2.remap(smooth, x, y, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE))


def _strengths(grey: Floats, plain: Floats) -> Floats:
    """Edge strength to the right: the fourth power of the gradient's ratio to those around it.

    The gradient counts only as far as the median-filtered image, `plain`, has a step there too.
    """
    gradient, step = _change(grey, 1), _change(plain, _STEP_WIDTH)
    usual = cv2.blur(gradient, _SURROUNDINGS) + _NOISE_FLOOR
    return np.asarray(np.square(np.square(np.minimum(gradient, step) / (_CLEAR_EDGE * usual))))


def _change(grey: Floats, width: int) -> Floats:
    """The absolute difference over an odd `width` of pixels, smoothed along the edge."""
    padded = np.pad(grey, ((0, 0), (width // 2, width // 2 + 1)), mode="edge")
    difference = np.ascontiguousarray(padded[:, width:] - padded[:, :-width])
    return np.asarray(np.abs(cv2.GaussianBlur(difference, (1, 0), 0, sigmaY=_SIGMA_ALONG)))


def _between_centres(strengths: Floats) -> Floats:
    """Split each row at the cells' centres: (height, columns + 1, `CELL_PIXELS`)."""
    padded = np.pad(strengths, ((0, 0), (_HALF + 1, _HALF - 1)))
    return padded.reshape(len(padded), -1, CELL_PIXELS)


def _joins(strengths: Floats) -> Floats:
    """Each cell's link to the right, (rows, columns)."""
    joins = 1 / (1 + _between_centres(strengths)[:, 1:].max(axis=2))
    by_cell = joins.reshape(-1, CELL_PIXELS, joins.shape[1]).mean(axis=1)
    return np.asarray(_WEAKEST_LINK + (1 - _WEAKEST_LINK) * by_cell)


def _warped(strengths: Floats) -> Floats:
    """The x at which each pixel looks up its label, (height, width)."""
    lengths = (_between_centres(strengths) + np.float32(1 / CELL_PIXELS)).cumsum(axis=2)
    starts = CELL_PIXELS * np.arange(lengths.shape[1], dtype=np.float32) - _HALF - 1
    x = starts[:, None] + CELL_PIXELS * lengths / lengths[..., -1:]
    return np.ascontiguousarray(x.reshape(len(x), -1)[:, _HALF:-_HALF])
