"""Greedy agglomerative merging of adjacent regions, and the criteria that price a merge.

The criteria take (rows, columns, dimensions) vectors and (rows, columns) labels from 0.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from graindex.analysis.segmentation.statistics import means, regularised, renumbered
from graindex.core.arrays import Floats, Integers

BAND = 2
"""The step at a border is measured over this many cells on either side."""

_SHRINKAGE = 0.3


class MergeCriterion(Protocol):
    """Keeps statistics of each region, and prices the merging of two."""

    def losses(self, first: Integers, second: Integers) -> Floats:
        """The loss of merging each pair of regions, (pairs,), given their labels."""

    def join(self, kept: int, absorbed: int) -> None:
        """Update the statistics after one region has absorbed another."""


class Ward:
    """Ward's criterion (1963): the growth of the squared error, |m₁ − m₂|² · n₁n₂ / (n₁ + n₂)."""

    def __init__(self, vectors: Floats, labels: Integers) -> None:
        self.sizes = np.bincount(labels.ravel())
        self.means = means(vectors, labels)

    def losses(self, first: Integers, second: Integers) -> Floats:
        return self._effective_size(first, second) * self._separations(first, second)

    def join(self, kept: int, absorbed: int) -> None:
        self.sizes[kept] += self.sizes[absorbed]
        share = self.sizes[absorbed] / self.sizes[kept]
        self.means[kept] += share * (self.means[absorbed] - self.means[kept])

    def _effective_size(self, first: Integers | int, second: Integers | int) -> Floats:
        return np.asarray(1 / (1 / self.sizes[first] + 1 / self.sizes[second]))

    def _separations(self, first: Integers, second: Integers) -> Floats:
        return np.asarray(np.square(self.means[first] - self.means[second]).sum(axis=1))


class _Gaussians(Ward):
    """Keeps each region's scatter matrix as well as its mean."""

    def __init__(self, vectors: Floats, labels: Integers) -> None:
        super().__init__(vectors, labels)
        residuals = (vectors[labels == label] - mean for label, mean in enumerate(self.means))
        self.scatters = np.stack([residual.T @ residual for residual in residuals])

    def join(self, kept: int, absorbed: int) -> None:
        step = self.means[kept] - self.means[absorbed]
        between = np.outer(step, step) * self._effective_size(kept, absorbed)
        self.scatters[kept] += self.scatters[absorbed] + between
        super().join(kept, absorbed)

    def _pooled(self, first: Integers, second: Integers) -> Floats:
        """The pooled covariance of each pair of regions, (pairs, dimensions, dimensions)."""
        sizes = self.sizes[first] + self.sizes[second]
        return np.asarray((self.scatters[first] + self.scatters[second]) / sizes[:, None, None])


class Hotelling(_Gaussians):
    """Hotelling's T²: Ward's criterion with the Mahalanobis distance of the pooled covariance."""

    def _separations(self, first: Integers, second: Integers) -> Floats:
        steps = self.means[first] - self.means[second]
        pooled = self._pooled(first, second) + _SHRINKAGE * np.eye(steps.shape[1])
        return _mahalanobis(steps, pooled)


class Fisher(_Gaussians):
    """Fisher's ratio: Ward's criterion divided by one plus the trace of the pooled covariance."""

    def _separations(self, first: Integers, second: Integers) -> Floats:
        variances = np.trace(self._pooled(first, second), axis1=1, axis2=2)
        return np.asarray(super()._separations(first, second) / (variances + 1))


class BorderStep(_Gaussians):
    """The step in features across two regions' border, relative to the variation within them.

    Light, focus and perspective drift across one material. That sets the means of its parts far
    apart, but leaves no step between them.
    """

    def __init__(self, vectors: Floats, labels: Integers) -> None:
        super().__init__(vectors, labels)
        self.vectors, self.labels = vectors, labels.copy()

    def losses(self, first: Integers, second: Integers) -> Floats:
        pairs = zip(first, second, strict=True)
        steps = np.array(
            [self._beside(one, other) - self._beside(other, one) for one, other in pairs]
        )
        pooled = self._pooled(first, second)
        variances = np.trace(pooled, axis1=1, axis2=2)
        abruptness = _mahalanobis(steps, regularised(pooled))
        # Weighted by size, since large regions give more evidence, and by variance, since the
        # Mahalanobis distance alone would magnify a tiny step between smooth regions.
        return np.asarray(abruptness * np.sqrt(self._effective_size(first, second) * variances))

    def join(self, kept: int, absorbed: int) -> None:
        self.labels[self.labels == absorbed] = kept
        super().join(kept, absorbed)

    def _beside(self, region: int, other: int) -> Floats:
        """The mean of a region's cells along its border with another."""
        near = cv2.dilate((self.labels == other).view(np.uint8), np.ones((2 * BAND + 1,) * 2))
        return np.asarray(self.vectors[(self.labels == region) & (near > 0)].mean(axis=0))


class Blend(NamedTuple):
    """The weighted geometric mean of two criteria: main^(1 − share) · other^share."""

    main: MergeCriterion
    other: MergeCriterion
    share: float

    def losses(self, first: Integers, second: Integers) -> Floats:
        main, other = self.main.losses(first, second), self.other.losses(first, second)
        return np.asarray(main ** (1 - self.share) * other**self.share)

    def join(self, kept: int, absorbed: int) -> None:
        self.main.join(kept, absorbed)
        self.other.join(kept, absorbed)


def agglomerate(
    labels: Integers,
    criterion: MergeCriterion,
    *,
    count: int = 1,
    limit: Callable[[int], float] = lambda _: math.inf,
    protected: int = 0,
    border_power: float = 0.5,
) -> Integers:
    """Merge adjacent regions, cheapest first, until `count` are left or a cost passes `limit`.

    A merge costs the criterion's loss divided by (length of the shared border)^`border_power`.

    Args:
        labels: (rows, columns), from 0 without gaps. So is the result.
        limit: the highest cost, as a function of the number of regions that the merge would leave.
        protected: the labels below this never merge with each other, and keep their numbers.
    """
    borders = border_lengths(labels)
    owners = np.arange(len(borders))
    changed = [0] * len(borders)  # The turn at which each region last changed.
    queue: list[tuple[float, int, int, int]] = []

    def enqueue(pairs: list[tuple[int, int]], turn: int) -> None:
        if pairs := [(kept, absorbed) for kept, absorbed in pairs if absorbed >= protected]:
            for loss, (kept, absorbed) in zip(
                criterion.losses(*np.array(pairs).T), pairs, strict=True
            ):
                cost = float(loss) / borders[kept][absorbed] ** border_power
                heapq.heappush(queue, (cost, kept, absorbed, turn))

    enqueue([(one, other) for one, near in enumerate(borders) for other in near if one < other], 0)
    turn = 0
    while queue and len(borders) - turn > count:
        cost, kept, absorbed, queued = heapq.heappop(queue)
        if queued < max(changed[kept], changed[absorbed]):
            continue
        if cost > limit(len(borders) - turn - 1):
            break
        changed[kept] = changed[absorbed] = turn = turn + 1
        criterion.join(kept, absorbed)
        owners[owners == absorbed] = kept
        for other, length in borders[absorbed].items():
            del borders[other][absorbed]
            if other != kept:
                borders[other][kept] = borders[kept][other] = borders[kept][other] + length
        enqueue([(min(kept, other), max(kept, other)) for other in borders[kept]], turn)
    return renumbered(owners)[labels]


def _mahalanobis(steps: Floats, covariances: Floats) -> Floats:
    """The squared lengths of (n, d) steps, each under its own (d, d) covariance."""
    return np.asarray(np.vecdot(steps, np.linalg.solve(covariances, steps[..., None])[..., 0]))


def border_lengths(labels: Integers) -> list[Counter[int]]:
    """For each region, the length of its border with each neighbour."""
    borders: list[Counter[int]] = [Counter() for _ in range(labels.max() + 1)]
    for here, there in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        differ = here != there
        for one, other in zip(here[differ].tolist(), there[differ].tolist(), strict=True):
            borders[one][other] += 1
            borders[other][one] += 1
    return borders
