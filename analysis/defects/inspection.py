"""The result of inspecting an image: its score, its heat map and its defects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from graindex.analysis.defects.surface import OVERVIEW_PIXELS
from graindex.core.arrays import Floats, Pixels
from graindex.core.errors import ImageError
from graindex.indexer.decoding.picture import Box, resize
from graindex.indexer.loader import ImageSource, load

_EXTENT = 0.85
"""A defect extends over adjoining cells above this share of the mean of threshold and bar."""

_RED, _AMBER, _BLUE = (255, 32, 32), (255, 190, 0), (0, 114, 178)


class Defect(NamedTuple):
    """One connected area of high scores. It can reach two cells of 14 pixels beyond a defect.

    Attributes:
        box: in pixels of the upright image.
        area: in square pixels.
        score: the highest of its cells.
    """

    box: Box
    area: int
    score: float


@dataclass(frozen=True, eq=False)
class Inspection:
    """What was found in one image. For a TIFF file of several pages, it is that of the worst.

    Attributes:
        image: as it was given. `overlay` reads it again.
        size: the image's (width, height).
        box: the part that was inspected, which leaves out the margins.
        cells: (rows, columns), the score of each cell of that part.
        threshold: the highest score that passes.
        page: the page's number from 0, or None if the image has no others.
        other_pages: the inspections of the file's other pages.
        errors: one for each page that could not be inspected.
    """

    image: ImageSource = field(repr=False)
    size: tuple[int, int]
    box: Box
    cells: Floats = field(repr=False)
    threshold: float
    page: int | None = None
    other_pages: Sequence["Inspection"] = field(default=(), repr=False)
    errors: Sequence[ImageError] = field(default=(), repr=False)

    @property
    def pages(self) -> list["Inspection"]:
        """An inspection of each page alone, in order. Most images have one."""
        alone = replace(self, other_pages=(), errors=())
        return sorted([alone, *self.other_pages], key=lambda one: one.page or 0)

    @property
    def score(self) -> float:
        """The highest score of a cell: 0 if all are as usual, and near 1 for a good image."""
        return float(self.cells.max())

    @property
    def defective(self) -> bool:
        return self.score > self.threshold

    @property
    def peak(self) -> tuple[int, int]:
        """The pixel (x, y) at the centre of the cell with the highest score."""
        row, column = divmod(int(self.cells.argmax()), self.cells.shape[1])
        return self._pixel(column + 0.5, row + 0.5)

    @property
    def heat(self) -> Floats:
        """(height, width) float32: the scores interpolated to every pixel, and 0 in the margins."""
        return self.heat_at(self.size)

    @cached_property
    def regions(self) -> list[Defect]:
        """The defects, the worst first. There are none unless the image is `defective`.

        A piece from another batch scores somewhat high all over, and its grain would count as
        dozens of defects. So every defect but the worst must reach a higher bar: the threshold plus
        the median cell's score. Nothing is added if the median is itself above the threshold.
        """
        if not self.defective:
            return []
        median = float(np.median(self.cells))
        bar = min(self.threshold + median * (median < self.threshold), self.score)
        raised = (self.cells > _EXTENT * (self.threshold + bar) / 2).astype(np.uint8)
        count, labels, statistics, _ = cv2.connectedComponentsWithStats(raised, connectivity=8)
        peaks = np.zeros(count, np.float32)
        np.maximum.at(peaks, np.asarray(labels, np.intp), self.cells)
        cell_area = self.box.width * self.box.height / self.cells.size
        defects = []
        for (column, row, across, down, cells), peak in zip(
            statistics.tolist(), peaks.tolist(), strict=True
        ):
            if peak >= bar:
                x, y = self._pixel(column, row)
                right, bottom = self._pixel(column + across, row + down)
                box = Box(x, y, right - x, bottom - y)
                defects.append(Defect(box, round(cells * cell_area), peak))
        return sorted(defects, key=lambda defect: -defect.score)

    def heat_at(self, size: tuple[int, int]) -> Floats:
        """`heat` for the image resized to (width, height)."""
        heat = np.zeros(size[::-1], np.float32)
        inside = heat[self._window(self.box, size)]
        inside[:] = resize(self.cells, inside.shape[1], inside.shape[0])
        return heat

    def overlay(self, max_pixels: int = 2 * OVERVIEW_PIXELS) -> Pixels:
        """The image in grey, with high scores amber, margins blue and defects boxed in red."""
        grey = load(self.image, page=self.page or 0, max_pixels=max_pixels).grey
        size = grey.shape[1], grey.shape[0]
        tint = np.full((*grey.shape, 3), _BLUE, np.float32)
        opacity = np.full(grey.shape, 0.3, np.float32)
        inside = self._window(self.box, size)
        tint[inside] = _AMBER
        opacity[inside] = np.interp(
            self.heat_at(size)[inside] / self.threshold, (0.7, 1.3), (0, 0.4)
        )
        blend = 255 * (grey * (1 - opacity))[..., None] + tint * opacity[..., None]
        overlay: Pixels = blend.round().astype(np.uint8)
        for defect in self.regions:
            rows, columns = self._window(defect.box, size)
            corners = (columns.start, rows.start), (columns.stop - 1, rows.stop - 1)
            cv2.rectangle(overlay, *corners, _RED, 2)
        return overlay

    def to_dict(self) -> dict[str, Any]:
        """What `inspect --json` prints of it."""
        return {
            "page": self.page or 0,
            "score": self.score,
            "threshold": self.threshold,
            "defective": self.defective,
            "peak": list(self.peak),
            "inspected": self.box._asdict(),
            "regions": [{**one._asdict(), "box": one.box._asdict()} for one in self.regions],
        }

    def _pixel(self, column: float, row: float) -> tuple[int, int]:
        """The (x, y) of a point that is given in cells."""
        (x, y, width, height), (rows, columns) = self.box, self.cells.shape
        return x + round(column * width / columns), y + round(row * height / rows)

    def _window(self, box: Box, size: tuple[int, int]) -> tuple[slice, slice]:
        """The rows and columns (at least one) under a box, in the image resized to `size`."""
        left, top = (
            start * new // old for start, new, old in zip(box, size, self.size, strict=False)
        )
        right = max(left + 1, (box.x + box.width) * size[0] // self.size[0])
        bottom = max(top + 1, (box.y + box.height) * size[1] // self.size[1])
        return slice(top, bottom), slice(left, right)
