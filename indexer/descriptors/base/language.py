"""What a descriptor declares so that its values can be compared with words."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graindex.core.arrays import Floats


class ConceptScores(NamedTuple):
    """How well each of some rival words, such as materials or colours, describes some images.

    Attributes:
        probabilities: (images, words); each row sums to one.
    """

    words: Sequence[str]
    probabilities: Floats


@dataclass(frozen=True)
class Language:
    """Relates a descriptor's (n, length) embeddings to text.

    Attributes:
        embed_images, embed_texts: map embeddings, and phrases, to rows of one length. The inner
            product of two rows is the log odds that the phrase describes the image: above 0 it
            fits better than other descriptions would.
        concepts: scores embeddings against fixed sets of words, the most telling set first.
    """

    embed_images: Callable[[Floats], Floats]
    embed_texts: Callable[[Sequence[str]], Floats]
    concepts: Callable[[Floats], Iterable[ConceptScores]]
