"""Scores: distances put on one scale from 0 to 1, which is the same for every query."""

import numpy as np

from graindex.core.arrays import Floats

CLOSE = 0.5
"""The score from which a match counts as close."""

_UNRELATED = 0.1


def scores_of(distances: Floats, close: float, unrelated: float) -> Floats:
    """Piecewise linear: 1 at distance 0, `CLOSE` at `close`, 0.1 at `unrelated`, 0 at twice it."""
    anchors = np.array([0, close, unrelated, 2 * unrelated]) + 1e-9 * np.arange(4)  # No two equal.
    return np.asarray(np.interp(distances, anchors, [1, CLOSE, _UNRELATED, 0]))


def descending(scores: Floats, reordered: int) -> Floats:
    """Make scores non-increasing along a ranking, so that `min_score` keeps a prefix of it.

    The first `reordered` scores are sorted, since diffusion or smoothing has reordered their
    images. The rest are capped by the score before them.
    """
    return np.minimum.accumulate(np.append(-np.sort(-scores[:reordered]), scores[reordered:]))
