"""A multigrid solver for the screened Poisson equation, (decay − Laplacian) field = divergence."""

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats, compiled

_CYCLES = 2
_DAMPING = 0.8


class Multigrid:
    """One grid and all coarser ones. Their arrays are allocated once, for any number of solutions.

    Args:
        free: (height, width). The field is held at 0 where this is false.
        decay: a source's effect fades within about 1 / √decay pixels.
        wraps: opposite edges meet. Otherwise the field is mirrored there.

    Attributes:
        divergence: (height, width) float32, the right-hand side, for the caller to fill.
    """

    def __init__(self, free: Flags, decay: float, wraps: bool) -> None:
        self._free, self._decay, self._wraps = free, np.float32(decay), wraps
        self.divergence, self._field, self._spare = np.zeros((3, *free.shape), np.float32)
        self._coarser: Multigrid | None = None
        if decay < 1 and min(free.shape) > 2:
            half = (free.shape[1] + 1) // 2, (free.shape[0] + 1) // 2
            inside = cv2.resize(free.view(np.uint8) * np.uint8(255), half) == 255
            self._coarser = Multigrid(inside, decay * free.size / inside.size, wraps)

    def solve(self, cycles: int = _CYCLES) -> Floats:
        """The approximate field after some V-cycles from zero. The next call overwrites it."""
        self._field[:] = 0
        for _ in range(cycles):
            self._smooth()
            if coarser := self._coarser:
                zoom = self._free.size / coarser.divergence.size
                self._step(self._field, self._spare, 0, zoom)
                cv2.resize(self._spare, coarser.divergence.shape[::-1], coarser.divergence)
                cv2.resize(coarser.solve(1), self._free.shape[::-1], self._spare)
                cv2.accumulate(self._spare, self._field, self._free.view(np.uint8))
            self._smooth()
        return np.asarray(self._field)

    def _smooth(self) -> None:
        """Two sweeps of damped Jacobi iteration."""
        gain = _DAMPING / (4 + float(self._decay))
        self._step(self._field, self._spare, 1, gain)
        self._step(self._spare, self._field, 1, gain)

    def _step(self, field: Floats, out: Floats, keep: float, gain: float) -> None:
        weights = np.float32(keep), np.float32(gain)
        _add_residual(field, self.divergence, self._free, self._decay, self._wraps, weights, out)


@compiled
def _add_residual(
    field: Floats,
    divergence: Floats,
    free: Flags,
    decay: np.float32,
    wraps: bool,
    weights: tuple[np.float32, np.float32],
    out: Floats,
) -> None:
    """Write to `out` the weighted sum of a field and its residual, or 0 where it is not `free`."""
    (height, width), centre, (keep, gain) = field.shape, np.float32(4) + decay, weights
    row = np.empty(width + 2, np.float32)
    for y in range(height):
        above = field[(y - 1) % height if wraps else max(y - 1, 0)]
        below = field[(y + 1) % height if wraps else min(y + 1, height - 1)]
        row[0], row[-1] = field[y, -1 if wraps else 0], field[y, 0 if wraps else -1]
        for x in range(width):
            row[x + 1] = field[y, x]
        for x in range(width):
            around = above[x] + below[x] + row[x] + row[x + 2]
            residual = divergence[y, x] + around - centre * row[x + 1]
            out[y, x] = (keep * row[x + 1] + gain * residual) * np.float32(free[y, x])
