"""`Picture`, the decoded image that descriptors read, and helpers for its geometry."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.frames import inside_frame
from graindex.indexer.decoding.grounds import Window, inside_ground

WORKING_PIXELS = 640 * 640
"""A larger image is shrunk to this area before it is described; its tiles keep the detail."""

Grid: TypeAlias = tuple[int, int]
"""(rows, columns) of cells or sample points, spread evenly over a picture."""

_LUMA = np.array([[0.299, 0.587, 0.114]], np.float32)


class Box(NamedTuple):
    """A rectangle in pixels of the upright image."""

    x: int
    y: int
    width: int
    height: int

    def with_surroundings(self, size: tuple[int, int]) -> "Box":
        """The box and a margin around it, within an image of that (width, height).

        The margin is half the side of a square of the box's area, so a thin box gets squarer.
        """
        margin = round(math.sqrt(self.width * self.height) / 2)
        corner = np.maximum(np.subtract(self[:2], margin), 0)
        end = np.minimum(np.add(self[:2], self[2:]) + margin, size)
        return Box(*corner.tolist(), *(end - corner).tolist())


@dataclass(frozen=True, eq=False)
class Picture:
    """An upright image, or part of one, perhaps at reduced resolution. Treat it as read-only.

    Attributes:
        pixels: float32 sRGB values in [0, 1]; (height, width) if grey, else (height, width, 3).
        size: (width, height) of what `pixels` shows, in pixels of the original.
        mask: (height, width), true where the texture is; None if that is everywhere. Pixels outside
            it are a smooth continuation of those inside, so that filters see no false edge.
        bit_depth: The bits per sample that spanned black to white in the source; 32 for floats.
        is_whole: It is all of an image. Only then may it show a product on a plain ground.
    """

    pixels: Floats
    size: tuple[int, int]
    mask: Flags | None = None
    bit_depth: int = 8
    is_whole: bool = False

    @cached_property
    def grey(self) -> Floats:
        """Luma, (height, width)."""
        if self.pixels.ndim == 2:
            return self.pixels
        return np.asarray(cv2.transform(self.pixels, _LUMA), np.float32)

    @cached_property
    def rgb(self) -> Floats:
        """(height, width, 3), also for a grey picture."""
        return self.pixels if self.pixels.ndim == 3 else np.repeat(self.pixels[..., None], 3, 2)

    @property
    def without_ground(self) -> "Picture":
        """The product, if this is a shot of one on a plain background; otherwise this picture."""
        return self._product.picture if self._product else self

    @property
    def without_frame(self) -> "Picture":
        """What lies within a straight frame or mat, if there is one; otherwise this picture."""
        return self._framed.picture if self._framed else self

    @property
    def unframed(self) -> "Picture":
        """This picture with neither ground nor frame: what descriptors see."""
        return self.without_ground.without_frame

    @property
    def unframed_box(self) -> Box:
        """Where `unframed` lies, in pixels of the original."""
        boxes = [part.box for part in (self._product, self.without_ground._framed) if part]
        return Box(sum(box.x for box in boxes), sum(box.y for box in boxes), *self.unframed.size)

    @cached_property
    def _product(self) -> "_Part | None":
        return self._part(inside_ground(self.pixels, self.mask) if self.is_whole else None)

    @cached_property
    def _framed(self) -> "_Part | None":
        return self._part(inside_frame(self.grey) if self.mask is None else None)

    def _part(self, window: Window | None) -> "_Part | None":
        """A window of the pixels as a picture, with its box in pixels of the original."""
        if window is None:
            return None
        pixels = np.ascontiguousarray(self.pixels[window])
        sides = [round(side * self.reduction) for side in pixels.shape[:2]]
        width, height = map(min, sides[::-1], self.size)
        y, x = (round(part.start * self.reduction) for part in window)
        box = Box(min(x, self.size[0] - width), min(y, self.size[1] - height), width, height)
        mask = None if self.mask is None or self.mask[window].all() else self.mask[window]
        return _Part(Picture(pixels, (width, height), mask, self.bit_depth), box)

    @property
    def reduction(self) -> float:
        """The downsampling factor: the original's side divided by that of `pixels`."""
        return math.sqrt(self.size[0] * self.size[1] / math.prod(self.pixels.shape[:2]))

    def mask_at(self, shape: tuple[int, ...]) -> Flags:
        """The mask on a (height, width) grid that covers the picture. Never all false."""
        if self.mask is None:
            return np.ones(shape[:2], np.bool_)
        coverage = resize(self.mask.astype(np.float32), shape[1], shape[0])
        return np.asarray(coverage >= coverage.max() / 2)

    def shrunk(self, max_pixels: int = WORKING_PIXELS) -> "Picture":
        """This picture, downsampled by area if it has more than `max_pixels` pixels."""
        height, width = self.pixels.shape[:2]
        if width * height <= max_pixels:
            return self
        pixels = resize(self.pixels, *shrunk_size(width, height, max_pixels))
        mask = None if self.mask is None else self.mask_at(pixels.shape)
        return Picture(pixels, self.size, mask, self.bit_depth, self.is_whole)

    def window(self, box: Box) -> Window:
        """The rows and columns of `pixels` under a box, given in pixels of the original."""
        height, width = self.pixels.shape[:2]
        across, down = width / self.size[0], height / self.size[1]
        return (
            slice(int(box.y * down), math.ceil((box.y + box.height) * down)),
            slice(int(box.x * across), math.ceil((box.x + box.width) * across)),
        )

    def crop(self, box: Box) -> "Picture":
        """The part under `box`, which is given in pixels of the original and lies inside it."""
        window = self.window(box)
        return Picture(
            np.ascontiguousarray(self.pixels[window]),
            (box.width, box.height),
            None if self.mask is None else self.mask[window],
            self.bit_depth,
        )


class _Part(NamedTuple):
    picture: Picture
    box: Box


def patch_grid(picture: Picture, patches: int) -> Grid:
    """(rows, columns) of a grid of about `patches` cells, with the picture's proportions."""
    height, width = picture.pixels.shape[:2]
    rows = min(max(1, round(math.sqrt(patches * height / width))), patches)
    return rows, max(1, round(patches / rows))


def shrunk_size(width: int, height: int, max_pixels: int) -> tuple[int, int]:
    """The largest (width, height) of the same proportions with at most `max_pixels` pixels."""
    factor = min(1, math.sqrt(max_pixels / (width * height)))
    across, down = (min(max(1, int(side * factor + 1e-9)), max_pixels) for side in (width, height))
    return across, down


def resize(pixels: Floats, width: int, height: int, enlarging: int = cv2.INTER_LINEAR) -> Floats:
    """Resample to a size: by area when shrinking, so that fine grain does not alias.

    `enlarging` is OpenCV's method of interpolation otherwise.
    """
    shrinking = width * height < pixels.shape[0] * pixels.shape[1]
    method = cv2.INTER_AREA if shrinking else enlarging
    resized = np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.float32)
    return resized.reshape(height, width, *pixels.shape[2:])  # OpenCV drops a lone channel's axis.
