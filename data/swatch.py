"""Building blocks of procedural materials: noise, Voronoi cells and colour ramps.

A material is a function from a `Swatch` and a palette to a `Surface`. A palette is a string of
hexadecimal colours, such as "1f2f4f e8e2d0". A field is a 2-D array with a value for each pixel.
Lengths are in pixels, so a larger swatch shows more of a material at the same scale.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs do not follow element types, so images and fields share one loose alias.
Raster: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Surface:
    """An unlit square of material, which `camera.views` renders."""

    colour: Raster  # (size, size, 3) uint8 RGB
    tone: Raster  # (size, size) float32 near 1, multiplies the colour
    height: Raster  # (size, size) float32, in pixels
    gloss: Raster | float = 0.0  # strength of highlights, 0 to 1


class Swatch:
    """Pixel coordinates and random float32 fields for a square of material, `size` pixels wide."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size = size
        self.rng = rng
        self.x: Raster = np.arange(size, dtype=np.float32)[None, :]
        self.y: Raster = self.x.T

    def random(self, *shape: int) -> Raster:
        """Independent uniform values with mean 0 and standard deviation 1."""
        return (self.rng.random(shape, dtype=np.float32) - 0.5) * 12**0.5

    def noise(self, width: float, height: float | None = None) -> Raster:
        """Value noise with a standard deviation near 1, and features of this size in pixels."""
        return self._spread(self._lattice(width, height or width), self.size, self.size)

    def clouds(self, coarsest: float, finest: float, *, persistence: float = 0.55) -> Raster:
        """Fractal noise with a standard deviation near 1, and features between two sizes.

        Each octave has `persistence` times the amplitude of the next coarser one.
        """
        total = self._lattice(coarsest, coarsest)
        for octave in range(1, int(np.log2(coarsest / finest)) + 1):
            detail = self._lattice(coarsest / 2**octave, coarsest / 2**octave)
            total = self._spread(total, *detail.shape) + persistence**octave * detail
        return self._spread(total * (1 - persistence**2) ** 0.5, self.size, self.size)

    def each(self, pieces: Raster) -> Raster:
        """A field with one random value for each piece, from a map of piece numbers (0 and up)."""
        return self.random(int(pieces.max()) + 1).take(pieces)

    def cells(self, width: float, *, ragged: float = 0.0) -> Raster:
        """A map of numbered Voronoi cells about `width` wide, with borders warped by `ragged`."""
        count = int(self.size / width) + 1
        corners = np.mgrid[:count, :count]
        seeds = ((corners + self.rng.random(corners.shape)) * self.size / count).astype(int)
        empty = np.ones((self.size, self.size), np.uint8)
        empty[seeds[0], seeds[1]] = 0
        pieces: Raster = cv2.distanceTransformWithLabels(
            empty, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )[1]
        if ragged:
            x, y = (axis + ragged * self.noise(width / 2) for axis in (self.x, self.y))
            pieces = cv2.remap(
                pieces.astype(np.float32), x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
            ).astype(np.int32)
        return pieces

    def _lattice(self, width: float, height: float) -> Raster:
        return self.random(int(self.size / height) + 2, int(self.size / width) + 2)

    @staticmethod
    def _spread(lattice: Raster, rows: int, columns: int) -> Raster:
        return cv2.resize(lattice, (columns, rows), interpolation=cv2.INTER_CUBIC)


def split(position: Raster) -> tuple[Raster, Raster]:
    """The integer part and the fractional part of each position."""
    whole = np.floor(position)
    return whole.astype(np.int32), position - whole


def step(field: Raster, low: Raster | float, high: Raster | float) -> Raster:
    """Smoothstep: 0 where `field` is `low`, rising smoothly to 1 where it is `high`."""
    rise = np.clip((field - low) / (high - low), 0, 1)
    eased: Raster = rise * rise * (3 - 2 * rise)
    return eased


def blur(field: Raster, sigma: float) -> Raster:
    return cv2.GaussianBlur(field, (0, 0), sigma)


def depth_inside(pieces: Raster) -> Raster:
    """Distance from each pixel to the border of its piece."""
    inside = np.ones(pieces.shape, np.uint8)
    inside[1:] &= pieces[1:] == pieces[:-1]
    inside[:, 1:] &= pieces[:, 1:] == pieces[:, :-1]
    return cv2.distanceTransform(inside, cv2.DIST_L2, 5)


def colours(palette: str) -> Raster:
    """A palette as (n, 3) uint8 RGB."""
    return np.frombuffer(bytes.fromhex(palette), np.uint8).reshape(-1, 3)


def ramp(field: Raster, stops: Raster) -> Raster:
    """Map a field from 0 to 1 to RGB, by interpolating between evenly spaced (n, 3) `stops`."""
    places = np.linspace(0, 255, len(stops))
    table = np.stack([np.interp(np.arange(256), places, channel) for channel in stops.T], axis=1)
    levels = np.clip(field * 255, 0, 255).astype(np.uint8)
    return cv2.applyColorMap(levels, table.astype(np.uint8)[:, None])


def coat(image: Raster, colour: Raster, cover: Raster) -> Raster:
    """Blend one RGB colour over an image, with the opacity `cover`, a field from 0 to 1."""
    layer = np.tile(colour, (*cover.shape, 1))
    return cv2.blendLinear(layer, image, cover, 1 - cover)
