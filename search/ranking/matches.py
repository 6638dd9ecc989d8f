"""Search results as users see them: files with their distances."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from graindex.indexer.catalogue.reader import Catalogue, Entry, Filter
from graindex.indexer.decoding.picture import Box
from graindex.search.ranking.query import Ranking


@dataclass(frozen=True)
class Match:
    """One result of a search.

    Attributes:
        entry: the file, with its size, page and material.
        distance: 0 for the query itself. Distances are comparable within one search.
        box: the part that matched: the whole image, or one of its tiles.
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


class Matches(list[Match]):
    """The results of a search, best first.

    Attributes:
        remark: a sentence for the user if nothing is close or the query holds no texture; or None.
    """

    remark: str | None = None


def matches_of(
    catalogue: Catalogue,
    ranking: Ranking,
    *,
    where: Filter | None = None,
    first: Entry | None = None,
) -> list[Match]:
    """A match for each file of each ranked image. Among copies, `first` leads."""
    copies = defaultdict(list)
    entries = catalogue.entries(image_ids=ranking.image_ids, where=where)
    for entry in sorted(entries, key=lambda entry: first is None or entry.id != first.id):
        copies[entry.image_id].append(entry)
    tiles = catalogue.crops(ids=ranking.tile_ids[ranking.tile_ids > 0])
    boxes = {id_: Box(*box) for id_, box in zip(tiles.id.tolist(), tiles.box.tolist(), strict=True)}
    names, distances = ranking.descriptors, ranking.distances.tolist()
    return [
        Match(
            entry,
            distances[place],
            boxes.get(ranking.tile_ids[place], Box(0, 0, entry.width, entry.height)),
            dict(zip(names, ranking.parts[place].tolist(), strict=True)),
            tuple(name for name, lacks in zip(names, ranking.missing[place], strict=True) if lacks),
            score=float(ranking.scores[place]),
        )
        for place, image_id in enumerate(ranking.image_ids.tolist())
        for entry in copies[image_id]
    ]
