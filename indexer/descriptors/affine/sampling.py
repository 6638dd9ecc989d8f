"""Bilinear sampling of affine patches, compiled. It needs no array of all their coordinates."""

import numpy as np

from graindex.core.arrays import Floats, Integers, compiled


@compiled
def sample_patches(
    image: Floats, frames: Floats, grid: Floats, rows: Integers, out: Floats
) -> None:
    """Fill some `rows` of (n, points) `out` from a float32 image that is mirrored at its edges.

    Args:
        frames: (n, 2, 3), the affine maps from the grid to pixels.
        grid: (2, points), as x and y.
    """
    (height, width), pixels, points = image.shape, image.ravel(), grid.shape[1]
    # Unsigned indices spare the checks for negative ones.
    right, below = np.uint64(width > 1), np.uint64(width * (height > 1))
    corners = np.empty(points, np.uint32)
    across, down = np.empty(points, np.float32), np.empty(points, np.float32)
    for row in rows:
        xx, xy, x0 = frames[row, 0, 0], frames[row, 0, 1], frames[row, 0, 2]
        yx, yy, y0 = frames[row, 1, 0], frames[row, 1, 1], frames[row, 1, 2]
        for point in range(points):  # Apart from the next loop, this one vectorises.
            u, v = grid[0, point], grid[1, point]
            left, across[point] = _mirrored(xx * u + xy * v + x0, width)
            top, down[point] = _mirrored(yx * u + yy * v + y0, height)
            corners[point] = top * width + left
        for point in range(points):
            at, share = np.uint64(corners[point]), across[point]
            upper = pixels[at] + share * (pixels[at + right] - pixels[at])
            lower = pixels[at + below] + share * (pixels[at + below + right] - pixels[at + below])
            out[row, point] = upper + down[point] * (lower - upper)


@compiled
def _mirrored(position: np.float32, length: int) -> tuple[np.int32, np.float32]:
    """A position reflected into a line of pixels: the pixel before it, and the way to the next."""
    period = np.float32(max(1, 2 * (length - 1)))
    inside = np.abs(position - period * np.rint(position / period))
    before = max(np.int32(0), min(np.int32(inside), np.int32(length - 2)))
    return before, inside - np.float32(before)
