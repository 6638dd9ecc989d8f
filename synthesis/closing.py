"""Makes a regular sample wrap around, by one cut through the overlap of its two ends.

A sample that is too short to overlap is first lengthened by a strip of itself. Everything here
works on the sources of a `Collage`, and is written for the horizontal axis.
"""

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.synthesis.collage import Collage, identity_sources
from graindex.synthesis.cuts import cheapest_boundary
from graindex.synthesis.repeats.correlation import LEAST_OVERLAP, Symmetry

_USUAL_OVERLAP = 0.2
"""The overlap of an added strip, as a share of the sample's side."""
_COMPARED_ROWS = 256


def closed(guide: Floats, found: Symmetry, lengths: tuple[int, int]) -> Collage:
    """Close a straight (channels, height, width) guide into a tile.

    Args:
        lengths: the tile's (height, width): whole periods along an axis that repeats, and any
            length near the guide's along one that does not. An axis of length 0 is left open.
    """
    sources, is_cylinder = identity_sources(guide.shape[1:]), False
    # A period that is longer than the sample is reached by half drops, which need a cylinder.
    for axis in np.argsort(np.divide(found.periods, sources.shape)).tolist():
        if lengths[axis]:
            lines = sources if axis else sources.T
            step = found.step(axis, lines.shape[1])
            drop = round(found.periods[1 - axis] / 2) if step < found.periods[axis] else 0
            lines = _ring(guide, lines, lengths[axis], step, drop, loop=is_cylinder)
            sources, is_cylinder = lines if axis else lines.T, True
    sources = np.ascontiguousarray(sources)
    return Collage(sources, guide.shape[1:], max(sources.shape), wraps=True, step_tolerance=0)


def _ring(
    guide: Floats, sources: Integers, length: int, step: float, drop: int, *, loop: bool
) -> Integers:
    """Cut sources to `length` columns, of which the last continues into the first.

    Args:
        step: the pattern repeats this far on and `drop` rows down; 0 if it does not repeat.
        loop: the other axis wraps already, so a cut must end where it starts.
    """
    width = sources.shape[1]
    if width - length < max(2, LEAST_OVERLAP * width):
        sources = _lengthened(guide, sources[:, :length], length, step, drop, loop=loop)
    overlap = min(sources.shape[1] - length, length // 2)
    ring = sources[:, :length].copy()
    ring[:, :overlap] = _spliced(guide, sources[:, length:][:, :overlap], ring[:, :overlap], loop)
    return ring


def _lengthened(
    guide: Floats, sources: Integers, length: int, step: float, drop: int, *, loop: bool
) -> Integers:
    """Continue sources past `length`, by the strip of them that best fits both their ends."""
    width = sources.shape[1]
    overlap = max(2, round(max(_USUAL_OVERLAP * width, step / 2)))
    overlap = min(overlap, (2 * width - length) // 3, width - round(step))
    shifts = np.arange(length + overlap - width, width - overlap + 1)
    if step:
        whole = np.rint(step * np.arange(1, length / step - 0.5)).astype(np.intp)
        shifts = (
            whole[:1] if drop or not np.isin(whole, shifts).any() else whole[np.isin(whole, shifts)]
        )
    shift = int(shifts[0])
    if len(shifts) > 1:
        rows = sources[:: 1 + len(sources) // _COMPARED_ROWS]
        image = cv2.merge([plane.take(rows) for plane in guide[:3]])
        head, tail = (
            cv2.matchTemplate(image, end, cv2.TM_SQDIFF)[0]
            for end in (image[:, :overlap], image[:, -overlap:])
        )
        shift = int(shifts[np.argmin(tail[width - overlap - shifts] + head[length - shifts])])
    strip = np.roll(sources[:, width - overlap - shift : length + overlap - shift], drop, axis=0)
    joint = _spliced(guide, sources[:, -overlap:], strip[:, :overlap], loop)
    return np.hstack([sources[:, :-overlap], joint, strip[:, overlap:]])


def _spliced(guide: Floats, left: Integers, right: Integers, loop: bool) -> Integers:
    """Join two overlapping strips of sources along the cut where they differ least."""
    errors = sum(np.square(plane.take(left) - plane.take(right)) for plane in guide)
    # The blur keeps the cut clear of differences, and the constant keeps it short.
    errors = cv2.blur(np.ascontiguousarray(errors), (5, 5))
    cut = cheapest_boundary(errors + 0.1 * np.median(errors) + 1e-6, loop=loop)
    return np.where(np.arange(left.shape[1]) <= cut[:, None], left, right)
