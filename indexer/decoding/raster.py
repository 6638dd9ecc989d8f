"""`Raster`, an opened image that is decoded in strips of rows, and the limits on its size."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from graindex.indexer.decoding.picture import Box

Samples: TypeAlias = NDArray[Any]
"""(rows, width, channels) of the stored type: grey or RGB, then perhaps alpha; or CMYK."""

MAX_PIXELS = 32768 * 32768
"""The largest page. Anything larger is refused from its header."""

MAX_DECODE_BYTES = 2_500_000_000
"""The most memory that a decoder may need. It limits the formats that are decoded whole."""

MAX_HALVING = 32
"""The largest factor by which an image is shrunk by repeated halving."""

DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ArithmeticError,
    struct.error,
    Image.DecompressionBombError,
)
"""What the decoding libraries raise on a damaged file."""

_MAX_SIDE = 2**18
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
    """An image cannot be loaded, for a cause worded for the user. The loader adds its name."""


def check_size(width: int, height: int) -> None:
    """Refuse an image that is empty or past the limits."""
    if min(width, height) < 1:
        raise RefusalError("it has no pixels")
    if width * height > MAX_PIXELS or max(width, height) > _MAX_SIDE:
        raise RefusalError(
            f"{width}×{height} is past the limit of {MAX_PIXELS:,} pixels, {_MAX_SIDE:,} a side"
        )


@dataclass(kw_only=True)
class Raster:
    """One page of an image as it is stored. Subclasses supply the pixels.

    Attributes:
        bit_depth: Bits per sample that the header declares.
        orientation: The EXIF orientation, 1 to 8. `width` and `height` are before it is applied.
        white: The value of white, if it is stated and is not the largest of the samples' type.
        depth_unknown: The samples have 16 bits, and nothing says how many are in use.
        no_data: The sample value that marks holes, if the header states one.
        linear: The samples are linear light, not display values.
        inverted: The least value is white, as in a min-is-white TIFF.
        lossy: The compression is lossy, so flat areas are not exactly flat.
        profile: The embedded ICC profile.
        recorded_focal_length: What `focal_length` returns, unless a subclass reads it on demand.
    """

    width: int
    height: int
    bit_depth: int = 8
    pages: int = 1
    orientation: int = 1
    white: int | None = None
    depth_unknown: bool = False
    no_data: float | None = None
    linear: bool = False
    cmyk: bool = False
    inverted: bool = False
    lossy: bool = False
    profile: bytes | None = None
    recorded_focal_length: float = 0

    def strips(self) -> Iterator[Samples]:
        """Decode all rows, from the top. A second call decodes them again."""
        raise NotImplementedError

    def decoder_bytes(self) -> int:
        """The memory that the decoder holds while `strips` runs."""
        return 0

    def draft(self, factor: int) -> int:
        """Ask the decoder to downsample by up to `factor`, a power of two, as JPEG's can.

        Returns the factor by which the strips will be smaller.
        """
        return 1

    def focal_length(self) -> float:
        """The 35 mm equivalent focal length in the EXIF data, in millimetres; 0 if unknown."""
        return self.recorded_focal_length

    def check_memory(self) -> None:
        """Refuse an image whose decoder would need more than `MAX_DECODE_BYTES`."""
        if self.decoder_bytes() > MAX_DECODE_BYTES:
            raise RefusalError(
                f"decoding it needs {self.decoder_bytes() / 1e9:.1f} GB, past the limit of "
                f"{MAX_DECODE_BYTES / 1e9} GB; save it as a tiled TIFF"
            )

    @property
    def strip_rows(self) -> int:
        """The rows in a strip: few enough for the CPU's cache, and a multiple of `MAX_HALVING`."""
        return max(1, 2**19 // self.width // MAX_HALVING) * MAX_HALVING

    @property
    def size(self) -> tuple[int, int]:
        """(width, height) when upright."""
        return (self.height, self.width) if self._steps[0] else (self.width, self.height)

    @property
    def _steps(self) -> tuple[bool, bool, bool]:
        return _STEPS.get(self.orientation, _STEPS[1])

    def upright(self, stored: Samples) -> Samples:
        """Apply the EXIF orientation to an array in stored orientation. Returns a view."""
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
    """A raster over samples that are already in memory."""

    samples: Samples

    def strips(self) -> Iterator[Samples]:
        for top in range(0, self.height, self.strip_rows):
            yield native(self.samples[top : top + self.strip_rows])


def colour_channels(raster: Raster, samples: Samples) -> int:
    """How many channels of a raster's samples hold colour: all but alpha."""
    channels: int = samples.shape[2]
    return channels - (channels in (2, 4) and not raster.cmyk)


class SampleRange(TypedDict):
    """The fields of a `Raster` that say what its samples mean."""

    bit_depth: int
    white: int | None
    depth_unknown: bool
    linear: bool
    profile: bytes | None


def sample_range(
    dtype: np.dtype[Any], bits: int, *, white: int | None, profile: bytes | None, linear: bool
) -> SampleRange:
    """Interpret a header's sample type, bits per sample, stated white and ICC profile.

    `linear` says whether the samples are linear light if they are floats.
    """
    floating, wide = dtype.kind == "f", dtype == np.uint16 and bits == 16
    white = white if wide else None
    return SampleRange(
        bit_depth=32 if floating else white.bit_length() if white else bits,
        white=white,
        depth_unknown=wide and not white and profile is None,
        linear=floating and linear,
        profile=None if floating and linear else profile,
    )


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
        white=1 if array.dtype.kind in "bf" else None,
        depth_unknown=array.dtype.kind == "u" and array.itemsize == 2,
        samples=samples,
    )
