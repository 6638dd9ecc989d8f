"""Browsing without a query: by a measured quality, at random, in groups, or for duplicates."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Entry, Filter
from graindex.indexer.catalogue.stored_values import held_descriptors, stored_images
from graindex.indexer.descriptors.base.declaration import with_language
from graindex.indexer.descriptors.measures import layout, qualities
from graindex.indexer.descriptors.measures.qualities import Qualities
from graindex.search.browsing import clustering, duplicates
from graindex.search.browsing.group_names import group_names
from graindex.search.browsing.selection import Scope, Selection
from graindex.search.browsing.stored_vectors import Rows, StoredVectors
from graindex.search.ranking.ranker import Ranker

MOST_CELLS = 1200

_MAP_PROPORTIONS = 2.0


class SimilarityMap(NamedTuple):
    """A grid, filled row by row, in which neighbours look alike.

    Attributes:
        cells: the images of each place, the most typical first. Every image is in one of them.
        covers: that most typical image of each cell.
    """

    columns: int
    cells: list[Selection]
    covers: Selection


class Browser:
    """Sorts, groups and maps a collection. `Collection`'s methods of the same names explain it."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._catalogue = ranker, ranker.catalogue
        self._qualities = StoredVectors(self._catalogue, qualities.DESCRIPTOR)
        self._layouts = StoredVectors(self._catalogue, layout.DESCRIPTOR)

    def qualities(self, entries: Sequence[Entry]) -> list[Qualities | None]:
        ids = [entry.image_id for entry in entries]
        stored = stored_images(self._catalogue, [qualities.DESCRIPTOR], ids)
        found = {
            id_: Qualities(*np.clip(value, 0, 1).tolist())
            for id_, image in stored.items()
            for value in image.values.values()
        }
        return list(map(found.get, ids))

    def sorted_by(self, quality: str, where: Filter | None, descending: bool) -> Selection:
        if quality not in Qualities._fields:
            raise QueryError(f"unknown quality {quality!r}: choose {', '.join(Qualities._fields)}")
        wanted = self._catalogue.image_ids(where)
        ids, vectors = self._qualities.of(wanted)
        values = vectors[:, Qualities._fields.index(quality)]
        ordered = ids[np.argsort(-values if descending else values, kind="stable")]
        unmeasured = np.setdiff1d(wanted, ids, assume_unique=True)
        return Selection(Scope(self._catalogue, where), np.append(ordered, unmeasured))

    def shuffled(self, where: Filter | None, seed: int) -> Selection:
        ids = self._catalogue.image_ids(where)
        lots = np.random.default_rng(seed).random(ids.max(initial=0) + 1)
        return Selection(Scope(self._catalogue, where), ids[lots[ids].argsort()])

    def groups(self, count: int | None, where: Filter | None) -> list[Selection]:
        if count is not None and count < 1:
            raise QueryError(f"count must be at least 1, not {count}")
        ids, vectors = self._appearances(where)
        found = clustering.clusters(vectors, count or clustering.natural_count(len(ids)))
        members = [ids[rows] for rows in found]
        descriptor = with_language(held_descriptors(self._catalogue))
        names = [""] * len(found)
        if descriptor:
            names = group_names(self._catalogue, descriptor, members)
        scope = Scope(self._catalogue, where)
        return [Selection(scope, *group) for group in zip(members, names, strict=True)]

    def similarity_map(self, cells: int, where: Filter | None) -> SimilarityMap:
        if not 1 <= cells <= MOST_CELLS:
            raise QueryError(f"a map has from 1 to {MOST_CELLS} cells, not {cells}")
        ids, vectors = self._appearances(where)
        found = clustering.clusters(vectors, cells)
        columns = max(1, round(math.sqrt(len(found) * _MAP_PROPORTIONS)))
        if found:
            centres = np.array([vectors[rows].mean(axis=0) for rows in found])
            found = [found[place] for place in clustering.arranged(centres, columns)]
        scope = Scope(self._catalogue, where)
        return SimilarityMap(
            columns,
            [Selection(scope, ids[rows]) for rows in found],
            Selection(scope, ids[[rows[0] for rows in found]]),
        )

    def duplicates(self, where: Filter | None) -> list[list[Entry]]:
        catalogue = self._catalogue
        groups = duplicates.duplicate_groups(
            catalogue, self._layouts.of(catalogue.image_ids(where))
        )
        leaders = {image_id: group[0] for group in groups for image_id in group}
        suspects = [*leaders, *catalogue.repeated_image_ids()]
        files = defaultdict(list)
        for entry in catalogue.entries(image_ids=suspects, where=where):
            files[leaders.get(entry.image_id, entry.image_id)].append(entry)
        return [_largest_first(group) for group in files.values() if len(group) > 1]

    def duplicates_of(self, entry: Entry) -> list[Entry]:
        layouts = self._layouts.of(self._catalogue.image_ids())
        ids = [entry.image_id, *duplicates.duplicates_of(self._catalogue, layouts, entry.image_id)]
        found = self._catalogue.entries(image_ids=ids)
        return _largest_first([other for other in found if other.id != entry.id])

    def _appearances(self, where: Filter | None) -> Rows:
        return clustering.appearances(self._ranker.index(), self._catalogue.image_ids(where))


def _largest_first(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: -entry.width * entry.height)
