"""Decode a TIFF image with tifffile and imagecodecs, by rows of segments (strips or tiles)."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graindex.indexer.decoding.raster import Raster, RefusalError, Samples, native, sample_range
from graindex.indexer.decoding.tiff_directories import (
    CMYK,
    MIN_IS_WHITE,
    PALETTE,
    YCBCR,
    TiffImage,
)

_JPEG_COMPRESSIONS = (7, 33007, 34892)
_ALPHA = (1, 2)  # Values of ExtraSamples: associated and unassociated.

# Without a handler, tifffile's remarks on odd tags would be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(kw_only=True)
class SegmentRaster(Raster):
    """A raster over an open `tifffile.TiffPage`.

    Attributes:
        shift: The bytes from the page's own data to that of the wanted plane.
        invert_bytes: The samples are min-is-white, of 8 bits or fewer. They are inverted here, as
            OpenImageIO does, so that both decoders give the same pixels.
    """

    page: Any
    shift: int
    invert_bytes: bool

    def decoder_bytes(self) -> int:
        band = self._band_rows * max(self.width, self.page.tilewidth) * self.page.samplesperpixel
        return int(3 * band * self.page.dtype.itemsize)

    def strips(self) -> Iterator[Samples]:
        bands: list[Samples] = []
        for top in range(0, self.height, self._band_rows):
            bands.append(self._band(top))
            if (
                len(bands) * self._band_rows >= self.strip_rows
                or top + len(bands[-1]) == self.height
            ):
                rows = np.concatenate(bands) if len(bands) > 1 else bands[0]
                bands = []
                for start in range(0, len(rows), self.strip_rows):
                    yield self._colour_and_alpha(rows[start : start + self.strip_rows])

    @property
    def _band_rows(self) -> int:
        return max(1, int(self.page.tilelength or self.page.rowsperstrip))

    def _band(self, top: int) -> Samples:
        """Decode the row of segments that starts at `top`, with all of its channels."""
        page, file = self.page, self.page.parent.filehandle
        across = math.ceil(self.width / (page.tilewidth or self.width))
        down = math.ceil(self.height / self._band_rows)
        rows = min(self._band_rows, self.height - top)
        band = np.zeros((rows, self.width, page.samplesperpixel), page.dtype)
        for channel, column in np.ndindex(page.shaped[0], across):
            index = (channel * down + top // self._band_rows) * across + column
            offset, length = page.dataoffsets[index] + self.shift, page.databytecounts[index]
            if offset + length > file.size:
                raise EOFError("it ends early")
            if length:  # A sparse file leaves out its empty tiles.
                file.seek(offset)
                content = file.read(length)
                segment, at, _ = page.decode(content, index, jpegtables=page.jpegtables)
                part = segment[0, :rows, : self.width - at[3]]
                band[:, at[3] : at[3] + part.shape[1], channel : channel + part.shape[2]] = part
        return native(band)

    def _colour_and_alpha(self, samples: Samples) -> Samples:
        """Apply the palette, widen packed bits to their type, and leave out extra channels."""
        page = self.page
        if page.photometric == PALETTE:
            colours = page.colormap // (257 if page.colormap.max() > 255 else 1)
            return np.asarray(colours.T.astype(np.uint8)[samples[..., 0].astype(np.intp)])
        if samples.dtype.kind in "bu" and page.bitspersample not in (8, 16, 32, 64):
            wide = np.uint8 if page.bitspersample < 8 else np.uint16
            scale = np.iinfo(wide).max / (2**page.bitspersample - 1)
            samples = np.rint(samples * scale).astype(wide)
        if self.cmyk:
            return samples[..., :4]
        first = page.samplesperpixel - len(page.extrasamples)
        alpha = [first + index for index, kind in enumerate(page.extrasamples) if kind in _ALPHA]
        others = [index for index in range(page.samplesperpixel) if index not in alpha]
        colour = others[: 3 if len(others) >= 3 else 1]
        samples = samples.take(colour + alpha[:1], axis=2)
        if self.invert_bytes:
            samples[..., : len(colour)] ^= 255
        return samples


@contextmanager
def tifffile_page(path: Path, image: TiffImage, mode: str = "rb") -> Iterator[Any]:
    """Open an image's directory as a `tifffile.TiffPage`."""
    import tifffile

    with path.open(mode) as stream, tifffile.TiffFile(stream, is_ome=False) as file:
        file.filehandle.seek(image.offset)
        yield tifffile.TiffPage(file, index=0)


@contextmanager
def open_segments(path: Path, image: TiffImage) -> Iterator[Raster]:
    """Open one image of a TIFF file, reading only its directory."""
    with tifffile_page(path, image) as page:
        is_jpeg = page.compression in _JPEG_COMPRESSIONS
        if page.dtype is None or page.dtype.kind not in "buif":
            raise RefusalError("its samples are not of a type that holds pixels")
        if page.photometric > YCBCR or (page.photometric == YCBCR and not is_jpeg):
            raise RefusalError("its compressed colour space cannot be read; save it as RGB")
        is_palette = page.photometric == PALETTE
        is_bytes = page.dtype in (np.uint8, np.bool_)
        yield SegmentRaster(
            width=page.imagewidth,
            height=page.imagelength,
            orientation=image.orientation,
            cmyk=page.photometric == CMYK,
            inverted=image.photometric == MIN_IS_WHITE and not is_bytes,
            invert_bytes=image.photometric == MIN_IS_WHITE and is_bytes,
            page=page,
            shift=image.plane * sum(page.databytecounts),
            **sample_range(
                np.dtype(np.uint8) if is_palette else page.dtype,
                8 if is_palette else page.bitspersample,
                white=image.white,
                profile=page.iccprofile,
                linear=page.iccprofile is not None or image.texture,
            ),
        )
