"""The spectral descriptor's filter responses, kept up to date while an image changes.

Filters are linear, so brightening one spot adds a fixed pattern, a stamp, to the responses around
it. The sampler's moves are such spots, from a pixel up to one of the coarsest level's pixels.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import resize
from graindex.indexer.descriptors.filters.filtering import Filters, respond
from graindex.indexer.descriptors.spectral import BANK, BIN_CENTRES

OCTAVES = 4
PERIOD = 2 ** (OCTAVES - 1)
"""Spots this many pixels apart have the same phase on every octave, so they share a stamp."""
GUARD = 12
"""Dummy responses beyond each edge, which save bounds checks. They are too large to change bin."""
_FAR = 1e9
_FAINT = 0.08
"""A stamp leaves out what is under this share of its peak for that filter."""

_KERNELS = [kernel for filters in BANK for _ in filters.levels for kernel in filters.kernels]
OCTAVE_OF = np.array([level // 2 for one in BANK for level in one.levels for _ in one.kernels])
"""The octave of each of the descriptor's histograms."""
_DEPTH = int(np.bincount(OCTAVE_OF).max())
KNEE = np.float32(BIN_CENTRES[-1] / (len(BIN_CENTRES) - 1))
"""Bins are even in response / (|response| + KNEE)."""
_COARSE_GAIN = 1.5
"""How much more each octave counts in `slope` than the next finer one."""


class Stamps(NamedTuple):
    """The sparse change of responses that a spot causes, for each phase in reading order.

    Attributes:
        bounds: (phases, octaves + 1), where each octave's entries start, and the last's end.
        offsets: into flat `field` values, from the first response at the spot on that octave.
        effects: the change of each response when the spot's centre brightens by one.
        rows: the histogram that each response counts in.
    """

    bounds: Integers
    offsets: Integers
    effects: Floats
    rows: Integers


def field(image: Floats) -> Floats:
    """All responses, as (octaves, height, width, filters) with a `GUARD` around.

    Each octave fills the top left of its plane. The image's sides are multiples of `PERIOD`.
    """
    height, width = image.shape
    values = np.full((OCTAVES, height + 2 * GUARD, width + 2 * GUARD, _DEPTH), _FAR, np.float32)
    for octave, plane in enumerate(values):
        found = _on_octave(image, octave).transpose(1, 2, 0)
        plane[GUARD:, GUARD:][tuple(map(slice, found.shape))] = found
    return values


def slope(image: Floats, pushes: Floats) -> Floats:
    """Back-propagate wanted changes of responses to pixels, by the filters' rough transpose.

    Args:
        image: (height, width), as is the result. Both are multiples of `PERIOD`.
        pushes: (filters, bins + 1), how much to raise a response that lies on each edge of a bin.
    """
    total, edges = np.zeros((1, 1), np.float32), np.linspace(-1, 1, pushes.shape[1])
    for octave in reversed(range(OCTAVES)):
        found = _on_octave(image, octave)
        total = _COARSE_GAIN * resize(total, found.shape[2], found.shape[1])
        for row, one in zip(np.flatnonzero(octave == OCTAVE_OF), found, strict=True):
            push = np.interp(one / (np.abs(one) + KNEE), edges, pushes[row]).astype(np.float32)
            total += cv2.filter2D(push, -1, np.flip(_KERNELS[row]), borderType=cv2.BORDER_REFLECT)
        if octave:
            cv2.GaussianBlur(total, (3, 3), 0.55, total)
    return total


def _on_octave(image: Floats, octave: int) -> Floats:
    """(filters, height, width), the responses at every pixel of one octave."""
    bank = [Filters(one.kernels, (2 * octave,)) for one in BANK if 2 * octave in one.levels]
    found: Floats = respond(image, bank, (image.shape[0] >> octave, image.shape[1] >> octave))[0]
    return found


def spot(scale: int) -> Floats:
    """A bilinear bump of height 1 and side 2 × scale − 1. Those `scale` apart sum to a constant."""
    ramp = 1 - np.abs(np.arange(1 - scale, scale, dtype=np.float32)) / scale
    return np.outer(ramp, ramp)


def stamps(scale: int, field_width: int) -> Stamps:
    """The stamps of spots on every `scale`th pixel, for a field of this width."""
    bounds, y, x, channels, effects, rows = _entries(scale)
    return Stamps(
        bounds, ((y * field_width + x) * _DEPTH + channels).astype(np.int32), effects, rows
    )


@cache
def _entries(scale: int) -> tuple[Integers, Integers, Integers, Integers, Floats, Integers]:
    """Measure the stamps of one scale by filtering a spot at each phase.

    Returns:
        `Stamps.bounds`; each entry's row and column from the spot, and its filter in the `field`;
        `Stamps.effects`; and `Stamps.rows`.
    """
    side, runs, counts = 10 * PERIOD, [], []
    for place in np.ndindex(PERIOD // scale, PERIOD // scale):
        y, x = (side // 2 + scale * at for at in place)
        image = np.zeros((side, side), np.float32)
        image[y + 1 - scale : y + scale, x + 1 - scale : x + scale] = spot(scale)
        changes = field(image)
        changes[changes == _FAR] = 0
        for octave, plane in enumerate(changes):
            down, across, channels = found = np.nonzero(
                np.abs(plane) > _FAINT * np.abs(plane).max(axis=(0, 1))
            )
            rows = np.flatnonzero(octave == OCTAVE_OF)[channels]
            away = down - GUARD - (y >> octave), across - GUARD - (x >> octave)
            runs.append((*away, channels, plane[found], rows))
            counts.append(len(rows))
    ends = np.cumsum([0, *counts])
    bounds = np.array([ends[at : at + OCTAVES + 1] for at in range(0, len(counts), OCTAVES)])
    down, across, channels, effects, rows = map(np.concatenate, zip(*runs, strict=True))
    return bounds, down, across, channels, effects, rows.astype(np.int32)
