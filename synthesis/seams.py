"""Tells whether an image tiles already, and where a tile's edges should fall."""

from typing import NamedTuple, Self

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import resize
from graindex.synthesis.repeats.correlation import STRICT
from graindex.synthesis.repeats.finding import find_repeat

_ALIKE = 1.15
"""Two steps count as alike within this factor."""
_LIGHT = 1.5
"""The most that the mean may step across the wrap, as a multiple of its largest step inside."""
_BROAD = 8
"""The side of the squares in which broad tones are compared."""
_COMPARED = 1024
"""The most pixels of a row or column that are read to find a quiet one."""


def tiles_already(guide: Floats) -> bool:
    """Whether a (channels, height, width) guide wraps around without a seam or a broken repeat.

    An edge that lies on a joint is a large step, so it is judged against the guide's own steps.
    That is weak evidence: it counts only with whole periods, or if detail crosses the other edge.
    """
    if min(guide.shape[1:]) < 3 * _BROAD:
        return False
    wraps = _Wrap.of(guide), _Wrap.of(guide.swapaxes(1, 2))
    if not all(wrap.is_usual or wrap.is_continuous for wrap in wraps):
        return False
    is_made_to_tile = any(wrap.is_continuous for wrap in wraps)
    found, _ = find_repeat(guide, straighten=False)
    for axis, wrap in enumerate(wraps):
        length, period = guide.shape[1 + axis], found.periods[axis]
        if period and _is_whole(length, period):
            continue
        if found.strengths[axis] > STRICT:
            return False
        if not (wrap.is_continuous or (not period and (wrap.is_smooth or is_made_to_tile))):
            return False
    return True


class _Wrap(NamedTuple):
    """What the step from a guide's last row to its first is like.

    Attributes:
        is_usual: it is no larger than the largest inside, in pixels and in broad tones.
        is_smooth: it is like the steps beside it.
        is_continuous: it is clearly less than the step to further rows, so detail crosses it.
    """

    is_usual: bool
    is_smooth: bool
    is_continuous: bool

    @classmethod
    def of(cls, guide: Floats) -> Self:
        """Judge the wrap down a (channels, height, width) guide."""
        _, height, width = guide.shape
        narrow = np.array([resize(plane, width // _BROAD, height) for plane in guide])
        # Light shifts the mean of whole rows, which shows even where a pattern has large steps.
        means = narrow.mean(axis=2, keepdims=True)
        is_even = _band_step(narrow, _BROAD) <= _ALIKE and all(
            _band_step(means, rows) <= _LIGHT for rows in (2, _BROAD, height // _BROAD)
        )
        fine = _steps(guide)
        beside = fine[[1, -1]].mean()
        further = np.abs(guide[:, np.r_[3:8, -8:-3]] - guide[:, [-1] * 5 + [0] * 5])
        further = further.sum(axis=0).mean(axis=1).reshape(2, -1).min(axis=1).mean()
        return cls(
            bool(is_even and fine[0] <= _ALIKE * fine[1:].max()),
            bool(is_even and fine[0] <= _ALIKE * beside),
            bool(is_even and _ALIKE * fine[0] < further and fine[0] < (beside + 2 * further) / 3),
        )


def _band_step(planes: Floats, rows: int) -> float:
    """The step between the means of the last and first `rows`, over the largest such inside."""
    sums = np.pad(planes, ((0, 0), (1, 0), (0, 0))).cumsum(axis=1)
    bands = sums[:, rows:] - sums[:, :-rows]
    inside = np.abs(bands[:, rows:] - bands[:, :-rows]).sum(axis=(0, 2)).max()
    return float(np.abs(bands[:, 0] - bands[:, -1]).sum() / (inside + 1e-3 * rows))


def _is_whole(length: int, period: float) -> bool:
    """Whether a length is whole periods, as nearly as a period can be measured."""
    return abs(round(length / period) * period - length) <= max(1.5, 0.004 * length)


def _steps(planes: Floats) -> Floats:
    """The mean step onto each row from the one above. The first is that across the wrap."""
    return np.asarray(sum(np.abs(one - np.roll(one, 1, axis=0)).mean(axis=1) for one in planes))


def rolled_to_quiet_edges(guide: Floats, sources: Integers, share: float = 0) -> Integers:
    """Roll a tile's sources, so that its edges fall on a row and a column that change little.

    Those are the nearest among the quietest `share` of all.
    """
    rolls = []
    for lines in (sources, sources.T):
        some = lines[:, :: 1 + lines.shape[1] // _COMPARED]
        steps = _steps(np.array([plane.take(some) for plane in guide]))
        quiet = np.flatnonzero(steps <= np.quantile(steps, share))
        rolls.append(-int(quiet[np.minimum(quiet, len(steps) - quiet).argmin()]))
    return np.roll(sources, rolls, axis=(0, 1))
