"""Open a page of a TIFF file: tell pages from reduced copies, and choose a decoder for each."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.downsampling import downsample
from graindex.indexer.decoding.picture import Box, resize
from graindex.indexer.decoding.raster import DECODING_ERRORS, Raster, RefusalError, check_size
from graindex.indexer.decoding.studio import open_studio, plain_path
from graindex.indexer.decoding.tiff_directories import MIN_IS_WHITE, YCBCR, TiffImage, tiff_images
from graindex.indexer.decoding.tiff_segments import open_segments, tifffile_page

TIFF = rb"II[*+]\0|MM\0[*+]"

# JPEG 2000, LERC, LZMA, ZSTD, WebP, PNG, JPEG XR and JPEG XL: OpenImageIO's wheel has none.
_OTHER_CODECS = {33003, 33004, 33005, 34712, 34887, 34925, 34926, 50000, 34927, 50001, 34933}
_OTHER_CODECS |= {22610, 34934, 50002, 52546}
_OLD_JPEG, _JPEG = 6, 7
_CAMERA_RAW = (32803, 34892)  # Photometric interpretations: colour filter array, and linear raw.

_THUMBNAIL_SIDE = 256
_COMPARED_CELLS = (8, 32)  # The least and the most along a side.
_MAX_COMPARED_PIXELS = 8192 * 8192
_COPY_CORRELATION = 0.9


@contextmanager
def open_tiff(source: Path | bytes, page: int) -> Iterator[Raster]:
    """Open a page, or the first if there is no such page: the loader checks `Raster.pages`."""
    with plain_path(source) as path:
        pages = tiff_pages(path)
        image = pages[page if 0 <= page < len(pages) else 0]
        with _open_image(path, image) as raster:
            yield replace(
                raster,
                pages=len(pages),
                no_data=image.no_data,
                lossy=image.compression in (_OLD_JPEG, _JPEG),
                recorded_focal_length=image.focal_length,
            )


def tiff_pages(path: Path) -> tuple[TiffImage, ...]:
    """The images of a file that are its pages, in order."""
    status = path.stat()
    return _pages(path, status.st_mtime_ns, status.st_size)


def _open_image(path: Path, image: TiffImage) -> AbstractContextManager[Raster]:
    """Open an image with OpenImageIO, or with tifffile if the former would fail or misread it."""
    if image.photometric in _CAMERA_RAW:
        raise RefusalError("it is a camera raw file; develop it to a TIFF or JPEG")
    is_unreachable = image.subimage is None or image.plane > 0 or image.compression in _OTHER_CODECS
    # OpenImageIO reads these through libtiff's RGBA interface, which mirrors each tile or the whole
    # image by the orientation tag, and drops or mistakes a fourth channel.
    is_jpeg = image.compression in (_OLD_JPEG, _JPEG)
    is_converted = (image.photometric or 0) >= YCBCR or (is_jpeg and image.channels != 3)
    is_mirrored = is_converted and image.orientation != 1
    is_misread = (
        image.short_palette
        or (image.compression == _JPEG and (is_mirrored or image.channels in (2, 4)))
        or (image.photometric == MIN_IS_WHITE and image.channels > 1)
    )
    if is_unreachable or is_misread:
        return open_segments(path, image)
    return _open_unturned_copy(path, image) if is_mirrored else open_studio(path, image)


@contextmanager
def _open_unturned_copy(path: Path, image: TiffImage) -> Iterator[Raster]:
    """Open a copy whose orientation tag is 1, for the colour spaces that only libtiff converts."""
    with tempfile.TemporaryDirectory(prefix="graindex-") as folder:
        copy = shutil.copyfile(path, Path(folder, "image.tif"))
        with tifffile_page(copy, image, "r+b") as page:
            page.tags["Orientation"].overwrite(1)
        with open_studio(copy, image) as raster:
            yield replace(raster, orientation=image.orientation)


@lru_cache(maxsize=16)  # Otherwise loading each page would parse all the others.
def _pages(path: Path, modified: int, size: int) -> tuple[TiffImage, ...]:
    """A file's images, without the thumbnails and pyramid levels that it fails to mark as such.

    Pyramid levels are two or more images in a row, each with half the sides of the one before.
    `modified` and `size` only serve as cache keys.
    """
    images = tiff_images(path)
    if len(images) > 1 and _is_leading_thumbnail(*images[:2]):
        del images[0]
    levels = {
        level
        for first, second, third in zip(images, images[1:], images[2:], strict=False)
        if _is_half(second, first) and _is_half(third, second)
        for level in (second, third)
    }
    return tuple(
        image
        for index, image in enumerate(images)
        if image not in levels
        and not any(
            _is_reduced_copy(path, image, other) for other in images[max(0, index - 1) : index + 2]
        )
    )


def _is_half(small: TiffImage, large: TiffImage) -> bool:
    """Whether both sides are halved, rounding either way."""
    excess = max(abs(2 * small.width - large.width), abs(2 * small.height - large.height))
    return excess <= 1 and 0 < small.width < large.width


def _is_leading_thumbnail(first: TiffImage, second: TiffImage) -> bool:
    """Whether the first image is small, and at most a quarter as long as the second."""
    side = max(first.width, first.height)
    return 0 < side <= min(_THUMBNAIL_SIDE, max(second.width, second.height) / 4)


def _is_reduced_copy(path: Path, small: TiffImage, large: TiffImage) -> bool:
    """Whether `small` has the proportions of `large`, fewer pixels, and the same picture."""
    if not (0 < small.width < large.width and 0 < small.height < large.height):
        return False
    across, down = small.width / large.width, small.height / large.height
    if abs(across - down) > 1 / large.width + 1 / large.height:  # More than rounding explains.
        return False
    if large.width * large.height > _MAX_COMPARED_PIXELS:  # Too slow for reading a header.
        return large.tiled
    # Cells of several pixels, since a copy made by skipping pixels has other fine detail.
    columns, rows = (
        int(np.clip(side // 4, *_COMPARED_CELLS)) for side in (small.width, small.height)
    )
    with suppress(*DECODING_ERRORS):  # Damage is reported when the page itself is loaded.
        one, other = (_small_grey(path, image, (columns, rows)) for image in (small, large))
        lengths = float(np.linalg.norm(one)) * float(np.linalg.norm(other))
        return float(np.vdot(one, other)) > _COPY_CORRELATION * lengths
    return False


def _small_grey(path: Path, image: TiffImage, size: tuple[int, int]) -> Floats:
    """An image's brightness, averaged to a (width, height), less its mean."""
    check_size(image.width, image.height)
    with _open_image(path, image) as raster:
        [small] = downsample(raster, Box(0, 0, *raster.size), 64 * math.prod(size))
    grey = resize(small.pixels[..., : 3 if small.pixels.shape[2] > 2 else 1].mean(axis=2), *size)
    return np.asarray(grey - grey.mean())
