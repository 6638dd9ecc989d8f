"""What a descriptor declares so that its values can be compared with words."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats

_SURE_WORD, _SURE_FAMILY = 0.35, 0.55
"""The least probability at which a word, or else a whole family, is said to describe an image."""


class Concept(NamedTuple):
    """A word that describes an image.

    Attributes:
        kind: "material", "pattern", "finish" or "colour".
        probability: among the words of its kind.
    """

    word: str
    kind: str
    probability: float


class ConceptScores(NamedTuple):
    """The probabilities, for some images, of mutually exclusive words such as materials.

    Attributes:
        kind: what one of these words is, such as "material".
        words: in families such as "wood", "oak", "pine". The first of a family names it.
        family_starts: the place of each family's name among `words`.
        probabilities: (images, words); each row sums to one.
    """

    kind: str
    words: Sequence[str]
    family_starts: Sequence[int]
    probabilities: Floats

    def inclusive(self) -> Floats:
        """`probabilities`, except that each family's name has the sum over its family."""
        totals = self.probabilities.copy()
        totals[:, self.family_starts] = np.add.reduceat(totals, self.family_starts, axis=1)
        return totals

    def surest(self) -> list[Concept | None]:
        """For each image, the best word or else the best family, if it is likely enough."""
        own, inclusive = self.probabilities, self.inclusive()
        is_sure = own.max(axis=1) >= _SURE_WORD
        places = np.where(is_sure, own.argmax(axis=1), inclusive.argmax(axis=1))
        chances = np.minimum(inclusive[np.arange(len(places)), places], 1)
        is_sure |= chances >= _SURE_FAMILY
        found = zip(places.tolist(), chances.tolist(), is_sure.tolist(), strict=True)
        return [
            Concept(self.words[place], self.kind, chance) if sure else None
            for place, chance, sure in found
        ]


@dataclass(frozen=True)
class Language:
    """Relates a descriptor's (n, length) embeddings to text.

    Attributes:
        embed_images, embed_texts: map embeddings, and phrases, to rows of one length. The inner
            product of two rows is the log odds that the phrase describes the image: above 0 it
            fits better than other descriptions would.
        concepts: scores embeddings against fixed sets of words, the most telling set first.
        label_logits: scores embeddings against distinct labels in plain lower-case words. It gives
            (n, labels + 1) logits, of which the last is that of "none of these".
    """

    embed_images: Callable[[Floats], Floats]
    embed_texts: Callable[[Sequence[str]], Floats]
    concepts: Callable[[Floats], Iterable[ConceptScores]]
    label_logits: Callable[[Floats, Sequence[str]], Floats]

    def best_concepts(self, embeddings: Floats) -> list[list[Concept]]:
        """For each image, at most one concept of each kind. What is unsure is left out."""
        by_kind = [scores.surest() for scores in self.concepts(embeddings)]
        return [[one for one in found if one] for found in zip(*by_kind, strict=True)]
