"""What materials are made from: random fields, colour ramps and the surface that they describe.

Lengths are in pixels, so a larger swatch holds more of a material, not a larger copy of it.
A palette is a string of hexadecimal colours, such as "1f2f4f e8e2d0".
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
    """A square of material, before any light falls on it."""

    colour: Raster  # (size, size, 3) uint8 RGB
    tone: Raster  # (size, size) float32 near 1, multiplies the colour
    height: Raster  # (size, size) float32, in pixels
    gloss: Raster | float = 0.0  # strength of highlights, 0 to 1


class Swatch:
    """The coordinates and randomness for one square of material. Fields are float32."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size = size
        self.rng = rng
        self.x: Raster = np.arange(size, dtype=np.float32)[None, :]
        self.y: Raster = self.x.T

    def random(self, *shape: int) -> Raster:
        """Independent uniform values of zero mean and unit deviation."""
        return (self.rng.random(shape, dtype=np.float32) - 0.5) * 12**0.5

    def noise(self, width: float, height: float | None = None) -> Raster:
        """Smooth noise of about unit deviation, with features of the given size."""
        return self._spread(self._lattice(width, height or width), self.size, self.size)

    def clouds(self, coarsest: float, finest: float, *, persistence: float = 0.55) -> Raster:
        """Fractal noise of about unit deviation: each finer octave is `persistence` as strong."""
        total = self._lattice(coarsest, coarsest)
        for octave in range(1, int(np.log2(coarsest / finest)) + 1):
            detail = self._lattice(coarsest / 2**octave, coarsest / 2**octave)
            total = self._spread(total, *detail.shape) + persistence**octave * detail
        return self._spread(total * (1 - persistence**2) ** 0.5, self.size, self.size)

    def each(self, pieces: Raster) -> Raster:
        """One random value per piece, given a map of piece numbers from zero up."""
        return self.random(int(pieces.max()) + 1).take(pieces)

    def cells(self, width: float, *, ragged: float = 0.0) -> Raster:
        """Piece numbers of random Voronoi cells, their borders displaced by `ragged` pixels."""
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
    """The whole part of a position, as integers, and the fraction left over."""
    whole = np.floor(position)
    return whole.astype(np.int32), position - whole


def step(field: Raster, low: Raster | float, high: Raster | float) -> Raster:
    """Rise smoothly from 0 where `field` is `low` to 1 where it is `high`."""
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
    """Colour a field, passing through the (n, 3) `stops` as it goes from 0 to 1."""
    places = np.linspace(0, 255, len(stops))
    table = np.stack([np.interp(np.arange(256), places, channel) for channel in stops.T], axis=1)
    levels = np.clip(field * 255, 0, 255).astype(np.uint8)
    return cv2.applyColorMap(levels, table.astype(np.uint8)[:, None])


def coat(image: Raster, colour: Raster, cover: Raster) -> Raster:
    """Lay one RGB colour over an image, as opaquely as `cover` (0 to 1) says."""
    layer = np.tile(colour, (*cover.shape, 1))
    return cv2.blendLinear(layer, image, cover, 1 - cover)
