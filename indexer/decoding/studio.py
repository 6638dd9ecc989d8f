"""Decode with OpenImageIO, by strips: TIFF, EXR, HDR, PSD, DDS, and large or 16-bit files."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graindex.indexer.decoding.headers import TiffPage, tiff_pages
from graindex.indexer.decoding.raster import Raster, Samples

_FLOAT_TYPES = ("half", "float", "double")
_EXR_BLOCK_ROWS = 256  # The most rows that any EXR compression packs together.


@dataclass(kw_only=True)
class StudioRaster(Raster):
    """A raster over an open `OpenImageIO.ImageInput` that is positioned at the wanted page."""

    reader: Any
    held_bytes: int

    def decoder_bytes(self) -> int:
        return self.held_bytes

    def strips(self) -> Iterator[Samples]:
        spec = self.reader.spec()
        channels = [0, 1, 2, 3] if self.cmyk else _wanted_channels(spec)
        count = max(channels) + 1
        # Integers keep their type: as floats they would be scaled to its range.
        sample_type = "float" if str(spec.format) in _FLOAT_TYPES else spec.format
        block = _block_rows(self.reader)
        rows = math.ceil(self.strip_rows / block) * block
        for top in range(spec.y, spec.y + self.height, rows):
            down = (top, min(top + rows, spec.y + self.height))
            if spec.tile_width:
                extent = (spec.x, spec.x + self.width, *down, spec.z, spec.z + spec.tile_depth)
                strip = self.reader.read_tiles(*extent, 0, count, sample_type)
            else:
                strip = self.reader.read_scanlines(*down, spec.z, 0, count, sample_type)
            if strip is None:
                raise OSError(self.reader.geterror())
            strip = strip.reshape(-1, self.width, count)
            if len(channels) < count:
                strip = strip[..., channels]
            if spec.channelnames == ("R", "G"):  # A normal map that leaves out its third channel.
                strip = np.dstack([strip, np.zeros_like(strip[..., 0])])
            # Yield a tall block in parts, so that the copies made of it stay small.
            yield from np.split(strip, range(self.strip_rows, len(strip), self.strip_rows))


@contextmanager
def open_studio(source: Path | bytes, start: bytes, page: int) -> Iterator[Raster]:
    """Open a page of a file whose first bytes are `start`."""
    with ExitStack() as stack:
        path = stack.enter_context(_plain_path(source))
        reader = stack.enter_context(_reader(path))
        pages = tiff_pages(path) if reader.format_name() == "tiff" else (TiffPage(),)
        subimage, white = pages[page if 0 <= page < len(pages) else 0]  # The loader checks `page`.
        cmyk = _seek(reader, subimage).get("tiff:ColorSpace") == "CMYK"
        if cmyk:  # Take the inks as they are, since the library would ignore their profile.
            reader = stack.enter_context(_reader(path, raw_colour=True))
        spec = _seek(reader, subimage)
        profile = spec.getattribute("ICCProfile")
        floating = str(spec.format) in _FLOAT_TYPES
        bit_depth = spec.get_int_attribute("oiio:BitsPerSample", 8 * spec.format.size())
        wide = str(spec.format) == "uint16" and bit_depth == 16
        if wide and white:
            bit_depth = white.bit_length()
        # Editors attach a profile to floats only when they hold linear light.
        linear = floating and (reader.format_name() != "tiff" or profile is not None)
        yield StudioRaster(
            width=spec.width,
            height=spec.height,
            bit_depth=32 if floating else bit_depth,
            pages=len(pages),
            orientation=spec.get_int_attribute("Orientation", 1),
            white=white if wide else None,
            depth_unknown=wide and bit_depth == 16 and profile is None,
            linear=linear,
            cmyk=cmyk,
            profile=None if profile is None or linear else bytes(profile),
            reader=reader,
            held_bytes=_held_bytes(reader, start, path.stat().st_size),
        )


@contextmanager
def _plain_path(source: Path | bytes) -> Iterator[Path]:
    """A path for OpenImageIO, which takes neither bytes nor undecodable names."""
    if isinstance(source, Path) and not any("\ud800" <= c <= "\udfff" for c in str(source)):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="graindex-") as folder:
        path = Path(folder, "image")
        if isinstance(source, bytes):
            path.write_bytes(source)
        else:
            path.symlink_to(source.absolute())
        yield path


@contextmanager
def _reader(path: Path, *, raw_colour: bool = False) -> Iterator[Any]:
    """Open a file with OpenImageIO. With `raw_colour`, CMYK is not converted to RGB."""
    import OpenImageIO

    options = OpenImageIO.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)  # Otherwise colour is multiplied by alpha.
    options.attribute("oiio:RawColor", int(raw_colour))
    reader = OpenImageIO.ImageInput.open(str(path), options)
    if reader is None:
        raise OSError(OpenImageIO.geterror().replace(str(path), path.name))
    try:
        yield reader
    finally:
        reader.close()
        reader.geterror()  # An error that nobody fetched would be printed.


def _seek(reader: Any, subimage: int) -> Any:
    if not reader.seek_subimage(subimage, 0):
        raise OSError(reader.geterror())
    return reader.spec()


def _wanted_channels(spec: Any) -> list[int]:
    """The indices of the colour channels, then of alpha. Depth and other layers are left out."""
    others = [index for index in range(spec.nchannels) if index != spec.alpha_channel]
    colour = others[:3] if len(others) >= 3 or spec.channelnames == ("R", "G") else others[:1]
    return [*colour, spec.alpha_channel] if spec.alpha_channel > 0 else colour or [0]


def _block_rows(reader: Any) -> int:
    """The number of rows that the format compresses together, and so are read together."""
    rows = _EXR_BLOCK_ROWS if reader.format_name() == "openexr" else 1
    return int(reader.spec().tile_height or rows)


def _held_bytes(reader: Any, start: bytes, file_bytes: int) -> int:
    """Estimate the memory that OpenImageIO holds while it decodes this page."""
    spec, name = reader.spec(), reader.format_name()
    pixels = spec.width * spec.height
    if name == "png" and start[28] == 1:  # Interlaced.
        return int(spec.image_bytes())
    if name == "dds":  # The whole image, and its compressed blocks.
        return int(spec.image_bytes() + pixels)
    if name in ("webp", "pnm"):
        return int((5 * pixels if name == "webp" else 0) + file_bytes)
    # A TIFF strip is held in its compressed form, and may be the whole image.
    strip_bytes = file_bytes * min(1, spec.get_int_attribute("tiff:RowsPerStrip") / spec.height)
    compressed = spec.get_string_attribute("compression") != "none"
    return int(compressed * strip_bytes + 3 * _block_rows(reader) * spec.width * spec.nchannels * 4)
