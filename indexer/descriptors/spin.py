"""Signatures of spin images and RIFT on affine regions (Lazebnik, Schmid and Ponce, 2005).

There are two channels, Harris regions and Laplacian regions. See docs/spin.md.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.kmeans import kmeans
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.affine.detection import MAX_REGIONS, detect_regions
from graindex.indexer.descriptors.affine.patches import Ellipses, ScaleSpace
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.facets import Facet
from graindex.indexer.descriptors.base.forms import Signature, Signatures
from graindex.indexer.descriptors.base.nuisance import FROZEN, NuisanceProjection

CHANNELS = ("Harris", "Laplacian")
CENTRES = 32
DIMENSIONS = 32
WHITENING = FROZEN / "spin_whitening.npy"
"""What `fit_whitening` gave on generated and CC0 images."""

_EMBEDDED_DIMENSIONS = 27
_EMBEDDING_POWER = 0.35


def find_regions(picture: Picture) -> tuple[Ellipses, Ellipses]:
    """The regions of each of the `CHANNELS`, strongest first, in pixels of `picture.pixels`."""
    return detect_regions(ScaleSpace(picture.grey), picture.mask)


def region_spin_images(picture: Picture, regions: Ellipses) -> Floats:
    """(regions, distance from the centre, intensity); each row sums to one."""
    from graindex.indexer.descriptors.affine.rings import polar_patches, spin_images

    return spin_images(polar_patches(regions, ScaleSpace(picture.grey)))


def spin_signatures(picture: Picture) -> tuple[Signature, ...]:
    """Per channel, the whitened appearances of its regions, clustered."""
    mean, axes = _whitening()
    return tuple(
        Signature(*kmeans(unit_length((appearances - mean) @ axes), CENTRES, iterations=4))
        for appearances in _appearances(picture)
    )


def embed(signatures: Sequence[Signature]) -> Floats:
    """Per channel, a root of the matrix of the centres' second moments.

    The root keeps a few frequent kinds of region from drowning out the rest. Whitened axes come in
    order of variance, and the last few are left out.
    """
    parts = []
    for weights, centres in signatures:
        leading = centres[:, :_EMBEDDED_DIMENSIONS]
        variances, axes = np.linalg.eigh((leading.T * weights) @ leading)
        root = (axes * np.abs(variances) ** _EMBEDDING_POWER) @ axes.T
        parts.append(root[np.tri(len(root), dtype=np.bool_)])
    return np.concatenate(parts, dtype=np.float32)


def fit_whitening(pictures: Iterable[Picture]) -> Floats:
    """What `WHITENING` holds: a column for the mean appearance, then one per principal axis.

    Unwhitened, the one difference between dark and bright centres outweighs all the others.
    """
    sample = np.concatenate([found[::4] for one in pictures for found in _appearances(one)])
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    leading = np.argsort(-variances)[:DIMENSIONS]
    scaled = axes[:, leading] / np.sqrt(variances[leading])
    return np.column_stack([sample.mean(axis=0), scaled]).astype(np.float32)


def _appearances(picture: Picture) -> list[Floats]:
    """Per channel, a row for each region: the square roots of its spin image and of its RIFT."""
    # Numba is slow to import, and only describing needs it.
    from graindex.indexer.descriptors.affine.rings import polar_patches, rift, spin_images

    space = ScaleSpace(picture.grey)
    channels = []
    for regions in detect_regions(space, picture.mask):
        patches = polar_patches(regions, space)
        flat = (
            counts.reshape(len(patches), -1) for counts in (spin_images(patches), rift(patches))
        )
        channels.append(np.hstack([unit_length(np.sqrt(counts)) for counts in flat]))
    return channels


@cache
def _whitening() -> tuple[Floats, Floats]:
    columns = np.load(WHITENING)
    return columns[:, 0].copy(), columns[:, 1:].copy()


DESCRIPTOR = Descriptor(
    "spin",
    spin_signatures,
    form=Signatures((DIMENSIONS,) * len(CHANNELS), embedding=embed),
    parameters={
        "version": 2,
        "regions": MAX_REGIONS,
        "centres": CENTRES,
        "whitening": hashlib.sha256(WHITENING.read_bytes()).hexdigest(),
    },
    invariances=("brightness", "contrast", "translation", "rotation", "scale", "affine"),
    facets=[
        Facet(
            "spin",
            weight=0.5,
            classifier_weight=0.6,
            nuisance=NuisanceProjection(FROZEN / "nuisance-spin.npz", 10),
        )
    ],
)
