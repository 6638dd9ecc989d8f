"""The fused ranking, as a chain of stages. Each takes candidates and gives new ones.

The shortlist's size does not depend on `k`, and the other images follow it in FAISS's order. So
the best k are always the start of one and the same ranking.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers, unit_length
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.search.distances.value_sets import value_set
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.diffusion import diffusion_similarity, smoothed
from graindex.search.ranking.fusion import EmbeddedQuery
from graindex.search.ranking.query import Query, Ranking
from graindex.search.ranking.scores import descending
from graindex.search.ranking.settings import RankingSettings
from graindex.search.ranking.weighting import demotions


class Candidates(NamedTuple):
    """Images on their way through the stages.

    Attributes:
        rows: (n,), in the index's table of images.
        vectors: (n, dimensions).
        distances: (n, examples, facets), between whole images. Where a tile matched, those from
            the wanted examples are the tile's.
        parts: (n, facets), what each facet adds to the image's distance from the query.
        tile_ids: (n,), the tile that `parts` belongs to, or 0 for the whole image.
    """

    rows: Integers
    vectors: Floats
    distances: Floats
    parts: Floats
    tile_ids: Integers

    @property
    def totals(self) -> Floats:
        """(n,), each image's distance from the query."""
        return np.asarray(self.parts.sum(axis=1))

    def take(self, which: Integers | slice) -> "Candidates":
        return Candidates._make(array[which] for array in self)

    def joined(self, others: "Candidates") -> "Candidates":
        return Candidates._make(map(np.concatenate, zip(self, others, strict=True)))

    def in_order(self) -> "Candidates":
        """The nearest first."""
        return self.take(np.argsort(self.totals, kind="stable"))


def fused_ranking(
    index: SearchIndex,
    query: Query,
    k: int,
    settings: RankingSettings,
    catalogue: Catalogue | None = None,
) -> Ranking:
    """The best `k` images of an index by the weighted facets of several descriptors.

    Args:
        catalogue: holds the values for exact distances. Without it, that stage is left out.
    """
    settings = settings.for_box_in_context() if query.has_context else settings
    target = EmbeddedQuery.of(query, index.embedder, settings)
    found = nearest(index, target, catalogue)
    found = with_near_copies_demoted(diffused(found, target), index, target).in_order()
    if k > settings.shortlist:
        rest = _nearest_rows(index, target, k)
        found = found.joined(_candidates(index, target, rest[~np.isin(rest, found.rows)]))
    return as_ranking(found, index, target).take(np.s_[:k])


def fused_rows(index: SearchIndex, target: EmbeddedQuery) -> Integers:
    """Every row of a small index in the order of `fused_ranking`, without distances or scores."""
    first = diffused(nearest(index, target, None), target).in_order().rows
    rest = _nearest_rows(index, target, len(index.images.image_ids))
    return np.append(first, rest[~np.isin(rest, first)])


def nearest(index: SearchIndex, target: EmbeddedQuery, catalogue: Catalogue | None) -> Candidates:
    """The stages before diffusion: the shortlist, tiles, smoothing and exact distances."""
    found = shortlist(index, target)
    found = with_tiles(found, index, target).in_order().take(np.s_[: target.settings.shortlist])
    found = with_concepts_smoothed(found, index, target)
    return with_exact_distances(found, index, target, catalogue) if catalogue else found


def shortlist(index: SearchIndex, target: EmbeddedQuery) -> Candidates:
    """The whole images that FAISS finds nearest, with and without concepts, in order of row.

    Concepts dominate FAISS's inner product. Where more images share the query's concepts than the
    shortlist holds, the very same surface would be lost if it got other words, or has none yet.
    """
    rows = _nearest_rows(index, target, target.settings.shortlist)
    is_concept, weights = target.fused.is_concept, target.fused.weights
    if weights[is_concept].any() and weights[~is_concept].any():
        look = replace(target, weights=target.weights * ~is_concept)
        rows = np.append(rows, _nearest_rows(index, look, target.settings.look_alikes))
    return _candidates(index, target, np.unique(rows))


def with_tiles(found: Candidates, index: SearchIndex, target: EmbeddedQuery) -> Candidates:
    """Add the images with a near tile, and rank each by that tile if it beats the whole.

    A tile stores only a few facets, so their distance stands in for every pattern facet. It
    also caps the concept distances, since a part may show something else than the whole does. The
    other aspects stay those of the whole image.
    """
    is_pattern = target.fused.is_pattern
    if not (index.tiles and target.settings.tiles and target.weights[:, is_pattern].any()):
        return found
    tiled = [index.embedder.column(facet.name) for facet in index.tile_embedder.facets]
    shares = np.array([index.embedder.facets[column].weight for column in tiled], np.float32)
    if target.query.by:
        shares *= [index.embedder.owners[column] in target.query.by for column in tiled]
    if not shares.any():
        return found
    rows, tile_ids, by_facet, tile_shares = _best_tiles(index, target, tiled, shares)
    if not len(rows):
        return found
    found = found.joined(_candidates(index, target, np.setdiff1d(rows, found.rows)))
    found = found.take(np.argsort(found.rows))
    at = found.rows.searchsorted(rows)

    penalised = target.settings.tile_penalty * np.vecdot(by_facet, tile_shares[:, None])
    distances = np.where(is_pattern, penalised[..., None], found.distances[at])
    capped = np.minimum(distances, target.fused.unrelated * penalised[..., None])
    distances = np.where(target.fused.is_concept, capped, distances)
    by_tile = target.parts(distances, index.images.present[rows])
    # The pattern's whole part is credited to the facets that the tile has.
    pattern = by_tile @ is_pattern
    by_tile[:, is_pattern] = 0
    by_tile[:, tiled] = pattern[:, None] * tile_shares

    wins = by_tile.sum(axis=1) < found.totals[at]
    parts, matched = found.parts.copy(), found.tile_ids.copy()
    parts[at[wins]], matched[at[wins]] = by_tile[wins], tile_ids[wins]
    measured, wanted = found.distances.copy(), len(target.query.like)
    measured[at[wins], :wanted] = distances[wins, :wanted]
    return found._replace(distances=measured, parts=parts, tile_ids=matched)


def with_concepts_smoothed(
    found: Candidates, index: SearchIndex, target: EmbeddedQuery
) -> Candidates:
    """For a box in a photograph, average each image's concepts with those of its look-alikes.

    Such a query is ranked mostly by its concepts, so the network's chance errors would decide.
    """
    fused, present = target.fused, index.images.present[found.rows]
    if not (target.settings.smoothing and target.query.has_context):
        return found
    between = replace(fused, weights=fused.weights * ~fused.is_concept).pairwise(found.vectors)
    vectors, distances = found.vectors.copy(), found.distances.copy()
    for column in np.flatnonzero(fused.is_concept):
        block = index.embedder.blocks[column]
        averaged = unit_length(smoothed(vectors[:, block], between, target.settings))
        vectors[:, block] = averaged * present[:, column, None]
        distances[..., column] = (1 - vectors[:, block] @ target.vectors[:, block].T).clip(0)
    smooth = np.where(fused.is_concept, target.parts(distances, present), found.parts)
    return found._replace(vectors=vectors, distances=distances, parts=smooth).in_order()


def with_exact_distances(
    found: Candidates, index: SearchIndex, target: EmbeddedQuery, catalogue: Catalogue
) -> Candidates:
    """Reorder the first few whole images by chi-square or EMD, where a descriptor asks for it.

    The facet's vector distances are permuted among these images, into the order of the exact ones.
    They thus keep the scale of the other images' distances, and nothing needs calibrating.
    """
    query, embedder = target.query, index.embedder
    first = np.flatnonzero(found.tile_ids[: target.settings.exact] == 0)
    metrics = {one.name: query.metric or one.form.metrics[0] for one in embedder.descriptors}
    descriptors = [
        one
        for one in embedder.descriptors
        if metrics[one.name] != "l2" and (not query.by or one.name in query.by)
    ]
    if not descriptors or len(first) < 2:
        return found
    image_ids = index.images.image_ids[found.rows[first]]
    stored, distances = stored_images(catalogue, descriptors, image_ids), found.distances[first]
    for descriptor in descriptors:
        name, column = descriptor.name, embedder.owners.index(descriptor.name)
        values = {
            at: stored[image_id].values[name]
            for at, image_id in enumerate(image_ids.tolist())
            if image_id in stored and name in stored[image_id].values
        }
        examples = np.flatnonzero(target.weights[:, column])
        if not values or not len(examples):
            continue
        having = np.array(list(values))
        packed = value_set(descriptor.form, metrics[name], list(values.values()))
        for example in examples:
            exact = packed.distances(query.examples[example].values[name])
            by_vector = distances[having, example, column]
            distances[having[np.lexsort((by_vector, exact))], example, column] = np.sort(by_vector)
    parts = found.parts.copy()
    parts[first] = target.parts(distances, index.images.present[found.rows[first]])
    return found._replace(parts=parts)


def diffused(found: Candidates, target: EmbeddedQuery) -> Candidates:
    """Shrink the distances of the images that share a cluster with the query.

    The graph's nodes are the examples and the candidates. A candidate's closeness is its diffusion
    similarity to the wanted examples, less that to the nearest unwanted one.
    """
    settings, nodes = target.settings, graph_nodes(found, target)
    if not settings.neighbours or len(nodes) < 2:
        return found
    wanted, seeds = len(target.query.like), len(target.vectors)
    between = target.fused.pairwise(np.vstack([target.vectors, found.vectors[nodes]]))
    if seeds == 1:  # These distances take tiles and exact metrics into account.
        between[0, 1:] = between[1:, 0] = found.totals[nodes]
    similarity = diffusion_similarity(between, seeds, settings)[:, seeds:]
    closeness = similarity[:wanted].mean(axis=0) - similarity[wanted:].max(axis=0, initial=0)
    return scaled_by_closeness(found, target, closeness)


def graph_nodes(found: Candidates, target: EmbeddedQuery) -> Integers:
    """The places of the candidates that diffusion ranks: all but the query's copies."""
    return np.flatnonzero(found.totals > target.settings.copy_distance)


def scaled_by_closeness(found: Candidates, target: EmbeddedQuery, closeness: Floats) -> Candidates:
    """Multiply the distance of each of the `graph_nodes` by one minus its closeness.

    Concepts leave the members of a cluster nearly tied, so the factor also favours those of the
    examples' colour.
    """
    settings, totals, nodes = target.settings, found.totals, graph_nodes(found, target)
    wanted = len(target.query.like)
    in_graph = np.clip(1 + settings.least_factor - closeness, 0, 1)
    in_graph *= target.fused.colour_preference(found.distances[nodes, :wanted].mean(axis=1))

    factors = np.full(len(totals), in_graph.min())
    factors[nodes] = in_graph
    if settings.keep_nearest:  # With one image per material, it is the answer in any cluster.
        factors[nodes[totals[nodes].argmin()]] = in_graph.min()
    return found._replace(parts=found.parts * factors[:, None])


def with_near_copies_demoted(
    found: Candidates, index: SearchIndex, target: EmbeddedQuery
) -> Candidates:
    """Move the near copies of unwanted examples back, by up to the largest distance of any image.

    Repulsion alone leaves them in front, since they are also near the wanted examples.
    """
    if not target.query.unlike:
        return found
    present = index.images.present[found.rows]
    shares = target.fused.shares(present) * ~target.fused.is_concept
    distances = np.vecdot(found.distances, shares[:, None])
    demoted = demotions(distances, len(target.query.like), target.settings)
    added = demoted[:, None] * found.totals.max(initial=0) * shares
    return found._replace(parts=found.parts + added)


def as_ranking(found: Candidates, index: SearchIndex, target: EmbeddedQuery) -> Ranking:
    """Sum the facets' parts by descriptor, and score each image.

    The parts are rescaled so that their sum d becomes √(2d), the Euclidean distance between unit
    vectors. A score comes from the distance before diffusion, which has one scale for all queries.
    """
    totals = found.totals[:, None]
    # Past the shortlist the order is FAISS's, and no image may seem nearer than one before it.
    parts = found.parts * np.sqrt(2 * np.maximum.accumulate(totals)) / (totals + 1e-30)
    owners = np.array(index.embedder.owners)
    names = list(dict.fromkeys(owners[target.fused.weights > 0].tolist()))
    belongs = owners[:, None] == np.array(names)
    image_ids, present = index.images.image_ids[found.rows], index.images.present[found.rows]
    wanted = target.parts_by_example(found.distances, present)[:, : len(target.query.like)]
    scores = target.fused.scores(wanted.sum(axis=2).mean(axis=1))
    scores = descending(scores, target.settings.shortlist)
    return Ranking(image_ids, names, parts @ belongs, ~present @ belongs, found.tile_ids, scores)


def _nearest_rows(index: SearchIndex, target: EmbeddedQuery, count: int) -> Integers:
    """The rows of the images with the largest weighted inner product, best first."""
    boost = np.where(target.fused.is_broad, target.settings.broad_boost, 1).astype(np.float32)
    weighted = target.vectors * index.embedder.per_dimension(target.weights * boost)
    vector = target.example_weights @ weighted
    weights, among = target.fused.weights * boost, target.query.among
    return index.images.search(vector, weights, count, among, effort=target.settings.effort)


def _candidates(index: SearchIndex, target: EmbeddedQuery, rows: Integers) -> Candidates:
    """The whole images in these rows, with their distances from the query."""
    embedder, table = index.embedder, index.images
    vectors = table.unit_vectors(rows, embedder)
    distances = np.empty((len(rows), *target.weights.shape))
    for place, example in enumerate(target.query.examples):
        distances[:, place] = embedder.per_facet(np.square(vectors - target.vectors[place])) / 2
        distances[table.image_ids[rows] == example.image_id, place] = 0  # Whatever the rounding.
    parts = target.parts(distances, table.present[rows])
    return Candidates(rows, vectors, distances, parts, np.zeros(len(rows), np.int64))


def _best_tiles(
    index: SearchIndex, target: EmbeddedQuery, tiled: Sequence[int], weights: Floats
) -> tuple[Integers, Integers, Floats, Floats]:
    """The nearest tile of each image that has one among the tiles that FAISS finds.

    Args:
        tiled: the columns of the facets that tiles have, which have these `weights`.

    Returns:
        The (n,) rows of the images, the (n,) ids of the tiles, their (n, examples, tiled)
        distances, and each tile's (n, tiled) weights, which sum to one over the facets it has.
    """
    assert index.tiles
    table, embedder = index.tiles, index.tile_embedder
    examples = np.hstack([target.vectors[:, index.embedder.blocks[column]] for column in tiled])
    vector = target.example_weights @ examples * embedder.per_dimension(weights)
    settings, among = target.settings, target.query.among
    near = table.search(vector, weights, settings.tiles, among, effort=settings.effort)
    image_ids, firsts = np.unique(table.image_ids[near], return_index=True)
    rows = index.images.rows_of(image_ids)
    best, rows = near[firsts][rows >= 0], rows[rows >= 0]
    cosines = embedder.per_facet(table.unit_vectors(best, embedder)[:, None] * examples)
    shares = weights * table.present[best]
    shares /= shares.sum(axis=1, keepdims=True)
    return rows, table.crop_ids[best], (1 - cosines).clip(0), shares
