"""`Picture`, the decoded image that descriptors read, and helpers for its geometry."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.frames import inside_frame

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


@dataclass(frozen=True, eq=False)
class Picture:
    """An upright image, or part of one, perhaps at reduced resolution. Treat it as read-only.

    Attributes:
        pixels: float32 sRGB values in [0, 1]; (height, width) if grey, else (height, width, 3).
        size: (width, height) of what `pixels` shows, in pixels of the original.
        mask: (height, width), true where the texture is; None if that is everywhere. Pixels outside
            it are a smooth continuation of those inside, so that filters see no false edge.
        bit_depth: The bits per sample that spanned black to white in the source; 32 for floats.
    """

    pixels: Floats
    size: tuple[int, int]
    mask: Flags | None = None
    bit_depth: int = 8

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

    @cached_property
    def unframed(self) -> "Picture":
        """This picture without the frame or plain ground around it, if it has one."""
        if self.mask is not None or (window := inside_frame(self.grey)) is None:
            return self
        pixels = np.ascontiguousarray(self.pixels[window])
        height, width = (round(side * self.reduction) for side in pixels.shape[:2])
        return Picture(pixels, (width, height), None, self.bit_depth)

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
        return Picture(pixels, self.size, mask, self.bit_depth)

    def window(self, box: Box) -> tuple[slice, slice]:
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


def resize(pixels: Floats, width: int, height: int) -> Floats:
    """Resample to a size: by area when shrinking, so that fine grain does not alias."""
    shrinking = width * height < pixels.shape[0] * pixels.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    resized = np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.float32)
    return resized.reshape(height, width, *pixels.shape[2:])  # OpenCV drops a lone channel's axis.
