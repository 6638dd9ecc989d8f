"""Finds a part's period, as a sharp peak of its power spectrum.

The spectrum is the Fourier transform of the tapered autocovariance (the Blackman–Tukey estimate).
So it holds for a region of any outline, and for a pattern at any angle.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.measuring.covariance import Covariance
from graindex.analysis.measuring.units import Scale
from graindex.analysis.shape.streaks import parabola_peak
from graindex.core.arrays import Floats, Integers

_LEAST_SHARE = 0.005
"""Of the variance, which a wave must hold."""
_PROMINENCE = 8
"""How many times stronger a peak is than the spectrum at lower and at higher frequencies."""
_BOX_VARIANCE = 0.2
"""The relative variance of the estimate for a whole rectangle, to which that applies."""
_LEAST_CYCLES = 1.4
"""Within the longest lag, which is half the side."""
_AS_STRONG = 0.1
"""The longest wave with this share of the strongest one's power is the fundamental."""
_ENOUGH_PAIRS = 0.1
"""Lags with a smaller share of the pairs of lag 0 are noisy, and are faded out."""
_CANDIDATES = 48


class _Wave(NamedTuple):
    """A sinusoid: its cycles per pixel down and across, and its variance."""

    down: float
    across: float
    power: float


def period(levels: Sequence[Covariance], scale: Scale) -> dict[str, float]:
    """The length, direction and share of the variance of a part's fundamental wave, if any."""
    variance = levels[0].variance
    waves = [wave for level in levels for wave in _waves(level, _LEAST_SHARE * variance)]
    if not waves:
        return {}
    least = _AS_STRONG * max(wave.power for wave in waves)
    up, right, power = min(
        ((-one.down / scale.height, one.across / scale.width, one.power) for one in waves),
        key=lambda wave: math.hypot(*wave[:2]) if wave[2] >= least else math.inf,
    )
    return {
        "period": 1 / math.hypot(up, right),
        "period_direction": math.degrees(math.atan2(up, right)),
        "period_strength": min(1, power / variance),
    }


def _waves(level: Covariance, least_power: float) -> Iterator[_Wave]:
    """The prominent peaks of the spectrum at one resolution."""
    if min(level.reach) < 2:
        return
    taper = _taper(level)
    spectrum = _spectrum(level, taper)
    # A region with gaps has fewer pairs than its box: peaks are wider, and chance ones higher.
    reach = np.multiply(level.reach, math.sqrt(taper.sum() / math.prod(level.reach)))
    variance = (taper**2 / np.maximum(level.pairs, 1)).sum()
    prominence = _PROMINENCE * max(1, variance / _BOX_VARIANCE)
    surrounded = np.pad(spectrum, 1, mode="wrap")
    is_peak = spectrum == cv2.dilate(surrounded, np.ones((3, 3), np.uint8))[1:-1, 1:-1]
    is_peak[len(spectrum) // 2 + 1 :] = False  # The spectrum is symmetric.
    peaks = np.argwhere(is_peak & (spectrum >= least_power))
    shape = np.array(spectrum.shape)
    for peak in peaks[np.argsort(-spectrum[tuple(peaks.T)])[:_CANDIDATES]]:
        offsets, power = _summit(surrounded, peak + 1)
        bins = (peak + offsets + shape / 2) % shape - shape / 2
        cycles = math.hypot(*(bins / shape * reach))
        if cycles >= _LEAST_CYCLES and power > prominence * _background(spectrum, bins, cycles):
            down, across = bins / shape / level.reduction
            yield _Wave(down, across, power)


def _taper(level: Covariance) -> Floats:
    """The weight of each lag: a Hann window, lowered where there are few pairs."""
    hann = np.outer(*(np.hanning(side) for side in level.values.shape))
    support = np.minimum(1, level.pairs / (_ENOUGH_PAIRS * level.pairs[level.reach]))
    return np.asarray(hann * support * np.isfinite(level.values))


def _spectrum(level: Covariance, taper: Floats) -> Floats:
    """The power spectrum, scaled so that a sinusoid's peak is its variance. Index 0 is DC."""
    height, width = level.values.shape
    padded = np.zeros([cv2.getOptimalDFTSize(4 * one) for one in level.reach], np.float32)
    padded[:height, :width] = np.nan_to_num(level.values) * taper
    centred = np.roll(padded, np.negative(level.reach), (0, 1))
    transform = cv2.dft(centred, flags=cv2.DFT_COMPLEX_OUTPUT)[..., 0]
    return np.asarray(transform * (2 / float(taper.sum())))


def _summit(spectrum: Floats, peak: Integers) -> tuple[Floats, float]:
    """The offset and the height of a peak between bins, by a parabola along each axis."""
    y, x = peak
    lines = np.array([spectrum[y - 1 : y + 2, x], spectrum[y, x - 1 : x + 2]]) / spectrum[y, x]
    # A power between the plain parabola and the Gaussian fits a Hann taper's lobe best.
    before, top, after = np.maximum(lines, 0).T ** 0.25
    offsets = parabola_peak(before, top, after)
    rises = (1 + (after - before) * offsets / 4) ** 4
    return offsets, float(spectrum[y, x] * rises.prod())


def _background(spectrum: Floats, bins: Floats, cycles: float) -> float:
    """The typical power beside a peak on its ray from DC, on the side where that is greater.

    Streaks give a ridge along the ray, and uneven light a slope, and neither is a period.
    """
    lobe = 1 / cycles  # The taper's half-width, as a share of the peak's frequency.
    steps = np.linspace(lobe, max(lobe, 0.5), 15)
    places = np.rint(np.multiply.outer(bins, [1 - steps, 1 + steps])).astype(np.intp)
    beside = spectrum[places[0] % len(spectrum), places[1] % spectrum.shape[1]]
    return float(np.median(np.abs(beside), axis=1).max())
