"""Average precision, which both evaluation and tuning score rankings by."""

import numpy as np

from graindex.core.arrays import Flags


def average_precision(is_right: Flags, relevant: int | None = None) -> float:
    """The precision at the rank of each right answer, summed and divided by `relevant`.

    Args:
        is_right: (results,), whether each result is right, best first.
        relevant: The number of right answers that exist. By default all are among the results.
    """
    ranks = np.flatnonzero(is_right) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / (relevant or len(ranks)))
