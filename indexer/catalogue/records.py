"""What the catalogue is asked and what it answers."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from graindex.core.arrays import Flags, Integers
from graindex.core.files import AnyPath


class Map(NamedTuple):
    """One file of a material, and what it holds: "colour", "normal", "preview" and so on."""

    role: str
    path: Path


@dataclass(frozen=True)
class Entry:
    """One page of a ranked file. Copies are separate entries with the same `image_id`.

    Attributes:
        online: false while its root is missing; it is then known by values and thumbnail alone.
        material: the name of the material that it stands for, if any.
        maps: every file of that material, this one included.
    """

    id: int
    path: Path
    page: int
    label: str | None
    image_id: int
    width: int
    height: int
    online: bool
    root: Path
    material: str | None = None
    maps: tuple[Map, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Conditions that an entry must all meet.

    Attributes:
        labels: it has one of these; None among them stands for having no label.
        folder: it lies in or below this folder.
        min_side: its shorter side has at least this many pixels.
        max_side: its longer side has at most this many.
    """

    labels: Collection[str | None] | None = None
    folder: AnyPath | None = None
    min_side: int | None = None
    max_side: int | None = None


class Crops(NamedTuple):
    """Parallel arrays in order of id. `box` is (n, 4): x, y, width, height."""

    id: Integers
    image_id: Integers
    is_whole: Flags
    box: Integers

    def some(self, which: Flags | Integers | slice) -> "Crops":
        return Crops(self.id[which], self.image_id[which], self.is_whole[which], self.box[which])


class Root(NamedTuple):
    """An indexed folder, whether the last run found it, and how many entries it has."""

    path: Path
    online: bool
    entries: int


class Skipped(NamedTuple):
    """A file or folder that was left out, wholly or for one descriptor, and why."""

    path: Path
    cause: str
