"""Tells whether an image tiles already, and where a tile's edges should fall."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import resize
from graindex.synthesis.repeats.correlation import STRICT
from graindex.synthesis.repeats.finding import find_repeat

_ALIKE = 1.05
"""Two steps between rows count as alike within this factor."""
_HARSH = 2
"""A step of this many times the largest inside is a seam, whatever else is found."""
_TONES, _LIGHT, _SLOPE = 1.15, 1.5, 2
"""The most that tones may step across the wrap, as a multiple of their largest step inside: those
of squares, of whole rows, and of an eighth of the side where the pixels show no step."""
_BROAD = 8
"""The side of the squares in which broad tones are compared."""
_RIM = 2
"""The rows at each edge that may hold a joint, or the fringe that resizing and JPEG leave."""
_DETAIL = 12
"""The blur, in pixels, that is taken from a row to leave its detail."""
_CROSSES, _JOINT, _LINE = 2, 5, 20
"""The `_scores` from which detail crosses the wrap, a step is a joint, and a row is a line."""
_LEAST_SPREAD = 0.01
"""The least deviation in `_scores`. Where most rows are alike, any speck would stand out."""
_AS_STRONG = 0.5
"""Two joints are of one kind if the weaker has this share of the other's strength."""
_SLIP, _SLIP_OF_SIDE = 2.5, 0.004
"""By how many pixels, or what share of itself, a side may miss whole periods unseen."""
_BY_CHANCE = 0.05
"""A side that misses whole periods by more than this share of one may be so near by chance."""
_COMPARED = 1024
"""The most rows that are compared with the edges, or pixels of one read to find a quiet one."""


def tiles_already(guide: Floats) -> bool:
    """Whether a (channels, height, width) guide wraps around without a seam or a broken repeat.

    The size of the step at a wrap says little: a joint there makes it large, and grain hides a
    crop's. So each wrap needs a sign that it was meant: detail that crosses it, a joint, whole
    periods, or no step to speak of. A sure sign at one wrap excuses a usual step at the other.
    """
    if min(guide.shape[1:]) < 3 * _BROAD:
        return False
    wraps = _Wrap.of(guide), _Wrap.of(guide.swapaxes(1, 2))
    if not all(wrap.is_even for wrap in wraps):
        return False
    found, _ = find_repeat(guide, straighten=False)
    lengths, periods = np.array(guide.shape[1:]), np.array(found.periods)
    slips = np.array(list(map(_slip, lengths, periods)))
    is_whole = slips <= np.maximum(_SLIP, _SLIP_OF_SIDE * lengths)
    is_strict = np.greater(found.strengths, STRICT) | found.staggered
    if (is_strict & ~is_whole).any():
        return False
    is_in_step = is_whole & (slips <= _BY_CHANCE * periods)
    _, is_usual, is_smooth, is_crossed, is_on_grid, is_lined = np.transpose(wraps)
    is_proven = (is_crossed | (is_on_grid & is_in_step)).any()
    is_meant = is_crossed | is_on_grid | is_in_step | is_lined.all()
    return bool((is_meant | (is_usual & (is_smooth | is_proven))).all())


def _slip(length: int, period: float) -> float:
    """By how many pixels a length misses whole periods; infinite if there is no period."""
    return abs(round(length / period) * period - length) if period else np.inf


def has_joints(guide: Floats) -> bool:
    """Whether the edges of a guide that tiles already lie on joints like those inside it."""
    wraps = _Wrap.of(guide), _Wrap.of(guide.swapaxes(1, 2))
    return all(wrap.is_on_grid or wrap.is_lined for wrap in wraps)


class _Wrap(NamedTuple):
    """How a guide's last row meets its first.

    Attributes:
        is_even: neither pixels nor broad tones step much more there than inside.
        is_usual: the step between the two rows is no larger than the largest inside.
        is_smooth: that step is like those beside it.
        is_crossed: their detail is clearly more alike than that of distant rows.
        is_on_grid: joints divide the height evenly, so that the next one falls there.
        is_lined: a thin line lies there, like the strongest inside.
    """

    is_even: bool
    is_usual: bool
    is_smooth: bool
    is_crossed: bool
    is_on_grid: bool
    is_lined: bool

    @classmethod
    def of(cls, guide: Floats) -> Self:
        """Judge the wrap down a (channels, height, width) guide."""
        _, height, width = guide.shape
        narrow = np.array([resize(plane, width // _BROAD, height) for plane in guide])
        # Light shifts the mean of whole rows, which shows even where a pattern has large steps.
        means = narrow.mean(axis=2, keepdims=True)
        steps = _steps(guide)
        is_usual = bool(steps[0] <= _ALIKE * steps[1:].max())
        is_even = bool(
            steps[0] <= _HARSH * steps[1:].max()
            and _band_step(narrow, _BROAD) <= _TONES
            and max(_band_step(means, 2), _band_step(means, _BROAD)) <= _LIGHT
            and _band_step(means, height // _BROAD) <= (_SLOPE if is_usual else _LIGHT)
        )
        return cls(
            is_even,
            is_usual,
            bool(steps[0] <= _ALIKE * steps[[1, -1]].mean()),
            _is_crossed(guide),
            _is_on_grid(steps),
            _is_lined(narrow),
        )


def _band_step(planes: Floats, rows: int) -> float:
    """The step between the means of the last and first `rows`, over the largest such inside.

    The rim is left out, and so is a gap as wide between the bands inside.
    """
    sums = np.pad(planes[:, _RIM:-_RIM], ((0, 0), (1, 0), (0, 0))).cumsum(axis=1)
    bands, apart = sums[:, rows:] - sums[:, :-rows], rows + 2 * _RIM
    inside = np.abs(bands[:, apart:] - bands[:, :-apart]).sum(axis=(0, 2)).max()
    return float(np.abs(bands[:, 0] - bands[:, -1]).sum() / (inside + 1e-3 * rows))


def _is_crossed(guide: Floats) -> bool:
    """Whether the first and last rows correlate clearly better than either does with far ones."""
    height = guide.shape[1]
    far = np.arange(height // _BROAD, height - height // _BROAD, 1 + height // _COMPARED)
    rows = guide[:, np.r_[0, -1, far]]
    detail = np.hstack([one - cv2.GaussianBlur(one, (0, 1), _DETAIL) for one in rows])
    detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-6
    correlations = np.append(detail[0] @ detail[1], detail[2:] @ detail[:2].T)
    return bool(_scores(correlations)[0] > _CROSSES)


def _is_on_grid(steps: Floats) -> bool:
    """Whether some of the largest `_steps` cut a side into 2, 3 or 5 equal parts.

    Nearly every finer grid holds one of those.
    """
    length = len(steps)
    reach = max(1.5, _SLIP_OF_SIDE * length)
    scores, places = _scores(steps), np.arange(length)
    weakest = max(
        min(scores[np.abs(places - length * cut / parts) <= reach].max() for cut in range(1, parts))
        for parts in (2, 3, 5)
    )
    return bool(weakest > max(_JOINT, _AS_STRONG * scores[2 * _RIM : -2 * _RIM].max()))


def _is_lined(planes: Floats) -> bool:
    """Whether most of a row of the rim is darker, or lighter, than the rows to both sides of it.

    A line inside must be about as strong, since the border of a print is no joint.
    """
    above, below = (np.roll(planes, by, axis=1) - planes for by in (2 * _RIM, -2 * _RIM))
    ridges = np.minimum(np.abs(above), np.abs(below)) * (above * below > 0)
    scores = _scores(np.median(ridges.sum(axis=0), axis=1))
    rim, inside = scores[np.r_[-_RIM:_RIM]].max(), scores[3 * _RIM : -3 * _RIM].max()
    return bool(rim > _LINE and inside > _AS_STRONG * rim)


def _scores(values: Floats) -> Floats:
    """How far each value lies above the median, in standard deviations that ignore outliers."""
    excess = values - np.median(values)
    return np.asarray(excess / max(1.48 * np.median(np.abs(excess)), _LEAST_SPREAD))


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
