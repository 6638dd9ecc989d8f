"""Texture grown one pixel at a time, by non-parametric sampling (Efros and Leung, 1999)."""

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, compiled
from graindex.core.errors import ImageError, QueryError
from graindex.core.progress import OnProgress, Progress
from graindex.synthesis.collage import EMPTY, Collage, middle
from graindex.synthesis.limits import Size
from graindex.synthesis.matching import whole_windows
from graindex.synthesis.scale import grain_and_period
from graindex.synthesis.seams import rolled_to_quiet_edges

MAX_WINDOW = 63
TOLERANCE = 0.1
"""A pixel is drawn from the windows whose error is within this share of the least."""
SEARCHED = 128
"""The most positions, each way, that are tried for one pixel."""
_BATCH = 2048
_STRIDE = 8  # Taps between checks on whether any position of a row can still match.


def grow(
    guide: Floats,
    size: Size,
    window: int | None,
    seed: int,
    progress: OnProgress,
    *,
    tileable: bool,
) -> Collage:
    """Synthesise a (width, height) from a (channels, height, width) guide, from a 3×3 seed."""
    _, height, width = guide.shape
    window = choose_window(guide[0], window)
    if tileable and min(size) < window:
        raise QueryError(f"a tile must be at least one window, {window} pixels, each way")
    # Only the middle of a large sample is used: growth would just copy the whole of it.
    part = middle((width, height), SEARCHED + window - 1)
    guide = np.ascontiguousarray(guide[:, part.y :, part.x :][:, : part.height, : part.width])
    rng = np.random.default_rng(seed)
    y, x = (rng.integers(side - window + 1) + window // 2 - 1 for side in guide.shape[1:])
    sources = np.full(size[::-1], EMPTY, np.int32)
    seed_patch = sources[size[1] // 2 :, size[0] // 2 :][:3, :3]
    seed_patch[:] = (
        (y + np.arange(len(seed_patch)))[:, None] * part.width + x + np.arange(seed_patch.shape[1])
    )
    complete(guide, np.ones(guide.shape[1:], np.bool_), sources, window, rng, progress, tileable)
    return Collage.of_part(
        rolled_to_quiet_edges(guide, sources) if tileable else sources, part, (height, width)
    )


def choose_window(image: Floats, asked: int | None) -> int:
    """Check the window's side, or choose an odd one that spans a few grains or one period.

    Args:
        image: (height, width), the sample.
    """
    height, width = image.shape
    if asked is not None and (asked % 2 == 0 or not 3 <= asked <= MAX_WINDOW):
        raise QueryError(f"a window must be odd and from 3 to {MAX_WINDOW} pixels, not {asked}")
    if min(height, width) < (least := asked or 3):
        raise ImageError(
            f"the sample, {width}×{height}, is smaller than a window of {least} pixels"
        )
    if asked is not None:
        return asked
    grain, period = grain_and_period(image)
    return int(max(3, min(max(13, 6 * grain, period), 35, height / 3, width / 3))) | 1


def window_weights(window: int) -> Floats:
    """The paper's Gaussian weights over a neighbourhood, (window, window)."""
    profile = cv2.getGaussianKernel(window, window / 6.4)
    return np.asarray(profile * profile.T, np.float32)


def complete(
    guide: Floats,
    known: Flags,
    sources: Integers,
    window: int,
    rng: np.random.Generator,
    progress: OnProgress,
    wraps: bool = False,
) -> None:
    """Paint the `EMPTY` pixels of `sources` in place, those nearest to painted ones first.

    Each is copied from the centre of a window of the guide that is wholly `known` and that matches
    its painted neighbours.
    """
    starts = whole_windows(known, window)
    if not starts.any():
        raise ImageError(f"the mask leaves no whole window of {window} pixels to copy from")
    empty = sources == EMPTY
    order = np.flatnonzero(empty)
    distances = cv2.distanceTransform(empty.view(np.uint8), cv2.DIST_L2, 5).ravel()[order]
    order = order[np.argsort(distances + rng.random(len(order)) / 2)]
    weights = window_weights(window)
    heaviest = np.argsort(-weights, axis=None, kind="stable")
    places = np.stack(np.divmod(heaviest, window), axis=1)
    fallback = divmod(int(starts.argmax()), starts.shape[1])
    for done in range(0, len(order), _BATCH):
        batch = order[done : done + _BATCH]
        uniforms = rng.random(len(batch))
        _grow(guide, starts, fallback, sources, wraps, batch, uniforms, places, weights)
        progress(Progress("growing", done + len(batch), len(order)))


@compiled
def _grow(
    guide: Floats,
    starts: Flags,
    fallback: tuple[int, int],
    sources: Integers,
    wraps: bool,
    batch: Integers,
    uniforms: Floats,
    places: Integers,
    weights: Floats,
) -> None:
    """Paint the pixels whose flat indices are in `batch`, in order.

    Args:
        starts: where a window of the guide may have its top left corner.
        fallback: a start to search around when none is near where the neighbours came from.
        uniforms: a random number in [0, 1) for each pixel, which chooses among its matches.
        places: (y, x) of each pixel of a window, in descending order of `weights`.
    """
    (channels, height, width), radius = guide.shape, len(weights) // 2
    colours, most = guide.ravel(), channels * len(places) + _STRIDE
    offsets = np.zeros(most, np.intp)
    values, shares = np.zeros(most, np.float32), np.zeros(most, np.float32)
    matches, errors = np.empty(SEARCHED**2, np.intp), np.empty(SEARCHED**2, np.float32)
    for turn in range(len(batch)):
        row, column = divmod(batch[turn], sources.shape[1])
        taps, near = 0, fallback
        for place in range(len(places)):
            down, across = places[place, 0], places[place, 1]
            y, x = row + down - radius, column + across - radius
            if wraps:
                y, x = y % sources.shape[0], x % sources.shape[1]
            if 0 <= y < sources.shape[0] and 0 <= x < sources.shape[1] and sources[y, x] >= 0:
                if not taps:
                    near = sources[y, x] // width - down, sources[y, x] % width - across
                for channel in range(channels):
                    offsets[taps] = (channel * height + down) * width + across
                    values[taps] = colours[channel * height * width + sources[y, x]]
                    shares[taps] = weights[down, across]
                    taps += 1
        while taps % _STRIDE:
            shares[taps] = 0
            taps += 1
        template = offsets[:taps], values[:taps], shares[:taps]
        count = _near_best(colours, width, starts, near, template, matches, errors)
        if not count:
            count = _near_best(colours, width, starts, fallback, template, matches, errors)
        sources[row, column] = matches[int(uniforms[turn] * count)] + radius * width + radius


@compiled
def _near_best(
    colours: Floats,
    width: int,
    starts: Flags,
    near: tuple[int, int],
    template: tuple[Integers, Floats, Floats],
    matches: Integers,
    errors: Floats,
) -> int:
    """Put in `matches` the starts around `near` within the tolerance of the best; count them.

    The result is that of a full comparison, but a row of starts is dropped as soon as all its
    partial errors pass the bound. The row of `near` goes first, since it usually holds a good
    match.

    Args:
        colours: the flat guide, whose rows are `width` long.
        template: its taps: the offsets into `colours`, values and weights of the known neighbours.
        errors: scratch space.
    """
    offsets, values, shares = template
    rows, columns = min(SEARCHED, starts.shape[0]), min(SEARCHED, starts.shape[1])
    top = max(0, min(near[0] - rows // 2, starts.shape[0] - rows))
    left = max(0, min(near[1] - columns // 2, starts.shape[1] - columns))
    sums, bound, count = np.empty(columns, np.float32), np.float32(1e30), 0
    for turn in range(rows):
        y = top + (near[0] - top + turn) % rows
        allowed, first = starts[y, left:], y * width + left
        for x in range(columns):
            sums[x] = 0 if allowed[x] else np.inf
        running = True
        for tap in range(0, len(offsets), _STRIDE):
            running = _add_taps(colours[first:], offsets, values, shares, tap, sums, bound)
            if not running:
                break
        for x in range(columns if running else 0):
            if sums[x] <= bound:
                matches[count], errors[count] = first + x, sums[x]
                bound = min(bound, np.float32(1 + TOLERANCE) * sums[x])
                count += 1
    kept = 0
    for match in range(count):
        if errors[match] <= bound:
            matches[kept] = matches[match]
            kept += 1
    return kept


@compiled
def _add_taps(
    colours: Floats,
    offsets: Integers,
    values: Floats,
    shares: Floats,
    first: int,
    sums: Floats,
    bound: np.float32,
) -> bool:
    """Add `_STRIDE` taps' squared errors to a row of `sums`; tell if any is within `bound`."""
    # Four at a time, the sums are loaded and stored a quarter as often.
    for tap in range(first, first + _STRIDE, 4):
        at = (
            np.uintp(offsets[tap]),
            np.uintp(offsets[tap + 1]),
            np.uintp(offsets[tap + 2]),
            np.uintp(offsets[tap + 3]),
        )
        value = values[tap], values[tap + 1], values[tap + 2], values[tap + 3]
        share = shares[tap], shares[tap + 1], shares[tap + 2], shares[tap + 3]
        for x in range(len(sums)):
            sums[x] += (
                share[0] * np.square(colours[at[0] + np.uintp(x)] - value[0])
                + share[1] * np.square(colours[at[1] + np.uintp(x)] - value[1])
                + share[2] * np.square(colours[at[2] + np.uintp(x)] - value[2])
                + share[3] * np.square(colours[at[3] + np.uintp(x)] - value[3])
            )
    running = False
    for x in range(len(sums)):
        running |= sums[x] <= bound
    return running
