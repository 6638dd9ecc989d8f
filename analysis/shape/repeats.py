"""Corrects a swatch's proportions by its grid of joints, where they are nearly square.

Perspective alone cannot tell a floor's depth when the camera faces a wall squarely and the focal
length is unknown. Most tiles are square, so they can.
"""

import math

import cv2
import numpy as np

from graindex.analysis.shape.frontal_view import Rectangle, frontal_view
from graindex.analysis.shape.streaks import parabola_peak
from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture

_LEAST_CORRECTION, _MOST_CORRECTION = 0.02, 0.45
_SHORTEST_PERIOD, _LEAST_CORRELATION = 6, 0.35
_JOINT_CONTRAST = 2.0


def squared(picture: Picture, rectangle: Rectangle, doubt: float) -> Rectangle:
    """Change a rectangle's aspect ratio to make its tiles square, if the doubt about it allows.

    Args:
        doubt: The standard deviation of the logarithm of the aspect ratio.
    """
    allowed = min(2 * doubt, _MOST_CORRECTION)
    if allowed < _LEAST_CORRECTION:
        return rectangle
    grey = frontal_view(picture, rectangle)[0].grey
    across, down = _joint_period(grey), _joint_period(grey.T)
    if across and down and abs(math.log(across / down)) <= allowed:
        return rectangle._replace(aspect=rectangle.aspect * down / across)
    return rectangle


def _joint_period(grey: Floats) -> float | None:
    """The spacing in pixels of joints that run the whole height of a picture, if it is regular.

    It is the first peak in the autocorrelation of the edge strength of each column.
    """
    edges = np.abs(cv2.Sobel(cv2.GaussianBlur(grey, (0, 0), 1), cv2.CV_32F, 1, 0))
    # A low quantile, so that the staggered joints of brickwork do not count.
    profile = np.quantile(edges, 0.3, axis=0)
    if profile.max() <= _JOINT_CONTRAST * np.quantile(profile, 0.25):
        return None
    profile = cv2.GaussianBlur(profile - profile.mean(), (0, 0), 1.5).ravel()
    correlation = np.correlate(profile, profile, "full")[len(profile) - 1 :] / (profile @ profile)
    before, here, after = correlation[:-2], correlation[1:-1], correlation[2:]
    dipped = np.minimum.accumulate(here) < 0
    peaks = np.flatnonzero(dipped & (here > _LEAST_CORRELATION) & (here > before) & (here >= after))
    if not len(peaks) or (lag := peaks[0]) < _SHORTEST_PERIOD:
        return None
    return float(lag + 1 + parabola_peak(before[lag], here[lag], after[lag]))
