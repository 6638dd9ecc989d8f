"""Finds and reads the label map of an image, and the bounding boxes of its regions."""

import os
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from graindex.analysis.label_files import by_stem, likeliest_partners, read_paletted
from graindex.analysis.measuring.parts import BLOCK_SIDE
from graindex.analysis.segmentation.segments import Segmentation
from graindex.core.arrays import Integers, batches
from graindex.core.errors import ImageError
from graindex.core.walk import image_files
from graindex.indexer.decoding.picture import Box
from graindex.indexer.decoding.saving import LOSSY_SUFFIXES
from graindex.indexer.loader import ImageSource, load_original, probe

LabelSource: TypeAlias = ImageSource | Segmentation


class LabelMap(NamedTuple):
    """A label for each pixel, 0 where there is none.

    Attributes:
        values: (height, width).
        is_colour: the values are colours, as 0xRRGGBB.
    """

    values: Integers
    is_colour: bool

    def name(self, label: int) -> int | str:
        """A label as the output shows it: its number, or its colour as "#rrggbb"."""
        return f"#{label:06x}" if self.is_colour else label


class LabelMaps:
    """One label map for all images, or a folder of maps that pair with images by file stem."""

    def __init__(self, source: LabelSource) -> None:
        self._source = source.labels if isinstance(source, Segmentation) else source
        self._by_stem: dict[str, list[Path]] | None = None
        self._files: set[Path] = set()
        if not isinstance(source, str | os.PathLike):
            return
        files = [Path(source)]
        if os.path.isdir(source):  # noqa: PTH112 (never raises)
            files = image_files(source)
            if not files:
                raise ImageError(f"{source}: holds no label maps")
            self._by_stem = by_stem(files)
        else:
            probe(source)  # So that it fails once, and not for each image.
        self._files = {file.resolve() for file in files}

    def __contains__(self, file: Path) -> bool:
        return Path(os.path.realpath(file)) in self._files

    def read(self, name: str, page: int, shape: tuple[int, ...]) -> LabelMap:
        """The map of the image at the path `name`. A map of one page serves every page.

        Raises:
            ImageError: There is none, or it is unreadable or not of this (height, width).
        """
        source = self._source if self._by_stem is None else self._paired(name, self._by_stem)
        title = "the label map"
        if isinstance(source, str | os.PathLike):
            title = f"the label map {source}"
            if Path(source).suffix.lower() in LOSSY_SUFFIXES:
                raise ImageError(f"{name}: {title} is lossy, which blurs labels; save it as PNG")
        if isinstance(source, str | os.PathLike) and probe(source).pages > 1:
            samples = load_original(source, page=page).samples
        elif paletted := read_paletted(source):
            is_opaque = paletted.palette[:, 3] > 0
            samples = (paletted.indices * is_opaque[paletted.indices])[..., None]
        elif isinstance(source, np.ndarray) and source.ndim == 2:
            samples = source[..., None]
        else:
            samples = load_original(source).samples
        if samples.shape[:2] != shape:
            sizes = "{1}×{0} but the image is {3}×{2}".format(*samples.shape[:2], *shape)
            raise ImageError(f"{name}: {title} is {sizes}")
        if samples.dtype.kind == "f" and (samples != np.rint(samples)).any():
            raise ImageError(f"{name}: {title} holds values that are not whole numbers")
        labels = _label_map(samples.astype(np.int32) if samples.dtype.kind in "bf" else samples)
        if not labels.values.any():
            raise ImageError(f"{name}: {title} marks no region; 0 is unlabelled")
        return labels

    def _paired(self, name: str, named: dict[str, list[Path]]) -> Path:
        """The map with an image's stem."""
        image = Path(name)
        best = likeliest_partners(image, named.get(image.stem, []))
        if len(best) != 1:
            count = "several label maps" if best else "no label map"
            raise ImageError(f"{name}: {self._source!s} holds {count} named {image.stem}")
        return best[0]


def region_boxes(labels: Integers) -> dict[int, Box]:
    """The bounding box of each label but 0, in ascending order of label."""
    from scipy.ndimage import find_objects

    corners: dict[int, tuple[int, int, int, int]] = {}
    for band in batches(len(labels), max(1, BLOCK_SIDE**2 // labels.shape[1])):
        values = np.unique(labels[band])
        found = find_objects(np.searchsorted(values, labels[band]) + 1)
        for label, (rows, columns) in zip(values.tolist(), found, strict=True):
            left, top, right, _ = corners.get(label, (columns.start, band.start + rows.start, 0, 0))
            bottom = band.start + rows.stop
            corners[label] = min(left, columns.start), top, max(right, columns.stop), bottom
    return {
        label: Box(left, top, right - left, bottom - top)
        for label, (left, top, right, bottom) in sorted(corners.items())
        if label
    }


def _label_map(samples: Integers) -> LabelMap:
    """Turn (height, width, channels) samples into labels. Transparent pixels have none."""
    has_alpha = samples.shape[2] in (2, 4)
    colour = samples[..., :-1] if has_alpha else samples
    values = colour[..., 0]
    is_colour = any((colour[..., one] != values).any() for one in range(1, colour.shape[2]))
    if is_colour:
        values = np.zeros(values.shape, np.int32)
        for channel in np.moveaxis(colour, 2, 0):
            values <<= 8
            values |= channel >> 8 if channel.dtype == np.uint16 else channel
    return LabelMap(values * (samples[..., -1] > 0) if has_alpha else values, is_colour)
