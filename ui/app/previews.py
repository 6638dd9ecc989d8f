"""Serves large previews of images at a URL of their own, so that no page waits for decoding."""

import base64
import io
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from starlette.requests import Request
from starlette.responses import Response

from graindex import GraindexError, Picture, load
from graindex.ui.app.workspace import Subject, Workspace

_PIXELS, _MAP_PIXELS = 1024 * 1024, 320 * 320
_DECODERS = threading.Semaphore(2)
"""Limits memory: a material may have a dozen 16K maps, whose previews are requested together."""


def preview_url(subject: Subject, *, map_number: int | None = None) -> str:
    """The URL of an image's preview, or of that of one of its material's maps."""
    return f"/preview/{subject.token}" + ("" if map_number is None else f"?map={map_number}")


def data_url(content: bytes, kind: str = "webp") -> str:
    """A `data:` URL that holds an image file."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def encoded(image: Image.Image | NDArray[np.uint8], kind: str = "webp", **options: Any) -> bytes:
    """An image as a file to show, compressed as quickly as possible. The options are Pillow's."""
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := io.BytesIO(), kind, method=0, compress_level=1, **options)
    return file.getvalue()


def as_image(picture: Picture) -> Image.Image:
    """Convert a picture to 8 bits for display, with its mask as alpha."""
    pixels = picture.rgb
    if picture.bit_depth > 8 and 0 < np.ptp(pixels) < 0.1:  # Stretched, or it would look blank.
        pixels = (pixels - pixels.min()) / np.ptp(pixels)
    image = Image.fromarray(np.rint(pixels * 255).astype(np.uint8))
    if picture.mask is not None:
        image.putalpha(Image.fromarray(picture.mask))
    return image


def preview_response(workspace: Workspace, request: Request) -> Response:
    """Answer a request for a `preview_url` with WebP, or with no content if it cannot be read."""
    try:
        subject = workspace.subject(request.path_params["token"])
        path, page, pixels = subject.path, subject.entry.page if subject.entry else 0, _PIXELS
        if subject.entry and (number := request.query_params.get("map")):
            path, page, pixels = subject.entry.maps[int(number)].path, 0, _MAP_PIXELS
        content = _preview(path, page, pixels, subject.bit_depth, path.stat().st_mtime_ns)
    except (GraindexError, OSError, ValueError, IndexError):
        return Response(status_code=204)  # The page keeps the thumbnail.
    return Response(content, media_type="image/webp", headers={"cache-control": "no-cache"})


@lru_cache(maxsize=128)
def _preview(path: Path, page: int, max_pixels: int, bit_depth: int | None, modified: int) -> bytes:
    """An image as WebP. `modified` is only for the cache key, so an edited file is read again."""
    with _DECODERS:
        image = as_image(load(path, page=page, max_pixels=max_pixels, bit_depth=bit_depth))
    return encoded(image, quality=92)
