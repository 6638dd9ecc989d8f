"""Options that several commands share, with their checks and parsers."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeAlias

from typer import BadParameter, Option

import graindex


def writable(path: Path | None) -> Path | None:
    """Check that an output file can be written, so that a command fails before doing its work."""
    if path is None:
        return None
    if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises on a name that is too long)
        raise graindex.GraindexError(f"{path}: is a folder; name a file")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise graindex.GraindexError(f"{path}: its folder does not exist")
    if not graindex.may_write(path if os.path.exists(path) else path.parent):  # noqa: PTH110
        raise graindex.GraindexError(f"{path}: no permission to write")
    return path


def writable_as(suffix: str) -> Callable[[Path | None], Path | None]:
    """Make a `writable` check that also requires a suffix, so a typo cannot overwrite an image."""

    def check(path: Path | None) -> Path | None:
        if writable(path) and path and path.suffix.lower() != suffix:
            raise graindex.GraindexError(f"{path}: the name must end in {suffix}")
        return path

    return check


CollectionOption: TypeAlias = Annotated[
    Path | None,
    Option(
        "--collection",
        "-c",
        metavar="DIR",
        help="The collection's folder. By default $GRAINDEX_COLLECTION, or your own.",
    ),
]
JsonOption: TypeAlias = Annotated[bool, Option("--json", help="Print JSON.")]
CsvOption: TypeAlias = Annotated[
    Path | None,
    Option(metavar="FILE.csv", callback=writable_as(".csv"), help="Also save the results."),
]
CountOption: TypeAlias = Annotated[int, Option("-k", metavar="N", help="How many results.")]
ByOption: TypeAlias = Annotated[
    list[str] | None,
    Option(metavar="NAMES", help="Descriptors to use. By default all."),
]
MetricOption: TypeAlias = Annotated[
    str | None, Option(metavar="l2|chi2|emd", help="By default each descriptor's own.")
]
BoxOption: TypeAlias = Annotated[
    str | None, Option(metavar="X,Y,W,H", help="Use only this part of the image, in pixels.")
]
MaskOption: TypeAlias = Annotated[
    Path | None, Option(metavar="IMAGE", help="Use only the part where this image is not black.")
]
LabelOption: TypeAlias = Annotated[
    list[str] | None, Option(metavar="NAME", help='Only this label; "" for none. May be repeated.')
]
FolderOption: TypeAlias = Annotated[
    Path | None, Option(metavar="DIR", help="Only files below this folder.")
]
MinSideOption: TypeAlias = Annotated[
    int | None, Option(min=1, max=2**31, metavar="PIXELS", help="No side is shorter.")
]
MaxSideOption: TypeAlias = Annotated[
    int | None, Option(min=1, max=2**31, metavar="PIXELS", help="No side is longer.")
]
FocalLengthOption: TypeAlias = Annotated[
    str | None,
    Option(metavar="LENGTH", help="Pixels, or a 35 mm equivalent such as 26mm. By default EXIF's."),
]
DescriptorsOption: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="With commas: texton, spectral, spin, colour, learned, or .py files of your own.",
    ),
]
WorkersOption: TypeAlias = Annotated[
    int | None, Option(min=1, metavar="N", help="Processes. By default one per core.")
]
SeedOption: TypeAlias = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]


def open_collection(folder: Path | None, *, create: bool = False) -> "graindex.Collection":
    return graindex.Collection(folder, create=create)


def parse_filter(
    labels: list[str] | None,
    folder: Path | None,
    min_side: int | None = None,
    max_side: int | None = None,
) -> "graindex.Filter | None":
    """Build a `Filter` from the options, or None if none of them was given."""
    where = graindex.Filter(labels=labels, folder=folder, min_side=min_side, max_side=max_side)
    return None if where == graindex.Filter() else where


def parse_box(text: str | None) -> tuple[int, int, int, int] | None:
    """Parse "X,Y,W,H"."""
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise BadParameter("give four whole numbers, as X,Y,W,H", param_hint="--box") from None
    return x, y, width, height
