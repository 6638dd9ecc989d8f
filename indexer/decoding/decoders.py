"""Choose a decoder by a file's first bytes, and decode the common formats with Pillow."""

import io
import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from graindex.indexer.decoding import avif, codestreams
from graindex.indexer.decoding.headers import equivalent_focal_length, psd_lacks_composite, quietly
from graindex.indexer.decoding.netpbm import netpbm_raster
from graindex.indexer.decoding.raster import (
    DECODING_ERRORS,
    Raster,
    RefusalError,
    Samples,
    check_size,
    native,
)
from graindex.indexer.decoding.studio import open_studio
from graindex.indexer.decoding.tiff import TIFF, open_tiff

# Naming each plugin keeps out those that run other programs, and avoids the pixel limit of
# `Image.open`, which could only be raised for the whole process.
_PILLOW_FORMATS = {
    rb"\xff\xd8\xff": ("graindex.indexer.decoding.jpeg", "open_jpeg"),
    rb"\x89PNG": ("graindex.indexer.decoding.png", "open_png"),
    rb"RIFF....WEBP": ("PIL.WebPImagePlugin", "WebPImageFile"),
    rb"GIF8": ("PIL.GifImagePlugin", "GifImageFile"),
    rb"BM": ("PIL.BmpImagePlugin", "BmpImageFile"),
    rb"....ftyp.{0,20}avi[fs]": ("graindex.indexer.decoding.avif", "open_avif"),
    rb"....ftyp(hei|hev|mif1|msf1)": ("pi_heif.as_plugin", "HeifImageFile"),
    codestreams.JPEG_2000: ("PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    rb"qoif": ("PIL.QoiImagePlugin", "QoiImageFile"),
    rb"\x59\xa6\x6a\x95": ("PIL.SunImagePlugin", "SunImageFile"),
    rb"\x0a[\x00\x02\x03\x05]\x01[\x01\x02\x04\x08]": ("PIL.PcxImagePlugin", "PcxImageFile"),
    rb".(\x00[\x02\x03\x0a\x0b]|\x01[\x01\x09])": ("PIL.TgaImagePlugin", "TgaImageFile"),
}
# EXR, HDR, PSD, DDS, the text and 1-bit forms of the PGM family, DPX, SGI and Maya IFF.
_STUDIO_FORMATS = rb"v/1\x01|#\?|8BPS|DDS |P[1-4]\s|SDPX|XPDS|\x01\xda[\0\1][\1\2]|FOR4....CIMG"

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

    def focal_length(self) -> float:
        with quietly(), suppress(*DECODING_ERRORS):
            return equivalent_focal_length(_exif(self.image))
        return 0

    def decoder_bytes(self) -> int:
        image = self.image
        held = image.width * image.height * (1 if image.mode in ("1", "L", "P") else 4)
        return held + int(self.workspace * self.width * self.height)

    def strips(self) -> Iterator[Samples]:
        image = self.image
        image.load()
        mode = image.mode
        if mode not in _DIRECT_MODES or (mode in ("L", "RGB") and image.has_transparency_data):
            mode = "L" if mode in ("1", "L", "La") or _has_grey_palette(image) else "RGB"
            mode += "A" if image.has_transparency_data else ""
        for top in range(0, image.height, self.strip_rows):
            strip = image.crop((0, top, image.width, min(top + self.strip_rows, image.height)))
            yield native(
                np.atleast_3d(np.asarray(strip if mode == image.mode else strip.convert(mode)))
            )


def _has_grey_palette(image: Image.Image) -> bool:
    """Whether it has a palette of opaque greys, as a grey BMP file does."""
    palette = image.getpalette() if image.mode == "P" and not image.has_transparency_data else None
    return bool(palette and palette[0::3] == palette[1::3] == palette[2::3])


def _exif(image: Image.Image) -> Image.Exif:
    """The EXIF data in the header. PNG's own `getexif` would decode the image to look past it."""
    return Image.Image.getexif(image)


def pillow_raster(image: Image.Image) -> PillowRaster:
    """Wrap a Pillow image without decoding it."""
    orientation = 1
    # Damaged EXIF data does not harm the pixels.
    with quietly(), suppress(*DECODING_ERRORS):
        orientation = int(_exif(image).get(ExifTags.Base.Orientation, 1))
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
def open_file(source: Path | bytes, page: int) -> Iterator[Raster]:
    """Open a page of a file, or of a file's content, reading only its header."""
    with _stream(source) as file:
        if not (start := file.read(_HEADER_BYTES)):
            raise RefusalError("the file is empty")
        file.seek(0)
        with _open_by_signature(source, page, file, start) as raster:
            raster.lossy |= start[8:12] == b"WEBP" and b"VP8 " in start  # Lossless is "VP8L".
            yield raster


def _open_by_signature(
    source: Path | bytes, page: int, file: IO[bytes], start: bytes
) -> AbstractContextManager[Raster]:
    """Open a file with the decoder for its first bytes, `start`."""
    if start.startswith(b"8BPS") and psd_lacks_composite(file):
        raise RefusalError(
            'it holds layers but no flattened image; save it with "Maximize Compatibility"'
        )
    if re.match(rb"P[56fF]\s", start):
        return nullcontext(netpbm_raster(file))
    if re.match(TIFF, start):
        return open_tiff(source, page)
    if re.match(codestreams.JPEG_XL, start):
        return nullcontext(codestreams.jpeg_xl_raster(source, file))
    if re.match(codestreams.JPEG_2000, start) and (
        raster := codestreams.jpeg_2000_raster(source, file)
    ):
        return nullcontext(raster)
    if re.match(_STUDIO_FORMATS, start, re.DOTALL) or not (image := _open_pillow(file, start)):
        return open_studio(source)
    return _own_raster(image, start)


@contextmanager
def _own_raster(image: Image.Image, start: bytes) -> Iterator[Raster]:
    """A raster over a Pillow image that was opened here, and is closed afterwards."""
    with closing(image):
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
            file.seek(0)
            opener = getattr(import_module(module), plugin)
            try:
                with quietly():
                    image: Image.Image | None = opener(file)
            except Image.DecompressionBombError:
                if plugin == "WebPImageFile":
                    return None
                raise
            if image is None:
                return None
            check_size(*image.size)
            large = image.width * image.height > _LEAN_PIXELS
            deep = image.format == "PNG" and start[24] == 16  # Pillow would keep 8 of the bits.
            return None if deep or (large and image.format in ("PNG", "WEBP")) else image
    raise RefusalError("it is not an image in a supported format")


def _workspace(image: Image.Image, start: bytes) -> float:
    """Estimate `PillowRaster.workspace`. The fractional constants are measured."""
    channels = len(image.getbands())
    if image.format == "AVIF":
        return channels + avif.plane_bytes(start) + 0.7
    if image.format == "HEIF":
        samples = {420: 1.5, 422: 2}.get(image.info.get("chroma", 0), 3) + (channels == 4)
        # The planes are held twice, and let go before Pillow makes its copy of four bytes.
        return channels + max(0.5, 2 * samples * (1 if image.info["bit_depth"] == 8 else 2) - 4)
    if image.info.get("progressive"):
        # Every coefficient is kept, in two bytes, until the last scan.
        blocks: list[int] = [across * down for _, across, down, _ in getattr(image, "layer", [])]
        return 2 * sum(blocks) / max(blocks, default=1)
    return 12 if image.format in ("WEBP", "JPEG2000") else 0
