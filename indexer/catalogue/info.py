"""A summary of what a collection holds, and of what indexing has left out or still has to do."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import func, select

from graindex.indexer.catalogue.queries import whole_crops
from graindex.indexer.catalogue.reader import Catalogue, Root, Skipped
from graindex.indexer.catalogue.schema import (
    ONLINE_FILES,
    State,
    descriptors,
    entries,
    files,
    images,
    other_files,
    outlines,
    values,
)
from graindex.indexer.catalogue.sql import as_path, at_or_below
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.decoding.video import VIDEO_SUFFIXES
from graindex.indexer.descriptors.base.forms import Metric
from graindex.indexer.descriptors.base.registry import default_descriptors


class Lacking(NamedTuple):
    """A descriptor that `index` can add, how many images lack it, and the size of its weights."""

    descriptor: str
    images: int
    download_bytes: int


@dataclass(frozen=True)
class Info:
    """The size, roots, labels, descriptors and skipped files of a collection.

    Attributes:
        images: The number of entries. A material counts once.
        labels: The number of entries with each label.
        descriptors: The number of distinct images that have each descriptor.
        metrics: The metrics that each descriptor offers, its default first.
        waiting: Files that an unfinished indexing run has found, and not read yet.
        other_files: How many files are not images, by extension, most common first.
        bit_depth: How many bits 16-bit files are read as if they do not say; None without any.
        lacking: The default descriptors, such as `semantic`, that images have yet to be given.
        videos: Whether the shots of clips are indexed.
        unread_clips: How many of the `other_files` are clips.
        region: The name of the learnt region by which the images are described, if any.
        without_region: The files in which it was not found. They are described whole.
    """

    folder: Path
    images: int
    bytes_on_disk: int
    roots: list[Root]
    labels: dict[str, int]
    descriptors: dict[str, int]
    metrics: dict[str, tuple[Metric, ...]]
    skipped: list[Skipped]
    waiting: int
    other_files: dict[str, int]
    bit_depth: int | None
    lacking: list[Lacking]
    videos: bool
    unread_clips: int
    region: str | None
    without_region: list[Path]

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Info":
        """Read the summary from a catalogue."""
        held = held_descriptors(catalogue)
        described = count_described(catalogue)
        counts = {one.name: described[one.fingerprint] for one in held}
        others, region = count_other_files(catalogue), catalogue.region_name()
        return cls(
            folder=catalogue.folder,
            images=catalogue.count(),
            bytes_on_disk=_bytes_in(catalogue.folder),
            roots=catalogue.roots(),
            labels=catalogue.label_counts(),
            descriptors=counts,
            metrics={one.name: one.form.metrics for one in held},
            skipped=catalogue.skipped(),
            waiting=count_waiting(catalogue),
            other_files=others,
            bit_depth=catalogue.bit_depth(),
            lacking=_lacking(catalogue, counts),
            videos=catalogue.has_videos(),
            unread_clips=count_clips(others),
            region=region.name if region else None,
            without_region=without_region(catalogue),
        )


def count_described(catalogue: Catalogue) -> Counter[str]:
    """By fingerprint, the number of whole images that have a value."""
    ids = dict(catalogue.rows(select(descriptors.c.fingerprint, descriptors.c.id)))
    if not ids:
        return Counter()
    # One pass that counts each descriptor, where `GROUP BY` would sort all the rows first.
    counts = (func.count().filter(values.c.descriptor_id == id_) for id_ in ids.values())
    [row] = catalogue.rows(select(*counts).where(values.c.region_id.in_(whole_crops())))
    return Counter(dict(zip(ids, row, strict=True)))


def count_waiting(catalogue: Catalogue) -> int:
    """The number of files that have been found, and are still to be read."""
    return int(catalogue.scalar(select(func.count()).where(files.c.state == State.PENDING)))


def is_unfinished(catalogue: Catalogue) -> bool:
    """Whether files wait, or an online image has never been through the last pass of indexing."""
    online = select(entries.c.id).select_from(entries.join(ONLINE_FILES))
    online = online.where(entries.c.image_id == images.c.id)
    untiled = select(images.c.id).where(images.c.tile_recipe == "", online.exists())
    return bool(count_waiting(catalogue) or catalogue.scalar(untiled.limit(1)))


def without_region(catalogue: Catalogue) -> list[Path]:
    """The sorted files with an image in which the collection's region was not found."""
    if not catalogue.region_name():
        return []
    query = select(files.c.path).join(entries).distinct().order_by(files.c.path)
    query = query.where(entries.c.image_id.not_in(select(outlines.c.image_id)))
    return [as_path(path) for (path,) in catalogue.rows(query)]


def count_other_files(catalogue: Catalogue, within: Sequence[Path] | None = None) -> dict[str, int]:
    """How many files that are not images were found, by extension, most common first."""
    if catalogue.format() == 1:
        return {}
    query = select(other_files.c.suffix, func.sum(other_files.c.number)).group_by("suffix")
    counts: Counter[str] = Counter()
    for folder in [None] if within is None else within:
        inside = [at_or_below(other_files.c.folder, folder)] if folder else []
        counts.update(dict(catalogue.rows(query.where(*inside))))
    return dict(counts.most_common())


def count_clips(by_suffix: Mapping[str, int]) -> int:
    """How many of some files, counted by extension, are clips."""
    return sum(by_suffix.get(suffix, 0) for suffix in VIDEO_SUFFIXES)


def _bytes_in(folder: Path) -> int:
    total = 0
    for file in folder.glob("*.*"):
        with suppress(FileNotFoundError):  # Another process may just have replaced a cache.
            total += file.stat().st_size
    return total


def _lacking(catalogue: Catalogue, counts: Mapping[str, int]) -> list[Lacking]:
    """The default descriptors of the later pass that fewer images have than have some other.

    One whose name a user's own descriptor has taken cannot be added, and is left out.
    """
    names, most = catalogue.descriptor_names(), max(counts.values(), default=0)
    taken = [name for one in catalogue.descriptor_sources() if (name := names.get(one)) != one]
    return [
        Lacking(one.name, images, sum(file.size for file in one.downloads))
        for one in default_descriptors()
        if one.later and one.name not in taken and (images := most - counts.get(one.name, 0))
    ]
