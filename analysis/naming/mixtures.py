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
    """The log-likelihood of a sub-class is linear, up to a term that all of them share.

    Attributes:
        weights: (dimensions, classes × sub-classes), class by class.
        offsets: (classes × sub-classes,).
    """

    weights: Floats
    offsets: Floats

    def scores(self, points: Floats) -> Floats:
        scores: Floats = points @ self.weights + self.offsets
        return scores


def constrained(mixtures: Mixtures, points: Floats, allowed: Flags) -> Floats:
    """Sub-class posteriors, given (n, classes) or (classes,) flags for the possible classes."""
    possible = allowed.repeat(len(mixtures.offsets) // allowed.shape[-1], axis=-1)
    return softmax(np.where(possible, mixtures.scores(points), -np.inf))


def fit_mixtures(points: Floats, allowed: Flags, *, subclasses: int, shrinkage: float) -> Mixtures:
    """From (n, dimensions) points and (n, classes) flags. Every class is taken as equally likely.

    Args:
        shrinkage: how much of the mean variance is added in every direction.
    """
    count, length = points.shape
    middle = points.mean(axis=0)
    points = points - middle
    scatter = points.T.astype(np.float64) @ points
    # Random shares set the sub-classes of a class apart.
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
        shares = constrained(mixtures, points, allowed)
    return Mixtures(mixtures.weights, mixtures.offsets - middle @ mixtures.weights)
