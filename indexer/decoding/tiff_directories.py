"""List the images in a TIFF file from its image file directories (IFDs), decoding no pixels."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from PIL.ExifTags import Base as Tag

from graindex.indexer.decoding.headers import quietly

if TYPE_CHECKING:
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

MIN_IS_WHITE, PALETTE, CMYK, YCBCR = 0, 3, 5, 6
"""Values of the PhotometricInterpretation tag."""

_REDUCED_OR_MASK = 0b101  # Bits of NewSubfileType.
_OLD_REDUCED = 2  # A value of SubfileType.
_SENSOR_WHITES = (1023, 4095, 16383)
_TEXTURE_FORMAT = 33302  # Pixar's tag, which marks a renderer's mipmapped texture.
_GDAL_NO_DATA = 42113
_METAMORPH_PLANES = 33629  # UIC2, with one entry for each plane.


class TiffImage(NamedTuple):
    """Where an image lies in a TIFF file, and the tags that decide how it is read.

    Attributes:
        offset: Of its directory in the file.
        subimage: The directory's index in the file's main chain; None for a SubIFD.
        plane: Its index among the images that are stored one after another under one directory.
        white: The value of white, if the header states it.
        no_data: The value that marks holes in a GeoTIFF, if it is negative, such as -9999.
        short_palette: The colour map holds 8-bit values where the standard asks for 16.
        texture: The file is a mipmapped texture, such as `maketx` writes.
        focal_length: The 35 mm equivalent in millimetres; 0 if it is unknown.
    """

    offset: int
    subimage: int | None
    plane: int = 0
    width: int = 0
    height: int = 0
    channels: int = 1
    compression: int = 1
    photometric: int | None = None
    orientation: int = 1
    tiled: bool = False
    white: int | None = None
    no_data: float | None = None
    short_palette: bool = False
    texture: bool = False
    focal_length: float = 0


def tiff_images(path: Path) -> list[TiffImage]:
    """The images that are not marked as reduced copies or masks; at least one.

    Where the file is cut short, the last is one that fails to load.
    """
    size = path.stat().st_size
    images: list[TiffImage] = []
    with path.open("rb") as file, quietly():
        reader = _DirectoryReader(file, size)
        for subimage, (offset, tags) in enumerate(reader.chain()):
            image = reader.image(offset, subimage, tags)
            if image.texture:  # The other directories are its mipmaps.
                return [image]
            if _is_marked_as_copy(tags):
                # TIFF/EP puts a thumbnail in the main chain, and the image under it.
                below = ((child, reader.tags(child)) for child in _values(tags, Tag.SubIFDs))
                images += [
                    reader.image(child, None, own)._replace(focal_length=image.focal_length)
                    for child, own in below
                    if not _is_marked_as_copy(own)
                ]
            elif subimage == 0 and not tags.next:
                images += [image._replace(plane=plane) for plane in range(_planes(tags, size))]
            else:
                images.append(image)
        return images or [reader.image(reader.first, 0, reader.tags(reader.first))]


class _DirectoryReader:
    """Parses directories with Pillow. Their values are converted only when they are asked for."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size
        self._start = file.read(16)
        self.first: int = self._empty().next

    def tags(self, offset: int) -> "ImageFileDirectory_v2":
        """The directory at an offset; empty if that is past the end."""
        tags = self._empty()
        tags.next = 0
        self._file.seek(min(offset, self._size))
        tags.load(self._file)
        return tags

    def chain(self) -> Iterator[tuple[int, "ImageFileDirectory_v2"]]:
        """The offset and the tags of each directory in the main chain."""
        offset, visited = self.first, {0}
        while offset not in visited:
            visited.add(offset)
            tags = self.tags(offset)
            yield offset, tags
            offset = tags.next

    def image(self, offset: int, subimage: int | None, tags: "ImageFileDirectory_v2") -> TiffImage:
        photometric = tags.get(Tag.PhotometricInterpretation)
        largest = max(_values(tags, Tag.MaxSampleValue), default=0)
        return TiffImage(
            offset,
            subimage,
            width=tags.get(Tag.ImageWidth, 0),
            height=tags.get(Tag.ImageLength, 0),
            channels=tags.get(Tag.SamplesPerPixel, 1),
            compression=tags.get(Tag.Compression, 1),
            photometric=photometric,
            orientation=tags.get(Tag.Orientation, 1),
            tiled=Tag.TileWidth in tags,
            # Other values of this tag are only the statistics of one image.
            white=largest if largest in _SENSOR_WHITES else None,
            no_data=_no_data(tags),
            short_palette=photometric == PALETTE and max(tags.get(Tag.ColorMap, [256])) < 256,
            texture=_TEXTURE_FORMAT in tags,
            focal_length=self._focal_length(tags),
        )

    def _empty(self) -> "ImageFileDirectory_v2":
        from PIL.TiffImagePlugin import ImageFileDirectory_v2

        start = self._start
        # Pillow knows BigTIFF by its little-endian signature only.
        header = b"II+\0" + start[4:] if b"+" in start[2:4] else start[:8]
        return ImageFileDirectory_v2(header, prefix=start[:2])

    def _focal_length(self, tags: "ImageFileDirectory_v2") -> float:
        """The value in the image's own directory or in its EXIF directory, or else 0."""
        with suppress(LookupError, OverflowError, TypeError, ValueError):
            if Tag.FocalLengthIn35mmFilm not in tags:
                tags = self.tags(tags[Tag.ExifOffset])
            return float(tags[Tag.FocalLengthIn35mmFilm])
        return 0


def _values(tags: "ImageFileDirectory_v2", tag: int) -> tuple[Any, ...]:
    """A tag's values as a tuple, however many there are."""
    values = tags.get(tag, ())
    return values if isinstance(values, tuple) else (values,)


def _no_data(tags: "ImageFileDirectory_v2") -> float | None:
    """GDAL's marker of holes. One of 0 or more is ignored, since true samples often equal it."""
    with suppress(TypeError, ValueError):
        if (value := float(tags.get(_GDAL_NO_DATA, 0))) < 0:
            return value
    return None


def _is_marked_as_copy(tags: "ImageFileDirectory_v2") -> bool:
    marks = tags.get(Tag.NewSubfileType, 0) & _REDUCED_OR_MASK
    return bool(marks or tags.get(Tag.SubfileType) == _OLD_REDUCED)


def _planes(tags: "ImageFileDirectory_v2", file_bytes: int) -> int:
    """The number of images under a file's only directory.

    ImageJ, MetaMorph and tifffile can store a stack so, as uncompressed planes in a row.
    """
    offsets, plane_bytes = _values(tags, Tag.StripOffsets), sum(_values(tags, Tag.StripByteCounts))
    if tags.get(Tag.Compression, 1) != 1 or not offsets or not plane_bytes:
        return 1
    description = str(tags.get(Tag.ImageDescription, ""))
    stated = len(_values(tags, _METAMORPH_PLANES))
    if found := re.match(r"ImageJ=.*?\simages=(\d+)", description, re.DOTALL):
        stated = int(found[1])
    elif found := re.match(r'{"shape": \[([\d, ]+)\].*"truncated": true', description):
        per_plane = tags[Tag.ImageWidth] * tags[Tag.ImageLength] * tags.get(Tag.SamplesPerPixel, 1)
        stated = math.prod(map(int, found[1].split(","))) // max(1, per_plane)
    stored = int(file_bytes - offsets[0]) // plane_bytes
    # A program that saves one plane of a stack may copy the stack's description.
    is_one_plane = file_bytes - offsets[0] < 1.5 * plane_bytes
    return 1 if is_one_plane else max(1, min(stated, int(stored) + 1))
