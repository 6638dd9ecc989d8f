"""A Gaussian mixture for each class, fitted by EM to points whose class may be only partly known.

A point may belong to any of the classes that are allowed for it: one under strong supervision, and
all of its image's tags under weak supervision (Nigam et al., 2000). The components, or sub-classes,
share one covariance, so a few images per class are enough and scoring is a matrix product.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, softmax, unit_length

_ITERATIONS = 12
_STARVED = 0.2
"""A tag is starved if EM gives it less than this part of an even share of its images."""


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


def fit_mixtures(
    points: Floats, allowed: Flags, *, subclasses: int, shrinkage: float, sizes: Sequence[int] = ()
) -> Mixtures:
    """Fit the mixtures by EM, taking every class as equally likely.

    If all horses stand on grass and no other image has any, "horse" takes their whole images,
    though those are tagged "background" too. EM then goes on with each such starved tag held to an
    even share of every image, and at last without that.

    Args:
        points: (n, dimensions).
        allowed: (n, classes), the classes that each point may belong to.
        subclasses: the number of Gaussians in each class.
        shrinkage: the share of the mean variance that is added to the covariance's diagonal.
        sizes: how many points each image has, in order. Without them, no tag is held to a share.
    """
    count, length = points.shape
    mean = points.mean(axis=0)
    points = points - mean
    scatter = points.T.astype(np.float64) @ points
    # Random initial posteriors break the symmetry between the sub-classes of a class.
    noise = np.random.default_rng(0).dirichlet(np.full(subclasses, 0.1), count).astype(np.float32)
    shares = (allowed[..., None] * noise[:, None]).reshape(count, -1)
    shares /= shares.sum(axis=1, keepdims=True)

    def maximised(shares: Floats) -> Mixtures:
        totals = shares.sum(axis=0) + 1e-3
        means = shares.T @ points / totals[:, None]
        within = (scatter - (means.T * totals) @ means) / count
        within += (shrinkage * np.trace(within) / length + 1e-7) * np.eye(length)
        weights = np.linalg.solve(within, means.T).astype(np.float32)
        by_class = totals.reshape(-1, subclasses)
        priors = (by_class / by_class.sum(axis=1, keepdims=True)).ravel()
        offsets = np.log(priors) - np.vecdot(means, weights.T) / 2
        return Mixtures(weights, offsets, np.zeros_like(mean), within.astype(np.float32))

    is_known = subclasses == 1 and allowed.sum() == count
    for _ in range(1 if is_known else _ITERATIONS):
        mixtures = maximised(shares)
        shares = posteriors(mixtures, points, allowed)
    if sizes and (starved := _starved(shares, allowed)).any():
        for held in [starved] * _ITERATIONS + [starved & False] * _ITERATIONS:
            mixtures = maximised(_held_posteriors(mixtures.scores(points), allowed, sizes, held))
    return mixtures._replace(offsets=mixtures.offsets - mean @ mixtures.weights, centre=mean)


def _starved(shares: Floats, allowed: Flags) -> Flags:
    """The (classes,) that get next to nothing of the points for which they compete."""
    contested = allowed.sum(axis=1) > 1
    rivals = allowed[contested]
    taken = shares[contested].sum(axis=0).reshape(allowed.shape[1], -1).sum(axis=1)
    return np.asarray(taken < _STARVED * (rivals / rivals.sum(axis=1, keepdims=True)).sum(axis=0))


def _held_posteriors(scores: Floats, allowed: Flags, sizes: Sequence[int], held: Flags) -> Floats:
    """Posteriors, with each `held` class favoured in each image until it wins an even share."""
    by_class = np.where(allowed[..., None], scores.reshape(*allowed.shape, -1), -np.inf)
    cuts = np.cumsum(sizes)[:-1]
    for image, tags in zip(np.split(by_class, cuts), np.split(allowed, cuts), strict=True):
        for tag in np.flatnonzero(held & tags.all(axis=0) & tags.any(axis=0)):
            deficits = image.max(axis=(1, 2)) - image[:, tag].max(axis=1)
            image[:, tag] += np.quantile(deficits, 1 / tags[0].sum())
    return softmax(by_class.reshape(scores.shape))
