"""Zero-shot classification: scores SigLIP's image vectors against labels that a user chooses.

A label's vector is its mean over several prompts (Radford et al., 2021), less the mean of the word
list, which is what all texts about surfaces share. The list also expands a label such as "wood" to
its family's members, and supplies the *rivals*: the words that stand for "none of these".
"""

import threading
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.caches import load_cache, save_cache
from graindex.indexer.descriptors.concepts.word_list import PROMPTS, text_vectors, word_groups
from graindex.indexer.networks.siglip import SIGLIP_TEXT

LABEL_PROMPTS = (*PROMPTS, "{}", "a photo of an object made of {}")
_SCALE = 50.0
"""From cosines to logits: SigLIP's own factor, 118, times the length of a centred text vector."""

_RIVAL_ODDS = 1 / 1500
"""The prior weight of each rival, where all labels together have 1. It is low, since some narrower
word often fits better than the right label."""

_CACHED_LABELS = 1000
_embedding = threading.Lock()


class _Candidates(NamedTuple):
    """The texts that stand for each label, and last those that stand for none of them.

    Attributes:
        directions: (texts, 768), centred and of unit length.
        log_weights: (texts,), added to their logits.
        starts: (labels + 1,), the place of each label's first text.
    """

    directions: Floats
    log_weights: Floats
    starts: Sequence[int]


def label_logits(images: Floats, labels: Sequence[str]) -> Floats:
    """For (n, 768) image vectors, (n, labels + 1) logits. The last is that of "none of these"."""
    with _embedding:
        directions, log_weights, starts = _candidates(tuple(labels))
    logits = _SCALE * (images @ directions.T) + log_weights
    return np.asarray(np.logaddexp.reduceat(logits, starts, axis=1))


@lru_cache(maxsize=16)
def _candidates(labels: tuple[str, ...]) -> _Candidates:
    """Embed the labels, their families' members and the rivals, and give each a prior weight."""
    vectors = _label_vectors(labels)
    named = {*labels, *(label.removesuffix("s") for label in labels)}
    texts = [_with_members(*pair, named) for pair in zip(labels, vectors, strict=True)]
    # A label's own text weighs as much as all of its members.
    weights = [np.append(1, np.ones(len(one) - 1) / max(len(one) - 1, 1)) for one in texts]
    rivals = _rivals(vectors, named)
    priors = [*(one / one.sum() / len(labels) for one in weights), [_RIVAL_ODDS] * len(rivals)]
    return _Candidates(
        _centred(np.vstack([*texts, rivals])),
        np.log(np.concatenate(priors)).astype(np.float32),
        np.cumsum([0, *map(len, texts)]).tolist(),
    )


def _with_members(label: str, vector: Floats, named: Set[str]) -> Floats:
    """A label's vector and, if it names a family of materials, those of its unnamed members."""
    materials = word_groups()["materials"]
    if not (family := materials.family(label) or materials.family(label.removesuffix("s"))):
        return vector[None]
    members = [place for place in family[1:] if materials.words[place] not in named]
    # The list was embedded with fewer prompts. Shift the members as the others shift the name.
    moved = materials.rivals[members] + vector - materials.rivals[family[0]]
    return np.vstack([vector, unit_length(moved)])


def _rivals(vectors: Floats, named: Set[str]) -> Floats:
    """The vectors of the listed words that no label names, includes or belongs to.

    Only the groups nearest to some label count, so that materials do not compete with patterns:
    braided hair is no less braided for being hair.
    """
    groups = list(word_groups().values())
    fits = [(_centred(vectors) @ _centred(one.rivals).T).max(axis=1) for one in groups]
    rivals = [_mean_text()]  # It fits nothing, and remains if the labels name a whole group.
    for group in (groups[number] for number in np.unique(np.argmax(fits, axis=0))):
        pairs = list(zip(group.words, group.family_names, strict=True))
        broader = {family for word, family in pairs if word in named}
        is_rival = [not ({word, family} & named or word in broader) for word, family in pairs]
        rivals += list(group.rivals[is_rival])
    return np.array(rivals)


def _centred(vectors: Floats) -> Floats:
    return unit_length(vectors - _mean_text())


@lru_cache
def _mean_text() -> Floats:
    return np.asarray(np.vstack([one.rivals for one in word_groups().values()]).mean(axis=0))


def _label_vectors(labels: Sequence[str]) -> Floats:
    """(labels, 768). The latest are kept on disk, so that a command need not run the text tower."""
    file, key = SIGLIP_TEXT.folder / "labels.npz", repr(LABEL_PROMPTS)
    kept = load_cache(file, key)
    known = dict(zip(kept["labels"].tolist(), kept["vectors"], strict=True)) if kept else {}
    if new := [label for label in labels if label not in known]:
        known |= zip(new, text_vectors(new, LABEL_PROMPTS), strict=True)
        latest = list(known)[-_CACHED_LABELS:]
        save_cache(file, key, {"labels": latest, "vectors": [known[one] for one in latest]})
    return np.array([known[label] for label in labels])
