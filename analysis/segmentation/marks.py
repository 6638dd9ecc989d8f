"""Interactive segmentation: grows regions from a few strokes that the user has painted in each."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graindex.analysis.label_maps import enlarged
from graindex.analysis.segmentation import merging
from graindex.analysis.segmentation.borders import FREE, refine_by_texture, snap_to_edges
from graindex.analysis.segmentation.features import MAX_PIXELS, MAX_REGIONS, Features
from graindex.analysis.segmentation.statistics import pair_counts
from graindex.core.arrays import Integers
from graindex.core.errors import ImageError
from graindex.indexer.decoding.picture import Grid
from graindex.indexer.decoding.saving import LOSSY_SUFFIXES
from graindex.indexer.loader import ImageSource, load_original


class Marks(NamedTuple):
    """The marked pixels of an image.

    Attributes:
        size: (width, height) of the image.
        rows: (n,), each marked pixel's row, as `columns` is its column.
        labels: (n,), from 1.
    """

    size: tuple[int, int]
    rows: Integers
    columns: Integers
    labels: Integers

    def on_grid(self, grid: Grid) -> Integers:
        """The commonest label in each cell, however thin the stroke; 0 where there is none."""
        rows, columns = self.rows * grid[0] // self.size[1], self.columns * grid[1] // self.size[0]
        cells, which = np.unique(rows * grid[1] + columns, return_inverse=True)
        values, kinds = np.unique(self.labels, return_inverse=True)
        commonest = np.zeros(grid, self.labels.dtype)
        commonest.flat[cells] = values[pair_counts(which, kinds).argmax(axis=1)]
        return commonest


def read_marks(source: ImageSource, size: tuple[int, int]) -> Marks:
    """Read an image of strokes. Grey values are labels, and colours are numbered from 1.

    Zero and transparent pixels are unmarked.

    Raises:
        ImageError: It is unreadable or of another (width, height), or does not mark regions.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "marks"
    if Path(name).suffix.lower() in LOSSY_SUFFIXES:
        raise ImageError(f"{name}: JPEG blurs the values of marks; save them as PNG")
    samples = load_original(source, limit=MAX_PIXELS).samples
    height, width, channels = samples.shape
    if (width, height) != size:
        raise ImageError(
            f"{name}: the marks are {width}×{height} but the image is {size[0]}×{size[1]}"
        )
    colours = samples[..., : 3 if channels > 2 else 1]
    marked = colours.any(axis=2)
    if channels in (2, 4):
        marked &= samples[..., -1] != 0
    if marked.all():
        raise ImageError(f"{name}: every pixel is marked; leave the rest 0, black or transparent")
    rows, columns = np.nonzero(marked)
    painted = colours[rows, columns]
    codes = painted @ 65536.0 ** np.arange(painted.shape[1])[::-1]
    values, kinds = np.unique(codes, return_inverse=True)
    if len(values) < 2:
        raise ImageError(f"{name}: mark at least two regions, each with a value of its own")
    if len(values) > MAX_REGIONS:
        raise ImageError(
            f"{name}: {len(values):,} values are marked, past the limit of {MAX_REGIONS} regions; "
            "paint with a hard pencil"
        )
    first = painted[:, 0]
    are_labels = (painted == first[:, None].astype(np.uint16)).all()
    labels = first if are_labels else kinds + 1
    return Marks(size, rows, columns, labels.astype(np.min_scalar_type(int(labels.max()))))


def segment(features: Features, marks: Marks) -> Integers:
    """Give every pixel, (height, width), one of the marks' labels. Marked ones keep theirs."""
    coarse, fine = marks.on_grid(features.grid), marks.on_grid(features.shades.shape[:2])
    values = np.unique(coarse[coarse > 0])
    pins, fine_pins = (
        np.where(np.isin(marked, values), values.searchsorted(marked), FREE)
        for marked in (coarse, fine)
    )
    # A stroke is too small a sample of its texture, so it first grows by merging.
    grown = merging.segment(features, len(values), pins)
    cut = snap_to_edges(features, refine_by_texture(features, grown, pins), fine_pins)
    labels = enlarged(values[cut], marks.size)
    labels[marks.rows, marks.columns] = marks.labels
    return labels
