"""Options that several commands share, and the values that they turn into."""

import os
from pathlib import Path
from typing import Annotated, TypeAlias

from platformdirs import user_data_path
from typer import BadParameter, Option

import graindex


def writable(path: Path | None) -> Path | None:
    """Refuse an output file before the work that fills it."""
    if path is None:
        return None
    if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises on a name that is too long)
        raise graindex.GraindexError(f"{path}: is a folder; name a file")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise graindex.GraindexError(f"{path}: its folder does not exist")
    if not os.access(path if os.access(path, os.F_OK) else path.parent, os.W_OK):
        raise graindex.GraindexError(f"{path}: no permission to write")
    return path


CollectionOption: TypeAlias = Annotated[
    Path | None,
    Option(
        "--collection",
        "-c",
        envvar="GRAINDEX_COLLECTION",
        metavar="DIR",
        help="The collection's folder. By default one in your data folder.",
    ),
]
JsonOption: TypeAlias = Annotated[bool, Option("--json", help="Print JSON.")]
CsvOption: TypeAlias = Annotated[
    Path | None, Option(metavar="FILE", callback=writable, help="Also save the results as CSV.")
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
FocalLengthOption: TypeAlias = Annotated[
    float | None,
    Option(metavar="PIXELS", help="Of the lens, for flattening. By default the longer side."),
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


def collection_folder(folder: Path | None) -> Path:
    return folder or user_data_path("graindex") / "collection"


def open_collection(folder: Path | None, *, create: bool = False) -> "graindex.Collection":
    return graindex.Collection(collection_folder(folder), create=create)


def parse_filter(
    labels: list[str] | None,
    folder: Path | None,
    min_side: int | None = None,
    max_side: int | None = None,
) -> "graindex.Filter | None":
    where = graindex.Filter(labels=labels, folder=folder, min_side=min_side, max_side=max_side)
    return None if where == graindex.Filter() else where


def parse_box(text: str | None) -> tuple[int, int, int, int] | None:
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise BadParameter("give four whole numbers, as X,Y,W,H", param_hint="--box") from None
    return x, y, width, height
