"""Facets: the vectors that a descriptor gives to the fused search and the default classifier."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.errors import DescriptorError
from graindex.indexer.descriptors.base.forms import Value
from graindex.indexer.descriptors.base.nuisance import NuisanceProjection

Aspect: TypeAlias = Literal["pattern", "colour", "concept", "direction", "size"]
Sizes: TypeAlias = Floats
"""(n, 2): width and height in pixels of the originals."""


def _unchanged(embeddings: Floats, _: Sizes) -> Floats:
    return embeddings


def normalised(embeddings: Floats, _: Sizes) -> Floats:
    """A `Facet.read` that scales each embedding to length one."""
    return unit_length(embeddings)


def lifted(points: Floats, *, height: float) -> Floats:
    """Append a constant coordinate to (n, d) points.

    Facets are compared by cosine. After lifting, the angle between two points that lie within
    about `height` of the origin is proportional to their Euclidean distance.
    """
    return np.pad(points, [(0, 0), (0, 1)], constant_values=height)


@dataclass(frozen=True)
class Facet:
    """One vector that is read from a descriptor's value, and how much it counts.

    Attributes:
        name: unique among the descriptors of a collection.
        read: maps the descriptor's (n, length) embeddings, and the images' sizes, to (n, d).
        weight: its share of the distance, relative to the other facets of its aspect.
        aspect: what it describes. A "pattern" facet is centred and reduced by PCA for each
            collection; the others are compared by cosine as they are read. A "concept" facet says
            what an image shows, and orders the results that are not the query's own surface.
        broad: true if it distinguishes kinds of material, false if it distinguishes surfaces.
        classifier_weight: its prior weight in the default classifier; by default `weight`.
        nuisance: applied before PCA, to suppress changes of viewpoint and light.
        applies_to: whether this facet is informative for a query's value; a grey image's palette,
            for example, is not. If not, the facet is left out unless the search has no other.
        unrelated: the usual distance between unrelated images, which sets the scale of scores.
        in_context: for a box or mask, read it from a value that has seen the surroundings too.
    """

    name: str
    read: Callable[[Floats, Sizes], Floats] = _unchanged
    weight: float = 0.3
    _: KW_ONLY
    aspect: Aspect = "pattern"
    broad: bool = False
    classifier_weight: float | None = None
    nuisance: NuisanceProjection | None = None
    applies_to: Callable[[Value], bool] | None = None
    unrelated: float = 1.0
    in_context: bool = False

    def __post_init__(self) -> None:
        if not callable(self.read):
            raise DescriptorError(f"facet {self.name!r}: read must be a function")
        if self.aspect not in get_args(Aspect):
            choices = ", ".join(get_args(Aspect))
            raise DescriptorError(f"facet {self.name!r}: its aspect must be one of {choices}")
        if not all(0 <= weight < math.inf for weight in (self.weight, self.classifier_weight or 0)):
            raise DescriptorError(f"facet {self.name!r}: weights must be finite and not negative")
