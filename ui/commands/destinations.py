"""Checks on output files and folders, so that a command fails before it does its work."""

import os
from collections.abc import Callable
from pathlib import Path

import graindex

LOSSLESS = ".png", ".tif", ".tiff"
"""The formats that keep a label map's values."""


def writable(path: Path | None) -> Path | None:
    """Check that a file can be written. It returns the path, as an option's callback must."""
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


def check_outputs(output: Path | None, overlay: Path | None, *, inputs: list[Path | None]) -> None:
    """Refuse output files that would overwrite each other or an input."""
    if output and overlay and output.resolve() == overlay.resolve():
        raise graindex.GraindexError(f"{overlay}: the overlay needs a name of its own")
    for path in filter(None, (output, overlay)):
        graindex.check_destination(path, inputs=inputs)
