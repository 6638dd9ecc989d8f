"""Finds the repeat of a sample, straightening it step by step."""

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import resize, shrunk_size
from graindex.synthesis.repeats.correlation import COURSE_REACH, SLACK, Autocorrelation, Symmetry
from graindex.synthesis.repeats.edges import edge_features
from graindex.synthesis.repeats.registration import registered
from graindex.synthesis.repeats.warp import Warp

_ANALYSED_PIXELS, _LEAST_SIDE = 320 * 320, 24
_ROUNDS = ((0.12, 0), (0.3, 0), (0.6, 1), (0.8, 1))
"""The longest lag of each round, as a share of the side, and the scale of its edges."""
_UNSEEN = 0.6
"""A warp that moves nothing by this many pixels is not worth resampling for."""


def find_repeat(guide: Floats, *, straighten: bool = True) -> tuple[Symmetry, Warp | None]:
    """Find how a (channels, height, width) guide repeats.

    Returns:
        Its symmetry, in pixels of the guide after the warp; and that warp, or None if the guide is
        straight already, is not regular, or `straighten` is off.
    """
    width, height = shrunk_size(guide.shape[2], guide.shape[1], _ANALYSED_PIXELS)
    if min(width, height) < _LEAST_SIDE:
        return Symmetry(), None
    small = np.array([resize(plane, width, height) for plane in guide[:3]])
    correlation = Autocorrelation(edge_features(small))
    warp = _straightening(small, correlation.axes()) if straighten else None
    if warp:
        correlation = Autocorrelation(edge_features(warp.straightened(small)))
    found = correlation.symmetry()
    down, across = np.multiply(found.periods, guide.shape[1:]) / (height, width)
    return found._replace(periods=(float(down), float(across))), warp if found else None


def _straightening(small: Floats, axes: Floats) -> Warp | None:
    """Turn a pattern to its axes, and then register it with its copies at ever longer lags."""
    shape = small.shape[1:]
    warp = Warp.linear(shape, axes)
    for reach, scale in _ROUNDS:
        if min(warp.shape(shape)) < _LEAST_SIDE:
            return None
        features = edge_features(warp.straightened(small))
        if not (found := Autocorrelation(features).symmetry(min(reach, COURSE_REACH), SLACK)):
            return None
        planes = features[:, scale].reshape(4, *features.shape[-2:])
        warp = registered(warp, planes, max(shape) / 2, found, reach)
    moves = warp.places(shape) - np.indices(warp.shape(shape))
    unseen = np.abs(moves - moves.mean(axis=(1, 2), keepdims=True)).max() < _UNSEEN
    return None if unseen or min(warp.shape(shape)) < _LEAST_SIDE else warp
