"""Open AVIF files with Pillow, also those of early encoders, and estimate their planes' memory."""

import io
import re
import struct
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from PIL import Image

from graindex.indexer.decoding.boxes import boxes, find_box, packed_box

_ESSENTIAL = 0x8000  # The top bit of a 16-bit property association; the rest is an index from 1.


class _Decoder(NamedTuple):
    """Pillow's decoder, allowed as many pixels as the header states, which the caller has judged.

    Recent versions of Pillow pass a limit of 45 megapixels, which could only be raised for the
    whole process.
    """

    decoder: Any
    pixels: int

    def get_frame(self, index: int, *limit: int) -> Any:
        return self.decoder.get_frame(index, *(max(one, self.pixels) for one in limit))


def open_avif(file: IO[bytes]) -> Image.Image:
    """Open a file, repairing a copy of its header if libavif's strict checks refuse it."""
    from PIL.AvifImagePlugin import AvifImageFile

    try:
        image = AvifImageFile(file)
    except (SyntaxError, RuntimeError, ValueError):
        image = AvifImageFile(_repaired(file))
    image._decoder = _Decoder(image._decoder, image.width * image.height)
    return image


def plane_bytes(start: bytes) -> float:
    """The bytes per pixel of the decoded planes, by the `av1C` boxes of colour and alpha."""
    total = 0.0
    for (flags,) in set(re.findall(rb"av1C\x81.(.)", start, re.DOTALL)):
        is_deep, is_grey, halvings = flags & 0x40, flags & 0x10, (flags & 0x0C).bit_count()
        total += (1 if is_grey else 1 + 2 / 2**halvings) * (2 if is_deep else 1)
    return total or 8  # The most that there can be.


def _repaired(file: IO[bytes]) -> IO[bytes]:
    """A copy with one `ipma` box, in which alpha has the size of the primary image.

    Early encoders wrote one `ipma` box for each item, or gave the alpha plane no size (`ispe`).
    The new `meta` box is appended and the old one becomes padding, so no data offset changes.
    """
    meta = find_box(file, b"meta")
    inside = {"start": meta.start + 4, "end": meta.end}  # After the version and the flags.
    primary = int.from_bytes(find_box(file, b"pitm", **inside).read(file)[4:])
    iprp = find_box(file, b"iprp", **inside)
    ipco = find_box(file, b"ipco", start=iprp.start, end=iprp.end)
    kinds = [b"", *(box.kind for box in boxes(file, ipco.start, ipco.end))]
    items: dict[int, list[int]] = {}
    for box in boxes(file, iprp.start, iprp.end):
        if box.kind == b"ipma":
            items.update(_associations(box.read(file)))

    def having(links: list[int], *wanted: bytes) -> list[int]:
        return [link for link in links if kinds[link & ~_ESSENTIAL] in wanted]

    ipma = struct.pack(">B2xBI", 1, 1, len(items))  # With 32-bit items and 16-bit associations.
    for item, links in sorted(items.items()):
        if having(links, b"auxC") and not having(links, b"ispe"):
            links = having(items[primary], b"ispe") + links
        ipma += struct.pack(f">IB{len(links)}H", item, len(links), *links)
    properties = packed_box(b"ipco", ipco.read(file)) + packed_box(b"ipma", ipma)

    file.seek(0)
    content = bytearray(file.read())
    last = list(boxes(file))[-1]
    if not any(content[last.header : last.header + 4]):  # A length of 0 means "to the end".
        struct.pack_into(">I", content, last.header, last.end - last.header)
    before, after = content[meta.start : iprp.header], content[iprp.end : meta.end]
    content[meta.header + 4 : meta.header + 8] = b"free"
    content += packed_box(b"meta", bytes(before + packed_box(b"iprp", properties) + after))
    return io.BytesIO(content)


def _associations(ipma: bytes) -> Iterator[tuple[int, list[int]]]:
    """Each item of an `ipma` box, with its property associations widened to 16 bits."""
    stream = io.BytesIO(ipma)
    version, flags, count = struct.unpack(">B2xBI", stream.read(8))
    entry = struct.Struct(">IB" if version else ">HB")
    for _ in range(count):
        item, length = entry.unpack(stream.read(entry.size))
        if flags & 1:
            yield item, list(struct.unpack(f">{length}H", stream.read(2 * length)))
        else:
            yield item, [(link & 0x80) << 8 | link & 0x7F for link in stream.read(length)]
