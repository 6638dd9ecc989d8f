"""Classifiers on the distances to every example: nearest neighbour, and a kernel SVM."""

from dataclasses import replace

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import CollectionError
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Metric
from graindex.search.classification.calibration import Scores
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.targets import balanced_sample
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import is_exhaustive
from graindex.search.ranking.settings import DEFAULT_SETTINGS
from graindex.search.ranking.weighting import facet_weights

LARGEST_SVM = 3000
"""Training images. The exact distance between every two of them is needed."""

_PENALTY = 100.0
_SCALE_SAMPLE = 40


def nearest_scores(relative: Floats, targets: Integers) -> Scores:
    """Score each class by its nearest example, from (n, examples) squared distances of mean 1."""
    order = np.argsort(targets, kind="stable")
    starts = np.unique(targets[order], return_index=True)[1]
    nearest = np.minimum.reduceat(relative[:, order], starts, axis=1).astype(np.float64)
    return Scores(1 / (1 + 2 * nearest), np.exp(-2.5 * nearest.min(axis=1)))


class Nearest:
    """The nearest neighbour: by one descriptor's own distance, or by the weighted facets."""

    def __init__(self, training: ImageSet, targets: Integers) -> None:
        self._training, self._targets = training, targets
        first, *others = training.descriptors
        self._is_exact = not others and is_exhaustive(first, first.form.metrics[0])
        if not self._is_exact:
            self._embedder = replace(training.embedder, all_axes=False)
            self._vectors = training.vectors(self._embedder)
        sample = training.take(balanced_sample(targets, _SCALE_SAMPLE))
        self._scale = _mean_between(self._squared(sample, sample if self._is_exact else training))

    def scores(self, images: ImageSet) -> Scores:
        return nearest_scores(self._squared(images, self._training) / self._scale, self._targets)

    def _squared(self, images: ImageSet, examples: ImageSet) -> Floats:
        if self._is_exact:
            [descriptor] = examples.descriptors
            return np.square(images.distances(examples, descriptor, descriptor.form.metrics[0]))
        embedder = self._embedder
        weights = [
            facet_weights(Query(like=[one]), one, embedder, DEFAULT_SETTINGS)
            for one in images.images
        ]
        shares = np.array(weights) / np.sum(weights, axis=1, keepdims=True)
        weighted = images.vectors(embedder) * embedder.per_dimension(shares)
        return np.maximum(1 - weighted @ self._vectors.T, 0)


class Svm:
    """One machine per class, on the kernel exp(−distance / mean distance) of Zhang et al. (2007).

    The distance is chi-square for histograms, EMD for signatures and squared L2 for vectors.
    """

    def __init__(self, training: ImageSet, targets: Integers) -> None:
        from sklearn.svm import SVC

        if len(training) > LARGEST_SVM:
            raise CollectionError(
                f"svm takes at most {LARGEST_SVM:,} labelled images, not {len(training):,}; "
                "the default classifier takes more"
            )
        self._training = training
        self._scales = [_mean_between(self._distances(training, d)) for d in training.descriptors]
        kernel = self._kernel(training)
        self._machines = [
            SVC(C=_PENALTY, kernel="precomputed").fit(kernel, targets == target)
            for target in range(targets.max() + 1)
        ]

    def scores(self, images: ImageSet) -> Scores:
        kernel = self._kernel(images)
        margins = np.column_stack([one.decision_function(kernel) for one in self._machines])
        return Scores((margins + 1) / 2, kernel.max(axis=1) ** 2.5)

    def _kernel(self, images: ImageSet) -> Floats:
        scaled = zip(self._training.descriptors, self._scales, strict=True)
        total = sum(self._distances(images, one).astype(np.float64) / mean for one, mean in scaled)
        return np.asarray(np.exp(-total / len(self._scales)))

    def _distances(self, images: ImageSet, descriptor: Descriptor) -> Floats:
        offered = descriptor.form.metrics
        metric: Metric = "chi2" if "chi2" in offered else offered[0]
        distances = images.distances(self._training, descriptor, metric)
        return np.square(distances) if metric == "l2" else distances


def _mean_between(distances: Floats) -> float:
    """The mean of a table in which each row also holds an image's distance to itself."""
    return float(distances.sum() / (distances.size - len(distances))) or 1.0
