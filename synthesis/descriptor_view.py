"""Shows what a description leaves open, by synthesising images that share it with a sample."""

from dataclasses import dataclass

import numpy as np

from graindex.core.arrays import Floats
from graindex.core.pca import principal_axes
from graindex.core.progress import OnProgress, silently
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.loader import load
from graindex.search.ranking.examples import AnyBox, source_of
from graindex.synthesis.collage import middle
from graindex.synthesis.gibbs import sample_histograms
from graindex.synthesis.limits import check_seed
from graindex.synthesis.sample import AnyImage

PATCH = 16
COMPONENTS = 8
_PROJECTIONS = 30
_SIDE = 128


@dataclass(frozen=True, eq=False)
class DescriptorView:
    """Grey (height, width) images in [0, 1] that two descriptions cannot tell from a sample.

    Attributes:
        sample: the middle of the image, at the resolution at which it is described.
        spectral: a random image with nearly the sample's spectral histograms.
        errors: its mean L1 error per histogram after each sweep.
        reconstruction: the sample, rebuilt from the principal components of its patches' pixels.
        lookalike: a random image with those same components.
    """

    sample: Floats
    spectral: Floats
    errors: tuple[float, ...]
    reconstruction: Floats
    lookalike: Floats


def descriptor_view(
    image: AnyImage, *, box: AnyBox | None = None, seed: int = 0, progress: OnProgress | None = None
) -> DescriptorView:
    """Compare what spectral histograms, and principal components of patches, keep of an image.

    Args:
        box: (x, y, width, height), the part of the image to use. Its central 128² pixels are shown.
    """
    check_seed(seed)
    source, page = source_of(image)
    grey = load(source, page=page, box=box).grey
    width, height = (side - side % PATCH or side for side in grey.shape[::-1])
    x, y, width, height = middle((width, height), _SIDE)
    sample, size = np.ascontiguousarray(grey[y : y + height, x : x + width]), (width, height)
    # Wrapped, so that no pixel of the sample is kept as a frame.
    sources, errors = sample_histograms(
        Picture(sample, size), size, None, seed, progress or silently, tileable=True
    )
    return DescriptorView(sample, sample.take(sources), errors, *_component_images(sample, seed))


def _component_images(grey: Floats, seed: int) -> tuple[Floats, Floats]:
    """Two images whose patches have the sample's principal components: rebuilt, and from noise."""
    mean, axes = patch_axes(grey)
    rows, columns = (side // PATCH for side in grey.shape)
    patches = grey.reshape(rows, PATCH, columns, PATCH).swapaxes(1, 2).reshape(-1, PATCH**2)
    kept = mean + (patches - mean) @ axes @ axes.T

    # Alternating projections: onto the images with those components, and into [0, 1].
    noise = np.random.default_rng(seed).random(patches.shape)
    for _ in range(_PROJECTIONS):
        noise = np.clip(noise + (patches - noise) @ axes @ axes.T, 0, 1)

    def image(flat: Floats) -> Floats:
        tiles = np.clip(flat, 0, 1).reshape(rows, columns, PATCH, PATCH)
        return tiles.swapaxes(1, 2).reshape(grey.shape)

    return image(kept), image(noise)


def patch_axes(grey: Floats) -> tuple[Floats, Floats]:
    """The mean of an image's patches, and their leading axes as (pixels, `COMPONENTS`)."""
    patches = np.lib.stride_tricks.sliding_window_view(grey, (PATCH, PATCH))[::2, ::2]
    flat = patches.reshape(-1, PATCH**2).astype(np.float64)
    mean = flat.mean(axis=0)
    return mean, principal_axes(flat - mean, COMPONENTS).axes
