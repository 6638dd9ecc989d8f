"""Evaluates a folder in a collection of its own, so that data sets never mix."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graindex.collection import Collection
from graindex.core.errors import CollectionError, DescriptorError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.data.datasets import read_data_set
from graindex.indexer.descriptors.base.registry import (
    DEFAULT_DESCRIPTORS,
    Names,
    find_descriptor,
    normalise_sources,
)
from graindex.search.evaluation.plan import DEFAULT_RANKING, Plan, split_metric
from graindex.search.evaluation.protocols import find_protocol
from graindex.search.evaluation.results import Evaluation


def prepare_folder(
    folder: AnyPath,
    work: AnyPath,
    *,
    protocol: str | None = None,
    descriptors: Names | None = None,
    workers: int | None = None,
    progress: OnProgress | None = None,
) -> Collection:
    """The labelled collection of one data set, kept below `work`. A second call finds it ready."""
    return _prepared(folder, work, protocol, descriptors, workers, progress)[0]


def evaluate_folder(
    folder: AnyPath,
    *,
    descriptors: Names | None = None,
    work: AnyPath | None = None,
    workers: int | None = None,
    progress: OnProgress | None = None,
    **options: Any,
) -> Evaluation:
    """Index a labelled folder apart from every other collection, and evaluate it.

    Args:
        descriptors: those of the default ranking; by default the built-in ones.
        work: where to keep the collection for the next run; by default it is deleted.
        options: those of `Plan`. Whatever `by` names is indexed, and a `.py` file alone is
            compared with the default ranking.
    """
    plan = Plan(**options)
    rankings = plan.rankings
    if all(split_metric(one)[0].endswith(".py") for one in rankings.values()):
        rankings[DEFAULT_RANKING] = DEFAULT_RANKING
    sources = [split_metric(one)[0] for one in rankings.values()]
    named = normalise_sources(",".join(one for one in sources if one != DEFAULT_RANKING))
    ours = normalise_sources(
        descriptors or (DEFAULT_DESCRIPTORS if DEFAULT_RANKING in sources else ())
    )

    with nullcontext(work) if work else TemporaryDirectory(prefix="graindex-") as home:
        collection, left_out = _prepared(
            folder, home, plan.protocol, ours + named, workers, progress
        )
        with collection:
            for source in left_out.keys() & named:
                raise DescriptorError(left_out[source])
            # A descriptor on trial, or left from an earlier run, is no part of "default".
            names = [find_descriptor(one).name for one in ours if one not in left_out]
            if collection.info().descriptors.keys() - names:
                rankings = _with_default(rankings, ",".join(names))
            evaluation = collection.evaluate(progress=progress, **options | {"by": rankings})
    return replace(
        evaluation,
        roots=[Path(folder).expanduser().resolve()],
        notes=[*(f"Left out {name}: {why}." for name, why in left_out.items()), *evaluation.notes],
    )


def _with_default(rankings: Mapping[str, str], default: str) -> dict[str, str]:
    """With "default" spelt out, in the titles too: a ranking by names has no tiles."""

    def spelt_out(text: str) -> str:
        is_default = split_metric(text)[0] == DEFAULT_RANKING
        return text.replace(DEFAULT_RANKING, default) if is_default else text

    return {spelt_out(title): spelt_out(ranking) for title, ranking in rankings.items()}


def _prepared(
    folder: AnyPath,
    work: AnyPath,
    protocol: str | None,
    descriptors: Names | None,
    workers: int | None,
    progress: OnProgress | None,
) -> tuple[Collection, dict[str, str]]:
    """The collection, and the descriptors that could not be had, with the reason."""
    root, work = (Path(os.path.realpath(Path(one).expanduser())) for one in (folder, work))
    if not os.path.isdir(root):  # noqa: PTH112 (`Path.is_dir` can raise)
        raise CollectionError(f"{folder}: no such folder")
    if work.is_relative_to(root):
        raise CollectionError(f"{work}: lies among the images; choose a work folder elsewhere")
    rules = find_protocol(protocol) if protocol else None
    collection = Collection(work / "evaluation.graindex")
    try:
        labels = read_data_set(rules, root, work) if rules else {}
    except OSError as error:
        raise CollectionError(f"{error.filename or work}: {error.strerror}") from error
    if labels:
        root = Path(os.path.commonpath([path.parent for path in labels]))
    for other in collection.info().roots:
        if other.path != root:
            raise CollectionError(f"{work}: is in use for {other.path}; choose another work folder")

    report = collection.index(root, descriptors, workers, progress=progress)
    if not len(collection):
        raise CollectionError(f"{folder}: holds no readable images")
    differing = defaultdict(list)
    for entry in collection.entries():
        if (label := labels.get(entry.path, entry.label)) != entry.label:
            differing[label].append(entry.path)
    for label, paths in differing.items():
        collection.set_label(paths, label)
    return collection, report.left_out
