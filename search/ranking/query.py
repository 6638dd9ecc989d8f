"""What a search asks for, and the ranking that it gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.errors import QueryError
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.facets import Aspect
from graindex.indexer.descriptors.base.forms import Metric

_BY_IMAGE = ("image_ids", "parts", "missing", "tile_ids", "scores")


@dataclass(frozen=True, kw_only=True)
class Query:
    """The examples and controls of one search.

    Attributes:
        like: examples to be near, on average.
        text: a description of what is wanted, alone or beside examples.
        unlike: examples to be far from. They and their copies are never returned.
        by: names of the descriptors to rank by; none for all.
        tiles: whether tiles count although `by` is given, as they do without it.
        metric: None for each descriptor's own.
        colour: from 0, this pattern in any colour, to 1, these colours in any pattern. None leaves
            it to the settings.
        direction: whether the direction of grain or stripes matters.
        size: whether the size of the grain, in pixels, matters.
        among: the ids of the images that may be returned; None for all.
    """

    like: Sequence[Described] = ()
    text: str | None = None
    unlike: Sequence[Described] = ()
    by: Sequence[str] = ()
    tiles: bool = False
    metric: Metric | None = None
    colour: float | None = None
    direction: bool = False
    size: bool = False
    among: Integers | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not self.like and self.text is None:
            raise QueryError("a search needs at least one example, or a text or an item")
        if self.colour is not None and not 0 <= self.colour <= 1:
            raise QueryError(f"colour must be between 0 and 1, not {self.colour}")

    @property
    def examples(self) -> list[Described]:
        """The wanted examples, then the unwanted ones."""
        return [*self.like, *self.unlike]

    @property
    def has_context(self) -> bool:
        """Whether a wanted example is a box or mask that was described with its surroundings."""
        return any(example.in_context for example in self.like)

    def example_weights(self, repulsion: float) -> Floats:
        """(examples,): the wanted ones sum to 1, and the unwanted ones to minus `repulsion`."""
        like = [1 / len(self.like)] * len(self.like)
        return np.array([*like, *(-repulsion / len(self.unlike) for _ in self.unlike)], np.float32)


def switched_on(*, direction: bool, size: bool) -> list[Aspect]:
    """The aspects that count only on request, and have been requested."""
    switches: dict[Aspect, bool] = {"direction": direction, "size": size}
    return [aspect for aspect, is_on in switches.items() if is_on]


class Ranking(NamedTuple):
    """Images, best first.

    Attributes:
        image_ids: (n,).
        descriptors: names for the columns of `parts` and `missing`.
        parts: (n, descriptors), what each adds to an image's distance.
        missing: (n, descriptors), true where an image had to be ranked without that descriptor.
        tile_ids: (n,), the crop that matched, where a tile beat the whole image; else 0.
        scores: (n,), from 1 down to 0, on one scale for every query.
    """

    image_ids: Integers
    descriptors: Sequence[str]
    parts: Floats
    missing: Flags
    tile_ids: Integers
    scores: Floats

    @classmethod
    def by_one(
        cls,
        descriptor: str,
        image_ids: Integers,
        distances: Floats,
        scores: Floats,
        tile_ids: Integers | None = None,
    ) -> "Ranking":
        """A ranking by one descriptor that every image has."""
        missing = np.zeros((len(image_ids), 1), np.bool_)
        tile_ids = np.zeros_like(image_ids) if tile_ids is None else tile_ids
        return cls(image_ids, [descriptor], distances[:, None], missing, tile_ids, scores)

    def take(self, which: Integers | slice) -> "Ranking":
        """Some of its images."""
        return self._replace(**{name: getattr(self, name)[which] for name in _BY_IMAGE})

    def joined(self, others: "Ranking") -> "Ranking":
        """Its images, and then those of a ranking by the same descriptors."""
        both: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(others, name)]) for name in _BY_IMAGE
        }
        return self._replace(**both)

    @property
    def distances(self) -> Floats:
        """(n,), in ascending order."""
        # The running maximum only absorbs rounding.
        return np.maximum.accumulate(self.parts.sum(axis=1))
