"""Learns a linear detector of a texture from a collection, with no labels.

Two detectors are fitted by ridge regression, and blended. One regresses whole images on their place
in the default ranking, which suits images of one material each. The other suits mixtures, and is
found by multiple-instance learning: each round takes every image's best part, diffuses similarity
to the swatch over the neighbour graph of those parts (after Iscen et al., 2017), and regresses the
parts on the result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers, unit_length
from graindex.search.ranking.diffusion import diffusion_matrix

_ROUNDS = 3
_SEEDS = 6
_NEIGHBOURS = 10
_ONE_WAY_WEIGHT = 0.05
_ALPHA = 0.9
_RIDGE = 4.0
_FULL_SCORE = 0.7
"""The diffused score from which a part's regression target is 1, like the swatch's."""

_RANK_DECAY = 0.15
"""A whole image's regression target falls by a factor of e over this share of the ranking."""

_CLUSTER = 24
_PART_GAINS = (0.4, 0.5)
"""Between these values of `_part_gain`, trust in the parts rises from 0 to 1."""

_CLOSENESS = (0.55, 0.72)
"""Between these mean cosines of the swatch to its few nearest parts, support rises from 0 to 1."""

_DISTANCE_RATIOS = (0.15, 0.35)
"""Between these ratios to the nearest whole image's distance, a lone part's promotion fades."""


class Parts(NamedTuple):
    """The parts of one image: the whole image first, then its tiles or cells.

    Attributes:
        vectors: (n, dimensions), of unit length.
        tile_ids: (n,), the tile that each part is, or 0 if it is no tile.
    """

    image_id: int
    vectors: Floats
    tile_ids: Integers


class Detection(NamedTuple):
    """A detector, and what it finds in the images that it was learnt from.

    Attributes:
        detector: (dimensions,), of unit length. Its inner product with a part is its response.
        part_scores: (images,), from 0 to 1: the mean of each best part's diffused similarity to
            the swatch, and of the response to it.
        promotions: (images,), from 0 to 1: how far that should overrule the default ranking.
        tile_ids: (images,), the tile that each best part is, or 0 if it is no tile.
        support: from 0 to 1, the belief that the best-scoring parts are the swatch's texture, and
            not merely the nearest to it.
    """

    detector: Floats
    part_scores: Floats
    promotions: Floats
    tile_ids: Integers
    support: float


def detect(swatch: Floats, images: Sequence[Parts]) -> Detection:
    """Learn the detector of a swatch's unit vector from images in the default ranking's order."""
    by_parts, direct = swatch, np.array([(one.vectors @ swatch).max() for one in images])
    for _ in range(_ROUNDS):
        best = np.array([one.vectors[(one.vectors @ by_parts).argmax()] for one in images])
        diffused = _diffused(best, best @ swatch)
        by_parts = _regressed(swatch, best, np.minimum(diffused / _FULL_SCORE, 1))
    scores = (diffused + np.array([(one.vectors @ by_parts).max() for one in images]).clip(0)) / 2
    # With one image per material the nearest is the answer, and it has no neighbours to support it.
    scores[direct.argmax()] = scores.max()

    wholes, count = np.array([one.vectors[0] for one in images]), len(images)
    by_rank = np.exp(-np.arange(count) / (_RANK_DECAY * count))
    # An image may rank high for a small part or for its colour, and be unlike the swatch here.
    by_wholes = _regressed(swatch, wholes, by_rank * (wholes @ swatch > 0))
    trust = float(np.interp(_part_gain(swatch, best, wholes, scores), _PART_GAINS, (0, 1)))
    detector = unit_length(trust * by_parts + (1 - trust) * by_wholes)
    # Lowe's ratio test: a part far nearer than any whole image needs no others like it.
    ratios = (1 - direct + 1e-3) / (1 - (wholes @ swatch).max() + 1e-3)
    promotions = np.maximum(trust * scores, np.interp(ratios, _DISTANCE_RATIOS, (1, 0)))
    tile_ids = np.array([one.tile_ids[(one.vectors @ by_parts).argmax()] for one in images])
    closeness = np.sort(direct)[-min(_SEEDS, 1 + count // 8) :].mean()
    return Detection(
        detector, scores, promotions, tile_ids, float(np.interp(closeness, _CLOSENESS, (0, 1)))
    )


def _regressed(swatch: Floats, vectors: Floats, targets: Floats) -> Floats:
    """The unit weights of a ridge regression from vectors to targets, the swatch's being 1."""
    examples = np.vstack([swatch, vectors])
    gram = examples.T @ examples + _RIDGE * np.eye(len(swatch))
    return unit_length(np.linalg.solve(gram, examples.T @ np.append(1, targets))).astype(np.float32)


def _part_gain(swatch: Floats, parts: Floats, wholes: Floats, scores: Floats) -> float:
    """How much more alike the best-scoring parts are than the images that they lie in.

    It is a difference of mean cosines over all pairs, the swatch included, weighted by the scores.
    It is high when one texture recurs in images that have nothing else in common.
    """
    first = np.argsort(-scores)[:_CLUSTER]
    parts, wholes = (np.vstack([swatch, vectors[first]]) for vectors in (parts, wholes))
    weights = np.append(1, scores[first] ** 2)
    pairs = np.triu(np.outer(weights, weights), 1)
    return float(((parts @ parts.T - wholes @ wholes.T) * pairs).sum() / (pairs.sum() + 1e-12))


def _diffused(parts: Floats, similarities: Floats) -> Floats:
    """Diffuse the few highest of (n,) similarities over (n, dimensions) parts; scaled to [0, 1]."""
    count = len(parts)
    threshold = np.sort(similarities)[max(count - 1 - _SEEDS, count // 4)]
    edges = _mutual_neighbour_graph(parts)
    scores = np.maximum(similarities - threshold, 0) @ diffusion_matrix(edges, _ALPHA)
    # Dividing by the root of the degree keeps a part from scoring high for its many edges alone.
    scores /= np.sqrt(edges.sum(axis=1) + 1e-6)
    return np.asarray(scores / max(scores.max(), 1e-12))


def _mutual_neighbour_graph(parts: Floats) -> Floats:
    """(n, n) edge weights: the cubed cosine between neighbours, far less unless mutual.

    The ranking's `neighbour_graph` does as well on tiles, but worse in collections of untiled
    images.
    """
    cosines = np.maximum(parts @ parts.T, 0)
    np.fill_diagonal(cosines, 0)
    near = cosines > np.sort(cosines, axis=1)[:, -1 - min(_NEIGHBOURS, len(parts) // 4), None]
    return np.asarray(np.where(near & near.T, 1, _ONE_WAY_WEIGHT * (near | near.T)) * cosines**3)
