"""The labelled images that an evaluation scores, and which of them must be kept apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.errors import CollectionError, QueryError
from graindex.indexer.catalogue.labels import HOW_TO_LABEL
from graindex.indexer.catalogue.reader import Entry
from graindex.search.classification.classifiers import MOST_CLASSES

MAX_IMAGES = 100_000
BY_SUBFOLDER = "subfolder"


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct images. Everything else in an evaluation refers to them by their place here.

    Attributes:
        classes: sorted by name.
        targets: (n,), the class of each image.
        groups: (n,); a group is never divided by a split, and no answer to its own queries.
        families: (n,), equal for duplicates, which are no evidence about each other.
        as_published: score duplicates all the same, as a published protocol does.
    """

    entries: Sequence[Entry]
    classes: tuple[str, ...]
    targets: Integers
    groups: Integers
    families: Integers
    as_published: bool = False

    @classmethod
    def of(
        cls,
        entries: Sequence[Entry],
        groups: str | None = None,
        duplicates: Iterable[Sequence[Entry]] = (),
        *,
        as_published: bool = False,
    ) -> "Sample":
        """
        Args:
            entries: labelled, and one for each image.
            groups: `BY_SUBFOLDER`, or a regular expression that finds a group's name in a path.
        """
        labels = [entry.label or "" for entry in entries]
        if groups == BY_SUBFOLDER:
            # Folders make `cork/sample_a` a label, but here its last part names the group.
            folders = [entry.path.parent.name for entry in entries]
            labels = [a.removesuffix(f"/{b}") for a, b in zip(labels, folders, strict=True)]
        classes, targets = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise CollectionError(
                f"evaluating needs labelled images of at least two classes, not {len(classes)}: "
                f"{HOW_TO_LABEL}, or name a protocol"
            )
        if len(entries) > MAX_IMAGES or len(classes) > MOST_CLASSES:
            raise CollectionError(
                f"evaluating takes up to {MAX_IMAGES:,} labelled images in {MOST_CLASSES:,} "
                f"classes, not {len(entries):,} in {len(classes):,}"
            )
        family = {one.image_id: copies[0].image_id for copies in duplicates for one in copies}
        families = np.array([family.get(entry.image_id, entry.image_id) for entry in entries])
        names = tuple(classes.tolist())
        return cls(entries, names, targets, _groups(entries, groups), families, as_published)

    @cached_property
    def image_ids(self) -> Integers:
        return np.array([entry.image_id for entry in self.entries])

    @cached_property
    def counts(self) -> Integers:
        return np.bincount(self.targets)

    def label(self, image: int) -> str:
        return self.classes[int(self.targets[image])]

    def places(self, image_ids: Integers) -> Integers:
        """Where these images of the sample are."""
        return self._by_id[np.searchsorted(self.image_ids, image_ids, sorter=self._by_id)]

    def unrelated_to(self, image: int) -> Flags:
        """All but the image, its group and its duplicates."""
        apart: Flags = self.groups != self.groups[image]
        return apart if self.as_published else apart & (self.families != self.families[image])

    def among(self, classes: Iterable[str]) -> Flags:
        """(classes,), true for those that are named."""
        wanted = {classes} if isinstance(classes, str) else set(classes)
        if unknown := wanted.difference(self.classes):
            raise QueryError(f"no class is named {min(unknown)!r}")
        return np.array([name in wanted for name in self.classes])

    def class_means(self, images: Integers, values: Flags | Floats) -> list[float | None]:
        """The mean of one value per image, by class; None for a class with none of the images."""
        sums, counts = (
            np.bincount(self.targets[images], weights, len(self.classes)).tolist()
            for weights in (values, None)
        )
        return [total / n if n else None for total, n in zip(sums, counts, strict=True)]

    @cached_property
    def _by_id(self) -> Integers:
        return np.argsort(self.image_ids)


def copies_of_each(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Entries with identical content, together."""
    copies = defaultdict(list)
    for entry in entries:
        copies[entry.image_id].append(entry)
    return list(copies.values())


def _groups(entries: Sequence[Entry], rule: str | None) -> Integers:
    if rule is None:
        return np.arange(len(entries))
    if rule == BY_SUBFOLDER:
        return np.unique([entry.path.parent.name for entry in entries], return_inverse=True)[1]
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise QueryError(f"groups {rule!r} is not a regular expression: {error}") from error
    names = []
    for entry in entries:
        if not (found := pattern.search(entry.path.relative_to(entry.root).as_posix())):
            raise QueryError(f"{entry.path}: groups {rule!r} does not match its path")
        names.append("/".join(found.groups("")) or found[0])
    return np.unique(names, return_inverse=True)[1]
