"""Open a path, bytes, array or Pillow image as a `Raster`, with one-line errors."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from graindex.core.arrays import Flags
from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.indexer.decoding.decoders import open_file, pillow_raster
from graindex.indexer.decoding.raster import (
    DECODING_ERRORS,
    Raster,
    RefusalError,
    Samples,
    array_raster,
    check_size,
)
from graindex.indexer.decoding.video import VIDEO_SUFFIXES, Clip


@runtime_checkable
class Outlined(Protocol):
    """An object that can be given as a mask, such as a region of a segmentation."""

    def to_mask(self) -> Flags:
        """Where it is in the image, (height, width)."""


ImageSource: TypeAlias = AnyPath | NDArray[Any] | Image.Image | bytes | Outlined
"""A path, an array (grey, RGB or RGBA), a Pillow image, a file's content, or a region's mask."""

_CLIP_ENDINGS = tuple(VIDEO_SUFFIXES)
_CLIP_BYTES_PER_PIXEL = 24  # The frames that a codec refers to, and two converted ones.


@dataclass(kw_only=True)
class _FrameRaster(Raster):
    """The frame of a clip at a time. Only its pixels need a seek."""

    clip: Clip
    seconds: float

    def strips(self) -> Iterator[Samples]:
        return array_raster(self.clip.frame_at(self.seconds)).strips()

    def decoder_bytes(self) -> int:
        return _CLIP_BYTES_PER_PIXEL * self.width * self.height


def is_clip(path: AnyPath) -> bool:
    """Whether a file is named as a video."""
    return os.fspath(path).lower().endswith(_CLIP_ENDINGS)


@contextmanager
def opened(source: ImageSource, *, page: int = 0, name: str | None = None) -> Iterator[Raster]:
    """Open a page of a source, and check it against the size limits.

    A decoding error, also one inside the block, becomes an `ImageError` that starts with `name` or
    the path. A clip's page is the frame at that many milliseconds.
    """
    if isinstance(source, str | os.PathLike):
        name = name or os.fspath(source)
    try:
        with _raster(source, page) as raster:
            check_size(*raster.size)
            if not 0 <= page < raster.pages and not isinstance(raster, _FrameRaster):
                raise RefusalError(f"it has no page {page}; the last is {raster.pages - 1}")
            yield raster
    except MemoryError as error:
        raise ImageError(f"{name or 'image'}: there is not enough memory to load it") from error
    except DECODING_ERRORS as error:
        raise ImageError(f"{name or 'image'}: {_cause(error)}") from error


def _raster(source: ImageSource, page: int) -> AbstractContextManager[Raster]:
    """Choose the kind of raster by the type of the source."""
    if isinstance(source, np.ndarray):
        return nullcontext(array_raster(source))
    if isinstance(source, Outlined):
        return nullcontext(array_raster(source.to_mask()))
    if isinstance(source, Image.Image):
        source.load()  # A TIFF turns itself upright as it loads.
        return nullcontext(pillow_raster(source))
    if isinstance(source, str | os.PathLike) and is_clip(source) and Path(source).is_file():
        clip = Clip(source)
        return nullcontext(
            _FrameRaster(width=clip.width, height=clip.height, clip=clip, seconds=page / 1000)
        )
    if isinstance(source, bytes | str | os.PathLike):
        return open_file(source if isinstance(source, bytes) else Path(source), page)
    raise RefusalError(f"a {type(source).__name__} is not a path, an array or a Pillow image")


def _cause(error: Exception) -> str:
    """A decoding error in words for the user."""
    if isinstance(error, RefusalError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    detail = str(error).strip().partition("\n")[0]
    return f"the file is damaged or of an unsupported kind ({detail or type(error).__name__})"
