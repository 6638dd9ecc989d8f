"""Scores SigLIP's image vectors against a list of materials, patterns, finishes and colours.

A score is a softmax over the cosines with the words' text vectors, as in zero-shot classification
(Radford et al., 2021). The text vectors ship frozen, so only new text needs the text tower.
"""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from graindex.core.arrays import Floats, softmax, unit_length
from graindex.indexer.descriptors.base.nuisance import FROZEN
from graindex.indexer.networks.siglip import SIGLIP_TEXT

WORDS = FROZEN / "concepts.toml"
VECTORS = FROZEN / "concepts.npy"
"""(2, words, 768): the `text_vectors` of `WORDS` under `LIST_PROMPTS`, then under `PROMPTS`."""

PROMPTS = ("{} texture", "something made of {}")
"""The sentences that a user's text is put into. Each costs a run of the text tower."""

LIST_PROMPTS = (*PROMPTS, "{}", "a photo of {}", "a close-up of a {} surface")
TEMPERATURE = 0.015
"""Divides the cosines. SigLIP's own, 0.0085, leaves too little to the second-best word."""


@dataclass(frozen=True, eq=False)
class WordGroup:
    """Mutually exclusive words, in families such as "wood": "oak", "plywood" and so on.

    Attributes:
        words: each family's name, then its members.
        vectors: (words, 768), of unit length.
        rivals: the same words embedded with `PROMPTS`, so as to be comparable with a user's text.
        family_starts: the place of each family's name among `words`.
    """

    words: Sequence[str]
    vectors: Floats
    rivals: Floats
    family_starts: Sequence[int]

    @property
    def families(self) -> list[str]:
        return [self.words[start] for start in self.family_starts]

    @property
    def family_names(self) -> list[str]:
        """For each word, the name of its family."""
        sizes = np.diff([*self.family_starts, len(self.words)])
        return list(np.repeat(self.families, sizes).tolist())

    def family(self, name: str) -> list[int]:
        """The places among `words` of a family, its name first; none if there is no such family."""
        return [place for place, family in enumerate(self.family_names) if family == name]

    def probabilities(self, images: Floats, temperature: float = TEMPERATURE) -> Floats:
        """The softmax over the words for (n, 768) image vectors, (n, words)."""
        return softmax(images @ self.vectors.T / temperature)

    def family_probabilities(self, images: Floats) -> Floats:
        """`probabilities` summed over each family, (n, families)."""
        return np.add.reduceat(self.probabilities(images), self.family_starts, axis=1)

    def log_normaliser(self, images: Floats) -> Floats:
        """The log-sum-exp of the logits of `rivals`, (n,): how well any of the words fits."""
        logits = images @ self.rivals.T / TEMPERATURE
        return np.asarray(logits.max(axis=1) - np.log(softmax(logits).max(axis=1)))


def text_vectors(phrases: Sequence[str], prompts: Sequence[str] = PROMPTS) -> Floats:
    """A unit vector for each phrase, (phrases, 768): the mean over the prompts."""
    vectors = SIGLIP_TEXT.embed_texts([form.format(one) for one in phrases for form in prompts])
    return unit_length(vectors.reshape(len(phrases), len(prompts), -1).sum(axis=1))


def listed_words() -> dict[str, list[list[str]]]:
    """By group, the words of each family in `WORDS`, its name first."""
    groups = tomllib.loads(WORDS.read_text("utf-8"))
    return {
        group: [[name, *members] for name, members in families.items()]
        for group, families in groups.items()
    }


@cache
def word_groups() -> dict[str, WordGroup]:
    """The groups "materials", "patterns", "finishes" and "colours"."""
    vectors, groups = np.load(VECTORS).astype(np.float32), {}
    for name, families in listed_words().items():
        words = [word for family in families for word in family]
        (own, rivals), vectors = np.split(vectors, [len(words)], axis=1)
        groups[name] = WordGroup(
            words, own, rivals, [words.index(family[0]) for family in families]
        )
    return groups
