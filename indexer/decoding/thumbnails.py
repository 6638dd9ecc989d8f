"""Small previews, stored with the collection so that offline images can still be shown."""

import io

import numpy as np
from PIL import Image

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, resize

THUMBNAIL_MIME = "image/webp"

_LONG_SIDE = 208
_MAX_BYTES = 9000
_QUALITIES = (60, 35, 15, 0)


def thumbnail(picture: Picture) -> bytes:
    """A WebP of at most 208 pixels a side, transparent outside the picture's mask."""
    height, width = picture.pixels.shape[:2]
    scale = min(1, _LONG_SIDE / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    pixels = resize(picture.pixels, *size)
    if picture.bit_depth > 8:
        pixels = _made_visible(pixels)
    image = Image.fromarray(np.rint(pixels * 255).astype(np.uint8))
    if picture.mask is not None:
        image.putalpha(Image.fromarray(picture.mask_at(pixels.shape)))
    for quality in _QUALITIES:
        file = io.BytesIO()
        image.save(file, "WEBP", quality=quality, method=0)
        if file.tell() <= _MAX_BYTES:
            break
    return file.getvalue()


def _made_visible(pixels: Floats) -> Floats:
    """Stretch the contrast of pixels that would look black or blank. Others are unchanged."""
    low, high = np.percentile(pixels, [0.5, 99.5])
    dim, narrow = high < 0.1, pixels.ndim == 2 and high - low < 0.04
    if high - low < 1e-6 or not (dim or narrow):
        return pixels
    return np.asarray(np.clip((pixels - low) / (high - low), 0, 1))
