"""Reports on a batch of files, in which one that cannot be read does not stop the others."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from typer import Exit

import graindex
from graindex.ui.commands.output import note
from graindex.ui.wording import passed_over

Answer = TypeVar("Answer")


@contextmanager
def answered(
    images: Iterable[Path], found: "Mapping[Path, Answer | graindex.ImageError]"
) -> Iterator[dict[Path, Answer]]:
    """Give the files that got an answer. If any did not, exit with status 1 after the block."""
    errors = [one for one in found.values() if isinstance(one, graindex.ImageError)]
    note_omissions(images, errors)
    yield {path: one for path, one in found.items() if not isinstance(one, graindex.ImageError)}
    if errors:
        raise Exit(1)


def note_omissions(images: Iterable[Path], errors: Iterable[object]) -> None:
    """Print the errors, and count the files in the folders among `images` that are no images."""
    for folder in filter(os.path.isdir, images):
        for line in passed_over(graindex.other_files(folder)):
            note(f"{folder}: {line}")
    for error in errors:
        note(f"error: {error}")
