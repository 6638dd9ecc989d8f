"""Names groups of images by the concepts that set each apart from the others."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_embeddings
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.language import ConceptScores

_SAMPLE = 32
_WORDS, _FURTHER_WORDS = 2, 2
_LEAST_SHARE = 0.2
"""A word names a group only if its mean probability there is at least this."""

_SECOND_WORD = 0.25
"""A further word must be this distinctive, relative to the first, unless names clash."""


def group_names(
    catalogue: Catalogue, descriptor: Descriptor, groups: Sequence[Integers]
) -> list[str]:
    """A few words for each group of image ids, such as "wood, dark brown"; empty if none fits."""
    assert descriptor.language
    samples = [stored_embeddings(catalogue, descriptor, _spread(ids))[1] for ids in groups]
    owners = np.repeat(np.arange(len(groups)), [len(one) for one in samples])
    if not len(owners):
        return [""] * len(groups)
    embeddings = np.vstack([one for one in samples if len(one)])
    means = np.equal.outer(np.arange(len(groups)), owners).astype(np.float32)
    means /= np.maximum(means.sum(axis=1, keepdims=True), 1)
    return distinctive_names(
        [
            scores._replace(probabilities=means @ scores.probabilities)
            for scores in descriptor.language.concepts(embeddings)
        ]
    )


def distinctive_names(kinds: Sequence[ConceptScores]) -> list[str]:
    """A name for each group, from the groups' mean probabilities of each kind of word.

    A name is the most distinctive word of each of two kinds. Groups whose names would be the same
    get a further word or two. A word that another implies, as "oak" does "wood", is left out.
    """
    scores = np.hstack([_distinctiveness(one) for one in kinds])
    words = [word for one in kinds for word in one.words]
    kind_of = np.repeat(np.arange(len(kinds)), [len(one.words) for one in kinds])
    family_of = [
        one.words[start]
        for one in kinds
        for start in np.repeat(one.family_starts, np.diff([*one.family_starts, len(one.words)]))
    ]

    def name(places: Sequence[int]) -> str:
        implied = {family_of[place] for place in places if family_of[place] != words[place]}
        chosen = [words[place] for place in sorted(places)]
        implied |= {part for one in chosen if " " in one for part in one.split()}
        return ", ".join(one for one in chosen if one not in implied)

    ranked, lengths = [], []
    for row in scores:
        places = np.argsort(-row, kind="stable")[: np.count_nonzero(row)]
        firsts = np.sort(np.unique(kind_of[places], return_index=True)[1])
        ranked.append([*places[firsts], *np.delete(places, firsts)])
        lengths.append(int(np.sum(row[places[firsts[:_WORDS]]] >= _SECOND_WORD * row.max())))
    for _ in range(_FURTHER_WORDS + 1):
        names = [name(places[:length]) for places, length in zip(ranked, lengths, strict=True)]
        uses = Counter(names)
        lengths = [length + (uses[one] > 1) for one, length in zip(names, lengths, strict=True)]
    return names


def _distinctiveness(scores: ConceptScores) -> Floats:
    """(groups, words): p log(p / q), a word's term in the Kullback–Leibler divergence; at least 0.

    Here p is the word's probability in a group, and q its mean over the groups and one more that
    has no preference, so that a lone group gets a name too.
    """
    shares = scores.inclusive()
    even = np.full((1, len(scores.words)), 1 / len(scores.words))
    usual = np.vstack([shares, scores._replace(probabilities=even).inclusive()]).mean(axis=0)
    return np.where(shares >= _LEAST_SHARE, shares * np.log(np.maximum(shares / usual, 1)), 0)


def _spread(image_ids: Integers) -> Integers:
    """At most `_SAMPLE` of a group's images, evenly spaced from the most typical to the least."""
    return image_ids[:: -(-len(image_ids) // _SAMPLE)]
