"""Resamples and outlines label maps, (height, width) integers that must not be interpolated."""

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, compiled
from graindex.indexer.decoding.picture import resize


def outlines(labels: Integers, width: int) -> Flags:
    """Mark the pixels where a centred square of side `width` covers more than one label."""
    square = np.ones((width, width), np.uint8)
    return np.asarray(cv2.morphologyEx(labels.astype(np.uint16), cv2.MORPH_GRADIENT, square) > 0)


def resampled(labels: Integers, size: tuple[int, int]) -> Integers:
    """Resample labels to a (width, height) by nearest neighbour, keeping their type."""
    (width, height), (rows, columns) = size, labels.shape
    return labels.take(_taps(rows, height)[0], axis=0).take(_taps(columns, width)[0], axis=1)


def coverage(labels: Integers, count: int, shape: tuple[int, ...]) -> Floats:
    """The share of each cell that labels 1 to `count` cover, (count, rows, columns)."""
    planes = ((labels == label).astype(np.float32) for label in range(1, count + 1))
    return np.stack([resize(plane, shape[1], shape[0]) for plane in planes])


def enlarged(labels: Integers, size: tuple[int, int]) -> Integers:
    """Resample (rows, columns) labels, none negative, to a (width, height), keeping their type.

    Each pixel takes the label with the most weight under a quadratic B-spline, so a border comes
    out as a smooth curve and not as stairs.
    """
    width, height = size
    result = np.empty((height, width), labels.dtype)
    down, across = _taps(labels.shape[0], height), _taps(labels.shape[1], width)
    padded = np.pad(labels, 1, mode="edge")
    _vote(padded, outlines(labels, 3), *down, *across, np.zeros(int(labels.max()) + 1), result)
    return result


def _taps(cells: int, pixels: int) -> tuple[Integers, Floats]:
    """The cell under each pixel, and the (pixels, 3) weights of that cell and its neighbours."""
    cell, within = np.divmod((np.arange(pixels) + 0.5) * cells / pixels, 1)
    before, after = (1 - within) ** 2 / 2, within**2 / 2
    return cell.astype(np.intp), np.stack([before, 1 - before - after, after], axis=1)


@compiled
def _vote(
    padded: Integers,
    contested: Flags,
    rows: Integers,
    row_weights: Floats,
    columns: Integers,
    column_weights: Floats,
    votes: Floats,
    result: Integers,
) -> None:
    """Fill `result` with the label of most weight among the 3×3 cells around each pixel.

    Args:
        padded: the labels, with a border of one cell.
        contested: the cells that touch another label. Elsewhere no vote is needed.
        rows: with `row_weights`, what `_taps` gives for that axis; likewise `columns`.
        votes: (labels,) zeros, as scratch space.
    """
    for y, row in enumerate(rows):
        for x, column in enumerate(columns):
            winner = padded[row + 1, column + 1]
            if contested[row, column]:
                for down in range(3):
                    for across in range(3):
                        label = padded[row + down, column + across]
                        votes[label] += row_weights[y, down] * column_weights[x, across]
                        if votes[label] > votes[winner]:
                            winner = label
                for down in range(3):
                    for across in range(3):
                        votes[padded[row + down, column + across]] = 0
            result[y, x] = winner
