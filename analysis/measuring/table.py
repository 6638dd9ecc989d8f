"""The public `measure`, which gives a row of numbers for each image, region or window."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
from PIL import Image

from graindex.analysis.measuring.columns import MEASURED_COLUMNS, measure_part, measure_region
from graindex.analysis.measuring.labels import LabelMaps, LabelSource, region_boxes
from graindex.analysis.measuring.parts import Part
from graindex.analysis.measuring.units import Units
from graindex.core.errors import ImageError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.core.text import csv_bytes
from graindex.indexer.decoding.picture import Box
from graindex.indexer.decoding.pixel_size import recorded_pixel_size
from graindex.indexer.decoding.sources import Outlined
from graindex.indexer.loader import ImageSource, load_luma, probe
from graindex.indexer.pipeline.extraction import greatest_bit_depth
from graindex.search.classification.each_file import files_of, for_each_file

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Measurements:
    """The result of `measure`. docs/measuring.md defines the columns.

    Attributes:
        rows: a dictionary of all the `columns` for each; None where nothing could be measured.
        errors: one for each file or page that was left out.
    """

    columns: ClassVar[tuple[str, ...]] = (
        *("path", "page", "region", *Box._fields),
        *("unit", "pixel_width", "pixel_height"),
        *MEASURED_COLUMNS,
    )

    rows: list[Row] = field(default_factory=list, repr=False)
    errors: list[ImageError] = field(default_factory=list)

    def csv(self) -> bytes:
        """The content of a CSV file with a header. What could not be measured is empty."""
        return csv_bytes([self.columns, *(row.values() for row in self.rows)])


def measure(
    images: ImageSource | Iterable[AnyPath],
    *,
    labels: LabelSource | None = None,
    window: int | str | None = None,
    pixel_size: str | None = None,
    unit: str | None = None,
    bit_depth: int | None = None,
    progress: OnProgress | None = None,
) -> Measurements:
    """Measure the texture of each image, region or window, at the image's own resolution.

    Args:
        images: one image, or paths of files and folders. Every page of a TIFF file is measured.
        labels: for a row per region: a label map, a `Segmentation`, or a folder of label maps that
            pair with the images by file stem. 0 is unlabelled.
        window: for a row per window, its size: 128, "128x64" or "50um". With `labels`, each
            region in each window gets a row.
        pixel_size: such as "0.25um", "0.25x0.5um" or "600dpi". By default a TIFF file's own.
        unit: of all lengths, such as "mm" or "px". By default that of `pixel_size`, "um" for a file
            that states its own, and "px" for any other.
        bit_depth: the bits in use in 16-bit images whose header does not say. By default the least
            that holds all the files, so that equal counts give equal luma; for an array, 16.

    Raises:
        QueryError: An option is malformed.
        ImageError: The one image that was given cannot be measured. In a batch, such errors are
            collected in `Measurements.errors` instead.
    """
    units = Units(pixel_size, unit, window)
    maps = None if labels is None else LabelMaps(labels)
    if isinstance(images, np.ndarray | Image.Image | bytes | Outlined):
        return Measurements(list(_page_rows(images, 0, maps, units, bit_depth)))

    files = list(files_of([images] if isinstance(images, str | os.PathLike) else images))
    if bit_depth is None:
        bit_depth = _shared_bit_depth([file for file in files if not (maps and file in maps)])
    found = for_each_file(
        lambda file: _measure_file(file, maps, units, bit_depth), files, "measuring", progress
    )
    result = Measurements()
    for one in found.values():
        result.rows.extend([] if isinstance(one, ImageError) else one.rows)
        result.errors.extend([one] if isinstance(one, ImageError) else one.errors)
    if found and not (result.rows or result.errors):
        raise ImageError(f"{next(iter(found))}: is a label map, so there is no image to measure")
    if isinstance(images, str | os.PathLike) and Path(images) in found and not result.rows:
        raise result.errors[0]
    return result


def _shared_bit_depth(files: list[Path]) -> int | None:
    """The least depth that holds all pages of the readable files; None if all state their own."""
    depths = for_each_file(lambda file: greatest_bit_depth(file, probe(file)), files, "", None)
    return max((one for one in depths.values() if isinstance(one, int)), default=0) or None


def _measure_file(
    file: Path, maps: LabelMaps | None, units: Units, bit_depth: int | None
) -> Measurements:
    """Measure every page that can be read. A label map that lies among the images has no rows."""
    result = Measurements()
    pages = 0 if maps and file in maps else probe(file).pages
    for page in range(pages):
        try:
            result.rows.extend(_page_rows(file, page, maps, units, bit_depth))
        except ImageError as error:
            result.errors.append(ImageError(f"{error} (page {page})") if pages > 1 else error)
    return result


def _page_rows(
    image: ImageSource, page: int, maps: LabelMaps | None, units: Units, bit_depth: int | None
) -> Iterator[Row]:
    """The rows of one page, window by window from the top left."""
    path = image if isinstance(image, Path) else None
    name, recorded = str(path or "image"), recorded_pixel_size(path, page) if path else None
    scale, window = units.scale(recorded, name), units.window(recorded, name)
    luma = load_luma(image, page=page, bit_depth=bit_depth)
    labels = maps.read(name, page, luma.shape) if maps else None
    whole = Part(luma, labels.values if labels else None)
    blank: Row = dict.fromkeys(Measurements.columns) | {
        "path": path and os.fspath(path),
        "page": page,
        "unit": scale.unit,
        "pixel_width": scale.width,
        "pixel_height": scale.height,
    }
    rows, columns = luma.shape
    width, height = window or (columns, rows)
    for y, x in product(range(0, rows, height), range(0, columns, width)):
        box = Box(x, y, min(width, columns - x), min(height, rows - y))
        frame = whole.cropped(box)
        if frame.labels is None or labels is None:
            yield blank | box._asdict() | measure_part(frame, frame, scale)
            continue
        for label, bounds in region_boxes(frame.labels).items():
            place = {"region": labels.name(label), **(box if window else bounds)._asdict()}
            yield blank | place | measure_region(frame, label, bounds, scale)
