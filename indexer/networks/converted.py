"""Keeps a converted network in the user's cache, as files that all processes map and share."""

import json
import os
from collections.abc import Mapping
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from graindex.core.files import replacing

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


def map_tensors(folder: Path) -> dict[str, NDArray[Any]]:
    """The arrays in a folder, read-only and memory-mapped."""
    return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in folder.glob("*.npy")}


def _checksum(file: Path) -> int:
    """A file's CRC-32, by libdeflate, which is fast enough to check a network at every start."""
    from imagecodecs import deflate_crc32

    with file.open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as content:
        return deflate_crc32(content)
