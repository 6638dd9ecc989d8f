"""Mean lineal intercepts: of a region, and of the bright and the dark phase of a part.

A phase's mean intercept is the mean length for which a row or a column of pixels stays inside it:
twice the length of those lines in the phase, over their crossings of its outline. Where a line
leaves the image there is no crossing, so the pieces that the border cuts do not shorten it.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from graindex.analysis.measuring.parts import Part
from graindex.analysis.measuring.units import Scale
from graindex.core.arrays import Flags, Floats

_SMOOTHING_RADIUS = 2
_BINS = 256
_CLEAN_PHASES, _TWO_PHASES = 0.95, 0.7
"""Shares of the variance that a threshold explains. Of one Gaussian, it explains 0.64."""


def region_intercept(surroundings: Part, scale: Scale) -> dict[str, float]:
    """The mean intercept of a region, given with the pixel around its bounding box."""
    height, width = surroundings.luma.shape
    opaque = replace(surroundings, luma=np.broadcast_to(np.float32(1), (height, width)))
    counts = np.zeros((2, 2))
    for top, left, plane in opaque.blocks(margin=1):
        inside = np.isfinite(plane[1:, 1:])
        in_image = np.zeros_like(inside)
        in_image[: height - top, : width - left] = True
        counts += _line_counts(inside, in_image)
    return _intercept("intercept", counts, scale)


def phases(part: Part, span: tuple[float, float], scale: Scale) -> dict[str, float]:
    """The bright phase's share of the area and each phase's mean intercept, if there are two.

    Luma is divided at Otsu's threshold. Unless its tones are clean it is smoothed first, since
    noise would cut the intercepts short.

    Args:
        span: the least and the greatest luma in the part.
    """
    for smooth, least in ((False, _CLEAN_PHASES), (True, _TWO_PHASES)):
        counts = np.zeros(_BINS)
        for luma in _overlapping_blocks(part, smooth=smooth):
            own = luma[:-1, :-1]
            counts += np.histogram(np.clip(own[np.isfinite(own)], *span), _BINS, span)[0]
        dark_bins, explained = _otsu_split(counts)
        if explained >= least:
            break
    else:
        return {}
    threshold = np.linspace(*span, _BINS + 1)[dark_bins]
    bright, dark = np.zeros((2, 2, 2))
    for luma in _overlapping_blocks(part, smooth=smooth):
        is_known, is_bright = np.isfinite(luma), luma >= threshold
        bright += _line_counts(is_bright, is_known)
        dark += _line_counts(~is_bright, is_known)
    return {
        "bright_share": counts[dark_bins:].sum() / counts.sum(),
        **_intercept("bright_intercept", bright, scale),
        **_intercept("dark_intercept", dark, scale),
    }


def _overlapping_blocks(part: Part, *, smooth: bool) -> Iterator[Floats]:
    """Each block's luma with one more row and column, perhaps under a Gaussian of 1 pixel."""
    side, margin = 2 * _SMOOTHING_RADIUS + 1, _SMOOTHING_RADIUS + 1
    for block in part.blocks(margin=margin):
        luma = cv2.GaussianBlur(block.luma, (side, side), 1) if smooth else block.luma
        yield np.asarray(luma[margin : 1 - margin, margin : 1 - margin], np.float32)


def _otsu_split(counts: Floats) -> tuple[int, float]:
    """The number of bins below Otsu's threshold, and the share of the variance that it explains."""
    if np.count_nonzero(counts) < 2:
        return 0, 0.0
    shares, bins = counts / counts.sum(), np.arange(len(counts))
    offsets = bins - shares @ bins
    below, moment = shares.cumsum()[:-1], (shares * offsets).cumsum()[:-1]
    between = moment**2 / np.maximum(below * (1 - below), 1e-12)
    return int(between.argmax()) + 1, float(between.max() / (shares @ offsets**2))


def _line_counts(phase: Flags, known: Flags) -> Floats:
    """The steps within a phase and those across its outline, as (2, 2): down and then across.

    A step joins two adjacent pixels that are both `known`. None starts in the last row or column,
    which belong to the next block.
    """
    start, counts = np.s_[:-1, :-1], []
    for end in (np.s_[1:, :-1], np.s_[:-1, 1:]):
        is_step = known[start] & known[end]
        within = np.count_nonzero(is_step & phase[start] & phase[end])
        counts.append((within, np.count_nonzero(is_step & (phase[start] != phase[end]))))
    return np.array(counts, np.float64)


def _intercept(column: str, counts: Floats, scale: Scale) -> dict[str, float]:
    """The mean intercept from `_line_counts`, under a column's name; nothing without an outline."""
    within, crossings = counts.T
    lengths = (within + crossings / 2) * (scale.height, scale.width)
    if not (lengths.all() and crossings.any()):
        return {}
    return {column: float(2 / np.mean(crossings / lengths))}
