"""Masks the moving objects before a moving camera, by their flow and appearance together.

Flow shows only an object's textured parts, and only while they move. So it serves as a noisy label,
from which a ridge regression learns the objects' look over a few seconds. In each frame, k-means on
colour, flow and position then carries that coarse answer to the edges, and a cut settles them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from graindex.analysis.motion import masks
from graindex.analysis.motion.flow import Motion, own_motion
from graindex.analysis.regions.features import CellFeatures
from graindex.core.arrays import Flags, Floats, unit_length
from graindex.core.kmeans import kmeans, nearest_centre
from graindex.core.threads import each_in_threads
from graindex.indexer.decoding.picture import Picture, patch_grid, resize
from graindex.indexer.decoding.video import Pixels

FRAMES_AT_ONCE = 72
_PATCHES = 560
_TRAINING_FRAMES = 24
_RIDGE = 6.0
_LEAST_PEAK = 0.2
"""If appearance predicts less motion than this, the motion is noise and there is no object."""
_CLUSTERS = 120
_SMOOTHNESS = 1.5


class _Seen(NamedTuple):
    """A frame's motion, its (rows, columns, 3) CIELAB cells, and features on a coarser grid."""

    motion: Motion
    colours: Floats
    features: Floats


def object_masks(frames: Sequence[Pixels], features: CellFeatures) -> Iterator[Flags]:
    """The foreground of each of two or more successive frames, in cells."""

    def seen(index: int) -> _Seen:
        frame = frames[index]
        neighbours = [frames[one] for one in (index + 1, index - 1) if 0 <= one < len(frames)]
        picture = Picture(frame[..., ::-1] / np.float32(255), (frame.shape[1], frame.shape[0]))
        described = unit_length(features.compute(picture, patch_grid(picture, _PATCHES)))
        colours = np.asarray(cv2.cvtColor(masks.halved(picture.pixels), cv2.COLOR_RGB2Lab), "f4")
        return _Seen(own_motion(frame, neighbours), colours, described.astype(np.float16))

    every = list(each_in_threads(seen, range(len(frames))))
    weights, offset = _appearance(every[:: max(len(every) // _TRAINING_FRAMES, 1)])
    return each_in_threads(lambda one: _mask(one, one.features @ weights + offset), every)


def _appearance(frames: Sequence[_Seen]) -> tuple[Floats, float]:
    """A linear function of the features that is about one on the objects, and zero elsewhere."""
    rows, columns, length = frames[0].features.shape
    features = np.concatenate([one.features.reshape(-1, length) for one in frames], dtype="f4")
    mean = features.mean(axis=0)
    features -= mean
    inverse = np.linalg.inv(features.T @ features + _RIDGE * np.eye(length, dtype=np.float32))
    motions = (np.dstack([one.motion.proven, one.motion.possible]) for one in frames)
    proven, possible = np.concatenate([resize(m, columns, rows).reshape(-1, 2) for m in motions]).T

    def fitted(labels: Floats) -> tuple[Floats, float]:
        weights = inverse @ (features.T @ labels)
        peak = np.average(features @ weights + labels.mean(), weights=labels**2 + 1e-9)
        scale = 1 / max(float(peak), _LEAST_PEAK)
        return weights * scale, float(labels.mean() * scale)

    # The second round learns from the first one's answer, which includes the flat parts.
    weights, offset = fitted(proven)
    first = _logistic(8 * (features @ weights + offset - 0.5))
    weights, offset = fitted(first * (1 + possible) / 2)
    return weights, offset - float(mean @ weights)


def _mask(seen: _Seen, appearance: Floats) -> Flags:
    motion, (rows, columns) = seen.motion, seen.colours.shape[:2]
    look = cv2.resize(appearance, (columns, rows), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    logits = 8 * (look - 0.55) + 2 * motion.proven - 1.8 * (1 - motion.possible)
    places = np.indices((columns, rows), np.float32).T
    points = np.dstack([seen.colours, places / 3, 10 * motion.flow]).reshape(rows * columns, -1)
    clusters = nearest_centre(points, kmeans(points[::7], _CLUSTERS, iterations=4).centres)
    inside = np.bincount(clusters, _logistic(logits).ravel()) + 0.5
    odds = inside / (np.bincount(clusters) + 1 - inside)
    return masks.cut(
        logits + np.log(odds)[clusters].reshape(rows, columns), seen.colours, _SMOOTHNESS
    )


def _logistic(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
