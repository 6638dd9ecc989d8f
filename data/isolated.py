"""Indexes and evaluates a data set in a collection of its own, so that data sets never mix."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from graindex.core.errors import CollectionError, DescriptorError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.data.datasets import read_data_set
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.descriptors.base.registry import (
    Names,
    default_descriptors,
    descriptor_names,
    find_descriptor,
    normalise_sources,
)
from graindex.search.evaluation.plan import DEFAULT_RANKING, Plan, split_metric
from graindex.search.evaluation.protocols import find_protocol
from graindex.search.evaluation.results import Evaluation
from graindex.search.evaluation.run import evaluate
from graindex.search.index.updating import update_collection
from graindex.search.tuning.storage import open_ranker


class IndexedDataSet(NamedTuple):
    """The folder of a data set's collection, and why any descriptor could not be computed."""

    folder: Path
    left_out: dict[str, str]


def evaluate_folder(
    folder: AnyPath,
    *,
    descriptors: Names | None = None,
    work: AnyPath | None = None,
    workers: int | None = None,
    progress: OnProgress | None = None,
    **options: Any,
) -> Evaluation:
    """Index a folder of labelled images in a collection of its own, and evaluate it.

    Args:
        descriptors: Those that the ranking "default" fuses; by default the built-in ones.
        work: Where to keep the collection for the next call. By default it is deleted.
        options: The fields of `Plan`. Every descriptor that `by` names is indexed too. If `by`
            names only `.py` files, the default ranking is added for comparison.
    """
    plan = Plan(**options)
    rankings = plan.rankings
    if all(split_metric(one)[0].endswith(".py") for one in rankings.values()):
        rankings[DEFAULT_RANKING] = DEFAULT_RANKING
    sources = normalise_sources([split_metric(one)[0] for one in rankings.values()])
    named = [one for one in sources if one != DEFAULT_RANKING]
    taken = descriptor_names([one for one in named if one.endswith(".py")])
    built_in = [one.name for one in default_descriptors() if one.name not in taken]
    defaults = normalise_sources(descriptors or (built_in if DEFAULT_RANKING in sources else ()))

    with nullcontext(work) if work else TemporaryDirectory(prefix="graindex-") as home:
        collection_folder, left_out = index_data_set(
            folder, home, plan.protocol, defaults + named, workers, progress
        )
        for source in left_out.keys() & named:
            raise DescriptorError(left_out[source])
        with closing(Catalogue(collection_folder)) as catalogue:
            # "default" fuses all that a collection holds. Here that may include a descriptor that
            # is being compared with it, or one from an earlier call, which must stay out.
            names = [find_descriptor(one).name for one in defaults if one not in left_out]
            if all(one.name in names for one in held_descriptors(catalogue)):
                names = []
            plan = replace(plan, by=rankings)
            evaluation = evaluate(open_ranker(catalogue), plan, progress, names)
    return replace(
        evaluation,
        roots=[Path(folder).expanduser().resolve()],
        notes=[*(f"Left out {name}: {why}." for name, why in left_out.items()), *evaluation.notes],
    )


def index_data_set(
    folder: AnyPath,
    work: AnyPath,
    protocol: str | None,
    descriptors: Names | None,
    workers: int | None,
    progress: OnProgress | None,
) -> IndexedDataSet:
    """Index and label `folder` in a collection below `work`. See `graindex.prepare_folder`."""
    root, work = (Path(os.path.realpath(Path(one).expanduser())) for one in (folder, work))
    if not os.path.isdir(root):  # noqa: PTH112 (`Path.is_dir` can raise)
        raise CollectionError(f"{folder}: no such folder")
    if work.is_relative_to(root):
        raise CollectionError(f"{work}: lies among the images; choose a work folder elsewhere")
    rules = find_protocol(protocol) if protocol else None
    with closing(Catalogue(work / "evaluation.graindex")) as catalogue:
        try:
            labels = read_data_set(rules, root, work) if rules else {}
        except OSError as error:
            raise CollectionError(f"{error.filename or work}: {error.strerror}") from error
        if labels:
            root = Path(os.path.commonpath([path.parent for path in labels]))
        for other in catalogue.roots():
            if other.path != root:
                raise CollectionError(
                    f"{work}: is in use for {other.path}; choose another work folder"
                )
        compact = open_ranker(catalogue).cache.compact
        report = update_collection(
            catalogue, compact, root, descriptors, workers, progress=progress
        )
        if not catalogue.count():
            raise CollectionError(f"{folder}: holds no readable images")
        _relabel(catalogue, labels)
    return IndexedDataSet(catalogue.folder, report.left_out)


def _relabel(catalogue: Catalogue, labels: Mapping[Path, str]) -> None:
    """Give files these labels, writing only those that differ from the present ones."""
    differing = defaultdict(list)
    for entry in catalogue.entries():
        if (label := labels.get(entry.path, entry.label)) != entry.label:
            differing[label].append(entry.path)
    for label, paths in differing.items():
        set_labels(catalogue, paths, label)
