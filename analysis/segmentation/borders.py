"""Refines the borders of given regions by graph cuts: first by texture, then onto colour edges.

Each step may take `pins`, hard constraints shaped like the labels: the label that a cell must have,
or `FREE`.
"""

import cv2
import numpy as np

from graindex.analysis.label_maps import resampled
from graindex.analysis.segmentation.features import FINE, Features
from graindex.analysis.segmentation.minimum_cut import STEPS, expand
from graindex.analysis.segmentation.statistics import means, pair_counts, renumbered, whitened
from graindex.core.arrays import Floats, Integers, squared_distances
from graindex.indexer.decoding.picture import resize

FREE = -1

_LINKS = 1 / np.hypot(*STEPS.T)  # So that a border costs about its length in any direction.
_FORBIDDEN = 1e4
_OUTLIER = 4.0
_SMOOTHNESS = 3.0

_REACH = 2  # How far a border may move onto an edge, in cells.
_TEXTURE_WEIGHT = 0.1
_SHADE_WEIGHT = 0.3
_FINE_SMOOTHNESS = 2.0
_EDGE_DISCOUNT = 0.8


def refine_by_texture(
    features: Features, labels: Integers, pins: Integers | None = None
) -> Integers:
    """Relabel cells to minimise texture cost plus border length. Regions may vanish."""
    costs = _with_pins(_texture_costs(features, labels), pins)
    links = np.broadcast_to(_SMOOTHNESS * _LINKS, (*labels.shape, len(STEPS)))
    return expand(labels, costs, links)


def refine_pieces(
    features: Features, pieces: Integers, pins: Integers | None = None, *, least: int
) -> Integers:
    """`refine_by_texture` and renumber, unless fewer than `least` pieces would be left."""
    moved = renumbered(refine_by_texture(features, pieces, pins))
    return moved if moved.max() + 1 >= least else pieces


def snap_to_edges(features: Features, labels: Integers, pins: Integers | None = None) -> Integers:
    """Resample labels to the fine grid, and move their borders onto nearby colour edges.

    A point's cost for a label combines its texture cost with the negative log-likelihood of its
    shade in that region. `pins` is on the fine grid, like the result.
    """
    rows, columns = features.shades.shape
    start = resampled(labels, (columns, rows))
    seen = pair_counts(start, features.shades) + 1
    shade_costs = -np.log(seen / seen.sum(axis=1, keepdims=True), dtype=np.float32)
    texture_costs = _texture_costs(features, labels)
    costs = _SHADE_WEIGHT * shade_costs.T[features.shades]
    for label in range(len(seen)):
        costs[..., label] += _TEXTURE_WEIGHT * resize(texture_costs[..., label], columns, rows)
        near = cv2.dilate((start == label).view(np.uint8), np.ones((2 * _REACH * FINE + 1,) * 2))
        costs[near == 0, label] = _FORBIDDEN
    moved = expand(start, _with_pins(costs, pins), _FINE_SMOOTHNESS * edge_links(features.colours))
    return restore_lost_regions(moved, start, least=FINE**2)


def restore_lost_regions(moved: Integers, start: Integers, *, least: int = 1) -> Integers:
    """Give each region with under `least` points in `moved` the points that it had in `start`."""
    while (lost := np.bincount(moved.ravel(), minlength=start.max() + 1) < least).any():
        moved = np.where(lost[start], start, moved)
    return moved


def _texture_costs(features: Features, labels: Integers) -> Floats:
    """Each cell's cost for each label, (rows, columns, labels): a robust Mahalanobis distance."""
    vectors = whitened(features.vectors, labels)
    costs = squared_distances(vectors.reshape(labels.size, -1), means(vectors, labels)) / 2
    costs -= costs.min(axis=1, keepdims=True)
    # The logarithm keeps one odd cell from outvoting its neighbours.
    return np.asarray(_OUTLIER * np.log1p(costs / _OUTLIER)).reshape(*labels.shape, -1)


def edge_links(colours: Floats) -> Floats:
    """Contrast-sensitive link weights (Boykov and Jolly, 2001), (rows, columns, 4).

    A change of colour is measured against those around it, or borders would drift into the busier
    texture.
    """
    padded = np.pad(colours, ((1, 1), (1, 1), (0, 0)), mode="edge")
    beside = (np.roll(padded, -step, axis=(0, 1))[1:-1, 1:-1] for step in STEPS)
    changes = np.stack([np.square(other - colours) @ np.ones(3) for other in beside], axis=-1)
    usual = cv2.GaussianBlur(changes @ np.full(len(STEPS), 1 / len(STEPS)), (0, 0), FINE) + 1
    similarity = np.exp(-changes / (2 * usual[..., None]))
    return np.asarray(_LINKS * (1 - _EDGE_DISCOUNT * (1 - similarity)))


def _with_pins(costs: Floats, pins: Integers | None) -> Floats:
    """Forbid every label but the pinned one at each pinned cell. Changes `costs` in place."""
    if pins is not None:
        held = pins != FREE
        costs[held] = _FORBIDDEN * (pins[held, None] != np.arange(costs.shape[-1]))
    return costs
