"""Learns a tuning from labels: a class embedding of each facet, and all their weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graindex.core.arrays import Floats, Integers, softmax
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.targets import halves
from graindex.search.index.embedder import TUNED, UNTUNED, Embedder, Tuning
from graindex.search.tuning.class_embedding import ClassEmbedding

_TUNED_ASPECTS = ("pattern", "concept")
_UNTUNED_SHARE = 0.4
"""The weight left to the plain facets, which order a class's images and unlabelled materials."""

_PRIOR_SHARPNESS = 8.0
_PRIOR_STRENGTH = 0.2
_WEIGHING_SAMPLE = 600


def learn_tuning(embedder: Embedder, images: ImageSet, targets: Integers) -> Tuning:
    """Fit the class embeddings to all images, and the weights by two-fold cross-validation.

    On the images that they were fitted to, the class embeddings would always seem best.
    """
    prior = {
        facet.name: facet.weight for facet in embedder.facets if facet.aspect in _TUNED_ASPECTS
    }
    names = [*prior, *(name + TUNED for name in prior)]
    default = np.array(list(prior.values())) / sum(prior.values())
    folds = []
    for seen, unseen in halves(targets):
        # Runs within classes, so that a sample of many small classes still holds pairs.
        unseen = unseen[np.argsort(targets[unseen], kind="stable")]
        unseen = unseen[_runs(len(unseen))]
        maps = _class_embeddings(embedder, images.take(seen), targets[seen])
        trial = replace(embedder, tuning=Tuning(maps, {}))
        folds.append((_distances(trial, images.take(unseen), names), targets[unseen]))
    weights = (1 - _UNTUNED_SHARE) * _weights(folds, np.tile(default / 2, 2))
    weights[: len(prior)] += _UNTUNED_SHARE * default
    by_name = dict(zip(names, weights.tolist(), strict=True))
    return Tuning(_class_embeddings(embedder, images, targets), by_name)


def tuned_vectors(embedder: Embedder, images: ImageSet) -> Floats:
    """`images.vectors` of a tuned embedder, from the untuned vectors instead of stored values."""
    plain = replace(embedder, tuning=UNTUNED)
    wide = replace(plain, all_axes=True)
    points, blocks = images.vectors(wide), [images.vectors(plain)]
    for facet, block in zip(wide.facets, wide.blocks, strict=True):
        if isinstance(learnt := embedder.tuning.maps.get(facet.name), ClassEmbedding):
            blocks.append(learnt.of_points(points[:, block]))
    return np.hstack(blocks)


def _runs(count: int) -> Integers:
    """Runs of four rows, evenly spaced, up to `_WEIGHING_SAMPLE` in all."""
    rows = np.arange(count)
    return np.flatnonzero(rows // 4 % (1 + len(rows) // _WEIGHING_SAMPLE) == 0)


def _class_embeddings(
    embedder: Embedder, images: ImageSet, targets: Integers
) -> dict[str, ClassEmbedding]:
    """Fit one for each facet. It keeps its own projection, so it outlives a refit of the index."""
    wide = replace(embedder, all_axes=True)
    vectors, targets = images.vectors(wide), np.unique(targets, return_inverse=True)[1]
    return {
        facet.name: ClassEmbedding.fit(wide.projections[facet.name], vectors[:, block], targets)
        for facet, block in zip(wide.facets, wide.blocks, strict=True)
        if facet.aspect in _TUNED_ASPECTS
    }


def _distances(embedder: Embedder, images: ImageSet, names: Sequence[str]) -> Floats:
    """One minus the cosine of every pair of images in each named facet: (names, images, images)."""
    vectors = tuned_vectors(embedder, images)
    blocks = (vectors[:, embedder.blocks[embedder.column(name)]] for name in names)
    return np.array([1 - block @ block.T for block in blocks])


def _weights(folds: Sequence[tuple[Floats, Integers]], prior: Floats) -> Floats:
    """Facet weights, summing to one, that minimise the supervised contrastive loss.

    That loss (Khosla et al., 2020) is the cross-entropy between the softmax of an image's negated
    distances and the other members of its class. It is convex in the weights.

    Args:
        folds: for each, (facets, images, images) distances and the images' classes.
        prior: (facets,), which the weights are drawn towards.
    """
    from scipy.optimize import minimize

    # Only images with a positive count. Their mean distance to the positives is the linear term.
    anchors, linear = [], np.zeros(len(prior))
    for distances, targets in folds:
        is_self = np.eye(len(targets), dtype=np.bool_)
        positives = (targets[:, None] == targets) & ~is_self
        if len(rows := np.flatnonzero(positives.any(axis=1))):
            flat = distances.take(rows, axis=1).reshape(len(prior), -1)
            shares = positives[rows] / positives[rows].sum(axis=1, keepdims=True)
            linear += flat @ shares.ravel().astype(np.float32)
            anchors.append((flat, is_self[rows]))

    def loss(weights: Floats) -> tuple[float, Floats]:
        away = weights - _PRIOR_SHARPNESS * prior
        total = _PRIOR_STRENGTH * away @ away / 2 + linear @ weights
        gradient = _PRIOR_STRENGTH * away + linear
        for flat, is_self in anchors:
            logits = (-weights.astype(np.float32) @ flat).reshape(is_self.shape)
            logits[is_self] = -np.inf
            chances = softmax(logits)
            total += (logits.max(axis=1) - np.log(chances.max(axis=1))).sum(dtype=np.float64)
            gradient -= flat @ chances.ravel()
        return float(total), gradient

    start, bounds = _PRIOR_SHARPNESS * prior, [(1e-6, None)] * len(prior)
    options = {"maxiter": 40, "ftol": 1e-7}  # The loss has the precision of float32.
    found = minimize(loss, start, jac=True, bounds=bounds, options=options).x
    return np.asarray(found / found.sum())
