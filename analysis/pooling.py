"""Pools the dense features of a working-size picture into unit vectors, to find and name textures.

A pooled vector is comparable with the descriptor's facet of a whole image or of a tile.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from graindex.analysis.grid import FeatureGrid
from graindex.analysis.position import without_position
from graindex.core.arrays import Flags, Floats, unit_length
from graindex.core.errors import ImageError
from graindex.indexer.decoding.picture import Grid, Picture, patch_grid
from graindex.indexer.descriptors.base.declaration import DenseFeatures

FEWEST_CELLS, MOST_CELLS = 14 * 14, 24 * 24
_PIXELS_PER_CELL = 14 * 14

_NARROW_SIGMA, _WIDE_SIGMA = 0.03, 0.25
"""Standard deviations of the pooling Gaussians, as shares of the picture's side."""

_SELECTIVITY = 4.0
_BILATERAL_PASSES = 5


@dataclass(frozen=True, eq=False)
class Cells:
    """The features of a small grid. Pooling weighs every pair of cells, so its cost is quadratic.

    Attributes:
        dense: what computed the features.
        grid: (rows, columns).
        features: (rows × columns, length), row by row; zero outside the picture's mask.
    """

    dense: DenseFeatures
    grid: Grid
    features: Floats

    @classmethod
    def of(cls, grid: FeatureGrid) -> Self:
        """Compute all the features of a grid."""
        features = grid.features()
        return cls(grid.dense, grid.shape, features.reshape(-1, features.shape[2]))

    @property
    def inside(self) -> Flags:
        """The cells within the picture's mask, (cells,)."""
        return np.asarray(self.features.any(axis=1))

    def mean(self) -> Floats:
        """Pool all cells into one unit vector, (length,)."""
        return self.dense.normalise(self.features.sum(axis=0))

    def gaussian(self, sigma: float = _NARROW_SIGMA) -> Floats:
        """Pool around each cell under a Gaussian, giving (cells, length) unit vectors.

        Args:
            sigma: as a share of the picture's side.
        """
        return self._pooled(np.exp(self._log_gaussian(sigma)))

    def bilateral(self, project: Callable[[Floats], Floats] = np.asarray) -> Floats:
        """Pool around each cell with a bilateral filter, giving (cells, length) unit vectors.

        Cell j counts for cell i by a wide Gaussian times exp(selectivity · (cos(i, j) − 1)), where
        the cosine is of the last pass's centred vectors. This averages over a whole material
        without crossing its borders.

        Args:
            project: maps the pooled vectors to those that are compared, and returned.
        """
        vectors, spatial = project(self.gaussian()), self._log_gaussian(_WIDE_SIGMA)
        for _ in range(_BILATERAL_PASSES):
            centred = unit_length(vectors - vectors.mean(axis=0))
            weights = np.exp(spatial + _SELECTIVITY * (centred @ centred.T - 1))
            vectors = project(self._pooled(weights))
        return vectors

    def _log_gaussian(self, sigma: float) -> Floats:
        """−distance² / (2 sigma²) between all cells, (cells, cells)."""
        y, x = np.indices(self.grid, np.float32).reshape(2, -1, 1)
        squared = np.square(y - y.T) + np.square(x - x.T)
        # The floor keeps weights clear of subnormal numbers, which are slow.
        exponents: Floats = np.maximum(squared / (-2 * sigma**2 * len(self.features)), -40)
        return exponents

    def _pooled(self, weights: Floats) -> Floats:
        return self.dense.normalise(weights @ self._placeless)

    @cached_property
    def _placeless(self) -> Floats:
        return without_position(self.features, self.inside, self.dense)


def read_cells(picture: Picture, dense: DenseFeatures, *, most: int = MOST_CELLS) -> Cells:
    """Compute a picture's features on cells of 14 pixels, or on `FEWEST_CELLS` to `most` cells."""
    count = min(max(picture.grey.size // _PIXELS_PER_CELL, FEWEST_CELLS), most)
    return Cells.of(FeatureGrid(picture, dense, patch_grid(picture, count)))


def require_texture(picture: Picture, name: str) -> None:
    """Raise `ImageError` for a picture of one flat tone, whose features would mean nothing."""
    if picture.grey.std() < 1 / 1024:
        raise ImageError(f"{name}: is one flat tone, with no texture to go by")
