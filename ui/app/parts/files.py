"""The contents of files for download buttons."""

import io
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory


def zipped(files: Iterable[tuple[str, bytes]]) -> bytes:
    """A ZIP archive of (name, content) pairs."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, one in files:
            archive.writestr(name, one)
    return content.getvalue()


def written(save: Callable[[Path], object], name: str) -> bytes:
    """What a function that saves to a path writes to a file of this name."""
    with TemporaryDirectory(prefix="graindex-") as folder:
        save(path := Path(folder, name))
        return path.read_bytes()
