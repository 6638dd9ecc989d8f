"""Computes filter bank responses at a grid of points, with small kernels on an image pyramid.

A histogram needs some thousands of samples, not every pixel, and a kernel twice as large is the
same kernel two half-octave levels up. So a whole bank costs one matrix product per level.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Grid, Picture, resize

_NOISE_FLOOR = 1 / 255


class Filters(NamedTuple):
    """Kernels of one size, applied at several scales.

    Attributes:
        kernels: (count, side, side).
        levels: of the pyramid. At level n a kernel acts as one 2^(n/2) times as large.
        pool: reduces (count, rows, columns) responses, for example to the maximum over orientation.
    """

    kernels: Floats
    levels: tuple[int, ...]
    pool: Callable[[Floats], Floats] | None = None


Bank: TypeAlias = Sequence[Filters]


def sample_grid(picture: Picture, samples: int) -> Grid:
    """A grid of about `samples` points, or one point per pixel if the picture has fewer."""
    height, width = picture.grey.shape
    density = min(1.0, math.sqrt(samples / (height * width)))
    return max(1, round(height * density)), max(1, round(width * density))


def normalised_intensity(picture: Picture, *, power: float = 1.0) -> Floats:
    """(intensity − mean) / deviation^power, with both moments taken inside the mask.

    Power one removes contrast altogether. The floor keeps a flat picture's rounding noise small.
    """
    mask = None if picture.mask is None else picture.mask_at(picture.grey.shape).view(np.uint8)
    mean, deviation = (float(moment[0, 0]) for moment in cv2.meanStdDev(picture.grey, mask=mask))
    return (picture.grey - mean) / math.pow(math.hypot(deviation, _NOISE_FLOOR), power)


def respond(image: Floats, bank: Bank, grid: Grid, *, zooms: int = 1) -> Floats:
    """Responses of a (height, width) image, as (zooms, responses, rows, columns).

    Zoom z is the bank applied to the image shrunk z half-octaves. Responses are in the order of
    the bank's filters, then their levels, then their kernels.
    """
    pyramid = _half_octaves(image, zooms + max(max(filters.levels) for filters in bank))
    by_zoom: list[list[Floats]] = [[] for _ in range(zooms)]
    for filters in bank:
        needed = {level + zoom for level in filters.levels for zoom in range(zooms)}
        at_level = {level: _respond_at(pyramid[level], filters, grid) for level in needed}
        for zoom, responses in enumerate(by_zoom):
            responses += [at_level[level + zoom] for level in filters.levels]
    return np.stack([np.concatenate(responses) for responses in by_zoom])


def _half_octaves(image: Floats, count: int) -> list[Floats]:
    """A Gaussian pyramid of `count` levels, each √2 times smaller than the last."""
    height, width = image.shape
    levels = [image]
    for level in range(1, count):
        size = [max(1, round(side * 2 ** (-level / 2))) for side in (width, height)]
        levels.append(np.asarray(cv2.resize(cv2.GaussianBlur(levels[-1], (3, 3), 0.55), size)))
    return levels


def _respond_at(image: Floats, filters: Filters, grid: Grid) -> Floats:
    """Responses on a grid, (count, rows, columns); interpolated if the image is smaller."""
    count, side, _ = filters.kernels.shape
    radius = side // 2
    rows, columns = (_even_positions(*sizes) for sizes in zip(image.shape, grid, strict=True))
    padded = cv2.copyMakeBorder(image, radius, radius, radius, radius, cv2.BORDER_REFLECT)
    # With the columns gathered once, the patches of a row of points are one contiguous matrix.
    strips = padded.take(np.arange(side)[:, None] + columns, axis=1).reshape(-1, len(columns))
    kernels = filters.kernels.reshape(count, -1)
    responses: Floats = np.empty((count, len(rows), len(columns)), np.result_type(image, kernels))
    for index, row in enumerate(rows.tolist()):
        np.matmul(kernels, strips[row * side : (row + side) * side], out=responses[:, index])
    if filters.pool is not None:
        responses = filters.pool(responses)
    if responses.shape[1:] == grid:
        return responses
    return np.stack([resize(response, grid[1], grid[0]) for response in responses])


def _even_positions(length: int, count: int) -> Integers:
    """Up to `count` evenly spaced pixel positions."""
    count = min(count, length)
    return ((np.arange(count) + 0.5) * length / count).astype(np.intp)
