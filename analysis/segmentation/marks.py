"""Interactive segmentation: grows regions from a few strokes that the user has painted in each."""

from typing import NamedTuple

import numpy as np

from graindex.analysis.label_maps import enlarged
from graindex.analysis.segmentation import merging
from graindex.analysis.segmentation.borders import FREE, refine_by_texture, snap_to_edges
from graindex.analysis.segmentation.features import Features
from graindex.analysis.segmentation.paints import read_paints, source_name
from graindex.analysis.segmentation.statistics import pair_counts
from graindex.core.arrays import Integers
from graindex.core.errors import ImageError
from graindex.indexer.decoding.picture import Grid
from graindex.indexer.loader import ImageSource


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
    name = source_name(source, "marks")
    paints = read_paints(source, size, name, "marks")
    is_mark = np.asarray(paints.colours.any(axis=1))
    if is_mark.all():
        raise ImageError(f"{name}: every pixel is marked; leave the rest 0, black or transparent")
    if is_mark.sum() < 2:
        raise ImageError(f"{name}: mark at least two regions, each with a value of its own")
    rows, columns = np.nonzero(is_mark[paints.indices])
    numbers = np.where(paints.are_numbers, paints.colours[:, 0], np.cumsum(is_mark)).astype(int)
    numbers = numbers.astype(np.min_scalar_type(int(numbers.max())))
    return Marks(size, rows, columns, numbers[paints.indices[rows, columns]])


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
