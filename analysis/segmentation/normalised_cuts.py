"""Normalised cuts on contour and texture cues (Malik, Belongie, Leung and Shi, 2001)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graindex.analysis.label_maps import outlines
from graindex.analysis.segmentation.borders import refine_pieces
from graindex.analysis.segmentation.cues import Cues, chi_square, measure, window_histograms
from graindex.analysis.segmentation.features import Features, quantised
from graindex.analysis.segmentation.statistics import means, renumbered
from graindex.core.arrays import Flags, Floats, Integers, squared_distances

_EIGENVECTORS = 12
_PIECES = 30
_TEXTURE_SIGMA = 0.05
_PIECE_TEXTURE_SIGMA, _PIECE_FEATURE_SIGMA = 0.35, 70
_CONTOUR_TRUST = 0.5
_LEAST_WEIGHT = 1e-5  # Keeps the graph in one piece.
_THRESHOLD = 2.5
"""A cut is made if its value is below this over the side of the grid, counted in cells."""

# A cell is linked to its neighbours, and to a sample of the cells up to six away.
_OFFSETS = [
    *[(0, 1), (1, 0), (1, 1), (1, -1)],
    *[(0, 3), (3, 0), (2, 2), (2, -2)],
    *[(2, 5), (5, 2), (2, -5), (5, -2)],
]


class Cut(NamedTuple):
    """A bipartition of a graph: its normalised cut value, and (nodes,) flags for one side."""

    value: float
    side: Flags


def segment(features: Features, regions: int | None) -> Integers:
    """Label the cells from 0: over-segment in a spectral embedding, then cut the pieces' graph."""
    cues = measure(features)
    histograms = window_histograms(cues.counts, cues.radii).reshape(cues.radii.size, -1)

    def similarity(first: Integers, second: Integers) -> Floats:
        return np.asarray(
            np.exp(-chi_square(histograms[first], histograms[second]) / _TEXTURE_SIGMA)
        )

    embedded = _embedding(_affinities(similarity, cues.contours)).reshape(*features.grid, -1)
    count = max(_PIECES, 2 * (regions or 0))
    pieces = refine_pieces(features, renumbered(quantised(embedded, count)), least=count // 2)
    limit = math.inf if regions else _THRESHOLD / math.sqrt(pieces.size)
    labels = recursive_cuts(_coarse_graph(features, cues, pieces), count=regions, limit=limit)
    return np.asarray(labels[pieces])


def recursive_cuts(
    weights: Floats, *, count: int | None = None, limit: float = math.inf
) -> Integers:
    """Label the nodes of an (n, n) graph by repeatedly making the cheapest cut of any part.

    It stops at `count` parts, or when the cut's value reaches `limit`.
    """
    labels = np.zeros(len(weights), np.intp)
    cuts = [best_cut(weights)]
    while len(cuts) < (count or len(weights)):
        part = int(np.argmin([cut.value for cut in cuts]))
        if cuts[part].value >= limit:
            break
        labels[np.flatnonzero(labels == part)[cuts[part].side]] = len(cuts)
        cuts[part], other = (
            best_cut(weights[labels == n][:, labels == n]) for n in (part, len(cuts))
        )
        cuts.append(other)
    return labels


def best_cut(weights: Floats) -> Cut:
    """Threshold the second eigenvector where the normalised cut is least (Shi and Malik, 2000).

    The value for sides A and B is cut(A, B) / volume(A) + cut(A, B) / volume(B).
    """
    if len(weights) == 1:
        return Cut(math.inf, np.zeros(1, np.bool_))
    degrees = weights.sum(axis=1) + _LEAST_WEIGHT
    scale = degrees**-0.5
    second = scale * np.linalg.eigh(scale[:, None] * weights * scale)[1][:, -2]
    sides = np.tri(len(weights), dtype=np.bool_)[:-1, second.argsort().argsort()]
    severed = ((sides @ weights) * ~sides).sum(axis=1)
    values = severed / (sides @ degrees) + severed / (~sides @ degrees)
    return Cut(float(values.min()), sides[values.argmin()])


def _affinities(similarity: Callable[[Integers, Integers], Floats], contours: Floats) -> Any:
    """The sparse (cells, cells) product of the texture cue and the intervening-contour cue."""
    from scipy.sparse import coo_array

    cells = np.arange(contours.size).reshape(contours.shape)
    row, column = np.indices(contours.shape)
    rows, columns = contours.shape
    links = []
    for down, across in _OFFSETS:
        start = cells[(row + down < rows) & (column + across >= 0) & (column + across < columns)]
        line = np.linspace((0, 0), (down, across), max(down, abs(across)) + 1)
        path = start + (line.round().astype(np.intp) @ (columns, 1))[:, None]
        unbroken = 1 - contours.ravel()[path].max(axis=0)
        links.append((similarity(start, path[-1]) * unbroken, start, path[-1]))
    weights, starts, ends = map(np.concatenate, zip(*links, strict=True))
    half = coo_array((weights + _LEAST_WEIGHT, (starts, ends)), (contours.size,) * 2, np.float64)
    return (half + half.T).tocsr()


def _embedding(weights: Any) -> Floats:
    """The spectral embedding of a sparse graph, (cells, `_EIGENVECTORS` − 1).

    Its columns are the lowest solutions of (D − W) v = λ D v after the first, each divided by √λ.
    """
    from scipy.sparse import diags_array, eye_array
    from scipy.sparse.linalg import eigsh

    scale = diags_array(weights.sum(axis=1) ** -0.5)
    laplacian = eye_array(weights.shape[0]) - scale @ weights @ scale
    start = np.random.default_rng(0).random(weights.shape[0])
    values, vectors = eigsh(laplacian.tocsc(), _EIGENVECTORS, sigma=-1e-6, v0=start, tol=1e-4)
    order = values.argsort()[1:]
    return np.asarray(scale @ vectors[:, order] / np.sqrt(values[order].clip(1e-9)))


def _coarse_graph(features: Features, cues: Cues, pieces: Integers) -> Floats:
    """The (pieces, pieces) affinities: those of cells, measured again and summed by piece.

    A contour now counts only on a piece's border, and a cell has the texture of its whole piece.
    `Features.points` is compared too, since it tells similar materials apart better than textons
    do.
    """
    from scipy.sparse import eye_array

    points, counts, owners = (
        means(features.points, pieces),
        means(cues.counts, pieces),
        pieces.ravel(),
    )
    shares = counts / counts.sum(axis=1, keepdims=True)
    apart = squared_distances(points, points) / _PIECE_FEATURE_SIGMA
    apart += np.square(chi_square(shares[:, None], shares) / _PIECE_TEXTURE_SIGMA)
    contours = _CONTOUR_TRUST * cues.contours * outlines(pieces, 3)
    weights = _affinities(lambda one, other: np.exp(-apart[owners[one], owners[other]]), contours)
    members = eye_array(len(points), format="csr")[owners]
    return np.asarray((members.T @ weights @ members).toarray())
