"""`Collection.search`: from examples, a text or an item to matching files."""

from dataclasses import replace
from functools import partial

from graindex.core.errors import QueryError, UnknownItemError
from graindex.indexer.catalogue.reader import Filter, Members
from graindex.indexer.catalogue.region import RegionName
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Metric
from graindex.indexer.descriptors.base.registry import Names, descriptor_names
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import AnyBox, Examples, as_list, described, entry_of
from graindex.search.ranking.grouping import best_results, check_count, example_ids
from graindex.search.ranking.matches import Match, Matches, as_matches, ranked_members
from graindex.search.ranking.query import Query, switched_on
from graindex.search.ranking.ranker import Ranker
from graindex.search.ranking.scores import CLOSE

_STAND_INS = 5
"""With a text and only unwanted examples, this many of its best matches act as wanted ones."""


def search_by_example(
    ranker: Ranker,
    like: Examples,
    k: int,
    *,
    text: str | None,
    item: str | None,
    unlike: Examples,
    by: Names | None,
    metric: Metric | None,
    box: AnyBox | None,
    mask: ImageSource | None,
    where: Filter | None,
    colour: float | None,
    direction: bool,
    size: bool,
    min_score: float,
    every_image: bool,
) -> Matches:
    """The `k` results that match best. The options are those of `Collection.search`."""
    check_count(k)
    if not 0 <= min_score <= 1:
        raise QueryError(f"the least score must be between 0 and 1, not {min_score}")
    if text is not None and not any(map(str.isalnum, text)):
        raise QueryError(f"the text {text!r} has no words")
    catalogue, names, examples = ranker.catalogue, descriptor_names(by), as_list(like)
    own = None if item is None else _members_of(ranker, item)
    if not examples and own and (box is not None or mask is not None):
        raise QueryError("a box or mask applies to an example image, and there is only an item")
    if not examples and not own and text is not None:
        given = {"by": names or None, "metric": metric, "box": box, "mask": mask, "colour": colour}
        _refuse_without_example(**given, direction=direction or None, size=size or None)
    needed = _needed_descriptors(ranker, names, metric, direction=direction, size=size)
    query = Query(
        like=[
            *(described(catalogue, one, needed, box=box, mask=mask) for one in examples[:1]),
            *(described(catalogue, one, needed) for one in examples[1:]),
            *(stored_images(catalogue, needed, example_ids(own)).values() if own else ()),
        ],
        text=text,
        unlike=[described(catalogue, one, needed) for one in as_list(unlike)],
        by=names,
        metric=metric,
        among=None if where is None else catalogue.image_ids(where),
        colour=colour,
        direction=direction,
        size=size,
    )
    if query.unlike and not query.like:
        best = stored_images(catalogue, needed, ranker.rank(query, _STAND_INS).image_ids)
        query = replace(query, like=list(best.values()))
    first = entry_of(catalogue, examples[0]) if examples else None
    members_of = partial(ranked_members, catalogue, where=where, first=first)
    ranking, members, places, rows = best_results(
        ranker, query, k, members_of, own.group[0] if own else None, every_image=every_image
    )
    entries = catalogue.entries_of(members.some(rows[:k]), where)
    found = as_matches(catalogue, ranking, places[:k], entries)
    matches = Matches(match for match in found if match.score >= min_score)
    matches.remark = _remark(query, found, catalogue.region_name())
    return matches


def _members_of(ranker: Ranker, item: str) -> Members:
    members = ranker.catalogue.members(Filter(item=item))
    if not len(members.group):
        raise UnknownItemError(f"the item {item!r} has no indexed image")
    return members


def _refuse_without_example(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise QueryError(f"{name} applies to an example image, and there is only a text")


def _needed_descriptors(
    ranker: Ranker, by: list[str], metric: Metric | None, *, direction: bool, size: bool
) -> list[Descriptor]:
    """The descriptors to rank by, and those that `direction` and `size` read if they are on."""
    needed, switches = ranker.descriptors(by, metric), switched_on(direction=direction, size=size)
    return needed + [
        one
        for one in ranker.descriptors()
        if one not in needed and any(facet.aspect in switches for facet in one.facets)
    ]


def _remark(query: Query, found: list[Match], region: RegionName | None) -> str | None:
    remarks = []
    if region and query.like and (box := query.like[0].region_box):
        place = ",".join(map(str, box))
        remarks.append(
            f"The example is cut to its {region.name}, at {place}; a box overrides that."
        )
    if any(example.is_plain for example in query.like):
        remarks.append("The example is one flat tone, and holds no texture to match.")
    if found and found[0].score < CLOSE:
        remarks.append(f"Nothing is close: the best score is {found[0].score:.2f}.")
    return " ".join(remarks) or None
