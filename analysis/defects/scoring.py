"""Joins a cell's cues into one score, and sets the threshold for an image's highest score."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from graindex.core.arrays import Floats
from graindex.core.errors import QueryError

DEFAULT_FALSE_ALARMS = 0.05

_LEAST_CUE = 0.02
_LEAST_RANGE = 0.05
"""In a cue's logarithm. Identical good cells must not make every difference a large one."""

_PRIOR_DEVIATION, _PRIOR_SAMPLES = 0.2, 2
"""The deviation of good images' scores that is assumed, and how many samples that counts as."""


class Scales(NamedTuple):
    """For each cue, the logarithm of its value in a usual good cell, and at a good image's peak."""

    usual: Floats
    peak: Floats

    @classmethod
    def of(cls, images: Sequence[Floats]) -> Self:
        """Fit to the (cells, cues) of each good image."""
        usual = np.median([np.median(_log(cues), axis=0) for cues in images], axis=0)
        peak = np.median([_log(cues).max(axis=0) for cues in images], axis=0)
        return cls(usual, np.maximum(peak, usual + _LEAST_RANGE))

    def scores(self, cues: Floats) -> Floats:
        """The mean over the last axis of the log cues, each scaled from 0 (usual) to 1 (peak).

        A cue that varies much among good images thus has little weight.
        """
        scaled = (_log(cues) - self.usual) / (self.peak - self.usual)
        return np.asarray(scaled.clip(0).mean(axis=-1), np.float32)


def check_false_alarms(rate: float) -> None:
    if not 0 < rate <= 0.5:
        raise QueryError(f"false alarms are a share above 0 and at most 0.5, not {rate:g}")


def threshold_for(good_scores: Floats, false_alarms: float) -> float:
    """The score that a new good image exceeds with probability `false_alarms`.

    With n ≥ 1 / false_alarms − 1 scores it is the conformal quantile, their ⌈(n + 1)(1 − rate)⌉-th
    smallest. Fewer cannot show so rare an event. Then it is the one-sided prediction limit of
    Student's t, with a prior on the deviation, but at least the highest score.
    """
    from scipy.special import stdtrit  # SciPy is slow to import.

    check_false_alarms(false_alarms)
    scores, count = np.sort(good_scores), len(good_scores)
    rank = math.ceil((count + 1) * (1 - false_alarms) - 1e-9)
    if rank <= count:
        limit = scores[rank - 1]
    else:
        freedom = count - 1 + _PRIOR_SAMPLES
        variance = (count * scores.var() + _PRIOR_SAMPLES * _PRIOR_DEVIATION**2) / freedom
        margin = stdtrit(freedom, 1 - false_alarms) * math.sqrt(variance * (1 + 1 / count))
        limit = max(scores.mean() + margin, scores[-1])
    return max(float(limit), _PRIOR_DEVIATION)  # Flawless computer graphics all score 0.


def _log(cues: Floats) -> Floats:
    logarithms: Floats = np.log(np.maximum(cues, _LEAST_CUE))
    return logarithms
