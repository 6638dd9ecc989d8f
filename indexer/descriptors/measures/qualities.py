"""Five qualities that people sort textures by. Every image gets them; no ranking uses them.

The first four are those of Tamura, Mori and Yamawaki (1978), read here off the power spectrum.
"""

from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Vector

_SIDE = 192
_LONGEST_PERIOD = _SIDE * 3 // 8
_FLAT = 0.002
"""A deviation of luma below this is rounding, not pattern."""

_DOWN, _ACROSS = np.meshgrid(np.fft.fftfreq(_SIDE), np.fft.rfftfreq(_SIDE), indexing="ij")
_FREQUENCY = np.hypot(_ACROSS, _DOWN)
# Weighting by frequency suppresses uneven lighting.
_FREQUENCY_WEIGHT = (_FREQUENCY * (_FREQUENCY < 0.5)).astype(np.float32)
# The first column of a real FFT holds each frequency twice.
_COLUMN_WEIGHT = np.where(_ACROSS == 0, 0.5, 1)
_OCTAVES = -np.log2(2 * _FREQUENCY.clip(2 / _SIDE)) / np.log2(_SIDE / 4)
_HARMONICS = [wave(n * np.arctan2(_DOWN, _ACROSS)) for n in (2, 4) for wave in (np.cos, np.sin)]
_MOMENTS = np.array(
    [(_COLUMN_WEIGHT * part).ravel() for part in (1, _OCTAVES, *_HARMONICS)], np.float32
)
_TAPER = np.sqrt(np.sin(np.pi * (np.arange(_SIDE, dtype=np.float32) + 0.5) / _SIDE))
_TAPER_OVERLAP = np.fft.irfft(np.abs(np.fft.rfft(_TAPER)) ** 2) / np.square(_TAPER).sum()
_LAGS = np.arange(-_LONGEST_PERIOD, _LONGEST_PERIOD + 1)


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
    """The qualities of a picture. Those from the spectrum are of its central square."""
    grey = picture.grey
    seamlessness = min(_seamlessness(grey), _seamlessness(grey.T))
    side = min(grey.shape)
    top, left = ((length - side) // 2 for length in grey.shape)
    square = resize(grey[top : top + side, left : left + side], _SIDE, _SIDE)
    contrast = 2 * float(cv2.meanStdDev(grey)[1].item())
    if square.std() < _FLAT:
        return Qualities(0, contrast, 0, 0, seamlessness)
    spectrum = np.fft.rfft2((square - square.mean()) * np.outer(_TAPER, _TAPER))
    power = np.square(np.abs(spectrum)) * _FREQUENCY_WEIGHT
    total, *moments = _MOMENTS @ power.ravel()
    coarseness, *harmonics = np.array(moments) / total
    directionality = max(np.hypot(*harmonics[:2]), np.hypot(*harmonics[2:]))
    values = coarseness, contrast, directionality, _regularity(power), seamlessness
    return Qualities(*np.clip(values, 0, 1).tolist())


def _regularity(power: Floats) -> float:
    """The highest autocorrelation at a lag, counted only as far as it dips at half that lag.

    Without the dip, a smooth image or a straight grain would pass for a repeating one.
    """
    correlation = np.fft.irfft2(power)
    down, across = _LAGS[_LONGEST_PERIOD:], _LAGS
    whole, half = (
        correlation[rows][:, columns] / np.outer(_TAPER_OVERLAP[rows], _TAPER_OVERLAP[columns])
        for rows, columns in ((down, across), (down // 2, across // 2))
    )
    return float(np.minimum(whole, whole - half).max() / correlation[0, 0])


def _seamlessness(grey: Floats) -> float:
    """The usual difference between adjacent rows over that between the last and first, up to 1."""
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
    parameters={"side": _SIDE, "longest_period": _LONGEST_PERIOD},
    sees_frame=True,  # It may be the joint of a single slab, which tiles with it.
)
