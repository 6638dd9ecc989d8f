"""A summary of what a collection holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from graindex.indexer.catalogue.reader import Catalogue, Root, Skipped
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
        bit_depth: That at which 16-bit files that state none are read, if there are such files.
        lacking: The default descriptors of a later pass that some or all images do not have.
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
        counts = {one.name: catalogue.count_described(one.fingerprint) for one in held}
        others, region = catalogue.other_files(), catalogue.region_name()
        return cls(
            folder=catalogue.folder,
            images=catalogue.count(),
            bytes_on_disk=sum(file.stat().st_size for file in catalogue.folder.glob("*.*")),
            roots=catalogue.roots(),
            labels=catalogue.label_counts(),
            descriptors=counts,
            metrics={one.name: one.form.metrics for one in held},
            skipped=catalogue.skipped(),
            waiting=catalogue.count_waiting(),
            other_files=others,
            bit_depth=catalogue.bit_depth(),
            lacking=_lacking(catalogue, counts),
            videos=catalogue.has_videos(),
            unread_clips=count_clips(others),
            region=region.name if region else None,
            without_region=catalogue.without_region(),
        )


def count_clips(by_suffix: Mapping[str, int]) -> int:
    """How many of some files, counted by extension, are clips."""
    return sum(by_suffix.get(suffix, 0) for suffix in VIDEO_SUFFIXES)


def _lacking(catalogue: Catalogue, counts: Mapping[str, int]) -> list[Lacking]:
    """The `later` defaults with fewer images than `counts` has at most, unless a name is taken."""
    names, most = catalogue.descriptor_names(), max(counts.values(), default=0)
    taken = [name for one in catalogue.descriptor_sources() if (name := names.get(one)) != one]
    return [
        Lacking(one.name, images, sum(file.size for file in one.downloads))
        for one in default_descriptors()
        if one.later and one.name not in taken and (images := most - counts.get(one.name, 0))
    ]
