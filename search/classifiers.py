"""Classifiers by name. Everything that one fits, it fits to its training images alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graindex.indexer.arrays import Floats
from graindex.indexer.errors import CollectionError, QueryError
from graindex.search.image_set import ImageSet
from graindex.search.space import Space

DEFAULT_CLASSIFIER = "ridge"
CLASSIFIERS = (DEFAULT_CLASSIFIER,)


@dataclass(frozen=True, eq=False)
class Classifier:
    """
    Attributes:
        classes: the training labels, sorted. They name the columns of `probabilities`.
    """

    classes: tuple[str, ...]
    _space: Space
    _weights: Floats

    def probabilities(self, images: ImageSet) -> Floats:
        """(images, classes); each row sums to one."""
        odds = np.exp(10 * self._space.embed(images.images).vectors @ self._weights)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit_classifier(name: str | None, training: ImageSet, labels: Sequence[str]) -> Classifier:
    """Fit one of `CLASSIFIERS`, or the default.

    For many splits, describe the images once::

        images = ImageSet.of(descriptors, described)
        classifier = fit_classifier("svm", images.take(train), [labels[i] for i in train])
        classifier.probabilities(images.take(test))
    """
    if (name or DEFAULT_CLASSIFIER) not in CLASSIFIERS:
        raise QueryError(f"unknown classifier {name!r}: choose {', '.join(CLASSIFIERS)}")
    classes, targets = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise CollectionError("classifying needs labelled images of at least two classes")
    space = Space.fit(training.descriptors, training.images)
    vectors = space.embed(training.images).vectors
    gram = vectors.T @ vectors + 0.3 * np.eye(vectors.shape[1])
    weights = np.linalg.solve(gram, vectors.T @ np.eye(len(classes))[targets])
    return Classifier(tuple(classes.tolist()), space, weights)
