"""The last stage of a search: ranked images become results, each shown by its best image.

One result is an item, or else a file with all its pages, a material with all its maps, or
one shot of a clip. `Catalogue.members` numbers these groups.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Integers, ranges
from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Members
from graindex.search.ranking.query import Query, Ranking
from graindex.search.ranking.ranker import Ranker

_IMAGES_OF_ITEM = 8
"""Images ranked per wanted result at first, and the factor by which each further try adds more."""

_MOST_EXAMPLES = 256
"""The most images of one item to search with. The cost of a ranking grows with their square."""


class Results(NamedTuple):
    """Results, best first.

    Attributes:
        places: of each one's best image in the `ranking`.
        rows: of the entry that shows each among the `members`.
    """

    ranking: Ranking
    members: Members
    places: Integers
    rows: Integers


def check_count(k: int) -> None:
    """Raise `QueryError` unless `k` results can be asked for."""
    if k < 1:
        raise QueryError(f"k must be at least 1, not {k}")


def example_ids(item: Members) -> Integers:
    """The images that a search by an item uses: all, or of very many an even sample."""
    distinct = np.unique(item.image_id)
    return distinct[:: -(-len(distinct) // _MOST_EXAMPLES)]


def best_results(
    ranker: Ranker,
    query: Query,
    k: int,
    members_of: Callable[[Ranking], Members],
    left_out: int | None = None,
    *,
    every_image: bool = False,
) -> Results:
    """Rank ever more images, until they make at least `k` results or there are no more.

    Args:
        members_of: gives the entries that may be returned, of the ranked images at least.
    """
    count = k
    if left_out is not None or ranker.catalogue.has_items():
        count = max(k, min(_IMAGES_OF_ITEM * k, ranker.settings.shortlist))
    while True:
        ranking = ranker.rank(query, count)
        results = results_of(ranking, members_of(ranking), left_out, every_image=every_image)
        if len(results.places) >= k or len(ranking.image_ids) < count:
            return results
        count *= _IMAGES_OF_ITEM


def results_of(
    ranking: Ranking, members: Members, left_out: int | None = None, *, every_image: bool = False
) -> Results:
    """The results that a ranking makes among some members, without the group `left_out`."""
    groups = members.entry_id if every_image else members.group
    places, rows = best_of_groups(ranking.image_ids, members.image_id, groups)
    is_kept = members.group[rows] != left_out
    return Results(ranking, members, places[is_kept], rows[is_kept])


def best_of_groups(
    ranked: Integers, image_ids: Integers, groups: Integers
) -> tuple[Integers, Integers]:
    """The best-ranked member of each group, best first.

    More ranked images only add results at the end, so the best k are the start of the best k + 1.

    Args:
        ranked: image ids, best first.
        image_ids: (members,), each member's image, in ascending order. Among the members of one
            image, the earlier leads.
        groups: (members,), each member's group.

    Returns:
        For each result, its place in `ranked` and its position among the members.
    """
    starts, stops = image_ids.searchsorted(ranked), image_ids.searchsorted(ranked, "right")
    counts = stops - starts
    places = np.repeat(np.arange(len(ranked)), counts)
    members = ranges(starts, counts)
    firsts = np.sort(np.unique(groups[members], return_index=True)[1])
    return places[firsts], members[firsts]
