"""Draws a seeded, stratified sample from more labelled images than an evaluation should score."""

from collections import Counter

import numpy as np

from graindex.core.arrays import Flags, Integers
from graindex.core.errors import QueryError
from graindex.search.evaluation.plan import Plan
from graindex.search.evaluation.sample import Sample, classes_by_group

_FEWEST = 5
"""The images, and the groups, that a class keeps if it has them and there is room."""


def drawn_from(whole: Sample, plan: Plan) -> tuple[Sample, str | None]:
    """At most `plan.most_images` of a sample and a sentence that says so, or all and None.

    Classes keep their proportions, except that a small one keeps enough to train and to test on.
    Groups are drawn whole, unless a few of them for each class are already too many images.
    """
    count, most, classes = len(whole.entries), plan.most_images, len(whole.classes)
    if count <= most:
        return whole, None
    if plan.protocol:
        raise QueryError(f"a protocol is scored whole, on up to {most:,} images, not {count:,}")
    if most < 2 * classes:
        raise QueryError(f"a sample of {classes:,} classes needs at least {2 * classes:,} images")
    least = min(max(_FEWEST, 2 * int(plan.training)), most // classes)
    quotas, rng = _quotas(whole.counts, least, most), np.random.default_rng(plan.seed)
    chosen = _whole_groups(whole.targets, whole.groups, quotas, min(least, _FEWEST), rng)
    how = ", in whole groups" if plan.groups else ""
    if chosen.sum() > most:
        chosen = _whole_groups(whole.targets, np.arange(count), quotas, 0, rng)
        how = ", from within groups too large to take whole (still, no split divides one)"
    return whole.take(np.flatnonzero(chosen)), (
        f"These scores are for a sample of {chosen.sum():,} of the {count:,} labelled images, "
        f"drawn at random from every class{how}, with seed {plan.seed}. "
        "Scores on all of them may differ."
    )


def _quotas(sizes: Integers, least: int, total: int) -> Integers:
    """(classes,), summing to `total`: up to `least` each, and the rest in proportion."""
    floors = np.minimum(sizes, least)
    others = sizes - floors
    ends = others.cumsum() * (total - floors.sum()) // others.sum()
    return np.asarray(floors + np.diff(ends, prepend=0))


def _whole_groups(
    targets: Integers, groups: Integers, quotas: Integers, fewest: int, rng: np.random.Generator
) -> Flags:
    """(images,), true for random groups that hold about `quotas` images of each class.

    Each class first gets `fewest` groups, whatever their size. Another group is taken if it brings
    the classes nearer to their quotas, and the total stays within theirs.
    """
    members = classes_by_group(groups, targets)
    order, taken = rng.permutation(len(members)).tolist(), set()
    room, lacking, held = int(quotas.sum()), quotas.tolist(), Counter[int]()
    for is_first_round in (True, False):
        for group in order:
            adds = members[group]
            if is_first_round:
                is_wanted = any(held[c] < fewest for c in adds)
            else:
                gain = sum(abs(lacking[c]) - abs(lacking[c] - n) for c, n in adds.items())
                is_wanted = gain > 0 and adds.total() <= room and group not in taken
            if is_wanted:
                taken.add(group)
                held.update(adds.keys())
                room -= adds.total()
                for c, n in adds.items():
                    lacking[c] -= n
    return np.isin(groups, list(taken))
