"""A descriptor of your own: `graindex index FOLDER --descriptors texton,gradients.py`."""

import numpy as np

from graindex import Descriptor, Histograms, Picture

BINS = 16


def gradient_histogram(picture: Picture) -> np.ndarray:
    """How steep the intensity is, from flat to sharp."""
    grey = np.pad(picture.grey, 1, mode="edge")
    steepness = np.hypot(grey[2:, 1:-1] - grey[:-2, 1:-1], grey[1:-1, 2:] - grey[1:-1, :-2])
    inside = steepness[picture.mask_at(steepness.shape)]
    counts, _ = np.histogram(inside / (inside + 0.1), BINS, (0, 1))
    return counts / counts.sum()


DESCRIPTOR = Descriptor(
    name="gradients",
    compute=gradient_histogram,
    form=Histograms((BINS,)),
    parameters={"bins": BINS},
    invariances=("brightness", "translation"),
)
