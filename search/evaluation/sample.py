"""The labelled images that an evaluation scores, with their classes, groups and duplicates."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.errors import CollectionError, QueryError
from graindex.indexer.catalogue.fields.cells import folded
from graindex.indexer.catalogue.fields.known import values_of
from graindex.indexer.catalogue.labels import HOW_TO_LABEL
from graindex.indexer.catalogue.reader import Entry
from graindex.search.classification.classifiers import MOST_CLASSES

BY_SUBFOLDER = "subfolder"


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled images of distinct content. An evaluation refers to each by its index here.

    Attributes:
        entries: One entry for each image.
        classes: The class names, sorted.
        targets: (images,), the index of each image's class.
        groups: (images,), a group number. No split divides a group, and a query's own group is
            left out of its results.
        originals: (images,), an image id that is equal for duplicates in another size or format.
        as_published: Whether duplicates are scored against each other, as published protocols do.
    """

    entries: Sequence[Entry]
    classes: tuple[str, ...]
    targets: Integers
    groups: Integers
    originals: Integers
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
        """Build a sample from labelled entries, one for each image.

        Args:
            groups: As `Plan.groups`.
            duplicates: The groups of entries that show the same picture.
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
        if len(classes) > MOST_CLASSES:
            raise CollectionError(
                f"evaluating takes up to {MOST_CLASSES:,} classes, not {len(classes):,}"
            )
        original = {one.image_id: copies[0].image_id for copies in duplicates for one in copies}
        originals = np.array([original.get(entry.image_id, entry.image_id) for entry in entries])
        names = tuple(classes.tolist())
        return cls(entries, names, targets, _groups(entries, groups), originals, as_published)

    def take(self, images: Integers) -> "Sample":
        """Some of these images, among which every class has one."""
        return replace(
            self,
            entries=[self.entries[image] for image in images.tolist()],
            targets=self.targets[images],
            groups=np.unique(self.groups[images], return_inverse=True)[1],
            originals=self.originals[images],
        )

    @cached_property
    def image_ids(self) -> Integers:
        return np.array([entry.image_id for entry in self.entries])

    @cached_property
    def counts(self) -> Integers:
        """(classes,), the number of images in each class."""
        return np.bincount(self.targets)

    @property
    def halves(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The first and the second half of `classes`."""
        middle = len(self.classes) // 2
        return self.classes[:middle], self.classes[middle:]

    def path(self, image: int) -> str:
        return os.fspath(self.entries[image].path)

    def label(self, image: int) -> str:
        return self.classes[int(self.targets[image])]

    def indices(self, image_ids: Integers) -> Integers:
        """The index in the sample of each of these catalogue ids, which must all be in it."""
        return self._by_id[np.searchsorted(self.image_ids, image_ids, sorter=self._by_id)]

    def unrelated_to(self, image: int) -> Flags:
        """(images,), false for this image, its group and, unless `as_published`, its duplicates."""
        apart: Flags = self.groups != self.groups[image]
        return apart if self.as_published else apart & (self.originals != self.originals[image])

    def among(self, classes: Iterable[str]) -> Flags:
        """(classes,), true for the classes with these names."""
        wanted = {classes} if isinstance(classes, str) else set(classes)
        if unknown := wanted.difference(self.classes):
            raise QueryError(f"no class is named {min(unknown)!r}")
        return np.array([name in wanted for name in self.classes])

    def class_means(self, images: Integers, values: Flags | Floats) -> list[float | None]:
        """Average one value for each of `images` by class. A class with none of them gets None."""
        sums, counts = (
            np.bincount(self.targets[images], weights, len(self.classes)).tolist()
            for weights in (values, None)
        )
        return [total / n if n else None for total, n in zip(sums, counts, strict=True)]

    @cached_property
    def _by_id(self) -> Integers:
        return np.argsort(self.image_ids)


def copies_of_each(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Group entries by their image, so that files of identical content are together."""
    copies = defaultdict(list)
    for entry in entries:
        copies[entry.image_id].append(entry)
    return list(copies.values())


def classes_by_group(groups: Integers, targets: Integers) -> dict[int, Counter[int]]:
    """For each group, how many of its images each class has."""
    members: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for group, target in zip(groups.tolist(), targets.tolist(), strict=True):
        members[group][target] += 1
    return members


def _groups(entries: Sequence[Entry], rule: str | None) -> Integers:
    """(entries,), the number of each entry's group. Without a rule, each is a group of its own."""
    if rule is None:
        return np.arange(len(entries))
    if rule == BY_SUBFOLDER:
        return np.unique([entry.path.parent.name for entry in entries], return_inverse=True)[1]
    if (values := values_of(rule, entries)) is not None:
        if None in values:
            raise QueryError(f"{entries[values.index(None)].path}: has no {rule} to group it by")
        return np.unique([folded(str(value)) for value in values], return_inverse=True)[1]
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise QueryError(f"groups {rule!r} is not a regular expression: {error}") from error
    names = []
    for entry in entries:
        if not (found := pattern.search(entry.path.relative_to(entry.root).as_posix())):
            raise QueryError(
                f"{entry.path}: groups {rule!r} is no field, and does not match its path"
            )
        names.append("/".join(found.groups("")) or found[0])
    return np.unique(names, return_inverse=True)[1]
