"""Elliptical regions of a picture, and the scale space from which their patches are read."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats

LEVEL_RATIO = math.sqrt(2)
LEVEL_BLUR = 0.7
"""The Gaussian sigma of every level, in its own pixels."""

_CAMERA_BLUR = 0.5
_SMALLEST_SIDE = 8
_LONGEST_SIDE = 16384  # cv2.remap addresses pixels in 16 bits.


class Ellipses(NamedTuple):
    """Ellipses in picture pixels: region i is `centres[i] + axes[i] @ u` for u in the unit disc.

    Attributes:
        centres: (n, 2), as x and y.
        axes: (n, 2, 2).
    """

    centres: Floats
    axes: Floats

    @property
    def radii(self) -> Floats:
        """Radius of the circle of equal area, (n,)."""
        axes = self.axes
        radii: Floats = np.sqrt(axes[:, 0, 0] * axes[:, 1, 1] - axes[:, 0, 1] * axes[:, 1, 0])
        return radii

    def outlines(self, points: int = 32) -> Floats:
        """The ellipses as polygons, (n, points, 2)."""
        polygons: Floats = self.centres[:, None] + (self.axes @ unit_circle(points)).mT
        return polygons


def unit_circle(count: int) -> Floats:
    """(2, count) evenly spaced directions, the first along x."""
    angles = np.arange(count) * 2 * np.pi / count
    return np.array([np.cos(angles), np.sin(angles)], np.float32)


def blur(image: Floats, sigma: float) -> Floats:
    """Gaussian blur, with the kernel cut off at 2.5 sigma."""
    side = 2 * math.ceil(2.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma), np.float32)


class ScaleSpace:
    """A Gaussian pyramid that shrinks at every level, so that one filter serves all scales.

    Attributes:
        shape: (height, width) of the picture.
        levels: images, each `LEVEL_RATIO` times smaller than the last; there are at least three.
        zooms: (levels, 2), the pixels of each level per picture pixel, along x and y.
    """

    def __init__(self, grey: Floats) -> None:
        self.shape = grey.shape
        size = np.array(grey.shape[::-1])
        # Without its mean, a faint texture keeps its precision in float32.
        level = blur(grey - grey.mean(), math.sqrt(LEVEL_BLUR**2 - _CAMERA_BLUR**2))
        self.levels: list[Floats] = []
        while True:
            sides = np.rint(size / LEVEL_RATIO ** len(self.levels)).clip(1, _LONGEST_SIDE)
            if len(self.levels) >= 3 and sides.min() < _SMALLEST_SIDE:
                break
            self.levels.append(np.asarray(cv2.resize(level, sides.astype(int)), np.float32))
            level = blur(self.levels[-1], LEVEL_BLUR * math.sqrt(LEVEL_RATIO**2 - 1))
        self.zooms = (np.array([level.shape[::-1] for level in self.levels]) / size).astype("f4")

    def patches(self, regions: Ellipses, grid: Floats, *, detail: float) -> Floats:
        """Rectified patches, (regions, points): the grey values at a (2, points) grid.

        The grid is in the frame where a region is the unit disc. Each patch is read from the level
        on which its radius is nearest to `detail` pixels.
        """
        from graindex.indexer.descriptors.affine.sampling import sample_patches  # Imports Numba.

        depths = np.rint(np.log(regions.radii / detail) / math.log(LEVEL_RATIO))
        depths = depths.clip(0, len(self.levels) - 1).astype(int)
        frames = np.concatenate([regions.axes, regions.centres[..., None] + 0.5], axis=2)
        frames *= self.zooms[depths, :, None]
        frames[..., 2] -= 0.5
        frames, grid = frames.astype(np.float32), np.ascontiguousarray(grid, np.float32)
        patches = np.empty((len(depths), grid.shape[1]), np.float32)
        for depth, level in enumerate(self.levels):
            sample_patches(level, frames, grid, np.flatnonzero(depths == depth), patches)
        return patches
