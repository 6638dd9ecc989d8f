"""Finds the scale at which an image looks most like a model's training images."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.pooling import Cells
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Box, Picture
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


@dataclass(frozen=True, eq=False)
class Source:
    """An image whose parts can be read at any resolution.

    Attributes:
        picture: all of it, at working size.
        load: `loader.load` of the image, which takes `box` and `max_pixels`.
    """

    picture: Picture
    load: Callable[..., Picture]

    @cached_property
    def overview(self) -> Picture:
        """All of it: in full up to `_HELD_PIXELS`, and otherwise with a quarter as many."""
        pixels = math.prod(self.picture.size)
        if self.picture.reduction == 1:
            return self.picture
        return self.load(max_pixels=pixels if pixels <= _HELD_PIXELS else _HELD_PIXELS // 4)

    def is_held(self, cell_size: float) -> bool:
        """Whether the overview is sharp enough for cells of this many pixels."""
        return self.overview.reduction <= max(1, cell_size / CELL_PIXELS)

    def part(self, box: Box, cell_size: float) -> Picture | None:
        """The pixels in a box, enough for cells of `cell_size`; None if all are transparent."""
        if not (part := _visible(self.overview.crop(box))):
            return None
        most = math.ceil(box.width * box.height / max(1, cell_size / CELL_PIXELS) ** 2)
        return part.shrunk(most) if self.is_held(cell_size) else self.load(box=box, max_pixels=most)


def matching_cell_size(
    source: Source, whole: Cells, mixtures: Mixtures, least_cosine: float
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
    coarsest = math.sqrt(math.prod(source.picture.size) / math.prod(whole.grid))
    fits, best = [float(cosines.mean())], 0
    probes = (_probe(source, whole.dense, number, coarsest) for number in range(_PROBES))
    for octave, windows in enumerate(zip(*probes, strict=True), 1):
        if not (visible := [one for one in windows if one is not None]):
            break
        cosines = mixtures.best(np.vstack(visible))[1]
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


def _probe(
    source: Source, dense: DenseFeatures, number: int, cell_size: float
) -> Iterator[Floats | None]:
    """A window's pooled (cells, length) vectors, or None if it is transparent, at each octave.

    The first is an octave finer than `cell_size`. Each window lies within the one before, so the
    file is read at most once.
    """
    size, place = np.array(source.picture.size), (0.5 + number * _PROBE_STEP) % 1
    held: Picture | None = source.overview
    origin = np.zeros(2, int)
    while (cell_size := cell_size / 2) >= _FINEST_CELL:
        sides = np.minimum(size, round(_PROBE_CELLS * cell_size))
        corner = (place * (size - sides)).astype(int)
        if held is source.overview and not source.is_held(cell_size):
            held, origin = source.part(Box(*corner.tolist(), *sides.tolist()), 1), corner
        part = held and _visible(held.crop(Box(*(corner - origin).tolist(), *sides.tolist())))
        if part is None:
            yield None
            continue
        columns, rows = np.maximum(np.rint(sides / cell_size), 1).astype(int).tolist()
        part = part.shrunk(rows * columns * CELL_PIXELS**2)
        features = dense.compute(part, (rows, columns)) * part.mask_at((rows, columns))[..., None]
        cells = Cells(dense, (rows, columns), features.reshape(rows * columns, -1))
        yield cells.gaussian(_PROBE_SIGMA)[cells.inside]


def _visible(picture: Picture) -> Picture | None:
    return picture if picture.mask is None or picture.mask.any() else None
