"""Class embeddings: a facet mapped to the probabilities of a collection's classes."""

from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers, softmax, unit_length
from graindex.core.pca import principal_axes
from graindex.search.classification.targets import class_sums
from graindex.search.index.projection import Projection

_KEPT_AXES = 32
_CODE_DIMENSIONS = 32
_RIDGE = 2.0
_SHARPNESS = 8.0
_NONE_OF_THESE = 0.3
"""The score that a class must beat, as a share of what a left-out image's best class scores."""


class ClassEmbedding(NamedTuple):
    """Maps a facet to unit vectors whose cosine is about the chance of sharing a class.

    The probability that is left for "none of these" goes to the facet's own leading axes, so that
    materials without a label are still compared by their looks.

    Attributes:
        matrix: (length, axes), the facet's projection at the time of tuning.
        offset: (axes,), of that projection.
        logits: (axes, classes).
        bias: (classes,), added to the logits. "None of these" has a logit of 0.
        codes: (classes, code length), unit vectors that are orthogonal where there is room.
    """

    matrix: Floats
    offset: Floats
    logits: Floats
    bias: Floats
    codes: Floats

    @classmethod
    def fit(cls, projection: Projection, points: Floats, targets: Integers) -> "ClassEmbedding":
        """Fit by ridge regression on one indicator per class.

        Args:
            points: (images, axes), what `projection` gave for the training images.
            targets: (images,), their classes, numbered from 0 with none left out.
        """
        sums = class_sums(points, targets, targets.max() + 1)
        identity = np.eye(points.shape[1], dtype=np.float32)
        inverse = np.linalg.inv(points.T @ points + _RIDGE * identity)
        coefficients = inverse @ sums.T
        # What each image would score had it been left out, by the Sherman–Morrison formula.
        scores, leverage = points @ coefficients, np.vecdot(points @ inverse, points)
        scores[np.arange(len(targets)), targets] -= leverage
        usual = max(float(np.median(scores.max(axis=1) / (1 - leverage))), 1e-3)
        bias = np.full(len(sums), -_SHARPNESS * _NONE_OF_THESE, np.float32)
        codes = unit_length(principal_axes(unit_length(sums).T, _CODE_DIMENSIONS).axes)
        logits = _SHARPNESS / usual * coefficients
        return cls(projection.matrix, projection.offset, logits, bias, codes)

    @property
    def dimensions(self) -> int:
        return len(self.codes.T) + min(len(self.offset), _KEPT_AXES)

    def __call__(self, readings: Floats) -> Floats:
        """From (n, length) readings to (n, dimensions) unit vectors."""
        return self.of_points(unit_length(readings @ self.matrix + self.offset))

    def of_points(self, points: Floats) -> Floats:
        """The same, from the (n, axes) points that the facet's projection gave."""
        logits = np.pad(points @ self.logits + self.bias, [(0, 0), (0, 1)])
        known = softmax(logits)[:, :-1] @ self.codes
        rest = np.sqrt(np.maximum(1 - np.square(known).sum(axis=1, keepdims=True), 0))
        return np.hstack([known, rest * unit_length(points[:, :_KEPT_AXES])], dtype=np.float32)
