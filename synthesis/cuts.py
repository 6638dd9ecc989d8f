"""The minimum-error boundary cut of image quilting, which joins a block to what it overlaps."""

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, compiled


def inside_cuts(old: Floats, new: Floats, painted: Flags, overlaps: list[int]) -> Flags:
    """Which pixels of a new block to keep, (side, side), after cutting along each overlap.

    Args:
        old: (channels, side, side), the guide's values already there, as `new` is the block's.
        painted: (side, side), where `old` is valid. The block takes all the other pixels.
        overlaps: how deep a cut may go from the left, top, right and bottom; 0 for no cut.
    """
    return _inside_cuts(old, np.ascontiguousarray(new), painted, np.array(overlaps))


@compiled
def _inside_cuts(old: Floats, new: Floats, painted: Flags, overlaps: Integers) -> Flags:
    side = len(painted)
    errors, taken = np.zeros(side * side, np.float32), np.ones((side, side), np.bool_)
    for channel in range(len(old)):
        for y in range(side):
            for x in range(side):
                difference = old[channel, y, x] - new[channel, y, x]
                errors[y * side + x] += difference**2 * painted[y, x]
    is_taken, is_painted = taken.reshape(-1), painted.reshape(-1)
    for edge, depth in enumerate(overlaps):
        if depth <= 0:
            continue
        # Flat steps along the edge and inward from it, and the pixel that they start at.
        along, inward = (side, 1) if edge % 2 == 0 else (1, side)
        start, inward = (0, inward) if edge < 2 else ((side - 1) * inward, -inward)
        strip = np.empty((side, depth), np.float32)
        for y in range(side):
            for x in range(depth):
                # A cut runs between a pixel and the one before, so the errors of both count.
                line = start + y * along
                strip[y, x] = errors[line + x * inward] + errors[line + max(x - 1, 0) * inward]
        for y, cut in enumerate(cheapest_path(strip)):
            for x in range(cut):
                place = start + y * along + x * inward
                is_taken[place] = not is_painted[place]
    return taken


@compiled
def cheapest_path(errors: Floats) -> Integers:
    """Find the connected top-to-bottom path of least total error, by dynamic programming.

    Returns:
        (rows,), its column in each row of the (rows, columns) errors.
    """
    rows, columns = errors.shape
    totals = np.empty((rows, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            before, after = max(x - 1, 0), min(x + 1, columns - 1)
            above = min(totals[y - 1, before], totals[y - 1, x], totals[y - 1, after]) if y else 0
            totals[y, x] = errors[y, x] + above
    path = np.empty(rows, np.intp)
    first, last = 0, columns - 1
    for y in range(rows - 1, -1, -1):
        path[y] = first
        for x in range(first + 1, last + 1):
            if totals[y, x] < totals[y, path[y]]:
                path[y] = x
        first, last = max(path[y] - 1, 0), min(path[y] + 1, columns - 1)
    return path


def cheapest_boundary(errors: Floats, *, loop: bool) -> Integers:
    """Find the top-to-bottom cut of least error that may also run sideways, around a motif.

    Args:
        errors: (rows, columns).
        loop: end in the column where it starts, as a cut around a cylinder must.

    Returns:
        (rows,), its column in each row.
    """
    errors = np.ascontiguousarray(errors, np.float32)
    if not loop:
        return _winding_path(errors, -1)
    # Where a free cut crosses the ends, when they lie in its middle, is a good place to meet.
    half = len(errors) // 2
    return _winding_path(errors, int(_winding_path(np.roll(errors, half, axis=0), -1)[half]))


@compiled
def _winding_path(errors: Floats, end: int) -> Integers:
    """`cheapest_boundary`, which starts and ends in the column `end` unless that is negative."""
    rows, columns = errors.shape
    totals, entries = np.zeros(columns), np.empty((rows, columns), np.int32)
    for x in range(columns):
        totals[x] = 0 if end < 0 or x == end else np.inf
    for y in range(rows):
        for x in range(columns):
            totals[x], entries[y, x] = totals[x] + errors[y, x], x
        for first, last, step in ((1, columns, 1), (columns - 2, -1, -1)):
            for x in range(first, last, step):
                if totals[x - step] + errors[y, x] < totals[x]:
                    totals[x], entries[y, x] = totals[x - step] + errors[y, x], entries[y, x - step]
    path, column = np.empty(rows, np.intp), max(end, 0)
    for x in range(columns if end < 0 else 0):
        column = x if totals[x] < totals[column] else column
    for y in range(rows - 1, -1, -1):
        path[y], column = column, entries[y, column]
    return path
