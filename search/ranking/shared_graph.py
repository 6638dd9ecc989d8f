"""Ranks for many indexed examples at once, where similar ones share a diffusion graph.

Building and solving the graph is most of a ranking's work, and similar queries have much the same
one. Each query still has its own shortlist, tiles and distances.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from graindex.core.arrays import Floats, Integers, batches
from graindex.core.kmeans import kmeans, nearest_centre
from graindex.core.pca import principal_axes
from graindex.search.index.search_index import BATCH, FITTING_SAMPLE, SearchIndex
from graindex.search.ranking import stages
from graindex.search.ranking.diffusion import diffusion_similarity
from graindex.search.ranking.fusion import EmbeddedQuery
from graindex.search.ranking.query import Query, Ranking
from graindex.search.ranking.settings import RankingSettings

_ORDERED_AXES = 48
_BRANCHES = 4


def shared_rankings(
    index: SearchIndex, queries: Sequence[Query], settings: RankingSettings
) -> Iterator[Ranking]:
    """The ranked shortlist of each query in turn. Consecutive queries share a graph while it fits.

    Args:
        queries: Each has only wanted examples, which are images of the index.
    """
    settings = settings.for_shared_graph()
    sharing: list[tuple[EmbeddedQuery, stages.Candidates]] = []
    rows: Integers = np.empty(0, np.int64)
    for query in queries:
        examples = _example_rows(index, query)
        vectors = index.images.unit_vectors(examples, index.embedder)
        target = EmbeddedQuery.of(query, index.embedder, settings, vectors)
        found = stages.nearest(index, target, None)
        own = np.union1d(found.rows, examples)
        if sharing and len(np.union1d(rows, own)) > settings.shared_nodes:
            yield from _on_one_graph(index, sharing, rows)
            sharing, rows = [], own
        sharing.append((target, found))
        rows = np.union1d(rows, own)
    if sharing:
        yield from _on_one_graph(index, sharing, rows)


def similarity_order(index: SearchIndex, image_ids: Integers) -> Integers:
    """An order of some images of the index in which consecutive ones are mostly alike."""
    embedder, rows = index.embedder, index.images.rows_of(image_ids)
    scale = np.sqrt(embedder.per_dimension(np.array([one.weight for one in embedder.facets], "f")))
    sample = scale * index.images.vectors(rows[:: 1 + len(rows) // FITTING_SAMPLE])
    axes = scale[:, None] * principal_axes(sample - sample.mean(axis=0), _ORDERED_AXES).axes
    points = np.vstack([index.images.vectors(rows[b]) @ axes for b in batches(len(rows), BATCH)])
    return _leaf_order(points)


def _leaf_order(points: Floats) -> Integers:
    """The places of (n, d) points in the order of the leaves of a k-means tree."""
    order, parts = [], [np.arange(len(points))]
    while parts:
        part = parts.pop()
        if len(part) > 2 * _BRANCHES:
            branch = nearest_centre(points[part], kmeans(points[part], _BRANCHES).centres)
            if len(branches := np.unique(branch)) > 1:
                parts += [part[branch == one] for one in branches]
                continue
        order.append(part)
    return np.concatenate(order)


def _on_one_graph(
    index: SearchIndex, sharing: Sequence[tuple[EmbeddedQuery, stages.Candidates]], rows: Integers
) -> Iterator[Ranking]:
    """Diffuse once among the images with these sorted rows, and rank each query's candidates."""
    first = sharing[0][0]
    between = first.fused.pairwise(index.images.unit_vectors(rows, index.embedder))
    seeds = [rows.searchsorted(_example_rows(index, target.query)) for target, _ in sharing]
    similarity = diffusion_similarity(between, np.concatenate(seeds), first.settings)
    by_query = np.split(similarity, np.cumsum([len(own) for own in seeds[:-1]]))
    for (target, found), own in zip(sharing, by_query, strict=True):
        nodes = rows.searchsorted(found.rows[stages.graph_nodes(found, target)])
        if len(nodes):
            found = stages.scaled_by_closeness(found, target, own.mean(axis=0)[nodes])
        yield stages.as_ranking(found.in_order(), index, target)


def _example_rows(index: SearchIndex, query: Query) -> Integers:
    return index.images.rows_of(np.array([example.image_id for example in query.like]))
