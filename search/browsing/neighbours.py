"""Every item's best matches at once, as a table for a shop's recommendations."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graindex.core.arrays import Floats, Integers, batches
from graindex.core.errors import QueryError
from graindex.core.files import AnyPath, save_bytes
from graindex.core.progress import OnProgress, Progress
from graindex.core.text import as_text, csv_bytes
from graindex.core.threads import each_in_threads
from graindex.indexer.catalogue.reader import Filter, Members
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.grouping import best_results, check_count, example_ids, results_of
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import Ranker
from graindex.search.ranking.shared_graph import shared_rankings, similarity_order

MOST_RANKED_ALONE = 2000
"""Up to this many items are each ranked exactly as a search is. More share their graphs."""

_ITEMS_AT_ONCE = 128
_REAL = ("score", "distance", "time", "neighbour_time")


@dataclass(frozen=True)
class Neighbours:
    """The best matches of every item, with a row for each match. A file in no item counts as one.

    Attributes:
        columns: Lists of equal length, as `pandas.DataFrame` takes them. `item` and `path` name the
            item and its first image. `neighbour` and `neighbour_path` name the match and its best
            image. `rank` counts from 1, and `score` and `distance` are those of a `Match`.
            If clips are indexed, `time` and `neighbour_time` follow, and tell their shots apart.
        items: How many items were searched for.
    """

    columns: dict[str, list[Any]]
    items: int

    def __repr__(self) -> str:
        return f"Neighbours({self.items} items, {len(self.columns['rank'])} rows)"

    def save(self, file: AnyPath) -> None:
        """Write a `.csv` or `.parquet` file."""
        path = Path(file).expanduser()
        if path.suffix.lower() == ".csv":
            rows = zip(*self.columns.values(), strict=True)
            save_bytes(path, csv_bytes(chain([self.columns], rows)))
        elif path.suffix.lower() == ".parquet":
            save_bytes(path, self._parquet())
        else:
            raise QueryError(f"{path}: neighbours are saved as a .csv or .parquet file")

    def _parquet(self) -> bytes:
        import pyarrow as pa
        from pyarrow.parquet import write_table

        columns: dict[str, Any] = {}
        for name, values in self.columns.items():
            kind = "int64" if name == "rank" else "double" if name in _REAL else "string"
            columns[name] = pa.array(map(as_text, values) if "path" in name else values, kind)
        write_table(pa.table(columns), stream := pa.BufferOutputStream())
        return bytes(stream.getvalue())


class _Matches(NamedTuple):
    """One item's matches, best first: their positions among the members that pass the filter."""

    members: Integers
    scores: Floats
    distances: Floats


def neighbours(
    ranker: Ranker, k: int, where: Filter | None, progress: OnProgress | None
) -> Neighbours:
    """For every item, the `k` others that pass a filter and match all its images best."""
    check_count(k)
    catalogue, index = ranker.catalogue, ranker.index()
    members = catalogue.members()
    passing = members if where is None else catalogue.members(where)
    # By item, and within each by entry. What a writer has only just added waits for the next run.
    order = np.lexsort((members.entry_id, members.group))
    by_item = members.some(order[index.images.holds(members.image_id[order])])
    starts = np.unique(by_item.group, return_index=True)[1]
    items = [by_item.some(slice(*ends)) for ends in pairwise([*starts, len(by_item.group)])]

    shares = len(items) > MOST_RANKED_ALONE
    turns = similarity_order(index, by_item.image_id[starts]) if shares else np.arange(len(items))
    among = None if where is None else np.unique(passing.image_id)
    match = partial(_matches_of_each, ranker, index, k, passing, among, shares=shares)
    work = ([items[at] for at in turns[batch]] for batch in batches(len(items), _ITEMS_AT_ONCE))
    found: list[_Matches] = []
    for batch in each_in_threads(match, work):
        found += batch
        if progress:
            progress(Progress("ranking", len(found), len(items)))
    matches = [found[at] for at in turns.argsort()]
    return Neighbours(_columns(ranker, by_item.some(starts), passing, matches), len(items))


def _matches_of_each(
    ranker: Ranker,
    index: SearchIndex,
    k: int,
    passing: Members,
    among: Integers | None,
    items: Sequence[Members],
    *,
    shares: bool,
) -> list[_Matches]:
    """The matches of some items. One whose shared ranking has too few is ranked alone."""
    image_ids = list(map(example_ids, items))
    stored = stored_images(ranker.catalogue, index.embedder.descriptors, np.concatenate(image_ids))
    queries = {
        at: Query(like=examples, among=among)
        for at, ids in enumerate(image_ids)
        if (examples := [stored[id_] for id_ in ids if id_ in stored])
    }
    shared = shared_rankings(index, list(queries.values()), ranker.settings) if shares else iter(())
    found = [_Matches(*np.empty((3, 0), np.int64))] * len(items)  # For an item that has just gone.
    for at, query in queries.items():
        own, ranking = items[at].group[0], next(shared, None)
        results = results_of(ranking, passing, own) if ranking else None
        if results is None or len(results.places) < k:
            results = best_results(ranker, query, k, lambda _: passing, own)
        ranking, places = results.ranking, results.places[:k]
        found[at] = _Matches(results.rows[:k], ranking.scores[places], ranking.distances[places])
    return found


def _columns(
    ranker: Ranker, firsts: Members, passing: Members, matches: Sequence[_Matches]
) -> dict[str, list[Any]]:
    """The table of the items with these first members, in order of name and then of path."""
    sources = list(_names(ranker, firsts))
    shown = np.unique(np.concatenate([one.members for one in matches]))
    targets = dict(zip(shown.tolist(), _names(ranker, passing.some(shown)), strict=True))
    order = sorted(range(len(sources)), key=lambda at: [one or "" for one in sources[at][:2]])
    rows = [
        (*sources[at], rank, *targets[member], round(score, 6), round(distance, 6))
        for at in order
        for rank, (member, score, distance) in enumerate(
            zip(*(part.tolist() for part in matches[at]), strict=True), 1
        )
    ]
    names = "item", "path", "time", "rank", "neighbour", "neighbour_path", "neighbour_time"
    columns = {
        name: [row[at] for row in rows] for at, name in enumerate((*names, "score", "distance"))
    }
    times = {name: columns.pop(name) for name in ("time", "neighbour_time")}
    return columns | times if ranker.catalogue.has_videos() else columns


def _names(ranker: Ranker, members: Members) -> Iterator[tuple[str | None, str, float | None]]:
    """Each member's item, path and time."""
    for batch in batches(len(members.group), 10_000):
        for entry in ranker.catalogue.entries_of(members.some(batch)):
            yield (entry.item, os.fspath(entry.path), entry.time) if entry else (None, "", None)
