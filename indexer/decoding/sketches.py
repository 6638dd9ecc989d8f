"""Sketches: reduced copies of an image's stored samples, to confirm the maps of a PBR material.

A sketch of the top eighth of an image costs an eighth of decoding it, in the formats that are
decoded row by row. A JPEG is decoded whole, at a reduced size.
"""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import resize
from graindex.indexer.decoding.sources import opened

_CELLS = 128  # Along each side of the whole image, whatever its proportions.
_TOP_PARTS = 8
_FLAT_RANGE = 0.02  # As a share of the largest value.


class Sketch(NamedTuple):
    """An image or its top, without alpha. Integers are scaled to [0, 1], with no tone curve.

    Attributes:
        cells: (rows, columns, 1 or 3 channels), averaged by area.
        points: (count, channels), evenly spaced pixels, which keep the contrast of fine grain.
    """

    cells: Floats
    points: Floats

    @property
    def flat_channels(self) -> list[bool]:
        """Whether each channel has nearly the same value everywhere."""
        return list(np.ptp(self.points, axis=0) <= _FLAT_RANGE * np.abs(self.points).max())

    @property
    def is_grey(self) -> bool:
        """Whether the channels are equal, up to the errors of lossy compression."""
        return bool(np.ptp(self.points, axis=1).mean() <= 0.005 * np.abs(self.points).max())

    @property
    def is_normal_map(self) -> bool:
        """Whether the pixels are tangent-space normals: about (0, 0, 1) on average.

        Black pixels, the unused part of an atlas, are left out. Blue may be 0 throughout, as it is
        in two-channel maps. A photograph of that colour differs in that its channels rise and fall
        together with the light.
        """
        used = self.points[self.points.any(axis=1)]
        if self.is_grey or not len(used):
            return False
        is_signed = used.min() < -0.1
        x, y, z = (used if is_signed else 2 * used - 1).T
        if (offset := max(abs(x.mean()), abs(y.mean()))) > 0.2:
            return False
        # Of a nearly flat map, JPEG keeps only the changes in brightness, which look like light.
        if offset < 0.06 and z.mean() > 0.92 and max(x.std(), y.std()) < 0.2:
            return True
        if np.abs(used[:, 2]).mean() < _FLAT_RANGE:
            return _correlation(x, y) < 0.9
        # Filtering shortens the vectors, and some tools leave them unnormalised.
        short, usual, long = np.quantile(np.sqrt(x**2 + y**2 + z**2), [0.1, 0.5, 0.9])
        is_unit = short > 0.6 and usual > 0.8 and long < 1.45
        is_lit = min(_correlation(x, y), _correlation(x + y, z)) > 0.6
        return bool(is_unit and z.mean() > 0.5 and not is_lit)


def read_sketch(path: Path, *, top: bool) -> Sketch:
    """Sketch a file's first page, or with `top` only the first eighth of its stored rows.

    Raises:
        ImageError: The file is not a readable image.
    """
    with opened(path) as raster:
        draft = raster.draft(8 if min(raster.size) >= 8 * _CELLS else 1)
        raster.check_memory()
        parts = _TOP_PARTS if top else 1
        width, height = math.ceil(raster.width / draft), math.ceil(raster.height / draft / parts)
        stride = max(1, math.isqrt(width * height) // _CELLS)
        bands, points, row = [], [], 0
        for strip in raster.strips():
            white = np.iinfo(strip.dtype).max if strip.dtype.kind in "iu" else 1
            values = strip[: height - row, :, :3].astype(np.float32) / np.float32(white)
            if strip.dtype.kind == "f":
                np.nan_to_num(values, copy=False, posinf=0, neginf=0)
            bands.append(_shrunk(values, len(values), _CELLS))
            points.append(values[-row % stride :: stride, ::stride].reshape(-1, values.shape[2]))
            if (row := row + len(strip)) >= height:
                break
        cells = _shrunk(np.concatenate(bands), _CELLS // parts, _CELLS)
        sketch = Sketch(cells if top else raster.upright(cells), np.concatenate(points))
    if cells.shape[2] != 2:
        return sketch
    # Two channels are grey and alpha, unless the second looks like the green of a normal map.
    if abs(sketch.points[:, 1].mean() - 0.5) > 0.1:
        return Sketch(*(part[..., :1] for part in sketch))
    return Sketch(*(np.insert(part, 2, 0, axis=-1) for part in sketch))


def shared_detail(one: Sketch, other: Sketch) -> float:
    """How far two sketches have their spots and edges in the same places, from 0 to 1.

    It is the largest absolute correlation between the signs of the Laplacians of any two channels,
    less four standard errors. Signs ignore contrast and tone curves, and keep one strong edge, such
    as a frame, from counting for much. The Laplacian ignores uneven lighting.
    """
    rows, columns = np.minimum(one.cells.shape, other.cells.shape)[:2]
    first, second = (_laplacian_signs(_shrunk(each.cells, rows, columns)) for each in (one, other))
    counts = np.outer(*(np.count_nonzero(signs, axis=0) for signs in (first, second)))
    votes = np.sqrt(np.maximum(counts, 1))
    return max(0.0, float((np.abs(first.T @ second) / votes - 4 / np.sqrt(votes)).max()))


def _laplacian_signs(cells: Floats) -> Floats:
    """The sign of each channel's Laplacian, (cells, channels); 0 where the channel is flat."""
    laplacian = cv2.Laplacian(cells, -1).reshape(-1, cells.shape[2])
    is_detail = np.abs(laplacian) > 1e-5 * np.abs(cells).max()
    return np.asarray(np.sign(laplacian) * is_detail, np.float32)


def _correlation(one: Floats, other: Floats) -> float:
    """Pearson's correlation, or 0 if either is constant."""
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else 0.0


def _shrunk(values: Floats, rows: int, columns: int) -> Floats:
    """Average (height, width, channels) by area to at most this many rows and columns."""
    size = int(min(columns, values.shape[1])), int(min(rows, values.shape[0]))
    return resize(np.ascontiguousarray(values), *size)
