"""What every method makes: a record of which pixel of the sample goes where.

Methods compare pixels on a `guide` and never compute new values. Copying stored samples afterwards
keeps any type, alpha and range, and lets one result serve all the maps of a material.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers, compiled
from graindex.indexer.decoding import tone
from graindex.indexer.decoding.raster import Samples
from graindex.indexer.errors import QueryError
from graindex.indexer.loader import Original
from graindex.indexer.picture import Box

Size: TypeAlias = tuple[int, int]
"""(width, height)."""

Report: TypeAlias = Callable[[tuple[str, int, int]], None]
"""Is told the stage, the steps done and the steps in all."""

EMPTY = -1
MAX_PIXELS = 8192 * 8192
_MAX_SIDE = 32768
_MINOR_VARIANCE = 0.01


@dataclass(frozen=True)
class Collage:
    """
    Attributes:
        sources: (height, width) int32, for each pixel the flat index of one of the sample's.
        sample_shape: (height, width).
    """

    sources: Integers
    sample_shape: tuple[int, ...]

    @classmethod
    def of_part(cls, sources: Integers, part: Box, sample_shape: tuple[int, ...]) -> Self:
        """From sources that index only a part of the sample."""
        rows, columns = np.divmod(sources, part.width)
        return cls((part.y + rows) * sample_shape[1] + part.x + columns, sample_shape)

    def render(self, samples: Samples) -> Samples:
        """Make the same cuts in (height, width, channels) samples, scaled to their resolution."""
        if samples.shape[:2] == self.sample_shape:
            return samples.reshape(-1, samples.shape[2])[self.sources]
        width, height = scaled(self.sources.shape[::-1], self.sample_shape, samples.shape)
        pixels = np.empty((height, width, samples.shape[2]), samples.dtype)
        # As bytes, so that one compiled loop serves every type.
        stored = np.ascontiguousarray(samples).view(np.uint8)
        _copy(self.sources, self.sample_shape[0], self.sample_shape[1], stored, pixels.view("u1"))
        return pixels


def scaled(size: tuple[int, ...], shape: tuple[int, ...], other: tuple[int, ...]) -> Size:
    """A size in pixels of an image of one shape, in those of the same image at another."""
    return max(1, round(size[0] * other[1] / shape[1])), max(
        1, round(size[1] * other[0] / shape[0])
    )


def middle(size: Size, side: int) -> Box:
    """The central part of an image, of at most `side` pixels each way."""
    width, height = min(size[0], side), min(size[1], side)
    return Box((size[0] - width) // 2, (size[1] - height) // 2, width, height)


def check_size(size: Size, limit: int, method: str) -> None:
    width, height = size
    if min(size) < 1:
        raise QueryError(f"a size of {width}×{height} has no pixels")
    if width * height > limit or max(size) > _MAX_SIDE:
        side = math.isqrt(limit)
        raise QueryError(
            f"{width}×{height} is past the limit of {method}: "
            f"the area of {side}×{side}, and {_MAX_SIDE} a side"
        )


def silently(step: tuple[str, int, int]) -> None:
    """A `Report` for when nobody is watching."""


def guide_of(original: Original, known: Flags | None = None) -> Floats:
    """What pixels are compared by: (channels, height, width) float32, of mean 0 and variance 1.

    The channels are the principal axes of the colours, the strongest first. Those that hardly vary
    are left out, which for most materials leaves one or two. Pixels that are not `known` are 0.
    """
    values, finite = tone.measured(original.samples)
    usable = np.asarray(finite.all(axis=2) if known is None else finite.all(axis=2) & known)
    values = np.where(usable[..., None], values, np.float32(0))
    if original.linear:
        values = tone.compressed(values)
    colours = values.reshape(usable.size, -1)
    spots = np.flatnonzero(usable)
    survey = colours[spots[:: 1 + len(spots) // 2**16]] if len(spots) else colours[:1]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(survey.T, ddof=0)))
    if variances.sum() <= 0:
        return np.zeros((1, *usable.shape), np.float32)
    axes = axes[:, variances >= _MINOR_VARIANCE * variances.sum()][:, ::-1]
    colours -= survey.mean(axis=0, dtype=np.float64).astype(np.float32)
    guide: Floats = (axes.T / math.sqrt(variances.sum())).astype(np.float32) @ colours.T
    guide *= usable.ravel()
    return guide.reshape(-1, *usable.shape)


def opened(guide: Floats, sources: Integers) -> Integers:
    """Roll a tile so that its edges fall where it changes least. A torus may be opened anywhere."""
    down, across = _steps(guide.reshape(len(guide), -1), sources)
    return np.roll(sources, (-int(down.argmin()), -int(across.argmin())), axis=(0, 1))


@compiled
def _steps(colours: Floats, sources: Integers) -> tuple[Floats, Floats]:
    """The total change from the row before to each row, and likewise for columns."""
    down, across = np.zeros(sources.shape[0]), np.zeros(sources.shape[1])
    for plane in colours:
        for y in range(len(down)):
            for x in range(len(across)):
                down[y] += abs(plane[sources[y, x]] - plane[sources[y - 1, x]])
                across[x] += abs(plane[sources[y, x]] - plane[sources[y, x - 1]])
    return down, across


@compiled
def _copy(sources: Integers, height: int, width: int, samples: Samples, out: Samples) -> None:
    """Move each pixel by the shift of the collage's pixel that it lies in, scaled."""
    down, across = samples.shape[0] / height, samples.shape[1] / width
    for y in range(out.shape[0]):
        row = min(int((y + 0.5) / down), sources.shape[0] - 1)
        for x in range(out.shape[1]):
            column = min(int((x + 0.5) / across), sources.shape[1] - 1)
            from_row, from_column = divmod(sources[row, column], width)
            from_y = y + math.floor((from_row - row) * down + 0.5)
            from_x = x + math.floor((from_column - column) * across + 0.5)
            from_y = min(max(from_y, 0), samples.shape[0] - 1)
            from_x = min(max(from_x, 0), samples.shape[1] - 1)
            for byte in range(out.shape[2]):
                out[y, x, byte] = samples[from_y, from_x, byte]
