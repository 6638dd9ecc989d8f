"""Signatures of spin images and RIFT on affine regions (Lazebnik, Schmid and Ponce, 2005)."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from graindex.indexer.arrays import Floats, compiled, unit_length
from graindex.indexer.descriptors.affine_regions import detect_regions
from graindex.indexer.descriptors.declaration import Descriptor
from graindex.indexer.descriptors.forms import Signature, Signatures
from graindex.indexer.descriptors.patches import Regions, ScaleSpace
from graindex.indexer.kmeans import kmeans
from graindex.indexer.picture import Picture

RINGS, SPOKES = 12, 32
DETAIL = 10.0
SPIN_SHAPE = (8, 9)
RIFT_SHAPE = (5, 8)
CENTRES = 40
RIFT_WEIGHT = 1.0
SPREAD = 2.0
GRADIENT_POWER = 1.0
ITERATIONS = 5
BANDWIDTH = 0.3
FEATURES = 384


def polar_patches(regions: Regions, space: ScaleSpace) -> Floats:
    """Rectified patches, (regions, RINGS, SPOKES), of zero mean and unit deviation."""
    angles = np.arange(SPOKES) * 2 * np.pi / SPOKES
    radii = (np.arange(RINGS) + 0.5) / RINGS
    grid = np.stack([np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles))])
    patches = space.patches(regions, grid.reshape(2, -1), detail=DETAIL)
    patches -= patches.mean(axis=1, keepdims=True)
    patches /= np.sqrt(np.einsum("ij,ij->i", patches, patches) / (RINGS * SPOKES))[:, None] + 1e-6
    return patches.reshape(-1, RINGS, SPOKES)


@compiled
def _ring_histograms(positions: Floats, weights: Floats, counts: Floats) -> None:
    for ring in range(positions.shape[0]):
        for spoke in range(positions.shape[1]):
            position, weight = positions[ring, spoke], weights[ring, spoke]
            lower = int(position)
            share = weight * (position - np.float32(lower))
            counts[ring, lower] += weight - share
            counts[ring, lower + 1] += share


def _histograms(positions, weights, bins):
    counts = np.zeros((*positions.shape[:2], bins), np.float32)
    _ring_histograms(
        positions.reshape(-1, SPOKES), weights.reshape(-1, SPOKES), counts.reshape(-1, bins)
    )
    return counts


def _pool(counts, rings):
    apart = (
        np.linspace(0, rings, 2 * rings + 1)[1::2, None]
        - np.linspace(0, rings, 2 * counts.shape[1] + 1)[1::2]
    )
    pool = np.maximum(1 - np.abs(apart), 0)
    return (pool / pool.sum(1, keepdims=True)).astype(np.float32) @ counts


def spin_images(patches: Floats) -> Floats:
    rings, bins = SPIN_SHAPE
    positions = ((patches / SPREAD + 1) * ((bins - 1) / 2)).clip(0, bins - 1.001)
    return _pool(_histograms(positions, np.ones_like(positions), bins), rings) / SPOKES


def rift(patches: Floats) -> Floats:
    rings, bins = RIFT_SHAPE
    outward = patches[:, 2:] - patches[:, :-2]
    inner = patches[:, 1:-1]
    arcs = ((np.arange(1, RINGS - 1) + 0.5) * 2 * np.pi / SPOKES).astype(np.float32)
    around = (np.roll(inner, -1, 2) - np.roll(inner, 1, 2)) / arcs[:, None]
    size, angle = cv2.cartToPolar(
        outward.reshape(len(patches), -1), around.reshape(len(patches), -1)
    )
    angle *= bins / (2 * np.pi)
    counts = _histograms(angle.reshape(inner.shape), size**GRADIENT_POWER, bins + 2)
    counts[..., :2] += counts[..., bins:]
    return _pool(counts[..., :bins], rings)


def appearance(patches: Floats) -> Floats:
    spin, gradients = (
        unit_length(np.sqrt(h(patches).reshape(len(patches), -1))) for h in (spin_images, rift)
    )
    return np.hstack([spin, RIFT_WEIGHT * gradients])


def spin_signatures(picture: Picture) -> tuple[Signature, ...]:
    space = ScaleSpace(picture.grey)
    return tuple(
        kmeans(appearance(polar_patches(regions, space)), CENTRES, iterations=ITERATIONS)
        for regions in detect_regions(picture, space)
    )


@cache
def _waves(dimensions: int) -> tuple[Floats, Floats]:
    random = np.random.RandomState(0)
    frequencies = random.standard_normal((dimensions, FEATURES)) / BANDWIDTH
    return frequencies.astype(np.float32), random.uniform(0, 2 * np.pi, FEATURES).astype(np.float32)


def embed(signatures: Sequence[Signature]) -> Floats:
    parts = []
    for weights, centres in signatures:
        frequencies, phases = _waves(centres.shape[1])
        parts.append(weights.astype(np.float32) @ np.cos(centres @ frequencies + phases))
    return np.concatenate(parts)


DESCRIPTOR = Descriptor(
    "spin",
    spin_signatures,
    form=Signatures((112, 112), embedding=embed),
    parameters={"version": 1},
    invariances=("brightness", "contrast", "translation", "rotation", "scale", "affine"),
)
