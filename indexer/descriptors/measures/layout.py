"""A perceptual hash from low DCT coefficients, invariant to resizing, quarter turns and flips.

Every image gets it, to shortlist near-duplicates. No ranking uses it.
"""

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Vector

COLOUR, SHADING = slice(0, 3), slice(3, None)

_SIDE = 32
_FREQUENCIES = 7


def layout(picture: Picture) -> Floats:
    """The mean colour, then the magnitudes of the lowest DCT coefficients of luma, in 8-bit levels.

    A flip changes only the signs of cosine coefficients, and a quarter turn also transposes them.
    """
    small = Picture(resize(picture.without_frame.pixels, _SIDE, _SIDE) * 255, picture.size)
    magnitudes = np.abs(cv2.dct(small.grey))[:_FREQUENCIES, :_FREQUENCIES] / _SIDE
    upper = np.tri(_FREQUENCIES, dtype=np.bool_)
    invariant = np.where(
        upper, np.maximum(magnitudes, magnitudes.T), np.minimum(magnitudes, magnitudes.T)
    )
    return np.append(small.rgb.mean(axis=(0, 1)), invariant.ravel()[1:])


DESCRIPTOR = Descriptor(
    name="layout of copies",
    compute=layout,
    form=Vector(3 + _FREQUENCIES**2 - 1),
    parameters={"side": _SIDE, "waves": _FREQUENCIES},
    sees_frame=True,  # The ground stays, since its outline is found differently in two copies.
)
