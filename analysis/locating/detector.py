"""Ranks images by whether a texture occurs anywhere in them.

An image is a bag of parts: its whole, its tiles and perhaps its cells. As in multiple-instance
learning, the search alternates between choosing each image's best part and fitting a detector to
the parts that keep the swatch company on a neighbour graph (after Iscen et al., 2017).
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from graindex.core.arrays import Floats, Integers, unit_length
from graindex.indexer.decoding.picture import Box, resize

HOT = 0.5
"""The heat from which a pixel counts as the texture."""

_ROUNDS = 3
_SEEDS = 6
_NEIGHBOURS = 10
_ONE_WAY = 0.05
_REACH = 0.9
_RIDGE = 2.0
_SURE = 0.7
"""The share of the strongest flow from which a part is a full example for the detector."""

_WEAKEST_PEAK = 0.1


class Parts(NamedTuple):
    """One image: (n, dimensions) unit vectors, and the (n,) tiles that they are, or 0."""

    image_id: int
    vectors: Floats
    tile_ids: Integers


class Sighting(NamedTuple):
    """An image, its distance from 0 to 1, and its best tile, or 0."""

    image_id: int
    distance: float
    tile_id: int


def sightings(swatch: Floats, images: Sequence[Parts]) -> tuple[list[Sighting], Floats]:
    """The images, best first, and the linear detector of the texture that they taught."""
    detector, direct = swatch, np.array([(one.vectors @ swatch).max() for one in images])
    for _ in range(_ROUNDS):
        best = np.array([one.vectors[(one.vectors @ detector).argmax()] for one in images])
        flow = _flow(best, best @ swatch)
        examples, targets = np.vstack([swatch, best]), np.append(1, np.minimum(flow / _SURE, 1))
        ridged = examples.T @ examples + _RIDGE * np.eye(len(swatch))
        detector = unit_length(np.linalg.solve(ridged, examples.T @ targets)).astype(np.float32)
    responses = [one.vectors @ detector for one in images]
    scores = (flow + np.array([one.max() for one in responses]).clip(0, 1)) / 2
    # With one image per material the nearest is the answer, whatever company it keeps.
    scores[direct.argmax()] = scores.max()
    return [
        Sighting(
            images[i].image_id, 1 - float(scores[i]), images[i].tile_ids[responses[i].argmax()]
        )
        for i in np.lexsort((-direct, -scores))
    ], detector


def _flow(parts: Floats, likeness: Floats) -> Floats:
    """How much of the likeness of the few likest parts reaches each part, from 0 to 1."""
    count = len(parts)
    source = np.maximum(likeness - np.sort(likeness)[max(count - 1 - _SEEDS, count // 4)], 0)
    between = np.maximum(parts @ parts.T, 0)
    np.fill_diagonal(between, 0)
    near = between > np.sort(between, axis=1)[:, -1 - min(_NEIGHBOURS, count // 4), None]
    edges = np.where(near & near.T, 1, _ONE_WAY * (near | near.T)) * between**3
    # Each part tends to its neighbours' mean, and keeps a share of its own source.
    degrees = edges.sum(axis=1) + 1e-6
    flow = np.linalg.solve(np.diag(degrees) - _REACH * edges, source * np.sqrt(degrees))
    return np.asarray(flow / max(flow.max(), 1e-12))


def heat_map(cells: Floats, detector: Floats) -> Floats:
    """From (rows, columns, dimensions) vectors to heat, which is 1 at a clear peak."""
    responses = cells @ detector
    heat: Floats = np.clip(responses / max(responses.max(), _WEAKEST_PEAK), 0, 1)
    return heat


def hottest_box(heat: Floats, size: tuple[int, int]) -> Box | None:
    """The bounds of the connected hot area around the peak, in an image of (width, height)."""
    fine = resize(heat, 4 * heat.shape[1], 4 * heat.shape[0])
    _, areas, bounds, _ = cv2.connectedComponentsWithStats((fine >= HOT).astype(np.uint8))
    if not (area := int(areas.flat[fine.argmax()])):
        return None
    corner, extent = bounds[area, :4].reshape(2, 2)
    scale = np.divide(size, fine.shape[::-1])
    start, stop = np.floor(corner * scale), np.minimum(np.ceil((corner + extent) * scale), size)
    return Box(*map(int, start), *map(int, stop - start))
