"""A picture as a grid of cells, each with the vector that a tile of it would carry."""

from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.errors import ImageError
from graindex.indexer.decoding.picture import Grid, Picture, patch_grid
from graindex.indexer.descriptors.base.declaration import DenseFeatures

_CELL_SIDE = 14
FEWEST_CELLS, MOST_CELLS = 14 * 14, 24 * 24

_NEAR, _FAR = 0.03, 0.2
"""Standard deviations of the windows that pool cells, in sides of the picture."""

_SELECTIVITY = 4.0
_POOLINGS = 3


class Cells(NamedTuple):
    """
    Attributes:
        values: (rows × columns, length), row by row; zero outside the picture's mask.
    """

    dense: DenseFeatures
    grid: Grid
    values: Floats

    def mean(self) -> Floats:
        """The whole picture's unit vector."""
        return self._pooled(np.ones(len(self.values), np.float32))

    def blurred(self, reach: float = _NEAR) -> Floats:
        """A unit vector for each cell, pooled over a round window."""
        return self._pooled(np.exp(self._closeness(reach)))

    def by_region(self) -> Floats:
        """A unit vector for each cell, pooled widely but only over the cells that resemble it.

        This bilateral filter gathers the evidence of a whole region and keeps its borders.
        """
        vectors, closeness = self.blurred(), self._closeness(_FAR)
        for _ in range(_POOLINGS):
            traits = unit_length(vectors - vectors.mean(axis=0))
            vectors = self._pooled(np.exp(closeness + _SELECTIVITY * (traits @ traits.T - 1)))
        return vectors

    def _closeness(self, reach: float) -> Floats:
        y, x = np.indices(self.grid, np.float32).reshape(2, -1, 1)
        squared = np.square(y - y.T) + np.square(x - x.T)
        # The floor keeps weights clear of subnormal numbers, which are slow.
        closeness: Floats = np.maximum(squared / (-2 * reach**2 * len(self.values)), -40)
        return closeness

    def _pooled(self, weights: Floats) -> Floats:
        return self.dense.normalise(weights @ self.values)


def read_cells(picture: Picture, dense: DenseFeatures, *, most: int = MOST_CELLS) -> Cells:
    grid = patch_grid(picture, min(max(picture.grey.size // _CELL_SIDE**2, FEWEST_CELLS), most))
    values = dense.compute(picture, grid) * picture.mask_at(grid)[..., None]
    return Cells(dense, grid, values.reshape(-1, values.shape[2]).astype(np.float32))


def require_texture(picture: Picture, name: str) -> None:
    if picture.grey.std() < 1 / 1024:
        raise ImageError(f"{name}: is one flat tone, with no texture to go by")
