"""Explains a match: what each descriptor sees in two pictures, as numbers and as drawings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from graindex.core.errors import DescriptorError
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.checks import blaming, checked_drawing
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import Drawing
from graindex.indexer.descriptors.base.registry import default_descriptors


@dataclass(frozen=True, eq=False)
class Evidence:
    """One picture as some descriptors see it.

    Each name in their `Explainer.of_picture` is an attribute, computed when it is first read.
    """

    picture: Picture
    descriptors: Sequence[Descriptor] = field(default_factory=default_descriptors, repr=False)

    def __getattr__(self, name: str) -> Any:
        for descriptor in vars(self).get("descriptors", ()):  # Unset while it is being copied.
            if descriptor.explainer and (compute := descriptor.explainer.of_picture.get(name)):
                return vars(self).setdefault(name, compute(self.picture))
        raise AttributeError(f"no descriptor offers {name!r} of a picture")


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why two pictures are alike, or are not. `Match.contributions` says how much each counted.

    Each name in the descriptors' `Explainer.of_pair` is an attribute, computed when first read.
    """

    query: Evidence
    result: Evidence

    @classmethod
    def of(
        cls, query: Picture, result: Picture, descriptors: Iterable[Descriptor] | None = None
    ) -> Self:
        """Explain two pictures, as `load` gives them, by some descriptors or by the defaults."""
        chosen = default_descriptors() if descriptors is None else list(descriptors)
        return cls(Evidence(query.unframed, chosen), Evidence(result.unframed, chosen))

    def drawing(self, name: str) -> Drawing:
        """Compute what the descriptor of this name shows of the two pictures.

        Raises:
            DescriptorError: It declares no drawing, or its drawing fails.
        """
        for descriptor in self.query.descriptors:
            if descriptor.name == name and descriptor.explainer:
                with blaming(f"the drawing of {name}"):
                    drawing = descriptor.explainer.draw(self.query.picture, self.result.picture)
                    return checked_drawing(drawing)
        raise DescriptorError(f"no descriptor named {name!r} has a drawing here")

    def __getattr__(self, name: str) -> Any:
        for descriptor in self.query.descriptors if vars(self) else ():  # As in `Evidence`.
            if descriptor.explainer and (compute := descriptor.explainer.of_pair.get(name)):
                return vars(self).setdefault(name, compute(self.query.picture, self.result.picture))
        raise AttributeError(f"no descriptor offers {name!r} of a pair of pictures")
