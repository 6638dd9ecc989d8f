"""Finds and fills the glints, stains and ends of shadows on a photographed surface."""

import math

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.progress import silently
from graindex.indexer.decoding.picture import resize, shrunk_size
from graindex.synthesis.filling import Margins, fill_by_quilting
from graindex.synthesis.repeats.correlation import STRICT
from graindex.synthesis.repeats.finding import find_repeat
from graindex.synthesis.sample import Sample

_ANALYSED_PIXELS, _LEAST_SIDE = 128 * 128, 48
_CORE, _RIM = 5.0, 2.7
"""A spot reaches this many robust deviations from the median, and extends to this many."""
_LONGEST = 0.5
"""A longer spot, as a share of the side, is a joint or a vein."""
_MOST_SPOTS, _MOST_AREA = 6, 0.15
"""More spots than this, or a larger share of the area, belong to the pattern."""


def without_blemishes(sample: Sample, *, seed: int) -> Sample:
    """Fill a sample's blemishes from the rest of it, since a quilt would repeat each many times."""
    holes = _outliers(sample.guide())
    # The sparse motifs of a strict pattern are outliers too.
    if not holes.any() or max(find_repeat(sample.guide(), straighten=False)[0].strengths) > STRICT:
        return sample
    filled = sample.collaged(
        fill_by_quilting(sample.guide(~holes), ~holes, Margins.of(0), None, seed, silently)
    )
    filled.remarks += ("filled glints or stains",)
    return filled


def _outliers(guide: Floats) -> Flags:
    """The (height, width) mask of a guide's rare, compact outliers, by hysteresis thresholds."""
    _, height, width = guide.shape
    if min(height, width) < _LEAST_SIDE:
        return np.zeros((height, width), np.bool_)
    size = shrunk_size(width, height, _ANALYSED_PIXELS)
    planes = np.array([cv2.GaussianBlur(resize(plane, *size), (0, 0), 1.5) for plane in guide])
    distances = np.linalg.norm(planes - np.median(planes, axis=(1, 2), keepdims=True), axis=0)
    scores = distances / (1.48 * np.median(distances) + 1e-6)
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((scores > _RIM).view(np.uint8))
    spots = np.unique(parts[scores > _CORE])
    compact = spots[(boxes[spots, 2:4] < _LONGEST * np.array(size)).all(axis=1)]
    margin = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    mask = cv2.dilate(np.isin(parts, compact).view(np.uint8), margin)
    if len(spots) > _MOST_SPOTS or mask.sum() > _MOST_AREA * math.prod(size):
        mask[:] = 0
    return resize(mask.astype(np.float32), width, height) > 0.5
