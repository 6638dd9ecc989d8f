"""Divides a sample into training and test images."""

import re
from typing import NamedTuple

import numpy as np

from graindex.core.arrays import Flags, Integers
from graindex.core.errors import QueryError
from graindex.search.classification.targets import places_in_class
from graindex.search.evaluation.plan import Plan
from graindex.search.evaluation.sample import Sample, classes_by_group


class Split(NamedTuple):
    """One division of a sample, as indices into it.

    Attributes:
        train: In random order, so the first few of each class are a random smaller training set.
        test: The images to classify.
        leaked: Other images that have a duplicate in `train`. Only a published protocol tests them.
    """

    train: Integers
    test: Integers
    leaked: Integers

    def thinned(self, sample: Sample, per_class: int) -> Integers:
        """The first `per_class` training images of each class."""
        return self.train[places_in_class(sample.targets[self.train], shuffled=False) < per_class]


def make_splits(sample: Sample, plan: Plan) -> list[Split]:
    """Draw the plan's seeded splits, stratified by class.

    A class keeps at least one image to train on and, if it has another, one to test. With groups,
    the training sets come as near to the wanted size as whole groups allow. With evenly spaced
    views, each split starts at another view, so there may be fewer splits than were asked for.
    """
    train, count = plan.training, plan.splits
    if train >= sample.counts.max():
        raise QueryError(f"train={train:g} leaves nothing to test: no class has more images")
    wanted = sample.counts * train if train < 1 else train
    quotas = np.maximum(1, np.minimum(wanted, sample.counts - 1) + 1e-9).astype(np.int64)
    rng = np.random.default_rng(plan.seed)
    if plan.rules and plan.rules.evenly_spaced and not plan.groups:
        starts = rng.permutation((sample.counts // quotas).min())[:count]
        chosen = [_spaced(sample, quotas, start) for start in starts]
    else:
        chosen = [_drawn(sample, quotas, rng) for _ in range(count)]
    splits = []
    for trains in chosen:
        leaks = ~trains & np.isin(sample.originals, sample.originals[trains])
        training = rng.permutation(np.flatnonzero(trains))
        tests = ~trains if sample.as_published else ~trains & ~leaks
        splits.append(Split(training, np.flatnonzero(tests), np.flatnonzero(leaks)))
        if not tests.any():
            raise QueryError("nothing is left to test: a class needs two groups of distinct images")
    return splits


def _drawn(sample: Sample, quotas: Integers, rng: np.random.Generator) -> Flags:
    """(images,), true for a random training set with about `quotas` images in each class.

    Groups are visited in random order. One is taken if a class in it has no training image yet, or
    if it brings the classes nearer to their quotas and leaves each an image to test.
    """
    members = classes_by_group(sample.groups, sample.targets)
    sizes, wanted, have = sample.counts.tolist(), quotas.tolist(), [0] * len(quotas)
    taken = []
    for group in rng.permutation(len(members)).tolist():
        adds = members[group].items()
        needed = any(have[c] == 0 for c, _ in adds)
        exhausts = any(have[c] + n == sizes[c] for c, n in adds)
        gain = sum(abs(wanted[c] - have[c]) - abs(wanted[c] - have[c] - n) for c, n in adds)
        if needed or (gain > 0 and not exhausts):
            taken.append(group)
            for c, n in adds:
                have[c] += n
    return np.isin(sample.groups, taken)


def _spaced(sample: Sample, quotas: Integers, start: int) -> Flags:
    """(images,), true for `quotas` evenly spaced views of each class, from view `start` on.

    The last number in a file's name is its view.
    """
    views = np.array([int(re.findall(r"\d+", entry.path.stem)[-1]) for entry in sample.entries])
    trains = np.zeros(len(views), np.bool_)
    for target, quota in enumerate(quotas):
        members = np.flatnonzero(sample.targets == target)
        members = members[np.argsort(views[members])]
        trains[members[start + np.arange(quota) * len(members) // quota]] = True
    return trains
