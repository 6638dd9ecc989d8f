"""Choose a decoder by a file's first bytes, and decode the common formats with Pillow."""

import io
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from graindex.indexer.decoding.headers import avif_plane_bytes, quietly
from graindex.indexer.decoding.netpbm import netpbm_raster
from graindex.indexer.decoding.raster import Raster, RefusalError, Samples, check_size, native
from graindex.indexer.decoding.studio import open_studio

DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    OverflowError,
    struct.error,
    Image.DecompressionBombError,
)
"""What the decoding libraries raise on a damaged file."""

# Naming each plugin keeps out those that run other programs, and avoids the pixel limit of
# `Image.open`, which could only be raised for the whole process.
_PILLOW_FORMATS = {
    rb"\xff\xd8\xff": ("PIL.JpegImagePlugin", "JpegImageFile"),
    rb"\x89PNG": ("PIL.PngImagePlugin", "PngImageFile"),
    rb"RIFF....WEBP": ("PIL.WebPImagePlugin", "WebPImageFile"),
    rb"GIF8": ("PIL.GifImagePlugin", "GifImageFile"),
    rb"BM": ("PIL.BmpImagePlugin", "BmpImageFile"),
    rb"....ftyp.{0,20}avi[fs]": ("PIL.AvifImagePlugin", "AvifImageFile"),
    rb"....ftyp(hei|hev|mif1|msf1)": ("pi_heif.as_plugin", "HeifImageFile"),
    rb".(\x00[\x02\x03\x0a\x0b]|\x01[\x01\x09])": ("PIL.TgaImagePlugin", "TgaImageFile"),
}
# TIFF, BigTIFF, EXR, HDR, PSD, DDS, and the text and 1-bit forms of the PGM family.
_STUDIO_FORMATS = rb"II[*+]\0|MM\0[*+]|v/1\x01|#\?|8BPS|DDS |P[1-4]\s"

# Pillow decodes whole images. Past this size, PNG and WebP go to OpenImageIO, to save memory.
_LEAN_PIXELS = 2048 * 2048
_HEADER_BYTES = 2**16
_DIRECT_MODES = {"L", "LA", "RGB", "RGBA", "CMYK", "I", "F", "I;16", "I;16L", "I;16B", "I;16N"}


@dataclass(kw_only=True)
class PillowRaster(Raster):
    """A raster over a Pillow image, decoded or not.

    Attributes:
        draftable: The image is ours, so `draft` may change it to decode at a reduced size.
        workspace: The bytes per pixel that the decoder holds beside Pillow's own copy.
    """

    image: Image.Image
    draftable: bool = False
    workspace: float = 0

    def draft(self, factor: int) -> int:
        if not self.draftable or factor == 1:
            return 1
        drafted = self.image.draft(None, (self.width // factor, self.height // factor))
        return round(self.width / drafted[1][2]) if drafted else 1

    def decoder_bytes(self) -> int:
        image = self.image
        held = image.width * image.height * (1 if image.mode in ("1", "L", "P") else 4)
        return held + int(self.workspace * self.width * self.height)

    def strips(self) -> Iterator[Samples]:
        image = self.image
        image.load()
        mode = image.mode
        if mode not in _DIRECT_MODES or (mode in ("L", "RGB") and image.has_transparency_data):
            mode = "L" if mode in ("1", "L", "La") else "RGB"
            mode += "A" if image.has_transparency_data else ""
        for top in range(0, image.height, self.strip_rows):
            strip = image.crop((0, top, image.width, min(top + self.strip_rows, image.height)))
            yield native(
                np.atleast_3d(np.asarray(strip if mode == image.mode else strip.convert(mode)))
            )


def exif_of(image: Image.Image) -> Image.Exif:
    """The EXIF data in the header. PNG's own `getexif` would decode the image to look past it."""
    return Image.Image.getexif(image)


def pillow_raster(image: Image.Image) -> PillowRaster:
    """Wrap a Pillow image without decoding it."""
    if not image.width or not image.height:
        raise RefusalError("it has no pixels")
    orientation = 1
    # Damaged EXIF data does not harm the pixels.
    with quietly(), suppress(*DECODING_ERRORS):
        orientation = int(exif_of(image).get(ExifTags.Base.Orientation, 1))
    return PillowRaster(
        width=image.width,
        height=image.height,
        bit_depth=32 if image.mode in ("I", "F") else 16 if image.mode.startswith("I;16") else 8,
        orientation=orientation,
        depth_unknown=image.mode.startswith("I;16"),
        cmyk=image.mode == "CMYK",
        lossy=image.format in ("JPEG", "AVIF", "HEIF"),
        profile=image.info.get("icc_profile"),
        image=image,
    )


@contextmanager
def open_file(source: Path | bytes, page: int = 0) -> Iterator[Raster]:
    """Open a page of a file, or of a file's content, reading only its header."""
    with ExitStack() as stack:
        file = stack.enter_context(_stream(source))
        start = file.read(_HEADER_BYTES)
        if not start:
            raise RefusalError("the file is empty")
        file.seek(0)
        if re.match(rb"P[56fF]\s", start):
            yield netpbm_raster(file)
        elif re.match(_STUDIO_FORMATS, start) or (image := _open_pillow(file, start)) is None:
            yield stack.enter_context(open_studio(source, start, page))
        else:
            stack.callback(image.close)
            yield replace(pillow_raster(image), draftable=True, workspace=_workspace(image, start))


def _stream(source: Path | bytes) -> IO[bytes]:
    """Open bytes or a regular file for reading."""
    if isinstance(source, bytes):
        return io.BytesIO(source)
    mode = source.stat().st_mode
    if not stat.S_ISREG(mode):  # Opening a named pipe would wait for ever.
        raise RefusalError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
    return source.open("rb")


def _open_pillow(file: IO[bytes], start: bytes) -> Image.Image | None:
    """Open a file with the Pillow plugin for its signature; None if OpenImageIO suits it better."""
    for signature, (module, plugin) in _PILLOW_FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            opener = getattr(import_module(module), plugin)
            try:
                with quietly():
                    image: Image.Image = opener(file)
            except Image.DecompressionBombError:
                if plugin == "WebPImageFile":
                    return None
                raise
            check_size(*image.size)
            large = image.width * image.height > _LEAN_PIXELS
            deep = image.format == "PNG" and start[24] == 16  # Pillow would keep 8 of the bits.
            return None if deep or (large and image.format in ("PNG", "WEBP")) else image
    raise RefusalError("it is not an image in a supported format")


def _workspace(image: Image.Image, start: bytes) -> float:
    """Estimate `PillowRaster.workspace`. The fractional constants are measured."""
    channels = len(image.getbands())
    if image.format == "AVIF":
        return channels + avif_plane_bytes(start) + 0.7
    if image.format == "HEIF":
        samples = {420: 1.5, 422: 2}.get(image.info.get("chroma", 0), 3) + (channels == 4)
        # The planes are held twice, and let go before Pillow makes its copy of four bytes.
        return channels + max(0.5, 2 * samples * (1 if image.info["bit_depth"] == 8 else 2) - 4)
    if image.info.get("progressive"):
        # Every coefficient is kept, in two bytes, until the last scan.
        blocks: list[int] = [across * down for _, across, down, _ in getattr(image, "layer", [])]
        return 2 * sum(blocks) / max(blocks, default=1)
    return 12 if image.format == "WEBP" else 0
