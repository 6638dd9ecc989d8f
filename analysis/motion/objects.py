"""Masks the moving objects before a moving camera, by their flow and appearance together.

Flow shows only an object's textured parts, and only while they move. So it serves as a noisy label,
from which a ridge regression learns the objects' appearance over a few seconds. Features are slow,
so they are computed only for key frames, and flow carries the prediction to those between.
In each frame, k-means on colour, flow and position then spreads that coarse answer to the edges,
and a graph cut settles them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from graindex.analysis.motion import masks
from graindex.analysis.motion.flow import Motion, own_motion, warped
from graindex.analysis.regions.features import CellFeatures
from graindex.core.arrays import Flags, Floats, Pixels, unit_length
from graindex.core.kmeans import kmeans, nearest_centre
from graindex.core.threads import each_in_threads
from graindex.indexer.decoding.picture import Picture, patch_grid, resize

FRAMES_AT_ONCE = 72
_KEY_STEP = 4
"""Frames from one key frame to the next."""
_PATCHES = 560
_RIDGE = 1.5
_LEAST_PEAK = 0.2
"""If appearance predicts less motion than this, the motion is noise and there is no object."""
_CLUSTERS = 120
_SMOOTHNESS = 1.5


def object_masks(frames: Sequence[Pixels], features: CellFeatures) -> Iterator[Flags]:
    """The foreground of each of two or more successive frames, in cells."""
    last = len(frames) - 1

    def moved(number: int) -> Motion:
        neighbours = [frames[one] for one in (number + 1, number - 1) if 0 <= one <= last]
        return own_motion(frames[number], neighbours)

    def described(number: int) -> Floats:
        picture = Picture(_rgb(frames[number]), (frames[0].shape[1], frames[0].shape[0]))
        return unit_length(features.compute(picture, patch_grid(picture, _PATCHES)))

    motions = list(each_in_threads(moved, range(last + 1)))
    keys = [*range(0, last, _KEY_STEP), last]
    grids = np.array(list(each_in_threads(described, keys)), np.float32)
    appearances = _carried(_appearance(grids, [motions[key] for key in keys]), keys, motions)
    return each_in_threads(lambda one: _mask(*one), zip(frames, motions, appearances, strict=True))


def _carried(grids: Floats, keys: Sequence[int], motions: Sequence[Motion]) -> Iterator[Floats]:
    """Interpolate a coarse map of each key frame to the cells of every frame, along the flow."""
    size = motions[0].proven.shape[::-1]
    maps = [cv2.resize(one, size, interpolation=cv2.INTER_CUBIC).clip(0, 1) for one in grids]
    for (first, last), (before, after) in zip(pairwise(keys), pairwise(maps), strict=True):
        from_before, from_after = [before], [after]
        for step in range(1, last - first):
            from_before.append(warped(from_before[-1], motions[first + step].shifts[1]))
            from_after.append(warped(from_after[-1], motions[last - step].shifts[0]))
        yield before
        for step in range(1, last - first):
            share = step / (last - first)
            yield (1 - share) * from_before[step] + share * from_after[-step]
    yield maps[-1]


def _appearance(grids: Floats, motions: Sequence[Motion]) -> Floats:
    """Regress motion on (frames, rows, columns, length) features, which are centred in place.

    Returns:
        (frames, rows, columns), the prediction: about one on the objects, and zero elsewhere.
    """
    _, rows, columns, length = grids.shape
    features = grids.reshape(-1, length)
    features -= features.mean(axis=0)
    inverse = np.linalg.inv(features.T @ features + _RIDGE * np.eye(length, dtype=np.float32))
    maps = (np.dstack([one.proven, one.possible]) for one in motions)
    proven, possible = np.concatenate([resize(m, columns, rows).reshape(-1, 2) for m in maps]).T

    def fitted(labels: Floats) -> Floats:
        predicted = features @ (inverse @ (features.T @ labels)) + labels.mean()
        peak = np.average(predicted, weights=labels**2 + 1e-9)
        return np.asarray(predicted / max(float(peak), _LEAST_PEAK), np.float32)

    # The second round learns from the first one's answer, which includes the flat parts.
    first = _logistic(8 * (fitted(proven) - 0.5))
    return fitted(first * (1 + possible) / 2).reshape(-1, rows, columns)


def _mask(frame: Pixels, motion: Motion, appearance: Floats) -> Flags:
    """Combine motion and appearance, pool them over clusters of like cells, and cut the result."""
    rows, columns = appearance.shape
    colours = np.asarray(cv2.cvtColor(masks.halved(_rgb(frame)), cv2.COLOR_RGB2Lab), np.float32)
    logits = 8 * (appearance - 0.55) + 2 * motion.proven - 1.8 * (1 - motion.possible)
    places = np.indices((columns, rows), np.float32).T
    points = np.dstack([colours, places / 3, 10 * motion.flow]).reshape(rows * columns, -1)
    clusters = nearest_centre(points, kmeans(points[::7], _CLUSTERS, iterations=4).centres)
    inside = np.bincount(clusters, _logistic(logits).ravel()) + 0.5
    odds = inside / (np.bincount(clusters) + 1 - inside)
    return masks.cut(logits + np.log(odds)[clusters].reshape(rows, columns), colours, _SMOOTHNESS)


def _rgb(frame: Pixels) -> Floats:
    return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) / np.float32(255)


def _logistic(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
