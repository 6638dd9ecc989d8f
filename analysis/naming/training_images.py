"""Chooses the training images for naming, from a collection's labels or from a table of tags."""

import os
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from graindex.core.arrays import Flags
from graindex.core.errors import CollectionError, QueryError
from graindex.core.files import AnyPath
from graindex.core.text import read_csv
from graindex.indexer.catalogue.labels import HOW_TO_LABEL
from graindex.indexer.catalogue.listing import Listing
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.loader import load

Tags: TypeAlias = Mapping[AnyPath, Iterable[str]] | AnyPath
"""The materials of each file, or a CSV file whose rows are a path and its materials."""

_MOST_MATERIALS = {"cells": 1000, "regions": 100}
_IMAGES_PER_MATERIAL = 16


class TrainingImage(NamedTuple):
    """A file, the materials that are somewhere in it, and its id if it is indexed."""

    path: Path
    tags: tuple[str, ...]
    page: int = 0
    image_id: int | None = None
    bit_depth: int | None = None

    def picture(self) -> Picture:
        return load(self.path, page=self.page, bit_depth=self.bit_depth)

    def allowed(self, classes: Sequence[str]) -> Flags:
        """Which of the classes are among its tags, (classes,)."""
        return np.array([one in self.tags for one in classes])


def check_method(method: str) -> None:
    """Raise `QueryError` unless this is a method of naming."""
    if method not in _MOST_MATERIALS:
        raise QueryError(f"there is no method {method!r}; choose {' or '.join(_MOST_MATERIALS)}")


def classes_of(images: Iterable[TrainingImage]) -> tuple[str, ...]:
    """Every tag of some images once, sorted."""
    return tuple(sorted({tag for image in images for tag in image.tags}))


def tagged_images(tags: Tags, method: str) -> list[TrainingImage]:
    """Choose training images from a table of tags, at random but the same each time."""
    table = tags if isinstance(tags, Mapping) else _read_tags(Path(tags))
    images = [
        TrainingImage(Path(path), (some,) if isinstance(some, str) else tuple(set(some)))
        for path, some in table.items()
    ]
    random.Random(0).shuffle(images)
    return _within_quota(images, method)


def labelled_images(catalogue: Catalogue, method: str) -> list[TrainingImage]:
    """Choose training images from a collection, preferring files that are online.

    If the collection has no labels, the names of its PBR materials serve as labels.
    """
    entries = catalogue.entries(image_ids=_shortlist(catalogue))
    entries.sort(key=lambda entry: (not entry.online, _turn(entry.path)))
    names = [entry.label for entry in entries]
    if not any(names):
        names = [entry.material for entry in entries]
    images = [
        TrainingImage(entry.path, (name,), entry.page, entry.image_id, entry.bit_depth)
        for entry, name in zip(entries, names, strict=True)
        if name
    ]
    return _within_quota(images, method)


def _turn(path: AnyPath) -> int:
    """A hash of the file's name. In this order, a choice survives most changes to a collection."""
    return zlib.crc32(os.fsencode(os.path.basename(path)))  # noqa: PTH119 (`Path` is slow)


def _shortlist(catalogue: Catalogue) -> list[int] | None:
    """The images whose turn comes first in each label; None if all entries must be looked at."""
    if not all(root.online for root in catalogue.roots()):
        return None
    listing, by_label = Listing.of(catalogue), defaultdict(list)
    for row in sorted(range(len(listing.ids)), key=lambda row: _turn(listing.paths[row])):
        if label := listing.labels[row]:
            by_label[label].append(int(listing.image_ids[row]))
    return [one for some in by_label.values() for one in some[:_IMAGES_PER_MATERIAL]] or None


def _within_quota(images: Sequence[TrainingImage], method: str) -> list[TrainingImage]:
    """Keep the first 16 images of each material, or as few as 4 if there are many materials.

    Raises:
        CollectionError: There are fewer than two materials, or more than the method takes.
    """
    count, most = len(classes_of(images)), _MOST_MATERIALS[method]
    if count < 2:
        raise CollectionError(f"naming materials needs two labels or more; {HOW_TO_LABEL}")
    if count > most:
        raise CollectionError(f"the method {method} learns up to {most} labels, not {count:,}")
    quota, chosen = min(_IMAGES_PER_MATERIAL, 4 * most // count), []
    seen: Counter[str] = Counter()
    for image in images:
        if any(seen[tag] < quota for tag in image.tags):
            chosen.append(image)
            seen.update(image.tags)
    return chosen


def _read_tags(path: Path) -> dict[AnyPath, set[str]]:
    """Read a CSV file whose rows are a path, relative to the file's folder, and its materials.

    A first row that starts with `path` is a heading.
    """
    tags: dict[AnyPath, set[str]] = defaultdict(set)
    for number, (_, (name, *materials)) in enumerate(read_csv(path, delimiter=",")):
        if number or name.casefold() != "path":
            tags[path.parent / name].update(filter(None, map(str.strip, materials)))
    return tags
