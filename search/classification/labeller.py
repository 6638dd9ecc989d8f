"""Classifies images by a collection's labels, and fits its classifiers again when those change."""

import heapq
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain

import numpy as np

from graindex.core.arrays import Integers, batches
from graindex.core.errors import CollectionError, DescriptorError, ImageError
from graindex.core.threads import each_in_threads
from graindex.indexer.catalogue.labels.editing import confirmation_test
from graindex.indexer.catalogue.listing import Listing
from graindex.indexer.catalogue.reader import Filter
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.descriptors.base.declaration import Descriptor
from graindex.indexer.descriptors.base.described import Described
from graindex.search.classification.classifiers import (
    DEFAULT_CLASSIFIER,
    Classifier,
    Unlabelled,
    fit_classifier,
)
from graindex.search.classification.image_set import ImageSet, labelled_images
from graindex.search.classification.predictions import Prediction, Suggestion, predictions_of
from graindex.search.classification.screening import Screen
from graindex.search.index.search_index import SearchIndex
from graindex.search.ranking.copies import indexed_copies
from graindex.search.ranking.examples import AnyBox, Example, described, described_part, source_of
from graindex.search.ranking.matches import Match, matches_of
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import Ranker

FILE_NAME = "classifier.npz"
NEIGHBOURS = 5
MOST_EXAMPLES = 20_000

_BATCH = 1000
_MOST_UNLABELLED = 1000


class UndescribedError(ImageError, DescriptorError):
    """One image lacks the descriptors to classify it by. As an `ImageError`, it stops no batch."""


@dataclass(frozen=True, eq=False)
class _Revision:
    """The labelled images at one revision of a catalogue, and the classifiers fitted to them."""

    number: int
    index: SearchIndex
    image_ids: Integers
    labels: Sequence[str]
    images: ImageSet
    unlabelled: Unlabelled
    classifiers: dict[tuple[str, ...], Classifier] = field(default_factory=dict)


class Labeller:
    """Predicts labels, suggests missing ones and doubts wrong ones. Threads may share one."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._catalogue = ranker, ranker.catalogue
        self._lock = threading.RLock()
        self._latest: _Revision | None = None

    def classify(
        self,
        image: Example,
        name: str | None,
        by: Sequence[str],
        box: AnyBox | None,
        *,
        neighbours: bool = True,
    ) -> Prediction:
        """Predict an image's label with the classifier `name`.

        The image's copies are left out, unless they are the only examples of their class.
        """
        revision, descriptors = self._revision(), self._ranker.descriptors(by)
        fit = partial(self._classifier, revision, name or DEFAULT_CLASSIFIER)
        fit(descriptors)  # What fails here would fail for every image.
        try:
            example = described(self._catalogue, image, descriptors, box=box)
            descriptors = [one for one in descriptors if one.name in example.values]
            if not descriptors:
                raise DescriptorError("the image has none of the descriptors to classify by")
            classifier = fit(descriptors)
        except (DescriptorError, CollectionError) as error:
            prefix = "" if isinstance(image, Described) else f"{source_of(image).name}: "
            raise UndescribedError(f"{prefix}{error}") from error
        query = self._as_set(revision.index, image, example, box).by(descriptors)
        [copies] = classifier.training.copies_of(query)
        [found] = predictions_of(classifier.classes, classifier.verdict(query, copies))
        if not neighbours:
            return found
        left_out = np.setdiff1d(
            [*revision.image_ids[copies], example.image_id or 0],
            revision.image_ids[classifier.only_examples(copies)],
        )
        return replace(found, neighbours=self._neighbours(example, found.best_guess, by, left_out))

    def suggestions(self, where: Filter | None, limit: int | None) -> list[Suggestion]:
        """A prediction for each unlabelled entry: the surest first, and the unknown last."""
        if not self._catalogue.count(Filter(labels=[None])):
            return []  # With no fit, which for a large collection takes seconds.
        return _surest(self._judged(where, labelled=False), limit)

    def mislabels(self, where: Filter | None, limit: int | None) -> list[Suggestion]:
        """The labelled entries that the other images would label differently, the surest first."""
        is_confirmed = confirmation_test(self._catalogue)
        doubted = (
            one
            for one in self._judged(where, labelled=True)
            if one.prediction.label not in (None, one.entry.label)
            # The only example of a class has no others to disagree with.
            and one.prediction.probabilities.get(str(one.entry.label))
            and not is_confirmed(one.entry)
        )
        return _surest(doubted, limit)

    def _judged(self, where: Filter | None, *, labelled: bool) -> Iterator[Suggestion]:
        """Predictions for the unlabelled entries, or else for the labelled ones that are disputed.

        A labelled image is judged without its copies. Among very many, those that a `Screen`
        passes are not judged.
        """
        revision, listing = self._revision(), Listing.of(self._catalogue, where)
        classifier = self._classifier(revision, DEFAULT_CLASSIFIER, revision.images.descriptors)
        labels = np.array(listing.labels, object)
        is_wanted = labels.astype(np.bool_) if labelled else np.equal(labels, np.array(None))
        wanted = np.flatnonzero(is_wanted & revision.index.images.holds(listing.image_ids))
        if labelled and len(revision.labels) == MOST_EXAMPLES:
            screen = Screen(revision.index, revision.image_ids, revision.labels)
            wanted = wanted[~screen.passes(listing.image_ids[wanted], labels[wanted].tolist())]

        def judge(rows: Integers) -> list[Suggestion]:
            images = ImageSet.indexed(self._catalogue, revision.index, listing.image_ids[rows])
            copies = None
            if labelled:
                copies = classifier.training.copies_of(images)
                disputed = classifier.disputes(images, labels[rows].tolist(), copies)
                rows, images, copies = rows[disputed], images.take(disputed), copies[disputed]
            if not len(rows):
                return []
            found = predictions_of(classifier.classes, classifier.verdicts(images, copies))
            by_id = dict(zip(listing.ids[rows].tolist(), found, strict=True))
            entries = self._catalogue.entries(image_ids=listing.image_ids[rows])
            return [Suggestion(one, by_id[one.id]) for one in entries if one.id in by_id]

        parts = (wanted[batch] for batch in batches(len(wanted), _BATCH))
        return chain.from_iterable(each_in_threads(judge, parts))

    def _revision(self) -> _Revision:
        with self._lock:
            number = self._catalogue.revision()
            if self._latest is None or self._latest.number != number:
                index = self._ranker.index()
                image_ids, labels = labelled_images(self._catalogue, index, MOST_EXAMPLES)
                images = ImageSet.indexed(self._catalogue, index, image_ids)
                unlabelled = cache(partial(self._unlabelled, index, image_ids))
                self._latest = _Revision(number, index, image_ids, labels, images, unlabelled)
            return self._latest

    def _unlabelled(self, index: SearchIndex, labelled: Integers) -> ImageSet:
        """A seeded sample of the indexed images that are not among `labelled`."""
        others = np.setdiff1d(self._catalogue.image_ids(), labelled)
        others = np.random.default_rng(0).permutation(others[index.images.holds(others)])
        return ImageSet.indexed(self._catalogue, index, others[:_MOST_UNLABELLED])

    def _classifier(self, revision: _Revision, name: str, by: Sequence[Descriptor]) -> Classifier:
        key, file = (name, *(one.name for one in by)), self._catalogue.folder / FILE_NAME
        with self._lock:
            if key not in revision.classifiers:
                training = revision.images.by(by)
                revision.classifiers[key] = fit_classifier(
                    name, training, revision.labels, cache=file, unlabelled=revision.unlabelled
                )
            return revision.classifiers[key]

    def _as_set(
        self, index: SearchIndex, image: Example, example: Described, box: AnyBox | None
    ) -> ImageSet:
        """The query as an `ImageSet`. If indexed, it gets the very vector that its copies have."""
        if index.images.holds(own := np.array([example.image_id or 0])).all():
            return ImageSet.indexed(self._catalogue, index, own)
        if copies := indexed_copies(self._catalogue, index, example):
            return ImageSet.indexed(self._catalogue, index, np.array(copies[:1]))

        def picture(_: int) -> Picture:
            return described_part(self._catalogue, image, box=box)[0]

        return ImageSet.of(index.embedder.descriptors, [example], picture=picture)

    def _neighbours(
        self, example: Described, label: str, by: Sequence[str], left_out: Integers
    ) -> tuple[Match, ...]:
        """The best matches among the images with a label, but for those `left_out`."""
        where = Filter(labels=[label])
        among = np.setdiff1d(self._catalogue.image_ids(where), left_out)
        ranking = self._ranker.rank(Query(like=[example], by=by, among=among), NEIGHBOURS)
        return tuple(matches_of(self._catalogue, ranking, where=where)[:NEIGHBOURS])


def _surest(suggestions: Iterator[Suggestion], limit: int | None) -> list[Suggestion]:
    def doubt(one: Suggestion) -> tuple[bool, float]:
        return one.prediction.is_unknown, -one.prediction.confidence

    if limit is None:
        return sorted(suggestions, key=doubt)
    return heapq.nsmallest(limit, suggestions, key=doubt)
