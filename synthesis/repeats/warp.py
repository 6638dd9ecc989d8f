"""A smooth polynomial warp, which straightens a pattern that is slightly turned or distorted."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander

from graindex.core.arrays import Floats

DEGREE = 4
_OUTLINE = 64
"""Points along each side of a window at which it is checked to lie inside the sample."""


@dataclass(frozen=True, eq=False)
class Warp:
    """Maps a window of the straightened pattern to the sample. All pairs are (down, across).

    Both have their origin at the sample's centre, and half its longer side as their unit, so that
    one warp serves every resolution.

    Attributes:
        coefficients: (2, DEGREE + 1, DEGREE + 1); [axis, i, j] multiplies down**i * across**j.
        extent: (2,), half the sample's height and width.
        window: (2, 2), the first and last edge of the window along each axis.
    """

    coefficients: Floats
    extent: Floats
    window: Floats

    @classmethod
    def linear(cls, shape: tuple[int, ...], matrix: Floats) -> Self:
        """The warp of a (height, width) sample by a 2×2 matrix."""
        coefficients, extent = np.zeros((2, DEGREE + 1, DEGREE + 1)), np.divide(shape, max(shape))
        coefficients[:, 1, 0], coefficients[:, 0, 1] = matrix.T
        return cls(coefficients, extent, np.outer(extent, [-1, 1])).inscribed()

    @property
    def matrix(self) -> Floats:
        """The 2×2 Jacobian at the centre."""
        return np.column_stack([self.coefficients[:, 1, 0], self.coefficients[:, 0, 1]])

    @property
    def turn(self) -> float:
        """The angle by which straightening turns the sample anticlockwise, in radians."""
        return float(np.arctan2(self.matrix[0, 1] - self.matrix[1, 0], self.matrix.trace()))

    def inscribed(self) -> Self:
        """The same mapping, with about the largest window that lies inside the sample."""
        window = np.outer(self.extent, [-1.0, 1.0])
        for _ in range(200):
            places = self._at(*(np.linspace(first, last, _OUTLINE) for first, last in window))
            beyond = np.maximum(np.abs(places) - self.extent[:, None, None], 0)
            sides = np.array([beyond[0, [0, -1]].max(axis=1), beyond[1][:, [0, -1]].max(axis=0)])
            if sides.max() < 1e-4:
                break
            window += np.minimum(sides, 0.02 * self.extent[:, None]) * [1, -1]
        return replace(self, window=window)

    def shape(self, sample_shape: tuple[int, ...]) -> tuple[int, int]:
        """The (height, width) of the window, in pixels of a sample of this shape."""
        height, width = np.ptp(self.window, axis=1) / self.extent / 2 * sample_shape[:2] + 1e-6
        return max(1, int(height)), max(1, int(width))

    def places(self, sample_shape: tuple[int, ...]) -> Floats:
        """For each pixel of the window, its (2, height, width) position in the sample's pixels."""
        pixels = np.divide(sample_shape[:2], 2 * self.extent)
        axes = zip(self.window[:, 0], self.shape(sample_shape), pixels, strict=True)
        places = self._at(*(first + (np.arange(n) + 0.5) / unit for first, n, unit in axes))
        for plane, half, unit in zip(places, self.extent, pixels, strict=True):
            plane *= unit
            plane += half * unit - 0.5
        return places

    def straightened(self, planes: Floats) -> Floats:
        """Resample (channels, height, width) planes into the window."""
        down, across = self.places(planes.shape[1:])
        edge = cv2.BORDER_REPLICATE
        return np.array(
            [cv2.remap(one, across, down, cv2.INTER_CUBIC, borderMode=edge) for one in planes]
        )

    def _at(self, downs: Floats, acrosses: Floats) -> Floats:
        rows, columns = (polyvander(one, DEGREE).astype(np.float32) for one in (downs, acrosses))
        return np.asarray(rows @ self.coefficients.astype(np.float32) @ columns.T)
