"""Find the straight frame around a product shot: a hairline, a drop shadow or a mat.

On a pale surface such a frame is the strongest pattern, and it is the same on every product. The
helpers look at the rows of a (lines, length) array, and are given its transpose for the columns.
"""

import numpy as np

from graindex.core.arrays import Floats, Integers

_SAMPLES = 48  # Points that are read along each line.
_PLAIN = 8 / 255  # The largest range of luma along a line of plain margin.
_LEAST_STEP, _LEAST_SHARE = 2 / 255, 0.8  # At an edge, this share of the points step by so much.
_WIDTH = 0.03  # Inside a plain margin, a frame takes at most this share of the side.


def inside_frame(grey: Floats) -> tuple[slice, slice] | None:
    """The rows and columns of a (height, width) image within its frame; None if it has none.

    A frame's edge is a step in one direction along a whole line. There must be one near at least
    three sides and none further in, since otherwise the steps are joints or stripes of the pattern.
    """
    if min(grey.shape) < _SAMPLES:
        return None
    rows, columns = _inside_margins(grey), _inside_margins(grey.T)
    down, across = _between_edges(grey[:, columns], rows), _between_edges(grey.T[:, rows], columns)
    if down is None or across is None:
        return None
    cuts = down.start, len(grey) - down.stop, across.start, len(grey.T) - across.stop
    return (down, across) if np.count_nonzero(cuts) >= 3 else None


def within_outer_edges(lines: Floats, share: float) -> slice:
    """The lines further in than every straight edge that lies within `share` of either end."""
    edges, reach = _edges(lines), share * len(lines)
    first, last = edges[edges <= reach], edges[edges >= len(lines) - reach]
    return slice(int(first.max(initial=0)), int(last.min(initial=len(lines))))


def _edges(lines: Floats) -> Integers:
    """The indices of the lines that are nearly all brighter, or darker, than the line before."""
    steps = np.diff(_sampled(lines), axis=0)
    rising, falling = ((sign * steps > _LEAST_STEP).mean(axis=1) for sign in (1, -1))
    return np.flatnonzero(np.maximum(rising, falling) >= _LEAST_SHARE) + 1


def _sampled(lines: Floats) -> Floats:
    """Evenly spaced points of each line, clear of the corners."""
    return lines[:, (np.linspace(0.05, 0.95, _SAMPLES) * lines.shape[1]).astype(int)]


def _inside_margins(lines: Floats) -> slice:
    """From the first to the last line that is not plain, or all if there are too few of those."""
    busy = np.flatnonzero(np.ptp(_sampled(lines), axis=1) > _PLAIN)
    return slice(busy[0], busy[-1] + 1) if len(busy) >= _SAMPLES else slice(0, len(lines))


def _between_edges(lines: Floats, busy: slice) -> slice | None:
    """The lines between the edges near both ends of `busy`. None if an edge lies further in."""
    edges, reach = _edges(lines), _WIDTH * len(lines)
    first, last = edges[edges <= busy.start + reach], edges[edges >= busy.stop - reach]
    # Drop one more line at each edge, where compression leaves ringing.
    start, stop = first.max(initial=-1) + 1, last.min(initial=len(lines) + 1) - 1
    is_frame = len(first) + len(last) == len(edges) and stop - start >= _SAMPLES // 2
    return slice(int(start), int(stop)) if is_frame else None
