"""Turns a detector's responses into heat that means the same in every image and for every swatch.

Heat is the belief that an image holds the texture at all, times the belief that a cell is part of
it if so. A belief is a linear ramp from 0 to 1, between the two values of a constant.
"""

import numpy as np

from graindex.analysis.locating.detector import Detection
from graindex.core.arrays import Floats

_SEARCH_SCORE = (0.35, 0.55)
_PEAK_RESPONSE = (0.1, 0.25)
_PART_EVIDENCE = (0.13, 0.25)
_LEAST_COSINE = (0.1, 0.25)
_PEAK_COSINE = (0.5, 0.7)
_SHARE_OF_PEAK = (0.4, 0.8)


def heat_map(
    cells: Floats, swatch: Floats, detection: Detection, search_score: float, part_score: float
) -> Floats:
    """The heat of an image's (rows, columns, dimensions) cells: (rows, columns), from 0 to 1.

    A detector responds to the images that taught it, even in a collection that lacks the texture.
    Its response therefore counts only if the image is a close match as a whole, or if its best part
    belongs with others that are close to the swatch. A cell that is itself close needs neither.

    Args:
        search_score: the image's `Match.score` in a default search.
        part_score: its entry in `detection.part_scores`.
    """
    responses, cosines = cells @ detection.detector, cells @ swatch
    peak, nearest = float(responses.max()), float(cosines.max())
    as_whole = _belief(search_score, _SEARCH_SCORE) * _belief(peak, _PEAK_RESPONSE)
    by_part = _belief((peak + part_score) / 2, _PART_EVIDENCE) * detection.support
    by_part *= _belief(nearest, _LEAST_COSINE)
    learnt = max(as_whole, by_part) * _near_peak(responses)
    direct = _belief(nearest, _PEAK_COSINE) * _near_peak(cosines)
    return np.asarray(np.maximum(learnt, direct), np.float32)


def _belief(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1)))


def _near_peak(values: Floats) -> Floats:
    """From 0 to 1 for each value, by its share of the highest."""
    return np.asarray(np.interp(values / max(values.max(), 1e-6), _SHARE_OF_PEAK, (0, 1)))
