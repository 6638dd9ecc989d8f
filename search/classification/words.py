"""Reads labels as words, and scores images against them by a descriptor that has a `Language`."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers, softmax
from graindex.core.errors import DescriptorError, QueryError
from graindex.indexer.descriptors.base.declaration import Descriptor, with_language
from graindex.search.classification.image_set import ImageSet

MOST_EXAMPLES = 5
MOST_HINTED = 64
"""A class gets a hint if it has at most this many examples, among at most this many phrases."""

_TEMPERATURE = 2.0
"""Softens the hints, so that examples can overrule words that are sure and wrong."""

_COMMON_SLOPE_EVIDENCE = 0.3
_CHANCE_AGREEMENT, _FULL_AGREEMENT = 0.1, 0.7
"""Shares of the leave-one-out error that words explain: what earns no trust, and what earns all."""


def as_words(label: str) -> str:
    """A label in lower-case words: "wood floor" for "WoodFloor_02". Empty for a code, as "T07"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", label).lower()
    runs = groupby(spaced, lambda sign: unicodedata.category(sign)[0] in "LM")  # Letters, marks.
    words = ["".join(run) for is_word, run in runs if is_word]
    words = [word for word in words if len(word) > 1 or not word.isascii()]
    return " ".join(words) if any(len(w) > 2 or not w.isascii() for w in words) else ""


class Hints(NamedTuple):
    """The labels of small classes, as words to score images against.

    Attributes:
        descriptor: it has a `language`.
        classes: (hinted,), the classes that have words.
        words: distinct phrases.
        columns: (hinted,), the place among `words` of each class's phrase.
    """

    descriptor: Descriptor
    classes: Integers
    words: Sequence[str]
    columns: Integers

    @classmethod
    def of(cls, training: ImageSet, classes: Sequence[str], sizes: Integers) -> "Hints | None":
        """None if no small class has words, or no descriptor can score them on this machine."""
        descriptor = with_language(training.descriptors)
        small = np.flatnonzero(sizes <= MOST_EXAMPLES).tolist()
        phrases = {target: text for target in small if (text := as_words(classes[target]))}
        words, columns = np.unique(list(phrases.values()), return_inverse=True)
        if not descriptor or not 0 < len(words) <= MOST_HINTED:
            return None
        hints = cls(descriptor, np.array(list(phrases)), words.tolist(), columns)
        try:
            hints.probabilities(training.take(np.array([0])))
        except (DescriptorError, QueryError):  # The weights are missing, or a label is too long.
            return None
        return hints

    def probabilities(self, images: ImageSet) -> Floats:
        """(images, hinted): the zero-shot probability of each class's words.

        Classes with the same words, such as "bark1" and "bark2", share it equally.
        """
        assert self.descriptor.language
        embeddings = images.embeddings(self.descriptor)
        logits = self.descriptor.language.label_logits(embeddings, self.words)
        sharing = np.bincount(self.columns)[self.columns].astype(np.float32)
        return softmax(logits / _TEMPERATURE)[:, self.columns] / sharing


def trust_in_hints(errors: Floats, residuals: Floats) -> Floats:
    """How much of each class's hint to add to its score, (hinted,), from 0 to 1.

    It is the least-squares slope of the class's errors on its hint's residuals, shrunk towards the
    slope of all classes. It falls to 0 as the hints together explain no more than chance would.
    Where a class has one example, its error is about 1, so this asks whether its words name it.

    Args:
        errors: (examples, hinted), the class indicators less their leave-one-out predictions.
        residuals: (examples, hinted), the same of the hints.
    """
    products, squares = (errors * residuals).sum(axis=0), np.square(residuals).sum(axis=0)
    if products.sum() <= 0:
        return np.zeros(len(products), np.float32)
    common = products.sum() / squares.sum()
    slopes = (products + _COMMON_SLOPE_EVIDENCE * common) / (squares + _COMMON_SLOPE_EVIDENCE)
    explained = min(common, 1) * products.sum() / np.square(errors).sum()
    agreement = np.interp(explained, [_CHANCE_AGREEMENT, _FULL_AGREEMENT], [0, 1])
    return np.asarray(slopes.clip(0, 1) * agreement, np.float32)
