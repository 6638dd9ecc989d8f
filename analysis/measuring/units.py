"""Parses pixel sizes and window sizes, and decides the unit of an image's lengths."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

from graindex.core.errors import ImageError, QueryError
from graindex.indexer.decoding.pixel_size import METRES, PixelSize, unit_name

PIXELS = "px"
MIN_WINDOW = 8
_TAG_UNIT = "um"
_MAX_ASPECT = 10
_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_SIDES = re.compile(rf"\s*{_NUMBER}\s*(?:([^\d\s]*?)\s*[x×]\s*{_NUMBER})?\s*(\D*?)\s*", re.I)


class Scale(NamedTuple):
    """The sides of an image's pixels, in the unit of its measurements."""

    width: float = 1.0
    height: float = 1.0
    unit: str = PIXELS


class Units:
    """The options `pixel_size`, `unit` and `window` of `measure`, checked and parsed."""

    def __init__(self, pixel_size: str | None, unit: str | None, window: int | str | None) -> None:
        self._asked = None if unit is None else _length_unit(unit)
        if unit is not None and self._asked is None:
            raise QueryError(f"{unit!r} is not a unit; use {', '.join(METRES)} or {PIXELS}")
        self._given, self._default = None, _TAG_UNIT
        if pixel_size is not None:
            self._given, self._default = _parse_pixel_size(pixel_size)
        self._window = None if window is None else _parse_window(window)

    def scale(self, recorded: PixelSize | None, name: str) -> Scale:
        """The scale of an image whose file records a pixel size, or none. A given size wins."""
        size, unit = self._given or recorded, self._asked or self._default
        if unit == PIXELS or not (size or self._asked):
            return Scale()
        if size is None:
            raise ImageError(f"{name}: it states no pixel size; give one, for lengths in {unit}")
        if max(size) > _MAX_ASPECT * min(size):
            raise ImageError(f"{name}: its pixels are over {_MAX_ASPECT} times as long as wide")
        width, height = (float(f"{side / METRES[unit]:.9g}") for side in size)
        return Scale(width, height, unit)

    def window(self, recorded: PixelSize | None, name: str) -> tuple[int, int] | None:
        """The (width, height) of an image's windows in whole pixels, if windows were asked for."""
        if self._window is None:
            return None
        width, height, unit = self._window
        if unit != PIXELS:
            if not (size := self._given or recorded):
                raise ImageError(
                    f"{name}: it states no pixel size; give one, for a window in {unit}"
                )
            width, height = width * METRES[unit] / size.width, height * METRES[unit] / size.height
            if round(min(width, height)) < MIN_WINDOW:
                raise ImageError(f"{name}: the window is under {MIN_WINDOW} of its pixels")
        return round(width), round(height)


def _parse_pixel_size(text: str) -> tuple[PixelSize, str]:
    """Parse "0.25um", "0.25x0.5um" or "600dpi". Also gives the unit for lengths."""
    with suppress(ValueError):
        width, height, word = _sides(text)
        if word.lower() in ("dpi", "ppi"):
            return PixelSize(METRES["in"] / width, METRES["in"] / height), "mm"
        if unit := unit_name(word):
            return PixelSize(width * METRES[unit], height * METRES[unit]), unit
    raise QueryError(f"{text!r} is not a pixel size, such as 0.25um, 0.25x0.5mm or 600dpi")


def _parse_window(text: int | str) -> tuple[float, float, str]:
    """Parse 128, "128x64" or "50um" as width, height and unit."""
    with suppress(ValueError):
        width, height, word = _sides(text)
        unit = _length_unit(word or PIXELS)
        if unit and (unit != PIXELS or min(width, height) >= MIN_WINDOW):
            return width, height, unit
    raise QueryError(
        f"{text!r} is not a window of {MIN_WINDOW} pixels or more, such as 128, 128x64 or 50um"
    )


def _sides(text: object) -> tuple[float, float, str]:
    """The positive width and height in "W", "WxH" or either with a unit, and that unit."""
    found = _SIDES.fullmatch(str(text))
    if not found or found[2] not in (None, "", found[4]):
        raise ValueError(text)
    width, height = float(found[1]), float(found[3] or found[1])
    if not all(1e-15 < side < math.inf for side in (width, height)):
        raise ValueError(text)
    return width, height, found[4]


def _length_unit(word: str) -> str | None:
    return PIXELS if word.lower() in (PIXELS, "pixel", "pixels") else unit_name(word)
