"""The temporary files that hold what users upload: images while the app runs, and sheets."""

import hashlib
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import NamedTuple

from graindex import load, printable

_MOST_BYTES, _MOST_IMAGES = 2 << 30, 500
_SHEET_FOLDER = "graindex-sheet-"


class Upload(NamedTuple):
    """An uploaded image, with the fields of a `Subject`."""

    token: str
    name: str
    size: tuple[int, int]
    path: Path
    bit_depth: int | None


class Uploads:
    """The latest uploaded images by token, so that a reload or another tab finds them."""

    def __init__(self) -> None:
        self._held: dict[str, Upload] = {}
        self._folder = TemporaryDirectory(prefix="graindex-uploads-")
        self._lock = threading.Lock()

    def get(self, token: str) -> Upload | None:
        return self._held.get(token)

    def add(self, name: str, content: bytes, bit_depth: int | None) -> Upload:
        """Store an image. Raises `ImageError` if it cannot be read."""
        digest = hashlib.sha256(content)
        digest.update(printable(name).encode())  # A copy under another name is another upload.
        token = "upload-" + digest.hexdigest()[:24]
        size = load(content, name=name, max_pixels=64 * 64).size
        upload = Upload(token, printable(name), size, Path(self._folder.name, token), bit_depth)
        with self._lock:
            if not self._held.pop(token, None):
                upload.path.write_bytes(content)
            self._drop_oldest()
            self._held[token] = upload
        return upload

    def close(self) -> None:
        """Delete all of them now, and not only when Python exits."""
        with suppress(OSError):
            self._folder.cleanup()

    def named_in(self, message: str) -> str:
        """A message in which each image or sheet has its own name, and not its temporary path."""

        def name(found: re.Match[str]) -> str:
            return upload.name if (upload := self.get(found[1])) else "the upload"

        images = re.escape(self._folder.name + os.sep)
        message = re.sub(rf"{re.escape(_temporary_folder(_SHEET_FOLDER))}\w+.", "", message)
        return re.sub(rf"(?:{images})?(upload-[0-9a-f]{{24}})", name, message)

    def _drop_oldest(self) -> None:
        """Delete the images beyond the limits on their number and total size."""
        kept = 0
        for place, (token, upload) in enumerate(reversed(list(self._held.items()))):
            kept += upload.path.stat().st_size
            if kept > _MOST_BYTES or place >= _MOST_IMAGES:
                with suppress(OSError):  # Windows refuses while a tab reads it; it goes at exit.
                    self._held.pop(token).path.unlink()


@contextmanager
def as_file(name: str, content: bytes) -> Iterator[Path]:
    """An uploaded sheet or model as a temporary file, named as nearly as is safe on any system."""
    with TemporaryDirectory(prefix=_SHEET_FOLDER, dir=_temporary_folder()) as folder:
        path = Path(folder, re.sub(r"[^\w. ()-]", "_", name)[-60:].strip(". ") or "sheet.csv")
        path.write_bytes(content)
        yield path


def _temporary_folder(below: str = "") -> str:
    """With links resolved, as they are in the path that the collection stores for a sheet."""
    return str(Path(gettempdir()).resolve() / below)
