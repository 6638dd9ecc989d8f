"""Signatures of spin images and RIFT on affine regions (Lazebnik, Schmid and Ponce, 2005).

There are two channels, Harris regions and Laplacian regions. See docs/spin.md.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Floats, unit_length
from graindex.core.kmeans import kmeans
from graindex.core.matrix_powers import gram_powers
from graindex.core.pca import principal_axes
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.affine.detection import MAX_REGIONS, detect_regions
from graindex.indexer.descriptors.affine.patches import Ellipses, ScaleSpace
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.drawings import (
    SIDES,
    Drawing,
    Explainer,
    Flow,
    Outlines,
    Panel,
    Ribbons,
)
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
_REGIONS_SHOWN = 40


class ShownRegions(NamedTuple):
    """The regions of one channel that are drawn, strongest first.

    Attributes:
        outlines: (n, points, 2), x and y as shares of the picture's width and height.
        spin_images: (n, distance from the centre, intensity).
    """

    outlines: Floats
    spin_images: Floats


def find_regions(picture: Picture) -> tuple[Ellipses, Ellipses]:
    """The regions of each of the `CHANNELS`, strongest first, in pixels of `picture.pixels`."""
    return detect_regions(ScaleSpace(picture.grey), picture.mask)


def region_spin_images(picture: Picture, regions: Ellipses) -> Floats:
    """The regions' spin images, (regions, distance from the centre, intensity); rows sum to one."""
    from graindex.indexer.descriptors.affine.rings import polar_patches, spin_images

    return spin_images(polar_patches(regions, ScaleSpace(picture.grey)))


def spin_signatures(picture: Picture) -> tuple[Signature, ...]:
    """For each channel, the k-means signature of its regions' whitened appearances."""
    mean, axes = _whitening()
    return tuple(
        Signature(*kmeans(unit_length((appearances - mean) @ axes), CENTRES, iterations=4))
        for appearances in _appearances(picture)
    )


def embed(signatures: Sequence[Signature]) -> Floats:
    """Power-normalised second-order pooling: per channel, the lower triangle of (Σ w c cᵀ)^0.35.

    Here w and c are the weights and centres, less their last few dimensions, which have the least
    variance. The matrix power keeps a few frequent kinds of region from outweighing the rest.
    """
    parts = []
    for weights, centres in signatures:
        roots = np.sqrt(weights, dtype=np.float32)[..., None]
        parts.append(gram_powers(roots * centres[..., :_EMBEDDED_DIMENSIONS], _EMBEDDING_POWER))
    return np.concatenate(parts, axis=-1)


def fit_whitening(pictures: Iterable[Picture]) -> Floats:
    """Fit the PCA whitening of appearances: a column for the mean, then one per scaled axis.

    Unwhitened, the one difference between dark and bright centres outweighs all the others.
    """
    sample = np.concatenate([found[::4] for one in pictures for found in _appearances(one)])
    mean = sample.mean(axis=0, dtype=np.float64)
    axes, variances = principal_axes(sample - mean, DIMENSIONS)
    return np.column_stack([mean, axes / np.sqrt(variances)]).astype(np.float32)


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
    """The shipped mean appearance, and the (length, DIMENSIONS) whitening matrix."""
    columns = np.load(WHITENING)
    return columns[:, 0].copy(), columns[:, 1:].copy()


def _shown_regions(picture: Picture) -> dict[str, ShownRegions]:
    """By channel, some strong regions with their spin images."""
    height, width = picture.grey.shape
    shown = {}
    for channel, regions in zip(CHANNELS, find_regions(picture), strict=True):
        few = _without_overlap(regions, largest_radius=min(height, width) / 6)
        outlines = (few.outlines() + 0.5) / [width, height]
        shown[channel] = ShownRegions(outlines, region_spin_images(picture, few))
    return shown


def _without_overlap(regions: Ellipses, largest_radius: float) -> Ellipses:
    """Greedy non-maximum suppression: the strongest regions that hardly overlap."""
    centres, radii = regions.centres, regions.radii
    free, chosen = radii <= max(largest_radius, radii.min()), list[int]()
    while free.any() and len(chosen) < _REGIONS_SHOWN:
        chosen.append(best := int(free.argmax()))
        free &= np.linalg.norm(centres - centres[best], axis=1) > 0.8 * (radii + radii[best])
    return Ellipses(centres[chosen], regions.axes[chosen])


def _signatures_by_channel(picture: Picture) -> dict[str, Signature]:
    return dict(zip(CHANNELS, spin_signatures(picture), strict=True))


def _flows(query: Picture, result: Picture) -> dict[str, Flow]:
    ours, theirs = _signatures_by_channel(query), _signatures_by_channel(result)
    return {channel: Flow.between(ours[channel], theirs[channel]) for channel in CHANNELS}


def _draw(query: Picture, result: Picture) -> Drawing:
    sides = [(one, _shown_regions(one)) for one in (query, result)]
    rows: list[list[Panel]] = []
    for channel, flow in _flows(query, result).items():
        pictures = (
            Outlines(picture, *shown[channel], caption=f"{side}, {channel}")
            for side, (picture, shown) in zip(SIDES, sides, strict=True)
        )
        caption = f"{channel} regions: an earth mover's distance of {flow.distance:.3f}"
        rows.append([*pictures, Ribbons(flow, caption)])
    return Drawing(
        "Ellipses follow corners (Harris) and blobs (Laplacian) through slant and distance. Below "
        "are the strongest ones' spin images: brightness across, distance from the centre down. "
        "The flow is the cheapest way to turn one image's kinds of region into the other's.",
        rows,
    )


DESCRIPTOR = Descriptor(
    name="spin",
    title="Spin images",
    compute=spin_signatures,
    form=Signatures((DIMENSIONS,) * len(CHANNELS), embedding=embed, batched=True),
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
    explainer=Explainer(
        _draw,
        of_picture={"ellipses": _shown_regions, "spin_signatures": _signatures_by_channel},
        of_pair={"spin_flows": _flows},
    ),
)
