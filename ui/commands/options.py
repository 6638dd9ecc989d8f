"""The arguments and options that several commands share, and the parsers of their values."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from typer import Argument, BadParameter, Option

import graindex
from graindex.ui.commands.destinations import writable, writable_as

Images: TypeAlias = Annotated[
    list[Path], Argument(metavar="IMAGE", help="Images, or folders of them.")
]
Collection: TypeAlias = Annotated[
    Path | None,
    Option(
        "--collection",
        "-c",
        metavar="DIR",
        help="The collection. By default $GRAINDEX_COLLECTION, or the one in your data folder.",
    ),
]
Count: TypeAlias = Annotated[int, Option("-k", metavar="N", help="How many results.")]
By: TypeAlias = Annotated[
    list[str] | None, Option(metavar="NAMES", help="Descriptors to use. By default all.")
]
Metric: TypeAlias = Annotated[
    str | None, Option(metavar="l2|chi2|emd", help="The distance. By default a descriptor's own.")
]
Descriptors: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="What to compute, with commas: texton, spectral, spin, colour, learned, semantic, or "
        "your .py files. By default what the collection has, or else all six.",
    ),
]
Workers: TypeAlias = Annotated[
    int | None, Option(min=1, metavar="N", help="Processes. By default one per core.")
]
Seed: TypeAlias = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]
FalseAlarms: TypeAlias = Annotated[
    str | None,
    Option(metavar="SHARE", help="The share of good images to call defective, such as 0.01 or 1%."),
]

Box: TypeAlias = Annotated[
    str | None, Option(metavar="X,Y,W,H", help="Use only this part of the image, in pixels.")
]
Mask: TypeAlias = Annotated[
    Path | None, Option(metavar="IMAGE", help="Use only the part where this image is not black.")
]
Corners: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="X,Y,...",
        help="The four corners of a rectangle on the surface, clockwise from its top left.",
    ),
]
Aspect: TypeAlias = Annotated[
    str | None,
    Option(metavar="W:H", help="That rectangle's true proportions. By default they are estimated."),
]
FocalLength: TypeAlias = Annotated[
    str | None,
    Option(metavar="LENGTH", help="Pixels, or a 35 mm equivalent such as 26mm. By default EXIF's."),
]

Label: TypeAlias = Annotated[
    list[str] | None, Option(metavar="NAME", help='Only this label; "" for none. May be repeated.')
]
Folder: TypeAlias = Annotated[
    Path | None, Option(metavar="DIR", help="Only files below this folder.")
]
Where: TypeAlias = Annotated[
    list[str] | None,
    Option(
        metavar="CONDITION",
        help='Only if a field meets this: "price<40", "finish=matt,satin". May be repeated.',
    ),
]
MinSide: TypeAlias = Annotated[
    int | None, Option(min=1, max=2**31, metavar="PIXELS", help="Only if no side is shorter.")
]
MaxSide: TypeAlias = Annotated[
    int | None, Option(min=1, max=2**31, metavar="PIXELS", help="Only if no side is longer.")
]

Json: TypeAlias = Annotated[bool, Option("--json", help="Print JSON.")]
Csv: TypeAlias = Annotated[
    Path | None,
    Option(metavar="FILE.csv", callback=writable_as(".csv"), help="Also save the results."),
]
Overlay: TypeAlias = Annotated[
    Path | None,
    Option(metavar="FILE", callback=writable, help="Save what was found, drawn over the image."),
]
ModelOutput: TypeAlias = Annotated[
    Path,
    Option(
        "--output", "-o", metavar="MODEL.npz", callback=writable_as(".npz"), help="Save it here."
    ),
]


def open_collection(folder: Path | None, *, create: bool = False) -> "graindex.Collection":
    """Open a collection. By default it must exist, so that a mistyped name creates nothing."""
    return graindex.Collection(folder, create=create)


def parse_filter(
    labels: list[str] | None,
    folder: Path | None,
    min_side: int | None = None,
    max_side: int | None = None,
    *,
    words: str | None = None,
    fields: list[str] | None = None,
) -> "graindex.Filter | None":
    """Build a `Filter` from the options, or None if none of them was given."""
    where = graindex.Filter(
        labels=labels,
        folder=folder,
        min_side=min_side,
        max_side=max_side,
        words=words,
        fields=fields,
    )
    return None if where == graindex.Filter() else where


def parse_integers(text: str, option: str, form: str) -> Any:
    """Parse whole numbers between commas, as many as in one of the alternatives of `form`."""
    with suppress(ValueError):
        numbers = tuple(map(int, text.split(",")))
        if any(len(numbers) == len(one.split(",")) for one in form.split(" or ")):
            return numbers
    raise BadParameter(f"give whole numbers, as {form}", param_hint=option)


def parse_box(text: str | None) -> tuple[int, int, int, int] | None:
    return None if text is None else parse_integers(text, "--box", "X,Y,W,H")


def parse_corners(text: str | None) -> list[tuple[float, float]] | None:
    """Parse four points "X,Y", with commas or spaces between them."""
    if text is None:
        return None
    with suppress(ValueError):
        numbers = [float(word) for word in text.replace(",", " ").split()]
        if len(numbers) == 8:
            return list(zip(numbers[::2], numbers[1::2], strict=True))
    raise BadParameter("give four points, as X,Y,X,Y,X,Y,X,Y", param_hint="--corners")


def parse_aspect(text: str | None) -> float | None:
    """Parse "W:H", or the one number W / H."""
    if text is None:
        return None
    width, colon, height = text.partition(":")
    with suppress(ValueError, ZeroDivisionError):
        return float(width) / float(height if colon else 1)
    raise BadParameter("give width and height, such as 3:2 or 1.5", param_hint="--aspect")
