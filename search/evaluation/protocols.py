"""The published protocols: which files of a public set count, their classes, and the split."""

import re
from dataclasses import dataclass
from pathlib import Path

from graindex.core.errors import QueryError


@dataclass(frozen=True)
class Protocol:
    """How one public data set is laid out and split.

    Attributes:
        layout: An example of its file names, for the message that a folder has none.
        pattern: A regular expression for the end of an image's path, without the extension. The
            first group that matches is the class.
        classes: The number of classes in the whole set.
        train: Training images per class.
        evenly_spaced: Whether training takes evenly spaced numbered views instead of random ones.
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
