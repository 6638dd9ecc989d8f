"""The spectral descriptor's filter responses, kept up to date while an image changes.

Filters are linear, so brightening one spot adds a fixed pattern, a stamp, to the responses around
it. The sampler's moves are such spots, from a pixel up to one of the coarsest level's pixels.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from graindex.indexer.arrays import Floats, Integers
from graindex.indexer.descriptors.filtering import Filters, respond
from graindex.indexer.descriptors.spectral import BANK

OCTAVES = 4
PERIOD = 2 ** (OCTAVES - 1)
"""Spots this many pixels apart lie alike on every level, so they share a stamp."""
GUARD = 12
"""Responses beyond each edge, for stamps to fall on. They are too large ever to change bin."""
_FAR = 1e9
_FAINT = 0.08
"""A stamp leaves out what is under this share of its peak for that filter."""

_ROWS = [(filters, level) for filters in BANK for level in filters.levels for _ in filters.kernels]
OCTAVE_OF = np.array([level // 2 for _, level in _ROWS])
"""The octave of each of the descriptor's histograms."""
_DEPTH = int(np.bincount(OCTAVE_OF).max())


class Stamps(NamedTuple):
    """For each place of a spot within the period, in reading order, one run of entries.

    Attributes:
        bounds: (places, octaves + 1), where each octave's entries start, and the last's end.
        offsets: Into flat `field` values, from the first response at the spot on that octave.
        effects: The change of each response when the spot's centre brightens by one.
        rows: The histogram that each response counts in.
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
        bank = [Filters(one.kernels, (2 * octave,)) for one in BANK if 2 * octave in one.levels]
        found = respond(image, bank, (height >> octave, width >> octave))[0].transpose(1, 2, 0)
        plane[GUARD:, GUARD:][tuple(map(slice, found.shape))] = found
    return values


def spot(scale: int) -> Floats:
    """A tent of height 1 and side 2 × scale − 1. Those `scale` apart add up to a constant."""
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
