"""Ranks images by whether a texture occurs anywhere in them, by multiple-instance learning.

An image is a bag of parts: the whole image, its tiles and perhaps its cells. Each round takes every
image's best part, diffuses similarity to the swatch over the neighbour graph of those parts (after
Iscen et al., 2017), and fits a linear detector to the result by ridge regression.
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
_RIDGE = 2.0
_FULL_SCORE = 0.7
"""The diffused score from which a part's regression target is 1, like the swatch's."""


class Parts(NamedTuple):
    """The parts of one image.

    Attributes:
        vectors: (n, dimensions), of unit length.
        tile_ids: (n,), the tile that each part is, or 0 if it is no tile.
    """

    image_id: int
    vectors: Floats
    tile_ids: Integers


class Detection(NamedTuple):
    """An image, its distance from 0 to 1, and its best tile, or 0 if its best part is no tile."""

    image_id: int
    distance: float
    tile_id: int


def detect(swatch: Floats, images: Sequence[Parts]) -> tuple[list[Detection], Floats]:
    """Rank images for a swatch's (dimensions,) unit vector.

    An image's score is the mean of its diffused score and of the detector's best response in it.

    Returns:
        The images, best first, and the detector, a (dimensions,) unit vector.
    """
    detector, direct = swatch, np.array([(one.vectors @ swatch).max() for one in images])
    for _ in range(_ROUNDS):
        best = np.array([one.vectors[(one.vectors @ detector).argmax()] for one in images])
        diffused = _diffused(best, best @ swatch)
        examples = np.vstack([swatch, best])
        targets = np.append(1, np.minimum(diffused / _FULL_SCORE, 1))
        gram = examples.T @ examples + _RIDGE * np.eye(len(swatch))
        detector = unit_length(np.linalg.solve(gram, examples.T @ targets)).astype(np.float32)
    responses = [one.vectors @ detector for one in images]
    scores = (diffused + np.array([one.max() for one in responses]).clip(0, 1)) / 2
    # With one image per material the nearest is the answer, and it has no neighbours to support it.
    scores[direct.argmax()] = scores.max()
    return [
        Detection(
            images[i].image_id, 1 - float(scores[i]), images[i].tile_ids[responses[i].argmax()]
        )
        for i in np.lexsort((-direct, -scores))
    ], detector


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
