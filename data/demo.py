"""Generates the demo's labelled images from a seed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from graindex.core.arrays import Pixels
from graindex.core.files import replacing
from graindex.data.camera import views
from graindex.data.materials import MATERIALS
from graindex.data.swatch import Swatch

__all__ = ["LABELS", "demo_images", "material_view", "write_demo_images"]

LABELS = tuple(MATERIALS)
SIDE = 320
VIEWS_PER_COLOURWAY = 3


def demo_images(*, seed: int = 0, side: int = SIDE) -> Iterator[tuple[str, str, Pixels]]:
    """Yield (label, file stem, (side, side, 3) RGB image) for several views of every material.

    Another seed gives other swatches, views and light. A larger `side` shows more of a procedural
    material at the same scale. The three materials made from photographs are enlarged if need be.
    """
    for label, colourway, stems in _swatches():
        for stem, image in zip(stems, _views(label, colourway, seed, side), strict=False):
            yield label, stem, image


def material_view(label: str, *, seed: int = 0, side: int = SIDE) -> Pixels:
    """One (side, side, 3) RGB view of one of the `LABELS`. The seed also picks the colourway."""
    colourways = list(MATERIALS[label].colourways)
    return next(_views(label, colourways[seed % len(colourways)], seed, side))


def write_demo_images(folder: Path) -> None:
    """Write the demo's missing images as `folder/<label>/<stem>.jpg`. The caller holds a lock."""
    for label, colourway, stems in _swatches():
        paths = [folder / label / f"{stem}.jpg" for stem in stems]
        if all(path.exists() for path in paths):
            continue
        (folder / label).mkdir(parents=True, exist_ok=True)
        for path, image in zip(paths, _views(label, colourway, 0, SIDE), strict=False):
            # A file gets its name only when whole, so an interrupted run can be resumed.
            with replacing(path, locked=True) as file:
                Image.fromarray(image).save(file, "JPEG", quality=92)


def _swatches() -> Iterator[tuple[str, str, list[str]]]:
    """The label, colourway and file stems of each swatch."""
    for label, material in MATERIALS.items():
        for colourway in material.colourways:
            stems = [f"{label}-{colourway}-{view + 1}" for view in range(VIEWS_PER_COLOURWAY)]
            yield label, colourway, stems


def _views(label: str, colourway: str, seed: int, side: int) -> Iterator[Pixels]:
    """Endless photographs of one swatch, which the label, colourway and seed determine."""
    rng = np.random.default_rng([seed, *f"{label} {colourway}".encode()])
    make, palettes = MATERIALS[label]
    swatch = Swatch(max(side * 7 // 4, 256), rng)
    return views(make(swatch, palettes[colourway]), rng, side=side)
