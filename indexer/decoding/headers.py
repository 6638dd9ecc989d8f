"""Read the header fields that the decoding libraries do not expose, for TIFF and AVIF."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL.ExifTags import Base as Tag

_REDUCED_OR_MASK = 0b101  # Bits of TIFF's NewSubfileType.
_SENSOR_WHITES = (1023, 4095, 16383)
_WARNING_FILTERS = threading.Lock()


class TiffPage(NamedTuple):
    """A page's index among all the images in its file, and the value of white if it is stated."""

    subimage: int = 0
    white: int | None = None


def tiff_pages(path: Path) -> tuple[TiffPage, ...]:
    """The pages of a TIFF. Where the file is cut short, the last is one that fails to load."""
    status = path.stat()
    return _tiff_pages(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=16)  # Otherwise loading each page would parse all the others.
def _tiff_pages(path: Path, modified: int, size: int) -> tuple[TiffPage, ...]:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    pages: list[TiffPage] = []
    visited: set[int] = set()
    with path.open("rb") as file, quietly():
        start = file.read(16)
        # Pillow knows BigTIFF by its little-endian signature only.
        header = b"II+\0" + start[4:] if b"+" in start[2:4] else start[:8]
        tags = ImageFileDirectory_v2(header, prefix=start[:2])
        while tags.next and tags.next not in visited:
            visited.add(tags.next)
            file.seek(min(tags.next, size))
            tags.load(file)
            if not tags.get(Tag.NewSubfileType, 0) & _REDUCED_OR_MASK:
                # Other values of this tag are only the statistics of one image.
                largest = max(tags.get(Tag.MaxSampleValue, (0,)))
                pages.append(
                    TiffPage(len(visited) - 1, largest if largest in _SENSOR_WHITES else None)
                )
    return tuple(pages) or (TiffPage(),)


def avif_plane_bytes(start: bytes) -> float:
    """The bytes per pixel of an AVIF's decoded planes, by the `av1C` boxes of colour and alpha."""
    total = 0.0
    for (flags,) in set(re.findall(rb"av1C\x81.(.)", start, re.DOTALL)):
        is_deep, is_grey, halvings = flags & 0x40, flags & 0x10, (flags & 0x0C).bit_count()
        total += (1 if is_grey else 1 + 2 / 2**halvings) * (2 if is_deep else 1)
    return total or 8  # The most that there can be.


@contextmanager
def quietly() -> Iterator[None]:
    """Hide Pillow's warnings of damaged metadata, which name no file."""
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        yield
