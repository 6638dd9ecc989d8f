"""The fused distance: how much each facet counts for a query, and how their distances add up.

A facet's distance is one minus its cosine: 0 for the same image, about 1 for an unrelated one, and
at most 2. The fused distance is their weighted mean, with the fine facets' part sharpened.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graindex.core.arrays import Flags, Floats, unit_length
from graindex.core.errors import QueryError
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.facets import Aspect
from graindex.indexer.descriptors.base.registry import default_descriptors
from graindex.search.index.embedder import Embedder
from graindex.search.ranking.query import Query, switched_on
from graindex.search.ranking.settings import RankingSettings

_TINY = 1e-30


def facet_weights(
    query: Query, example: Described, embedder: Embedder, settings: RankingSettings
) -> Floats:
    """How much each facet counts for one of a query's examples: (facets,), summing to one.

    Pattern and colour share a weight of 1, and each switched-on control adds its own. Within an
    aspect, the facets that the example has divide its share by their weights.
    """
    switches = switched_on(direction=query.direction, size=query.size)
    overrides = {**(embedder.tuning.weights if settings.tuned else {}), **settings.facet_weights}
    weights = np.zeros(len(embedder.facets), np.float32)
    applies = np.zeros(len(weights), np.bool_)
    for column, (facet, owner) in enumerate(zip(embedder.facets, embedder.owners, strict=True)):
        # A switched-on control applies whichever descriptors the search is by.
        is_wanted = not query.by or owner in query.by or facet.aspect in switches
        if is_wanted and owner in example.values:
            weights[column] = overrides.get(facet.name, facet.weight)
            applies[column] = facet.applies_to is None or facet.applies_to(example.values[owner])
    aspects = np.array([facet.aspect for facet in embedder.facets])
    if (weights * applies)[aspects == "pattern"].any():
        weights *= applies

    colour = settings.colour if query.colour is None else query.colour
    if not weights[aspects == "pattern"].any():
        colour = 1.0
    elif not weights[aspects == "colour"].any():
        colour = 0.0
    shares = np.zeros_like(weights)
    by_aspect = {"pattern": 1 - colour, "colour": colour}
    for aspect, share in (by_aspect | dict.fromkeys(switches, settings.control_weight)).items():
        own = weights * (aspects == aspect)
        shares += share * own / (own.sum() or 1)
    for aspect in switches:
        if not shares[aspects == aspect].any():
            raise QueryError(
                f"{aspect} needs the {_source_of(aspect)} descriptor, which is not indexed"
            )
    if not shares.any():
        raise QueryError("the query has none of the descriptors to rank by; run `index` again")
    return np.asarray(shares / shares.sum())


def demotions(distances: Floats, wanted: int, settings: RankingSettings) -> Floats:
    """How far to demote each image as a near copy of an unwanted example: (images,), from 0 to 1.

    It depends on the ratio of the distances from the nearest unwanted and the nearest wanted
    example, so it suits any metric, and spares the images that are as like the one as the other.

    Args:
        distances: (images, examples), with the `wanted` examples first.
    """
    from_unwanted = distances[:, wanted:].min(axis=1, initial=np.inf)
    ratios = (from_unwanted + _TINY) / (distances[:, :wanted].min(axis=1) + _TINY)
    ends = settings.near_copy_ratio, settings.undemoted_ratio
    return np.asarray(np.interp(ratios, ends, [1, 0]))


def _source_of(aspect: Aspect) -> str:
    """The name of the default descriptor that has a facet of this aspect."""
    return next(d.name for d in default_descriptors() for f in d.facets if f.aspect == aspect)


@dataclass(frozen=True, eq=False)
class EmbeddedQuery:
    """A query in an embedder's terms, with the fused distance that it ranks by.

    Attributes:
        vectors: (examples, dimensions).
        weights: (examples, facets), from `facet_weights`.
    """

    query: Query
    embedder: Embedder
    settings: RankingSettings
    vectors: Floats
    weights: Floats

    @classmethod
    def of(cls, query: Query, embedder: Embedder, settings: RankingSettings) -> "EmbeddedQuery":
        weights = [facet_weights(query, one, embedder, settings) for one in query.examples]
        vectors = embedder.embed(query.examples).vectors
        return cls(query, embedder, settings, vectors, np.array(weights))

    @cached_property
    def example_weights(self) -> Floats:
        """(examples,), negative for the unwanted ones."""
        return self.query.example_weights(self.settings.repulsion)

    @cached_property
    def mean_weights(self) -> Floats:
        """(facets,), the mean over the wanted examples."""
        return np.asarray(self.weights[: len(self.query.like)].mean(axis=0))

    @cached_property
    def is_pattern(self) -> Flags:
        return np.array([facet.aspect == "pattern" for facet in self.embedder.facets])

    @cached_property
    def is_broad(self) -> Flags:
        is_broad = np.array([facet.broad for facet in self.embedder.facets])
        return np.asarray(is_broad & (self.mean_weights > 0))

    @cached_property
    def is_sharpened(self) -> Flags:
        """The fine facets, provided that a broad one can order what sharpening leaves level."""
        is_on = self.is_broad.any() and self.settings.sharpening > 0
        return np.asarray(self.is_pattern & ~self.is_broad & is_on)

    def sharpen(self, distances: Floats) -> Floats:
        """Raise the similarity, 1 − distance, to a power. Distances of 0 and 1 stay as they are.

        A close match in the fine facets is strong evidence, but a middling one is mostly noise.
        """
        similarity, linear = 1 - distances, self.settings.unsharpened_share
        powered = similarity.clip(0)
        for _ in range(self.settings.sharpening):
            powered *= powered
        return np.asarray(1 - (1 - linear) * powered - linear * similarity).clip(0)

    def shares(self, present: Flags) -> Floats:
        """(images, examples, facets): the weights, summing to one over each image's facets."""
        shares = self.weights * present[:, None]
        return np.asarray(shares / (shares.sum(axis=2, keepdims=True) + _TINY))

    def parts(self, distances: Floats, present: Flags) -> Floats:
        """What each facet adds to each image's fused distance from the query, (images, facets).

        Args:
            distances: (images, examples, facets).
            present: (images, facets), the facets that each image has.
        """
        shares = self.shares(present)
        parts = shares * distances
        fine = (parts @ self.is_sharpened) / (shares @ self.is_sharpened + _TINY)
        parts[..., self.is_sharpened] *= (self.sharpen(fine) / (fine + _TINY))[..., None]
        # An unwanted example adds how far short of the greatest distance, 2, an image falls.
        unwanted = np.s_[:, len(self.query.like) :]
        parts[unwanted] = (2 * shares[unwanted] - parts[unwanted]).clip(0)
        return np.asarray(np.abs(self.example_weights) @ parts)

    def pairwise(self, vectors: Floats) -> Floats:
        """The fused distance between every two of (n, dimensions) vectors, (n, n)."""

        def on(facets: Flags) -> Floats:
            scale = np.sqrt(self.embedder.per_dimension(self.mean_weights * facets))
            scaled = unit_length(vectors[:, scale > 0] * scale[scale > 0])
            return np.asarray(1 - scaled @ scaled.T).clip(0)

        if not (share := self.mean_weights[self.is_sharpened].sum()):
            return on(~self.is_sharpened)
        sharpened = self.sharpen(on(self.is_sharpened))
        return np.asarray((1 - share) * on(~self.is_sharpened) + share * sharpened)
