"""Reads an image of labels or strokes as the few flat colours that it is painted in."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graindex.analysis.segmentation.features import MAX_PIXELS, MAX_REGIONS
from graindex.core.arrays import Floats, Integers
from graindex.core.errors import ImageError
from graindex.indexer.decoding.saving import LOSSY_SUFFIXES
from graindex.indexer.loader import ImageSource, load_original


class Paints(NamedTuple):
    """An image as its distinct colours, and the one at each pixel. Transparent counts as black.

    Attributes:
        colours: (colours, 3) samples as stored, in ascending order. A grey has three equal ones.
        indices: (height, width) uint8, into `colours`.
    """

    colours: Floats
    indices: Integers

    @property
    def are_numbers(self) -> bool:
        """Whether every colour is a grey with a whole value from 0 to 65,535."""
        return bool((self.colours == self.colours[:, :1].clip(0, 65535).round()).all())


def source_name(source: object, otherwise: str) -> str:
    """What messages call an image: its path, if it has one."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise


def read_paints(source: ImageSource, size: tuple[int, int], name: str, what: str) -> Paints:
    """Read the labels or strokes that belong to an image of this (width, height).

    Args:
        name: what messages call the source, as `what` is their word for its content.

    Raises:
        ImageError: It is unreadable, lossy or of another size, or has too many colours.
    """
    if Path(name).suffix.lower() in LOSSY_SUFFIXES:
        raise ImageError(f"{name}: JPEG blurs the values of {what}; save them as PNG")
    samples = load_original(source, limit=MAX_PIXELS).samples
    height, width, channels = samples.shape
    if (width, height) != size:
        raise ImageError(
            f"{name}: the {what} are {width}×{height} but the image is {size[0]}×{size[1]}"
        )
    # Sorting only the first pixel of each run of one colour saves most of the time and memory.
    pixels = samples.reshape(-1, channels)
    starts = np.flatnonzero(np.r_[True, (pixels[1:] != pixels[:-1]).any(axis=1)])
    runs = np.nan_to_num(pixels[starts][:, [0, 1, 2] if channels > 2 else [0, 0, 0]].astype(float))
    if channels in (2, 4):
        runs[pixels[starts, -1] == 0] = 0
    codes = runs @ [65536.0**2, 65536.0, 1]
    _, firsts, indices = np.unique(codes, return_index=True, return_inverse=True)
    if (count := np.count_nonzero(codes[firsts])) > MAX_REGIONS:
        raise ImageError(
            f"{name}: {count:,} values are marked, past the limit of {MAX_REGIONS} regions; "
            "paint with a hard pencil"
        )
    lengths = np.diff(starts, append=len(pixels))
    return Paints(runs[firsts], np.repeat(indices.astype(np.uint8), lengths).reshape(height, width))
