"""Turns whatever a user offers as an example into descriptor values."""

import os
from collections.abc import Sequence
from typing import TypeAlias

from graindex.indexer.catalogue import Catalogue, Entry
from graindex.indexer.descriptors.declaration import Descriptor
from graindex.indexer.loader import ImageSource, load
from graindex.matches import Match
from graindex.search.described import Described, describe, stored_images

Example: TypeAlias = ImageSource | Entry | Match | Described
"""An image, something from the collection, or what `Collection.example` gave."""

Examples: TypeAlias = Example | list[Example] | tuple[Example, ...]
AnyBox: TypeAlias = tuple[int, int, int, int]


def as_list(examples: Examples) -> list[Example]:
    return list(examples) if isinstance(examples, list | tuple) else [examples]


def entry_of(catalogue: Catalogue, example: Example) -> Entry | None:
    """The entry that an example is, or names by its path."""
    if isinstance(example, Match):
        return example.entry
    if isinstance(example, Entry):
        return example
    return catalogue.entry_at(example) if isinstance(example, str | os.PathLike) else None


def described(
    catalogue: Catalogue,
    example: Example,
    descriptors: Sequence[Descriptor],
    *,
    box: AnyBox | None = None,
    mask: ImageSource | None = None,
    name: str | None = None,
) -> Described:
    """An indexed image, or a copy of one, is not described again, even if its file is offline."""
    if isinstance(example, Described):
        return example
    entry = entry_of(catalogue, example)
    if box is None and mask is None:
        image_id = entry.image_id if entry else None
        if isinstance(example, str | os.PathLike) and os.path.lexists(example):
            image_id = catalogue.image_id_of(example)  # It may have changed since it was indexed.
        for stored in stored_images(
            catalogue, descriptors, [image_id] if image_id else []
        ).values():
            if stored.values:
                return stored
    if isinstance(example, Match | Entry):
        assert entry is not None
        return describe(load(entry.path, page=entry.page, box=box, mask=mask), descriptors)
    return describe(load(example, box=box, mask=mask, name=name), descriptors)
