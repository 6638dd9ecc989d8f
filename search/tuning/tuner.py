"""Tunes a collection's default search to its own labels, if cross-validation shows a gain."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import CollectionError
from graindex.core.threads import in_threads
from graindex.indexer.catalogue.reader import Catalogue
from graindex.search.classification.image_set import ImageSet, labelled_images
from graindex.search.classification.targets import halves
from graindex.search.evaluation.measures import average_precision
from graindex.search.index.embedder import UNTUNED, Embedded, Embedder
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.vector_table import VectorTable
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import Ranker
from graindex.search.ranking.settings import RankingSettings
from graindex.search.ranking.stages import fused_ranking
from graindex.search.tuning.fitting import learn_tuning
from graindex.search.tuning.storage import remove_tuning, write_tuning

MOST_IMAGES = 6000
FEWEST_PER_CLASS = 4
"""Two to learn from, and two to look for each other."""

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


def tune(ranker: Ranker) -> TuneReport:
    """Learn a tuning from the labelled images. Store it if it helps, and else remove any."""
    with ranker.catalogue.writer_lock():
        report = _tune(ranker)
        ranker.cache.compact()
    return report


def untune(ranker: Ranker) -> None:
    """Remove the stored tuning."""
    with ranker.catalogue.writer_lock():
        remove_tuning(ranker.catalogue)
        ranker.cache.compact()


def _tune(ranker: Ranker) -> TuneReport:
    index = ranker.index()
    embedder = replace(index.embedder, tuning=UNTUNED)
    if not any(facet.aspect == "pattern" for facet in embedder.facets):
        raise CollectionError("tuning needs a descriptor of pattern, and there is only colour")
    images, targets = _training_images(ranker.catalogue, index)
    folds = []
    for seen, unseen in halves(targets):
        trial = replace(embedder, tuning=learn_tuning(embedder, images.take(seen), targets[seen]))
        held_out = images.take(unseen), targets[unseen]
        folds.append([_precisions(ranker.settings, one, *held_out) for one in (embedder, trial)])
    before, after = np.hstack(folds)

    tuned = replace(embedder, tuning=learn_tuning(embedder, images, targets))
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


def _training_images(catalogue: Catalogue, index: SearchIndex) -> tuple[ImageSet, Integers]:
    """Labelled images that have every descriptor, each once, and their classes, if large enough."""
    label_of = dict(zip(*labelled_images(catalogue, index, MOST_IMAGES), strict=True))
    images = ImageSet.indexed(catalogue, index, np.fromiter(label_of, np.int64))
    complete = np.all([images.has(one) for one in images.descriptors], axis=0)
    labels = np.array(list(label_of.values()))[complete]
    _, targets, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if np.count_nonzero(sizes >= FEWEST_PER_CLASS) < 2:
        raise CollectionError(
            f"tuning needs two classes of at least {FEWEST_PER_CLASS} fully indexed images each"
        )
    enough = sizes[targets] >= FEWEST_PER_CLASS
    return images.take(complete).take(enough), np.unique(targets[enough], return_inverse=True)[1]


def _precisions(
    settings: RankingSettings, embedder: Embedder, images: ImageSet, targets: Integers
) -> Floats:
    """The average precision of default searches in an index of these images alone.

    The exact distances of the first few results are left out, as no tuning changes them.
    """
    examples = images.images
    image_ids = np.array([example.image_id for example in examples])
    class_of = dict(zip(image_ids.tolist(), targets.tolist(), strict=True))
    present = np.ones((len(images), len(embedder.facets)), np.bool_)
    index = SearchIndex(
        embedder, VectorTable.of(image_ids, Embedded(images.vectors(embedder), present))
    )

    def precision(row: int) -> float:
        found = fused_ranking(index, Query(like=[examples[row]]), len(images), settings).image_ids
        classes = [class_of[one] for one in found.tolist() if one != image_ids[row]]
        return average_precision(np.equal(classes, targets[row]))

    rows = np.random.default_rng(0).permutation(len(images))[:_QUERIES_PER_FOLD]
    return np.array(in_threads(precision, rows.tolist()))
