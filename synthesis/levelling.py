"""Levels the steps at a collage's joins, by Poisson editing (Pérez, Gangnet and Blake, 2003).

No cut hides a difference of tone between smooth pieces, and in a height map it is a crack. So a
smooth field is added that gives each join the step which the sample has at the same pixels.
"""

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.indexer.decoding import tone
from graindex.indexer.decoding.masks import bounding_box
from graindex.indexer.decoding.raster import Samples
from graindex.synthesis.channels import without_alpha
from graindex.synthesis.collage import Collage
from graindex.synthesis.poisson import Multigrid

_SQUARE = 32
"""Steps are summed in squares of this side, where grain cancels and a change of tone adds up."""
_USUAL_HUES = 2.0
"""Corrections of hue are clipped at this multiple of their median."""
_OUTLINE = 0.5
"""The step, in deviations of the sample, from which a join of an `outlined` collage is left."""


def level(pixels: Samples, samples: Samples, collage: Collage, *, always: bool = False) -> None:
    """Level the joins of `pixels`, a rendered collage of `samples`, if they show or `always`.

    Both arrays are (height, width, channels), and `pixels` is changed in place. Alpha is left
    alone, and values stay within the sample's range.
    """
    area: tuple[slice, slice] = np.s_[:, :]
    given = np.ones(samples.shape[:2], np.bool_)
    if collage.new is not None:
        x, y, width, height = bounding_box(collage.new)
        area = np.s_[max(0, y - 1) : y + height + 1, max(0, x - 1) : x + width + 1]
        given[:] = False
        given.ravel()[collage.sources[~collage.new]] = True
    sources = collage.sources[area]
    pairs, steps, own_steps = _joins(sources, without_alpha(samples), given, collage.wraps)
    made, own = (_step_size(pairs, one, sources.shape[1]) for one in (steps, own_steps))
    if not always and made <= own * collage.step_tolerance:
        return
    free = np.ones(sources.shape, np.bool_) if collage.new is None else collage.new[area].copy()
    solver = Multigrid(free, collage.reach**-2, collage.wraps)
    for channel, errors in enumerate(_hue_limited(own_steps - steps).T):
        plane, original = pixels[area][..., channel], samples[..., channel]
        usable = given & tone.valid_floats(original)[1] if samples.dtype.kind == "f" else given
        if not (errors.any() and usable.any()):
            continue
        values = original if usable.all() else original[usable]
        if collage.outlined and not always:
            errors = errors * (np.abs(errors) < _OUTLINE * values.std(dtype=np.float32))
        solver.divergence[:] = 0
        np.add.at(solver.divergence.ravel(), pairs[1], errors)
        np.subtract.at(solver.divergence.ravel(), pairs[0], errors)
        moved = solver.solve()
        moved += plane
        np.clip(moved, values.min(), values.max(), out=moved)
        if pixels.dtype.kind == "f":
            np.copyto(plane, moved, where=free & tone.valid_floats(plane)[1])
        else:
            np.copyto(plane, np.rint(moved, out=moved), "unsafe", where=free)


def _hue_limited(errors: Floats) -> Floats:
    """Clip the chromatic part of (joins, channels) errors to a multiple of its median.

    Otherwise, where a cut meets a coloured chip or thread, its colour would spread far around.
    """
    brightness = errors.mean(axis=1, keepdims=True)
    limit = _USUAL_HUES * np.median(np.abs(errors - brightness)) if len(errors) else 0
    return np.asarray(brightness + np.clip(errors - brightness, -limit, limit))


def _joins(
    sources: Integers, samples: Samples, given: Flags, wraps: bool
) -> tuple[Integers, Floats, Floats]:
    """Find the pairs of adjacent pixels in a collage that were not adjacent in the sample.

    Returns:
        Their (2, joins) flat indices; the (joins, channels) steps from the first to the second; and
        the sample's own steps there, onward from the first's source or, if that neighbour is not
        `given`, up to the second's.
    """
    (height, width), found = given.shape, []

    def at(y: Integers, x: Integers) -> Floats:
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        values, finite = tone.valid_floats(samples[y % height, x % width])
        return np.where(finite & (inside & given[y % height, x % width])[:, None], values, np.nan)

    for down, across in ((0, 1), (1, 0)):
        pairs = _breaks(sources, down, across, width, wraps)
        (y, next_y), (x, next_x) = np.divmod(sources[np.divmod(pairs, sources.shape[1])], width)
        first, second = at(y, x), at(next_y, next_x)
        onward, backward = at(y + down, x + across), at(next_y - down, next_x - across)
        own = np.nan_to_num(np.where(np.isnan(onward), second - backward, onward - first))
        found.append((pairs.T, np.where(np.isnan(second - first), own, second - first), own))
    pairs, steps, own_steps = map(np.concatenate, zip(*found, strict=True))
    return pairs.T, steps.astype(np.float32), own_steps.astype(np.float32)


def _step_size(pairs: Integers, steps: Floats, width: int) -> float:
    """How visible some steps are: the L2 norm of their sums by square and direction."""
    (y, next_y), (x, _) = np.divmod(pairs, width)
    squares = 2 * (y // _SQUARE * (width // _SQUARE + 1) + x // _SQUARE) + (y == next_y)
    return float(np.linalg.norm([np.bincount(squares, channel) for channel in steps.T]))


def _breaks(sources: Integers, down: int, across: int, sample_width: int, wraps: bool) -> Integers:
    """The (2, count) flat indices of pixels and their neighbours that come from another piece."""
    height, width = sources.shape
    following = np.roll(sources, (-down, -across), axis=(0, 1))
    following -= sources
    y, x = np.divmod(np.flatnonzero(following != down * sample_width + across), width)
    pairs = np.array([y * width + x, (y + down) % height * width + (x + across) % width])
    return pairs if wraps else pairs[:, (y + down < height) & (x + across < width)]
