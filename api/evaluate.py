"""Turns the options of `Collection.evaluate` into a sample, rankings and classifiers to score."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeAlias, cast, get_args

import numpy as np

from graindex.data.datasets import Protocol, find_protocol
from graindex.indexer.catalogue import Catalogue, Entry
from graindex.indexer.descriptors.forms import Metric
from graindex.indexer.errors import CollectionError, QueryError
from graindex.indexer.loader import load
from graindex.search.classification.classifiers import CLASSIFIERS, DEFAULT_CLASSIFIER
from graindex.search.classification.image_set import ImageSet
from graindex.search.classification.subspaces import SUBSPACES
from graindex.search.described import Described, stored_images
from graindex.search.evaluation.classification import Classification, score_classification
from graindex.search.evaluation.results import MISTAKES_SHOWN, Evaluation
from graindex.search.evaluation.retrieval import (
    Method,
    UntunedRanker,
    choose_queries,
    score_retrieval,
)
from graindex.search.evaluation.sample import OnStep, Sample, copies_of_each
from graindex.search.evaluation.splits import make_splits
from graindex.search.query import Query
from graindex.search.ranking import Ranker
from graindex.search.tuning import is_tuned

Rankings: TypeAlias = str | Sequence[str] | Mapping[str, str] | None
"""Each is "default", "spin", "texton,spin" or "texton:chi2". A mapping gives them titles."""

DEFAULT_RANKING = "default"
MAX_SPLITS = 100


def titled(by: Rankings) -> dict[str, str]:
    if isinstance(by, Mapping):
        return dict(by)
    rankings = [by] if isinstance(by, str) else by or [DEFAULT_RANKING]
    return {ranking: ranking for ranking in rankings}


def split_metric(ranking: str) -> tuple[str, str | None]:
    """The descriptors and the metric of "texton:chi2". A Windows path has a colon too."""
    sources, _, metric = ranking.rpartition(":")
    return (sources, metric) if metric in get_args(Metric) else (ranking, None)


def checked_classifiers(classifier: str | Sequence[str] | None) -> list[str]:
    asked = DEFAULT_CLASSIFIER if classifier is None else classifier
    names = list(dict.fromkeys([asked] if isinstance(asked, str) else asked))
    for name in names:
        if name not in CLASSIFIERS:
            raise QueryError(f"unknown classifier {name!r}: choose {', '.join(CLASSIFIERS)}")
    return names


def evaluate(
    ranker: Ranker,
    find_duplicates: Callable[[], Sequence[Sequence[Entry]]],
    *,
    by: Rankings,
    metric: Metric | None,
    classifier: str | Sequence[str] | None,
    protocol: str | None,
    train: float | None,
    splits: int,
    seed: int,
    groups: str | None,
    queries: int,
    curve: bool,
    progress: OnStep,
) -> Evaluation:
    rules = find_protocol(protocol) if protocol else None
    train = (rules.train if rules else 0.5) if train is None else train
    classifiers = checked_classifiers(classifier)
    _check_numbers(train, splits, seed, queries)
    if not (queries or classifiers):
        raise QueryError("there is nothing to evaluate without queries or a classifier")
    methods = [_method(ranker, *pair, metric) for pair in titled(by).items()]

    entries, notes = _labelled_images(ranker.catalogue, rules)
    if queries and is_tuned(ranker.catalogue):
        ranker = UntunedRanker(ranker.catalogue)
        notes.append(
            "The tuning is left out, as it has seen these labels; `tune` reports its gain."
        )
    duplicates = find_duplicates()
    sample = Sample.of(entries, groups, duplicates, as_published=bool(rules))
    stored = stored_images(ranker.catalogue, ranker.descriptors(), sample.image_ids)
    if len(stored) < len(entries):
        raise CollectionError("the collection changed just now; evaluate again")
    images = [stored[entry.image_id] for entry in entries]
    spaced = bool(rules and rules.evenly_spaced and not groups)
    made = make_splits(sample, train, splits, seed, evenly_spaced=spaced) if classifiers else []
    asked = choose_queries(sample, queries, seed) if queries else np.empty(0, np.int64)

    retrieval = [
        score_retrieval(ranker, sample, images, method, asked, progress)
        for method in (methods if queries else ())
    ]
    everything = ImageSet.of(
        ranker.descriptors(),
        images,
        picture=lambda at: load(entries[at].path, page=entries[at].page),
    )
    classification = []
    lookalikes: dict[tuple[int, int], int] = {}
    for title, (name, names) in _trials(classifiers, methods).items():
        held = everything.by(ranker.descriptors(names))
        result = score_classification(
            title, name, sample, held, made, curve=curve, progress=progress
        )
        classification.append(result)
        lookalikes |= _lookalikes(ranker, images, result)

    shown = {image for (image, _) in lookalikes} | set(lookalikes.values())
    for ranked in retrieval:
        shown |= {int(i) for one in ranked.worst(MISTAKES_SHOWN) for i in (one.query, *one.first)}
    thumbnails = ranker.catalogue.thumbnails(entries[image].image_id for image in shown)
    evaluation = Evaluation(
        sample=sample,
        roots=sorted({entry.root for entry in entries}),
        protocol=protocol,
        descriptors=[one.name for one in ranker.descriptors()],
        retrieval=retrieval,
        classification=classification,
        splits=made,
        train=train,
        seed=seed,
        groups=groups,
        duplicates=duplicates,
        notes=notes,
        thumbnails={image: thumbnails.get(entries[image].image_id, b"") for image in shown},
        lookalikes=lookalikes,
    )
    return replace(evaluation, notes=[*notes, *_caveats(evaluation, images, rules)])


def _check_numbers(train: float, splits: int, seed: int, queries: int) -> None:
    if not (0 < train < 1 or (train >= 1 and train % 1 == 0)):
        raise QueryError(f"train must be a number of images, or a share below 1, not {train:g}")
    if not 1 <= splits <= MAX_SPLITS:
        raise QueryError(f"splits must be from 1 to {MAX_SPLITS}, not {splits}")
    if seed < 0 or queries < 0:
        raise QueryError("seed and queries must not be negative")


def _method(ranker: Ranker, title: str, ranking: str, metric: Metric | None) -> Method:
    sources, own_metric = split_metric(ranking)
    names = [] if sources == DEFAULT_RANKING else ranker.names(sources)
    if sources.endswith(".py") and title == ranking:
        title = ",".join(names) + ranking.removeprefix(sources)
    if metric and not own_metric:
        title += f":{metric}"
    method = Method(title, names, cast(Metric | None, own_metric or metric))
    ranker.descriptors(method.by, method.metric)  # Refuses before any ranking is scored.
    return method


def _trials(
    classifiers: Sequence[str], methods: Sequence[Method]
) -> dict[str, tuple[str, Sequence[str]]]:
    """A classifier and its descriptors, by title. A ranking's metric makes no difference here."""
    trials: dict[str, tuple[str, Sequence[str]]] = {}
    for method, name in product(methods, classifiers):
        if name in SUBSPACES:
            trials[f"{name} on spectral"] = name, ["spectral"]
        elif name.endswith("-pixels"):
            trials[name] = name, []
        else:
            trials[f"{name} on {split_metric(method.name)[0]}"] = name, method.by
    return trials


def _labelled_images(catalogue: Catalogue, rules: Protocol | None) -> tuple[list[Entry], list[str]]:
    """An entry for each distinct image that has one label, and notes on the others."""
    entries = catalogue.entries()
    if rules:
        entries = [replace(entry, label=rules.label(entry.path)) for entry in entries]
    labelled = [entry for entry in entries if entry.label]
    images = copies_of_each(labelled)
    agreed = [copies for copies in images if len({one.label for one in copies}) == 1]
    counts = {
        f"Left out, {'not part of the protocol' if rules else 'with no label'}": (
            len(entries) - len(labelled)
        ),
        "Left out, as identical duplicates with different labels": (
            len(labelled) - sum(map(len, agreed))
        ),
        "Identical duplicates, whose image counts once": sum(map(len, agreed)) - len(agreed),
        "Skipped by indexing": len(catalogue.skipped()),
    }
    notes = [f"{what}: {count:,} of the files." for what, count in counts.items() if count]
    return [copies[0] for copies in agreed], notes


def _lookalikes(
    ranker: Ranker, images: Sequence[Described], result: Classification
) -> dict[tuple[int, int], int]:
    sample, found = result.sample, {}
    for image, taken_for, _, _ in result.worst(MISTAKES_SHOWN):
        among = np.sort(sample.image_ids[sample.targets == taken_for])
        nearest = ranker.rank(Query(like=[images[image]], among=among), 1).image_ids
        found[image, taken_for] = int(sample.places(nearest if len(nearest) else among)[0])
    return found


def _caveats(
    evaluation: Evaluation, images: Sequence[Described], rules: Protocol | None
) -> Iterable[str]:
    sample, splits = evaluation.sample, evaluation.splits
    if rules and len(sample.classes) != rules.classes:
        yield f"The whole of {rules.name} has {rules.classes} classes, so published scores differ."
    for name in evaluation.descriptors:
        if lacking := sum(name not in image.values for image in images):
            yield f"Images that lack {name}: {lacking:,}."
    if repeats := len(sample.families) - len(np.unique(sample.families)):
        rule = (
            "scored like any other" if rules else "not scored against the images that they repeat"
        )
        yield f"Duplicates in another size, format or turn, {rule}: {repeats:,}."
    if leaked := sum(len(split.leaked) for split in splits):
        rule = "kept, as the protocol has it" if rules else "not scored in that split"
        yield f"Test images with a duplicate in training, {rule}: {leaked:,} over all splits."
    if splits:
        tested = np.unique(sample.targets[np.concatenate([split.test for split in splits])])
        if untested := len(sample.classes) - len(tested):
            yield f"Classes too small to test, which only train and distract: {untested:,}."
        if evaluation.train >= 1 and (few := int((sample.counts <= evaluation.train).sum())):
            yield f"Classes that train on fewer than {evaluation.train:g} images: {few:,}."
