"""Read the header fields that the decoding libraries do not expose, and hide their warnings."""

import math
import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

_WARNING_FILTERS = threading.Lock()
_PSD_VERSION_INFO = 1057
_MILLIMETRES = {2: 25.4, 3: 10, 4: 1}  # By FocalPlaneResolutionUnit.


def equivalent_focal_length(exif: Image.Exif) -> float:
    """The 35 mm equivalent focal length in millimetres, as stated or by the size of the sensor.

    The sensor's size is trusted only in a file that names no software: an editor that resizes an
    image changes its EXIF width, but not its pixels per millimetre of the sensor.

    Raises:
        KeyError: The tags are missing.
    """
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    if tags.get(Tag.FocalLengthIn35mmFilm) or Tag.Software in exif:
        return float(tags[Tag.FocalLengthIn35mmFilm])
    unit = _MILLIMETRES[tags.get(Tag.FocalPlaneResolutionUnit, 2)]
    pitch = unit / float(tags[Tag.FocalPlaneXResolution])
    diagonal = pitch * math.hypot(tags[Tag.ExifImageWidth], tags[Tag.ExifImageHeight])
    return float(tags[Tag.FocalLength]) * math.hypot(36, 24) / diagonal


def psd_lacks_composite(file: IO[bytes]) -> bool:
    """Whether a Photoshop file has layers, and only a placeholder for their flattened image."""

    def number(length: int) -> int:
        return int.from_bytes(file.read(length))

    file.seek(4)
    is_large = number(2) == 2  # PSB.
    file.seek(26)
    file.seek(number(4), os.SEEK_CUR)  # Past the palette.
    resources_end = number(4) + file.tell()
    while file.tell() < resources_end:
        _, resource, name_length = struct.unpack(">4sHB", file.read(7))
        file.seek(name_length | 1, os.SEEK_CUR)  # Names and data are padded to even lengths.
        length = number(4)
        if resource == _PSD_VERSION_INFO:
            _, has_composite = struct.unpack(">I?", file.read(5))
            file.seek(resources_end)
            return not has_composite and number(8 if is_large else 4) > 0
        file.seek(length + length % 2, os.SEEK_CUR)
    return False


@contextmanager
def quietly() -> Iterator[None]:
    """Hide Pillow's warnings of damaged metadata, which name no file."""
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        yield
