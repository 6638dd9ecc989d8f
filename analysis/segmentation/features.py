"""The features that all segmentation methods share: intensity, colour and texture by cell."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from graindex.analysis.segmentation.statistics import blocks, principal_components, whitened
from graindex.core.arrays import Floats, Integers
from graindex.core.kmeans import kmeans, nearest_centre
from graindex.indexer.decoding.picture import Grid, Picture, resize
from graindex.indexer.descriptors import spectral
from graindex.indexer.descriptors.colour import lab
from graindex.indexer.descriptors.filters.filtering import respond

MAX_PIXELS = 16384 * 16384
MAX_REGIONS = 100

CELL = 8
"""The side of a cell, in pixels of the working picture."""
FINE = 4
"""Points of the fine grid along a cell. Filters are sampled and borders are placed on it."""
SHADES = 24

_LEAST_PIXELS, _USUAL_PIXELS, _MOST_PIXELS = 256 * 256, 512 * 512, 600 * 600
_DIMENSIONS = 64
_DISCRIMINANT_DIMENSIONS, _PLAIN_DIMENSIONS = 12, 6
_PLAIN_WEIGHT = 4
_POSITION_WEIGHT = 12  # The picture's longer side, in units of the features.
_MEDIAN_SIDE = 31
_SMOOTHING = 0.8  # In cells.
_NEIGHBOURHOOD = 8  # The side, in cells, of the blocks that are mostly of one texture.
_NOISE_FLOOR = 0.004  # The response that 8-bit rounding could give.
_INTENSITY_BINS = 8
_CHROMA_UNIT = 5  # The step in a or b that counts as much as one in a logarithm of energy.

# Differences between adjacent pixels see sharpness and noise, which the smooth filters miss.
_SECOND, _FOURTH = np.array([[1, -2, 1]]) / 4, np.array([[1, -4, 6, -4, 1]]) / 16
_CROSS = np.array([[1, -1], [-1, 1]]) / 4
_DIFFERENCES = (_SECOND, _SECOND.T, _FOURTH, _FOURTH.T, _CROSS, _SECOND.T @ _SECOND)


@dataclass(frozen=True, eq=False)
class Features:
    """A picture's features for segmentation, and forms derived from them on first use.

    Attributes:
        picture: at the working size.
        colours: CIE Lab on the fine grid, (FINE × rows, FINE × columns, 3).
        vectors: one for each cell, (rows, columns, dimensions).
    """

    picture: Picture
    colours: Floats
    vectors: Floats

    @property
    def grid(self) -> Grid:
        return self.vectors.shape[0], self.vectors.shape[1]

    @cached_property
    def smooth(self) -> Floats:
        """`vectors` after a 5×5 median filter, which keeps borders sharp, and a slight blur."""
        medians = cv2.merge([cv2.medianBlur(plane, 5) for plane in cv2.split(self.vectors)])
        return np.asarray(cv2.GaussianBlur(medians, (0, 0), _SMOOTHING), np.float32)

    @cached_property
    def points(self) -> Floats:
        """`smooth`, whitened by its covariance within small blocks.

        Directions that vary within one texture, as from leaf to leaf, then count for little, and
        those that are steady within it count for much.
        """
        return whitened(self.smooth, blocks(self.grid, _NEIGHBOURHOOD))

    @cached_property
    def clustering_points(self) -> Floats:
        """(cells, dimensions): principal components of `points` and `smooth`, and the position."""
        discriminant = principal_components(self.points, _DISCRIMINANT_DIMENSIONS)
        plain = principal_components(self.smooth, _PLAIN_DIMENSIONS)
        plain *= _PLAIN_WEIGHT / math.sqrt(plain.var(axis=(0, 1)).sum() + 1e-6)
        places = np.indices(self.grid).transpose(1, 2, 0) * _POSITION_WEIGHT / max(self.grid)
        joined = np.dstack([discriminant, plain, places])
        return joined.reshape(-1, joined.shape[-1]).astype(np.float32)

    @cached_property
    def shades(self) -> Integers:
        """The picture quantised to its own `SHADES` main colours, as indices on the fine grid."""
        return quantised(self.colours, SHADES)


def extract(picture: Picture) -> Features:
    """Compute each cell's filter energies, blob polarity, intensity histogram and chroma.

    The vectors are reduced to `_DIMENSIONS` principal components.
    """
    picture = _at_working_size(picture)
    rows, columns = (max(1, round(side / CELL)) for side in picture.grey.shape)

    def pooled(planes: Iterable[Floats]) -> list[Floats]:
        return [resize(plane, columns, rows) for plane in planes]

    colours = resize(lab(picture), FINE * columns, FINE * rows)
    # Subtracting the median removes step edges. Otherwise the filters' response to the border
    # between two smooth areas would look like a third texture.
    steps = cv2.medianBlur(cv2.convertScaleAbs(picture.grey, alpha=255), _MEDIAN_SIDE)
    detail = picture.grey - np.asarray(steps, np.float32) / 255
    responses = respond(detail, spectral.BANK, (FINE * rows, FINE * columns))[0]
    differences = [np.asarray(cv2.filter2D(detail, -1, one)) for one in _DIFFERENCES]
    sizes = [np.abs(response) + _NOISE_FLOOR for response in (*responses[1:], *differences)]
    blobs = responses[spectral.LAPLACIAN_ROWS]
    level = picture.grey * (_INTENSITY_BINS - 1)
    chroma = colours.transpose(2, 0, 1)[1:] / _CHROMA_UNIT
    planes = [
        # The arithmetic mean is led by a cell's strongest edge, the geometric mean by the rest.
        *map(np.log, pooled(sizes)),
        *pooled(map(np.log, sizes)),
        *pooled(
            2 * blobs / (np.abs(blobs) + 3 * _NOISE_FLOOR)
        ),  # Dark spots on light, or the reverse.
        *pooled(3 * (1 - np.abs(level - bin_)).clip(0) for bin_ in range(_INTENSITY_BINS)),
        *pooled(chroma),
    ]
    vectors = np.stack(planes, axis=-1)
    if picture.mask is not None:
        from scipy.ndimage import distance_transform_edt

        # Transparent cells copy the nearest opaque one, or they would form a region of their own.
        hidden = ~picture.mask_at((rows, columns))
        vectors = vectors[*distance_transform_edt(hidden, None, False, return_indices=True)]
    return Features(picture, colours, principal_components(vectors, _DIMENSIONS))


def quantised(vectors: Floats, count: int) -> Integers:
    """Cluster (rows, columns, dimensions) vectors by k-means into up to `count` labels."""
    points = vectors.reshape(-1, vectors.shape[-1])
    sample = np.random.default_rng(0).choice(points, 100 * count)
    return nearest_centre(points, kmeans(sample, count).centres).reshape(vectors.shape[:2])


def _at_working_size(picture: Picture) -> Picture:
    """Shrink a large picture to the area of 512², or enlarge a tiny one by a whole factor."""
    height, width = picture.grey.shape
    # Shrinking only a little would blur in bands, which the finest filters would report.
    if width * height > _MOST_PIXELS:
        return picture.shrunk(_USUAL_PIXELS)
    if (zoom := math.ceil(math.sqrt(_LEAST_PIXELS / (width * height)))) == 1:
        return picture
    pixels = resize(picture.pixels, zoom * width, zoom * height)
    mask = None if picture.mask is None else picture.mask_at(pixels.shape)
    return replace(picture, pixels=pixels, mask=mask)
