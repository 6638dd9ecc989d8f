"""`Part`, the rectangle that stands for a region."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats


class Part(NamedTuple):
    """Where one part of an object lies, in pixels of the upright image.

    Attributes:
        label: that of its region.
        x, y: its centre. The pixel under it is `labels[int(y), int(x)]`.
        length, width: its sides along and across its axis.
        angle: of that axis, in degrees anticlockwise from the x axis, from 0 up to 360.
        foreshortening: its length as a multiple of the usual one, for an object of this size.
        probability: of its class at the centre. A low one means that the layout vouches for it.
    """

    label: int
    x: float
    y: float
    length: float
    width: float
    angle: float
    foreshortening: float
    probability: float

    @property
    def corners(self) -> Floats:
        """(4, 2), as x and y, in order around it."""
        offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ [self.length, 1j * self.width]
        points = complex(self.x, self.y) + axis(self) * offsets / 2
        return np.column_stack([points.real, points.imag])


def axis(part: Part) -> complex:
    """The unit vector along a part."""
    return cmath.rect(1, -math.radians(part.angle))
