"""A Gaussian mixture for each class, fitted by EM to points whose class may be only partly known.

A point may belong to any of the classes that are allowed for it: one under strong supervision, and
all of its image's tags under weak supervision (Nigam et al., 2000). The components, or sub-classes,
share one covariance, so a few images per class are enough and scoring is a matrix product.
"""

from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, softmax

_ITERATIONS = 12


class Mixtures(NamedTuple):
    """Gaussian mixtures with one shared covariance, stored as a linear score per sub-class.

    Attributes:
        weights: (dimensions, classes × sub-classes), class by class.
        offsets: (classes × sub-classes,).
    """

    weights: Floats
    offsets: Floats

    def scores(self, points: Floats) -> Floats:
        """Joint log-likelihoods, (n, classes × sub-classes), up to a constant for each point."""
        scores: Floats = points @ self.weights + self.offsets
        return scores


def posteriors(mixtures: Mixtures, points: Floats, allowed: Flags) -> Floats:
    """Sub-class posteriors of (n, dimensions) points, given which classes are possible.

    Args:
        allowed: (n, classes), or (classes,) for all points alike.
    """
    possible = allowed.repeat(len(mixtures.offsets) // allowed.shape[-1], axis=-1)
    return softmax(np.where(possible, mixtures.scores(points), -np.inf))


def fit_mixtures(points: Floats, allowed: Flags, *, subclasses: int, shrinkage: float) -> Mixtures:
    """Fit the mixtures by EM, taking every class as equally likely.

    Args:
        points: (n, dimensions).
        allowed: (n, classes), the classes that each point may belong to.
        subclasses: the number of Gaussians in each class.
        shrinkage: the share of the mean variance that is added to the covariance's diagonal.
    """
    count, length = points.shape
    mean = points.mean(axis=0)
    points = points - mean
    scatter = points.T.astype(np.float64) @ points
    # Random initial posteriors break the symmetry between the sub-classes of a class.
    noise = np.random.default_rng(0).dirichlet(np.full(subclasses, 0.1), count).astype(np.float32)
    shares = (allowed[..., None] * noise[:, None]).reshape(count, -1)
    shares /= shares.sum(axis=1, keepdims=True)
    is_known = subclasses == 1 and allowed.sum() == count
    for _ in range(1 if is_known else _ITERATIONS):
        sizes = shares.sum(axis=0) + 1e-3
        means = shares.T @ points / sizes[:, None]
        within = (scatter - (means.T * sizes) @ means) / count
        within += (shrinkage * np.trace(within) / length + 1e-7) * np.eye(length)
        weights = np.linalg.solve(within, means.T).astype(np.float32)
        by_class = sizes.reshape(-1, subclasses)
        priors = (by_class / by_class.sum(axis=1, keepdims=True)).ravel()
        mixtures = Mixtures(weights, np.log(priors) - np.vecdot(means, weights.T) / 2)
        shares = posteriors(mixtures, points, allowed)
    return Mixtures(mixtures.weights, mixtures.offsets - mean @ mixtures.weights)
