"""Moves the borders of given regions by minimum cuts: first by texture, then onto edges.

The steps take `pins`, an array like the labels: the label that a cell must have, or `FREE`.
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
    """Give each cell to the region that it looks like, keeping borders short. Some may vanish."""
    costs = _with_pins(_texture_costs(features, labels), pins)
    links = np.broadcast_to(_SMOOTHNESS * _LINKS, (*labels.shape, len(STEPS)))
    return expand(labels, costs, links)


def refine_pieces(
    features: Features, pieces: Integers, pins: Integers | None = None, *, least: int
) -> Integers:
    """`refine_by_texture` and renumbered, unless fewer than `least` pieces would be left."""
    moved = renumbered(refine_by_texture(features, pieces, pins))
    return moved if moved.max() + 1 >= least else pieces


def snap_to_edges(features: Features, labels: Integers, pins: Integers | None = None) -> Integers:
    """The same regions on the fine grid, as `pins` is, with their borders drawn to nearby edges."""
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
    moved = expand(start, _with_pins(costs, pins), _FINE_SMOOTHNESS * _edge_links(features.colours))
    return restore_lost_regions(moved, start, least=FINE**2)


def restore_lost_regions(moved: Integers, start: Integers, *, least: int = 1) -> Integers:
    """Undo the moves that left a region with fewer than `least` points, as none had at first."""
    while (lost := np.bincount(moved.ravel(), minlength=start.max() + 1) < least).any():
        moved = np.where(lost[start], start, moved)
    return moved


def _texture_costs(features: Features, labels: Integers) -> Floats:
    """(rows, columns, labels): how unlike each region a cell is, by a linear discriminant."""
    vectors = whitened(features.vectors, labels)
    costs = squared_distances(vectors.reshape(labels.size, -1), means(vectors, labels)) / 2
    costs -= costs.min(axis=1, keepdims=True)
    # The logarithm keeps one odd cell from outvoting its neighbours.
    return np.asarray(_OUTLIER * np.log1p(costs / _OUTLIER)).reshape(*labels.shape, -1)


def _edge_links(colours: Floats) -> Floats:
    """Links that are weak across a change of colour (Boykov and Jolly, 2001).

    A change is measured against those around it, or borders would drift into the busier texture.
    """
    padded = np.pad(colours, ((1, 1), (1, 1), (0, 0)), mode="edge")
    beside = (np.roll(padded, -step, axis=(0, 1))[1:-1, 1:-1] for step in STEPS)
    changes = np.stack([np.square(other - colours) @ np.ones(3) for other in beside], axis=-1)
    usual = cv2.GaussianBlur(changes @ np.full(len(STEPS), 1 / len(STEPS)), (0, 0), FINE) + 1
    similarity = np.exp(-changes / (2 * usual[..., None]))
    return np.asarray(_LINKS * (1 - _EDGE_DISCOUNT * (1 - similarity)))


def _with_pins(costs: Floats, pins: Integers | None) -> Floats:
    if pins is not None:
        held = pins != FREE
        costs[held] = _FORBIDDEN * (pins[held, None] != np.arange(costs.shape[-1]))
    return costs
