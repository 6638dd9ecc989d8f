"""The cost of every pose of one part, from the probability of its class in each cell of a grid.

    cost = a × −log(overlap) + b × √(−log(probability at the centre)) − the cost of being absent

The overlap is the intersection over union of the rectangle with the class in and around it. The
root tells sure centres from very sure ones, and lets the links vouch for a faint one. A pose that
costs more than absence costs 0: the part is hidden there, and only holds the others together.
"""

import cv2
import numpy as np

from graindex.analysis.parts.inference import Pose
from graindex.core.arrays import Floats, Integers, compiled

FORESHORTENINGS = 1.35 ** np.arange(-2.0, 3)

ABSENCE = 47.0

_OVERLAP_WEIGHT, _CENTRE_WEIGHT = 4.0, 16.0
_SURROUND = 2.0  # The sides of what counts as around a rectangle, in its own.
_CENTRE_BLUR = 0.7  # In cells, so that a centre keeps off the region's border.
_RESIZINGS = 2 ** (np.arange(-6, 7) / 5)


class Matcher:
    """Matches rectangles at some (angles,), in radians, to (rows, columns) probabilities."""

    def __init__(self, probabilities: Floats, angles: Floats, absence: float) -> None:
        self.centres = cv2.GaussianBlur(probabilities, (0, 0), _CENTRE_BLUR).clip(1e-30, 1)
        surprises = -np.log(self.centres)
        costs = _CENTRE_WEIGHT * np.sqrt(surprises) - absence
        # The overlap is hardly more than the probability, so most cells need not be tried.
        is_tried = costs + _OVERLAP_WEIGHT * surprises / 2 < 0
        self._cells, self._costs = np.argwhere(is_tried), costs[is_tried]
        self._turned = [_turned(probabilities, self._cells, angle) for angle in angles]

    def costs(self, length: float, width: float) -> Floats:
        """(angles, foreshortenings, rows, columns), for a part with these usual sides in cells."""
        costs = np.zeros((len(self._turned), len(FORESHORTENINGS), *self.centres.shape), np.float32)
        for planes, (integral, centres) in zip(costs, self._turned, strict=True):
            overlaps = _overlaps(integral, centres, length * FORESHORTENINGS, width)
            found = self._costs - _OVERLAP_WEIGHT * np.log(overlaps + 1e-30)
            planes[:, *self._cells.T] = np.minimum(found, 0)
        return costs

    def resizing(self, pose: Pose, length: float, width: float) -> Floats:
        """The factors on the usual sides that overlap most at a visible pose's centre and angle."""
        integral, centres = self._turned[pose[0]]
        centre = centres[(self._cells == pose[2:]).all(axis=1)]
        lengths, widths = length * _RESIZINGS, width * _RESIZINGS
        overlaps = np.hstack([_overlaps(integral, centre, lengths, one) for one in widths])
        return _RESIZINGS[[*np.unravel_index(overlaps.argmax(), overlaps.shape)]]


def _turned(plane: Floats, cells: Integers, angle: float) -> tuple[Floats, Floats]:
    """The integral image of a plane with its x axis along an angle, and the cells' (x, y) in it."""
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * plane.shape[::-1] @ rotation.T
    shift = 1 - corners.min(axis=0)
    size = np.ceil(np.ptp(corners, axis=0) + 2).astype(int).tolist()
    turned = cv2.warpAffine(plane, np.column_stack([rotation, shift]), size)
    integral = np.asarray(cv2.integral(turned, sdepth=cv2.CV_64F), np.float64)
    return integral, cells[:, ::-1] @ rotation.T + shift + 0.5


@compiled
def _overlaps(integral: Floats, centres: Floats, lengths: Floats, width: float) -> Floats:
    """(lengths, centres), for rectangles whose length is along the x axis."""
    overlaps = np.empty((len(lengths), len(centres)))
    for row, length in enumerate(lengths):
        for column in range(len(centres)):
            x, y = centres[column, 0], centres[column, 1]
            inside = _box_sum(integral, x, y, length / 2, width / 2)
            around = _box_sum(integral, x, y, _SURROUND * length / 2, _SURROUND * width / 2)
            overlaps[row, column] = max(inside, 0) / (length * width + around - inside)
    return overlaps


@compiled
def _box_sum(integral: Floats, x: float, y: float, along: float, across: float) -> float:
    """The sum within these distances of a point, by bilinear interpolation of the integral."""
    total = 0.0
    for right in (-1, 1):
        for below in (-1, 1):
            u = min(max(x + right * along, 0), integral.shape[1] - 1.001)
            v = min(max(y + below * across, 0), integral.shape[0] - 1.001)
            column, row = int(u), int(v)
            u, v = u - column, v - row
            upper = (1 - u) * integral[row, column] + u * integral[row, column + 1]
            lower = (1 - u) * integral[row + 1, column] + u * integral[row + 1, column + 1]
            total += right * below * ((1 - v) * upper + v * lower)
    return total
