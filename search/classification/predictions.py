"""The results of classification, as users get them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from graindex.indexer.catalogue.reader import Entry
from graindex.search.classification.calibration import Verdicts
from graindex.search.ranking.matches import Match


@dataclass(frozen=True)
class Prediction:
    """The label that an image should have, and how sure that is.

    Attributes:
        probabilities: of each class, likeliest first, given that the image belongs to one of them.
        is_unknown: whether the image is too unlike every class to be given a label.
        familiarity: from 0 for an image like none of the labelled ones, to 1. By words alone, it is
            the probability that one of the labels fits.
        neighbours: the nearest labelled images of the likeliest class, without the query's copies
            unless the class has no others.
    """

    probabilities: Mapping[str, float]
    is_unknown: bool
    familiarity: float
    neighbours: tuple[Match, ...] = ()

    @property
    def label(self) -> str | None:
        """None stands for "unknown", so that a class may bear that name."""
        return None if self.is_unknown else self.best_guess

    @property
    def best_guess(self) -> str:
        """The likeliest class, also of an unknown image."""
        return next(iter(self.probabilities))

    @property
    def confidence(self) -> float:
        """The probability of `best_guess`."""
        return self.probabilities[self.best_guess]

    @property
    def entropy(self) -> float:
        """The entropy of `probabilities`, in bits."""
        return sum(p * math.log2(1 / p) for p in self.probabilities.values() if p)


@dataclass(frozen=True)
class Suggestion:
    """What the other images' labels say about an entry. Its prediction lists no neighbours."""

    entry: Entry
    prediction: Prediction


def predictions_of(classes: Sequence[str], verdicts: Verdicts) -> Iterator[Prediction]:
    """A prediction without neighbours for each image of some verdicts."""
    names = np.array(classes, object)
    for row, familiarity, is_unknown in zip(*verdicts, strict=True):
        order = np.argsort(-row, kind="stable")
        probabilities = dict(zip(names[order].tolist(), row[order].tolist(), strict=True))
        yield Prediction(probabilities, bool(is_unknown), float(familiarity))
