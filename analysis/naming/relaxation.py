"""Relaxation labelling (Rosenfeld, Hummel and Zucker, 1976) among neighbouring affine ellipses."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from graindex.core.arrays import Floats
from graindex.indexer.descriptors.affine.patches import Ellipses

Neighbours: TypeAlias = Any
"""A sparse (n, n) matrix. Row i spreads a weight of one over the neighbours of ellipse i."""

MARGIN = 32.0
"""Pixels by which an ellipse grows, along each axis, to become its neighbourhood."""

_ITERATIONS = 24


def neighbours(ellipses: Ellipses) -> Neighbours:
    """Link each ellipse to those whose centres lie within it once it is grown by `MARGIN`."""
    from scipy.sparse import csr_array

    directions, lengths, _ = np.linalg.svd(ellipses.axes)
    to_disc = (directions.mT / (lengths + MARGIN)[..., None]).astype(np.float32)
    centres = ellipses.centres.astype(np.float32)
    offsets = to_disc @ centres.T - to_disc @ centres[..., None]
    inside = np.square(offsets, out=offsets).sum(axis=1) <= 1
    np.fill_diagonal(inside, False)
    weights = 1 / inside.sum(axis=1, keepdims=True, dtype=np.float32).clip(1)
    return csr_array(inside).multiply(weights).tocsr()


def compatibilities(images: Iterable[tuple[Floats, Neighbours]], classes: int) -> Floats:
    """The correlation of sub-classes between neighbouring ellipses, (sub-classes, sub-classes).

    It is set to 0 between different classes, where it would tell only what was photographed
    together.

    Args:
        images: for each, its ellipses' (n, sub-classes) posteriors and their neighbours.
    """
    joint = sum(shares.T.astype(np.float64) @ (near @ shares) for shares, near in images)
    assert isinstance(joint, np.ndarray)
    joint = (joint + joint.T) / max(2 * joint.sum(), 1e-12)
    alone = joint.sum(axis=0)
    spread = np.sqrt(alone * (1 - alone)) + 1e-9
    correlations = (joint - np.outer(alone, alone)) / np.outer(spread, spread)
    owners = np.arange(classes).repeat(len(joint) // classes)
    return np.asarray(correlations * (owners[:, None] == owners), np.float32)


def relaxed(shares: Floats, near: Neighbours, compatible: Floats) -> Floats:
    """Update (n, labels) probabilities P towards the labels that their neighbours support.

    Each step sets P ← P · (1 + Q) and renormalises the rows, with support Q = near @ P @
    compatible. Each row of Q is scaled to a largest magnitude of one, so that few steps are needed.
    """
    for _ in range(_ITERATIONS):
        support = near @ (shares @ compatible)
        support /= np.abs(support).max(axis=1, keepdims=True) + 1e-12
        shares = shares * (1 + support) + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
    return shares
