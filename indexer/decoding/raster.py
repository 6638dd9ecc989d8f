"""An opened image that is read by strips, and the reading of it at a reduced size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from graindex.indexer.arrays import Floats
from graindex.indexer.decoding import masks, tone
from graindex.indexer.picture import Box, shrunk_size

Samples: TypeAlias = NDArray[Any]
"""(rows, width, channels) of the stored type: grey or RGB, then perhaps alpha; or CMYK."""

MAX_PIXELS = 32768 * 32768
"""The largest page. Anything larger is refused from its header."""

MAX_DECODE_BYTES = 2 * 2**30
"""The most memory that a decoder may need, which limits the formats that have no strips."""

_MAX_SIDE = 2**18
_SURVEY_POINTS = 256 * 256
_MAX_FACTOR = 32
# By EXIF orientation, the steps to upright, in order: transpose, mirror x, mirror y.
_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class RefusalError(ValueError):
    """A cause in words fit for the user. The loader adds the name of the image."""


def check_size(width: int, height: int) -> None:
    """Refuse an image that is past the limits."""
    if width * height > MAX_PIXELS or max(width, height) > _MAX_SIDE:
        raise RefusalError(
            f"{width}×{height} is past the limit of {MAX_PIXELS:,} pixels, {_MAX_SIDE:,} a side"
        )


@dataclass(kw_only=True)
class Raster:
    """One page of an image as it is stored. Subclasses supply the pixels.

    Attributes:
        bit_depth: Bits per sample that the header declares.
        white: The value of white, if integer samples are known not to span their type.
        open_range: The samples have 16 bits, and nothing says how many are in use.
        linear: The samples are linear light, not display values.
        lossy: Flat areas are not exactly flat.
        profile: The embedded ICC profile.
    """

    width: int
    height: int
    bit_depth: int = 8
    pages: int = 1
    orientation: int = 1
    white: int | None = None
    open_range: bool = False
    linear: bool = False
    cmyk: bool = False
    lossy: bool = False
    profile: bytes | None = None

    def strips(self) -> Iterator[Samples]:
        """Decode all rows, from the top."""
        raise NotImplementedError

    def decoder_bytes(self) -> int:
        """The memory that the decoder holds while `strips` runs."""
        return 0

    def draft(self, factor: int) -> int:
        """Offer to take strips smaller by up to a power of two. Returns the factor accepted."""
        return 1

    def check_memory(self) -> None:
        """Refuse an image whose decoder would need too much."""
        if self.decoder_bytes() > MAX_DECODE_BYTES:
            raise RefusalError(
                f"decoding it needs {self.decoder_bytes() / 2**30:.1f} GB, past the limit of "
                f"{MAX_DECODE_BYTES // 2**30} GB; save it as a tiled TIFF"
            )

    @property
    def strip_rows(self) -> int:
        """A strip height that stays in the cache and that every halving factor divides."""
        return max(1, 2**19 // self.width // _MAX_FACTOR) * _MAX_FACTOR

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) when upright."""
        return (self.height, self.width) if self._steps[0] else (self.width, self.height)

    @property
    def _steps(self) -> tuple[bool, bool, bool]:
        return _STEPS.get(self.orientation, _STEPS[1])

    def upright(self, stored: Samples) -> Samples:
        """An upright view of an array that lies as the image is stored."""
        transpose, mirror_x, mirror_y = self._steps
        view = stored.swapaxes(0, 1) if transpose else stored
        return view[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]

    def stored(self, box: Box) -> Box:
        """Where a box on the upright image lies in the stored one."""
        transpose, mirror_x, mirror_y = self._steps
        x = self.size[0] - box.x - box.width if mirror_x else box.x
        y = self.size[1] - box.y - box.height if mirror_y else box.y
        return Box(y, x, box.height, box.width) if transpose else Box(x, y, box.width, box.height)


@dataclass(kw_only=True)
class ArrayRaster(Raster):
    """Samples that are already in memory."""

    samples: Samples

    def strips(self) -> Iterator[Samples]:
        for top in range(0, self.height, self.strip_rows):
            yield native(self.samples[top : top + self.strip_rows])


def native(samples: Samples) -> Samples:
    """The samples in this machine's byte order."""
    return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def array_raster(array: Samples) -> ArrayRaster:
    """Wrap a (height, width) or (height, width, channels) array."""
    samples = array[..., None] if array.ndim == 2 else array
    if samples.ndim != 3 or not samples.size or samples.shape[2] > 4:
        raise RefusalError(f"shape {array.shape} is not (height, width) or (height, width, 1 to 4)")
    if samples.dtype.kind not in "buif":
        raise RefusalError(f"values of type {array.dtype} are not pixels")
    height, width = samples.shape[:2]
    return ArrayRaster(
        width=width,
        height=height,
        bit_depth=32 if array.dtype.kind == "f" else 8 * array.itemsize,
        open_range=array.dtype.kind == "u" and array.itemsize == 2,
        samples=samples,
    )


class Reading(NamedTuple):
    """The outcome of one pass over a raster, in the units of its samples.

    Attributes:
        pixels: The wanted part, shrunk and upright. Linear light is `tone.compressed`.
        survey: An even grid of samples of the whole image, so that decisions on range and alpha
            do not depend on the box.
        peak: The largest sample of the whole image, if it is `open_range`.
    """

    pixels: Floats
    survey: Samples
    peak: int


def read(raster: Raster, box: Box, *limits: int) -> list[Reading]:
    """Decode `box` of the upright image once, and average it by area to each limit of pixels.

    Every row is decoded, also outside the box, so that damage anywhere is noticed.
    """
    window = raster.stored(box)
    reductions = [halving_factor(window.width, window.height, limit) for limit in limits]
    draft = raster.draft(math.gcd(*reductions, window.x, window.y))
    raster.check_memory()
    shrinkers = [_Shrinker(window, limit, draft) for limit in limits]
    left, right = window.x // draft, math.ceil((window.x + window.width) / draft)
    top, bottom = window.y // draft, math.ceil((window.y + window.height) / draft)
    stride = max(1, math.isqrt(raster.width * raster.height // _SURVEY_POINTS) // draft)

    survey: list[Samples] = []
    row = peak = 0
    for strip in raster.strips():
        survey.append(strip[-row % stride :: stride, ::stride].copy())
        if raster.open_range:
            peak = max(peak, int(strip.max()))
        inside = strip[max(0, top - row) : max(0, bottom - row), left:right]
        row += len(strip)
        if len(inside):
            rows = _averageable(inside, raster.linear)
            for shrinker in shrinkers:
                shrinker.add(rows, last=row >= bottom)
    samples = np.concatenate(survey)
    return [Reading(raster.upright(one.pixels()), samples, peak) for one in shrinkers]


class _Shrinker:
    """Averages the rows of a window as they arrive, already `draft` times smaller."""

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
    while factor < _MAX_FACTOR and (ratio >= 3 * factor or ratio == 2 * factor):
        factor *= 2
    return factor


def _averageable(samples: Samples, linear: bool) -> Samples:
    """Finite samples of a type that OpenCV averages, on a scale close to that of a display."""
    if samples.dtype in (np.uint8, np.uint16):
        return samples
    values, known = tone.measured(samples)
    if not known.all():
        values = masks.continued(np.where(known, values, 0), np.asarray(known.all(axis=2)))
    return tone.compressed(values) if linear else values


def _halved(samples: Samples, factor: int) -> Samples:
    channels = samples.shape[2]
    below, beside = -samples.shape[0] % factor, -samples.shape[1] % factor
    if below or beside:
        samples = cv2.copyMakeBorder(samples, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    # OpenCV vectorises only a factor of two.
    for _ in range(factor.bit_length() - 1):
        samples = cv2.resize(samples, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return samples.reshape(*samples.shape[:2], channels)


def _averaged(pixels: Floats, length: int, extent: float, *, axis: int) -> Floats:
    """Average the first `extent` pixels along an axis to `length`. The last may count in part."""
    if length == extent:
        return pixels
    down, across = (1, length / extent) if axis else (length / extent, 1)
    resized = np.atleast_3d(cv2.resize(pixels, None, None, across, down, cv2.INTER_AREA))
    return np.asarray(resized[:, :length] if axis else resized[:length], np.float32)
