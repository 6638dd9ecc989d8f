"""Five qualities that people sort textures by. Every image gets them; no ranking uses them.

The first four are those of Tamura, Mori and Yamawaki (1978), read here off the power spectrum.
"""

from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Vector

SIDE = 192
"""The spectrum is that of a square which is resampled to this side."""

_LONGEST_PERIOD = SIDE * 3 // 8
_FLAT = 0.002
"""A deviation of luma below this is rounding, not pattern."""

_DOWN, _ACROSS = np.meshgrid(np.fft.fftfreq(SIDE), np.fft.rfftfreq(SIDE), indexing="ij")
_FREQUENCY = np.hypot(_ACROSS, _DOWN)
# Weighting by frequency suppresses uneven lighting.
_FREQUENCY_WEIGHT = (_FREQUENCY * (_FREQUENCY < 0.5)).astype(np.float32)
# The first column of a real FFT holds each frequency twice.
_COLUMN_WEIGHT = np.where(_ACROSS == 0, 0.5, 1)
# `_MOMENTS` sums a power spectrum to its total, coarseness, and 2nd and 4th angular harmonics.
_OCTAVES = -np.log2(2 * _FREQUENCY.clip(2 / SIDE)) / np.log2(SIDE / 4)
_HARMONICS = [wave(n * np.arctan2(_DOWN, _ACROSS)) for n in (2, 4) for wave in (np.cos, np.sin)]
_MOMENTS = np.array(
    [(_COLUMN_WEIGHT * part).ravel() for part in (1, _OCTAVES, *_HARMONICS)], np.float32
)
# A window against leakage, and its autocorrelation, which is divided out of the image's.
_TAPER = np.sqrt(np.sin(np.pi * (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE))
_TAPER_OVERLAP = np.fft.irfft(np.abs(np.fft.rfft(_TAPER)) ** 2) / np.square(_TAPER).sum()
_LAGS = np.arange(-_LONGEST_PERIOD, _LONGEST_PERIOD + 1)
_LEAST_OVERLAP = 0.6
"""The floor of a mask's autocorrelation, by which the image's is divided."""


class Qualities(NamedTuple):
    """Perceptual qualities of a texture, each from 0 to 1.

    Attributes:
        coarseness: the size of the grain against the image, from fine sand to boulders.
        contrast: twice the standard deviation of luma.
        directionality: how far edges keep to one direction, or to two at a right angle.
        regularity: how well the image matches itself when shifted by its best period.
        seamlessness: how little the joins show when it is tiled, judged at working size.
    """

    coarseness: float
    contrast: float
    directionality: float
    regularity: float
    seamlessness: float


def measure(picture: Picture) -> Qualities:
    """The qualities of a picture. Those from the spectrum are of its central square.

    A plain ground around a product counts only for seamlessness.
    """
    grey = picture.without_ground.grey
    side = min(grey.shape)
    top, left = ((length - side) // 2 for length in grey.shape)
    square = resize(grey[top : top + side, left : left + side], SIDE, SIDE)
    contrast = 2 * float(cv2.meanStdDev(grey)[1].item())
    coarseness, directionality, regularity = spectral_qualities(square) or (0, 0, 0)
    seamless = seamlessness(picture.grey)
    return Qualities(coarseness, min(contrast, 1), directionality, regularity, seamless)


def spectral_qualities(square: Floats, inside: Flags | None = None) -> list[float] | None:
    """Coarseness, directionality and regularity of (SIDE, SIDE) luma; None if it is flat.

    Args:
        inside: the pixels that count. The autocorrelation is divided by that of this mask, so that
            its outline adds nothing to the spectrum.
    """
    counted = square if inside is None else square[inside]
    if counted.std() < _FLAT:
        return None
    taper = np.outer(_TAPER, _TAPER)
    window = taper if inside is None else taper * inside
    power = _power((square - counted.mean()) * window)
    if inside is not None:
        overlap = np.fft.irfft2(_power(window)) / np.outer(_TAPER_OVERLAP, _TAPER_OVERLAP)
        restored = np.fft.irfft2(power) / np.maximum(overlap / overlap[0, 0], _LEAST_OVERLAP)
        power = np.fft.rfft2(restored).real
    power = power * _FREQUENCY_WEIGHT
    total, *moments = _MOMENTS @ power.ravel()
    coarseness, *harmonics = np.array(moments) / total
    directionality = max(np.hypot(*harmonics[:2]), np.hypot(*harmonics[2:]))
    return [float(np.clip(one, 0, 1)) for one in (coarseness, directionality, _regularity(power))]


def seamlessness(grey: Floats) -> float:
    """How little the worse of the two joins shows when (height, width) luma is tiled, 0 to 1."""
    return min(_seamlessness(grey), _seamlessness(grey.T))


def _power(image: Floats) -> Floats:
    return np.asarray(np.square(np.abs(np.fft.rfft2(image))))


def _regularity(power: Floats) -> float:
    """The greatest autocorrelation at any lag, less that at half the lag if that is positive.

    Without the second term, a smooth image or a straight grain would pass for a repeating one.
    """
    correlation = np.fft.irfft2(power)
    down, across = _LAGS[_LONGEST_PERIOD:], _LAGS
    whole, half = (
        correlation[rows][:, columns] / np.outer(_TAPER_OVERLAP[rows], _TAPER_OVERLAP[columns])
        for rows, columns in ((down, across), (down // 2, across // 2))
    )
    return float(np.minimum(whole, whole - half).max() / correlation[0, 0])


def _seamlessness(grey: Floats) -> float:
    """The typical step between adjacent rows over the step from last to first, capped at 1."""
    height, width = grey.shape
    if height < 2:
        return 1.0
    rows = np.append(np.linspace(1, height - 1, 32).astype(int), 0)
    steps = grey[rows] - grey[rows - 1]
    ratios = []
    # Averaged along the join, grain cancels, and a change of shade stands out.
    for lines in (steps, resize(steps, max(1, width // 8), len(rows))):
        sizes = np.abs(lines).mean(axis=1) + _FLAT
        usual = max(np.sort(sizes[:-1])[-8], sizes[0], sizes[-2])
        ratios.append(min(1, usual / sizes[-1]))
    return float(np.sqrt(np.prod(ratios)))


DESCRIPTOR = Descriptor(
    name="measured qualities",
    compute=lambda picture: np.array(measure(picture)),
    form=Vector(len(Qualities._fields)),
    parameters={"side": SIDE, "longest_period": _LONGEST_PERIOD},
    sees_frame=True,  # A slab's frame may be its joint, and so part of the tiling.
)
