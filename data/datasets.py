"""The public benchmark sets: how to find their images and classes, and how they are split."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from graindex.indexer.errors import CollectionError, QueryError
from graindex.indexer.listing import image_files
from graindex.indexer.loader import load

_PLATE = re.compile(r"D(\d+)", re.IGNORECASE)
_OMITTED_PLATE = 14
_WINDOWS_ACROSS = 3


@dataclass(frozen=True)
class Protocol:
    """
    Attributes:
        layout: what its files look like, for a user who named the wrong folder.
        pattern: matches the end of the path of each of its images; a group gives the class.
        classes: how many the whole set has.
        train: training images per class.
        evenly_spaced: whether those are spread over a class's numbered views, and not random.
    """

    name: str
    layout: str
    pattern: str
    classes: int
    train: int
    evenly_spaced: bool = False

    def label(self, path: Path) -> str | None:
        """The class of one of the set's images, or None for any other file."""
        found = re.search(f"(?:{self.pattern})\\.\\w+$", path.as_posix())
        return found and next(filter(None, found.groups()))

    def read(self, folder: Path, work: Path) -> dict[Path, str]:
        """The set's images below `folder`, with their classes. Only `work` is written to."""
        files = _brodatz_windows(folder, work) if self.name == "brodatz" else image_files(folder)
        labels = {path: label for path in files if (label := self.label(path))}
        if not labels:
            raise CollectionError(f"{folder}: no images of {self.name}, such as {self.layout}")
        return labels


_KTH_TIPS = (
    "aluminium_foil|brown_bread|corduroy|cotton|cracker|linen|"
    "orange_peel|sandpaper|sponge|styrofoam"
)
_FMD = "fabric|foliage|glass|leather|metal|paper|plastic|stone|water|wood"

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("brodatz", "D1.gif", r"/(D\d+)/\d", 111, 3),
        Protocol("uiuc", "T01_01.jpg", r"/(T\d\d_[^/]+)/T\d\d_\d+|/(T\d\d)_\d+", 25, 20),
        Protocol("kth-tips", "cotton/*.png", rf"/({_KTH_TIPS})/[^/]+", 10, 40),
        Protocol("fmd", "image/fabric/*.jpg", rf"(?<!/mask)/({_FMD})/[^/]+", 10, 50),
        Protocol("coil20", "obj1__0.png", r"/(obj\d+)__\d+", 20, 4, evenly_spaced=True),
    )
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise QueryError(f"unknown protocol {name!r}: choose {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]


def _brodatz_windows(folder: Path, work: Path) -> list[Path]:
    """Cut each plate into 3×3 windows, 213 pixels square for the usual plate of 640."""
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
