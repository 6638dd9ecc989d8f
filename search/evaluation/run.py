"""Runs an evaluation: chooses the images, and scores each ranking and classifier on them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from graindex.core.errors import CollectionError
from graindex.core.progress import OnProgress, silently
from graindex.indexer.catalogue.reader import Catalogue, Entry
from graindex.indexer.catalogue.stored_values import stored_images
from graindex.indexer.descriptors.base.described import Described
from graindex.indexer.descriptors.base.forms import Metric
from graindex.indexer.descriptors.base.registry import descriptor_names, normalise_sources
from graindex.search.browsing.browser import Browser
from graindex.search.classification import subspaces
from graindex.search.classification.image_set import ImageSet
from graindex.search.evaluation.classification import Classification, score_classification
from graindex.search.evaluation.plan import DEFAULT_RANKING, MISTAKES_SHOWN, Plan, split_metric
from graindex.search.evaluation.protocols import Protocol
from graindex.search.evaluation.results import Evaluation
from graindex.search.evaluation.retrieval import Method, choose_queries, score_retrieval
from graindex.search.evaluation.sample import Sample, copies_of_each
from graindex.search.evaluation.sampling import drawn_from
from graindex.search.evaluation.splits import make_splits
from graindex.search.ranking.query import Query
from graindex.search.ranking.ranker import Ranker


def evaluate(
    ranker: Ranker, plan: Plan, progress: OnProgress | None = None, defaults: Sequence[str] = ()
) -> Evaluation:
    """Score the plan's rankings and classifiers on a collection's labelled images.

    Args:
        defaults: The descriptors that "default" stands for, if not all that the collection has.
    """
    progress = progress or silently
    methods = [_method(ranker, *pair, plan.metric, defaults) for pair in plan.rankings.items()]
    labelled, notes = _labelled_images(ranker.catalogue, plan.rules)
    if plan.queries != 0 and ranker.index().embedder.tuning.maps:
        ranker = ranker.untuned()
        notes.append(
            "The tuning is left out, as it has seen these labels; `tune` reports its gain."
        )
    duplicates = Browser(ranker).duplicates(None)
    whole = Sample.of(labelled, plan.groups, duplicates, as_published=bool(plan.rules))
    sample, sampling = drawn_from(whole, plan)
    entries = sample.entries
    stored = stored_images(ranker.catalogue, ranker.descriptors(), sample.image_ids)
    if len(stored) < len(entries):
        raise CollectionError("the collection changed just now; evaluate again")
    images = [stored[entry.image_id] for entry in entries]
    splits = make_splits(sample, plan) if plan.classifiers else []

    retrieval = []
    if most_queries := plan.most_queries(sampled=bool(sampling)):
        queries = choose_queries(sample, most_queries, plan.seed)
        retrieval = [
            score_retrieval(ranker, sample, images, method, queries, progress) for method in methods
        ]
    everything = ImageSet.of(
        ranker.descriptors(), images, picture=lambda at: ranker.catalogue.picture(entries[at])
    )
    classification = []
    lookalikes: dict[tuple[int, int], int] = {}
    for title, (name, names) in _trials(plan.classifiers, methods).items():
        held = everything.by(ranker.descriptors(names))
        result = score_classification(
            title, name, sample, held, splits, curve=plan.curve, progress=progress
        )
        classification.append(result)
        lookalikes |= _lookalikes(ranker, images, result)

    shown = {image for (image, _) in lookalikes} | set(lookalikes.values())
    for ranked in retrieval:
        shown |= {int(i) for one in ranked.worst(MISTAKES_SHOWN) for i in (one.query, *one.first)}
    thumbnails = ranker.catalogue.thumbnails(entries[image].image_id for image in shown)
    used = {one.name for method in methods for one in ranker.descriptors(method.by)}
    evaluation = Evaluation(
        plan=plan,
        sample=sample,
        labelled=len(labelled),
        sampling=sampling,
        roots=sorted({entry.root for entry in entries}),
        descriptors=[one.name for one in ranker.descriptors() if one.name in used],
        retrieval=retrieval,
        classification=classification,
        splits=splits,
        duplicates=duplicates,
        notes=notes,
        thumbnails={image: thumbnails.get(entries[image].image_id, b"") for image in shown},
        lookalikes=lookalikes,
    )
    return replace(evaluation, notes=[*notes, *_caveats(evaluation, images)])


def _method(
    ranker: Ranker, title: str, ranking: str, metric: Metric | None, defaults: Sequence[str]
) -> Method:
    """Parse and check a ranking such as "texton:chi2". `metric` applies if it names none."""
    sources, own_metric = split_metric(ranking)
    listed = normalise_sources(sources)
    has_default = DEFAULT_RANKING in listed
    names = descriptor_names([one for one in listed if one != DEFAULT_RANKING])
    if title == ranking and any(one.endswith(".py") for one in listed):
        title = ",".join([DEFAULT_RANKING] * has_default + names) + ranking.removeprefix(sources)
    if metric and not own_metric:
        title += f":{metric}"
    metric = own_metric or metric
    if has_default and (defaults or names):
        usual = [one for one in ranker.descriptors(defaults) if metric in (None, *one.form.metrics)]
        names = list(dict.fromkeys([*(one.name for one in usual), *names]))
    method = Method(title, names, metric, tiles=has_default)
    ranker.descriptors(method.by, method.metric)  # Raises now, before any work is done.
    return method


def _trials(
    classifiers: Sequence[str], methods: Sequence[Method]
) -> dict[str, tuple[str, Sequence[str]]]:
    """The (classifier, descriptor names) pairs to score, by title.

    Every classifier is paired with every ranking's descriptors, except that a subspace classifier
    has a fixed input. Rankings that differ only in their metric give one pair.
    """
    trials: dict[str, tuple[str, Sequence[str]]] = {}
    for method, name in product(methods, classifiers):
        if name in subspaces.SUBSPACES:
            trials[f"{name} on {subspaces.DESCRIPTOR.name}"] = name, [subspaces.DESCRIPTOR.name]
        elif name.endswith("-pixels"):
            trials[name] = name, []
        else:
            trials[f"{name} on {split_metric(method.name)[0]}"] = name, method.by
    return trials


def _labelled_images(catalogue: Catalogue, rules: Protocol | None) -> tuple[list[Entry], list[str]]:
    """One entry for each distinct image whose copies agree on a label, and notes on the rest."""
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
    }
    notes = [f"{what}: {count:,} of the files." for what, count in counts.items() if count]
    if skipped := catalogue.skipped():
        path, cause = skipped[0]  # A temporary collection cannot be asked for it afterwards.
        notes.append(f"Skipped by indexing: {len(skipped):,} of the files, such as {path}: {cause}")
    return [copies[0] for copies in agreed], notes


def _lookalikes(
    ranker: Ranker, images: Sequence[Described], result: Classification
) -> dict[tuple[int, int], int]:
    """For each of the worst mistakes, the nearest image of the class that was wrongly predicted."""
    sample, found = result.sample, {}
    for image, taken_for, _, _ in result.worst(MISTAKES_SHOWN):
        among = np.sort(sample.image_ids[sample.targets == taken_for])
        nearest = ranker.rank(Query(like=[images[image]], among=among), 1).image_ids
        found[image, taken_for] = int(sample.indices(nearest if len(nearest) else among)[0])
    return found


def _caveats(evaluation: Evaluation, images: Sequence[Described]) -> Iterable[str]:
    """Notes on missing classes or descriptors, duplicates, and classes too small for the split."""
    sample, splits = evaluation.sample, evaluation.splits
    rules, train = evaluation.plan.rules, evaluation.plan.training
    if rules and len(sample.classes) != rules.classes:
        yield f"The whole of {rules.name} has {rules.classes} classes, so published scores differ."
    for name in evaluation.descriptors:
        if lacking := sum(name not in image.values for image in images):
            yield f"Images that lack {name}: {lacking:,}."
    if repeats := len(sample.originals) - len(np.unique(sample.originals)):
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
        if train >= 1 and (few := int((sample.counts <= train).sum())):
            yield f"Classes that train on fewer than {train:g} images: {few:,}."
