"""Finds cuts, dissolves and fades in a run of thumbnails, and tells them from flashes and pans.

A cut is a jump that no shift of the picture explains, and from which it does not return. In a
dissolve, the middle frame is the mean of two unrelated ones. In a fade, all contrast drains away.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graindex.core.arrays import Floats
from graindex.indexer.decoding.video import Pixels

THUMBNAIL = (64, 36)
REACH = 48
"""How many frames on each side of one are looked at to judge it."""
BLANK = 0.25
"""A frame is blank if it has at most this share of the contrast on both sides of it."""

_FLASH_SECONDS = 0.2
_FADE_SECONDS = 1.5
_LEAST_JUMP = 3.0
"""In grey levels, as a root mean square."""
_PEAK = 1.25
"""A cut's jump is at least this many times the third largest of the seven around it."""
_RETURN = 0.45
"""The picture is back after a flash if it differs by less than this share of the jump."""
_RELATED = 0.4
"""The likeness above which two frames show one scene."""
_HALF_LENGTHS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_SURE, _MISFIT = 0.25, 0.3
"""The misfit of a blend: below the first whatever the camera does, and up to the second."""
_DIP = 0.8
"""The share of the ends' detail that a dissolve's middle may have. An exact blend has half."""
_PAN = 0.35
"""The travel, in frames' sides, that explains unrelated ends."""
_RAMP = 1.04


class Change(NamedTuple):
    """A transition: the new shot's first frame, and how many frames on each side belong to it."""

    frame: int
    reach: int = 0

    def shifted(self, offset: int) -> Self:
        return self._replace(frame=self.frame + offset)


class _Run:
    """Compares the frames of (frames, height, width, 3) thumbnails.

    Attributes:
        squared: (frames, frames) mean squared differences.
        energy: (frames,) mean squared steps between neighbouring pixels.
    """

    def __init__(self, thumbnails: Pixels) -> None:
        self.count, _, width = thumbnails.shape[:3]
        rows = thumbnails.reshape(-1, width, 3)
        vectors = cv2.resize(rows, None, fx=0.5, fy=0.5).reshape(self.count, -1).astype(np.float32)
        vectors -= vectors.mean(axis=0)
        products = vectors @ vectors.T / vectors.shape[1]
        lengths = products.diagonal()
        self.squared: Floats = np.maximum(lengths[:, None] + lengths - 2 * products, 0)
        self._grey = cv2.cvtColor(rows, cv2.COLOR_BGR2GRAY).reshape(self.count, -1, width)
        self.energy = np.array([cv2.norm(g[1:, 1:], g[:-1, :-1]) ** 2 / g.size for g in self._grey])
        self._spectra: dict[int, Floats] = {}

    def likeness(self, one: int, other: int) -> float:
        """The correlation of two frames' detail at the best shift. Exposure does not change it."""
        return float(self._correlation(one, other).max())

    def travel(self, first: int, last: int) -> float:
        """How far the picture moves from frame to frame in all, as a share of its side."""
        total = np.zeros(2)
        for frame in range(first, last):
            peak = np.divide(cv2.minMaxLoc(self._correlation(frame, frame + 1))[3], THUMBNAIL)
            total += (peak + 0.5) % 1 - 0.5
        return float(np.abs(total).max())

    def _correlation(self, one: int, other: int) -> Floats:
        """(height, width) correlations, one for each circular shift."""
        cross = cv2.mulSpectrums(self._spectrum(one), self._spectrum(other), 0, conjB=True)
        return np.asarray(cv2.idft(cross, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT), np.float32)

    def _spectrum(self, frame: int) -> Floats:
        """The Fourier transform of a frame's detail, brought to one contrast everywhere."""
        frame = min(max(frame, 0), self.count - 1)
        if frame not in self._spectra:
            grey = self._grey[frame].astype(np.float32)
            detail = grey - cv2.blur(grey, (5, 5))
            # Black bars and level horizons are alike in unrelated shots.
            detail -= detail.mean(axis=0) + detail.mean(axis=1, keepdims=True)
            detail /= np.sqrt(cv2.blur(detail * detail, (9, 9)) + 1)
            self._spectra[frame] = np.asarray(cv2.dft(detail / (cv2.norm(detail) + 1)), np.float32)
        return self._spectra[frame]


def changes(thumbnails: Pixels, frames: range, rate: float) -> list[Change]:
    """The cuts and dissolves at some `frames` of (frames, height, width, 3) thumbnails."""
    run = _Run(thumbnails)
    cuts = map(Change, _cuts(run, min(_frames(_FLASH_SECONDS, rate), REACH // 2)))
    return [one for one in (*cuts, *_dissolves(run)) if one.frame in frames]


def first_frames(
    changes: list[Change], contrast: Floats, brightness: Floats, rate: float
) -> list[int]:
    """Where each shot after the first starts, given the changes and all frames' grey levels.

    Of transitions that overlap, a fade is kept before a cut, and a cut before a dissolve.
    """
    kept = list(_fades(contrast, brightness, rate))
    for change in sorted(changes, key=lambda one: one.reach):
        if all(abs(change.frame - one.frame) > (change.reach + one.reach) / 2 + 2 for one in kept):
            kept.append(change)
    # A fade at either end of the clip divides nothing.
    return sorted(frame for frame, reach in kept if reach < frame < len(contrast) - reach - 1)


def _frames(seconds: float, rate: float) -> int:
    return max(round(seconds * rate), 4)


def _cuts(run: _Run, flash: int) -> Iterator[int]:
    """Frames that jump from the one before, unless the picture is back within `flash` frames."""
    jumps = np.sqrt(np.append(0, run.squared.diagonal(1)))
    around = np.sort(sliding_window_view(np.pad(jumps, 3), 7), axis=1)
    is_peak = (jumps > _LEAST_JUMP) & (jumps > _PEAK * around[:, 4])
    for frame in np.flatnonzero(is_peak).tolist():
        across = run.likeness(frame - 1, frame)
        if across > _RELATED:
            continue
        # In running water or a whip pan, no frame is much like the next.
        within = min(run.likeness(frame - 2, frame - 1), run.likeness(frame, frame + 1))
        if across > within / 2 and jumps[frame] < 2 * around[frame, -2]:
            continue
        sides = range(max(frame - flash, 0), frame), range(frame, min(frame + flash, run.count))
        if not any(
            run.squared[one, other] < (_RETURN * jumps[frame]) ** 2
            or run.likeness(one, other) > _RELATED
            for one, other in product(*sides)
            if other - one <= flash
        ):
            yield frame


def _dissolves(run: _Run) -> Iterator[Change]:
    """The middles of dissolves, each at the length that fits it best."""
    tried: list[Change] = []
    blends = (one for half in _HALF_LENGTHS for one in _blends(run, half))
    for misfit, frame, half in sorted(blends):
        if any(abs(frame - one.frame) <= max(half, one.reach) for one in tried):
            continue
        tried.append(Change(frame, half))
        # A change of light leaves the ends related, and a pan blurs its middle as a blend would.
        first, last = frame - half, frame + half
        if run.likeness(first, last) < _RELATED and (
            misfit < _SURE or run.travel(first, last) < _PAN
        ):
            yield tried[-1]


def _blends(run: _Run, half: int) -> Iterator[tuple[float, int, int]]:
    """Frames that are nearly the mean of those `half` before and after, with less detail.

    Yields:
        How far from an exact blend, as a share of the ends' distance; the frame; and `half`.
    """
    middle = np.arange(half, run.count - half)
    before, after = middle - half, middle + half
    apart = run.squared[before, after] + 1e-3
    from_before, from_after = run.squared[before, middle], run.squared[middle, after]
    # The distance from the midpoint of the ends, by Apollonius's theorem.
    misfit = np.sqrt(np.maximum((from_before + from_after) / 2 / apart - 1 / 4, 0))
    is_blend = (apart > (3 * _LEAST_JUMP) ** 2) & (misfit < _MISFIT)
    is_blend &= np.abs(from_before - from_after) < 0.3 * apart
    is_blend &= run.energy[middle] < _DIP * (run.energy[before] + run.energy[after]) / 2
    return ((misfit[index], half + index, half) for index in np.flatnonzero(is_blend).tolist())


def _fades(contrast: Floats, brightness: Floats, rate: float) -> Iterator[Change]:
    """Runs of blank frames with the ramps on both sides, unless they are as brief as a flash."""
    reach = _frames(_FADE_SECONDS, rate)
    peaks = sliding_window_view(np.pad(contrast, reach), reach).max(axis=1)
    sides = np.minimum(peaks[: len(contrast)], peaks[reach + 1 :])
    # A pan across a bare wall loses its contrast too, but is neither black nor white.
    is_blank = (contrast < BLANK * sides) & (np.abs(brightness - 128) > 80) | (contrast < 1)
    ends = np.flatnonzero(np.diff(is_blank, prepend=False, append=False))
    reached = 0
    for first, stop in ends.reshape(-1, 2).tolist():
        is_white = brightness[first] > 128
        while first and contrast[first - 1] > _RAMP * contrast[first]:
            first -= 1
        while stop < len(contrast) and contrast[stop] > _RAMP * contrast[stop - 1]:
            stop += 1
        span = contrast[first:stop]
        dim = np.count_nonzero((span < 0.8 * min(span[0], span[-1])) | is_blank[first:stop])
        if first >= reached and dim >= (_frames(_FLASH_SECONDS, rate) if is_white else 3):
            yield Change((first + stop) // 2, (stop - first + 1) // 2)
            reached = stop - 1
