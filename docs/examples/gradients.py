"""A descriptor of your own: `graindex index FOLDER --descriptors texton,gradients.py`."""

import numpy as np

from graindex import Bars, Descriptor, Drawing, Explainer, Histograms, Picture

BINS = 16


def gradient_histogram(picture: Picture) -> np.ndarray:
    """The histogram of gradient magnitudes inside the mask, from flat to sharp."""
    grey = np.pad(picture.grey, 1, mode="edge")
    steepness = np.hypot(grey[2:, 1:-1] - grey[:-2, 1:-1], grey[1:-1, 2:] - grey[1:-1, :-2])
    inside = steepness[picture.mask_at(steepness.shape)]
    counts, _ = np.histogram(inside / (inside + 0.1), BINS, (0, 1))
    return counts / counts.sum()


def draw(query: Picture, result: Picture) -> Drawing:
    """The optional tab in "Why this match"."""
    bars = Bars(gradient_histogram(query), gradient_histogram(result), "from flat to sharp")
    return Drawing("The share of pixels at each gradient magnitude.", [[bars]])


DESCRIPTOR = Descriptor(
    name="gradients",
    compute=gradient_histogram,
    form=Histograms((BINS,)),
    parameters={"bins": BINS},
    invariances=("brightness", "translation"),
    title="Gradients",
    explainer=Explainer(draw),
)
