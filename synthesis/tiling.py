"""Makes a seamless tile of a sample: finds its repeat, and closes it or quilts from it."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from graindex.core.errors import QueryError
from graindex.core.progress import OnProgress
from graindex.synthesis.closing import closed
from graindex.synthesis.collage import Collage, identity_sources
from graindex.synthesis.limits import Size
from graindex.synthesis.repeats.correlation import STRICT, Symmetry
from graindex.synthesis.repeats.finding import find_repeat
from graindex.synthesis.sample import Sample
from graindex.synthesis.scale import MIN_BLOCK, choose_block
from graindex.synthesis.seams import has_joints, rolled_to_quiet_edges
from graindex.synthesis.texture import Repeat, Texture
from graindex.synthesis.torus import join_edges, quilt_tile

_MOST_SCALING, _MOST_DISTORTION = 0.06, 0.03
"""How far a tile's scale and its proportions may change, for it to keep the sample's size."""
_DISTORTION_COST = 4
"""A change of proportions counts as this many times the same change of scale."""
_COURSE_BLOCK = 0.5
"""The least block for planks or courses, as a share of the sample's shorter side."""
_LEAST_CHOICES = 3
"""With room for a block at fewer periods than this, a sample is closed before it is quilted."""
_SAME_MOTIF = 0.85
"""The correlation from which two periods show the same motif."""
_MOST_MADE_UP = 0.2
"""The share of a period that a sample may lack, to be lengthened and not cut to one fewer."""
_WEAK, _FEW = 0.4, 2.5
"""A repeat is in doubt under this correlation, if the sample holds under this many periods."""
_TILES = "the sample tiles already"


def make_tile(
    sample: Sample,
    size: Size | None,
    block: int | None,
    seed: int,
    progress: OnProgress,
    *,
    wraps: bool,
) -> Texture:
    """Quilt a new tile of a (width, height), or with no size make the sample itself tile.

    Args:
        wraps: the sample tiles already.
    """
    own_size, side = sample.size, choose_block(sample.guide()[0], block)
    if min(size or own_size) < 2 * (least := block or MIN_BLOCK):
        raise QueryError(f"a tile must be at least two blocks, {2 * least} pixels, each way")
    found, warp = find_repeat(sample.guide(), straighten=not (wraps or sample.copy_only))
    if not wraps and _is_doubtful(found, own_size):
        found, warp = Symmetry(), None
    if warp:
        sample = sample.straightened(warp)
    if wraps:
        found = _fitted(found, own_size)
        sample.remarks += (_TILES,)
    if size:
        sample, collage = _new_tile(sample, size, found, block, seed, progress, wraps=wraps)
    elif wraps:
        collage = Collage(identity_sources(own_size[::-1]), own_size[::-1])
    elif found:
        collage = _own_tile(sample, found, own_size)
    else:
        collage = join_edges(sample.guide(), side, seed, progress)
    return _with_repeat(sample.texture(collage, progress), found, straightened=bool(warp))


def repeated(sample: Sample, size: Size, progress: OnProgress, *, tileable: bool) -> Texture | None:
    """Fill a (width, height) with copies of a sample that tiles already, if it has a layout.

    A tile is whole copies, stretched to the size. The result is None where quilting does better:
    for an irregular sample, and for a strict repeat whose copies would have to be stretched far.
    """
    found, _ = find_repeat(sample.guide(), straighten=False)
    if not (found or has_joints(sample.guide())):
        return None
    own, shape = identity_sources(sample.size[::-1]), size[::-1]
    if tileable:
        shape = _whole_periods(shape, sample.size[::-1])
        if sample.copy_only and shape != size[::-1]:
            return None
        if max(found.strengths) > STRICT and not _is_near(shape, size):
            return None
    rows, columns = (np.arange(new) % old for new, old in zip(shape, own.shape, strict=True))
    sample.remarks += (_TILES, "repeated it to keep its layout; the method quilt rearranges it")
    made = sample.texture(Collage(own[np.ix_(rows, columns)], own.shape, size=size), progress)
    return _with_repeat(made, _fitted(found, sample.size)) if tileable else made


def _with_repeat(made: Texture, found: Symmetry, *, straightened: bool = False) -> Texture:
    """Add the sample's repeat to a tile and its remarks, if it has one."""
    if not found:
        return made
    repeat = Repeat(*found.periods[::-1], found.staggered, *found.courses[::-1], straightened)
    return replace(made, repeat=repeat, remarks=(*made.remarks, str(repeat)))


def _is_doubtful(found: Symmetry, size: Size) -> bool:
    """Whether all that was found is a weak repeat of few periods, which is no reason to cut.

    The halves of a mirrored motif give one, and so does a faint overlay of grain.
    """
    return not any(found.courses) and all(
        0 < strength < _WEAK and length < _FEW * period
        for length, period, strength in zip(size[::-1], found.periods, found.strengths, strict=True)
        if period
    )


def _own_tile(sample: Sample, found: Symmetry, size: Size) -> Collage:
    """Make a regular sample wrap at whole periods, and stretch it to `size` if that is close."""
    shape = _whole_periods(size[::-1], found.periods)
    if not _is_near(shape, size) or sample.copy_only:
        height, width = (
            _periods_within(length, period) or length
            for length, period in zip(sample.size[::-1], found.periods, strict=True)
        )
        shape, size = (height, width), (width, height)
    collage = closed(sample.guide(), found, shape)
    sources = rolled_to_quiet_edges(sample.guide(), collage.sources, share=0.5)
    return replace(collage, sources=sources, size=size)


def _is_near(shape: tuple[int, int], size: Size) -> bool:
    """Whether a (height, width) can be stretched to a (width, height) without that showing."""
    scales = np.log(np.divide(size[::-1], shape))
    return bool(np.abs(scales).max() <= _MOST_SCALING and np.ptp(scales) <= _MOST_DISTORTION)


def _new_tile(
    sample: Sample,
    size: Size,
    found: Symmetry,
    block: int | None,
    seed: int,
    progress: OnProgress,
    *,
    wraps: bool,
) -> tuple[Sample, Collage]:
    """Quilt whole periods, to be stretched to `size`. Also gives the sample that was quilted."""
    side = choose_block(sample.guide()[0], block)
    if any(found.courses) and not block:
        side = max(side, round(_COURSE_BLOCK * min(sample.size)))
    room = np.subtract(sample.size[::-1], side)
    if (room < _LEAST_CHOICES * np.array(found.periods)).any():
        sample, found = _unrolled(sample, found, side, size, wraps=wraps)
    shape = _whole_periods(size[::-1], found.periods)
    if sample.copy_only:
        down, across = np.where(np.abs(np.subtract(shape, size[::-1])) <= 1, found.periods, 0)
        shape, found = size[::-1], found._replace(periods=(down, across))
    collage = quilt_tile(sample.guide(), shape, side, found, seed, progress)
    return sample, replace(collage, size=size)


def _unrolled(
    sample: Sample, found: Symmetry, block: int, size: Size, *, wraps: bool
) -> tuple[Sample, Symmetry]:
    """Make a sample of few periods wrap, and pad it by a block, so that it holds every phase."""
    if not wraps:
        height, width = map(_periods_within, sample.size[::-1], found.periods)
        sample = sample.collaged(closed(sample.guide(), found, (height, width)))
    own, found = identity_sources(sample.size[::-1]), _fitted(found, sample.size)
    # Two periods that differ may be two motifs, which a join between them would mix.
    down, across = (
        length if length == round(2 * period) and strength < _SAME_MOTIF else period
        for length, period, strength in zip(own.shape, found.periods, found.strengths, strict=True)
    )
    paired, single = (
        np.ptp(np.log(np.divide(_whole_periods(size[::-1], periods), size[::-1])))
        for periods in ((down, across), found.periods)
    )
    if paired <= single + _MOST_DISTORTION:
        found = found._replace(periods=(down, across))
    padded = np.pad(own, [(0, block if period else 0) for period in found.periods], "wrap")
    return sample.collaged(Collage(padded, own.shape)), found


def _fitted(found: Symmetry, size: Size) -> Symmetry:
    """Round each period so that it divides a tile's side, or to 0 if it is far from doing so."""
    counts = (
        period and side / period for side, period in zip(size[::-1], found.periods, strict=True)
    )
    down, across = (
        side / round(count) if count > 0.5 and abs(count - round(count)) < _MOST_MADE_UP else 0.0
        for side, count in zip(size[::-1], counts, strict=True)
    )
    return found._replace(periods=(down, across))


def _periods_within(length: int, period: float) -> int:
    """The length of the whole periods that a sample can supply; 0 if it has no period."""
    return round(max(1, math.floor(length / period + _MOST_MADE_UP)) * period) if period else 0


def _whole_periods(shape: tuple[int, ...], periods: tuple[float, float]) -> tuple[int, int]:
    """The (height, width) of whole periods that is stretched least to reach `shape`.

    An axis without a period follows the other, which keeps the proportions.
    """
    wanted = np.array(shape)
    choices = [
        [round(n * period) for n in range(max(1, int(side / period) - 1), int(side / period) + 3)]
        if period
        else [0]
        for side, period in zip(shape, periods, strict=True)
    ]

    def completed(lengths: tuple[int, ...]) -> tuple[int, int]:
        scale = max(lengths / wanted) or 1
        height, width = np.where(lengths, lengths, np.rint(scale * wanted)).astype(int).tolist()
        return height, width

    def cost(lengths: tuple[int, int]) -> float:
        scales = np.log(lengths / wanted)
        return float(np.abs(scales).mean() + _DISTORTION_COST * np.ptp(scales))

    return min(map(completed, product(*choices)), key=cost)
