"""The energy that joins top-down evidence with the image's edges (Levin and Weiss, 2006).

    E(x) = Σᵢ −(logitᵢ(xᵢ) + offset(xᵢ)) + smoothness × Σᵢⱼ wᵢⱼ [xᵢ ≠ xⱼ]

The second sum is over neighbouring pixels, and wᵢⱼ is small across an edge. The offsets and the
smoothness are those that give the best mean intersection over union (IoU) on held-out examples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graindex.analysis.segmentation.borders import edge_links
from graindex.analysis.segmentation.minimum_cut import expand
from graindex.core.arrays import Floats, Integers

_SMOOTHNESSES = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
_OFFSET_STEPS = (1.0, 0.5, 0.25)
_LEAST_GAIN = 1e-3  # Of mean IoU. Less is taken for chance.
_MOST_COST = 30.0


class Patch(NamedTuple):
    """A held-out part of an example.

    Attributes:
        logits: (classes, height, width), with the offsets.
        colours: CIELAB, (height, width, 3).
        labels: (height, width). Classes count from 1; 0 is unlabelled.
    """

    logits: Floats
    colours: Floats
    labels: Integers


def minimise(logits: Floats, colours: Floats, smoothness: float) -> Integers:
    """Each pixel's class, from 0, by alpha-expansion. The arrays are as in `Patch`."""
    return _cut(logits, smoothness * edge_links(colours)) if smoothness else logits.argmax(axis=0)


def _cut(logits: Floats, links: Floats) -> Integers:
    costs = np.minimum(logits.max(axis=0) - logits, _MOST_COST)
    return expand(logits.argmax(axis=0), np.moveaxis(costs, 0, -1), links)


def class_ious(found: Integers, truth: Integers, weights: Floats) -> Floats:
    """The IoU of each class, from flat classes that count from 0; NaN for one in neither.

    Args:
        weights: (classes,), how many pixels a sample of each true class stands for.
    """
    classes = len(weights)
    pairs = np.bincount(truth.astype(np.intp) * classes + found, minlength=classes**2)
    confusion = pairs.reshape(classes, classes) * weights[:, None]
    union = confusion.sum(axis=0) + confusion.sum(axis=1) - confusion.diagonal()
    return np.asarray(confusion.diagonal() / np.where(union > 0, union, np.nan))


def best_offsets(logits: Floats, truth: Integers, weights: Floats) -> tuple[Floats, Floats]:
    """The (classes,) offsets to (classes, samples) logits, by coordinate ascent, and their IoUs."""
    by_sample = np.ascontiguousarray(logits.T)

    def ious(offsets: Floats) -> Floats:
        return class_ious((by_sample + offsets).argmax(axis=1), truth, weights)

    moves = np.eye(len(logits), dtype=np.float32)
    offsets = np.zeros(len(logits), np.float32)
    best = ious(offsets)
    for move in (sign * step * m for step in _OFFSET_STEPS for m in moves for sign in (1, -1)):
        while np.nanmean(tried := ious(offsets + move)) > np.nanmean(best) + _LEAST_GAIN:
            offsets, best = offsets + move, tried
    return offsets, best


def best_smoothness(patches: Sequence[Patch]) -> float:
    """Raise the smoothness for as long as the patches' mean IoU is no worse than its best."""
    truth = np.concatenate([patch.labels[patch.labels > 0] for patch in patches]) - 1
    links, weights = [edge_links(p.colours) for p in patches], np.ones(len(patches[0].logits))
    chosen, best = 0.0, 0.0
    for smoothness in _SMOOTHNESSES:
        found = [
            _cut(patch.logits, smoothness * link)[patch.labels > 0]
            for patch, link in zip(patches, links, strict=True)
        ]
        score = float(np.nanmean(class_ious(np.concatenate(found), truth, weights)))
        if score < best - _LEAST_GAIN:
            break
        chosen, best = smoothness, max(best, score)
    return chosen
