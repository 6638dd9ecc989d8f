"""A summary of what a collection holds."""

from dataclasses import dataclass
from pathlib import Path

from graindex.indexer.catalogue.reader import Catalogue, Root, Skipped
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.forms import Metric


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

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Info":
        """Read the summary from a catalogue."""
        held = held_descriptors(catalogue)
        return cls(
            folder=catalogue.folder,
            images=catalogue.count(),
            bytes_on_disk=sum(file.stat().st_size for file in catalogue.folder.glob("*.*")),
            roots=catalogue.roots(),
            labels=catalogue.label_counts(),
            descriptors={one.name: catalogue.count_described(one.fingerprint) for one in held},
            metrics={one.name: one.form.metrics for one in held},
            skipped=catalogue.skipped(),
            waiting=catalogue.count_waiting(),
            other_files=catalogue.other_files(),
            bit_depth=catalogue.bit_depth(),
        )
