"""Open JPEG 2000 and JPEG XL files by their headers.

OpenImageIO decodes these formats whole as it opens them. It is therefore called only when the
pixels are wanted, after the limits have been checked.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from graindex.indexer.decoding.boxes import find_box
from graindex.indexer.decoding.raster import Raster, Samples
from graindex.indexer.decoding.studio import open_studio

JPEG_2000 = rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"
JPEG_XL = rb"\0\0\0\x0cJXL |\xff\x0a"

_HEADER_BYTES = 64
# Width over height, by the code in a JPEG XL size header.
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}


@dataclass(kw_only=True)
class CodestreamRaster(Raster):
    """A raster that opens its file in `strips`. Only then are `profile` and `linear` known.

    Attributes:
        bytes_per_pixel: An upper estimate of the decoder's memory, from measurements.
    """

    source: Path | bytes
    bytes_per_pixel: float

    def decoder_bytes(self) -> int:
        return int(self.bytes_per_pixel * self.width * self.height)

    def strips(self) -> Iterator[Samples]:
        with open_studio(self.source) as decoded:
            if (decoded.width, decoded.height) != (self.width, self.height):
                raise ValueError("its size is not that of its header")
            self.profile, self.linear = decoded.profile, decoded.linear
            yield from decoded.strips()


def jpeg_2000_raster(source: Path | bytes, file: IO[bytes]) -> Raster | None:
    """Open a JP2 file or a bare codestream by its SIZ marker (ISO 15444-1).

    None for grey with alpha, which OpenImageIO refuses.
    """
    header = _codestream_header(file, b"jp2c")
    right, bottom, left, top, channels, precision = struct.unpack_from(">8x4I16xHB", header)
    if channels == 2:
        return None
    bit_depth = (precision & 0x7F) + 1
    return CodestreamRaster(
        width=right - left,
        height=bottom - top,
        bit_depth=bit_depth,
        depth_unknown=bit_depth == 16,
        lossy=True,
        source=source,
        bytes_per_pixel=5 * channels,
    )


def jpeg_xl_raster(source: Path | bytes, file: IO[bytes]) -> Raster:
    """Open a JPEG XL file by its size header and image metadata (ISO 18181-1)."""
    bits = _Bits(_codestream_header(file, b"jxlc", b"jxlp")[2:])
    width, height = _jpeg_xl_size(bits)
    bit_depth = 8
    if not bits.read(1):  # The metadata is not all default.
        if bits.read(1):
            if bits.read(3) >= 4:  # The decoder applies the orientation, which here transposes.
                width, height = height, width
            _skip_jpeg_xl_extras(bits)
        bit_depth = 32 if bits.read(1) else bits.choice((8, 0), (10, 0), (12, 0), (1, 6))
    return CodestreamRaster(
        width=width,
        height=height,
        bit_depth=bit_depth,
        lossy=True,
        source=source,
        bytes_per_pixel=12 + bit_depth / 2,
    )


class _Bits:
    """Reads the fields of a JPEG XL header, least significant bit first."""

    def __init__(self, content: bytes) -> None:
        self._rest = int.from_bytes(content, "little")

    def read(self, count: int) -> int:
        self._rest, value = divmod(self._rest, 1 << count)
        return value

    def choice(self, *forms: tuple[int, int]) -> int:
        """A number in the one of four (offset, bits) forms that the next two bits choose."""
        offset, count = forms[self.read(2)]
        return offset + self.read(count)


def _codestream_header(file: IO[bytes], *kinds: bytes) -> bytes:
    """The first bytes of the codestream, which is bare or in a box of one of these types."""
    start = file.read(_HEADER_BYTES)
    if start.startswith(b"\xff"):
        return start
    box = find_box(file, *kinds)
    return box.read(file, _HEADER_BYTES)[4 if box.kind == b"jxlp" else 0 :]  # Parts are numbered.


def _jpeg_xl_size(bits: _Bits) -> tuple[int, int]:
    """Read a size header as (width, height)."""
    is_small = bits.read(1)

    def side() -> int:
        return 8 + 8 * bits.read(5) if is_small else bits.choice((1, 9), (1, 13), (1, 18), (1, 30))

    height, ratio = side(), _RATIOS.get(bits.read(3))
    return (height * ratio[0] // ratio[1] if ratio else side()), height


def _skip_jpeg_xl_extras(bits: _Bits) -> None:
    """Read past the optional intrinsic size, preview size and animation header."""
    if bits.read(1):
        _jpeg_xl_size(bits)
    if bits.read(1):
        in_eights = bits.read(1)
        side = ((0, 0), (0, 0), (0, 5), (0, 9)) if in_eights else ((0, 6), (0, 8), (0, 10), (0, 12))
        bits.choice(*side)
        if not bits.read(3):
            bits.choice(*side)
    if bits.read(1):
        bits.choice((0, 0), (0, 0), (0, 10), (0, 30))
        bits.choice((0, 0), (0, 0), (0, 8), (0, 10))
        bits.choice((0, 0), (0, 3), (0, 16), (0, 32))
        bits.read(1)
