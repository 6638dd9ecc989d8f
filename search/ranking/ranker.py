"""The one way from a query to a ranking, for search, classification and evaluation alike."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, get_args

import numpy as np

from graindex.core.arrays import Floats, Integers
from graindex.core.errors import DescriptorError, QueryError
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.descriptors.base.declaration import Descriptor, require_language
from graindex.indexer.descriptors.base.forms import Metric
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.search.distances.value_sets import ValueSet, smallest, stored_value_set, value_set
from graindex.search.index.cache import IndexCache, failure_of, searchable_descriptors
from graindex.search.index.search_index import SearchIndex
from graindex.search.index.text_index import TextIndex
from graindex.search.ranking.copies import indexed_copies
from graindex.search.ranking.query import Query, Ranking
from graindex.search.ranking.scores import descending, scores_of
from graindex.search.ranking.settings import DEFAULT_SETTINGS, RankingSettings
from graindex.search.ranking.stages import fused_ranking
from graindex.search.ranking.text import steered_ranking, text_ranking
from graindex.search.ranking.weighting import demotions

Made = TypeVar("Made")

_ANCHOR_SAMPLE = 20


def is_exhaustive(descriptor: Descriptor, metric: Metric) -> bool:
    """Whether a search by this descriptor alone compares its stored values, and not its facets."""
    return metric != "l2" or not descriptor.facets


class Ranker:
    """Ranks the images of a collection as it is at each call. Threads may share one."""

    def __init__(self, cache: IndexCache, settings: RankingSettings = DEFAULT_SETTINGS) -> None:
        self.cache, self.catalogue, self.settings = cache, cache.catalogue, settings
        self._lock = threading.Lock()
        self._made: dict[Hashable, tuple[int, Any]] = {}

    def rank(self, query: Query, k: int) -> Ranking:
        """The best `k` images: for a text, by one descriptor's own distance, or by fused facets."""
        if query.text is None:
            return self._by_examples(query, k, self.settings)
        return self._by_text(query, query.text, k)

    def index(self) -> SearchIndex:
        """The collection's search index, brought up to date."""
        return self.cache.current().search_index

    def untuned(self) -> "Ranker":
        """A ranker on the same index that ranks as if `tune` had never run."""
        return Ranker(self.cache, replace(self.settings, tuned=False))

    def descriptors(self, by: Sequence[str] = (), metric: str | None = None) -> list[Descriptor]:
        """The descriptors that a ranking uses: those named, or all that have the metric."""
        # Not from the index, which an exhaustive search or an export would load for nothing.
        revision, read = self.catalogue.revision(), partial(searchable_descriptors, self.catalogue)
        held = {one.name: one for one in self._cached("descriptors", revision, read)}
        if metric not in (None, *get_args(Metric)):
            raise QueryError(f"unknown metric {metric!r}: choose l2, chi2 or emd")
        for name in by:
            if name not in held:
                if failure := failure_of(self.catalogue, name):
                    raise DescriptorError(f"no image has a value of {name}; {failure}")
                find_descriptor(name)  # Lists the choices, if there is no such descriptor.
                raise DescriptorError(
                    f"{name} is not indexed in this collection, which has {', '.join(held)}"
                )
            if metric and metric not in (offered := held[name].form.metrics):
                raise DescriptorError(f"{name} has no metric {metric}: use {' or '.join(offered)}")
        chosen = [held[name] for name in by or held]
        chosen = [one for one in chosen if metric is None or metric in one.form.metrics]
        if not chosen:
            raise DescriptorError(f"none of {', '.join(held)} has the metric {metric}")
        return chosen

    def value_set(self, descriptor: Descriptor, metric: Metric) -> tuple[Integers, ValueSet]:
        """The ids of the images that have a descriptor, and their values in that order."""

        def read() -> tuple[Integers, ValueSet]:
            stored = dict(self.catalogue.all_values(descriptor.fingerprint))
            crops = self.catalogue.crops(ids=stored)
            values = map(stored.pop, crops.id.tolist())
            return crops.image_id, stored_value_set(descriptor.form, metric, values)

        key = "values", descriptor.fingerprint, metric
        return self._cached(key, self.catalogue.last_serial(), read)

    def _cached(self, key: Hashable, version: int, make: Callable[[], Made]) -> Made:
        """What `make` gives, computed again only when `version` changes."""
        with self._lock:
            if key not in self._made or self._made[key][0] != version:
                self._made[key] = version, make()
            made: Made = self._made[key][1]
            return made

    def _by_examples(self, query: Query, k: int, settings: RankingSettings) -> Ranking:
        descriptors = self.descriptors(query.by, query.metric)
        if query.unlike:
            query = self._without_unwanted(query)
        if len(query.by) == 1:
            metric = query.metric or descriptors[0].form.metrics[0]
            if is_exhaustive(descriptors[0], metric):
                return self._exhaustive(query, descriptors[0], metric, k)
            query = replace(query, metric=metric)
        if query.metric:
            query = replace(query, by=[one.name for one in descriptors])
            settings = settings.for_named_metric()
        elif query.by and not query.tiles:
            settings = settings.for_named_descriptors()
        return fused_ranking(self.index(), query, k, settings, self.catalogue)

    def _by_text(self, query: Query, text: str, k: int) -> Ranking:
        index, descriptor = self.index(), require_language(self.descriptors())
        key, read = ("text", descriptor.fingerprint), partial(TextIndex, self.catalogue, descriptor)
        text_index = self._cached(key, 0, read)  # It follows the catalogue by itself.
        allowed = index.images_with(descriptor)
        if query.among is not None:
            allowed = allowed[np.isin(allowed, query.among)]
        image_ids, odds = text_index.log_odds(text, allowed)
        if not query.like or not len(image_ids):
            return text_ranking(index, image_ids, odds, k, self.settings)
        # Diffusion sorts the scores along the ranking, but here each image needs its own.
        rank = partial(self._by_examples, settings=replace(self.settings, neighbours=0))
        return steered_ranking(rank, query, image_ids, odds, k, self.settings)

    def _without_unwanted(self, query: Query) -> Query:
        """The same query, among the images that are no copy of an unwanted example."""
        index, tolerance = self.index(), self.settings.unwanted_copy_distance
        allowed = index.images.image_ids if query.among is None else query.among
        unwanted = [
            image_id
            for example in query.unlike
            for image_id in indexed_copies(self.catalogue, index, example, tolerance=tolerance)
        ]
        return replace(query, among=np.setdiff1d(allowed, unwanted))

    def _exhaustive(self, query: Query, descriptor: Descriptor, metric: Metric, k: int) -> Ranking:
        """The best `k` images by one descriptor's exact metric, among all its stored values."""
        name = descriptor.name
        if query.direction or query.size:
            raise QueryError(f"direction and size do not apply to {name} alone by {metric}")
        if any(name not in example.values for example in query.examples):
            raise DescriptorError(f"the query has no {name} descriptor yet; run `index` again")
        image_ids, candidates = self.value_set(descriptor, metric)
        allowed = self.catalogue.image_ids() if query.among is None else query.among
        rows: Integers = np.flatnonzero(np.isin(image_ids, allowed))
        values = [example.values[name] for example in query.examples]
        if len(values) == 1:
            # An indexed query comes first, even among others at distance 0.
            is_own = image_ids[rows] == query.like[0].image_id
            own = rows[is_own]
            rows, distances = candidates.nearest(values[0], k - len(own), rows[~is_own])
            rows, distances = np.append(own, rows), np.append(np.zeros(len(own)), distances)
            from_wanted = distances
        else:
            each = np.array([candidates.distances(value, rows) for value in values])
            demoted = demotions(each.T, len(query.like), self.settings)
            # An unwanted example adds how much nearer to it an image is than the furthest one.
            each[len(query.like) :] -= each[len(query.like) :].max(initial=0)
            totals = query.example_weights(self.settings.repulsion) @ each
            if query.unlike:
                totals += demoted * totals.max(initial=0)
            best, distances = smallest(np.arange(len(rows)), totals, k)
            rows, from_wanted = rows[best], each[: len(query.like), best].mean(axis=0)
        key = "anchors", descriptor.fingerprint, metric
        measure = partial(self._score_anchors, descriptor, metric, image_ids)
        anchors = self._cached(key, self.catalogue.last_serial(), measure)
        scores = descending(scores_of(from_wanted, *anchors), 0)
        return Ranking.by_one(name, image_ids[rows], distances, scores)

    def _score_anchors(self, descriptor: Descriptor, metric: Metric, ids: Integers) -> Floats:
        """The distances of a close and an unrelated pair: two quantiles among sampled images."""
        sample = np.random.default_rng(0).permutation(np.sort(ids))[:_ANCHOR_SAMPLE]
        stored = stored_images(self.catalogue, [descriptor], sample).values()
        values = [one.values[descriptor.name] for one in stored]
        packed = value_set(descriptor.form, metric, values)
        pairs = [packed.distances(one, np.arange(at)) for at, one in enumerate(values) if at]
        return np.asarray(np.quantile(np.concatenate(pairs or [np.zeros(1)]), [0.05, 0.5]))
