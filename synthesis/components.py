"""What the principal components of an image's pixels keep of it, to set beside filter histograms.

A reconstruction flatters them: it is only the smoothest of all the images that have the same
components. A typical one of those shows how little they pin down.
"""

from typing import NamedTuple

import numpy as np

from graindex.indexer.arrays import Floats

PATCH = 16
COMPONENTS = 8
_PROJECTIONS = 30


class ComponentImages(NamedTuple):
    """Two (height, width) images whose patches have the sample's principal components."""

    reconstruction: Floats
    lookalike: Floats


def component_images(grey: Floats, *, seed: int = 0) -> ComponentImages:
    """For a (height, width) image in [0, 1] whose sides are multiples of `PATCH`."""
    mean, axes = principal_axes(grey)
    rows, columns = (side // PATCH for side in grey.shape)
    patches = grey.reshape(rows, PATCH, columns, PATCH).swapaxes(1, 2).reshape(-1, PATCH**2)
    kept = mean + (patches - mean) @ axes @ axes.T

    # Noise is moved in turn into the range of grey and onto the images with those components.
    noise = np.random.default_rng(seed).random(patches.shape)
    for _ in range(_PROJECTIONS):
        noise = np.clip(noise + (patches - noise) @ axes @ axes.T, 0, 1)

    def image(flat: Floats) -> Floats:
        tiles = np.clip(flat, 0, 1).reshape(rows, columns, PATCH, PATCH)
        return tiles.swapaxes(1, 2).reshape(grey.shape)

    return ComponentImages(image(kept), image(noise))


def principal_axes(grey: Floats) -> tuple[Floats, Floats]:
    """The mean of an image's patches, and their leading axes as (pixels, `COMPONENTS`)."""
    patches = np.lib.stride_tricks.sliding_window_view(grey, (PATCH, PATCH))[::2, ::2]
    flat = patches.reshape(-1, PATCH**2)
    _, axes = np.linalg.eigh(np.cov(flat.T, ddof=0))
    return flat.mean(axis=0), axes[:, -COMPONENTS:]
