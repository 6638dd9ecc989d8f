"""The default classifier: kernel ridge regression from the facets to one indicator per class.

It is exact up to `LANDMARKS` images, and a Nyström approximation (Williams and Seeger, 2001)
beyond. Either way, its prediction without some training images has a closed form.
"""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, batches
from graindex.core.threads import each_in_threads
from graindex.search.classification.calibration import Scores
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.targets import balanced_sample, class_centres, class_sums
from graindex.search.classification.words import Hints, trust_in_hints
from graindex.search.index.embedder import Embedder
from graindex.search.ranking.copies import are_copies

LANDMARKS = 1500
RIDGE = 0.03

_JITTER = 1e-3
_BATCH = 1000
_CACHED_ROWS = 128
"""This many rows of kernel values stay in the processor's cache while their facets are summed."""

_USUAL_SPREAD = 0.15
_USUAL_COLOUR_SPREAD = 0.02
_LEAST_SPREAD = 0.025
"""Priors for a facet's spread: the mean squared distance of an image from its class's centre."""

_LEAST_VARIANCE = 0.002
_LARGE_CLASS = 40
_LEVELLING = 0.75


class Kernel(NamedTuple):
    """A weighted sum of one Gaussian kernel per facet. It is 1 between an image and itself.

    Attributes:
        blocks: where each facet lies in a vector.
        widths: each facet's mean squared distance between training images.
        shares: each facet's weight.
    """

    blocks: Sequence[slice]
    widths: Floats
    shares: Floats

    @classmethod
    def fit(cls, embedder: Embedder, vectors: Floats, targets: Integers) -> "Kernel":
        """Weigh each facet by its prior, and by how little it varies within classes.

        Brightness or grain size thus decides between classes that differ in nothing else.
        """
        overall = np.maximum(embedder.per_facet(vectors.var(axis=0, ddof=1)), _LEAST_VARIANCE)
        scatter = embedder.per_facet(
            np.square(vectors - class_centres(vectors, targets)).sum(axis=0)
        )
        is_colour = [facet.aspect == "colour" for facet in embedder.facets]
        usual = np.where(is_colour, _USUAL_COLOUR_SPREAD, _USUAL_SPREAD)
        # The usual spread counts for one image, which decides while every class has only one.
        within = (scatter + np.minimum(usual, 0.9 * overall)) / (len(targets) - targets.max())
        shares = np.array(
            [
                facet.weight if facet.classifier_weight is None else facet.classifier_weight
                for facet in embedder.facets
            ]
        )
        shares *= np.maximum(1 - within / overall, 0.01) ** 2 * overall / (within + _LEAST_SPREAD)
        return cls(embedder.blocks, 2 * overall, shares / shares.sum())

    def __call__(self, rows: Floats, columns: Floats) -> Floats:
        """The (rows, columns) kernel values of two sets of vectors."""
        total = np.zeros((len(rows), len(columns)), np.float32)
        terms = np.empty_like(total[:_CACHED_ROWS])
        factors = [
            _exponent_factors(rows[:, block], columns[:, block], float(width), float(share))
            for block, width, share in zip(*self, strict=True)
        ]
        for batch in batches(len(rows), _CACHED_ROWS):
            sums = total[batch]
            for left, right in factors:
                term = np.matmul(left[batch], right.T, out=terms[: len(sums)])
                sums += np.exp(term, out=term)
        return total


def _exponent_factors(
    rows: Floats, columns: Floats, width: float, share: float
) -> tuple[Floats, Floats]:
    """Append two coordinates to both sets, so that their product is log(share) − d² / width."""
    ours, theirs = (_squares(one)[:, None] / -width for one in (rows, columns))
    left = np.hstack([rows, ours + math.log(share), np.ones_like(ours)])
    return left, np.hstack([columns * (2 / width), np.ones_like(theirs), theirs])


class Solution(NamedTuple):
    """The fitted regression.

    Attributes:
        whitener: (landmarks, landmarks), from kernel values to Nyström features.
        influence: the same shape, from kernel values to a vector whose square is the leverage.
        coefficients: (landmarks, classes + hinted), from kernel values to scores, then to hints.
        trust: (hinted,), the weight of each hint.
    """

    whitener: Floats
    influence: Floats
    coefficients: Floats
    trust: Floats


class _Regressed(NamedTuple):
    """What the regression gives for n images.

    Attributes:
        scores: (n, classes).
        residuals: (n, hinted), each hint less what the examples' hints predict of it.
        class_sizes: (n, classes), without the examples that were left out.
        leverage: (n,), also without those; 0 where it was not asked for.
    """

    scores: Floats
    residuals: Floats
    class_sizes: Floats
    leverage: Floats


class Ridge:
    """Kernel ridge regression with no intercept, so that scores fade far from the examples.

    A small class has a *hint*: the zero-shot probability of its label. Times a fitted *trust*, that
    is the prior mean of its score. Examples so decide near themselves, and words far from them.
    """

    def __init__(self, training: ImageSet, targets: Integers, hints: Hints | None = None) -> None:
        self._embedder, self._vectors = training.embedder, training.own_vectors
        self._targets, self._hints = targets, hints
        self._hinted = hints.classes if hints else np.empty(0, np.int64)
        self._own_hints = self._hints_for(training)
        self._class_sizes = np.bincount(targets)
        self._kernel = Kernel.fit(self._embedder, self._vectors, targets)
        self._chosen = balanced_sample(targets, max(LANDMARKS, len(self._class_sizes)))
        self._landmarks = self._vectors[self._chosen]

    @property
    def separation(self) -> float:
        """The mean cosine distance between two examples, by the kernel's weights of facets."""
        return float(self._kernel.shares @ self._kernel.widths / 2)

    @property
    def digest(self) -> str:
        """A hash of all that `solution` is made from: examples, hints, kernel and landmarks."""
        digest = hashlib.sha256(repr((RIDGE, _JITTER, len(self._landmarks))).encode())
        examples = self._vectors, self._targets, self._hinted, self._own_hints
        for array in (*examples, self._kernel.widths, self._kernel.shares):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @cached_property
    def solution(self) -> Solution:
        """Solves the regression, which is nearly all of a fit. A cached one may be assigned."""
        identity = np.eye(len(self._landmarks), dtype=np.float32)
        among = self._kernel(self._landmarks, self._landmarks) + _JITTER * identity
        whitener = _inverse_root(among)
        gram = RIDGE * identity.astype(np.float64)
        classes = len(self._class_sizes)
        sums = np.zeros((classes + len(self._hinted), len(identity)), np.float32)

        def summed(batch: slice) -> tuple[Floats, Floats]:
            features = self._kernel(self._vectors[batch], self._landmarks) @ whitener
            by_class = class_sums(features, self._targets[batch], classes)
            return features.T @ features, np.vstack([by_class, self._own_hints[batch].T @ features])

        for squares, products in each_in_threads(summed, batches(len(self._targets), _BATCH)):
            gram += squares
            sums += products
        root = _inverse_root(gram)
        influence = whitener @ root
        coefficients = influence @ (sums @ root).T
        solution = Solution(whitener, influence, coefficients, np.empty(0, np.float32))
        return solution._replace(trust=self._trust(solution)) if self._hints else solution

    def scores(self, images: ImageSet, left_out: Flags | None = None) -> Scores:
        """Score images. Familiarity is the winning score times the variance that is explained.

        Args:
            left_out: (images, examples), the copies of each image to score it without.
        """
        vectors, hints = images.vectors(self._embedder), self._hints_for(images)
        parts = (
            self._scores(vectors[at], hints[at], None if left_out is None else left_out[at])
            for at in batches(len(vectors), _BATCH)
        )
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def best_classes(self, images: ImageSet, left_out: Flags | None = None) -> Integers:
        """The class that `scores` puts first for each of a batch of images, at less cost."""
        kernel = self._kernel(images.vectors(self._embedder), self._landmarks)
        hints = self._hints_for(images)
        found = self._regressed(self.solution, kernel, hints, left_out, every_leverage=False)
        levelled = _levelled(found.scores, found.class_sizes)
        return np.asarray(self._with_hints(found, levelled).argmax(axis=1))

    def _hints_for(self, images: ImageSet) -> Floats:
        """The zero-shot probability of each hinted class, (images, hinted)."""
        return self._hints.probabilities(images) if self._hints else np.empty((len(images), 0))

    def _trust(self, solution: Solution) -> Floats:
        """Weigh the hints by cross-validation, leaving out each landmark with its copies."""
        copies = are_copies(self._landmarks, self._vectors)
        kernel = self._kernel(self._landmarks, self._landmarks)
        found = self._regressed(solution, kernel, self._own_hints[self._chosen], copies)
        indicators = np.equal.outer(self._targets[self._chosen], self._hinted)
        return trust_in_hints(indicators - found.scores[:, self._hinted], found.residuals)

    def _scores(self, vectors: Floats, hints: Floats, left_out: Flags | None) -> Scores:
        kernel = self._kernel(vectors, self._landmarks)
        found = self._regressed(self.solution, kernel, hints, left_out)
        levelled = self._with_hints(found, _levelled(found.scores, found.class_sizes))
        scores = self._with_hints(found, found.scores)
        best = scores[np.arange(len(scores)), levelled.argmax(axis=1)]
        # One less the variance of the Gaussian process that has this mean.
        explained = _squares(kernel @ self.solution.whitener) - RIDGE * found.leverage
        return Scores(levelled, best.clip(0, 1) * explained.clip(0, 1))

    def _with_hints(self, found: _Regressed, scores: Floats) -> Floats:
        """(n, classes) scores, to which the trusted part of each hint is added in place."""
        scores[:, self._hinted] += self.solution.trust * found.residuals
        return scores

    def _regressed(
        self,
        solution: Solution,
        kernel: Floats,
        hints: Floats,
        left_out: Flags | None,
        *,
        every_leverage: bool = True,
    ) -> _Regressed:
        """Regress images by their (n, landmarks) kernel values.

        Args:
            every_leverage: or else only that of the images with a copy to leave out.
        """
        own = np.zeros((len(kernel), len(self._class_sizes)), np.float32)
        if left_out is not None:
            image, copy = np.divmod(np.flatnonzero(left_out), len(self._vectors))
            np.add.at(own, (image, self._targets[copy]), 1)
        copies, leverage = own.sum(axis=1), np.zeros(len(kernel), np.float32)
        needed = slice(None) if every_leverage else copies > 0
        leverage[needed] = _squares(kernel[needed] @ solution.influence)
        fitted = kernel @ solution.coefficients
        if left_out is not None:  # By the Sherman–Morrison formula, as copies share one vector.
            rest = np.maximum(1 - leverage * copies, 1e-6)
            fitted -= leverage[:, None] * np.hstack([own, copies[:, None] * hints])
            fitted, leverage = fitted / rest[:, None], leverage / rest
        scores, fitted_hints = np.hsplit(fitted, [len(self._class_sizes)])
        sizes = self._class_sizes.astype(np.float32) - own
        return _Regressed(scores, hints - fitted_hints, sizes, leverage)


def _inverse_root(matrix: Floats) -> Floats:
    """The float32 R for which R Rᵀ is the inverse of a positive definite matrix."""
    lower = np.asarray(np.linalg.cholesky(matrix), np.float64)
    return np.asarray(_inverse_of_triangle(lower).T, np.float32)


def _inverse_of_triangle(lower: Floats) -> Floats:
    """Invert a lower triangular matrix by halves, in a quarter of a general inverse's work."""
    if (half := len(lower) // 2) < 64:
        return np.asarray(np.linalg.inv(lower))
    first, second = map(_inverse_of_triangle, (lower[:half, :half], lower[half:, half:]))
    below = -second @ lower[half:, :half] @ first
    return np.block([[first, np.zeros_like(below.T)], [below, second]])


def _squares(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))


def _levelled(scores: Floats, class_sizes: Floats) -> Floats:
    """Raise the odds of small classes, which large ones would otherwise crowd out."""
    counted = class_sizes.clip(1, _LARGE_CLASS)
    boost = (counted.max(axis=1, keepdims=True) / counted) ** _LEVELLING
    levelled = scores * boost / (1 + (boost - 1) * np.abs(scores))
    # With every example left out, there is nothing to choose between the classes.
    return np.where((class_sizes > 0) | ~class_sizes.any(axis=1, keepdims=True), levelled, -np.inf)
