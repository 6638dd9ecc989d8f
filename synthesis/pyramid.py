"""Coarse-to-fine patch synthesis that matches the sample's distribution of patches.

As in Granot and others (2022), each level alternates between finding the sample's patch that is
nearest to each of the image's, and averaging those. Large shapes are settled at the coarse levels,
where one patch holds them. Prices on the sample's patches, which follow demand as the dual
variables of optimal transport do, keep each part of it in use.
"""

import math
from itertools import chain

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.progress import OnProgress, Progress, silently
from graindex.indexer.decoding.picture import resize
from graindex.synthesis.collage import Collage
from graindex.synthesis.elements import Elements
from graindex.synthesis.limits import MOST_PIXELS, Size, check_sides
from graindex.synthesis.patch_match import (
    CENTRE,
    MIN_SIDE,
    PATCH,
    Field,
    fields,
    zoomed,
    zooms,
)
from graindex.synthesis.repeats.finding import find_repeat

_COARSEST, _PINNED, _PRICED, _SEARCHED = 24, 40, 100, 200
"""Levels, by the sample's `_side` at them. Up to `_PINNED` the layout is settled, and after it
elements are completed. Prices apply up to `_PRICED`, and matches are looked for everywhere up to
`_SEARCHED`. Finer levels only polish joins."""
_FIRST_ROUNDS, _ROUNDS, _DRAWS = 24, 4, 8
"""Rounds at the coarsest level and at each other, and the random places that a patch tries."""
_EDGE_WEIGHT, _DEPTH_WEIGHT = 0.5, 0.8
"""The weights of the gradient and of the distance from edges, against 1 for the guide. These two
channels keep thin outlines visible at coarse levels."""
_PRICE_STEP, _BOND = 0.4, 0.2
"""A price's change in one round, and a bond's scale, in mean errors of a patch. See `Field`."""
_LARGEST_PIECE = 0.14
"""The share of the sample that may move as one piece, before that displacement gets a toll."""
_ANCHOR = 3.0
"""The weight of position against appearance, where the layout is kept."""
_REACH = 0.06
"""`Collage.reach`, as a share of the sample's side."""
_LEAST_COVER, _MOST_ALIGNMENT = 0.05, 0.25
"""To be the default, elements must cover this share of each half of a sample, and be unaligned."""
_CENTRES = np.s_[CENTRE : 1 - CENTRE, CENTRE : 1 - CENTRE]
"""The pixels of a sample on which a patch can be centred."""


def suits(guide: Floats, size: Size) -> bool:
    """Whether this method is better than quilting: for large elements in no order or direction."""
    # From a small sample, all the levels of a large result would be the slow, coarse ones.
    is_small = min(guide.shape[1:]) < 8 * MIN_SIDE or min(size) < 4 * MIN_SIDE
    if is_small or math.prod(size) > MOST_PIXELS["pyramid"]:
        return False
    elements = Elements(guide)
    if elements.alignment > _MOST_ALIGNMENT:
        return False
    # A lone cluster is no texture: copies of it would stand out the more for being whole.
    halves = (half for axis in (0, 1) for half in np.array_split(elements.labels > 0, 2, axis))
    if min(map(np.mean, halves)) < _LEAST_COVER:
        return False
    return not find_repeat(guide, straighten=False)[0]


def rearrange(
    guide: Floats,
    size: Size,
    variation: float = 1,
    seed: int = 0,
    progress: OnProgress = silently,
    *,
    tileable: bool = False,
) -> Collage:
    """Synthesise a (width, height) from a (channels, height, width) guide.

    Args:
        variation: from 0, which keeps the sample's layout at the new size, to 1, which ignores it.
    """
    check_sides("pyramid", MIN_SIDE, sample=guide.shape[:0:-1], result=size)
    rng, elements, side = np.random.default_rng(seed), Elements(guide), math.sqrt(guide[0].size)
    scales = zooms(_COARSEST / side, guide.shape[1:], size)
    scales += [1.0] * (side < _SEARCHED or len(scales) == 1)  # The last level is one that polishes.
    pixels, anchor = np.dstack(list(guide)), _ANCHOR * (1 - variation)
    samples = (_features(zoomed(pixels, scale), elements, anchor) for scale in scales[:-1])
    levels = fields(chain(samples, [pixels]), size[::-1], scales, wraps=tileable)
    error, done, total = 0.0, 0, _FIRST_ROUNDS + _ROUNDS * (len(scales) - 1)
    for level, field in enumerate(levels):
        own_side = _side(field.sample)
        if not level:
            _scatter(field, variation, rng)
        for number in range(_ROUNDS if level else _FIRST_ROUNDS):
            progress(Progress("refining", done := done + 1, total))
            if level and (own_side >= _SEARCHED or field.sample is pixels):
                field.polish(field.vote(), rng)
                continue
            if own_side > _PINNED and number % 2 == 0:
                field.pin(elements.completed(field))
            image = field.vote()
            if anchor and own_side < _PINNED:
                image[..., -2:] = anchor * _positions(field.shape)
            depths = resize(elements.depths, *field.sample.shape[1::-1])[_CENTRES]
            field.bonds = np.float32(_BOND * error) * depths
            error = field.search(image, rng, draws=_DRAWS if level else 4 * _DRAWS)
            if own_side < _PRICED or not level:
                _adjust_costs(field, error, variation)
    reach = max(2, _REACH * side)
    return Collage(
        field.sources(), guide.shape[1:], reach, tileable, step_tolerance=0, outlined=True
    )


def _features(pixels: Floats, elements: Elements, anchor: float) -> Floats:
    """One level of the guide, with the further channels that are compared at that level."""
    if _side(pixels) >= _SEARCHED:
        return pixels
    height, width, _ = pixels.shape
    channels = [
        resize(weight * plane / max(plane.std(), 1e-3), width, height)
        for weight, plane in (
            (_EDGE_WEIGHT, elements.edges),
            (_DEPTH_WEIGHT, np.sqrt(elements.depths)),
        )
    ]
    if anchor and _side(pixels) < _PINNED:
        channels.append(anchor * _positions((height, width)))
    return np.dstack([pixels, *channels])


def _side(image: Floats) -> float:
    """The square root of an image's area."""
    return math.sqrt(image.shape[0] * image.shape[1])


def _positions(shape: tuple[int, int]) -> Floats:
    """(height, width, 2), each pixel's (y, x) from 0 to 1."""
    return np.asarray(np.indices(shape).transpose(1, 2, 0) / np.subtract(shape, 1), np.float32)


def _scatter(field: Field, variation: float, rng: np.random.Generator) -> None:
    """Start a field between the sample's stretched layout and random places, by `variation`."""
    rows, columns, _ = field.places.shape
    # Neighbours are drawn together, or their vote would be a flat grey.
    chance = rng.random((rows // 3 + 1, columns // 3 + 1, 2)).repeat(3, 0).repeat(3, 1)
    shares = (1 - variation) * _positions((rows, columns)) + variation * chance[:rows, :columns]
    field.place(shares * np.subtract(field.prices.shape, 1))


def _adjust_costs(field: Field, error: float, variation: float) -> None:
    """Raise the price of what is used too much, and the toll on too large a verbatim piece."""
    usage, sigma = _counts(field.places + CENTRE, field.sample.shape[:2]), _side(field.sample) / 20
    # Usage is spread over the pixels around each match, and a place pays for those around it.
    usage = np.minimum(cv2.GaussianBlur(usage / usage.mean(), (0, 0), sigma), 3)
    field.prices += _PRICE_STEP * error * (cv2.GaussianBlur(usage, (0, 0), sigma)[_CENTRES] - 1)
    moved = _counts(field.displacements, tuple(np.add(field.shape, field.prices.shape)))
    shares = (
        cv2.boxFilter(moved, -1, (3, 3), normalize=False)
        * (field.stride / _side(field.sample)) ** 2
    )
    excess = np.clip(variation * shares / _LARGEST_PIECE - 1, -0.3, 1)
    # A perfect copy has no error, and must be broken up all the same.
    step = max(error, 0.02 * PATCH**2) * excess
    field.tolls = np.maximum(0, field.tolls + step if field.tolls.size else step)


def _counts(points: Integers, shape: tuple[int, ...]) -> Floats:
    """How many of some (..., 2) points lie at each (y, x)."""
    flat = points[..., 0] * shape[1] + points[..., 1]
    return np.bincount(flat.ravel(), minlength=math.prod(shape)).astype(np.float32).reshape(shape)
