"""A descriptor that costs nothing, and misbehaves on pictures of certain widths."""

import os
import signal

import numpy as np

from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.forms import Vector

RAISES_AT_WIDTH, DIES_AT_WIDTH = 13, 17


def compute(picture):
    if picture.size[0] == RAISES_AT_WIDTH:
        raise ZeroDivisionError("an unlucky\nwidth")
    if picture.size[0] == DIES_AT_WIDTH:
        os.kill(os.getpid(), signal.SIGKILL)
    return np.resize(picture.grey[0], 8)


DESCRIPTOR = Descriptor("cheap", compute, Vector(8))
