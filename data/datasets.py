"""Reads the public benchmark sets as their makers distribute them."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from graindex.core.errors import CollectionError
from graindex.core.walk import image_files
from graindex.indexer.loader import load
from graindex.search.evaluation.protocols import Protocol

_PLATE = re.compile(r"D(\d+)", re.IGNORECASE)
_OMITTED_PLATE = 14
_WINDOWS_ACROSS = 3


def read_data_set(protocol: Protocol, folder: Path, work: Path) -> dict[Path, str]:
    """Return the class of each of a public set's images below `folder`.

    Images that the protocol derives, such as Brodatz windows, are written below `work`.
    """
    files = _brodatz_windows(folder, work) if protocol.name == "brodatz" else image_files(folder)
    labels = {path: label for path in files if (label := protocol.label(path))}
    if not labels:
        raise CollectionError(f"{folder}: no images of {protocol.name}, such as {protocol.layout}")
    return labels


def _brodatz_windows(folder: Path, work: Path) -> list[Path]:
    """Cut each Brodatz plate into 3×3 windows, save them below `work`, and return their paths.

    The usual plate of 640 pixels gives windows of 213. A file that is already right is not written
    again, so that indexing sees no change.
    """
    plates: dict[int, Path] = {}
    for path in image_files(folder):
        found = _PLATE.fullmatch(path.stem)
        if found and (other := plates.setdefault(int(found[1]), path)) != path:
            raise CollectionError(f"{path} and {other} are the same plate; name one album's folder")
    plates.pop(_OMITTED_PLATE, None)

    home, windows = work / "brodatz-windows", []
    for number, path in plates.items():
        grey = np.rint(load(path, max_pixels=4096**2).grey * 255).astype(np.uint8)
        side = max(1, min(grey.shape) // _WINDOWS_ACROSS)
        (home / f"D{number}").mkdir(parents=True, exist_ok=True)
        for at, (y, x) in enumerate(np.ndindex(_WINDOWS_ACROSS, _WINDOWS_ACROSS)):
            window, content = home / f"D{number}" / f"{at}.png", io.BytesIO()
            box = x * side, y * side, (x + 1) * side, (y + 1) * side
            Image.fromarray(grey).crop(box).save(content, "PNG", compress_level=1)
            if not window.exists() or window.read_bytes() != content.getvalue():
                window.write_bytes(content.getvalue())
            windows.append(window)
    if windows:
        for stale in set(home.glob("D*/[0-8].png")) - set(windows):
            stale.unlink()
    return windows
