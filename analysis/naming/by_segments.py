"""The second layer of the method "cells": one name, or none, for each segment of a picture.

A segmentation follows borders more closely than the grid of cells does, and a whole segment says
more surely than one cell whether its material is known.
"""

from dataclasses import replace

import numpy as np

from graindex.analysis.naming.by_search import SearchOpinion
from graindex.analysis.naming.material_map import UNKNOWN
from graindex.analysis.naming.mixtures import Mixtures
from graindex.analysis.segmentation.segments import segment
from graindex.core.arrays import Floats, Integers
from graindex.indexer.decoding.picture import Picture, resize

_FEWEST_SEGMENTS, _MOST_SEGMENTS = 12, 64
_LEAST_PIXELS = 32 * 32
"""A small picture gets at most one segment for so many pixels."""

_LEAST_CELLS = 4
"""A class that is familiar in so many cells adds two to the number of segments."""

_LEAST_SHARE = 0.01
"""A smaller share of the picture is too little for a second opinion."""


def classes_by_segment(
    picture: Picture,
    vectors: Floats,
    mixtures: Mixtures,
    least_cosine: float,
    opinion: SearchOpinion | None,
    *,
    unknown: bool,
) -> Integers:
    """The class of each of a picture's pixels, or `UNKNOWN`: (height, width).

    Args:
        vectors: (rows, columns, length), the pooled cells.
        least_cosine: a segment whose mean vector has less with its best class is unfamiliar, and
            the `opinion` is asked about it.
        unknown: whether an unfamiliar segment that gets no name there is `UNKNOWN`, and not of its
            best class.
    """
    (rows, columns, _), points = vectors.shape, vectors.reshape(-1, vectors.shape[2])
    best, cosines = mixtures.best(points)
    materials = int((np.bincount(best[cosines >= least_cosine]) >= _LEAST_CELLS).sum())
    segments = _segments(picture, min(max(2 * materials, _FEWEST_SEGMENTS), _MOST_SEGMENTS))

    numbers = np.setdiff1d(segments, 0)
    masks = [segments == number for number in numbers]
    coverage = np.array([resize(mask.astype(np.float32), columns, rows).ravel() for mask in masks])
    best, cosines = mixtures.best(coverage @ points / coverage.sum(axis=1, keepdims=True))
    is_familiar = cosines >= least_cosine
    classes = np.where(is_familiar | (not unknown), best, UNKNOWN)
    asked = np.flatnonzero(~is_familiar & (coverage.mean(axis=1) >= _LEAST_SHARE))
    if opinion and len(asked):
        parts = [masks[at] for at in asked]
        named = np.array(opinion.name_parts(picture, parts, unknown=unknown))
        classes[asked] = np.where(named == UNKNOWN, classes[asked], named)
    by_number = np.full(numbers.max() + 1, UNKNOWN)
    by_number[numbers] = classes
    return np.asarray(by_number[segments])


def _segments(picture: Picture, count: int) -> Integers:
    """Up to `count` segments from 1, at the size of the picture's pixels; 0 is transparent."""
    height, width = picture.grey.shape
    count = max(min(count, width * height // _LEAST_PIXELS), 1)
    return segment(replace(picture, size=(width, height)), regions=count).labels
