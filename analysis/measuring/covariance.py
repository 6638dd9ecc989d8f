"""The autocovariance of a part's luma at all lags, and the grain size that follows from it.

Each lag is averaged over the pairs of pixels that both lie inside the part, so its outline does not
enter. Short lags are measured at full resolution, and longer ones on reduced copies.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander

from graindex.analysis.measuring.parts import BLOCK_SIDE, Block, Part, zero_filled
from graindex.analysis.measuring.units import Scale
from graindex.core.arrays import Floats

_REDUCTION = 8
_LEAST_SIDE = 8
_LEAST_PAIRS = 16
_TERMS = np.array([(down, across) for down in range(3) for across in range(3 - down)])
"""The powers of y and x in each term of a quadratic surface."""

_DISC_HALF_LAG = 0.404
"""Shifted by this share of its diameter, a disc overlaps half of itself."""
_LEAST_RESOLVED, _CHANCE_RESOLVED = 0.05, 8
"""Grains hold at least this share of the variance, and this over the root of the pixels."""
_GRAINS_ACROSS = 3
_RAYS = (np.arange(36) + 0.5) * np.pi / 36


class Covariance(NamedTuple):
    """The autocovariance at one resolution. Its arrays have odd sides, with lag 0 in the middle.

    Attributes:
        values: the mean product at each lag; NaN where there are too few pairs.
        pairs: the number of pairs of pixels at each lag.
        reduction: the image's pixels per step of lag.
        extreme: the largest magnitude of a value that went into the products.
    """

    values: Floats
    pairs: Floats
    reduction: int
    extreme: float

    @property
    def reach(self) -> tuple[int, int]:
        """The longest lag down and across, and so the index of lag 0."""
        return len(self.values) // 2, self.values.shape[1] // 2

    @property
    def variance(self) -> float:
        return float(self.values[self.reach])


def covariances(part: Part) -> list[Covariance]:
    """The autocovariance of a part less its shading, at full resolution and then ever coarser."""
    levels = [_covariance(part, 1)]
    while max(part.luma.shape) > BLOCK_SIDE and min(part.luma.shape) >= _REDUCTION * _LEAST_SIDE:
        part = Part(part.reduced(_REDUCTION))
        if np.count_nonzero(np.isfinite(part.luma)) < _LEAST_SIDE**2:
            break
        levels.append(_covariance(part, _REDUCTION * levels[-1].reduction))
    return levels


def grain_size(levels: Sequence[Covariance], scale: Scale) -> dict[str, float]:
    """The diameter of the scattered discs whose autocovariance falls to half at the same distance.

    The autocovariance is averaged over direction. It is left out if pixel noise is all there is,
    or if the part is only a few grains wide.
    """
    pixels = levels[0].pairs[levels[0].reach]
    resolved = _resolved_variance(levels[0])
    least = max(_LEAST_RESOLVED, _CHANCE_RESOLVED / math.sqrt(pixels))
    if not resolved > least * levels[0].variance:
        return {}
    for level in levels:
        distances, profile = _radial_profile(level, resolved, scale)
        if len(below := np.flatnonzero(profile < resolved / 2)):
            crossing = [below[0], below[0] - 1]
            size = np.interp(resolved / 2, profile[crossing], distances[crossing]) / _DISC_HALF_LAG
            fits = (_GRAINS_ACROSS * size) ** 2 <= pixels * scale.width * scale.height
            return {"grain_size": float(size)} if fits else {}
    return {}


def _covariance(part: Part, reduction: int) -> Covariance:
    """Sum the power spectra of a part's blocks and of their masks, and divide their transforms."""
    shading = _shading(part)
    powers: Floats = np.zeros(1)
    extreme = 0.0
    for block in part.blocks():
        down, across = _coordinate_powers(block, part, degree=2)
        detail, inside = zero_filled(block.luma - down @ shading @ across.T)
        extreme = max(extreme, float(np.abs(detail).max()))
        reach = np.minimum(detail.shape, part.luma.shape) // 2
        padded = np.zeros([cv2.getOptimalDFTSize(int(one)) for one in detail.shape + reach])
        spectra = []
        for plane in (detail, inside):
            padded[: len(plane), : plane.shape[1]] = plane
            spectrum = cv2.dft(padded, nonzeroRows=len(plane))
            spectra.append(cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True))
        powers = powers + np.array(spectra)
    lags = np.ix_(*(np.arange(-one, one + 1) for one in reach))
    products, pairs = (
        np.asarray(cv2.idft(powers[one], flags=cv2.DFT_SCALE))[lags] for one in (0, 1)
    )
    values = products / np.where(pairs >= _LEAST_PAIRS, pairs, np.nan)
    return Covariance(values, pairs, reduction, extreme)


def _shading(part: Part) -> Floats:
    """The least-squares quadratic surface through a part's luma: (3, 3) factors of yⁱ xʲ."""
    moments = np.zeros((2, 5, 5))
    for block in part.blocks():
        down, across = _coordinate_powers(block, part, degree=4)
        moments += [down.T @ plane @ across for plane in zero_filled(block.luma)]
    of_luma, of_mask = moments
    normal = of_mask[tuple((_TERMS[:, None] + _TERMS).T)]
    factors = np.zeros((3, 3))
    factors[tuple(_TERMS.T)] = np.linalg.lstsq(normal, of_luma[tuple(_TERMS.T)], rcond=1e-10)[0]
    return factors


def _coordinate_powers(block: Block, part: Part, *, degree: int) -> list[Floats]:
    """Powers of y for a block's rows and of x for its columns. Both span −1 to 1 over the part."""
    axes = zip((block.top, block.left), block.luma.shape, part.luma.shape, strict=True)
    return [
        polyvander(2 * (start + np.arange(count)) / length - 1, degree)
        for start, count, length in axes
    ]


def _resolved_variance(level: Covariance) -> float:
    """The variance without pixel noise, extrapolated to lag 0 from lags 1 and 2; NaN if unknown."""
    (y, x), values = level.reach, level.values
    if min(y, x) < 2:
        return math.nan
    one, two = ((values[y + lag, x] + values[y, x + lag]) / 2 for lag in (1, 2))
    return float(np.minimum(2 * one - two, level.variance))


def _radial_profile(level: Covariance, at_zero: float, scale: Scale) -> tuple[Floats, Floats]:
    """Distances in the scale's unit, and the mean autocovariance at each.

    They end where pairs of pixels are lacking in some direction.
    """
    values = level.values.astype(np.float32)
    values[level.reach] = at_zero
    y, x = level.reach
    height, width = level.reduction * scale.height, level.reduction * scale.width
    distances = np.arange(0, min(y * height, x * width), min(height, width) / 2)
    rows = (y + np.outer(np.sin(_RAYS), distances / height)).astype(np.float32)
    columns = (x + np.outer(np.cos(_RAYS), distances / width)).astype(np.float32)
    profile = np.asarray(cv2.remap(values, columns, rows, cv2.INTER_LINEAR)).mean(axis=0)
    is_known = np.logical_and.accumulate(np.isfinite(profile))
    return distances[is_known], profile[is_known]
