"""A Gaussian mixture for each class, fitted by EM to points whose class may be only partly known.

A point may belong to any of the classes that are allowed for it: one under strong supervision, and
all of its image's tags under weak supervision (Nigam et al., 2000). The components, or sub-classes,
share one covariance, so a few images per class are enough and scoring is a matrix product.
"""

from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, softmax, unit_length

_ITERATIONS = 12


class Mixtures(NamedTuple):
    """Gaussian mixtures with one shared covariance, stored as a linear score per sub-class.

    Attributes:
        weights: (dimensions, classes × sub-classes), class by class.
        offsets: (classes × sub-classes,).
        centre: (dimensions,), the mean of all points.
        covariance: (dimensions, dimensions).
    """

    weights: Floats
    offsets: Floats
    centre: Floats
    covariance: Floats

    def scores(self, points: Floats) -> Floats:
        """Joint log-likelihoods, (n, classes × sub-classes), up to a constant for each point."""
        scores: Floats = points @ self.weights + self.offsets
        return scores

    def best(self, points: Floats) -> tuple[Integers, Floats]:
        """Each point's likeliest sub-class, and its cosine with that one's mean: (n,) each.

        The cosine is taken after centring and whitening. Unlike a posterior probability, it is low
        for a point that fits no class.
        """
        best, root = self.scores(points).argmax(axis=1), np.linalg.cholesky(self.covariance)
        whitened = np.linalg.solve(root, (points - self.centre).T).T
        return best, np.vecdot(unit_length(whitened), unit_length(self.weights.T[best] @ root))

    def separation(self) -> float:
        """How far a typical sub-class's score leads the next one's, at its own mean.

        That is half the squared Mahalanobis distance to the nearest other mean, as a median.
        """
        products = self.weights.T @ self.covariance @ self.weights
        squares = np.diag(products)
        distances = np.sort(squares[:, None] + squares - 2 * products, axis=1)
        return max(float(np.median(distances[:, 1])) / 2, 1e-6)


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
        offsets = np.log(priors) - np.vecdot(means, weights.T) / 2
        mixtures = Mixtures(weights, offsets, np.zeros_like(mean), within.astype(np.float32))
        shares = posteriors(mixtures, points, allowed)
    return mixtures._replace(offsets=offsets - mean @ weights, centre=mean)
