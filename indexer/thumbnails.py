"""Small previews, stored with the collection so that offline images can still be shown."""

import io

import numpy as np
from PIL import Image

from graindex.indexer.picture import Picture

THUMBNAIL_MIME = "image/webp"


def thumbnail(picture: Picture) -> bytes:
    """Encode a preview."""
    image = Image.fromarray(np.rint(picture.shrunk(192 * 144).pixels * 255).astype(np.uint8))
    file = io.BytesIO()
    image.save(file, "WEBP", quality=50, method=0)
    return file.getvalue()
