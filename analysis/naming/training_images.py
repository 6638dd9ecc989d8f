"""The images that materials are learnt from: those of a collection, or of a table of tags."""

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
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.loader import load

Tags: TypeAlias = Mapping[AnyPath, Iterable[str]] | AnyPath
"""The materials of each file, or a CSV file whose rows are a path and its materials."""

_MOST_MATERIALS = {"cells": 1000, "regions": 100}
_IMAGES_PER_MATERIAL = 16


class Lesson(NamedTuple):
    """An image, the materials that are somewhere in it, and its id if it is indexed."""

    path: Path
    tags: tuple[str, ...]
    page: int = 0
    image_id: int | None = None

    def picture(self) -> Picture:
        return load(self.path, page=self.page)

    def allowed(self, classes: Sequence[str]) -> Flags:
        return np.array([one in self.tags for one in classes])


def check_method(method: str) -> None:
    if method not in _MOST_MATERIALS:
        raise QueryError(f"there is no method {method!r}; choose {' or '.join(_MOST_MATERIALS)}")


def classes_of(lessons: Iterable[Lesson]) -> tuple[str, ...]:
    return tuple(sorted({tag for lesson in lessons for tag in lesson.tags}))


def tagged_lessons(tags: Tags, method: str) -> list[Lesson]:
    table = tags if isinstance(tags, Mapping) else _read_tags(Path(tags))
    lessons = [
        Lesson(Path(path), (some,) if isinstance(some, str) else tuple(set(some)))
        for path, some in table.items()
    ]
    random.Random(0).shuffle(lessons)
    return _first_few(lessons, method)


def labelled_lessons(catalogue: Catalogue, method: str) -> list[Lesson]:
    """A library with no labels teaches the names of its PBR materials."""
    entries = catalogue.entries()
    # Scrambled by name: the choice survives most changes, whatever the order of indexing.
    entries.sort(key=lambda entry: (not entry.online, zlib.crc32(os.fsencode(entry.path.name))))
    names = [entry.label for entry in entries]
    if not any(names):
        names = [entry.material for entry in entries]
    lessons = [
        Lesson(entry.path, (name,), entry.page, entry.image_id)
        for entry, name in zip(entries, names, strict=True)
        if name
    ]
    return _first_few(lessons, method)


def _first_few(lessons: Sequence[Lesson], method: str) -> list[Lesson]:
    """Of each material. The more materials there are, the fewer, down to four."""
    count, most = len(classes_of(lessons)), _MOST_MATERIALS[method]
    if count < 2:
        raise CollectionError(f"naming materials needs two labels or more; {HOW_TO_LABEL}")
    if count > most:
        raise CollectionError(f"the method {method} learns up to {most} labels, not {count:,}")
    quota, chosen = min(_IMAGES_PER_MATERIAL, 4 * most // count), []
    seen: Counter[str] = Counter()
    for lesson in lessons:
        if any(seen[tag] < quota for tag in lesson.tags):
            chosen.append(lesson)
            seen.update(lesson.tags)
    return chosen


def _read_tags(path: Path) -> dict[AnyPath, set[str]]:
    """Paths lead from the file's folder. A first row that starts with `path` is a heading."""
    tags: dict[AnyPath, set[str]] = defaultdict(set)
    for number, (_, (name, *materials)) in enumerate(read_csv(path, delimiter=",")):
        if number or name.casefold() != "path":
            tags[path.parent / name].update(filter(None, map(str.strip, materials)))
    return tags
