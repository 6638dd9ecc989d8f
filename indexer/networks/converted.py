"""Keeps a converted network in the user's cache, as files that all processes map and share."""

import json
import os
import threading
from collections.abc import Callable, Mapping
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from graindex.core.files import replacing, stamp_of

Loaded = TypeVar("Loaded")

Parts: TypeAlias = dict[str, NDArray[Any] | bytes | bytearray]
"""A converted network by name. An array is kept as `NAME.npy`, and bytes as the file `NAME`."""

CACHE_VARIABLE = "GRAINDEX_CACHE"
"""Names the folder for converted networks, in place of the one in the user's cache."""

_CHECKSUMS = "checksums.json"


def cache_folder() -> Path:
    """The folder that holds a subfolder for each converted network."""
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("graindex")).expanduser()


def save_parts(folder: Path, parts: Parts) -> None:
    """Write each part, and then their checksums. The caller must be the only writer."""
    checksums = {}
    for name, part in parts.items():
        file = folder / (f"{name}.npy" if isinstance(part, np.ndarray) else name)
        with replacing(file, locked=True) as stream:
            if isinstance(part, np.ndarray):
                np.save(stream, part, allow_pickle=False)
            else:
                stream.write(part)
        checksums[file.name] = _checksum(file)
    with replacing(folder / _CHECKSUMS, locked=True) as stream:
        stream.write(json.dumps(checksums).encode())


def is_intact(folder: Path) -> bool:
    """Whether a folder holds all that `save_parts` wrote, unchanged."""
    try:
        checksums: Mapping[str, int] = json.loads((folder / _CHECKSUMS).read_bytes())
        found = {name: _checksum(folder / name) for name in checksums}
    except (OSError, ValueError, TypeError):
        return False
    return bool(found) and found == checksums


class Reader:
    """Loads each file of a converted network once. Threads may share one.

    A mapped file that is overwritten would change under its users. So a file's stamp is compared
    at every use, and a change has the folder checked and loaded again.

    Args:
        rebuild: writes the folder anew if it is missing or damaged.
    """

    def __init__(self, folder: Path, rebuild: Callable[[Path], None]) -> None:
        self._folder, self._rebuild = folder, rebuild
        self._stamps: dict[str, str] = {}
        self._loaded: dict[str, Any] = {}
        self._lock = threading.Lock()

    def get(self, name: str, load: Callable[[Path], Loaded]) -> Loaded:
        """`load(path)` of one file, cached until the file changes."""
        with self._lock:
            if stamp_of(self._folder / name) != self._stamps.get(name):
                self._loaded.clear()
                if not is_intact(self._folder):
                    self._rebuild(self._folder)
                self._stamps = {file.name: stamp_of(file) for file in self._folder.iterdir()}
            if name not in self._loaded:
                self._loaded[name] = load(self._folder / name)
            return cast(Loaded, self._loaded[name])


def map_array(file: Path) -> NDArray[Any]:
    """The array in an `.npy` file, read-only and memory-mapped."""
    return np.asarray(np.load(file, mmap_mode="r"))


def _checksum(file: Path) -> int:
    """A file's CRC-32, by libdeflate, which is fast enough to check a network at every start."""
    from imagecodecs import deflate_crc32

    with file.open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as content:
        return deflate_crc32(content)
