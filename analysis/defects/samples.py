"""The good samples and their features, for the passes of learning.

Features are kept between passes up to a fixed size. Beyond it they are computed again.
"""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graindex.analysis.defects.own_texture import spots
from graindex.analysis.defects.surface import Section, Surface, load_overview, name_of
from graindex.analysis.defects.views import View
from graindex.core.arrays import Flags, Floats, Integers
from graindex.core.progress import OnProgress
from graindex.core.threads import FILES_AT_ONCE, in_threads
from graindex.indexer.loader import ImageSource

_KEPT_CELLS = 100_000
"""Their features take about 420 MB."""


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


class _Allowance:
    """A count of cells that threads draw from."""

    def __init__(self, cells: int) -> None:
        self._cells, self._lock = cells, threading.Lock()

    def take(self, cells: int) -> bool:
        with self._lock:
            is_granted = cells <= self._cells
            self._cells -= cells * is_granted
            return is_granted


@dataclass(eq=False)
class Sample:
    """One good image.

    Attributes:
        owner: its number, or None if it is the only sample. Its halves are then owners 0 and 1.
    """

    name: str
    image: ImageSource
    owner: int | None
    views: Sequence[View]
    allowance: _Allowance
    _kept: list[DescribedSection] | None = None

    def sections(self) -> Iterator[DescribedSection]:
        """Describe each section, or give those that were kept."""
        if self._kept is None:
            surface = Surface.of(self.image)
            described = (self._describe(one, surface) for one in surface.sections())
            if not self.allowance.take(surface.shape[0] * surface.shape[1]):
                return described
            self._kept = list(described)
        return iter(self._kept)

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


class Samples:
    """The distinct good images. Each is read at once, so that a bad file is reported early."""

    def __init__(
        self, images: Sequence[ImageSource], views: Sequence[View], progress: OnProgress
    ) -> None:
        digests = in_threads(_digest, images, "reading", progress, threads=FILES_AT_ONCE)
        first: dict[bytes, int] = {}
        for index, digest in enumerate(digests):
            first.setdefault(digest, index)
        allowance, is_alone = _Allowance(_KEPT_CELLS), len(first) == 1
        self.views = views
        self.all = [
            Sample(name_of(images[i], i + 1), images[i], None if is_alone else i, views, allowance)
            for i in first.values()
        ]

    def spread(self, count: int) -> list[Sample]:
        """At most `count` samples, evenly spaced among all."""
        places = np.linspace(0, len(self.all) - 1, min(count, len(self.all)))
        return [self.all[round(place)] for place in places]


def _digest(image: ImageSource) -> bytes:
    return hashlib.sha256(load_overview(image).pixels.tobytes()).digest()
