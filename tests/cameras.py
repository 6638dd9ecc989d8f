"""JPEG files laid out as cameras write them, byte by byte and without Pillow's EXIF writer."""

import io
import struct
from typing import NamedTuple

from PIL import Image

ASCII, SHORT, LONG, RATIONAL, UNDEFINED = 2, 3, 4, 5, 7


class Camera(NamedTuple):
    order: str
    make: bytes
    lens: tuple[int, int]
    equivalent: int | None
    orientation: int = 1


PHONE = Camera(">", b"Apple", (21, 5), 26)
COMPACT = Camera("<", b"SONY", (880, 100), 24)
REFLEX = Camera("<", b"Canon", (18, 1), None)
ADAPTED_LENS = Camera(">", b"NIKON CORPORATION", (0, 10), 0)


def camera_jpeg(pixels, camera):
    """EXIF comes first and there is no JFIF. It has a maker's note, and a thumbnail in IFD1."""
    order, (height, width) = camera.order, pixels.shape[:2]

    def number(tag, kind, *values):
        return (
            tag,
            kind,
            1,
            struct.pack(order + ("H" if kind == SHORT else "I" * len(values)), *values),
        )

    def text(tag, kind, content):
        return tag, kind, len(content), content

    def directory(start, entries, following=0):
        table, heap = struct.pack(order + "H", len(entries)), b""
        for tag, kind, count, value in entries:
            if len(value) > 4:
                offset = start + 6 + 12 * len(entries) + len(heap)
                value, heap = (
                    struct.pack(order + "I", offset),
                    heap + value + b"\0" * (len(value) % 2),
                )
            table += struct.pack(order + "HHI4s", tag, kind, count, value)
        return table + struct.pack(order + "I", following) + heap

    thumbnail = _jpeg(pixels[::8, ::8])
    first = [
        text(0x010F, ASCII, camera.make + b"\0"),
        number(0x0112, SHORT, camera.orientation),
        number(0x011A, RATIONAL, 72, 1),
        number(0x8769, LONG, 256),
    ]
    exif = [
        number(0x829A, RATIONAL, 1, 60),
        text(0x9000, UNDEFINED, b"0232"),
        number(0x920A, RATIONAL, *camera.lens),
        text(0x927C, UNDEFINED, camera.make + bytes(range(200))),
        number(0xA002, LONG, width),
        number(0xA003, LONG, height),
        number(0xA404, RATIONAL, 0, 0),
        *([] if camera.equivalent is None else [number(0xA405, SHORT, camera.equivalent)]),
    ]
    second = [
        number(0x0103, SHORT, 6),
        number(0x0201, LONG, 1024),
        number(0x0202, LONG, len(thumbnail)),
    ]
    tiff = (b"MM" if order == ">" else b"II") + struct.pack(order + "HI", 42, 8)
    tiff = (tiff + directory(8, first, 768)).ljust(256, b"\0")
    tiff = (tiff + directory(256, exif)).ljust(768, b"\0")
    tiff = (tiff + directory(768, second)).ljust(1024, b"\0") + thumbnail
    segment = b"\xff\xe1" + struct.pack(">H", len(tiff) + 8) + b"Exif\0\0" + tiff
    return b"\xff\xd8" + segment + _jpeg(pixels)[2:]


def _jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    content = file.getvalue()
    return content[:2] + content[content.index(b"\xff\xdb") :]
