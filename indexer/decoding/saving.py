"""Encode and save images. Samples are stored as given: none is scaled, converted or dropped."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graindex.core.errors import ImageError
from graindex.core.files import AnyPath, save_bytes
from graindex.indexer.decoding.raster import Samples


class _Format(NamedTuple):
    """The sample types, channel counts and sizes that a file format holds."""

    types: tuple[str, ...]
    channels: tuple[int, ...] = (1, 2, 3, 4)
    compression: str = ""
    max_side: int = 2**31


_FLOATS = ("float16", "float32")
_TIFF = _Format(("uint8", "uint16", "uint32", "int8", "int16", "int32", *_FLOATS, "float64"))
_JPEG = _Format(("uint8",), (1, 3), "jpeg:95", 65500)
# The first that holds an image is the one suggested for it.
_FORMATS = {
    ".png": _Format(("uint8", "uint16"), compression="pngfast"),
    ".exr": _Format(_FLOATS),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".tga": _Format(("uint8",), (1, 3, 4), max_side=65535),
    ".bmp": _Format(("uint8",), (1, 3)),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
}
LOSSY_SUFFIXES = (".jpg", ".jpeg")


def suffixes_holding(pixels: Samples) -> list[str]:
    """The extensions of the formats that keep the type, channels and size of these pixels."""
    height, width, channels = np.atleast_3d(pixels).shape
    return [
        suffix
        for suffix, kind in _FORMATS.items()
        if pixels.dtype.name in kind.types
        and channels in kind.channels
        and max(height, width) <= kind.max_side
    ]


def check_destination(
    path: AnyPath, pixels: Samples | None = None, *, inputs: Iterable[object] = ()
) -> None:
    """Raise the `ImageError` that `save_image` would, so that a caller can check before its work.

    Args:
        pixels: An array of the type and channels that will be saved, if those are known.
        inputs: What must not be overwritten, under any name. Only the paths among them count.
    """
    for source in inputs:
        with suppress(OSError):  # One of the two does not exist.
            if isinstance(source, str | os.PathLike) and Path(path).samefile(source):
                raise ImageError(f"{path}: is one of the inputs; choose another name")
    suitable = list(_FORMATS) if pixels is None else suffixes_holding(pixels)
    if not suitable:
        raise ImageError(f"{path}: no image format holds pixels of this type and shape")
    suffix = Path(path).suffix.lower()
    if suffix not in suitable:
        cause = "would lose depth or channels" if suffix in _FORMATS else "cannot be written"
        raise ImageError(f"{path}: this format {cause}; use one of {', '.join(suitable)}")


def encode_image(pixels: Samples, suffix: str = ".png", *, profile: bytes | None = None) -> bytes:
    """Encode pixels as the bytes of an image file. The same pixels give the same bytes.

    Args:
        pixels: (height, width), or (height, width, channels): grey or RGB, then perhaps alpha.
        suffix: One of `suffixes_holding(pixels)`.
        profile: An ICC profile to embed.
    """
    import OpenImageIO

    name = f"image{suffix.lower()}"
    check_destination(name, pixels)
    samples = np.ascontiguousarray(np.atleast_3d(pixels))
    height, width, channels = samples.shape
    kind = {"float16": "half", "float32": "float", "float64": "double"}
    spec = OpenImageIO.ImageSpec(
        width, height, channels, kind.get(samples.dtype.name, samples.dtype.name)
    )
    if channels == 2:
        spec.channelnames, spec.alpha_channel = ("Y", "A"), 1
    spec.attribute("oiio:UnassociatedAlpha", 1)  # Otherwise colour would be divided by alpha.
    spec.attribute("DateTime", "")
    spec.attribute("oiio:ColorSpace", "data")  # Otherwise a normal map is tagged as sRGB.
    spec.attribute("compression", _FORMATS[suffix.lower()].compression or "zip")
    spec.attribute("jpeg:subsampling", "4:4:4")  # The default would blur a normal map's slopes.
    if profile:
        spec.attribute("ICCProfile", f"uint8[{len(profile)}]", np.frombuffer(profile, np.uint8))
    # The library writes only to files, and not to those with undecodable names.
    with tempfile.TemporaryDirectory(prefix="graindex-") as folder:
        path = Path(folder, name)
        writer: Any = OpenImageIO.ImageOutput.create(name)
        if not (writer.open(str(path), spec) and writer.write_image(samples) and writer.close()):
            raise ImageError(f"the image cannot be encoded ({writer.geterror().strip()})")
        return path.read_bytes()


def save_image(
    path: AnyPath, pixels: Samples, *, inputs: Iterable[object] = (), profile: bytes | None = None
) -> None:
    """Write an image atomically, in the format of its extension.

    Raises:
        GraindexError: It is one of `inputs`, cannot hold the pixels, or cannot be written.
    """
    check_destination(path, pixels, inputs=inputs)
    save_bytes(path, encode_image(pixels, Path(path).suffix, profile=profile))
