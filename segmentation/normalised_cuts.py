"""Normalised cuts on contour and texture cues (Malik, Belongie, Leung and Shi, 2001)."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers
from graindex.segmentation.cues import Cues, chi_square, measure, window_histograms
from graindex.segmentation.features import Features, quantised
from graindex.segmentation.statistics import renumbered

_EIGENVECTORS = 12
_PIECES = 30
_TEXTURE_SIGMA = 0.05
_REWEIGHTED_SIGMA = 0.12
_LEAST_WEIGHT = 1e-5  # Keeps the graph in one piece.
_THRESHOLD = 0.015
"""A cut that costs more than this is not made."""

# A cell is linked to its neighbours, and to a sample of the cells up to six away.
_OFFSETS = [
    *[(0, 1), (1, 0), (1, 1), (1, -1)],
    *[(0, 3), (3, 0), (2, 2), (2, -2)],
    *[(2, 5), (5, 2), (2, -5), (5, -2)],
]


class Cut(NamedTuple):
    value: float
    side: Flags


def segment(features: Features, regions: int | None) -> Integers:
    from scipy.sparse import eye_array

    cues = measure(features)
    weights = _affinities(window_histograms(cues.counts, cues.radii), cues.contours, _TEXTURE_SIGMA)
    embedded = _embedding(weights).reshape(*features.grid, -1)
    pieces = renumbered(quantised(embedded, max(_PIECES, 2 * (regions or 0))))
    members = eye_array(pieces.max() + 1, format="csr")[pieces.ravel()]
    coarse = (members.T @ _reweighted(cues, pieces) @ members).toarray()
    return np.asarray(recursive_cuts(coarse, regions)[pieces])


def recursive_cuts(weights: Floats, count: int | None) -> Integers:
    """Label a graph's nodes by making the cheapest cut of any part, again and again.

    It stops at `count` parts or, without one, when the cut's value passes a threshold.
    """
    labels = np.zeros(len(weights), np.intp)
    cuts = [best_cut(weights)]
    while len(cuts) < (count or len(weights)):
        part = int(np.argmin([cut.value for cut in cuts]))
        if cuts[part].value >= (math.inf if count else _THRESHOLD):
            break
        labels[np.flatnonzero(labels == part)[cuts[part].side]] = len(cuts)
        cuts[part], other = (
            best_cut(weights[labels == n][:, labels == n]) for n in (part, len(cuts))
        )
        cuts.append(other)
    return labels


def best_cut(weights: Floats) -> Cut:
    """The least normalised cut at any level of the second eigenvector (Shi and Malik, 2000)."""
    if len(weights) == 1:
        return Cut(math.inf, np.zeros(1, np.bool_))
    degrees = weights.sum(axis=1) + _LEAST_WEIGHT
    scale = degrees**-0.5
    second = scale * np.linalg.eigh(scale[:, None] * weights * scale)[1][:, -2]
    sides = np.tri(len(weights), dtype=np.bool_)[:-1, second.argsort().argsort()]
    severed = ((sides @ weights) * ~sides).sum(axis=1)
    values = severed / (sides @ degrees) + severed / (~sides @ degrees)
    return Cut(float(values.min()), sides[values.argmin()])


def _affinities(histograms: Floats, contours: Floats, sigma: float) -> Any:
    """The sparse (cells, cells) product of the texture cue and the intervening-contour cue."""
    from scipy.sparse import coo_array

    cells = np.arange(contours.size).reshape(contours.shape)
    row, column = np.indices(contours.shape)
    bins, strength = histograms.reshape(contours.size, -1), contours.ravel()
    links = []
    for down, across in _OFFSETS:
        rows, columns = contours.shape
        start = cells[(row + down < rows) & (column + across >= 0) & (column + across < columns)]
        line = np.linspace((0, 0), (down, across), max(down, abs(across)) + 1)
        path = start + (line.round().astype(np.intp) @ (columns, 1))[:, None]
        alike = np.exp(-chi_square(bins[start], bins[path[-1]]) / sigma)
        links.append((alike * (1 - strength[path].max(axis=0)), start, path[-1]))
    weights, starts, ends = map(np.concatenate, zip(*links, strict=True))
    half = coo_array((weights + _LEAST_WEIGHT, (starts, ends)), (contours.size,) * 2, np.float64)
    return (half + half.T).tocsr()


def _embedding(weights: Any) -> Floats:
    """The lowest solutions of (D − W) v = λ D v after the first, each over the root of its λ."""
    from scipy.sparse import diags_array, eye_array
    from scipy.sparse.linalg import eigsh

    scale = diags_array(weights.sum(axis=1) ** -0.5)
    laplacian = eye_array(weights.shape[0]) - scale @ weights @ scale
    start = np.random.default_rng(0).random(weights.shape[0])
    values, vectors = eigsh(laplacian.tocsc(), _EIGENVECTORS, sigma=-1e-6, v0=start, tol=1e-4)
    order = values.argsort()[1:]
    return np.asarray(scale @ vectors[:, order] / np.sqrt(values[order].clip(1e-9)))


def _reweighted(cues: Cues, pieces: Integers) -> Any:
    """The affinities again, with windows that stop at a piece's border and contours only on one."""
    histograms = np.empty_like(cues.counts)
    for piece in range(pieces.max() + 1):
        inside = pieces == piece
        x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
        box = np.s_[y : y + height, x : x + width]
        own = window_histograms(cues.counts[box] * inside[box][..., None], cues.radii[box])
        histograms[inside] = own[inside[box]]
    on_border = cv2.morphologyEx(pieces.astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    return _affinities(histograms, cues.contours * on_border, _REWEIGHTED_SIGMA)
