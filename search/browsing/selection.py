"""Images or files in an order, which are read from the catalogue only when asked for."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np

from graindex.core.arrays import Integers, batches, ranges
from graindex.indexer.catalogue.reader import Catalogue, Entry, Filter

_BATCH = 1000


class Scope:
    """The entries that pass a filter. The selections of one request share it."""

    def __init__(self, catalogue: Catalogue, where: Filter | None) -> None:
        self.catalogue, self.where = catalogue, where

    @cached_property
    def copies(self) -> tuple[Integers, Integers]:
        """The sorted image ids, and the entry ids, of those entries that have identical copies."""
        found = self.catalogue.members(self.where, image_ids=self.catalogue.repeated_image_ids())
        firsts = np.sort(np.unique(found.entry_id, return_index=True)[1])  # Once for all its items.
        return found.image_id[firsts], found.entry_id[firsts]


class Selection(Sequence[Entry]):
    """Images in an order, read from the catalogue only when asked for.

    Of byte-for-byte copies, the first stands for all, until `with_copies` lists each. A slice
    leaves out images that have left.

    Attributes:
        name: Of an automatic group, the words that set it apart, such as "wood, dark brown". It is
            empty if no word fits, or the collection has no descriptor that knows words.
    """

    def __init__(
        self, scope: Scope, image_ids: Integers, name: str = "", entry_ids: Integers | None = None
    ) -> None:
        self.image_ids, self.name, self._scope = image_ids, name, scope
        self._entry_ids = np.zeros_like(image_ids) if entry_ids is None else entry_ids  # 0: first.

    def __len__(self) -> int:
        return len(self.image_ids)

    def __repr__(self) -> str:
        return f"<Selection of {len(self)} images{self.name and ': '}{self.name}>"

    def __iter__(self) -> Iterator[Entry]:
        for batch in batches(len(self), _BATCH):
            yield from self[batch]

    def with_copies(self) -> "Selection":
        """Every file of these images, with copies side by side.

        It holds the files that pass the filter now, and keeps them if their labels change.
        """
        of_copies, entry_ids = self._scope.copies
        start, end = (
            np.searchsorted(of_copies, self.image_ids, side) for side in ("left", "right")
        )
        counts = np.where(self._entry_ids, 1, np.maximum(end - start, 1))
        own = np.repeat(self._entry_ids, counts)
        places = ranges(start, counts)
        is_copy = np.repeat(end > start, counts) & (own == 0)
        own[is_copy] = entry_ids[places[is_copy]]
        unfiltered = Scope(self._scope.catalogue, None)
        return Selection(unfiltered, np.repeat(self.image_ids, counts), self.name, own)

    @overload
    def __getitem__(self, which: int) -> Entry: ...
    @overload
    def __getitem__(self, which: slice) -> list[Entry]: ...
    def __getitem__(self, which: int | slice) -> Entry | list[Entry]:
        ids, own = (np.atleast_1d(one[which]).tolist() for one in (self.image_ids, self._entry_ids))
        entries = self._scope.catalogue.entries(image_ids=ids, where=self._scope.where)
        by_ids = {(one.image_id, id_): one for one in reversed(entries) for id_ in (0, one.id)}
        found = [by_ids[pair] for pair in zip(ids, own, strict=True) if pair in by_ids]
        return found if isinstance(which, slice) else found[0]
