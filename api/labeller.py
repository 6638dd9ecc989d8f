"""Answers questions about labels for a collection."""

from collections.abc import Sequence

import numpy as np

from graindex.examples import AnyBox, Example, described
from graindex.indexer.catalogue import Filter
from graindex.matches import matches_of
from graindex.predictions import Prediction, Suggestion
from graindex.search.classifiers import fit_classifier
from graindex.search.described import Described, stored_images
from graindex.search.image_set import ImageSet
from graindex.search.query import Query
from graindex.search.ranking import Ranker

NEIGHBOURS = 5


class Labeller:
    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self._catalogue = ranker, ranker.catalogue

    def classify(
        self, image: Example, classifier: str | None, by: Sequence[str], box: AnyBox | None
    ) -> Prediction:
        query = described(self._catalogue, image, self._ranker.descriptors(by), box=box)
        [found] = self._predict([query], classifier, by, query.image_id)
        where = Filter(labels=[found.best_guess])
        among = np.setdiff1d(self._catalogue.image_ids(where), [query.image_id or 0])
        ranking = self._ranker.rank(Query(like=[query], by=by, among=among), NEIGHBOURS)
        neighbours = tuple(matches_of(self._catalogue, ranking, where=where))
        return Prediction(found.probabilities, found.is_unknown, found.familiarity, neighbours)

    def suggestions(self, where: Filter | None) -> list[Suggestion]:
        return self._for_entries(where, labelled=False)

    def mislabels(self, where: Filter | None) -> list[Suggestion]:
        found = self._for_entries(where, labelled=True)
        return [one for one in found if one.prediction.best_guess != one.entry.label]

    def _for_entries(self, where: Filter | None, *, labelled: bool) -> list[Suggestion]:
        entries = [e for e in self._catalogue.entries(where=where) if bool(e.label) == labelled]
        if not entries:
            return []
        ids = [entry.image_id for entry in entries]
        stored = stored_images(self._catalogue, self._ranker.descriptors(), ids)
        found = self._predict([stored[id_] for id_ in ids], None, (), None)
        suggestions = map(Suggestion, entries, found)
        return sorted(suggestions, key=lambda one: -one.prediction.confidence)

    def _predict(
        self, images: list[Described], name: str | None, by: Sequence[str], without: int | None
    ) -> list[Prediction]:
        descriptors = self._ranker.descriptors(by)
        labels = {e.image_id: e.label for e in self._catalogue.entries() if e.label}
        stored = stored_images(self._catalogue, descriptors, labels.keys() - {without or 0})
        training = ImageSet.of(descriptors, list(stored.values()))
        model = fit_classifier(name, training, [labels[id_] for id_ in stored])
        return [
            Prediction(
                {model.classes[i]: float(row[i]) for i in np.argsort(-row)},
                bool(row.max() < 0.5),
                float(row.max()),
            )
            for row in model.probabilities(ImageSet.of(descriptors, images))
        ]
