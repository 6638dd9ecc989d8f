"""Sums and samples by class. `targets` gives the class of each row, numbered from 0."""

import numpy as np

from graindex.core.arrays import Floats, Integers


def class_sums(vectors: Floats, targets: Integers, classes: int) -> Floats:
    """The sum of each class's (n, d) vectors, (classes, d)."""
    order = np.argsort(targets, kind="stable")
    present, starts = np.unique(targets[order], return_index=True)
    sums = np.zeros((classes, vectors.shape[1]), vectors.dtype)
    sums[present] = [rows.sum(axis=0) for rows in np.split(vectors[order], starts[1:])]
    return sums


def class_centres(vectors: Floats, targets: Integers) -> Floats:
    """For each row, the mean of its class."""
    sizes = np.bincount(targets).astype(vectors.dtype)
    return class_sums(vectors, targets, len(sizes))[targets] / sizes[targets, None]


def places_in_class(targets: Integers, *, shuffled: bool = True) -> Integers:
    """Number the rows of each class from 0: in a seeded random order, or else in their own."""
    turns = np.random.default_rng(0).random(len(targets)) if shuffled else np.arange(len(targets))
    order, places = np.lexsort((turns, targets)), np.empty(len(targets), np.int64)
    places[order] = np.arange(len(targets)) - np.searchsorted(targets[order], targets[order])
    return places


def balanced_sample(targets: Integers, size: int) -> Integers:
    """At most `size` rows, sorted, drawn from each class in turn: only large classes are cut."""
    return np.sort(np.argsort(places_in_class(targets), kind="stable")[:size])


def halves(targets: Integers) -> list[tuple[Integers, Integers]]:
    """The rows of two folds, each as (seen, unseen). Every class is split between them."""
    odd = (places_in_class(targets) + targets) % 2 == 1
    return [(np.flatnonzero(seen), np.flatnonzero(~seen)) for seen in (odd, ~odd)]
