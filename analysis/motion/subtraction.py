"""Masks what differs from a still camera's background, except shadows and restless scenery.

Three differences count: in colour, in chroma, and in fine texture. A shadow changes only the
first. Each is measured against how much it varies at that place without any foreground, which is
much among leaves or waves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.motion import masks
from graindex.analysis.motion.background import (
    aligned,
    background_weights,
    blended,
    exposure,
)
from graindex.analysis.motion.camera import UNMOVED, View
from graindex.core.arrays import Flags, Floats, Integers, Pixels

# For colour, chroma and texture: the least change that counts, in grey levels, and its weight.
_FLOORS = np.array([7.0, 1.7, 1.3], np.float32)[:, None, None]
_WEIGHTS = np.array([2.0, 1.5, 2.0], np.float32)
_NO_SHADOW_WEIGHT, _SHADOW_WEIGHT, _BIAS = 2.0, 1.0, 2.5
_DARKEST_SHADOW = 0.35
"""The least gain that a shadow may have."""
_SHADES = 26
"""The bins of the histogram of gains from which shadows are learnt."""
_SMOOTHNESS = 1.3


class _Appearance(NamedTuple):
    """A picture's (rows, columns, 3) cells, and its grey pixels' local mean and fine detail."""

    cells: Floats
    mean: Floats
    detail: Floats

    @classmethod
    def of(cls, picture: Floats) -> "_Appearance":
        grey = masks.channel_mean(picture)
        mean, detail = cv2.blur(grey, (5, 5)) + 5, grey - cv2.blur(grey, (3, 3))
        return cls(masks.halved(picture), np.asarray(mean, "f4"), np.asarray(detail, "f4"))


class _Change(NamedTuple):
    """How a picture differs from another.

    Attributes:
        sizes: (3, rows, columns), in colour, chroma and texture.
        shade: (rows, columns), the gain that best turns the other's colour into this one.
        cells: (rows, columns, 3), its own colours.
    """

    sizes: Floats
    shade: Floats
    cells: Floats

    @classmethod
    def between(cls, look: _Appearance, other: _Appearance) -> "_Change":
        own, known = look.cells, other.cells
        shade = (masks.channel_mean(own * known) + 25) / (masks.channel_mean(known * known) + 25)
        colour = np.sqrt(masks.channel_mean(np.square(own - known)))
        chroma = np.sqrt(masks.channel_mean(np.square(own - shade[..., None] * known)))
        expected = np.clip(look.mean / other.mean, 0.3, 1.5) * other.detail
        texture = cv2.blur(masks.halved(np.abs(look.detail - expected)), (3, 3))
        return cls(np.stack([colour, chroma, texture]), shade, own)

    @property
    def shade_bins(self) -> Integers:
        return np.asarray(self.shade.clip(0, 1) * (_SHADES - 1), np.intp)


class Subtractor:
    """A still scene's background, noise and shadows, learnt from samples of it."""

    def __init__(self, samples: Sequence[Pixels], view: View) -> None:
        even, homographies, _ = zip(*(aligned(one, view) for one in samples), strict=True)
        self._view, self._picture = view, blended(even, background_weights(even))
        self._background = _Appearance.of(self._picture)
        self._is_shaken = np.mean([one is UNMOVED for one in homographies[::3]]) < 0.8
        changes = [_Change.between(_Appearance.of(one), self._background) for one in even]
        sizes = np.array([change.sizes for change in changes])
        self._shadow_shares = np.zeros(_SHADES, np.float32)

        # A first guess at the noise finds the samples' foreground, so that the second can omit it.
        self._set_noise(2.5 * np.quantile(sizes, 0.25, axis=0))
        margin = np.ones((5, 5), np.uint8)
        is_clear = np.array([cv2.dilate(self._cut(one).view("u1"), margin) == 0 for one in changes])
        ordered = np.sort(np.where(is_clear[:, None], sizes, np.inf), axis=0)
        noise = np.take_along_axis(ordered, is_clear.sum(axis=0)[None, None] * 4 // 5, axis=0)[0]
        self._set_noise(np.nan_to_num(noise, posinf=2))
        self._shadow_shares = self._shadows(changes)

    def mask(self, frame: Pixels) -> Flags:
        """The foreground of a frame of the samples' size, in cells."""
        homography = self._view.homography(frame) if self._is_shaken else UNMOVED
        registered = self._view.registered(frame, homography)
        look = _Appearance.of(registered * exposure(registered, self._picture))
        cells = self._cut(_Change.between(look, self._background))
        if homography is UNMOVED:
            return cells
        to_frame = np.diag([0.5, 0.5, 1]) @ homography @ np.diag([2, 2, 1])
        return np.asarray(cv2.warpPerspective(cells.view("u1"), to_frame, cells.shape[::-1]) > 0)

    def _set_noise(self, noise: Floats) -> None:
        """From each change's usual size at a cell, set the size at which it is half certain."""
        # A leaf that sways further than in the samples stays near where it swayed in them.
        around = np.array([cv2.GaussianBlur(one, (0, 0), 3) for one in noise])
        self._tolerances = _FLOORS + 0.7 * noise + 0.9 * around
        self._tolerances[2] += 0.1 * cv2.blur(masks.halved(np.abs(self._background.detail)), (3, 3))

    def _certainties(self, change: _Change) -> Floats:
        """How surely colour, chroma and texture changed: (3, rows, columns), from 0 to 1."""
        tolerances = self._tolerances.copy()
        tolerances[1] += 0.04 * change.sizes[0] * (change.shade < 1)  # The sky tints a shadow.
        squares = np.square(change.sizes / tolerances)
        return np.asarray(squares / (1 + squares))

    def _shadows(self, changes: Sequence[_Change]) -> Floats:
        """For each shade, the share of changes that keep their chroma and texture.

        One light casts shadows of one shade, so this peaks there.
        """
        changed, shadowed = np.zeros((2, _SHADES))
        for change in changes:
            colour, chroma, texture = self._certainties(change)
            bins, is_kept = change.shade_bins, np.maximum(chroma, texture) < 0.4
            changed += np.bincount(bins[colour > 0.5], minlength=_SHADES)
            shadowed += np.bincount(bins[(colour > 0.5) & is_kept], minlength=_SHADES)
        return np.asarray(shadowed / (changed + 0.01 * changed.sum() + 1), np.float32)

    def _cut(self, change: _Change) -> Flags:
        """Weigh the three certainties and the chance of a shadow, and cut out the foreground."""
        certainties, shade = self._certainties(change), change.shade
        too_dark = np.clip((_DARKEST_SHADOW - shade) / 0.15 + 0.5, 0, 1)
        no_shadow = np.maximum(too_dark, shade > 1)
        shadow = (1 - no_shadow) * self._shadow_shares[change.shade_bins]
        logits = np.tensordot(_WEIGHTS, certainties, 1) - _BIAS
        logits += certainties[0] * (_NO_SHADOW_WEIGHT * no_shadow - _SHADOW_WEIGHT * shadow)
        return masks.cut(logits, change.cells, _SMOOTHNESS)
