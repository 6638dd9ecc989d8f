"""The good samples, and their features for the passes of learning."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from graindex.analysis.defects.margins import ANY_WIDTH, Allowance, Allowances, inside_margins
from graindex.analysis.defects.own_texture import spots
from graindex.analysis.defects.surface import Page, Section, Surface, load_overview
from graindex.analysis.defects.views import CELL, View
from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.progress import OnProgress
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.decoding.picture import Box
from graindex.indexer.loader import ImageSource


class ViewCells(NamedTuple):
    """The cells of a section in one view.

    Attributes:
        inside: (rows, columns), false where it is transparent.
        features: (cells inside, length).
        owners: (cells inside,). The cells with one owner are left out together.
    """

    inside: Flags
    features: Floats
    owners: Integers


class DescribedSection(NamedTuple):
    """A section's cells in each view, its `spots`, and the cells that count towards its score."""

    views: list[ViewCells]
    spots: Floats
    scored: Flags


@dataclass(frozen=True, eq=False)
class Sample:
    """One good image.

    Attributes:
        owner: its number, or None if it is the only sample. Its halves are then owners 0 and 1.
        cells: about how many it has.
        kept: its sections, if they are held in memory.
    """

    name: str
    page: Page
    owner: int | None
    cells: int
    views: Sequence[View]
    kept: list[DescribedSection] | None = None

    def sections(self) -> Iterator[DescribedSection]:
        """Describe each section, or give those that were kept."""
        if self.kept is not None:
            return iter(self.kept)
        surface = Surface.of(self.page, ANY_WIDTH)
        return (self._describe(one, surface) for one in surface.sections())

    def in_memory(self) -> Self:
        """This sample with its sections kept."""
        return replace(self, kept=list(self.sections()))

    def _describe(self, section: Section, surface: Surface) -> DescribedSection:
        picture, shape, core, _ = section
        cells = []
        for view in self.views:
            features, inside = view.cells(picture, shape)
            owners = self._owners(section, surface, inside.shape)
            cells.append(ViewCells(inside, features[inside], owners[inside]))
        scored = np.zeros(shape, np.bool_)
        scored[core] = picture.mask_at(shape)[core]
        return DescribedSection(cells, spots(picture, shape), scored)

    def _owners(self, section: Section, surface: Surface, shape: tuple[int, ...]) -> Integers:
        """The owner of each cell of a (rows, columns) grid over a section."""
        if self.owner is not None:
            return np.full(shape, self.owner)
        axis = int(np.argmax(surface.shape))
        first = section.place[axis].start - section.core[axis].start
        along = first + (np.indices(shape)[axis] + 0.5) * section.shape[axis] / shape[axis]
        return np.asarray(along > surface.shape[axis] / 2, np.intp)


def read_samples(
    images: Sequence[ImageSource], views: Sequence[View], progress: OnProgress
) -> tuple[list[Sample], Allowances]:
    """The distinct images and pages, and the margins that they show to be normal.

    All are decoded here, so that a bad file is reported early.
    """
    named = [
        (page.name(f"image {number}"), page)
        for number, image in enumerate(images, 1)
        for page in Page.all_of(image)
    ]
    pages = [page for _, page in named]
    found = in_threads(_outline, pages, "reading", progress, threads=FILES_AT_ONCE)
    first: dict[bytes, int] = {}
    for index, one in enumerate(found):
        first.setdefault(one.digest, index)
    samples = [
        Sample(
            *named[index],
            index if len(first) > 1 else None,
            math.prod(found[index].size) // CELL**2,
            views,
        )
        for index in first.values()
    ]
    return samples, Allowance.of([(one.size, one.box) for one in found])


class _Outline(NamedTuple):
    """The digest of an image's pixels, its (width, height), and the box within its margins."""

    digest: bytes
    size: tuple[int, int]
    box: Box


def _outline(page: Page) -> _Outline:
    overview = load_overview(page)
    digest = hashlib.sha256(overview.pixels.tobytes()).digest()
    return _Outline(digest, overview.size, inside_margins(overview, ANY_WIDTH)[0])
