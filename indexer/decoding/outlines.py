"""`Outline`: where a region lies in an image, small enough to store with its values."""

import io
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from graindex.core.arrays import Flags
from graindex.indexer.decoding import masks
from graindex.indexer.decoding.picture import WORKING_PIXELS, Box, Picture, resize, shrunk_size


class Outline(NamedTuple):
    """A region of an image.

    Attributes:
        box: Its bounding box.
        inside: (rows, columns) that cover the box, at working resolution: true in the region.
    """

    box: Box
    inside: Flags

    @classmethod
    def of(cls, mask: Flags) -> Self:
        """The outline of a mask of the image's size, less its rim. The mask must not be empty."""
        x, y, width, height = box = masks.bounding_box(mask)
        part = mask[y : y + height, x : x + width].astype(np.float32)
        coverage = resize(part, *shrunk_size(width, height, WORKING_PIXELS))
        return cls(box, masks.from_coverage(masks.without_rim(coverage, box, mask.shape[::-1])))

    @classmethod
    def decode(cls, box: Box, content: bytes) -> Self:
        """The outline with this box, from the bytes that `encode` gave."""
        return cls(box, np.asarray(Image.open(io.BytesIO(content), formats=["PNG"])))

    def encode(self) -> bytes:
        """The mask as a 1-bit PNG file."""
        Image.fromarray(self.inside).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    def cut(self, part: Picture) -> Picture:
        """A picture of the box, masked to the region and inpainted outside it, as `load` masks."""
        height, width = part.pixels.shape[:2]
        inside = masks.from_coverage(resize(self.inside.astype(np.float32), width, height))
        if inside.all():
            return part
        filled = masks.inpaint(np.atleast_3d(part.pixels), inside).reshape(part.pixels.shape)
        return Picture(np.clip(filled, 0, 1), part.size, inside, part.bit_depth)
