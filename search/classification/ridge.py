"""The default classifier: kernel ridge regression from the facets to one indicator per class.

It is exact up to `LANDMARKS` images, and a Nyström approximation (Williams and Seeger, 2001)
beyond. Either way, its prediction without some training images has a closed form.
"""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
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
_BAND = 256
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
        factors: for each facet, (its dimensions + 2, landmarks). Times (x, |x|², 1), it gives
            log(share) − d² / width, where d is the distance from x to each landmark.
    """

    blocks: Sequence[slice]
    widths: Floats
    shares: Floats
    factors: Sequence[Floats]

    @classmethod
    def fit(
        cls, embedder: Embedder, vectors: Floats, targets: Integers, landmarks: Floats
    ) -> "Kernel":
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
        widths, shares, factors = 2 * overall, shares / shares.sum(), []
        for block, width, share in zip(embedder.blocks, widths, shares, strict=True):
            centres, rate = landmarks[:, block], np.float32(1 / width)
            offsets = math.log(share) - rate * _squares(centres)
            factors.append(np.vstack([2 * rate * centres.T, np.full_like(offsets, -rate), offsets]))
        return cls(embedder.blocks, widths, shares, factors)

    def __call__(self, vectors: Floats) -> Floats:
        """The kernel's values, (vectors, landmarks)."""
        total = np.zeros((len(vectors), self.factors[0].shape[1]), np.float32)
        terms, ones = np.empty_like(total[:_CACHED_ROWS]), np.ones(len(vectors), np.float32)
        parts = (vectors[:, block] for block in self.blocks)
        extended = [np.column_stack([part, _squares(part), ones]) for part in parts]
        for batch in batches(len(vectors), _CACHED_ROWS):
            sums = total[batch]
            for rows, factor in zip(extended, self.factors, strict=True):
                term = np.matmul(rows[batch], factor, out=terms[: len(sums)])
                cv2.exp(term, term)  # Without AVX-512, NumPy's takes four times as long.
                sums += term
        return total


class Solution(NamedTuple):
    """The fitted regression.

    Attributes:
        whitener: (landmarks, landmarks), upper triangular, from kernel values to Nyström features.
        influence: likewise, from kernel values to a vector whose square is the leverage.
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
        self._chosen = balanced_sample(targets, max(LANDMARKS, len(self._class_sizes)))
        self._landmarks = self._vectors[self._chosen]
        self._kernel = Kernel.fit(self._embedder, self._vectors, targets, self._landmarks)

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
        among = self._kernel(self._landmarks) + _JITTER * identity
        whitener = _inverse_root(among)
        gram = RIDGE * identity.astype(np.float64)
        classes = len(self._class_sizes)
        sums = np.zeros((classes + len(self._hinted), len(identity)), np.float32)

        def summed(batch: slice) -> tuple[Floats, Floats]:
            features = _times_triangle(self._kernel(self._vectors[batch]), whitener)
            by_class = class_sums(features, self._targets[batch], classes)
            return features.T @ features, np.vstack([by_class, self._own_hints[batch].T @ features])

        for squares, products in each_in_threads(summed, batches(len(self._targets), _BATCH)):
            gram += squares
            sums += products
        root = _inverse_root(gram)
        influence = _times_triangle(whitener, root)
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
        kernel = self._kernel(images.vectors(self._embedder))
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
        kernel = self._kernel(self._landmarks)
        found = self._regressed(solution, kernel, self._own_hints[self._chosen], copies)
        indicators = np.equal.outer(self._targets[self._chosen], self._hinted)
        return trust_in_hints(indicators - found.scores[:, self._hinted], found.residuals)

    def _scores(self, vectors: Floats, hints: Floats, left_out: Flags | None) -> Scores:
        kernel = self._kernel(vectors)
        found = self._regressed(self.solution, kernel, hints, left_out)
        levelled = self._with_hints(found, _levelled(found.scores, found.class_sizes))
        scores = self._with_hints(found, found.scores)
        best = scores[np.arange(len(scores)), levelled.argmax(axis=1)]
        # One less the variance of the Gaussian process that has this mean.
        features = _times_triangle(kernel, self.solution.whitener)
        explained = _squares(features) - RIDGE * found.leverage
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
        leverage[needed] = _squares(_times_triangle(kernel[needed], solution.influence))
        fitted = kernel @ solution.coefficients
        if left_out is not None:  # By the Sherman–Morrison formula, as copies share one vector.
            rest = np.maximum(1 - leverage * copies, 1e-6)
            fitted -= leverage[:, None] * np.hstack([own, copies[:, None] * hints])
            fitted, leverage = fitted / rest[:, None], leverage / rest
        scores, fitted_hints = np.hsplit(fitted, [len(self._class_sizes)])
        sizes = self._class_sizes.astype(np.float32) - own
        return _Regressed(scores, hints - fitted_hints, sizes, leverage)


def _inverse_root(matrix: Floats) -> Floats:
    """An upper triangular float32 R such that R Rᵀ inverts a positive definite matrix."""
    lower = np.asarray(np.linalg.cholesky(matrix), np.float64)
    return np.asarray(_inverse_of_triangle(lower).T, np.float32)


def _inverse_of_triangle(lower: Floats) -> Floats:
    """Invert a lower triangular matrix by halves, in a quarter of a general inverse's work."""
    if (half := len(lower) // 2) < 64:
        return np.asarray(np.linalg.inv(lower))
    first, second = map(_inverse_of_triangle, (lower[:half, :half], lower[half:, half:]))
    below = -second @ lower[half:, :half] @ first
    return np.block([[first, np.zeros_like(below.T)], [below, second]])


def _times_triangle(rows: Floats, upper: Floats) -> Floats:
    """`rows @ upper` for an upper triangular matrix, skipping most of its zeros."""
    product = np.empty((len(rows), len(upper)), np.float32)
    for band in batches(len(upper), _BAND):
        np.matmul(rows[:, : band.stop], upper[: band.stop, band], out=product[:, band])
    return product


def _squares(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))


def _levelled(scores: Floats, class_sizes: Floats) -> Floats:
    """Raise the odds of small classes, which large ones would otherwise crowd out."""
    counted = class_sizes.clip(1, _LARGE_CLASS)
    boost = (counted.max(axis=1, keepdims=True) / counted) ** _LEVELLING
    levelled = scores * boost / (1 + (boost - 1) * np.abs(scores))
    # With every example left out, there is nothing to choose between the classes.
    return np.where((class_sizes > 0) | ~class_sizes.any(axis=1, keepdims=True), levelled, -np.inf)
