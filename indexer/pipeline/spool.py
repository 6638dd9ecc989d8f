"""A temporary file, the *spool*, that keeps decoded pixels from intake until the tiling pass.

It only saves decoding a large file twice. Whatever it has no room for, or still holds when a run
ends, is decoded again.
"""

import io
import shutil
import tempfile
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from graindex.indexer.decoding.picture import Picture

MAX_BYTES = 4_000_000_000


class Spool:
    """Byte strings by key, in an unnamed file that the system deletes however the process ends.

    It takes at most `max_bytes`, and at most a tenth of the free space in `folder`.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._room = min(max_bytes, shutil.disk_usage(folder).free // 10)
        self._file: IO[bytes] | None = None
        self._places: dict[Hashable, tuple[int, int]] = {}

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def put(self, key: Hashable, content: bytes) -> None:
        """Append `content`, or drop it silently if there is no room or the write fails."""
        self._room -= len(content)
        if self.has_room:
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
                start = self._file.seek(0, io.SEEK_END)
                if self._file.write(content) == len(content):
                    self._places[key] = start, len(content)

    def take(self, key: Hashable) -> bytes | None:
        """Return what was put under a key and forget it; None if it was not kept."""
        if self._file is None or key not in self._places:
            return None
        start, length = self._places.pop(key)
        self._file.seek(start)
        return self._file.read(length)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def pack(picture: Picture) -> bytes:
    """Serialise a picture without loss, as 8-bit pixels where that is exact.

    It is exact for an 8-bit image that was shrunk by a power of two.
    """
    levels = np.rint(picture.pixels * 255).astype(np.uint8)
    is_exact = np.array_equal(levels / np.float32(255), picture.pixels)
    arrays: dict[str, Any] = {"pixels": levels if is_exact else picture.pixels}
    if picture.mask is not None:
        arrays["mask"] = picture.mask
    np.savez(file := io.BytesIO(), size=picture.size, bit_depth=picture.bit_depth, **arrays)
    return file.getvalue()


def unpack(content: bytes) -> Picture:
    """The picture that `pack` serialised."""
    with np.load(io.BytesIO(content)) as stored:
        pixels, (width, height) = stored["pixels"], stored["size"].tolist()
        if pixels.dtype == np.uint8:
            pixels = pixels / np.float32(255)
        return Picture(pixels, (width, height), stored.get("mask"), int(stored["bit_depth"]))
