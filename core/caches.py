"""Disposable `.npz` caches, each stored with a key that names all that its arrays depend on.

Windows cannot replace a file that is open. A new `NAME.npz` is therefore written as
`NAME.next.npz`, and then renamed. If that fails it keeps its name, and readers look there first.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from graindex.core.files import replacing


def save_cache(path: Path, key: str, arrays: Mapping[str, Any]) -> None:
    """Write arrays and their key to `path` atomically.

    Nothing is written, and nothing raised, if the folder is read-only or full or another process is
    writing the same cache. A process that only searches may therefore call this too.
    """
    lock = FileLock(path.with_suffix(".lock"), timeout=0)
    with suppress(OSError), lock:
        with replacing(_successor(path), locked=True) as file:
            np.savez(file, allow_pickle=False, key=key, **arrays)
        _successor(path).replace(path)


def load_cache(path: Path, key: str) -> dict[str, Any] | None:
    """The arrays saved at `path`, or None if the file is missing, damaged or has another key."""
    for candidate in (_successor(path), path):
        # A damaged archive can raise almost any error.
        with suppress(Exception), candidate.open("rb") as file, np.load(file) as stored:
            if stored["key"] == key:
                return dict(stored)
    return None


def _successor(path: Path) -> Path:
    return path.with_suffix(".next.npz")
