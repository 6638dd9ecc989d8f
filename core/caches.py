"""Files of arrays in a collection's folder that only save time. Readers may write them too."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from graindex.core.files import replacing


def save_cache(path: Path, key: str, arrays: Mapping[str, Any]) -> None:
    """`key` names all that the arrays depend on. A file that cannot be written is done without."""
    lock = FileLock(path.with_suffix(".lock"), timeout=0)
    with suppress(OSError), lock, replacing(path, locked=True) as file:
        np.savez(file, allow_pickle=False, key=key, **arrays)


def load_cache(path: Path, key: str) -> dict[str, Any] | None:
    """None if the file is missing, has another key, or fails the archive's checksums."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return dict(stored) if stored["key"] == key else None
    except Exception:  # Damage can surface as almost any error, and the cure is always the same.
        return None
