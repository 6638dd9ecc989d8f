"""Seeded mosaics of textures, for which the material of every pixel is known."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graindex.core.arrays import Integers
from graindex.indexer.loader import load

SIDE = 512


class Mosaic(NamedTuple):
    """A Voronoi diagram whose cells show different classes.

    Attributes:
        sites: (cells, 2), as x and y in pixels.
        labels: the class of each cell.
        views: the image that each cell is cut from.
    """

    sites: Integers
    labels: list[str]
    views: list[Path]

    def cells(self) -> Integers:
        """The cell of each pixel, (SIDE, SIDE)."""
        rows, columns = np.ogrid[:SIDE, :SIDE]
        distances = [(columns - x) ** 2 + (rows - y) ** 2 for x, y in self.sites]
        return np.asarray(np.argmin(distances, axis=0), np.uint8)

    def image(self) -> NDArray[np.uint8]:
        """(SIDE, SIDE) grey. Views keep their scale, and are mirrored where they run out."""
        layers = []
        for view in self.views:
            grey = load(view).grey[:SIDE, :SIDE]
            layers.append(np.pad(grey, [(0, SIDE - side) for side in grey.shape], "reflect"))
        return np.asarray(np.rint(np.choose(self.cells(), layers) * 255), np.uint8)


def mosaic(views: Mapping[str, Sequence[Path]], seed: int) -> Mosaic:
    """Three to five uniformly random sites, each with a random view of another class."""
    rng, classes = np.random.default_rng(seed), sorted(views)
    count = rng.integers(3, 6)
    sites = rng.integers(0, SIDE, (count, 2))
    labels = [classes[index] for index in rng.permutation(len(classes))[:count]]
    return Mosaic(sites, labels, [views[one][int(rng.integers(len(views[one])))] for one in labels])
