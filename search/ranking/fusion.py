"""The fused distance: how the distances of an image's facets add up.

A facet's distance is one minus its cosine: 0 for the same image, and at most 2. With f the weighted
mean over the fine facets and s(f) = 1 − (1 − f)⁴ its sharpened form, the fused distance is

    w_fine · s(f)  +  Σ w · d over the broad, colour and control facets  +  s(f)ⁿ · Σ w · d over
    the concept facets.

So the very same surface is matched by its look, and anything else first by what it is.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.search.index.embedder import Embedder
from graindex.search.ranking.query import Query
from graindex.search.ranking.scores import scores_of
from graindex.search.ranking.settings import RankingSettings
from graindex.search.ranking.weighting import facet_weights

_TINY = 1e-30
_SAME_COLOUR = 0.01


@dataclass(frozen=True, eq=False)
class FusedDistance:
    """The fused distance under one set of (facets,) `weights`."""

    embedder: Embedder
    settings: RankingSettings
    weights: Floats

    @cached_property
    def is_pattern(self) -> Flags:
        return np.array([facet.aspect == "pattern" for facet in self.embedder.facets])

    @cached_property
    def is_concept(self) -> Flags:
        return np.array([facet.aspect == "concept" for facet in self.embedder.facets])

    @cached_property
    def is_broad(self) -> Flags:
        is_broad = np.array([facet.broad for facet in self.embedder.facets])
        return np.asarray(is_broad & self.is_pattern & (self.weights > 0))

    @cached_property
    def is_sharpened(self) -> Flags:
        """The fine facets; none if no broad or concept facet can break the resulting ties."""
        has_others = self.weights[self.is_broad | self.is_concept].any()
        return np.asarray(
            self.is_pattern & ~self.is_broad & (has_others and self.settings.sharpening > 0)
        )

    @cached_property
    def unrelated(self) -> Floats:
        """(facets,), the usual distance between unrelated images."""
        return np.array([facet.unrelated for facet in self.embedder.facets], np.float32)

    def sharpen(self, distances: Floats) -> Floats:
        """Raise the similarity, 1 − distance, to a power. Distances of 0 and 1 stay as they are.

        A close match in the fine facets is strong evidence, but a middling one is mostly noise.
        """
        similarity, linear = 1 - distances, self.settings.unsharpened_share
        powered = similarity.clip(0)
        for _ in range(self.settings.sharpening):
            powered *= powered
        # In place, since for all pairs of a shortlist new arrays cost more than the arithmetic.
        powered *= linear - 1
        similarity *= linear
        powered -= similarity
        powered += 1
        return np.asarray(powered.clip(0, out=powered))

    def concept_gate(self, sharpened: Floats) -> Floats:
        """How far concepts count, from 0 for the same surface to 1 for one that looks unrelated.

        Two views of one surface often get different words, which must not part them.
        """
        gate = sharpened.clip(0.01, 1)
        gate **= self.settings.concept_fading
        return np.asarray(gate)

    def shares(self, present: Flags) -> Floats:
        """(images, facets): the weights, with those of missing facets spread over the others.

        Concept facets keep their weights, since `parts` estimates a missing one.
        """
        look = self.weights * ~self.is_concept
        shares = look * present
        shares *= look.sum() / (shares.sum(axis=1, keepdims=True) + _TINY)
        return np.asarray(shares + self.weights * self.is_concept)

    def parts(self, distances: Floats, present: Flags) -> Floats:
        """What each facet adds to each image's fused distance. All three are (images, facets)."""
        shares = self.shares(present)
        parts = shares * distances
        pattern = parts @ self.is_pattern / (shares @ self.is_pattern + _TINY)
        # An image that has no concepts yet is taken to be as far in them as in its pattern.
        stand_ins = shares * self.unrelated * pattern[:, None]
        parts = np.where(self.is_concept & ~present, stand_ins, parts)
        if self.weights[self.is_sharpened].any():
            fine = parts @ self.is_sharpened / (shares @ self.is_sharpened + _TINY)
            sharpened = self.sharpen(fine)
            parts[:, self.is_sharpened] *= (sharpened / (fine + _TINY))[:, None]
            parts[:, self.is_concept] *= self.concept_gate(sharpened)[:, None]
        return parts

    def colour_preference(self, distances: Floats) -> Floats:
        """A factor for each row of (images, facets) distances: a power of the colour distance.

        The power grows with colour's weight. Without concepts the factor is 1, since colour then
        counts enough in the weighted sum.
        """
        weights = self.weights * [facet.aspect == "colour" for facet in self.embedder.facets]
        share = float(weights.sum())
        power = min(self.settings.colour_power * share, 1) * self.weights[self.is_concept].any()
        return np.asarray((distances @ weights / (share + _TINY) + _SAME_COLOUR) ** power)

    def scores(self, totals: Floats) -> Floats:
        """From 0 to 1, for fused distances. An image at half of `unrelated` scores one half."""
        anchors = self.unrelated * np.array([[0.5], [1]], np.float32)
        half, whole = self.parts(anchors, np.ones(anchors.shape, np.bool_)).sum(axis=1)
        return scores_of(totals, half, whole)

    def pairwise(self, vectors: Floats) -> Floats:
        """The fused distance between every two of (n, dimensions) vectors, (n, n)."""

        def mean_distance(facets: Flags) -> Floats:
            scale = np.sqrt(self.embedder.per_dimension(self.weights * facets))
            scaled = vectors.compress(scale > 0, axis=1)
            scaled *= scale[scale > 0]
            scaled /= np.sqrt(np.vecdot(scaled, scaled))[:, None] + _TINY
            distances: Floats = scaled @ scaled.T
            return np.asarray(np.subtract(1, distances, out=distances).clip(0, out=distances))

        is_linear = ~self.is_sharpened & ~self.is_concept
        totals, gate = mean_distance(is_linear), np.ones(1, np.float32)
        totals *= self.weights[is_linear].sum()
        if weight := self.weights[self.is_sharpened].sum():
            sharpened = self.sharpen(mean_distance(self.is_sharpened))
            gate = self.concept_gate(sharpened)
            totals += np.multiply(sharpened, weight, out=sharpened)
        if weight := self.weights[self.is_concept].sum():
            concepts = mean_distance(self.is_concept)
            concepts.clip(max=self.settings.farthest_concept, out=concepts)
            concepts *= gate
            totals += np.multiply(concepts, weight, out=concepts)
        return totals


@dataclass(frozen=True, eq=False)
class EmbeddedQuery:
    """A query with its examples embedded and their facets weighted.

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
    def of(
        cls,
        query: Query,
        embedder: Embedder,
        settings: RankingSettings,
        vectors: Floats | None = None,
    ) -> "EmbeddedQuery":
        """Weigh the query's facets, and embed its examples unless their `vectors` are given."""
        embedder = embedder.as_tuned if settings.tuned else embedder
        weights = [facet_weights(query, one, embedder, settings) for one in query.examples]
        vectors = embedder.embed(query.examples).vectors if vectors is None else vectors
        return cls(query, embedder, settings, vectors, np.array(weights))

    @cached_property
    def example_weights(self) -> Floats:
        """(examples,), negative for the unwanted ones."""
        return self.query.example_weights(self.settings.repulsion)

    @cached_property
    def fused(self) -> FusedDistance:
        """The distance under the mean weights of the wanted examples."""
        weights = self.weights[: len(self.query.like)].mean(axis=0)
        return FusedDistance(self.embedder, self.settings, weights)

    def parts_by_example(self, distances: Floats, present: Flags) -> Floats:
        """`FusedDistance.parts` from each example, (images, examples, facets) like `distances`."""
        each = [one.parts(distances[:, at], present) for at, one in enumerate(self._by_example)]
        return np.stack(each, axis=1)

    def parts(self, distances: Floats, present: Flags) -> Floats:
        """What each facet adds to each image's distance from the whole query, (images, facets).

        Args:
            distances: (images, examples, facets).
            present: (images, facets), the facets that each image has.
        """
        parts = self.parts_by_example(distances, present)
        for at in range(len(self.query.like), len(self.weights)):
            # The nearer to an unwanted example, the more is added; nothing at twice `unrelated`.
            farthest = 2 * self._by_example[at].shares(present) * self.fused.unrelated
            parts[:, at] = (farthest - parts[:, at]).clip(0)
        return np.asarray(np.abs(self.example_weights) @ parts)

    @cached_property
    def _by_example(self) -> list[FusedDistance]:
        return [FusedDistance(self.embedder, self.settings, weights) for weights in self.weights]
