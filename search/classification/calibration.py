"""Turns a model's scores into probabilities, and decides which images are unknown.

Both are fitted to training images that the model scored without having seen them. Each starts from
a prior, which is all there is when every class has one example. The prior follows what can be
measured without a second example: the distances among the examples, and to unlabelled images.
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
_THRESHOLD = 0.1
_THRESHOLD_EVIDENCE = 5
"""The prior threshold of familiarity counts for this many images."""

_HIGHEST_THRESHOLD = 0.7
"""Among near-duplicates every image is very familiar, which a new photograph need not be."""

_LEAST_SEPARATION = 0.7
_USUAL_TIGHTNESS = 0.22
_TIGHTNESS_POWER = 0.35
_THRESHOLD_SHARE = 0.17
_UNLABELLED_EVIDENCE = 20
"""This many unlabelled images weigh as much as the `Prior` that they adapt."""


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


class Prior(NamedTuple):
    """The softmax's inverse temperature and the threshold of familiarity, before any is fitted."""

    sharpness: float = _SHARPNESS
    threshold: float = _THRESHOLD

    def given_separation(self, separation: float) -> "Prior":
        """Lower sharpness and threshold where the examples of different classes are alike.

        Args:
            separation: the mean cosine distance between examples, about 1 for unrelated surfaces.
                Broad categories overlap, and have less.
        """
        separation = float(np.clip(separation, _LEAST_SEPARATION, 1))
        return Prior(self.sharpness * separation, self.threshold * separation**2)

    def given_unlabelled(self, unlabelled: Scores) -> "Prior":
        """Adapt sharpness and threshold to how tight some unlabelled images show the classes are.

        Tightness is the familiarity of a class's most familiar unlabelled image, as a median over
        classes: about 0.5 among views of one surface, and 0.2 in a broad category. Images of
        materials that no class covers do not lower it.
        """
        guesses = unlabelled.by_class.argmax(axis=1)
        highest = np.zeros(unlabelled.by_class.shape[1])
        np.maximum.at(highest, guesses, unlabelled.familiarity)
        if not highest.any():
            return self
        tightness = float(np.median(highest[highest > 0]))
        trust = len(guesses) / (len(guesses) + _UNLABELLED_EVIDENCE)
        lowering = max(self.threshold - _THRESHOLD_SHARE * tightness, 0)
        return Prior(
            self.sharpness * (tightness / _USUAL_TIGHTNESS) ** (_TIGHTNESS_POWER * trust),
            self.threshold - trust * lowering,
        )


USUAL_PRIOR = Prior()


@dataclass(frozen=True, eq=False)
class Calibration:
    """Temperature scaling (Guo et al., 2017), and a threshold of familiarity for each class."""

    sharpness: float
    thresholds: Floats

    @classmethod
    def fit(
        cls, held_out: Scores, targets: Integers, class_sizes: Integers, prior: Prior = USUAL_PRIOR
    ) -> "Calibration":
        """Fit to the scores and classes of held-out images. With none, the prior is used."""
        usable = np.isfinite(held_out.by_class[np.arange(len(targets)), targets])
        if not usable.any():
            return cls(prior.sharpness, np.full(len(class_sizes), prior.threshold))
        scores, familiarity = (array[usable] for array in held_out)
        targets = targets[usable]
        observed = min(float(np.quantile(familiarity, FALSE_UNKNOWN_RATE)), _HIGHEST_THRESHOLD)
        trust = len(targets) / (len(targets) + _THRESHOLD_EVIDENCE)
        # A class with fewer examples than most covers less ground, and keeps nearer to the prior.
        usual_size = max(float(np.median(class_sizes[targets])), 2)
        coverage = np.minimum(np.log(class_sizes) / np.log(usual_size), 1)
        thresholds = prior.threshold + (observed - prior.threshold) * trust * coverage
        sharpness = _likeliest_sharpness(scores, targets, prior.sharpness)
        return cls(sharpness, np.minimum(thresholds, observed))

    def verdicts(self, scores: Scores) -> Verdicts:
        """An image is unknown if it is less familiar than its best class's threshold."""
        is_unknown = scores.familiarity < self.thresholds[scores.by_class.argmax(axis=1)]
        return Verdicts(
            softmax(np.float64(self.sharpness) * scores.by_class), scores.familiarity, is_unknown
        )


def _likeliest_sharpness(scores: Floats, targets: Integers, prior: float) -> float:
    """The softmax's inverse temperature with the highest posterior, by a search on a grid."""

    def log_posterior(step: float) -> float:
        probabilities = softmax(prior * np.exp(step) * scores)
        # A few wrong labels must not make the model doubt all the others.
        right = probabilities[np.arange(len(targets)), targets] + _WRONG_LABELS / scores.shape[1]
        return float(np.log(right).sum() - (step / _SHARPNESS_SPREAD) ** 2 / 2)

    return float(prior * np.exp(max(np.linspace(-3, 2, 51), key=log_posterior)))
