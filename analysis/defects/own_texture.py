"""Cues that compare each cell with the rest of its own picture, and so need no good samples.

Each gives (rows, columns) ratios to what is usual in that picture. `SCALES`, `THRESHOLD` and
`irregularity` turn them into a verdict when there is no model.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graindex.analysis.defects.scoring import Scales
from graindex.analysis.defects.views import filter_responses, log_channels
from graindex.core.arrays import Flags, Floats
from graindex.indexer.decoding.picture import Grid, Picture, resize

SCALES = Scales(usual=np.log([3.0, 0.9]), peak=np.log([6.7, 1.8]))
"""Of `spots` and `histogram_distances` in good woven cloth, which is as even as textures are."""

THRESHOLD = 1.2

_PROMINENCE, _BACKGROUND_QUANTILE = 3.4, 0.95
"""A defect scores this many times as high as this quantile of the rest of its image."""

_NEARLY_PEAK = 0.7

_LEAST_REST = 0.05
"""The share of the cells that is enough to show what the texture between defects is like."""

_ISLAND_LEVELS = 1.0, THRESHOLD
"""Crowded stains come apart only at the higher one."""

_FAINT_LEVEL, _PLAIN_PEAK = 0.8, 1.8
"""Islands at this level are taken for faint stains, and not grain, in an image with such a peak."""

_ISLAND_RIM = 3
"""The most cells that an island has on the image's rim."""

_SPOT_SAMPLES = 7
"""Samples along the side of a cell, and so two pixels apart."""

_SPOT_SIGMAS = 2 ** (np.arange(6) / 2)
"""In samples. Each Gaussian is subtracted from the one an octave finer."""

_RIM = 3
"""Pixels at each edge where a blur mirrors the weave, which would make spots in the corners."""

_HISTOGRAM_SAMPLES = 4
"""Samples along the side of a cell. A local histogram covers twice that side."""

_NOISE = 5e-4
"""In log intensity: about what rounding to 8 bits leaves in a filter's response."""

_CHROMA_NOISE = 4e-3
"""In log ratios. Compression leaves blotches in the chroma of a nearly grey picture."""


def spots(picture: Picture, shape: Grid) -> Floats:
    """The strongest difference of Gaussians in each cell, over four scales and the colour channels.

    Each response is divided by the median over cells of its mean magnitude. That makes it a test
    for a spot on a Gaussian background, as in Grosjean and Moisan (2009).
    """
    rows, columns = shape
    inside, strongest = picture.mask_at(shape), np.zeros(shape, np.float32)
    noises = _NOISE, _CHROMA_NOISE, _CHROMA_NOISE
    for channel, noise in zip(log_channels(picture), noises, strict=False):
        # Blurring before sampling keeps a fine weave from aliasing into a coarse one.
        smooth = _blurred(channel, 2 * _SPOT_SIGMAS[0])
        smooth = np.pad(smooth[_RIM:-_RIM, _RIM:-_RIM], _RIM, "edge")
        finest = resize(smooth, columns * _SPOT_SAMPLES, rows * _SPOT_SAMPLES)
        scales = [finest, *(_blurred(finest, np.sqrt(s**2 - 1)) for s in _SPOT_SIGMAS[1:])]
        for centre, surround in zip(scales, scales[2:], strict=False):
            magnitude = np.abs(centre - surround)
            usual = np.median(resize(magnitude, columns, rows)[inside]) + noise
            peaks = magnitude.reshape(rows, _SPOT_SAMPLES, -1).max(axis=1)
            strongest = np.maximum(strongest, peaks.reshape(*shape, -1).max(axis=-1) / usual)
    return strongest


def histogram_distances(picture: Picture, shape: Grid) -> Floats:
    """The mean over filters of the EMD between local and global histograms of their responses.

    In one dimension, the EMD is the mean absolute difference of the sorted values. The global
    histogram is the median of the sorted local ones, as in Ardelean and Weyrich (2024).
    """
    step, inside = _HISTOGRAM_SAMPLES, picture.mask_at(shape)
    ratios = []
    for response in filter_responses(picture, (shape[0] * step, shape[1] * step)):
        windows = sliding_window_view(np.pad(response, step // 2, "reflect"), (2 * step, 2 * step))
        local = np.sort(windows[::step, ::step].reshape(*shape, -1), axis=-1)
        distances = np.abs(local - np.median(local[inside], axis=0)).mean(axis=-1)
        ratios.append(distances / (np.median(distances[inside]) + _NOISE))
    return np.asarray(np.mean(ratios, axis=0), np.float32)


def irregularity(scores: Floats, opaque: Flags) -> float:
    """The divisor, at least 1, after which only a prominent peak of scores exceeds `THRESHOLD`.

    Grain, streaks and objects raise cells all over an image, and defects only those around them.
    So the peak is compared with the cells that do not touch one of nearly its height. Many stains
    of unequal strength would still hide each other, so the divisor is also 1 if the texture between
    all islands of high scores is even.
    """
    high = scores > _NEARLY_PEAK * scores.max()
    stains = high & (scores > 1)
    for level in _ISLAND_LEVELS:
        stains |= _islands(scores > level)
    if scores.max() > _PLAIN_PEAK:
        stains |= _islands(scores > _FAINT_LEVEL)
    if _divisor(scores, opaque, stains) <= 1:
        return 1
    return max(1, _divisor(scores, opaque, high))


def _divisor(scores: Floats, opaque: Flags, high: Flags) -> float:
    """The one that the cells away from the high ones call for; all cells, if few are away."""
    rest = opaque & (cv2.dilate(high.view(np.uint8), np.ones((3, 3), np.uint8)) == 0)
    background = scores[rest if rest.sum() > _LEAST_REST * opaque.sum() else opaque]
    return _PROMINENCE * float(np.quantile(background, _BACKGROUND_QUANTILE)) / THRESHOLD


def _islands(raised: Flags) -> Flags:
    """The connected areas that do not run along the rim, as a part's edge or a shadow does."""
    count, found = cv2.connectedComponents(raised.view(np.uint8), connectivity=8)
    labels = np.asarray(found, np.intp)
    rim = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return raised & (np.bincount(rim, minlength=count) <= _ISLAND_RIM)[labels]


def _blurred(image: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)
