"""Where an image is light and dark, in a form that survives resizing, quarter turns and flips.

Every image gets it, as the key by which copies are shortlisted. No ranking uses it.
"""

import cv2
import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.decoding.picture import Picture, resize
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Vector

COLOUR, SHADING = slice(0, 3), slice(3, None)

_SIDE = 32
_WAVES = 7


def layout(picture: Picture) -> Floats:
    """The mean colour, then the amplitudes of the longest waves in luma; all in 8-bit levels.

    A flip changes only the signs of cosine coefficients, and a quarter turn also transposes them.
    """
    small = Picture(resize(picture.pixels, _SIDE, _SIDE) * 255, picture.size)
    waves = np.abs(cv2.dct(small.grey))[:_WAVES, :_WAVES] / _SIDE
    upper = np.tri(_WAVES, dtype=np.bool_)
    unturned = np.where(upper, np.maximum(waves, waves.T), np.minimum(waves, waves.T))
    return np.append(small.rgb.mean(axis=(0, 1)), unturned.ravel()[1:])


DESCRIPTOR = Descriptor(
    name="layout of copies",
    compute=layout,
    form=Vector(3 + _WAVES**2 - 1),
    parameters={"side": _SIDE, "waves": _WAVES},
)
