"""Relaxation labelling (Rosenfeld, Hummel and Zucker, 1976)."""

import numpy as np

from graindex.indexer.arrays import Floats
from graindex.search.naming.neighbours import Neighbours

ITERATIONS = 24


def relaxed(shares: Floats, near: Neighbours, compatibilities: Floats) -> Floats:
    """Move (n, labels) probabilities towards the labels that their neighbours' labels support.

    Each region's support is scaled to at most one, so that few steps are needed.
    """
    for _ in range(ITERATIONS):
        support = near @ (shares @ compatibilities)
        support /= np.abs(support).max(axis=1, keepdims=True) + 1e-12
        shares = shares * (1 + support) + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
    return shares
