"""Decode and downsample a raster strip by strip, so that it is never whole in memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding import masks, tone
from graindex.indexer.decoding.depth import SampleTally
from graindex.indexer.decoding.picture import Box, shrunk_size
from graindex.indexer.decoding.raster import MAX_HALVING, Raster, Samples, colour_channels

_OVERVIEW_POINTS = 256 * 256


class Downsampled(NamedTuple):
    """A downsampled part of a raster, still in the units of its samples.

    Attributes:
        pixels: (height, width, channels), upright. Linear light is under `tone.gamma_encode`.
        size: The (width, height) of that part in the original.
        overview: About 256×256 evenly spaced pixels of the whole image, so that decisions on range
            and alpha do not depend on the box.
        tally: Of the whole image's bits in use, if it is `depth_unknown`; otherwise empty.
        fitted: The `tone.fitted_range` that was mapped to display values in [0, 1], if any.
    """

    pixels: Floats
    size: tuple[int, int]
    overview: Samples
    tally: SampleTally
    fitted: tuple[float, float] | None


def downsample(raster: Raster, box: Box, *limits: int) -> list[Downsampled]:
    """Decode `box` of the upright image once, and average it by area to each limit of pixels.

    Every row is decoded, also outside the box, so that damage anywhere is noticed. An image that
    turns out to need a `tone.fitted_range` is decoded a second time, in that range.
    """
    versions = _downsample(raster, box, limits, None)
    overview = versions[0].overview
    if overview.dtype in (np.uint8, np.uint16) or raster.white:  # These have a range of their own.
        return versions
    colour = overview[..., : colour_channels(raster, overview)]
    fitted = tone.fitted_range(colour, linear=raster.linear)
    return versions if fitted is None else _downsample(raster, box, limits, fitted)


def unreduced_strips(raster: Raster) -> Iterator[Downsampled]:
    """Decode a raster at full resolution, in strips from the top that are not turned upright.

    A first pass finds the overview, tally and range that all the strips share.
    """
    [whole] = downsample(raster, Box(0, 0, 1, 1), 1)
    for strip in _strips(raster, whole.fitted):
        pixels = _averageable(strip, raster.linear and not whole.fitted).astype(np.float32)
        yield whole._replace(pixels=pixels, size=(raster.width, len(strip)))


def _strips(raster: Raster, fitted: tuple[float, float] | None) -> Iterator[Samples]:
    """The raster's strips, with holes as NaN and the (black, white) of `fitted` as 0 and 1."""
    for strip in raster.strips():
        if raster.no_data is not None and strip.dtype.kind in "if":
            strip = np.where(strip == np.float64(raster.no_data), np.nan, strip)
        yield _rescaled(strip, colour_channels(raster, strip), *fitted) if fitted else strip


def _downsample(
    raster: Raster, box: Box, limits: tuple[int, ...], fitted: tuple[float, float] | None
) -> list[Downsampled]:
    """One pass over the strips, which maps the (black, white) of `fitted` to 0 and 1."""
    window = raster.stored(box)
    reductions = [halving_factor(window.width, window.height, limit) for limit in limits]
    draft = raster.draft(math.gcd(*reductions, window.x, window.y))
    raster.check_memory()
    shrinkers = [_Shrinker(window, limit, draft) for limit in limits]
    left, right = window.x // draft, math.ceil((window.x + window.width) / draft)
    top, bottom = window.y // draft, math.ceil((window.y + window.height) / draft)
    stride = max(1, math.isqrt(raster.width * raster.height // _OVERVIEW_POINTS) // draft)

    overview: list[Samples] = []
    row, tally = 0, SampleTally(raster)
    for strip in _strips(raster, fitted):
        overview.append(strip[-row % stride :: stride].take(range(0, strip.shape[1], stride), 1))
        if raster.depth_unknown:
            tally.add(strip)
        inside = strip[max(0, top - row) : max(0, bottom - row), left:right]
        row += len(strip)
        if len(inside):
            rows = _averageable(inside, raster.linear and not fitted)
            for shrinker in shrinkers:
                shrinker.add(rows, last=row >= bottom)
    size, samples = (box.width, box.height), np.concatenate(overview)
    return [
        Downsampled(raster.upright(one.pixels()), size, samples, tally, fitted) for one in shrinkers
    ]


class _Shrinker:
    """Downsamples a window by area as its rows arrive: across at once, and down at the end.

    The decoder has already made the rows `draft` times smaller.
    """

    def __init__(self, window: Box, max_pixels: int, draft: int) -> None:
        self._width, self._height = shrunk_size(window.width, window.height, max_pixels)
        reduction = halving_factor(window.width, window.height, max_pixels)
        self._across, self._down = window.width / reduction, window.height / reduction
        self._factor = reduction // draft
        self._bands: list[Floats] = []
        self._waiting: list[Samples] = []  # Rows that do not yet fill a block of `_factor`.

    def add(self, rows: Samples, *, last: bool) -> None:
        rows = np.concatenate([*self._waiting, rows]) if self._waiting else rows
        ready = len(rows) if last else len(rows) // self._factor * self._factor
        self._waiting = [rows[ready:]] if ready < len(rows) else []
        if ready:
            band = _halved(rows[:ready], self._factor).astype(np.float32)
            self._bands.append(_averaged(band, self._width, self._across, axis=1))

    def pixels(self) -> Floats:
        pixels = np.concatenate(self._bands)
        self._bands.clear()
        return _averaged(pixels, self._height, self._down, axis=0)


def halving_factor(width: int, height: int, max_pixels: int) -> int:
    """The power of two by which to shrink before the final, slower resampling.

    A JPEG decoder does this step almost free, and other formats take the same step so that they
    give the same pixels. It leaves a ratio of 1, or of 1.5 and more: averaging by a ratio just
    over 1 would blur in visible bands.
    """
    small_width, small_height = shrunk_size(width, height, max_pixels)
    ratio = min(width / small_width, height / small_height)
    factor = 1
    while factor < MAX_HALVING and (ratio >= 3 * factor or ratio == 2 * factor):
        factor *= 2
    return factor


def _rescaled(samples: Samples, colours: int, black: float, white: float) -> Samples:
    """Map the first `colours` channels to [0, 1] in double precision. Holes become NaN."""
    values = np.where(tone.valid_floats(samples)[1], samples, np.nan).astype(np.float64)
    values[..., :colours] = np.clip((values[..., :colours] - black) / (white - black), 0, 1)
    return values.astype(np.float32)


def _averageable(samples: Samples, linear: bool) -> Samples:
    """Prepare samples for averaging: a type that OpenCV takes, no holes, and no linear light."""
    if samples.dtype in (np.uint8, np.uint16):
        return samples
    values, known = tone.valid_floats(samples)
    if not known.all():
        values = masks.inpaint(np.where(known, values, 0), np.asarray(known.all(axis=2)))
    return tone.gamma_encode(values) if linear else values


def _halved(samples: Samples, factor: int) -> Samples:
    """Shrink by `factor`, a power of two, repeating the last row and column to fill a block."""
    channels = samples.shape[2]
    below, beside = -samples.shape[0] % factor, -samples.shape[1] % factor
    if below or beside:
        samples = cv2.copyMakeBorder(samples, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    # OpenCV vectorises only a factor of two.
    for _ in range(factor.bit_length() - 1):
        samples = cv2.resize(samples, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return samples.reshape(*samples.shape[:2], channels)


def _averaged(pixels: Floats, length: int, extent: float, *, axis: int) -> Floats:
    """Average the first `extent` pixels along an axis to `length`. `extent` may be fractional."""
    if length == extent:
        return pixels
    down, across = (1, length / extent) if axis else (length / extent, 1)
    resized = np.atleast_3d(cv2.resize(pixels, None, None, across, down, cv2.INTER_AREA))
    return np.asarray(resized[:, :length] if axis else resized[:length], np.float32)
