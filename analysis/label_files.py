"""Pairs label maps with images by file stem, and reads the indices of a palette image."""

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from graindex.core.arrays import Integers

_PALETTE_FORMATS = ("PNG", "TIFF", "GIF", "BMP")


class Paletted(NamedTuple):
    """A palette image: its (height, width) `indices`, and its (256, 4) RGBA `palette`."""

    indices: Integers
    palette: Integers


def by_stem(files: Iterable[Path]) -> dict[str, list[Path]]:
    """Files grouped by their names without the extension."""
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(file.stem, []).append(file)
    return groups


def likeliest_partners(file: Path, namesakes: Sequence[Path]) -> list[Path]:
    """Of the files with a file's stem, those whose folders are most often named as its own."""

    def alike(other: Path) -> int:
        pairs = zip(file.absolute().parents, other.absolute().parents, strict=False)
        return sum(ours.name == theirs.name for ours, theirs in pairs)

    shared = list(map(alike, namesakes))
    return [one for one, count in zip(namesakes, shared, strict=True) if count == max(shared)]


def read_paletted(source: object) -> Paletted | None:
    """A palette file or Pillow image whose indices are its labels; None for any other source.

    They are not if the palette is grey. The loader gives only colours, and it reports the errors
    that are passed over here.
    """
    if isinstance(source, Image.Image):
        return _split(source)
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):  # noqa: PTH113
        with (
            suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError),
            warnings.catch_warnings(action="ignore"),
            Image.open(source, formats=_PALETTE_FORMATS) as image,
        ):
            return _split(image)
    return None


def _split(image: Image.Image) -> Paletted | None:
    if image.mode != "P":
        return None
    entries = image.resize((256, 1))
    entries.frombytes(bytes(range(256)))
    palette = np.asarray(entries.convert("RGBA"))[0]
    indices = np.asarray(ImageOps.exif_transpose(image))
    used = np.flatnonzero(np.bincount(indices.ravel()))
    colours = palette[used, :3] * (palette[used, 3:] > 0)
    # An optimiser gives a grey label map a palette, in any order.
    is_grey = not np.ptp(colours, axis=1).any() and len(np.unique(colours)) == len(used)
    return None if is_grey else Paletted(indices, palette)
