"""How much each facet counts for a query."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from graindex.core.arrays import Floats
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
    """How much each facet counts for one of a query's examples, (facets,).

    Pattern and colour share a weight of 1, each switched-on control adds its own, and these are
    scaled to sum to one. The concept facets come on top, in proportion to the pattern. Within an
    aspect, the facets that the example has divide its share by their weights.
    """
    switches = switched_on(direction=query.direction, size=query.size)
    weights = _declared_weights(query, example, embedder, settings)
    held = {facet.aspect for facet in compress(embedder.facets, weights)}
    for aspect in switches:
        if aspect not in held:
            raise QueryError(
                f"{aspect} needs the {_source_of(aspect)} descriptor, which is not indexed"
            )

    colour = (
        (1.0 if example.is_plain else settings.colour) if query.colour is None else query.colour
    )
    if not {"pattern", "colour"} <= held:
        colour = float("colour" in held)
    by_aspect = {"pattern": 1 - colour, "colour": colour}
    by_aspect |= dict.fromkeys(switches, settings.control_weight)
    total = sum(by_aspect.values())
    by_aspect["concept"] = settings.concept_weight * (1 - colour)
    shares = split_among_facets(by_aspect, weights, embedder) / total
    if not shares.any():
        raise QueryError("the query has none of the descriptors to rank by; run `index` again")
    for column, (facet, owner) in enumerate(zip(embedder.facets, embedder.owners, strict=True)):
        if facet.aspect == "concept" and facet.in_context and owner in example.in_context:
            shares[column] *= settings.context_gain
    return shares


def split_among_facets(
    by_aspect: Mapping[str, float], weights: Floats, embedder: Embedder
) -> Floats:
    """Divide each aspect's share among its facets, in proportion to their (facets,) weights."""
    aspects, shares = np.array([facet.aspect for facet in embedder.facets]), np.zeros_like(weights)
    for aspect, share in by_aspect.items():
        own = weights * (aspects == aspect)
        shares += share * own / (own.sum() or 1)
    return shares


def _declared_weights(
    query: Query, example: Described, embedder: Embedder, settings: RankingSettings
) -> Floats:
    """Each facet's own or tuned weight, or 0 if the query does not want it or cannot use it."""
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
    is_pattern = [facet.aspect == "pattern" for facet in embedder.facets]
    if (weights * applies)[is_pattern].any() and not example.is_plain:
        weights *= applies
    return weights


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
