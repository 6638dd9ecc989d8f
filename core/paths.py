"""Give a file one path, however it was typed: through links, or in another case."""

import os
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from graindex.core.files import AnyPath, stamp_of


def true_path(path: AnyPath) -> Path:
    """The one absolute form of a path: links resolved, and names spelt as on disk."""
    return as_spelt_on_disk(Path(os.path.realpath(Path(path).expanduser())))


def as_spelt_on_disk(path: Path) -> Path:
    """An absolute path with each name as its folder lists it, on a disk that ignores case."""
    spelt = Path(path.anchor)
    for name in path.parts[1:]:
        with suppress(OSError):
            # Where case matters this raises, so that no folder is listed.
            if os.path.samestat((spelt / name).lstat(), (spelt / name.swapcase()).lstat()):
                name = _spellings_in(spelt, stamp_of(spelt)).get(_folded(name), name)
        spelt /= name
    return spelt


@lru_cache(maxsize=64)
def _spellings_in(folder: Path, stamp: str) -> dict[str, str]:
    """The names in a folder, by their folded form. `stamp` only serves as a cache key."""
    return {_folded(path.name): path.name for path in folder.iterdir()}


def _folded(name: str) -> str:
    """A name without its case, and with accents in one encoding, as macOS compares names."""
    return unicodedata.normalize("NFD", name).casefold()
