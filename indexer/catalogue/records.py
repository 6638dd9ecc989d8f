"""The plain types that the catalogue takes and returns. Importing them loads no SQL."""

from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graindex.core.arrays import Flags, Integers, Pixels
from graindex.core.files import AnyPath
from graindex.core.text import clock_time
from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.decoding.video import Clip
from graindex.indexer.loader import load

FieldValue: TypeAlias = str | int | float


class Variant(NamedTuple):
    """What one row of a sheet says about a file: its item, and its values by field."""

    item: str | None
    fields: dict[str, FieldValue]


class Map(NamedTuple):
    """One file of a material, and what it holds: "colour", "normal", "preview" and so on."""

    role: str
    path: Path


class Span(NamedTuple):
    """When a shot starts and ends, in seconds from the start of its clip."""

    start: float
    end: float

    def __str__(self) -> str:
        return f"{clock_time(self.start)} to {clock_time(self.end)}"


class Shots(NamedTuple):
    """What a scan of a clip found: the span of each shot by page, and why some may be missing."""

    spans: dict[int, Span]
    cause: str | None


@dataclass
class Description:
    """What a worker computed for an image, and is to be stored.

    Attributes:
        size: (width, height) of the original.
        values: Encoded descriptor values, by the box of their crop and then by fingerprint.
        failures: A message for each descriptor that raised.
        tile_pixels: The picture from which to describe the tiles later, packed for the spool.
        outline: The region that was described in place of the whole image, if any.
    """

    size: tuple[int, int]
    values: dict[Box, dict[str, bytes]]
    thumbnail: bytes | None = None
    failures: list[str] = field(default_factory=list)
    tile_pixels: bytes | None = None
    outline: Outline | None = None

    @property
    def whole(self) -> Box:
        """The box of the crop that is not a tile."""
        return self.outline.box if self.outline else Box(0, 0, *self.size)


@dataclass(frozen=True)
class Entry:
    """A page of an indexed file or a shot of a clip: what a search returns.

    Attributes:
        page: Counted from 0. For a shot it is its `time` in milliseconds.
        image_id: Identifies the pixel content, so identical files have the same.
        online: False while its root is missing. Only its values and thumbnail are then available.
        material: The name of the material that it represents, if any.
        maps: Every file of that material, this one included.
        bit_depth: How many bits it was read as, if it has 16 and does not say how many are used.
        variants: The rows of sheets that name it; under a filter, those that pass. There are
            several if, say, two sizes of a tile share a photograph.
        shot: When it starts and ends, if it is a shot.
        region_box: Where the region lies by which the collection is indexed, if it was found.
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
    bit_depth: int | None = None
    variants: tuple[Variant, ...] = field(default=(), hash=False)
    shot: Span | None = None
    region_box: Box | None = None

    @property
    def time(self) -> float | None:
        """When its clip shows the frame that stands for this shot, in seconds; None for a still."""
        return self.page / 1000 if self.shot else None

    @property
    def clock_time(self) -> str | None:
        """`time` as a player shows it, such as "1:05.20"."""
        return None if self.time is None else clock_time(self.time)

    @property
    def item(self) -> str | None:
        """The product or specimen that it shows: that of its first variant."""
        return self.variants[0].item if self.variants else None

    @property
    def fields(self) -> dict[str, FieldValue]:
        """The values of its first variant, by field. Blank cells are left out."""
        return self.variants[0].fields if self.variants else {}

    def load(self, **options: Any) -> Picture:
        """Decode the file to the pixels that were indexed. The options are those of `load`."""
        return load(self.path, page=self.page, bit_depth=self.bit_depth, **options)

    def frames(self, start: float, end: float) -> Generator[tuple[float, Pixels], None, None]:
        """Yield (time, uint8 RGB) for each frame of its clip from `start` to `end`, in seconds."""
        for time, bgr in Clip(self.path).frames_from(start, end):
            yield time, bgr[..., ::-1]


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Conditions that an entry must all meet. One that is None does not apply.

    Attributes:
        labels: It has one of these. None among them stands for having no label.
        folder: It lies in or below this folder.
        min_side: Its shorter side has at least this many pixels.
        max_side: Its longer side has at most this many pixels.
        words: Each of these words occurs, in any case, in its label or its path below the root.
        fields: Conditions such as "price<40" or "finish=matt,satin", which one row meets together.
        item: It shows this item.
    """

    labels: Collection[str | None] | None = None
    folder: AnyPath | None = None
    min_side: int | None = None
    max_side: int | None = None
    words: str | None = None
    fields: Sequence[str] | None = None
    item: str | None = None

    def __post_init__(self) -> None:
        conditions = [self.fields] if isinstance(self.fields, str) else self.fields or ()
        object.__setattr__(self, "fields", tuple(conditions) or None)


class Members(NamedTuple):
    """Entries with their result groups, as parallel (n,) arrays in order of image id and path.

    An entry that belongs to several items occurs once for each.

    Attributes:
        group: Equal for entries that make one result. It is negative for an item. A shot stands
            alone, and any other entry with the pages of its file and the maps of its material.
    """

    entry_id: Integers
    image_id: Integers
    group: Integers

    def some(self, which: Flags | Integers | slice) -> "Members":
        """The members that a boolean mask, an array of positions or a slice selects."""
        return Members(self.entry_id[which], self.image_id[which], self.group[which])


class Crops(NamedTuple):
    """Whole images and tiles, as parallel (n,) arrays in order of crop id.

    Attributes:
        box: (n, 4): x, y, width and height, in pixels of the upright original.
    """

    id: Integers
    image_id: Integers
    is_whole: Flags
    box: Integers

    def some(self, which: Flags | Integers | slice) -> "Crops":
        """The crops that a boolean mask, an array of positions or a slice selects."""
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
