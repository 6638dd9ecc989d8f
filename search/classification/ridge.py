"""The default classifier: kernel ridge regression from the facets to one indicator per class.

It is exact up to `LANDMARKS` images, and a Nyström approximation (Williams and Seeger, 2001)
beyond. Either way, its prediction without some training images has a closed form.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, batches, squared_distances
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
        for block, width, share in zip(*self, strict=True):
            exponent = squared_distances(rows[:, block], columns[:, block])
            exponent *= -1 / float(width)
            exponent += float(np.log(share))
            total += np.exp(exponent, out=exponent)
        return total


class Solution(NamedTuple):
    """The fitted regression.

    Attributes:
        whitener: (landmarks, landmarks), from kernel values to Nyström features.
        inverse: of the features' regularised Gram matrix.
        coefficients: (landmarks, classes + hinted), from features to scores, and then to hints.
        trust: (hinted,), the weight of each hint.
    """

    whitener: Floats
    inverse: Floats
    coefficients: Floats
    trust: Floats


class _Regressed(NamedTuple):
    """What the regression gives for n images.

    Attributes:
        scores: (n, classes).
        residuals: (n, hinted), each hint less what the examples' hints predict of it.
        class_sizes: (n, classes), without the examples that were left out.
        explained: (n,), one less the variance of the Gaussian process that has this mean.
    """

    scores: Floats
    residuals: Floats
    class_sizes: Floats
    explained: Floats


class Ridge:
    """Kernel ridge regression with no intercept, so that scores fade far from the examples.

    A class with a hint has that, times its trust, as the prior mean of its score. The examples
    then decide near themselves, and the words decide far from them.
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
        whitener = np.linalg.inv(np.linalg.cholesky(among)).T
        gram = RIDGE * identity.astype(np.float64)
        classes = len(self._class_sizes)
        sums = np.zeros((classes + len(self._hinted), len(identity)), np.float32)
        for batch in batches(len(self._targets), _BATCH):
            features = self._kernel(self._vectors[batch], self._landmarks) @ whitener
            gram += features.T @ features
            sums[:classes] += class_sums(features, self._targets[batch], classes)
            sums[classes:] += self._own_hints[batch].T @ features
        inverse = np.linalg.inv(gram).astype(np.float32)
        solution = Solution(whitener, inverse, inverse @ sums.T, np.empty(0, np.float32))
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

    def _hints_for(self, images: ImageSet) -> Floats:
        """(images, hinted)."""
        return self._hints.probabilities(images) if self._hints else np.empty((len(images), 0))

    def _trust(self, solution: Solution) -> Floats:
        """Weigh the hints by cross-validation, leaving out each landmark with its copies."""
        copies = are_copies(self._landmarks, self._vectors)
        found = self._regressed(solution, self._landmarks, self._own_hints[self._chosen], copies)
        indicators = np.equal.outer(self._targets[self._chosen], self._hinted)
        return trust_in_hints(indicators - found.scores[:, self._hinted], found.residuals)

    def _scores(self, vectors: Floats, hints: Floats, left_out: Flags | None) -> Scores:
        found = self._regressed(self.solution, vectors, hints, left_out)
        scores, levelled = found.scores, _levelled(found.scores, found.class_sizes)
        for each in (scores, levelled):
            each[:, self._hinted] += self.solution.trust * found.residuals
        best = scores[np.arange(len(scores)), levelled.argmax(axis=1)]
        return Scores(levelled, best.clip(0, 1) * found.explained.clip(0, 1))

    def _regressed(
        self, solution: Solution, vectors: Floats, hints: Floats, left_out: Flags | None
    ) -> _Regressed:
        features = self._kernel(vectors, self._landmarks) @ solution.whitener
        fitted = features @ solution.coefficients
        leverage = np.einsum("ij,ij->i", features @ solution.inverse, features)
        own = np.zeros((len(vectors), len(self._class_sizes)), np.float32)
        if left_out is not None:  # By the Sherman–Morrison formula, as copies share one vector.
            image, copy = np.divmod(np.flatnonzero(left_out), len(self._vectors))
            np.add.at(own, (image, self._targets[copy]), 1)
            copies = own.sum(axis=1)
            rest = np.maximum(1 - leverage * copies, 1e-6)
            fitted -= leverage[:, None] * np.hstack([own, copies[:, None] * hints])
            fitted, leverage = fitted / rest[:, None], leverage / rest
        scores, fitted_hints = np.hsplit(fitted, [len(self._class_sizes)])
        explained = np.square(features).sum(axis=1) - RIDGE * leverage
        sizes = self._class_sizes.astype(np.float32) - own
        return _Regressed(scores, hints - fitted_hints, sizes, explained)


def _levelled(scores: Floats, class_sizes: Floats) -> Floats:
    """Raise the odds of small classes, which large ones would otherwise crowd out."""
    counted = class_sizes.clip(1, _LARGE_CLASS)
    boost = (counted.max(axis=1, keepdims=True) / counted) ** _LEVELLING
    levelled = scores * boost / (1 + (boost - 1) * np.abs(scores))
    # With every example left out, there is nothing to choose between the classes.
    return np.where((class_sizes > 0) | ~class_sizes.any(axis=1, keepdims=True), levelled, -np.inf)
