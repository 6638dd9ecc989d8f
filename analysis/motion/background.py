"""Estimates a still scene's background from samples, none of which need be empty.

At each place the background is the commonest look, or *mode*, which unlike the median survives a
crowd. Where somebody stood for most of the time, the second mode is taken instead: it is the one
that continues its surroundings without an outline.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.motion.camera import View
from graindex.analysis.motion.masks import channel_mean
from graindex.core.arrays import Flags, Floats, Pixels
from graindex.indexer.decoding.picture import resize

_CELL = 3
_ALIKE = 8.0
"""The difference, in grey levels, at which two samples count as half alike."""
_LEAST_SUPPORT = 2.5
"""How many samples a second mode needs."""
_LEAST_CELLS = 40
"""The outline of a smaller area tells nothing: it may be one stone of the pavement."""
_OUTLINE = 1.3
"""The first mode is dropped where its outline is this many times as strong as the second's."""


class Aligned(NamedTuple):
    """A sample, registered to a view by a (3, 3) homography and to its exposure by (3,) gains."""

    picture: Floats
    homography: Floats
    gains: Floats


def exposure(frame: Pixels | Floats, reference: Pixels | Floats) -> Floats:
    """The (3,) gains that bring a frame to a reference's exposure and white balance."""
    ratios = (reference[::8, ::8] + np.float32(8)) / (frame[::8, ::8] + np.float32(8))
    ordered = np.sort(ratios.reshape(-1, 3), axis=0)
    # The middle of the shortest third is the background's, even if most of the view is covered.
    third = len(ordered) // 3
    starts = (ordered[third:] / ordered[: len(ordered) - third]).argmin(axis=0)
    return np.asarray(ordered[starts + third // 2, range(3)].clip(0.5, 2), np.float32)


def aligned(sample: Pixels, view: View) -> Aligned:
    """Register a sample to the view, and bring it to the view's exposure."""
    homography = view.homography(sample)
    registered = view.registered(sample, homography)
    gains = exposure(registered, view.picture)
    return Aligned(registered * gains, homography, gains)


def background(samples: Sequence[Pixels], view: View, originals: Iterable[Pixels]) -> Pixels:
    """The empty scene at full size. `originals` gives the samples again, as they were filmed."""
    even = [aligned(sample, view) for sample in samples]
    full = (
        view.registered(original, one.homography) * one.gains
        for original, one in zip(originals, even, strict=False)
    )
    weights = background_weights([one.picture for one in even])
    return np.asarray(cv2.convertScaleAbs(blended(full, weights)), np.uint8)


def background_weights(samples: Sequence[Floats]) -> Floats:
    """How much each registered sample counts towards the background, (samples, rows, columns)."""
    height, width = samples[0].shape[:2]
    cells = [resize(one, max(width // _CELL, 1), max(height // _CELL, 1)) for one in samples]
    alike = np.ones((len(cells), len(cells), *cells[0].shape[:2]), np.float32)
    for one, other in combinations(range(len(cells)), 2):
        squares = cv2.blur(channel_mean(np.square(cells[one] - cells[other])), (3, 3))
        alike[one, other] = alike[other, one] = 1 / (1 + np.square(squares / _ALIKE**2))
    support = alike.sum(axis=1)

    def mode(eligible: Flags) -> Floats:
        """Each sample's likeness to the eligible one that most others are like, at each cell."""
        best = (support * eligible).argmax(axis=0)
        return np.asarray(np.take_along_axis(alike, best[None, None], axis=0)[0])

    first = mode(np.ones_like(support, np.bool_))
    second = mode(first < 0.1)
    is_contested = (second.sum(axis=0) > _LEAST_SUPPORT) & ((first * second).sum(axis=0) < 0.5)
    is_loiterer = _outlined(blended(cells, first), blended(cells, second), is_contested)
    return np.asarray(np.where(is_loiterer, second, first))


def blended(samples: Iterable[Floats], weights: Floats) -> Floats:
    """The weighted mean of (height, width, 3) samples. The weights are stretched to their size."""
    total: Floats = np.zeros((), np.float32)
    for sample, share in zip(samples, weights / weights.sum(axis=0), strict=True):
        total = total + sample * resize(share, *sample.shape[1::-1])[..., None]
    return total


def _outlined(first: Floats, second: Floats, is_contested: Flags) -> Flags:
    """The contested areas that differ more from their surroundings in the first picture."""
    count, numbers = cv2.connectedComponents(is_contested.view(np.uint8))
    areas = numbers.astype(np.intp)
    own, other = (
        np.bincount(areas.ravel(), _contrast_at_borders(one, is_contested).ravel(), count)
        for one in (first, second)
    )
    is_outlined = (own > _OUTLINE * other) & (np.bincount(areas.ravel()) >= _LEAST_CELLS)
    return np.asarray(is_contested & is_outlined[areas])


def _contrast_at_borders(picture: Floats, is_inside: Flags) -> Floats:
    """How far the mean colour differs between the two sides of a mask's border.

    Edges would not tell, since a busy pavement has as many as a figure's outline.
    """
    values = np.dstack([picture, np.ones(is_inside.shape, np.float32)])
    inner, outer = (cv2.blur(values * side[..., None], (5, 5)) for side in (is_inside, ~is_inside))
    # The difference of the two means, weighted by how much there is of both sides.
    return np.asarray(np.linalg.norm(inner * outer[..., 3:] - outer * inner[..., 3:], axis=2))
