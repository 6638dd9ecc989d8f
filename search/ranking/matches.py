"""Search results as users see them: files with their distances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from graindex.core.arrays import Integers
from graindex.indexer.catalogue.reader import Catalogue, Entry, Filter, Members
from graindex.indexer.catalogue.records import FieldValue
from graindex.indexer.decoding.picture import Box
from graindex.search.ranking.grouping import best_of_groups
from graindex.search.ranking.query import Ranking


@dataclass(frozen=True)
class Match:
    """One result of a search.

    Attributes:
        entry: the file, with its size, page and material. Of an item, its best image.
        distance: 0 for the query itself. Distances are comparable within one search.
        box: the part that matched: the whole image, its indexed region, or one tile.
        contributions: what each descriptor adds to the distance.
        missing: the descriptors that this image had to be ranked without.
        score: from 1 for the query itself down to 0, comparable between searches. From about 0.5
            up a match is close. No match scores more than the one before it.
    """

    entry: Entry
    distance: float
    box: Box
    contributions: Mapping[str, float]
    missing: tuple[str, ...] = ()
    score: float = field(kw_only=True)

    @property
    def path(self) -> Path:
        return self.entry.path

    @property
    def label(self) -> str | None:
        return self.entry.label

    @property
    def time(self) -> float | None:
        """For a shot of a clip, when the frame that matched is shown, in seconds."""
        return self.entry.time

    @property
    def item(self) -> str | None:
        return self.entry.item

    @property
    def fields(self) -> dict[str, FieldValue]:
        return self.entry.fields


class Matches(list[Match]):
    """The results of a search, best first.

    Attributes:
        remark: a sentence for the user if nothing is close, or the query holds no texture or was
            cut to a region; or None.
    """

    remark: str | None = None


def matches_of(
    catalogue: Catalogue,
    ranking: Ranking,
    *,
    where: Filter | None = None,
    first: Entry | None = None,
) -> list[Match]:
    """A match for each entry of each ranked image. Among copies, `first` leads."""
    members = ranked_members(catalogue, ranking, where, first)
    places, rows = best_of_groups(ranking.image_ids, members.image_id, members.entry_id)
    return as_matches(catalogue, ranking, places, catalogue.entries_of(members.some(rows), where))


def ranked_members(
    catalogue: Catalogue, ranking: Ranking, where: Filter | None, first: Entry | None
) -> Members:
    """The entries of the ranked images that pass a filter. Among copies, `first` leads."""
    members = catalogue.members(where, image_ids=ranking.image_ids)
    is_later = members.entry_id != (first.id if first else 0)
    return members.some(np.lexsort((is_later, members.image_id)))


def as_matches(
    catalogue: Catalogue, ranking: Ranking, places: Integers, entries: Sequence[Entry | None]
) -> list[Match]:
    """A match for each entry that is still indexed, given the place of its image in a ranking."""
    tile_ids = ranking.tile_ids[places]
    tiles = catalogue.crops(ids=tile_ids[tile_ids > 0])
    boxes = {id_: Box(*box) for id_, box in zip(tiles.id.tolist(), tiles.box.tolist(), strict=True)}
    names, distances = ranking.descriptors, ranking.distances.tolist()
    return [
        Match(
            entry,
            distances[place],
            boxes.get(ranking.tile_ids[place])
            or entry.region_box
            or Box(0, 0, entry.width, entry.height),
            dict(zip(names, ranking.parts[place].tolist(), strict=True)),
            tuple(name for name, lacks in zip(names, ranking.missing[place], strict=True) if lacks),
            score=float(ranking.scores[place]),
        )
        for place, entry in zip(places.tolist(), entries, strict=True)
        if entry
    ]
