"""Decode binary PGM, PPM and PFM by strips. The libraries would hold the whole file in memory."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from graindex.indexer.decoding.raster import Raster, Samples, native

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])++"
_HEADER = _GAP.join([rb"P([56fF])", rb"([1-9]\d*)", rb"([1-9]\d*)", rb"([-+.\de]+)\s"])
_BOTTOM_UP = 4  # As an EXIF orientation.


@dataclass(kw_only=True)
class NetpbmRaster(Raster):
    """A raster over an open Netpbm file, whose first sample is at `offset`."""

    file: IO[bytes]
    offset: int
    channels: int
    sample_type: str

    def strips(self) -> Iterator[Samples]:
        self.file.seek(self.offset)
        for top in range(0, self.height, self.strip_rows):
            shape = (min(self.strip_rows, self.height - top), self.width, self.channels)
            length = math.prod(shape) * np.dtype(self.sample_type).itemsize
            content = self.file.read(length)
            if len(content) < length:
                raise EOFError("it ends early")
            yield native(np.frombuffer(content, self.sample_type).reshape(shape))


def netpbm_raster(file: IO[bytes]) -> NetpbmRaster:
    """Open a file that starts with P5, P6, Pf or PF as a raster, reading only its header."""
    header = re.match(_HEADER, file.read(2**16))
    if header is None:
        raise ValueError("the header is incomplete")
    kind, width, height, scale = header.groups()
    raster = NetpbmRaster(
        width=int(width),
        height=int(height),
        file=file,
        offset=header.end(),
        channels=3 if kind in b"6F" else 1,
        sample_type="u1",
    )
    if kind in b"fF":
        order = "<" if float(scale) < 0 else ">"
        return replace(raster, sample_type=f"{order}f4", bit_depth=32, orientation=_BOTTOM_UP)
    white = int(scale)
    if not 0 < white < 2**16:
        raise ValueError(f"the largest value is given as {white}")
    return replace(
        raster,
        sample_type="u1" if white < 256 else ">u2",
        bit_depth=white.bit_length(),
        white=white,
        depth_unknown=white == 2**16 - 1,
    )
