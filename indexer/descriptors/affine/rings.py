"""Spin images and RIFT: histograms over the rings of a patch, which rotation leaves unchanged."""

from functools import cache

import numpy as np

from graindex.core.arrays import Floats, compiled
from graindex.indexer.descriptors.affine.patches import Ellipses, ScaleSpace, unit_circle

RINGS = 12
SPOKES = 32
SPIN_SHAPE = (8, 9)
"""Bins of distance from the centre, and of intensity."""

RIFT_SHAPE = (5, 8)
"""Bins of distance from the centre, and of the gradient's angle to the outward direction."""

_INTENSITY_RANGE = 2.0
"""The outer intensity bins lie this many deviations from a patch's mean."""

_RADII = (np.arange(RINGS) + 0.5) / RINGS
_ZERO, _ONE = np.float32(0), np.float32(1)


def polar_patches(regions: Ellipses, space: ScaleSpace) -> Floats:
    """Rectified patches, (regions, RINGS, SPOKES), of mean zero and deviation one unless flat."""
    grid = _RADII[:, None] * unit_circle(SPOKES)[:, None]
    patches = space.patches(regions, grid.reshape(2, -1), detail=16)
    patches -= patches.mean(axis=1, keepdims=True)
    patches /= np.sqrt(np.vecdot(patches, patches) / (RINGS * SPOKES))[:, None] + 1e-7
    return patches.reshape(-1, RINGS, SPOKES)


def spin_images(patches: Floats) -> Floats:
    """Soft histograms of intensity by distance from the centre, (patches, *SPIN_SHAPE)."""
    rings, bins = SPIN_SHAPE
    counts = np.empty((len(patches), RINGS, bins), np.float32)
    _count_intensities(patches.reshape(-1, SPOKES), counts.reshape(-1, bins))
    return _pool_rings(counts, rings)


def rift(patches: Floats) -> Floats:
    """Soft histograms of gradient angle by distance from the centre, (patches, *RIFT_SHAPE).

    This is the rotation-invariant feature transform. Gradients count by their magnitude.
    """
    rings, bins = RIFT_SHAPE
    counts = np.empty((len(patches), RINGS - 2, bins), np.float32)
    spoke_spacings = (_RADII * RINGS * 2 * np.pi / SPOKES).astype(np.float32)
    _count_gradients(patches, spoke_spacings, unit_circle(bins), counts)
    return _pool_rings(counts, rings)


def _pool_rings(counts: Floats, pooled: int) -> Floats:
    """Merge (patches, rings, bins) counts into `pooled` wider rings."""
    patches, rings, bins = counts.shape
    shares: Floats = counts.reshape(patches, -1) @ _pooling(rings, pooled, bins)
    return shares.reshape(patches, pooled, bins)


@cache
def _pooling(rings: int, pooled: int, bins: int) -> Floats:
    """The (rings × bins, pooled × bins) matrix of soft binning by distance from the centre."""
    apart = (np.arange(rings)[:, None] + 0.5) * pooled / rings - (np.arange(pooled) + 0.5)
    shares = np.maximum(1 - np.abs(apart), 0)
    return np.kron(shares / shares.sum(axis=0) / SPOKES, np.eye(bins)).astype(np.float32)


# Each bin below sums over all samples: that vectorises, while adding each sample to its bin cannot.


@compiled
def _count_intensities(rings: Floats, counts: Floats) -> None:
    """Fill (n, bins) `counts` with the linearly binned values of (n, spokes) `rings`."""
    middle = np.float32((counts.shape[1] - 1) / 2)
    per_deviation = np.float32(middle / _INTENSITY_RANGE)
    for ring in range(len(rings)):
        for index in range(counts.shape[1]):
            level, total = np.float32(index) - middle, _ZERO
            for spoke in range(rings.shape[1]):
                value = min(max(rings[ring, spoke] * per_deviation, -middle), middle)
                total += max(_ZERO, _ONE - abs(value - level))
            counts[ring, index] = total


@compiled
def _count_gradients(patches: Floats, spacings: Floats, directions: Floats, counts: Floats) -> None:
    """Fill (patches, inner rings, bins) `counts` with gradients, binned by (2, bins) `directions`.

    `spacings` are the distances between the spokes of each ring, in ring widths.
    """
    spokes = patches.shape[2]
    work = np.empty((3, spokes), np.float32)
    outward, around, threshold = work[0], work[1], work[2]
    for index in range(len(patches)):
        for ring in range(1, RINGS - 1):
            patch, step = patches[index], _ONE / spacings[ring]
            for spoke in range(spokes):
                ahead = spoke + 1 if spoke + 1 < spokes else 0
                around[spoke] = (patch[ring, ahead] - patch[ring, spoke - 1]) * step
            for spoke in range(spokes):
                outward[spoke] = patch[ring + 1, spoke] - patch[ring - 1, spoke]
                # A gradient's share of a bin falls to zero at the next bin's direction.
                strength = np.sqrt(outward[spoke] ** 2 + around[spoke] ** 2)
                threshold[spoke] = strength * directions[0, 1]
            for angle in range(directions.shape[1]):
                cosine, sine, total = directions[0, angle], directions[1, angle], _ZERO
                for spoke in range(spokes):
                    along = outward[spoke] * cosine + around[spoke] * sine
                    total += max(_ZERO, along - threshold[spoke])
                counts[index, ring - 1, angle] = total
