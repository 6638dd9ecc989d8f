"""Hides the rim of a filled area, where no cut can wander because the known pixels must stay."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers
from graindex.indexer.decoding import tone
from graindex.indexer.decoding.raster import Samples
from graindex.synthesis.collage import Collage

_TILE = 1024
_MAX_SIGMA = 32


@dataclass(frozen=True)
class Mended(Collage):
    """A collage whose new pixels take on the tone of the known ones beside them.

    The blocks are drawn one pixel further, over the rim. What they get wrong there is averaged and
    added to the new pixels, fading with distance, so a perfect match is left as it is.

    Attributes:
        new: (height, width), the pixels that were missing.
        sigma: Of the fading, in pixels.
    """

    new: Flags
    sigma: float

    def render(self, samples: Samples) -> Samples:
        pixels = super().render(samples)
        overdrawn = self._overdrawn()
        guess = Collage(overdrawn, self.sample_shape).render(samples)
        # The pixel of the collage that each of these lies in.
        rows, columns = (
            ((np.arange(side) + 0.5) * known / side).astype(np.intp)
            for side, known in zip(pixels.shape, self.new.shape, strict=False)
        )
        zoom, rim = len(rows) / len(self.new), overdrawn != self.sources
        sigma = min(self.sigma * zoom, _MAX_SIGMA)
        reach = math.ceil(4 * sigma)
        for top in range(0, len(rows), _TILE):
            for left in range(0, len(columns), _TILE):
                y, x = min(top, reach), min(left, reach)
                area = np.s_[top - y : top + _TILE + reach, left - x : left + _TILE + reach]
                under = np.ix_(rows[area[0]], columns[area[1]])
                if rim[under].any():
                    shift = _spread(pixels[area], guess[area], rim[under], sigma, max(1, zoom))
                    core = np.s_[y : y + _TILE, x : x + _TILE]
                    _shift(pixels[area][core], shift[core], self.new[under][core])
        return pixels

    def _overdrawn(self) -> Integers:
        """The sources, with each known pixel on the rim continuing a new one beside it."""
        height, width = self.sample_shape
        sources, overdrawn = self.sources, self.sources.copy()
        given = np.zeros(height * width, np.bool_)
        given[sources[~self.new]] = True
        usable = np.pad(given.reshape(height, width), 1)  # Nothing lies past the sample's edges.
        low, high, every = slice(None, -1), slice(1, None), slice(None)
        for here, beside, down, across in (
            ((high, every), (low, every), 1, 0),
            ((low, every), (high, every), -1, 0),
            ((every, high), (every, low), 0, 1),
            ((every, low), (every, high), 0, -1),
        ):
            rim = np.nonzero(self.new[beside] & ~self.new[here])
            y, x = np.divmod(sources[beside][rim], width)
            y, x = y + down, x + across
            overdrawn[here][rim] = np.where(usable[y + 1, x + 1], y * width + x, sources[here][rim])
        return overdrawn


def _spread(truth: Samples, guess: Samples, rim: Flags, sigma: float, thickness: float) -> Floats:
    """The mean error along the nearby rim, fading with the distance from it."""
    (true, is_true), (guessed, is_guessed) = tone.measured(truth), tone.measured(guess)
    errors = np.zeros_like(true)
    np.subtract(true, guessed, out=errors, where=rim[..., None] & is_true & is_guessed)
    # A large error is an edge that happens to lie on the rim, and no change of tone.
    usual = np.std(true, axis=(0, 1), where=is_true, dtype=np.float64).max() + 1e-12
    errors /= 1 + (np.abs(errors).max(axis=2, keepdims=True) / (3 * usual)) ** 4
    total, weight = (
        np.atleast_3d(cv2.GaussianBlur(one, (0, 0), sigma)) for one in (errors, rim.astype("f4"))
    )
    on_a_straight_rim = thickness / (math.sqrt(2 * math.pi) * sigma)
    return np.asarray(total / np.maximum(weight, on_a_straight_rim))


def _shift(pixels: Samples, shift: Floats, where: Flags) -> None:
    values, finite = tone.measured(pixels)
    if pixels.dtype.kind != "b" and finite.any():
        # Levelling makes nothing darker or brighter than what is already there.
        shifted = np.clip(pixels[where] + shift[where], values[finite].min(), values[finite].max())
        moved = np.where(finite[where], shifted, pixels[where])
        pixels[where] = moved if pixels.dtype.kind == "f" else np.rint(moved)
