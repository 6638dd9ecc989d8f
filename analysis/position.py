"""Cancels what dense features say about a cell's place in the frame.

A vision transformer's tokens carry its position embedding, so two cells look alike merely for lying
at the same place. That signal lies along a few axes, which are measured on generated textures and
projected out.
"""

from functools import cache

import cv2
import numpy as np

from graindex.core.arrays import Flags, Floats
from graindex.core.pca import principal_axes
from graindex.core.threads import each_in_threads
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import DenseFeatures

_PROBES, _PROBE_SIDE, _PROBE_GRID = 8, 224, (16, 16)
_DISCS, _SMALLEST_RADIUS = 2500, 3
_MOST_AXES = 16
_LEAST_SHARE = 0.35
"""Of the variance along an axis. By chance alone, place explains one part in `_PROBES`."""


def without_position(features: Floats, inside: Flags, dense: DenseFeatures) -> Floats:
    """Give every cell the picture's mean along the `position_axes`. The mean is unchanged.

    Args:
        features: (cells, length), zero where not `inside`.
        inside: (cells,).
    """
    if not inside.any():
        return features
    axes = position_axes(dense)
    deviations = (features - features[inside].mean(axis=0)) * inside[:, None]
    return np.asarray(features - deviations @ axes @ axes.T)


@cache
def position_axes(dense: DenseFeatures) -> Floats:
    """Orthonormal (length, axes) along which place explains much of the variance between cells.

    The probe pictures are alike everywhere, so their mean varies from cell to cell only by place.
    Features that do not depend on place, such as histograms, have no such axes.
    """
    pictures = map(_dead_leaves, range(_PROBES))
    probes = np.array([*each_in_threads(lambda one: dense.compute(one, _PROBE_GRID), pictures)])
    probes = probes.reshape(_PROBES, -1, probes.shape[-1]).astype(np.float32)
    probes -= probes.mean(axis=1, keepdims=True)
    axes, by_place = principal_axes(probes.mean(axis=0), _MOST_AXES)
    return np.asarray(axes[:, by_place > np.square(probes @ axes).mean(axis=(0, 1)) * _LEAST_SHARE])


def _dead_leaves(seed: int) -> Picture:
    """Overlapping discs with radii of density 1/r³, a stationary model of natural images."""
    rng = np.random.default_rng(seed)
    pixels = np.full((_PROBE_SIDE, _PROBE_SIDE, 3), 0.5, np.float32)
    centres = rng.integers(0, _PROBE_SIDE, (_DISCS, 2)).tolist()
    radii = (_SMALLEST_RADIUS / np.sqrt(rng.uniform(0.005, 1, _DISCS))).astype(int).tolist()
    colours = (rng.uniform(0.1, 0.9, (_DISCS, 1)) + rng.uniform(-0.1, 0.1, (_DISCS, 3))).tolist()
    for disc in zip(centres, radii, colours, strict=True):
        cv2.circle(pixels, *disc, cv2.FILLED)
    grain = rng.normal(0, 0.03, (_PROBE_SIDE, _PROBE_SIDE, 1))
    pixels = (cv2.GaussianBlur(pixels, (0, 0), 0.8) + grain).clip(0, 1).astype(np.float32)
    return Picture(pixels, (_PROBE_SIDE, _PROBE_SIDE))
