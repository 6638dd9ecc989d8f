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

from graindex.core.arrays import Floats, Pixels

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
_UNRELATED, _RELATED = 0.22, 0.4
"""The likeness of two scenes by chance, and the likeness that shows one scene."""
_HALF_LENGTHS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_MISFIT = 0.5
"""How far a dissolve's middle may lie from its ends' mean, as a share of their distance."""
_DIP = 0.75
"""The share of the ends' detail that a dissolve's middle may have. An exact blend has half."""
_RAMP = 1.04
"""In a fade, the contrast changes by at least this factor from frame to frame."""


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
        jumps: (frames,) root mean square differences from the frame before.
        detail: (frames, 2) sums of squared steps between pixels, down and across.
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
        self.jumps: Floats = np.sqrt(np.append(0, self.squared.diagonal(1)))
        norms = [(cv2.norm(g[1:], g[:-1]), cv2.norm(g[:, 1:], g[:, :-1])) for g in self._grey]
        self.detail = np.square(norms)
        self._spectra: dict[int, Floats] = {}

    def likeness(self, one: int, other: int) -> float:
        """The peak cross-correlation of two frames' detail. A pan or a flash does not lower it."""
        cross = cv2.mulSpectrums(self._spectrum(one), self._spectrum(other), 0, conjB=True)
        return float(cv2.idft(cross, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT).max())

    def _spectrum(self, frame: int) -> Floats:
        frame = min(max(frame, 0), self.count - 1)
        if frame not in self._spectra:
            self._spectra[frame] = np.asarray(cv2.dft(even_detail(self._grey[frame], 5)), "f4")
        return self._spectra[frame]


def even_detail(grey: cv2.typing.MatLike, side: int) -> Floats:
    """High-pass an image at `side` pixels, normalise its local contrast, and scale it to norm 1."""
    levels = grey.astype(np.float32)
    detail = levels - cv2.blur(levels, (side, side))
    # Black bars and level horizons are alike in unrelated views.
    detail -= detail.mean(axis=0) + detail.mean(axis=1, keepdims=True)
    detail /= np.sqrt(cv2.blur(detail * detail, (2 * side - 1, 2 * side - 1)) + 1)
    return np.asarray(detail / (cv2.norm(detail) + 1), np.float32)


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
    """A duration in frames, of which a slow clip still needs a few."""
    return max(round(seconds * rate), 4)


def _cuts(run: _Run, flash: int) -> Iterator[int]:
    """Frames that jump from the one before, unless the picture is back within `flash` frames."""
    jumps = run.jumps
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
    found: list[Change] = []
    blends = sorted(one for half in _HALF_LENGTHS for one in _blends(run, half))
    for _, frame, half in blends:
        if any(abs(frame - one.frame) <= max(half, one.reach) for one in found):
            continue
        first, last = frame - half, frame + half
        is_gradual = run.jumps[first + 1 : last + 1].max() ** 2 < 0.4 * run.squared[first, last]
        # A change of light leaves the ends related, and a blend shows both of them.
        if (
            is_gradual
            and (ends := run.likeness(first, last)) < _UNRELATED
            and min(run.likeness(first, frame), run.likeness(frame, last)) > 1.3 * ends
        ):
            found.append(Change(frame, half))
            yield found[-1]


def _blends(run: _Run, half: int) -> Iterator[tuple[float, int, int]]:
    """Frames that are nearly the mean of those `half` before and after, with less detail.

    Yields:
        The misfit, the frame, and `half`.
    """
    middle = np.arange(half, run.count - half)
    before, after = middle - half, middle + half
    apart = run.squared[before, after] + 1e-3
    from_before, from_after = run.squared[before, middle], run.squared[middle, after]
    # The distance from the midpoint of the ends, by Apollonius's theorem.
    misfit = np.sqrt(np.maximum((from_before + from_after) / 2 / apart - 1 / 4, 0))
    is_blend = (apart > (3 * _LEAST_JUMP) ** 2) & (misfit < _MISFIT)
    is_blend &= np.abs(from_before - from_after) < 0.3 * apart
    # A pan blurs its middle too, but along one direction only.
    has_dip = 2 * run.detail[middle] < _DIP * (run.detail[before] + run.detail[after])
    is_blend &= has_dip.all(axis=1)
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
