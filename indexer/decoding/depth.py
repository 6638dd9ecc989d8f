"""Infer how many bits are in use in 16-bit samples.

Cameras and microscopes often store 10, 12 or 14 bits in 16 without saying so in the header.
"""

import numpy as np

from graindex.indexer.decoding.raster import Raster, Samples
from graindex.indexer.decoding.tone import SENSOR_DEPTHS

_ANNOTATION = 0xFF00
"""The least value of a burnt-in white scale bar or caption: 8-bit white, shifted to 16 bits."""

_EDGE_SHARE = 0.01
"""Beside such an annotation, this share of the other samples may be its antialiased edges."""


class SampleTally:
    """Counts the 16-bit samples of a raster that lie beyond each of the `SENSOR_DEPTHS`."""

    def __init__(self, raster: Raster) -> None:
        self._pixels = raster.width * raster.height
        self._others = self._annotated = self._alpha_peak = 0
        self._beyond = dict.fromkeys(SENSOR_DEPTHS, 0)

    def add(self, strip: Samples) -> None:
        """Count a strip of (rows, width, channels) samples."""
        if strip.shape[2] in (2, 4):
            self._alpha_peak = max(self._alpha_peak, int(strip[..., -1].max()))
            strip = strip[..., :-1]
        annotated = int(np.count_nonzero(strip >= _ANNOTATION))
        self._annotated += annotated
        self._others = self._pixels * strip.shape[2] - self._annotated
        for depth in SENSOR_DEPTHS[:-1]:
            self._beyond[depth] += int(np.count_nonzero(strip >= 2**depth)) - annotated

    def least_depth(self) -> int:
        """The least depth that holds every sample but those of an annotation."""
        return self._depth_holding(all_but=_EDGE_SHARE * self._others if self._annotated else 0)

    def needs_all_bits(self) -> bool:
        """Whether `least_depth` will be 16, whatever the strips that are still to come."""
        return self._depth_holding(all_but=_EDGE_SHARE * self._others) == 16

    def fits(self, depth: int) -> bool:
        """Whether a depth holds at least half the samples. If not, they are of another camera."""
        return depth >= self._depth_holding(all_but=self._others / 2)

    def _depth_holding(self, *, all_but: float) -> int:
        """The least depth that holds the alpha, and all but this many colour samples."""
        return next(
            depth
            for depth, beyond in self._beyond.items()
            if beyond <= all_but and self._alpha_peak < 2**depth
        )


def measure_depth(raster: Raster) -> int:
    """The `SampleTally.least_depth` of a raster. A true 16-bit image shows it in its first rows."""
    raster.check_memory()
    tally = SampleTally(raster)
    for strip in raster.strips():
        tally.add(strip)
        if tally.needs_all_bits():
            break
    return tally.least_depth()
