"""The colour channels and the range of stored samples, which are (height, width, channels)."""

import numpy as np

from graindex.indexer.decoding.raster import Samples


def without_alpha(samples: Samples) -> Samples:
    """A view of the one grey channel, or of the three colour channels."""
    return samples[..., : 3 if samples.shape[2] >= 3 else 1]


def white_of(samples: Samples) -> int:
    """The value of white: the largest of an integer type, and otherwise 1."""
    return np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
