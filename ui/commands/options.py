"""Options that several commands share, with their checks and parsers."""

import os
from collections.abc import Callable
from contextlib import suppress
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


def writable_as(*suffixes: str) -> Callable[[Path | None], Path | None]:
    """Make a `writable` check that also requires a suffix, so a typo cannot overwrite an image."""

    def check(path: Path | None) -> Path | None:
        if writable(path) and path and path.suffix.lower() not in suffixes:
            raise graindex.GraindexError(f"{path}: the name must end in {' or '.join(suffixes)}")
        return path

    return check


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise graindex.GraindexError(f"{folder}: {error.strerror}") from error


def label_map_file(path: Path | None) -> Path | None:
    """A `writable` check that also requires a lossless format."""
    if writable(path) and path and path.suffix.lower() not in (".png", ".tif", ".tiff"):
        raise graindex.GraindexError(f"{path}: save a label map as .png or .tif")
    return path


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
WordsOption: TypeAlias = Annotated[
    str | None, Option(metavar="TEXT", help="Only files with these words in their name or label.")
]
WhereOption: TypeAlias = Annotated[
    list[str] | None,
    Option(
        metavar="CONDITION", help='On a field: "price<40", "finish=matt,satin". May be repeated.'
    ),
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
OverlayOption: TypeAlias = Annotated[
    Path | None,
    Option(metavar="FILE", callback=writable, help="Save what was found, drawn over the image."),
]
CornersOption: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="X,Y,X,Y,X,Y,X,Y",
        help="The corners of a rectangle on the surface, clockwise from its top left.",
    ),
]
AspectOption: TypeAlias = Annotated[
    str | None,
    Option(metavar="W:H", help="That rectangle's true proportions. By default they are estimated."),
]
DescriptorsOption: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="With commas: texton, spectral, spin, colour, learned, semantic, or your .py files.",
    ),
]
WorkersOption: TypeAlias = Annotated[
    int | None, Option(min=1, metavar="N", help="Processes. By default one per core.")
]
SeedOption: TypeAlias = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]


def check_outputs(output: Path | None, overlay: Path | None, *, inputs: list[Path | None]) -> None:
    """Refuse output files that would overwrite each other or an input."""
    if output and overlay and output.resolve() == overlay.resolve():
        raise graindex.GraindexError(f"{overlay}: the overlay needs a name of its own")
    for path in filter(None, (output, overlay)):
        graindex.check_destination(path, inputs=inputs)


def open_collection(folder: Path | None, *, create: bool = False) -> "graindex.Collection":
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


def parse_box(text: str | None) -> tuple[int, int, int, int] | None:
    """Parse "X,Y,W,H"."""
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise BadParameter("give four whole numbers, as X,Y,W,H", param_hint="--box") from None
    return x, y, width, height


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
