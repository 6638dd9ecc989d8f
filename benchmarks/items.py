"""A shop's catalogue: whether products are found, and whether recommendations are distinct."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.harness import Bench, average_precision, table
from benchmarks.inputs import indexed
from graindex import Collection, Entry, Filter, Match

_SLOTS = 8


def quality(bench: Bench) -> str:
    """Each product's detail picture is a query, and then the product itself."""
    with indexed(bench, "shop") as source:
        folder = bench.work / "shop-items"
    shutil.rmtree(folder, ignore_errors=True)
    library = Collection(shutil.copytree(source.folder, folder))
    library.import_fields(bench.datasets / "shop/catalog.csv", item="sku")
    details, everything = library.entries(Filter(words="_detail")), len(library)

    rankings: dict[str, dict[Entry, list[Match]]] = defaultdict(dict)
    for detail in details:
        each = [
            library.search(one, everything) for one in library.entries(Filter(item=detail.item))
        ]
        nearest = sorted((match for one in each for match in one), key=lambda one: -one.score)
        found = {
            "The detail, without items": library.search(detail, everything, every_image=True),
            "The detail, with items": library.search(detail, everything),
            "Each picture alone, merged by score": [
                one for one in _first_of_items(nearest) if one.item != detail.item
            ],
            "**The item**": library.search(item=detail.item, k=everything),
        }
        for title, matches in found.items():
            rankings[title][detail] = matches

    faces = Filter(words="_face")
    own = [library.search(one, 1, where=faces)[0].item == one.item for one in details]
    rows = [[title, _distinct(one), _family_precision(one)] for title, one in rankings.items()]
    header = "Query", f"Other products in {_SLOTS} slots", "mAP of the same family, %"
    first = f"Among the faces, {sum(own)} of the {len(own)} details find their own product first."
    return f"{first}\n\n{table(header, rows)}"


def _first_of_items(matches: Sequence[Match]) -> list[Match]:
    first: dict[str | None, Match] = {}
    for match in matches:
        first.setdefault(match.item, match)
    return list(first.values())


def _distinct(rankings: Mapping[Entry, Sequence[Match]]) -> float:
    """The mean number of products in the first slots, besides the query's own."""
    found = ({one.item for one in best[:_SLOTS]} - {query.item} for query, best in rankings.items())
    return float(np.mean(list(map(len, found))))


def _family_precision(rankings: Mapping[Entry, Sequence[Match]]) -> float:
    """The mean average precision of the other products of the query's family, if it has any."""
    hits = (
        [
            one.fields["family"] == query.fields["family"]
            for one in _first_of_items(matches)
            if one.item != query.item
        ]
        for query, matches in rankings.items()
    )
    return 100 * float(np.mean([average_precision(one) for one in hits if any(one)]))
