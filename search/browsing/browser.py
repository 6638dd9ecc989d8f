"""Browsing without a query: by a measured quality, at random, in groups, or for duplicates."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, overload

import numpy as np

from graindex.core.arrays import Integers, batches
from graindex.core.errors import QueryError
from graindex.indexer.catalogue.reader import Catalogue, Entry, Filter
from graindex.indexer.catalogue.stored_values import held_descriptors, stored_images
from graindex.indexer.descriptors.base.declaration import with_language
from graindex.indexer.descriptors.measures import layout, qualities
from graindex.indexer.descriptors.measures.qualities import Qualities
from graindex.search.browsing import duplicates, grouping
from graindex.search.browsing.group_names import group_names
from graindex.search.browsing.stored_vectors import Rows, StoredVectors
from graindex.search.ranking.ranker import Ranker

MOST_CELLS = 1200

_MAP_PROPORTIONS = 2.0
_BATCH = 1000


class Selection(Sequence[Entry]):
    """Images in an order, read from the catalogue only when asked for.

    Of byte-for-byte copies, the first stands for all. A slice leaves out images that have left.

    Attributes:
        name: Of an automatic group, the words that set it apart, such as "wood, dark brown". It is
            empty if no word fits, or the collection has no descriptor that knows words.
    """

    def __init__(
        self, catalogue: Catalogue, image_ids: Integers, where: Filter | None, name: str = ""
    ) -> None:
        self.image_ids, self.name = image_ids, name
        self._catalogue, self._where = catalogue, where

    def __len__(self) -> int:
        return len(self.image_ids)

    def __repr__(self) -> str:
        return f"<Selection of {len(self)} images{self.name and ': '}{self.name}>"

    def __iter__(self) -> Iterator[Entry]:
        for batch in batches(len(self), _BATCH):
            yield from self[batch]

    def with_copies(self) -> list[Entry]:
        """Every file of these images, in order of path."""
        return self._catalogue.entries(image_ids=self.image_ids, where=self._where)

    @overload
    def __getitem__(self, which: int) -> Entry: ...
    @overload
    def __getitem__(self, which: slice) -> list[Entry]: ...
    def __getitem__(self, which: int | slice) -> Entry | list[Entry]:
        ids = np.atleast_1d(self.image_ids[which]).tolist()
        entries = self._catalogue.entries(image_ids=ids, where=self._where)
        firsts = {entry.image_id: entry for entry in reversed(entries)}
        found = [firsts[id_] for id_ in ids if id_ in firsts]
        return found if isinstance(which, slice) else found[0]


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
        return Selection(self._catalogue, np.append(ordered, unmeasured), where)

    def shuffled(self, where: Filter | None, seed: int) -> Selection:
        ids = self._catalogue.image_ids(where)
        lots = np.random.default_rng(seed).random(ids.max(initial=0) + 1)
        return Selection(self._catalogue, ids[lots[ids].argsort()], where)

    def groups(self, count: int | None, where: Filter | None) -> list[Selection]:
        if count is not None and count < 1:
            raise QueryError(f"count must be at least 1, not {count}")
        ids, vectors = self._appearances(where)
        found = grouping.clusters(vectors, count or grouping.natural_count(len(ids)))
        members = [ids[rows] for rows in found]
        descriptor = with_language(held_descriptors(self._catalogue))
        names = [""] * len(found)
        if descriptor:
            names = group_names(self._catalogue, descriptor, members)
        return [
            Selection(self._catalogue, image_ids, where, name)
            for image_ids, name in zip(members, names, strict=True)
        ]

    def similarity_map(self, cells: int, where: Filter | None) -> SimilarityMap:
        if not 1 <= cells <= MOST_CELLS:
            raise QueryError(f"a map has from 1 to {MOST_CELLS} cells, not {cells}")
        ids, vectors = self._appearances(where)
        found = grouping.clusters(vectors, cells)
        columns = max(1, round(math.sqrt(len(found) * _MAP_PROPORTIONS)))
        if found:
            centres = np.array([vectors[rows].mean(axis=0) for rows in found])
            found = [found[place] for place in grouping.arranged(centres, columns)]
        return SimilarityMap(
            columns,
            [Selection(self._catalogue, ids[rows], where) for rows in found],
            Selection(self._catalogue, ids[[rows[0] for rows in found]], where),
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
        return grouping.appearances(self._ranker.index(), self._catalogue.image_ids(where))


def _largest_first(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: -entry.width * entry.height)
