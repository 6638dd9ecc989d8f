"""A picture as a grid of cells, each with the vector that a tile of it would carry."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from graindex.indexer.arrays import Floats, unit_length
from graindex.indexer.descriptors.filtering import Grid
from graindex.indexer.descriptors.learned import MIDDLE
from graindex.indexer.descriptors.texton import DEFAULT_BANK, vocabulary, weber_responses
from graindex.indexer.descriptors.vit import PATCH, patch_grid, tokens_by_depth
from graindex.indexer.errors import DescriptorError, ImageError
from graindex.indexer.kmeans import nearest_centre
from graindex.indexer.picture import Picture

FEWEST_CELLS, MOST_CELLS = 14 * 14, 24 * 24

_TEXTON_SAMPLES = 4
"""Along each side of a cell."""

_NEAR, _FAR = 0.03, 0.2
"""Standard deviations of the windows that pool cells, in sides of the picture."""

_SELECTIVITY = 4.0
_POOLINGS = 3


class Cells(NamedTuple):
    """
    Attributes:
        descriptor: "learned", whose cells are patch tokens, or "texton", whose are histograms.
        values: (rows × columns, length), row by row; zero outside the picture's mask.
    """

    descriptor: str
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
        sums = weights @ self.values
        return unit_length(np.sqrt(sums) if self.descriptor == "texton" else sums)


def cell_descriptor(names: Iterable[str]) -> str:
    """The best of these descriptors that can describe cells."""
    if not (usable := {"learned", "texton"}.intersection(names)):
        raise DescriptorError("this needs the learned or the texton descriptor; index one of them")
    return "learned" if "learned" in usable else "texton"


def read_cells(picture: Picture, descriptor: str, *, most: int = MOST_CELLS) -> Cells:
    grid = patch_grid(picture, min(max(picture.grey.size // PATCH**2, FEWEST_CELLS), most))
    if descriptor == "learned":
        values = tokens_by_depth(picture, grid, deepest=MIDDLE)[MIDDLE].patches
    else:
        values = _texton_counts(picture, grid)
    values = values * picture.mask_at(grid)[..., None]
    return Cells(descriptor, grid, values.reshape(-1, values.shape[2]).astype(np.float32))


def require_texture(picture: Picture, name: str) -> None:
    if picture.grey.std() < 1 / 1024:
        raise ImageError(f"{name}: is one flat tone, with no texture to go by")


def _texton_counts(picture: Picture, grid: Grid) -> Floats:
    samples = grid[0] * _TEXTON_SAMPLES, grid[1] * _TEXTON_SAMPLES
    counts = np.zeros((*grid, len(vocabulary())), np.float32)
    rows, columns = np.indices(samples) // _TEXTON_SAMPLES
    for responses in weber_responses(picture, DEFAULT_BANK, samples):
        textons = nearest_centre(responses.reshape(rows.size, -1), vocabulary())
        np.add.at(counts, (rows, columns, textons.reshape(samples)), 1)
    return counts
