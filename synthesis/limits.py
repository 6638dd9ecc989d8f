"""Checks the options and sizes of synthesis before any work is done."""

import math
import re
from typing import Literal, TypeAlias

import numpy as np

from graindex.core.errors import ImageError, QueryError
from graindex.indexer.decoding.picture import shrunk_size

Method: TypeAlias = Literal["auto", "quilt", "pyramid", "pixels", "gibbs", "gram"]
Size: TypeAlias = tuple[int, int]
"""(width, height)."""

MAX_PIXELS = 8192 * 8192
MOST_PIXELS = {
    "quilt": MAX_PIXELS,
    "pyramid": 4096 * 4096,
    "pixels": 1024 * 1024,
    "gibbs": 512 * 512,
    "gram": 1024 * 1024,
}
"""The most pixels that each method may make."""
_MAX_SIDE = 32768
_OWN_OPTION = {
    "quilt": "block",
    "pyramid": "variation",
    "pixels": "window",
    "gibbs": "sweeps",
    "gram": "steps",
}


def check_method(method: str, **options: float | None) -> None:
    """Raise `QueryError` for an unknown method, or for another method's option.

    Args:
        options: the option of each method that the caller offers, None where it was not given.
    """
    methods = [name for name, option in _OWN_OPTION.items() if option in options]
    if method not in methods:
        raise QueryError(f"unknown method {method!r}: choose {', '.join(methods)}")
    for name, value in options.items():
        if value is not None and name != _OWN_OPTION[method]:
            raise QueryError(f"the method {method} takes {_OWN_OPTION[method]}, not {name}")


def check_seed(seed: int) -> None:
    """Raise `QueryError` for a negative seed."""
    if seed < 0:
        raise QueryError(f"a seed cannot be negative, as {seed} is")


def check_share(name: str, value: float) -> None:
    """Raise `QueryError` unless an option is from 0 to 1."""
    if not 0 <= value <= 1:
        raise QueryError(f"{name} must be from 0 to 1, not {value}")


def check_sides(method: str, least: int, **sizes: tuple[int, ...]) -> None:
    """Raise `ImageError` if one of the named sizes, each (width, height), is too small."""
    for name, (width, height) in sizes.items():
        if min(width, height) < least:
            raise ImageError(
                f"the {name}, {width}×{height}, is smaller than the {least} pixels a side "
                f"that the method {method} needs"
            )


def doubled(size: Size, limit: int) -> Size:
    """The default size of a result: twice the sample's, as far as the limit allows."""
    return shrunk_size(2 * size[0], 2 * size[1], limit)


def checked_size(size: int | Size | str, what: str, limit: int = MAX_PIXELS) -> Size:
    """Parse a (width, height), a square's side, or text such as "1024x512" or "4K".

    Raises:
        QueryError: It is malformed, or has over `limit` pixels. The message names `what`.
    """
    sides = np.ravel(_parsed(size) if isinstance(size, str) else size)
    if sides.dtype.kind not in "iu" or len(sides) not in (1, 2):
        raise QueryError(f"a size is a width and a height in whole pixels, or 4K, not {size}")
    width, height = int(sides[0]), int(sides[-1])
    if min(width, height) < 1:
        raise QueryError(f"a size of {width}×{height} has no pixels")
    if width * height > limit or max(width, height) > _MAX_SIDE:
        side = math.isqrt(limit)
        raise QueryError(
            f"{width}×{height} is past the limit of {what}: "
            f"the area of {side}×{side}, and {_MAX_SIDE} a side"
        )
    return width, height


def _parsed(size: str) -> list[int]:
    """The numbers in a size such as "1024x512" or "4K"; empty if any is malformed."""
    sides = [re.fullmatch(r"\s*(\d+)(k?)\s*", side) for side in re.split("[x×]", size.lower())]
    numbers = [int(side[1]) * (1024 if side[2] else 1) for side in sides if side]
    return numbers if len(numbers) == len(sides) else []
