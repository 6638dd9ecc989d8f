"""A search as a user asks for it: from examples of any kind to matching files."""

from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Filter
from graindex.indexer.descriptors.base.forms import Metric
from graindex.indexer.descriptors.base.registry import Names, descriptor_names
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import AnyBox, Examples, as_list, described, entry_of
from graindex.search.ranking.matches import Match, matches_of
from graindex.search.ranking.query import Query, switched_on
from graindex.search.ranking.ranker import Ranker


def search_by_example(
    ranker: Ranker,
    like: Examples,
    k: int,
    *,
    unlike: Examples,
    by: Names | None,
    metric: Metric | None,
    box: AnyBox | None,
    mask: ImageSource | None,
    where: Filter | None,
    colour: float | None,
    direction: bool,
    size: bool,
) -> list[Match]:
    """The `k` files that match best. The options are those of `Collection.search`."""
    if k < 1:
        raise QueryError(f"k must be at least 1, not {k}")
    if not (examples := as_list(like)):
        raise QueryError("a search needs at least one example")
    catalogue, names, (first, *others) = ranker.catalogue, descriptor_names(by), examples
    needed = ranker.descriptors(names, metric)
    switches = switched_on(direction=direction, size=size)
    needed += [
        one
        for one in ranker.descriptors()
        if one not in needed and any(facet.aspect in switches for facet in one.facets)
    ]
    query = Query(
        like=[
            described(catalogue, first, needed, box=box, mask=mask),
            *(described(catalogue, one, needed) for one in others),
        ],
        unlike=[described(catalogue, one, needed) for one in as_list(unlike)],
        by=names,
        metric=metric,
        among=None if where is None else catalogue.image_ids(where),
        colour=colour,
        direction=direction,
        size=size,
    )
    ranking = ranker.rank(query, k)
    return matches_of(catalogue, ranking, where=where, first=entry_of(catalogue, first))[:k]
