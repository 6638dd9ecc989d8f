"""Statistics of a part's grey levels: their histogram, and Haralick's co-occurrence features."""

import math

import numpy as np

from graindex.analysis.measuring.parts import Part, zero_filled
from graindex.core.arrays import Floats, Integers
from graindex.indexer.descriptors import glcm

HARALICK_COLUMNS = [
    f"haralick_{name}_{distance}"
    for name in (*glcm.STATISTICS, "entropy")
    for distance in glcm.DISTANCES
]

_WHITE = 2**16 - 1
_LEAST_PAIRS = 32


class Histogram:
    """The exact distribution of a part's luma, rounded to 16 bits.

    Attributes:
        tones: the values that occur, in ascending order, from 0 to 65,535.
        counts: the pixels that have each, which add up to `pixels`.
    """

    def __init__(self, part: Part) -> None:
        counts = np.zeros(_WHITE + 1, np.int64)
        for block in part.blocks():
            counts += np.bincount(_tones(block.luma[np.isfinite(block.luma)]), None, len(counts))
        self.tones = np.flatnonzero(counts)
        self.counts = counts[self.tones]
        self.pixels = int(self.counts.sum())

    def mean_and_deviation(self) -> tuple[float, float]:
        """Of luma, from 0 to 1."""
        mean = float(self.tones @ self.counts / self.pixels)
        variance = np.square(self.tones - mean) @ self.counts / self.pixels
        return mean / _WHITE, math.sqrt(variance) / _WHITE

    def span(self) -> tuple[float, float]:
        """The least and the greatest luma, rounded outwards."""
        return (int(self.tones[0]) - 0.5) / _WHITE, (int(self.tones[-1]) + 0.5) / _WHITE

    def step(self) -> float:
        """The step to which luma was rounded: the least gap between tones, and 1/255 at most."""
        return float(np.diff(self.tones).min(initial=_WHITE // 255)) / _WHITE

    def levels(self) -> Integers:
        """The table from each 16-bit tone to one of `glcm.LEVELS` equally frequent levels."""
        ranks = np.floor(glcm.QUANTILES * (self.pixels - 1))
        edges = self.tones[np.searchsorted(self.counts.cumsum(), ranks, side="right")]
        widths = np.diff([-1, *edges, _WHITE])
        return np.arange(glcm.LEVELS, dtype=np.uint8).repeat(widths)


def haralick_features(part: Part, histogram: Histogram) -> dict[str, float]:
    """Each of `HARALICK_COLUMNS`: a co-occurrence statistic's mean over four angles.

    Only pairs with both pixels in the part count. A distance with too few at any angle is left out.
    """
    table, margin = histogram.levels(), max(glcm.DISTANCES)
    counts = np.zeros(1)
    for block in part.blocks(margin=margin):
        luma, inside = zero_filled(block.luma)
        levels = np.where(inside, table[_tones(luma)], glcm.LEVELS)
        own = np.pad(levels[margin:-margin, margin:-margin], margin, constant_values=glcm.LEVELS)
        counts = counts + glcm.cooccurrences(own, levels)
    has_pairs = counts.sum(axis=(2, 3)).min(axis=1) >= 2 * _LEAST_PAIRS  # Each counts both ways.
    return {
        f"haralick_{name}_{distance}": float(by_angle.mean())
        for name, values in glcm.matrix_statistics(counts).items()
        for distance, by_angle, is_known in zip(glcm.DISTANCES, values, has_pairs, strict=True)
        if is_known
    }


def _tones(luma: Floats) -> Integers:
    return np.asarray(np.rint(luma * _WHITE), np.uint16)
