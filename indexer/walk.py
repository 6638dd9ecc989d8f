"""Lists the image files below a folder, and tells whether one has changed."""

import hashlib
import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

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


def stamp_of(file: str | Path | os.DirEntry[str]) -> str:
    """Changes whenever the file may have; empty if there is no such file.

    The status time notices what keeps size and modification time: two files from one archive that
    trade names, or a permission that was put right.
    """
    try:
        status = file.stat() if isinstance(file, os.DirEntry) else Path(file).stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def content_hash(path: str | Path) -> bytes:
    """The first 128 bits of the file's SHA-256."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def walk(top: Path, suffixes: Container[str], *, root: Path) -> Iterator[Listing]:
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
            stamps, subfolders = _scan(folder, suffixes)
        except OSError as error:
            yield Listing(folder, {}, error.strerror)
            continue
        if stamps:
            yield Listing(folder, stamps)
        stack += sorted(subfolders, reverse=True)


def _scan(folder: str, suffixes: Container[str]) -> tuple[dict[str, str], list[tuple[str, bool]]]:
    """The stamps of a folder's images, and its subfolders with whether each is a link."""
    stamps, subfolders = {}, []
    with os.scandir(folder) as scan:
        for entry in scan:
            name = entry.name
            if name == CATALOGUE_FILE and Path(folder, COMMIT_LOCK).exists():
                return {}, []  # a collection: nothing in it is the user's
            if is_sidecar(name):
                continue
            is_image = name[name.rfind(".") :].lower() in suffixes
            if entry.is_symlink() and not stamp_of(entry):
                # It dangles or loops. Listing or reading it will give the cause.
                if is_image:
                    stamps[name] = ""
                else:
                    subfolders.append((entry.path, False))
            elif is_image and entry.is_file():
                stamps[name] = stamp_of(entry)
            elif entry.is_dir():
                subfolders.append((entry.path, entry.is_symlink()))
    return stamps, subfolders
