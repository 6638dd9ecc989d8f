"""The features by which cells are compared with those of good samples.

There are two views of an image. The fine one, at the image's own resolution, has the image's mean
subtracted: it sees local flaws, and ignores how one batch differs from another. The coarse one, at
half the resolution, is not centred: it sees large flaws, and an image that is wrong all over.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graindex.analysis.grid import Cutting, FeatureGrid
from graindex.core.arrays import Flags, Floats, unit_length
from graindex.indexer.decoding.picture import Grid, Picture, resize
from graindex.indexer.descriptors.base.declaration import DenseFeatures
from graindex.indexer.descriptors.filters import kernels
from graindex.indexer.descriptors.filters.filtering import Filters, respond
from graindex.indexer.networks.dinov2 import DINOV2_SMALL

CELL = DINOV2_SMALL.preprocessing.patch_side
"""The side of a cell, in pixels."""

_SPOTS_AND_BARS = np.stack(
    [
        kernels.laplacian_of_gaussian(7, 1.4),
        *(
            kernels.gaussian_derivative(7, 1.0, n * np.pi / 4, order=2, elongation=3)
            for n in range(4)
        ),
    ]
)
_FILTER_SAMPLES = 7
"""Responses along the side of a cell."""


class View(NamedTuple):
    """One kind of dense features at one scale.

    Attributes:
        compute: maps a picture and a grid to (rows, columns, length).
        cutting: the windows in which it is computed.
        stride: the side of its cells, in units of `CELL`.
        is_centred: whether the picture's mean feature is subtracted.
        whitening: 1 gives each principal axis of the good cells unit variance; 0 scales none.
    """

    compute: Callable[[Picture, Grid], Floats]
    cutting: Cutting
    stride: int
    is_centred: bool
    whitening: float

    def cells(self, picture: Picture, shape: Grid) -> tuple[Floats, Flags]:
        """Features, (rows, columns, length), and which cells are not transparent.

        Args:
            shape: the picture's (rows, columns) at a stride of one.
        """
        rows, columns = (max(1, round(count / self.stride)) for count in shape)
        dense = DenseFeatures(self.compute, facet="")
        features = FeatureGrid(picture, dense, (rows, columns), self.cutting).features()
        inside = picture.mask_at((rows, columns)) & features.any(axis=-1)
        if self.is_centred and inside.any():
            features -= features[inside].mean(axis=0)
        return features, inside


def cell_grid(picture: Picture) -> Grid:
    """(rows, columns) of cells of about `CELL` of the picture's own pixels."""
    height, width = picture.pixels.shape[:2]
    return max(1, round(height / CELL)), max(1, round(width / CELL))


def log_intensity(values: Floats) -> Floats:
    """The logarithm, in which a change of light is an offset. A floor keeps dark noise small."""
    return np.asarray(np.log(values + np.float32(0.05)), np.float32)


def log_channels(picture: Picture) -> list[Floats]:
    """Log intensity and, for a colour picture, the log ratios of red and of blue to green."""
    channels = [log_intensity(picture.grey)]
    if picture.pixels.ndim == 3:
        red, green, blue = np.moveaxis(log_intensity(picture.pixels), -1, 0)
        channels += [red - green, blue - green]
    return channels


def filter_responses(picture: Picture, samples: Grid) -> Floats:
    """Responses of log intensity to a spot and 4 bars at 3 octaves, (15, rows, columns)."""
    bank = [Filters(_SPOTS_AND_BARS, levels=(0, 2, 4))]
    octaves = np.split(respond(log_intensity(picture.grey), bank, samples)[0], 3)
    # Padding mirrors a slanted grain into chevrons, so responses from farther in take their place.
    for octave, responses in enumerate(octaves):
        down, across = (
            min(round(4 * 2**octave * count / pixels), (count - 1) // 3)
            for count, pixels in zip(samples, picture.grey.shape, strict=True)
        )
        inner = responses[:, down : samples[0] - down, across : samples[1] - across]
        responses[:] = np.pad(inner, ((0, 0), (down, down), (across, across)), "reflect")
    return np.concatenate(octaves)


def _tokens(deepest: int, picture: Picture, grid: Grid) -> Floats:
    """DINOv2's patch tokens at each depth up to `deepest`, of unit length and concatenated."""
    by_depth = DINOV2_SMALL.tokens([picture], grid, deepest=deepest)
    return np.concatenate([unit_length(one.patches[0]) for one in by_depth.values()], axis=-1)


def _filter_energies(picture: Picture, grid: Grid) -> Floats:
    """The log RMS of the positive and of the negative part of each response, and mean chroma."""
    rows, columns = grid
    picture = replace(picture, pixels=resize(picture.pixels, columns * CELL, rows * CELL))
    responses = filter_responses(picture, (rows * _FILTER_SAMPLES, columns * _FILTER_SAMPLES))
    parts = np.concatenate([responses.clip(0), responses.clip(None, 0)])
    energies = [np.log(resize(part**2, columns, rows) + 1e-5) / 2 for part in parts]
    chroma = log_channels(replace(picture, pixels=picture.rgb))[1:]
    return np.stack([*energies, *(resize(one, columns, rows) for one in chroma)], axis=-1)


_, _MIDDLE, _LATE = DINOV2_SMALL.depths
_SMALL_WINDOWS, _LARGE_WINDOWS = Cutting(window=22, overlap=1), Cutting(window=64, overlap=2)

VIEWS = {
    "network": (
        View(partial(_tokens, _MIDDLE), _SMALL_WINDOWS, 1, is_centred=True, whitening=1.0),
        View(partial(_tokens, _LATE), _SMALL_WINDOWS, 2, is_centred=False, whitening=0.5),
    ),
    "filters": (
        View(_filter_energies, _LARGE_WINDOWS, 1, is_centred=True, whitening=1.0),
        View(_filter_energies, _LARGE_WINDOWS, 2, is_centred=False, whitening=0.5),
    ),
}
"""The fine and the coarse view, by the name of their features. Saved models depend on them."""
