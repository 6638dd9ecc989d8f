"""Tunes a collection's default search to its own labels, if cross-validation shows a gain."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import CollectionError
from graindex.core.progress import OnProgress, Progress, silently
from graindex.core.threads import in_threads
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.search.classification.image_set import ImageSet, labelled_images
from graindex.search.classification.targets import halves
from graindex.search.evaluation.measures import average_precision
from graindex.search.index.embedder import UNTUNED, Embedded, Embedder
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.vector_table import VectorTable
from graindex.search.ranking.fusion import EmbeddedQuery
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import Ranker
from graindex.search.ranking.stages import fused_rows
from graindex.search.tuning.fitting import learn_tuning, tuned_vectors
from graindex.search.tuning.storage import is_tuned, remove_tuning, write_tuning

MOST_IMAGES = 6000
FEWEST_PER_CLASS = 4
"""Each fold needs two: a query and a right answer."""

_QUERIES_PER_FOLD = 150
_LEAST_GAIN = 0.002


@dataclass(frozen=True)
class TuneReport:
    """What `tune` found by cross-validation.

    Attributes:
        before: the mean average precision of untuned searches among held-out images, from 0 to 1.
        after: that of the same searches, tuned on the other half of each class.
        margin: what the gain had to exceed: two standard errors, and 0.002 at least.
        images: how many labelled images were learnt from, in how many `classes`.
        weights: each descriptor's share of the pattern under the tuning.
    """

    before: float
    after: float
    margin: float
    images: int
    classes: int
    weights: dict[str, float]

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def kept(self) -> bool:
        """Whether the tuning was stored. If not, search is now untuned."""
        return self.gain > self.margin


def tune(ranker: Ranker, progress: OnProgress = silently) -> TuneReport:
    """Learn a tuning from the labelled images. Store it if it helps, and else remove any."""
    with ranker.catalogue.writer_lock():
        before = ranker.cache.current()
        report = _tune(ranker, before.search_index, progress)
        ranker.cache.retune(before)
    return report


def untune(ranker: Ranker) -> None:
    """Remove the stored tuning."""
    with ranker.catalogue.writer_lock():
        before = ranker.cache.current() if is_tuned(ranker.catalogue) else None
        remove_tuning(ranker.catalogue)
        if before:
            ranker.cache.retune(before)


def _tune(ranker: Ranker, index: SearchIndex, progress: OnProgress) -> TuneReport:
    embedder = replace(index.embedder, tuning=UNTUNED)
    if not any(facet.aspect == "pattern" for facet in embedder.facets):
        raise CollectionError("tuning needs a descriptor of pattern, and there is only colour")
    image_ids, images, targets = _training_images(ranker.catalogue, index)
    folds, everything = halves(targets), np.arange(len(targets))

    def learn(rows: Integers) -> Embedder:
        return replace(embedder, tuning=learn_tuning(embedder, images.take(rows), targets[rows]))

    learnt_from = [everything, *(seen for seen, _ in folds)]
    tuned, *trials = in_threads(learn, learnt_from, "learning", progress)
    precisions = []
    for trial, (_, unseen) in zip(trials, folds, strict=True):
        held_out = image_ids[unseen], images.take(unseen), targets[unseen]
        precisions.append(_precisions(ranker, [embedder, trial], *held_out))
        progress(Progress("scoring", len(precisions), len(folds)))
    before, after = np.hstack(precisions)

    shares: defaultdict[str, float] = defaultdict(float)
    for name, weight in tuned.tuning.weights.items():
        shares[tuned.owners[tuned.column(name)]] += weight
    margin = max(2 * float(np.std(after - before) / np.sqrt(len(after))), _LEAST_GAIN)
    means = float(before.mean()), float(after.mean())
    report = TuneReport(*means, margin, len(targets), int(targets.max()) + 1, dict(shares))
    if report.kept:
        write_tuning(ranker.catalogue, embedder.descriptors, tuned.tuning)
    else:
        remove_tuning(ranker.catalogue)
    return report


def _training_images(
    catalogue: Catalogue, index: SearchIndex
) -> tuple[Integers, ImageSet, Integers]:
    """Labelled images that have every descriptor, each once, if their class is large enough.

    Returns:
        Their ids, the images, and their classes.
    """
    label_of = dict(zip(*labelled_images(catalogue, index, MOST_IMAGES), strict=True))
    image_ids = np.fromiter(label_of, np.int64)
    images = ImageSet.indexed(catalogue, index, image_ids)
    complete = np.all([images.has(one) for one in images.descriptors], axis=0)
    labels = np.array(list(label_of.values()))[complete]
    _, targets, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if np.count_nonzero(sizes >= FEWEST_PER_CLASS) < 2:
        raise CollectionError(
            f"tuning needs two classes of at least {FEWEST_PER_CLASS} fully indexed images each"
        )
    enough = sizes[targets] >= FEWEST_PER_CLASS
    rows = np.flatnonzero(complete)[enough]
    return image_ids[rows], images.take(rows), np.unique(targets[enough], return_inverse=True)[1]


def _precisions(
    ranker: Ranker,
    embedders: Sequence[Embedder],
    image_ids: Integers,
    images: ImageSet,
    targets: Integers,
) -> Floats:
    """(embedders, queries): the average precision of default searches among these images alone.

    The exact distances of the first few results are left out, as no tuning changes them.
    """
    rows = np.random.default_rng(0).permutation(len(images))[:_QUERIES_PER_FOLD]
    examples = stored_images(ranker.catalogue, images.descriptors, image_ids[rows])

    def precision(index: SearchIndex, row: int) -> float:
        query = Query(like=[examples[image_ids[row]]])
        vectors = index.images.vectors(np.array([row]))
        found = fused_rows(index, EmbeddedQuery.of(query, index.embedder, ranker.settings, vectors))
        return average_precision(targets[found[found != row]] == targets[row])

    def precisions(embedder: Embedder) -> list[float]:
        present = np.ones((len(images), len(embedder.facets)), np.bool_)
        table = VectorTable.of(image_ids, Embedded(tuned_vectors(embedder, images), present))
        return in_threads(partial(precision, SearchIndex(embedder, table)), rows.tolist())

    return np.array(list(map(precisions, embedders)))
