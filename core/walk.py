"""List the image files in a folder or a tree. Every listing of images goes through here.

An image file is a regular file, or a link to one, with an extension in `IMAGE_SUFFIXES` and a name
that is not hidden. A broken link with such a name is listed too, so that reading it reports the
cause. A collection's own folder is never listed.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from graindex.core.errors import CollectionError
from graindex.core.files import AnyPath, stamp_from

_SUFFIXES = """.apng .avif .bmp .btf .dds .dpx .exr .gif .hdr .heic .heif .hif .iff .j2c .j2k .jfif
    .jp2 .jpe .jpeg .jpf .jpg .jpx .jxl .mpo .pbm .pcx .pfm .pgm .png .pnm .ppm .psb .psd .qoi .ras
    .rgb .rgba .rgbe .sgi .sxr .tga .tif .tiff .tx .webp"""
IMAGE_SUFFIXES = frozenset(_SUFFIXES.split())
"""In lower case. They say which files are worth opening; the content decides the format."""

CATALOGUE_FILE = "catalogue.sqlite"
COLLECTION_MARK = ".graindex-collection"
"""An empty file that tells a collection's catalogue from a user's own database of that name."""

_SYSTEM_NAMES = {"@eaDir", "__MACOSX", "$RECYCLE.BIN", "#recycle", "#snapshot", "lost+found"}
_SYSTEM_NAMES |= {"System Volume Information", "Thumbs.db", "desktop.ini"}


class Listing(NamedTuple):
    """The image files directly in one folder.

    Attributes:
        stamps: The stamp of each file (see `core.files`), by name.
        others: How many other files it holds, by extension in lower case.
        cause: Why the folder could not be listed, if it could not.
    """

    folder: str
    stamps: dict[str, str]
    others: Counter[str]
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
    listing, _ = _scan(os.fspath(folder), IMAGE_SUFFIXES)
    return sorted(listing.stamps)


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


def other_files(folder: AnyPath) -> Counter[str]:
    """How many files that are not images a folder and its subfolders hold, by extension."""
    listings = walk(Path(folder), root=Path(os.path.realpath(folder)))
    return sum((listing.others for listing in listings), Counter())


def walk(top: Path, *, root: Path, suffixes: Set[str] = IMAGE_SUFFIXES) -> Iterator[Listing]:
    """Yield each folder from `top` down that holds files or cannot be listed, in name order.

    `root` is the resolved path of the tree that `top` lies in. A link to a folder is followed
    unless it leads into `root`, above it, or into a folder that another link has led to. That ends
    loops, and lists nothing twice. The files with `suffixes` count as images.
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
            listing, subfolders = _scan(folder, suffixes)
        except OSError as error:
            yield Listing(folder, {}, Counter(), error.strerror)
            continue
        if listing.stamps or listing.others:
            yield listing
        stack += sorted(subfolders, reverse=True)


def _scan(folder: str, suffixes: Set[str]) -> tuple[Listing, list[tuple[str, bool]]]:
    """A folder's listing, and its subfolders with whether each is a link."""
    listing, subfolders = Listing(folder, {}, Counter()), []
    with _scanning(folder) as scan:
        for entry in scan:
            name = entry.name
            if is_hidden(name):
                continue
            suffix = name[name.rfind(".") :].lower() if "." in name else ""
            is_image = suffix in suffixes
            try:
                if is_image and S_ISREG((status := entry.stat()).st_mode):
                    listing.stamps[name] = stamp_from(status)
                elif S_ISDIR(entry.stat().st_mode) if entry.is_symlink() else entry.is_dir():
                    subfolders.append((str(path := Path(folder, name)), _is_link(path)))
                elif name == CATALOGUE_FILE and Path(folder, COLLECTION_MARK).exists():
                    return Listing(folder, {}, Counter()), []
                else:
                    listing.others[suffix] += 1
            except OSError:  # Such as a broken link. Keep it, so that opening it gives the cause.
                if is_image:
                    listing.stamps[name] = ""
                else:
                    subfolders.append((str(Path(folder, name)), False))
    return listing, subfolders


def _is_link(folder: Path) -> bool:
    """Whether a folder is a symbolic link or a Windows junction, which `is_symlink` misses."""
    try:
        folder.readlink()
    except (OSError, ValueError):
        return False
    return True


@contextmanager
def _scanning(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """`os.scandir`, on a file descriptor where possible: `stat` then resolves no parent folders."""
    with ExitStack() as stack:
        handle: str | int = folder
        if os.scandir in os.supports_fd:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, handle)
        yield stack.enter_context(os.scandir(handle))
