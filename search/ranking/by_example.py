"""A search as a user asks for it: from examples of any kind, or a text, to matching files."""

from dataclasses import replace

from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Filter
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Metric
from graindex.indexer.descriptors.base.registry import Names, descriptor_names
from graindex.indexer.loader import ImageSource
from graindex.search.ranking.examples import AnyBox, Examples, as_list, described, entry_of
from graindex.search.ranking.matches import Matches, matches_of
from graindex.search.ranking.query import Query, Ranking, switched_on
from graindex.search.ranking.ranker import Ranker
from graindex.search.ranking.scores import CLOSE

_STAND_INS = 5
"""So many of a text's best matches stand in for examples, where only unwanted ones are given."""


def search_by_example(
    ranker: Ranker,
    like: Examples,
    k: int,
    *,
    text: str | None,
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
) -> Matches:
    """The `k` files that match best. The options are those of `Collection.search`."""
    if k < 1:
        raise QueryError(f"k must be at least 1, not {k}")
    if not 0 <= min_score <= 1:
        raise QueryError(f"the least score must be between 0 and 1, not {min_score}")
    if text is not None and not any(map(str.isalnum, text)):
        raise QueryError(f"the text {text!r} has no words")
    catalogue, names, examples = ranker.catalogue, descriptor_names(by), as_list(like)
    if not examples and text is not None:
        given = {"by": names or None, "metric": metric, "box": box, "mask": mask, "colour": colour}
        _refuse_without_example(**given, direction=direction or None, size=size or None)
    needed = _needed_descriptors(ranker, names, metric, direction=direction, size=size)
    query = Query(
        like=[
            *(described(catalogue, one, needed, box=box, mask=mask) for one in examples[:1]),
            *(described(catalogue, one, needed) for one in examples[1:]),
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
    ranking = ranker.rank(query, k)
    first = entry_of(catalogue, examples[0]) if examples else None
    found = matches_of(catalogue, ranking, where=where, first=first)[:k]
    matches = Matches(match for match in found if match.score >= min_score)
    matches.remark = _remark(query, ranking)
    return matches


def _refuse_without_example(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise QueryError(f"{name} applies to an example image, and there is only a text")


def _needed_descriptors(
    ranker: Ranker, by: list[str], metric: Metric | None, *, direction: bool, size: bool
) -> list[Descriptor]:
    """Those to rank by, and those that the switched-on controls read."""
    needed, switches = ranker.descriptors(by, metric), switched_on(direction=direction, size=size)
    return needed + [
        one
        for one in ranker.descriptors()
        if one not in needed and any(facet.aspect in switches for facet in one.facets)
    ]


def _remark(query: Query, ranking: Ranking) -> str | None:
    remarks = []
    if any(example.is_plain for example in query.like):
        remarks.append("The example is one flat tone, and holds no texture to match.")
    if len(ranking.scores) and ranking.scores[0] < CLOSE:
        remarks.append(f"Nothing is close: the best score is {ranking.scores[0]:.2f}.")
    return " ".join(remarks) or None
