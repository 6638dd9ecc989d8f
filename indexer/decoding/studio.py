"""Decode with OpenImageIO, by strips: TIFF, EXR and other studio formats, and large or deep PNG."""

import math
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graindex.indexer.decoding import exr
from graindex.indexer.decoding.raster import Raster, Samples, sample_range
from graindex.indexer.decoding.tiff_directories import MIN_IS_WHITE, TiffImage

_NUMPY_TYPES = {"half": "float16", "float": "float32", "int": "int32", "uint": "uint32"}
_EXR_BLOCK_ROWS = 256  # The most rows that any EXR compression packs together.
_EXR_READER_CHOICE = threading.Lock()
_LINEAR_TRANSFER = 8  # In a CICP colour description.


@dataclass(kw_only=True)
class StudioRaster(Raster):
    """A raster over an open `OpenImageIO.ImageInput` that is positioned at the wanted page.

    Attributes:
        channels: The indices of the channels to deliver: colour, then perhaps alpha.
        luminance_chroma: The colour channels are EXR's Y, RY and BY.
    """

    reader: Any
    channels: list[int]
    luminance_chroma: bool
    held_bytes: int

    def decoder_bytes(self) -> int:
        return self.held_bytes

    def strips(self) -> Iterator[Samples]:
        spec = self.reader.spec()
        first, end = min(self.channels), max(self.channels) + 1
        wanted = [channel - first for channel in self.channels]
        # Integers keep their type: as floats they would be scaled to its range.
        sample_type = "float" if str(spec.format) in ("half", "float") else spec.format
        block = _block_rows(self.reader)
        rows = math.ceil(self.strip_rows / block) * block
        for top in range(spec.y, spec.y + self.height, rows):
            down = (top, min(top + rows, spec.y + self.height))
            if spec.tile_width:
                extent = (spec.x, spec.x + self.width, *down, spec.z, spec.z + spec.tile_depth)
                strip = self.reader.read_tiles(*extent, first, end, sample_type)
            else:
                strip = self.reader.read_scanlines(*down, spec.z, first, end, sample_type)
            if strip is None:
                raise OSError(self.reader.geterror())
            strip = strip.reshape(-1, self.width, end - first)
            if wanted != list(range(end - first)):
                strip = strip[..., wanted]
            if self.luminance_chroma:
                strip = exr.from_luminance_chroma(strip)
            if _lacks_blue(self.reader):
                strip = np.dstack([strip, np.zeros_like(strip[..., 0])])
            # Yield a tall block in parts, so that the copies made of it stay small.
            yield from np.split(strip, range(self.strip_rows, len(strip), self.strip_rows))


@contextmanager
def open_studio(source: Path | bytes, tiff: TiffImage | None = None) -> Iterator[Raster]:
    """Open a file's main image, or the given image of a TIFF file."""
    with ExitStack() as stack:
        path = stack.enter_context(plain_path(source))
        reader = stack.enter_context(_reader(path))
        layer = exr.main_layer(reader) if reader.format_name() == "openexr" else None
        subimage = layer.part if layer else (tiff and tiff.subimage) or 0
        cmyk = _seek(reader, subimage).get("tiff:ColorSpace") == "CMYK"
        if cmyk:  # Take the inks as they are, since the library would ignore their profile.
            reader = stack.enter_context(_reader(path, raw_colour=True))
        spec = _seek(reader, subimage)
        profile = spec.getattribute("ICCProfile")
        dtype = np.dtype(_NUMPY_TYPES.get(str(spec.format), str(spec.format)))
        yield StudioRaster(
            width=spec.width,
            height=spec.height,
            orientation=spec.get_int_attribute("Orientation", 1),
            cmyk=cmyk,
            # The library inverts 8-bit samples itself.
            inverted=tiff is not None and tiff.photometric == MIN_IS_WHITE and dtype != np.uint8,
            recorded_focal_length=spec.get_int_attribute("Exif:FocalLengthIn35mmFilm"),
            reader=reader,
            channels=[0, 1, 2, 3] if cmyk else _wanted_channels(reader, layer),
            luminance_chroma=layer is not None and layer.is_luminance_chroma,
            held_bytes=_held_bytes(reader, path),
            **sample_range(
                dtype,
                spec.get_int_attribute("oiio:BitsPerSample", 8 * spec.format.size()),
                white=tiff.white if tiff else None,
                profile=None if profile is None else bytes(profile),
                linear=_floats_are_linear(reader, tiff),
            ),
        )


@contextmanager
def plain_path(source: Path | bytes) -> Iterator[Path]:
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
        error = OpenImageIO.geterror()
        if "Subsampled channels" in error:
            reader = _luminance_chroma_reader(path)
        if reader is None:
            raise OSError(error.replace(str(path), path.name))
    try:
        yield reader
    finally:
        reader.close()
        reader.geterror()  # An error that nobody fetched would be printed.


def _luminance_chroma_reader(path: Path) -> Any:
    """Open an EXR file with the older of the library's two readers, which upsamples chroma."""
    import OpenImageIO

    with _EXR_READER_CHOICE:  # The choice is a setting of the whole process.
        usual = OpenImageIO.get_int_attribute("openexr:core")
        OpenImageIO.attribute("openexr:core", 0)
        try:
            return OpenImageIO.ImageInput.open(str(path))
        finally:
            OpenImageIO.attribute("openexr:core", usual)
            OpenImageIO.geterror()


def _seek(reader: Any, subimage: int) -> Any:
    if not reader.seek_subimage(subimage, 0):
        raise OSError(reader.geterror())
    return reader.spec()


def _floats_are_linear(reader: Any, tiff: TiffImage | None) -> bool:
    """Whether float samples in this file are linear light, not display values."""
    if tiff:  # Editors attach a profile to floats only when they hold linear light.
        return tiff.texture or reader.spec().getattribute("ICCProfile") is not None
    if reader.format_name() == "jpegxl":
        return _LINEAR_TRANSFER in reader.spec().get("CICP", ())[1:2]
    return True


def _lacks_blue(reader: Any) -> bool:
    """Whether the image is a normal map that leaves out its third channel."""
    # The library gives the same names to the grey and alpha of JPEG XL.
    return bool(reader.spec().channelnames == ("R", "G") and reader.format_name() != "jpegxl")


def _wanted_channels(reader: Any, layer: exr.Layer | None) -> list[int]:
    """The indices of the colour channels, then of alpha. Depth and other layers are left out."""
    if layer and layer.colour:
        return layer.colour + ([layer.channels["a"]] if "a" in layer.channels else [])
    spec = reader.spec()
    others = [index for index in range(spec.nchannels) if index != spec.alpha_channel]
    colour = others[:3] if len(others) >= 3 or spec.channelnames == ("R", "G") else others[:1]
    return [*colour, spec.alpha_channel] if spec.alpha_channel > 0 else colour or [0]


def _block_rows(reader: Any) -> int:
    """The number of rows that the format compresses together, and so are read together."""
    rows = _EXR_BLOCK_ROWS if reader.format_name() == "openexr" else 1
    return int(reader.spec().tile_height or rows)


def _is_interlaced(png: Path) -> bool:
    with png.open("rb") as file:
        return file.read(29)[28] == 1


def _held_bytes(reader: Any, path: Path) -> int:
    """Estimate the memory that OpenImageIO holds while it decodes this page."""
    spec, name = reader.spec(), reader.format_name()
    pixels, file_bytes = spec.width * spec.height, path.stat().st_size
    if name == "iff" or (name == "png" and _is_interlaced(path)):
        return int(spec.image_bytes())
    if name == "dds":  # The whole image, and its compressed blocks.
        return int(spec.image_bytes() + pixels)
    if name in ("webp", "pnm"):
        return int((5 * pixels if name == "webp" else 0) + file_bytes)
    # A TIFF strip is held in its compressed form, and may be the whole image.
    strip_bytes = file_bytes * min(1, spec.get_int_attribute("tiff:RowsPerStrip") / spec.height)
    compressed = spec.get_string_attribute("compression") != "none"
    return int(compressed * strip_bytes + 3 * _block_rows(reader) * spec.width * spec.nchannels * 4)
