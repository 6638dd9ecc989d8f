"""Measures the faults of a tile from its pixels alone. Images are grey, (height, width)."""

import cv2
import numpy as np
from scipy import ndimage

from graindex.core.arrays import Floats


def course_slip(image: Floats, pitch: float, *, wraps: bool = True) -> float:
    """The most by which horizontal courses miss anywhere, in courses: from 0 to 0.5.

    The phase of the bed joints is demodulated at each pixel, and compared with that three courses
    to the right and three below. So a jagged join counts wherever it runs, on the wrap or not.

    Args:
        pitch: about the height of a course, in pixels.
        wraps: if false, nothing is compared across the image's edges.
    """
    edges = np.abs(ndimage.gaussian_filter(image.astype(np.float32), 1.5, (1, 0), mode="wrap"))
    edges -= edges.mean()
    counts = np.arange(int(0.85 * len(image) / pitch), int(1.15 * len(image) / pitch) + 2)
    count = counts[np.abs(np.fft.rfft(edges, axis=0))[counts].mean(axis=1).argmax()]
    wave = np.exp(-2j * np.pi * count * np.arange(len(image)) / len(image))
    field = np.fft.ifft2(ndimage.fourier_gaussian(np.fft.fft2(edges * wave[:, None]), pitch))
    lag = round(3 * pitch)
    slips = np.array([np.angle(np.roll(field, -lag, axis) * field.conj()) for axis in (0, 1)])
    inside = slips if wraps else slips[:, lag // 2 : -3 * lag // 2, lag // 2 : -3 * lag // 2]
    return float(np.abs(inside).max() / (2 * np.pi))


def wrap_rank(tile: Floats) -> float:
    """The share of a tile's rows or columns that step less than its wrap, on the worse axis."""
    ranks = []
    for lines in (tile, tile.T):
        steps = np.abs(lines - np.roll(lines, 1, axis=0)).mean(axis=1)
        ranks.append(np.mean(steps[1:] < steps[0]))
    return float(max(ranks))


def motif_likeness(tile: Floats, pattern: Floats) -> float:
    """The correlation of the tile's worst window with its best match in the true pattern.

    Windows are a quarter of the pattern's side, and also cross the wrap. A broken motif matches
    nowhere. Both images are reduced, so that a stretch of a few percent counts little.
    """
    side, reduction = 24, min(pattern.shape) / 96
    repeated, whole = (
        cv2.resize(one, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        for one in (np.tile(tile, (3, 3)), pattern)
    )
    repeated, whole = (cv2.GaussianBlur(one, (0, 0), 1) for one in (repeated, whole))
    windows = (
        repeated[y : y + side, x : x + side]
        for y in range(side // 4, len(repeated) // 3 + side // 4, side // 2)
        for x in range(side // 4, repeated.shape[1] // 3 + side // 4, side // 2)
    )
    return min(
        float(cv2.matchTemplate(whole, window, cv2.TM_CCOEFF_NORMED).max())
        for window in windows
        if window.std() > whole.std() / 4
    )


def banding(tile: Floats, scale: float) -> float:
    """The range of the mean tone of rows or of columns, smoothed by a sigma of `scale` pixels.

    It is a share of the tile's mean, on the worse axis.
    """
    profiles = (ndimage.gaussian_filter1d(tile.mean(axis), scale, mode="wrap") for axis in (0, 1))
    return float(max(map(np.ptp, profiles)) / tile.mean())
