"""A bank of good cells of fixed size, and the distance from a cell to the nearest of them.

Features are whitened, and a greedy k-centre coreset is kept, as in PatchCore (Roth et al., 2022).
It covers rare kinds of good cell, which a random sample would miss.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from graindex.core.arrays import Floats, Integers, batches, squared_distances

BANK_CELLS = 2500
_AXES = 256
_RIDGE = 0.1
"""This share of the mean variance is added to each, so that whitening does not amplify noise."""

_SKETCH_AXES = 48
"""The coreset is chosen in a random projection to this many dimensions."""


class Whitening(NamedTuple):
    """An affine map onto principal axes, after which good cells have a mean square length of one.

    Attributes:
        mean: (length,).
        axes: (length, at most `_AXES`), scaled.
    """

    mean: Floats
    axes: Floats

    def __call__(self, features: Floats) -> Floats:
        projected: Floats = (features - self.mean) @ self.axes
        return projected


@dataclass(frozen=True)
class Moments:
    """The count, the sum and the sum of outer products of features. They add up with `+`."""

    count: int = 0
    total: Floats | float = 0.0
    products: Floats | float = 0.0

    @classmethod
    def of(cls, features: Floats) -> Self:
        """The moments of (n, length) features."""
        precise = features.astype(np.float64)
        return cls(len(precise), precise.sum(axis=0), precise.T @ precise)

    def __add__(self, other: "Moments") -> "Moments":
        count, total = self.count + other.count, self.total + other.total
        return Moments(count, total, self.products + other.products)

    def whitening(self, power: float) -> Whitening:
        """Divide each principal axis by its regularised deviation to this power."""
        mean = np.asarray(self.total) / self.count
        variances, axes = np.linalg.eigh(self.products / self.count - np.outer(mean, mean))
        variances = np.maximum(variances, 1e-8)
        scales = (variances + _RIDGE * variances.mean()) ** (-power / 2)
        scales /= np.sqrt(np.sum((variances * scales**2)[-_AXES:]))
        return Whitening(mean.astype(np.float32), (axes * scales)[:, -_AXES:].astype(np.float32))


class Bank(NamedTuple):
    """The features of good cells, (cells, length), and for each the sample that it is from."""

    cells: Floats
    owners: Integers

    @classmethod
    def joined(cls, banks: Iterable[Self]) -> Self:
        cells, owners = zip(*banks, strict=True)
        return cls(np.concatenate(cells), np.concatenate(owners))

    def whitened(self, whitening: Whitening) -> "Bank":
        return Bank(whitening(self.cells), self.owners)

    def coreset(self, whitening: Whitening) -> "Bank":
        """Choose cells one at a time, each the farthest, once whitened, from those before it."""
        if len(self.cells) <= BANK_CELLS:
            return self
        whitened = whitening(self.cells)
        directions = np.random.default_rng(0).standard_normal((_SKETCH_AXES, whitened.shape[1]))
        sketches = directions.astype(np.float32) @ whitened.T
        squares = np.einsum("ij,ij->j", sketches, sketches)
        gaps, chosen = np.full(len(squares), np.inf, np.float32), [0]
        while len(chosen) < BANK_CELLS:
            last = chosen[-1]
            np.minimum(
                gaps, (-2 * sketches[:, last]) @ sketches + squares + squares[last], out=gaps
            )
            gaps[last] = -np.inf
            chosen.append(int(gaps.argmax()))
        return Bank(self.cells[chosen], self.owners[chosen])


class GrowingBank:
    """Reduces any number of cells to a coreset, whenever it holds `slack` times as many."""

    def __init__(self, whitening: Whitening, slack: int = 10) -> None:
        self.whitening, self._slack = whitening, slack
        self._parts: list[Bank] = []

    def add(self, part: Bank) -> None:
        self._parts.append(part)
        if sum(len(one.cells) for one in self._parts) > self._slack * BANK_CELLS:
            self.reduce()

    def held(self) -> Bank:
        """The cells that it holds now."""
        return Bank.joined(self._parts)

    def reduce(self) -> Bank:
        """Keep only a coreset of those cells, and return it."""
        self._parts = [self.held().coreset(self.whitening)]
        return self._parts[0]


def nearest_distances(cells: Floats, good: Floats) -> Floats:
    """The Euclidean distance from each of (n, axes) cells to the nearest of (m, axes) good ones."""
    distances = np.empty(len(cells), np.float32)
    for some in batches(len(cells), 256):
        distances[some] = np.sqrt(squared_distances(cells[some], good).min(axis=1))
    return distances
