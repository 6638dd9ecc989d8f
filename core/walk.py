"""List the image files in a folder or a tree. Every listing of images goes through here.

An image file is a regular file, or a link to one, with an extension in `IMAGE_SUFFIXES` and a name
that is not hidden. A broken link with such a name is listed too, so that reading it reports the
cause. A collection's own folder is never listed.
"""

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

_SYSTEM_NAMES = {"@eaDir", "__MACOSX", "$RECYCLE.BIN", "#recycle", "#snapshot", "lost+found"}
_SYSTEM_NAMES |= {"System Volume Information", "Thumbs.db", "desktop.ini"}


class Listing(NamedTuple):
    """The image files directly in one folder.

    Attributes:
        stamps: The stamp of each file (see `core.files`), by name.
        cause: Why the folder could not be listed, if it could not.
    """

    folder: str
    stamps: dict[str, str]
    cause: str | None = None

    def digest(self) -> bytes:
        """A 128-bit hash of the names and stamps: one comparison shows a folder unchanged."""
        text = "/".join([*self.stamps, *self.stamps.values()])
        return hashlib.sha256(os.fsencode(text)).digest()[:16]


def is_hidden(name: str) -> bool:
    """Whether a name is a dot file, or one that an operating system or file server creates."""
    return name[0] == "." or name in _SYSTEM_NAMES


def image_names(folder: AnyPath) -> list[str]:
    """The sorted names of the image files directly in a folder.

    Raises:
        OSError: The folder cannot be listed.
    """
    stamps, _ = _scan(os.fspath(folder))
    return sorted(stamps)


def image_files(folder: AnyPath) -> list[Path]:
    """The image files in a folder and all its subfolders, in name order.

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
    """Yield each folder from `top` down that holds images or cannot be listed, in name order.

    `root` is the resolved path of the tree that `top` lies in. A link to a folder is followed
    unless it leads into `root`, above it, or into a folder that another link has led to. That ends
    loops, and lists nothing twice.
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
            if is_hidden(name):
                continue
            is_image = name[name.rfind(".") :].lower() in IMAGE_SUFFIXES
            try:
                if is_image and S_ISREG((status := entry.stat()).st_mode):
                    stamps[name] = stamp_from(status)
                elif S_ISDIR(entry.stat().st_mode) if entry.is_symlink() else entry.is_dir():
                    subfolders.append((str(Path(folder, name)), entry.is_symlink()))
                elif name == CATALOGUE_FILE and Path(folder, COMMIT_LOCK).exists():
                    return {}, []  # A collection's folder holds none of the user's images.
            except OSError:  # Such as a broken link. Keep it, so that opening it gives the cause.
                if is_image:
                    stamps[name] = ""
                else:
                    subfolders.append((str(Path(folder, name)), False))
    return stamps, subfolders


@contextmanager
def _scanning(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """`os.scandir`, on a file descriptor where possible: `stat` then resolves no parent folders."""
    with ExitStack() as stack:
        handle: str | int = folder
        if os.scandir in os.supports_fd:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, handle)
        yield stack.enter_context(os.scandir(handle))
