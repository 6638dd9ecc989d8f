"""Local power spectra of a picture, in log-polar bins of frequency and direction."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, resize

RINGS, SECTORS = 6, 12

_ANALYSED_PIXELS = 512 * 512
_WINDOW, _STRIDE = 48, 24
_LOWEST, _HIGHEST = 2.5 / _WINDOW, 0.26  # Above this, blur and noise outweigh the texture.
_FAINTEST = 1 / 255
"""A window with a smaller standard deviation shows only rounding noise, and is left out."""


class Spectra(NamedTuple):
    """The power spectra at n places of a picture.

    Attributes:
        places: (n, 2), as x and y in pixels of the original.
        frequencies: (bins, 2), in cycles per analysed pixel, ring by ring.
        powers: (n, bins), the logarithm of each bin's share of the power.
    """

    places: Floats
    frequencies: Floats
    powers: Floats


def local_spectra(picture: Picture, *, places: int) -> Spectra:
    """Estimate spectra by Welch's method on a grid of about `places` points, less flat ones."""
    small = picture.shrunk(_ANALYSED_PIXELS)
    frequencies, pooling = _log_polar_bins()
    if min(small.grey.shape) < _WINDOW:
        return Spectra(np.empty((0, 2)), frequencies, np.empty((0, len(frequencies))))
    windows = sliding_window_view(small.grey, (_WINDOW, _WINDOW))[::_STRIDE, ::_STRIDE]
    y, x = np.indices(windows.shape[:2]) * _STRIDE + _WINDOW // 2
    textured = (windows.std(axis=(2, 3)) > _FAINTEST) & small.mask_at(small.grey.shape)[y, x]
    taper = cv2.createHanningWindow((_WINDOW, _WINDOW), cv2.CV_32F)
    tapered = windows * taper
    tapered -= taper * (tapered.sum(axis=(2, 3), keepdims=True) / taper.sum())
    powers = np.square(np.abs(np.fft.rfft2(tapered))).reshape(*x.shape, -1) @ pooling
    # Normalised, so that one window with a strong edge does not dominate the average.
    powers /= powers.sum(axis=2, keepdims=True) + 1e-12

    density = min(1.0, np.sqrt(places / x.size))
    down, across = (
        resize(np.eye(count, dtype=np.float32), count, max(1, round(count * density)))
        for count in windows.shape[:2]
    )
    stack = np.dstack([np.ones_like(x), x, y, powers]) * textured[..., None]
    pooled = (across @ np.tensordot(down, stack, 1)).reshape(-1, stack.shape[2])
    pooled = pooled[pooled[:, 0] > 0.5]
    pooled /= pooled[:, :1]
    return Spectra(pooled[:, 1:3] * small.reduction, frequencies, np.log(pooled[:, 3:] + 1e-9))


@cache
def _log_polar_bins() -> tuple[Floats, Floats]:
    """The bins' (bins, 2) centres, and the matrix that pools a half spectrum into them."""
    across, down = np.meshgrid(np.fft.rfftfreq(_WINDOW), np.fft.fftfreq(_WINDOW))
    terms = (across + 1j * down).reshape(-1, 1) + 1e-9
    radii = np.geomspace(_LOWEST, _HIGHEST, RINGS)
    centres = np.outer(radii, np.exp(1j * np.pi * np.arange(SECTORS) / SECTORS)).ravel()
    # Squaring a ratio makes opposite frequencies the same.
    offsets = np.log(np.square(terms / centres)) / 2
    weights = np.exp(-np.square(np.abs(offsets) / 0.16) / 2)
    weights[across.ravel() == 0] /= 2  # These terms alone appear with their opposites.
    weights /= weights.sum(axis=0)
    return np.column_stack([centres.real, centres.imag]), weights.astype(np.float32)
