"""Turns a model's scores into probabilities, and decides which images are unknown.

Both are fitted to training images that the model scored without having seen them. Each starts from
a prior, which is all there is when every class has one example.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers, softmax

FALSE_UNKNOWN_RATE = 0.03
"""The share of images of known classes that may be called unknown."""

_SHARPNESS = 16.0
_SHARPNESS_SPREAD = 0.5
"""The prior on the softmax's inverse temperature is log-normal."""

_WRONG_LABELS = 0.002
_THRESHOLD = 0.12
_THRESHOLD_EVIDENCE = 5
"""The prior threshold of familiarity counts for this many images."""

_HIGHEST_THRESHOLD = 0.7
"""Among near-duplicates every image is very familiar, which a new photograph need not be."""


class Scores(NamedTuple):
    """What a classifier says before calibration.

    Attributes:
        by_class: (n, classes), near 1 for an image's class and near 0 for the others. A class with
            no example to go by has minus infinity.
        familiarity: (n,), from 0 for an image like no training image, to 1.
    """

    by_class: Floats
    familiarity: Floats


class Verdicts(NamedTuple):
    """Calibrated scores: (n, classes) probabilities, (n,) familiarities and (n,) flags."""

    probabilities: Floats
    familiarity: Floats
    is_unknown: Flags


@dataclass(frozen=True, eq=False)
class Calibration:
    """Temperature scaling (Guo et al., 2017), and a threshold of familiarity for each class."""

    sharpness: float
    thresholds: Floats

    @classmethod
    def fit(cls, held_out: Scores, targets: Integers, class_sizes: Integers) -> "Calibration":
        """Fit to the scores and classes of held-out images. With none, the priors are used."""
        usable = np.isfinite(held_out.by_class[np.arange(len(targets)), targets])
        if not usable.any():
            return cls(_SHARPNESS, np.full(len(class_sizes), _THRESHOLD))
        scores, familiarity = (array[usable] for array in held_out)
        targets = targets[usable]
        observed = min(float(np.quantile(familiarity, FALSE_UNKNOWN_RATE)), _HIGHEST_THRESHOLD)
        trust = len(targets) / (len(targets) + _THRESHOLD_EVIDENCE)
        # A class with fewer examples than most covers less ground, and keeps nearer to the prior.
        usual_size = max(float(np.median(class_sizes[targets])), 2)
        coverage = np.minimum(np.log(class_sizes) / np.log(usual_size), 1)
        thresholds = np.minimum(_THRESHOLD + (observed - _THRESHOLD) * trust * coverage, observed)
        return cls(_likeliest_sharpness(scores, targets), thresholds)

    def verdicts(self, scores: Scores) -> Verdicts:
        """An image is unknown if it is less familiar than its best class's threshold."""
        is_unknown = scores.familiarity < self.thresholds[scores.by_class.argmax(axis=1)]
        return Verdicts(
            softmax(np.float64(self.sharpness) * scores.by_class), scores.familiarity, is_unknown
        )


def _likeliest_sharpness(scores: Floats, targets: Integers) -> float:
    """The softmax's inverse temperature with the highest posterior, by a search on a grid."""

    def log_posterior(step: float) -> float:
        probabilities = softmax(_SHARPNESS * np.exp(step) * scores)
        # A few wrong labels must not make the model doubt all the others.
        right = probabilities[np.arange(len(targets)), targets] + _WRONG_LABELS / scores.shape[1]
        return float(np.log(right).sum() - (step / _SHARPNESS_SPREAD) ** 2 / 2)

    return float(_SHARPNESS * np.exp(max(np.linspace(-3, 2, 51), key=log_posterior)))
