"""Walk the boxes of an ISO base media file, the container of AVIF, JPEG 2000 and JPEG XL."""

import os
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple


class MediaBox(NamedTuple):
    """A box's four-letter type, and the file offsets of its header, its content and its end."""

    kind: bytes
    header: int
    start: int
    end: int

    def read(self, file: IO[bytes], limit: int | None = None) -> bytes:
        """The content, or its first `limit` bytes."""
        file.seek(self.start)
        return file.read(min(self.end - self.start, limit or self.end))


def boxes(file: IO[bytes], start: int = 0, end: int | None = None) -> Iterator[MediaBox]:
    """The boxes that follow one another between two offsets; by default, in the whole file."""
    end = file.seek(0, os.SEEK_END) if end is None else end
    while start + 8 <= end:
        file.seek(start)
        length, kind = struct.unpack(">I4s", file.read(8))
        if length == 1:
            (length,) = struct.unpack(">Q", file.read(8))
        length = length or end - start
        if not file.tell() <= start + length <= end:
            raise EOFError("it ends early")
        yield MediaBox(kind, start, file.tell(), start + length)
        start += length


def find_box(file: IO[bytes], *kinds: bytes, start: int = 0, end: int | None = None) -> MediaBox:
    """The first box of one of these types. Raises `ValueError` if there is none."""
    for box in boxes(file, start, end):
        if box.kind in kinds:
            return box
    raise ValueError(f"it has no {kinds[0].decode()} box")


def packed_box(kind: bytes, content: bytes) -> bytes:
    """A box as it is stored."""
    return struct.pack(">I4s", 8 + len(content), kind) + content
