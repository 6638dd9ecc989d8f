"""Scores a ranking by leave-one-out retrieval: each query against all the other images."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import CollectionError
from graindex.core.progress import OnProgress
from graindex.core.threads import in_threads
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.forms import Metric
from graindex.search.evaluation.measures import average_precision
from graindex.search.evaluation.sample import Sample
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import Ranker

Order: TypeAlias = Callable[[int], Integers]
"""Maps a query's index in the sample to the indices of its results, best first."""

_RESULTS_KEPT = 5


class Method(NamedTuple):
    """A ranking to score: its title, and those fields of its `Query`."""

    name: str
    by: Sequence[str]
    metric: Metric | None
    tiles: bool


class Outcome(NamedTuple):
    """The scores of one query. A result is right if it has the query's class.

    Attributes:
        query: The query's index in the sample.
        relevant: The number of right answers that exist, R.
        r_precision: The share of right answers among the first R results.
        hits: (cut-offs,), the number of right answers up to each of `Retrieval.retrieved`.
        first: The indices of the first few results.
    """

    query: int
    relevant: int
    average_precision: float
    r_precision: float
    hits: Integers
    first: Integers


@dataclass(frozen=True, eq=False)
class Retrieval:
    """The scores of one ranking. They are means over the queries, from 0 to 1.

    Attributes:
        retrieved: (cut-offs,), the numbers of results at which `precision` and `recall` are given.
        outcomes: The scores of each query.
    """

    name: str
    sample: Sample
    retrieved: Integers
    outcomes: Sequence[Outcome]

    def of(self, classes: Iterable[str]) -> "Retrieval":
        """Return the scores of the queries in some classes, each still ranked against all."""
        kept = self.sample.among(classes)[self.sample.targets]
        return replace(self, outcomes=[one for one in self.outcomes if kept[one.query]])

    @property
    def mean_ap(self) -> float:
        """Mean average precision (mAP), not interpolated."""
        return float(np.mean([one.average_precision for one in self.outcomes]))

    @property
    def r_precision(self) -> float:
        """The precision of the first R results, where R is a query's number of right answers."""
        return float(np.mean([one.r_precision for one in self.outcomes]))

    @property
    def nearest_neighbour(self) -> float:
        """The share of queries whose first result is right."""
        return float(self.precision[0])

    @property
    def precision(self) -> Floats:
        """(cut-offs,), the share of results that are right, at each of `retrieved`."""
        return np.asarray(np.mean([one.hits for one in self.outcomes], axis=0) / self.retrieved)

    @property
    def recall(self) -> Floats:
        """(cut-offs,), the share of right answers that were found, at each of `retrieved`."""
        return np.asarray(np.mean([one.hits / one.relevant for one in self.outcomes], axis=0))

    @property
    def class_ap(self) -> list[float | None]:
        """The mAP of each class; None for a class with no query."""
        queries = np.array([one.query for one in self.outcomes], np.int64)
        precisions = np.array([one.average_precision for one in self.outcomes])
        return self.sample.class_means(queries, precisions)

    def worst(self, count: int) -> list[Outcome]:
        """Return the queries with the lowest average precision, leaving out perfect ones."""
        imperfect = [one for one in self.outcomes if one.average_precision < 1]
        return sorted(imperfect, key=lambda one: one.average_precision)[:count]


def choose_queries(sample: Sample, limit: int, seed: int) -> Integers:
    """The sorted indices of the images that have a right answer, or of a random `limit` of them."""
    candidates = map(int, np.random.default_rng(seed).permutation(len(sample.entries)))
    queries = []
    for image in candidates:
        if (sample.unrelated_to(image) & (sample.targets == sample.targets[image])).any():
            queries.append(image)
            if len(queries) == limit:
                break
    if not queries:
        raise CollectionError("no query has a right answer: a class needs two unrelated images")
    return np.sort(queries)


def score_retrieval(
    ranker: Ranker,
    sample: Sample,
    images: Sequence[Described],
    method: Method,
    queries: Integers,
    progress: OnProgress,
) -> Retrieval:
    """Rank the sample for each of `queries`, and score it. `images` is in the sample's order."""
    chosen = ranker.descriptors(method.by, method.metric)
    metric = method.metric or chosen[0].form.metrics[0]
    # A table of all pairs saves time only if most images are queries.
    if len(method.by) == 1 and metric != "l2" and 2 * len(queries) > len(images):
        order = paired_order(ranker, sample, images, chosen[0], metric, progress)
    else:
        order = searched_order(ranker, sample, images, method)
    others = len(images) - 1
    cuts = np.union1d(np.arange(1, min(others, 100) + 1), np.geomspace(1, others, 60).round())
    cuts = cuts.astype(np.int64)
    outcomes = in_threads(
        lambda query: outcome_of(sample, query, order(query), cuts),
        queries.tolist(),
        f"ranking by {method.name}",
        progress,
    )
    return Retrieval(method.name, sample, cuts, outcomes)


def outcome_of(sample: Sample, query: int, order: Integers, cuts: Integers) -> Outcome:
    """Score one query's results, with `hits` at the ranks `cuts`.

    Results that are related to the query are dropped first. A right answer that is not in `order`
    counts as never found.
    """
    unrelated = sample.unrelated_to(query)
    is_right = unrelated & (sample.targets == sample.targets[query])
    order, relevant = order[unrelated[order]], int(is_right.sum())
    ranks = np.flatnonzero(is_right[order]) + 1
    return Outcome(
        query,
        relevant,
        average_precision(is_right[order], relevant),
        float((ranks <= relevant).sum() / relevant),
        ranks.searchsorted(cuts, side="right"),
        order[:_RESULTS_KEPT].copy(),
    )


def searched_order(
    ranker: Ranker, sample: Sample, images: Sequence[Described], method: Method
) -> Order:
    """Rank the whole sample by running a search for each query."""
    needed = {one.name for one in ranker.descriptors(method.by, method.metric)}
    is_everything = len(images) == len(ranker.catalogue.image_ids())
    among = None if is_everything else np.sort(sample.image_ids)
    ask = partial(Query, by=method.by, tiles=method.tiles, metric=method.metric, among=among)

    def order(image: int) -> Integers:
        if needed.isdisjoint(images[image].values):
            return np.empty(0, np.int64)
        found = ranker.rank(ask(like=[images[image]]), len(images)).image_ids
        return sample.indices(found[np.isin(found, sample.image_ids)])  # Others may be new.

    return order


def paired_order(
    ranker: Ranker,
    sample: Sample,
    images: Sequence[Described],
    descriptor: Descriptor,
    metric: Metric,
    progress: OnProgress,
) -> Order:
    """Rank by one descriptor's exact metric, from a table of the distances between all pairs.

    The order is that of `searched_order`, but each symmetric distance is computed only once.
    """
    image_ids, values = ranker.value_set(descriptor, metric)
    rows = np.flatnonzero(np.isin(image_ids, sample.image_ids))
    indices = sample.indices(image_ids[rows])
    table = np.zeros((len(rows), len(rows)), np.float32)

    def fill(at: int) -> None:
        value = images[indices[at]].values[descriptor.name]
        table[at, at + 1 :] = table[at + 1 :, at] = values.distances(value, rows[at + 1 :])

    in_threads(fill, range(len(rows) - 1), f"comparing by {descriptor.name}", progress)
    distances = dict(zip(indices.tolist(), table, strict=True))
    return lambda image: indices[np.argsort(distances.get(image, []), kind="stable")]
