"""Scores that evaluation, tuning and the benchmarks share."""

import numpy as np

from graindex.core.arrays import Flags, Floats


def average_precision(is_right: Flags, relevant: int | None = None) -> float:
    """Of a ranking, with `relevant` right answers in all. By default it holds every one."""
    ranks = np.flatnonzero(is_right) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / (relevant or len(ranks)))


def calibration_error(confidences: Floats, correct: Flags, *, bins: int = 10) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    which = np.minimum(confidences * bins, bins - 1).astype(np.int64)
    return float(np.abs(np.bincount(which, confidences - correct)).sum() / len(correct))
