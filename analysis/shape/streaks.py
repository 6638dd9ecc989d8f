"""Finds the directions in which windows of a picture are streaked, from their power spectra.

Courses of rough brick and faint planks break into fragments for a line detector. But whatever is
straight across a window puts its power on one ray of the spectrum, by the Fourier slice theorem.
"""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, resize

_WINDOWS_ACROSS, _SMALLEST_WINDOW, _LARGEST_WINDOW = 3, 48, 96
_RAYS, _LOWEST_RING, _HIGHEST = 180, 5, 0.35
_BASELINE_RAYS = 31
_CHANCE = 0.4
"""The relative standard deviation of one term of white noise's interpolated spectrum."""

_LEAST_PROMINENCE = 3.5
"""How far a ray must stand above those around it, in standard deviations of chance."""


def streak_ends(picture: Picture) -> tuple[Floats, Floats]:
    """A segment through the middle of each window, along each direction that stands out in it.

    Returns:
        The (n, 2, 2) ends in pixels of the original, and the (n,) lengths in analysed pixels.
    """
    span = max(_SMALLEST_WINDOW, math.sqrt(picture.grey.size) / _WINDOWS_ACROSS)
    span = min(span, *picture.grey.shape)
    if span < _SMALLEST_WINDOW:
        return np.empty((0, 2, 2)), np.empty(0)
    side = int(min(span, _LARGEST_WINDOW)) // 2 * 2
    height, width = (round(length * side / span) for length in picture.grey.shape)
    tops, lefts = (
        np.linspace(0, n - side, round(2 * n / side) - 1).astype(int) for n in (height, width)
    )
    y, x = (grid.ravel() for grid in np.meshgrid(tops, lefts))
    windows = sliding_window_view(resize(picture.grey, width, height), (side, side))[y, x]
    prominence = _prominence(windows)
    before, after = np.roll(prominence, 1, axis=1), np.roll(prominence, -1, axis=1)
    highest = sliding_window_view(np.pad(prominence, [(0, 0), (4, 4)], "wrap"), 9, axis=1).max(
        axis=2
    )
    peaks = (prominence == highest) & (prominence > _LEAST_PROMINENCE)
    peaks &= picture.mask_at((height, width))[y + side // 2, x + side // 2, None]
    window, ray = np.nonzero(peaks)
    offsets = parabola_peak(before[peaks], prominence[peaks], after[peaks])
    angles = (ray + offsets) * math.pi / _RAYS
    halves = side / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    middles = np.column_stack([x, y])[window] + side / 2
    ends = np.stack([middles - halves, middles + halves], axis=1)
    return ends * np.divide(picture.size, (width, height)), np.full(len(ends), float(side))


def parabola_peak(before: Floats, peak: Floats, after: Floats) -> Floats:
    """Where a parabola through a peak and its two neighbours is highest, from -0.5 to 0.5."""
    return (before - after) / (2 * (before + after - 2 * peak) - 1e-9)


def _prominence(windows: Floats) -> Floats:
    """How much each direction of (n, side, side) windows stands out, as (n, rays) z-scores."""
    side = windows.shape[1]
    taper = cv2.createHanningWindow((side, side), cv2.CV_32F)
    tapered = (windows - windows.mean(axis=(1, 2), keepdims=True)) * taper
    spectra = np.fft.fftshift(np.abs(np.fft.rfft2(tapered)), axes=1)
    rings = np.arange(_LOWEST_RING, _HIGHEST * side, dtype=np.float32)
    angles = np.arange(_RAYS, dtype=np.float32)[:, None] * math.pi / _RAYS
    # A line's power lies on the ray at right angles to it.
    x, y = rings * np.sin(angles), side // 2 - rings * np.cos(angles)
    polar = np.array([cv2.remap(one, x, y, cv2.INTER_LINEAR) for one in spectra])
    rays = (polar / (polar.mean(axis=1, keepdims=True) + 1e-3)).mean(axis=2)
    around = np.pad(rays, [(0, 0), (_BASELINE_RAYS // 2,) * 2], "wrap")
    baseline = sliding_window_view(around, _BASELINE_RAYS, axis=1).mean(axis=2)
    return np.asarray((rays / (baseline + 1e-3) - 1) * math.sqrt(len(rings)) / _CHANCE)
