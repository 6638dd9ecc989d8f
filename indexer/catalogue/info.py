"""What a collection holds."""

from dataclasses import dataclass
from pathlib import Path

from graindex.indexer.catalogue.reader import Catalogue, Root, Skipped
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.forms import Metric


@dataclass(frozen=True)
class Info:
    """
    Attributes:
        images: ranked files; a material counts once.
        labels: how many of them have each label.
        descriptors: how many distinct images have each descriptor.
        metrics: those that each descriptor offers, its default first.
    """

    folder: Path
    images: int
    bytes_on_disk: int
    roots: list[Root]
    labels: dict[str, int]
    descriptors: dict[str, int]
    metrics: dict[str, tuple[Metric, ...]]
    skipped: list[Skipped]

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Info":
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
        )
