"""Draws the key of a map: each label's colour, number, name and share of the area."""

import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from graindex.analysis.overlays import Rgb, hatched_overlay, named_overlay
from graindex.core.arrays import Integers
from graindex.core.lettering import TextLine
from graindex.indexer.decoding.picture import Picture

_COLUMNS, _MOST_ENTRIES = 2, 24
_LEAST_WIDTH = 480


def keyed_overlay(
    picture: Picture, labels: Integers, shares: Mapping[str, float], unknown: float
) -> Rgb:
    """`named_overlay` with numbers for names, above a key to the largest `_MOST_ENTRIES`."""
    overlay = named_overlay(picture, labels, [str(n + 1) for n in range(len(shares))])
    entries = [(n, f"{n}  {name}", shares[name]) for n, name in enumerate(shares, 1)]
    entries = entries[:_MOST_ENTRIES] + [(0, "(unknown)", unknown)] * (unknown > 0)
    top, width = len(overlay), max(overlay.shape[1], _LEAST_WIDTH)
    size, rows = max(12, min(width // 42, 40)), math.ceil(len(entries) / _COLUMNS)
    pitch, column = round(1.7 * size), width // _COLUMNS
    sheet = Image.new("RGB", (width, top + rows * pitch + size), "white")
    sheet.paste(Image.fromarray(overlay))
    pen = ImageDraw.Draw(sheet)
    for place, (number, name, share) in enumerate(entries):
        x, y = place // rows * column + size, top + place % rows * pitch + 3 * size // 4
        sheet.paste(Image.fromarray(_swatch(number, 2 * size, pitch - size // 2)), (x, y))
        percentage, baseline = TextLine(f"{share:.1%}", size), y + size
        percentage.draw(pen, x + column - 2 * size - percentage.width, baseline, "black")
        TextLine(name, size, column - 9 * size).draw(pen, x + 2.5 * size, baseline, "black")
    return np.asarray(sheet)


def _swatch(number: int, width: int, height: int) -> Rgb:
    """How a label looks over middle grey."""
    grey = Picture(np.full((height, width), 0.5, np.float32), (width, height))
    return hatched_overlay(grey, np.full((height, width), number))
