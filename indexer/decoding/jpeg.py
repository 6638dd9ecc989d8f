"""Open JPEG files with Pillow, whatever their number of pixels."""

import io
import re
import struct
from typing import IO

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

# A frame header, for one, three or four channels. The group is its height and width.
_FRAME = re.compile(rb"\xff[\xc0-\xcf]\0[\x0b\x11\x14].(....)", re.DOTALL)
_LONGEST_FRAME = 22
_MOST_AFTER_FRAME = 2**20  # Bytes of tables and metadata before the first scan.


class _JpegFile(JpegImageFile):
    """A JPEG whose header, if it is past Pillow's limit of pixels, is parsed as that of one pixel.

    Recent versions apply that limit to every JPEG. It could only be raised for the whole process.
    """

    def _open(self) -> None:
        try:
            super()._open()
        except Image.DecompressionBombError:
            file = self.fp
            assert file is not None
            end = file.tell()
            file.seek(0)
            header = bytearray(file.read(end + _MOST_AFTER_FRAME))
            if not (frame := _FRAME.search(header, end - _LONGEST_FRAME, end)):
                raise
            height, width = struct.unpack(">HH", frame[1])
            struct.pack_into(">HH", header, frame.start(1), 1, 1)
            self.fp = io.BytesIO(header)
            super()._open()
            self.fp, self._size = file, (width, height)
            whole = 0, 0, width, height
            self.tile = [tile._replace(extents=tile.extents and whole) for tile in self.tile]


def open_jpeg(file: IO[bytes]) -> Image.Image:
    """Open a file. The caller judges its size."""
    return _JpegFile(file)
