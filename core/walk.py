"""Lists the image files below a folder."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath, stamp_from

_SUFFIXES = """.avif .bmp .dds .exr .gif .hdr .heic .heif .jfif .jpe .jpeg .jpg .pbm .pfm .pgm .png
    .pnm .ppm .psb .psd .tga .tif .tiff .webp"""
IMAGE_SUFFIXES = frozenset(_SUFFIXES.split())
"""In lower case. They say which files are worth opening; the content decides the format."""

CATALOGUE_FILE = "catalogue.sqlite"
COMMIT_LOCK = "commit.lock"

_SIDECARS = {"@eaDir", "__MACOSX", "$RECYCLE.BIN", "#recycle", "#snapshot", "lost+found"}
_SIDECARS |= {"System Volume Information", "Thumbs.db", "desktop.ini"}


class Listing(NamedTuple):
    """The image files directly in a folder, as name -> stamp, or why it could not be listed."""

    folder: str
    stamps: dict[str, str]
    cause: str | None = None

    def digest(self) -> bytes:
        """Changes when any file does, so that an unchanged folder costs one comparison."""
        text = "/".join([*self.stamps, *self.stamps.values()])
        return hashlib.sha256(os.fsencode(text)).digest()[:16]


def is_sidecar(name: str) -> bool:
    """Hidden files, and what systems and file servers leave beside a user's own."""
    return name[0] == "." or name in _SIDECARS


def image_files(folder: AnyPath) -> list[Path]:
    """The image files from a folder down, in name order.

    Raises:
        CollectionError: A folder cannot be listed.
    """
    found = []
    for listing in walk(Path(folder), root=Path(os.path.realpath(folder))):
        if listing.cause:
            raise CollectionError(f"{listing.folder}: {listing.cause}")
        found += [Path(listing.folder, name) for name in sorted(listing.stamps)]
    return found


def walk(top: Path, *, root: Path) -> Iterator[Listing]:
    """Every folder from `top` down that holds images or cannot be listed, in name order.

    A link to a folder is followed unless it leads into `root`, above it, or into a folder that
    another link has led to. That ends loops, and lists nothing twice.
    """
    covered = {root}
    stack = [(str(top), False)]
    while stack:
        folder, is_link = stack.pop()
        if is_link:
            target = Path(os.path.realpath(folder))
            if root.is_relative_to(target) or not covered.isdisjoint([target, *target.parents]):
                continue
            covered.add(target)
        elif len(covered) > 1 and Path(os.path.realpath(folder)) in covered:
            continue
        try:
            stamps, subfolders = _scan(folder)
        except OSError as error:
            yield Listing(folder, {}, error.strerror)
            continue
        if stamps:
            yield Listing(folder, stamps)
        stack += sorted(subfolders, reverse=True)


def _scan(folder: str) -> tuple[dict[str, str], list[tuple[str, bool]]]:
    """The stamps of a folder's images, and its subfolders with whether each is a link."""
    stamps, subfolders = {}, []
    with _scanning(folder) as scan:
        for entry in scan:
            name = entry.name
            if is_sidecar(name):
                continue
            is_image = name[name.rfind(".") :].lower() in IMAGE_SUFFIXES
            try:
                if is_image and S_ISREG((status := entry.stat()).st_mode):
                    stamps[name] = stamp_from(status)
                elif S_ISDIR(entry.stat().st_mode) if entry.is_symlink() else entry.is_dir():
                    subfolders.append((str(Path(folder, name)), entry.is_symlink()))
                elif name == CATALOGUE_FILE and Path(folder, COMMIT_LOCK).exists():
                    return {}, []  # a collection: nothing in it is the user's
            except OSError:  # As for a link that dangles. Reading or listing it gives the cause.
                if is_image:
                    stamps[name] = ""
                else:
                    subfolders.append((str(Path(folder, name)), False))
    return stamps, subfolders


@contextmanager
def _scanning(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """By a descriptor where the system can: each `stat` then skips the folders above."""
    with ExitStack() as stack:
        handle: str | int = folder
        if os.scandir in os.supports_fd:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, handle)
        yield stack.enter_context(os.scandir(handle))
