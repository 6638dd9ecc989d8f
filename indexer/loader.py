"""Load images: the one entry point for indexing, queries and thumbnails.

docs/images.md specifies the formats, value ranges and limits. The parts are in `decoding/`.
"""

import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.indexer.decoding import masks, tone
from graindex.indexer.decoding.conversion import to_luma, to_picture
from graindex.indexer.decoding.depth import SampleTally, measure_depth
from graindex.indexer.decoding.downsampling import downsample, halving_factor, unreduced_strips
from graindex.indexer.decoding.picture import WORKING_PIXELS, Box, Picture, resize
from graindex.indexer.decoding.raster import (
    MAX_PIXELS,
    Raster,
    RefusalError,
    Samples,
    array_raster,
    colour_channels,
)
from graindex.indexer.decoding.sources import ImageSource as ImageSource
from graindex.indexer.decoding.sources import is_clip as is_clip
from graindex.indexer.decoding.sources import opened

VERSION = 4
"""Raise it when some file starts to give other pixels. Indexing then checks every stored image."""

_VIEW_PIXELS = 448 * 448
_STRIP_BYTES_PER_PIXEL = 64  # Four channels of float32, in up to four copies.
_LUMA_PIXELS_IN_MEMORY = 4096 * 4096


class Header(NamedTuple):
    """What a file's header says of one page, and what decoding that page will cost.

    Attributes:
        width: Of the upright image, as is `height`.
        pages: More than one only in a multi-page TIFF.
        bit_depth: Bits per sample: 8 for 8 and fewer, 32 for floating point.
        depth_unknown: The samples have 16 bits and nothing says how many are in use, so the pixels
            depend on the collection's bit depth as well as on the file's content.
        decode_bytes: An upper estimate of the peak memory that decoding takes.
        decodes_reduced: The decoder can deliver the working size directly and faster, as for JPEG.
    """

    width: int
    height: int
    pages: int
    bit_depth: int
    depth_unknown: bool
    decode_bytes: int
    decodes_reduced: bool


class Original(NamedTuple):
    """An upright image's samples as they are stored, for work that copies them.

    Attributes:
        samples: (height, width, channels) of the stored type: grey or RGB, then perhaps alpha.
        linear: They are linear light, not display values.
        profile: The embedded ICC profile, which has not been applied.
    """

    samples: Samples
    linear: bool = False
    profile: bytes | None = None


def probe(source: AnyPath | bytes, *, page: int = 0, name: str | None = None) -> Header:
    """Read the header of a file, or of a file's content. `name` is what messages call it.

    Raises:
        ImageError: The file is not a readable image, or is past a limit.
    """
    with opened(source, page=page, name=name) as raster:
        draft = raster.draft(halving_factor(raster.width, raster.height, WORKING_PIXELS))
        raster.check_memory()
        strip_pixels = raster.width * min(raster.strip_rows, raster.height)
        return Header(
            *raster.size,
            pages=raster.pages,
            bit_depth=max(8, raster.bit_depth),
            depth_unknown=raster.depth_unknown,
            decode_bytes=raster.decoder_bytes() + _STRIP_BYTES_PER_PIXEL * strip_pixels,
            decodes_reduced=draft > 1,
        )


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
    """Decode an image, upright, to float32 sRGB in [0, 1]. The source is never modified.

    Args:
        source: An array is bool, uint8, uint16, or float in [0, 1].
        page: Of a multi-page TIFF, from 0. Of a clip, the time of the frame in milliseconds.
        box: (x, y, width, height) in pixels of the upright original, cut before shrinking.
        mask: An image of the original's size that is not zero where the texture is. The picture is
            cropped to it, and leaves out its rim.
        max_pixels: A larger image is shrunk to this area.
        bit_depth: The bits in use in 16-bit samples whose header does not say; brighter samples
            clip. By default, or if most would clip, the image's `needed_bit_depth`.
            `Picture.bit_depth` is the depth used.
        name: What messages call the source.

    Raises:
        ImageError: The image is unreadable or past a limit, or the box or mask does not fit it.
    """
    with opened(source, page=page, name=name) as raster:
        _check_range(source, bit_depth)
        window = _window(box, *raster.size)
        coverage = None
        if mask is not None:
            window, coverage = _masked_window(load_mask(mask, raster.size), window, max_pixels)
        [small] = downsample(raster, window, max_pixels)
        depth = _depth(source, raster, small.tally, bit_depth)
        picture = to_picture(small, raster, depth, coverage)
    return replace(picture, is_whole=box is None and mask is None)


def load_surroundings(
    source: ImageSource,
    *,
    page: int = 0,
    box: Box | tuple[int, int, int, int] | None = None,
    mask: ImageSource | None = None,
    bit_depth: int | None = None,
    name: str | None = None,
) -> Picture | None:
    """A small view of a box or mask with a margin of the image around it, as `load` takes them.

    The picture's mask marks the part, and the pixels outside it are the image's own.

    Returns:
        None if the part is the whole image.
    """
    with opened(source, page=page, name=name) as raster:
        part, coverage = _window(box, *raster.size), np.ones((1, 1), np.float32)
        if mask is not None:
            part, coverage = _masked_window(load_mask(mask, raster.size), part, _VIEW_PIXELS)
        view = part.with_surroundings(raster.size)
        if view == part and coverage.all():
            return None
        [small] = downsample(raster, view, _VIEW_PIXELS)
        picture = to_picture(small, raster, _depth(source, raster, small.tally, bit_depth))
    inside = np.zeros(picture.pixels.shape[:2], np.float32)
    under = inside[picture.window(part._replace(x=part.x - view.x, y=part.y - view.y))]
    under[:] = resize(coverage, under.shape[1], under.shape[0])
    return replace(picture, mask=inside >= inside.max() / 2)


def load_sizes(path: Path, *limits: int, page: int, bit_depth: int | None) -> list[Picture]:
    """Decode a file once, and return what `load` would for each `max_pixels` in `limits`.

    The pixels equal those of separate loads, unless the file is `Header.decodes_reduced`.
    """
    with opened(path, page=page) as raster:
        versions = downsample(raster, Box(0, 0, *raster.size), *limits)
        depth = _depth(path, raster, versions[0].tally, bit_depth)
        return [replace(to_picture(small, raster, depth), is_whole=True) for small in versions]


def load_luma(source: ImageSource, *, page: int = 0, bit_depth: int | None = None) -> Floats:
    """Decode the upright image's luma at full resolution: float32 in [0, 1], NaN where cut out.

    It is converted strip by strip, and that of a large image is mapped from a temporary file.
    The arguments are those of `load`.
    """
    with opened(source, page=page) as raster:
        _check_range(source, bit_depth)
        luma, top = _empty_plane(raster.height, raster.width), 0
        for strip in unreduced_strips(raster):
            rows = to_luma(strip, raster, _depth(source, raster, strip.tally, bit_depth))
            luma[top : top + len(rows)] = rows
            top += len(rows)
        return raster.upright(luma)


def needed_bit_depth(source: ImageSource, *, page: int = 0) -> int:
    """The bits in use in 16-bit samples whose header does not say; 0 for any other image.

    That is 10, 12, 14 or 16 for a file, and 16 for an array or Pillow image.
    """
    with opened(source, page=page) as raster:
        if not raster.depth_unknown:
            return 0
        return measure_depth(raster) if _is_file(source) else 16


def load_original(source: ImageSource, *, page: int = 0, limit: int = MAX_PIXELS) -> Original:
    """Decode a whole image of at most `limit` pixels. Only CMYK is converted, to 8-bit sRGB.

    A min-is-white image is mirrored within the range of its type, so that more is brighter.
    """
    with opened(source, page=page) as raster:
        if math.prod(raster.size) > limit:
            raise RefusalError("{}×{} is past the limit of {:,} pixels".format(*raster.size, limit))
        raster.check_memory()
        samples = np.ascontiguousarray(
            raster.upright(np.concatenate(list(_positive_strips(raster))))
        )
        if raster.cmyk:
            inks = samples / np.float32(np.iinfo(samples.dtype).max)
            return Original(np.rint(255 * tone.to_srgb(inks, raster.profile)).astype(np.uint8))
        return Original(samples, raster.linear, raster.profile)


def checked_box(box: tuple[int, int, int, int] | None, size: tuple[int, int]) -> Box:
    """Validate a box against an image's (width, height). None stands for the whole image.

    Raises:
        ImageError: The box is empty, not in whole pixels, or not inside the image.
    """
    try:
        return _window(box, *size)
    except RefusalError as error:
        raise ImageError(str(error)) from error


def load_mask(mask: ImageSource, size: tuple[int, int]) -> Flags:
    """Load a mask of the given (width, height) as booleans, true where it is not zero."""
    with opened(mask, name=None if isinstance(mask, str | os.PathLike) else "mask") as raster:
        if raster.size != size:
            raise RefusalError(
                "the mask is {}×{} but the image is {}×{}".format(*raster.size, *size)
            )
        parts = [_marked(part, raster) for part in _positive_strips(raster)]
        return raster.upright(np.concatenate(parts))


def _empty_plane(height: int, width: int) -> Floats:
    """A float32 array: in memory, or if it is large in a temporary file that goes when it does."""
    if height * width <= _LUMA_PIXELS_IN_MEMORY:
        return np.empty((height, width), np.float32)
    with tempfile.TemporaryFile(prefix="graindex-") as file:
        # Writing finds a full disk now, as an error. Through the map it would end the process.
        file.writelines(bytes(4 * width) for _ in range(height))
        return np.asarray(np.memmap(file, np.float32, "r+", shape=(height, width)))


def _positive_strips(raster: Raster) -> Iterator[Samples]:
    """The strips of a raster, with min-is-white samples turned into min-is-black ones."""
    for strip in raster.strips():
        if raster.inverted:
            strip = strip.copy()
            colour = strip[..., : colour_channels(raster, strip)]
            colour[:] = 1 - colour if strip.dtype.kind == "f" else ~colour
        yield strip


def _check_range(source: ImageSource, bit_depth: int | None) -> None:
    """Refuse an impossible bit depth, and an array whose black and white would be a guess."""
    if bit_depth is not None and not 1 <= bit_depth <= 32:
        raise RefusalError(f"a bit depth of {bit_depth} is not possible")
    if not isinstance(source, np.ndarray):
        return
    if source.dtype.kind == "f":
        if not tone.in_unit_range(source):
            raise RefusalError("a float array must lie in [0, 1]; divide it by the value of white")
    elif source.dtype.kind == "i" or source.itemsize > 2:
        raise RefusalError(f"the range of {source.dtype} is ambiguous; use uint8, uint16 or float")


def _window(box: tuple[int, int, int, int] | None, width: int, height: int) -> Box:
    """The validated box, or else the whole image. Raises `RefusalError` if it does not fit."""
    if box is None:
        return Box(0, 0, width, height)
    if len(box) != 4 or not all(float(number).is_integer() for number in box):
        raise RefusalError(f"the box {tuple(box)} is not x, y, width and height in whole pixels")
    x, y, across, down = map(int, box)
    if not (0 <= x < x + across <= width and 0 <= y < y + down <= height):
        box_text = f"{x},{y},{across},{down} (x, y, width, height)"
        raise RefusalError(f"the box {box_text} is empty or reaches outside {width}×{height}")
    return Box(x, y, across, down)


def _masked_window(mask: Flags, window: Box, max_pixels: int) -> tuple[Box, Floats]:
    """A mask's bounding box within a window, and the share of each shrunk pixel that it covers."""
    marked = mask[window.y : window.y + window.height, window.x : window.x + window.width]
    if not marked.any():
        raise RefusalError("the mask is empty" + (" inside the box" if mask.any() else ""))
    bounds = masks.bounding_box(marked)
    coverage = downsample(array_raster(marked), bounds, max_pixels)[0].pixels[..., 0]
    coverage = masks.without_rim(coverage, bounds, window[2:])
    return bounds._replace(x=window.x + bounds.x, y=window.y + bounds.y), coverage


def _marked(samples: Samples, raster: Raster) -> Flags:
    """Where a strip of a mask is set: its colour is not zero, and nor is its alpha, if any."""
    if raster.lossy:  # Compression leaves faint ripples around a shape.
        flags = samples > (0.5 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max // 2)
    else:
        flags = samples != 0
    has_alpha = flags.shape[2] in (2, 4)
    return np.asarray(flags[..., :-1].any(2) & flags[..., -1] if has_alpha else flags.any(2))


def _depth(source: ImageSource, raster: Raster, tally: SampleTally, requested: int | None) -> int:
    """The bits per sample that span black to white."""
    if not raster.depth_unknown:
        return max(8, raster.bit_depth)
    if requested is not None and tally.fits(requested):
        return min(requested, 16)
    return tally.least_depth() if requested or _is_file(source) else 16


def _is_file(source: ImageSource) -> bool:
    return isinstance(source, str | os.PathLike | bytes)
