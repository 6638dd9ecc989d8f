"""Finds the scale at which an image looks most like a model's training images."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from graindex.analysis.grid import FeatureGrid
from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.pooling import Cells
from graindex.core.arrays import Floats
from graindex.core.threads import each_in_threads
from graindex.indexer.decoding.large_image import LargeImage
from graindex.indexer.decoding.picture import Box, Grid, Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures

CELL_PIXELS = 14
"""More pixels than this along a cell add nothing to its features."""

_HELD_PIXELS = 4096 * 4096
_FINEST_CELL = 4.0
_PROBES, _PROBE_CELLS, _PROBE_SIGMA = 6, 16, 0.045
_PROBE_STEP = np.array([0.7549, 0.5698])  # The R2 sequence, which spreads points evenly.

_MOSTLY, _SOME = 0.5, 0.03
"""Shares of familiar cells: so many in the whole image end the search, and a scale needs some."""

_LEAST_GAIN, _PAST_PEAK = 1.15, 0.85
"""Ratios of mean cosines: a scale must beat the whole image's, and one below the best ends it."""

_BIAS = 0.25
"""Octaves by which the peak is too fine, since a finer probe crosses fewer borders."""

_Probe: TypeAlias = tuple[Picture, Grid]


@dataclass(frozen=True, eq=False)
class OpenedImage:
    """An image to be named.

    Attributes:
        picture: all of it, at working size.
        load: `loader.load` of the image, which takes `box` and `max_pixels`.
    """

    picture: Picture
    load: Callable[..., Picture]

    @cached_property
    def large(self) -> LargeImage:
        """Its parts. The overview is in full up to `_HELD_PIXELS`, and else a quarter of that."""
        if self.picture.reduction == 1:
            return LargeImage(self.picture)
        pixels = math.prod(self.picture.size)
        held = pixels if pixels <= _HELD_PIXELS else _HELD_PIXELS // 4
        return LargeImage(self.load(max_pixels=held), self.load)


def matching_cell_size(
    image: OpenedImage, whole: Cells, mixtures: Mixtures, least_cosine: float
) -> float | None:
    """The side of a cell, in pixels of the original, at which cells best fit their classes.

    A few windows are probed at each octave, and the fit is their cells' mean whitened cosine with
    the best class. A parabola through the best octave and its neighbours gives the peak.

    Args:
        whole: the cells of the whole image, at working size.
        least_cosine: a cell with less is unfamiliar.

    Returns:
        None if no scale is clearly better than that of `whole`.
    """
    cosines = mixtures.best(whole.gaussian()[whole.inside])[1]
    if math.isfinite(least_cosine) and np.mean(cosines >= least_cosine) >= _MOSTLY:
        return None
    coarsest = math.sqrt(math.prod(image.picture.size) / math.prod(whole.grid))
    fits, best = [float(cosines.mean())], 0
    probes = (_probes(image.large, number, coarsest) for number in range(_PROBES))
    for octave, windows in enumerate(zip(*probes, strict=True), 1):
        if not (visible := [one for one in windows if one is not None]):
            break
        vectors = each_in_threads(partial(_pooled, whole.dense), visible)
        cosines = mixtures.best(np.vstack([*vectors]))[1]
        fits.append(float(cosines.mean()))
        is_familiar = np.mean(cosines >= least_cosine) >= _SOME
        if is_familiar and fits[-1] > max(fits[best], _LEAST_GAIN * fits[0]):
            best = octave
        elif best and math.isfinite(least_cosine) and fits[-1] < _PAST_PEAK * fits[best]:
            break
    if not best:
        return None
    octaves = best - _BIAS
    if best + 1 < len(fits):
        rise, fall = (max(fits[best] - fits[best + side], 1e-6) for side in (-1, 1))
        octaves += (rise - fall) / (2 * (rise + fall))
    return float(coarsest / 2**octaves)


def _probes(image: LargeImage, number: int, cell_size: float) -> Iterator[_Probe | None]:
    """The nth window at each octave finer than `cell_size`, or None where it is transparent.

    Each window lies within the one before, so the file is read at most once.
    """
    size, place = np.array(image.overview.size), (0.5 + number * _PROBE_STEP) % 1
    held, origin = image, np.zeros(2, int)
    while (cell_size := cell_size / 2) >= _FINEST_CELL:
        sides = np.minimum(size, round(_PROBE_CELLS * cell_size))
        corner, reduction = (place * (size - sides)).astype(int), cell_size / CELL_PIXELS
        box = Box(*corner.tolist(), *sides.tolist())
        is_blurred = held is image and image.overview.reduction > max(1, reduction)
        if is_blurred and (sharp := image.part(box)):
            held, origin = LargeImage(sharp), corner
        part = held.part(Box(*(corner - origin).tolist(), *sides.tolist()), reduction)
        columns, rows = np.maximum(np.rint(sides / cell_size), 1).astype(int).tolist()
        yield None if part is None else (part, (rows, columns))


def _pooled(dense: DenseFeatures, probe: _Probe) -> Floats:
    """The (cells, length) vectors of a window's cells that are not transparent."""
    cells = Cells.of(FeatureGrid(probe[0], dense, probe[1]))
    return np.asarray(cells.gaussian(_PROBE_SIGMA)[cells.inside])
