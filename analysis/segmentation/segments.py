"""The public `segment`, which divides an image into regions of one texture, and its result."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.label_maps import enlarged, resampled
from graindex.analysis.overlays import Rgb, label_colours, label_overlay, with_parts
from graindex.analysis.parts.rectangles import Part
from graindex.analysis.segmentation import marks as marking
from graindex.analysis.segmentation.features import MAX_PIXELS, MAX_REGIONS, extract
from graindex.analysis.segmentation.methods import METHODS, partition
from graindex.analysis.segmentation.paints import source_name
from graindex.core.arrays import Flags, Integers
from graindex.core.errors import ImageError, QueryError
from graindex.indexer.decoding.picture import Box, Picture, shrunk_size
from graindex.indexer.loader import ImageSource, load

SEGMENTATION_METHODS = tuple(METHODS)
"""The first is the default."""

_BACKDROP_PIXELS = 1280 * 1280
_LEAST_REGION_PIXELS = 16 * 16
_FLAT_RANGE = 1e-5


class _RegionFields(NamedTuple):
    label: int
    share: float
    box: Box
    colour: str


class Region(_RegionFields):
    """One region of a segmentation. `Collection.search` takes it as its `mask`.

    Attributes:
        label: its value in `Segmentation.labels`.
        share: of the image's pixels, from 0 to 1.
        box: its bounding box.
        colour: its tint in overlays, as "#rrggbb".
    """

    _labels: Integers

    def to_mask(self) -> Flags:
        """Where it is in the image, (height, width)."""
        return np.asarray(self._labels == self.label)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result of `segment`: a label for every pixel.

    Attributes:
        labels: (height, width) of the upright image. Regions count from 1, the largest first, or
            have the values of their marks or examples. 0 is where the image is transparent.
        method: one of `SEGMENTATION_METHODS`, "marks" or "model".
        parts: the rectangles of those that the image shows, if a model of parts made it.
    """

    labels: Integers = field(repr=False)
    method: str
    _picture: Picture = field(repr=False)
    parts: list[Part] = field(default_factory=list)

    @cached_property
    def regions(self) -> list[Region]:
        """The regions in order of label. A region may be in several disconnected parts."""
        regions = []
        for label in filter(None, np.unique(self.labels).tolist()):
            mask = self.mask(label)
            share, box = (
                int(np.count_nonzero(mask)) / mask.size,
                cv2.boundingRect(mask.view(np.uint8)),
            )
            regions.append(Region(label, share, Box(*box), region_colour(label)))
            regions[-1]._labels = self.labels
        return regions

    def mask(self, label: int) -> Flags:
        """Where a region is, (height, width). `Collection.search` takes this as its `mask`."""
        return np.asarray(self.labels == label)

    def overlay(self, *, only: int | None = None, max_pixels: int = MAX_PIXELS) -> Rgb:
        """The regions and parts over the image: (height, width, 3) uint8, by default its size.

        Args:
            only: a label; the other regions are darkened.
        """
        labels = self.labels
        if labels.size > max_pixels:
            labels = resampled(labels, shrunk_size(*self._picture.size, max_pixels))
        shown = labels if only is None else labels * (labels == only)
        overlay = label_overlay(self._picture, shown, fine=self.method == "model")
        parts = [one for one in self.parts if only in (None, one.label)]
        return with_parts(overlay, parts, self._picture.size)


def region_colour(label: int) -> str:
    """A label's tint in overlays, as "#rrggbb"."""
    return f"#{label_colours(label + 1)[label].tobytes().hex()}"


def segment(
    image: ImageSource | Picture,
    *,
    regions: int | None = None,
    method: str | None = None,
    marks: ImageSource | None = None,
) -> Segmentation:
    """Divide an image into regions of one texture each. The same input gives the same result.

    Args:
        regions: how many; by default as many as there seem to be.
        method: "merge", the default; "ncut", "kmeans" or "meanshift".
        marks: an image of the same size, with strokes of one value or colour in each region and 0
            elsewhere. It takes the place of `regions` and `method`.

    Raises:
        ImageError: The image or the marks are unreadable, or do not fit each other.
        QueryError: The options contradict each other, or there cannot be that many regions.
    """
    _check_options(regions, method, marks)
    name = source_name(image, "image")
    picture = image if isinstance(image, Picture) else load(image, max_pixels=_BACKDROP_PIXELS)
    width, height = picture.size
    check_size(picture.size, name)
    most = max(1, width * height // _LEAST_REGION_PIXELS)
    if regions and regions > most:
        raise QueryError(
            f"{name}: {width}×{height} is too small for {regions} regions, only {most}"
        )
    strokes = None if marks is None else marking.read_marks(marks, picture.size)
    method = "marks" if strokes else method or SEGMENTATION_METHODS[0]
    is_flat = _is_flat(picture)
    if is_flat and (strokes or (regions or 1) > 1):
        raise ImageError(f"{name}: it is one flat colour, so nothing tells regions apart")

    labels: Integers
    if strokes:
        labels = marking.segment(extract(picture), strokes)
    elif is_flat or 1 in (regions, most):
        labels = np.ones((height, width), np.uint8)
    else:
        labels = partition(extract(picture), method, regions)
    if picture.mask is not None:
        labels *= enlarged(picture.mask.view(np.uint8), picture.size)
    return Segmentation(labels, method, picture)


def check_size(size: tuple[int, int], name: str) -> None:
    """Raise an `ImageError` if an image of this (width, height) is too large for a label map."""
    width, height = size
    if width * height > MAX_PIXELS:
        raise ImageError(f"{name}: {width}×{height} is past the limit of {MAX_PIXELS:,} pixels")


def _check_options(regions: int | None, method: str | None, marks: ImageSource | None) -> None:
    if marks is not None and (regions is not None or method is not None):
        raise QueryError("marks set the regions and the method; give neither with them")
    if method is not None and method not in METHODS:
        raise QueryError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if regions is not None and not (isinstance(regions, Integral) and 1 <= regions <= MAX_REGIONS):
        raise QueryError(f"regions must be a whole number from 1 to {MAX_REGIONS}, not {regions}")


def _is_flat(picture: Picture) -> bool:
    pixels = picture.pixels
    return bool(np.abs(pixels - pixels[0, 0]).max() < _FLAT_RANGE)
