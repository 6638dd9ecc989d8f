"""The default classifier: kernel ridge regression on the vectors that search uses.

It is exact up to `LANDMARKS` images and a Nyström approximation (Williams and Seeger, 2001) beyond.
Either way, what it would say without one of its training images has a closed form.
"""

from collections.abc import Iterator

import numpy as np

from graindex.indexer.arrays import Flags, Floats, Integers, squared_distances
from graindex.search.calibration import Scores
from graindex.search.image_set import ImageSet
from graindex.search.space import Space
from graindex.search.targets import balanced_sample, class_centres, class_sums

LANDMARKS = 1500
RIDGE = 0.01

_JITTER = 1e-3
_BATCH = 1000
_COPY_DISTANCE = 3e-6
"""Squared, per facet. Storage rounds a vector by less, and no two photographs come this close."""

_SHARES = {"colour": 0.1, "size": 0.1, "direction": 0.03}
"""The prior weights of the facets that search leaves to its controls."""

_USUAL_SPREAD = 0.15
_LEAST_SPREAD = 0.05
"""Of a facet within a class, as a mean squared distance from the class's centre."""


class Ridge:
    """Regresses on one indicator per class. With no intercept, all fade far from the examples."""

    def __init__(self, training: ImageSet, targets: Integers) -> None:
        self._space, self._targets = training.space(), targets
        self._vectors, self._class_sizes = training.vectors(self._space), np.bincount(targets)
        weights = facet_weights(self._space, self._vectors, targets)
        self._scale = np.sqrt(self._space.per_dimension(weights), dtype=np.float32)
        chosen = balanced_sample(targets, max(LANDMARKS, len(self._class_sizes)))
        self._landmarks = self._vectors[chosen] * self._scale
        identity = np.eye(len(chosen), dtype=np.float32)
        root = np.linalg.cholesky(self._kernel(self._vectors[chosen]) + _JITTER * identity)
        self._whitener = np.linalg.inv(root).T

        gram = RIDGE * identity.astype(np.float64)
        sums = np.zeros((len(self._class_sizes), len(chosen)), np.float32)
        for batch in _batches(len(targets)):
            features = self._kernel(self._vectors[batch]) @ self._whitener
            gram += features.T @ features
            sums += class_sums(features, targets[batch], len(sums))
        self._inverse = np.linalg.inv(gram).astype(np.float32)
        self._coefficients = self._inverse @ sums.T

    def scores(self, images: ImageSet, *, without_copies: bool = False) -> Scores:
        """`without_copies` scores each image as if its copies had not been among the examples."""
        vectors = images.vectors(self._space)
        batches = [self._scores(vectors[batch], without_copies) for batch in _batches(len(vectors))]
        return Scores(*map(np.concatenate, zip(*batches, strict=True)))

    def _scores(self, vectors: Floats, without_copies: bool) -> Scores:
        features = self._kernel(vectors) @ self._whitener
        scores = features @ self._coefficients
        leverage = np.einsum("ij,ij->i", features @ self._inverse, features)
        own = np.zeros_like(scores)
        if without_copies:  # By the Sherman–Morrison formula.
            image, copy = np.nonzero(are_copies(vectors, self._vectors))
            np.add.at(own, (image, self._targets[copy]), 1)
            rest = np.maximum(1 - leverage * own.sum(axis=1), 1e-6)
            scores, leverage = (scores - leverage[:, None] * own) / rest[:, None], leverage / rest
        scores[
            (own == self._class_sizes) & (own.sum(axis=1) < len(self._targets))[:, None]
        ] = -np.inf
        # One less the variance of the Gaussian process that this regression is the mean of.
        explained = np.square(features).sum(axis=1) - RIDGE * leverage
        return Scores(scores, scores.max(axis=1).clip(0, 1) * explained.clip(0, 1))

    def _kernel(self, vectors: Floats) -> Floats:
        kernel: Floats = np.exp(-squared_distances(vectors * self._scale, self._landmarks))
        return kernel


def facet_weights(space: Space, vectors: Floats, targets: Integers) -> Floats:
    """Weights under which the mean squared distance between training images is one.

    A facet counts by how much less it varies within classes than overall, as in KISSME (Köstinger
    et al., 2012). So brightness or grain size decides where nothing else differs.
    """
    overall = space.per_facet(vectors.var(axis=0, ddof=1)) + 1e-9
    scatter = space.per_facet(np.square(vectors - class_centres(vectors, targets)).sum(axis=0))
    within = (scatter + np.minimum(_USUAL_SPREAD, 0.9 * overall)) / (len(targets) - targets.max())
    prior = np.array([_SHARES.get(facet.aspect, facet.weight) for facet in space.facets])
    weights = prior * np.maximum(1 - within / overall, 0.01) / (within + _LEAST_SPREAD)
    return np.asarray(weights / (2 * weights @ np.maximum(overall, 1e-3)))


def are_copies(vectors: Floats, others: Floats) -> Flags:
    """(vectors, others): true where the pixels are the same, whatever file they came in."""
    facets = np.square(vectors).sum(axis=1, keepdims=True)
    return np.asarray(squared_distances(vectors, others) < _COPY_DISTANCE * facets)


def _batches(count: int) -> Iterator[slice]:
    return (slice(at, at + _BATCH) for at in range(0, count, _BATCH))
