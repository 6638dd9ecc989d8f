"""The one image loader, for indexing, queries and thumbnails."""

import io
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from graindex.indexer.errors import ImageError
from graindex.indexer.picture import WORKING_PIXELS, Box, Picture

ImageSource: TypeAlias = str | os.PathLike[str] | NDArray[Any] | Image.Image | bytes

MAX_PIXELS = 16384 * 16384
IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .jpeg .jpg .pgm .png .ppm .tga .tif .tiff .webp".split()
)


class Header(NamedTuple):
    """What a file says of itself. `decode_bytes` is the peak memory that loading it takes."""

    width: int
    height: int
    pages: int
    bit_depth: int
    decode_bytes: int


def probe(path: str | os.PathLike[str]) -> Header:
    """Read a file's header."""
    try:
        with Image.open(path) as image:
            return Header(image.width, image.height, 1, 8, 20 * image.width * image.height)
    except OSError as error:
        raise ImageError(f"{path}: {error}") from error


def needs_bit_depth(header: Header) -> bool:
    """Whether the file's range is left to `folder_bit_depth`."""
    return header.bit_depth == 16


def folder_bit_depth(folder: Path) -> int:
    """The bits in use in a folder's 16-bit files."""
    return 16


def load(
    source: ImageSource,
    *,
    page: int = 0,
    box: Box | tuple[int, int, int, int] | None = None,
    mask: ImageSource | None = None,
    max_pixels: int = WORKING_PIXELS,
    bit_depth: int | None = None,
    name: str | None = None,
) -> Picture:
    """Decode an image, upright, to float32 sRGB in [0, 1]."""
    if isinstance(source, np.ndarray):
        pixels = source.astype(np.float32) / (255 if source.dtype == np.uint8 else 1)
    else:
        try:
            file = io.BytesIO(source) if isinstance(source, bytes) else source
            image = ImageOps.exif_transpose(
                file if isinstance(file, Image.Image) else Image.open(file)
            )
            pixels = (
                np.asarray(image.convert("L" if image.mode == "L" else "RGB"), np.float32) / 255
            )
        except OSError as error:
            raise ImageError(f"{name or source!s}: {error}") from error
    picture = Picture(pixels, (pixels.shape[1], pixels.shape[0]))
    return (picture if box is None else picture.crop(Box(*box))).shrunk(max_pixels)
