"""Run the steps of indexing in order: scan, intake, removal and completion.

Each step finds its work in the catalogue and commits as it goes, so a run may end at any moment
and the next one carries on from there.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from graindex.core.errors import DescriptorError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress, Progress, silently
from graindex.indexer.catalogue.database import write_setting
from graindex.indexer.catalogue.labels.carrying import OrphanedLabel
from graindex.indexer.catalogue.reader import Catalogue, Skipped
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.catalogue.writing.backlog import Backlog
from graindex.indexer.catalogue.writing.files import count_ranked, is_dirty, requeue_failures
from graindex.indexer.catalogue.writing.folders import relabel_folders
from graindex.indexer.catalogue.writing.rereading import requeue_outdated, settle_bit_depth
from graindex.indexer.catalogue.writing.roots import offline_roots
from graindex.indexer.descriptors.base import registry
from graindex.indexer.descriptors.base.declaration import facets_of
from graindex.indexer.pipeline import spool
from graindex.indexer.pipeline.completion import tile_jobs, value_jobs
from graindex.indexer.pipeline.extraction import Recipe, prepare
from graindex.indexer.pipeline.grouping import group_jobs
from graindex.indexer.pipeline.intake import Intake
from graindex.indexer.pipeline.processes import LocalPool
from graindex.indexer.pipeline.removal import remove_gone_files
from graindex.indexer.pipeline.scan import folders_to_scan, scan
from graindex.indexer.pipeline.work import Work
from graindex.indexer.pipeline.workers import Job, Pool, run_jobs

_COMMIT_SECONDS = 1.0
_WRITES_PER_COMMIT = 600


@dataclass(frozen=True)
class IndexReport:
    """What an indexing run did. Counts are of ranked files, so a material counts once.

    Attributes:
        added: Files that are new or changed at their path. A move is one added and one removed.
        described: Images that had to be decoded and described.
        skipped: What is left out below the folders of this run, including earlier runs' failures.
        other_files: How many files there are not images, by extension, most common first.
        offline: The roots that are missing or empty. Their entries are kept.
        left_out: Descriptors that were unavailable, with the reason. A later run adds them.
        orphaned: Edited and imported labels whose pictures this run found deleted or replaced.
    """

    added: int
    unchanged: int
    removed: int
    described: int
    skipped: list[Skipped]
    offline: list[Path]
    left_out: dict[str, str]
    orphaned: list[OrphanedLabel]
    other_files: dict[str, int]


def index_folders(
    catalogue: Catalogue,
    folders: Sequence[AnyPath] = (),
    *,
    descriptors: Sequence[str] | None = None,
    workers: int | Pool | None = None,
    progress: OnProgress | None = None,
) -> IndexReport:
    """Bring the catalogue up to date with some folders, or by default with all its roots.

    Args:
        descriptors: The names or `.py` files of those to compute, which the collection holds from
            then on. By default those it already holds, or the built-in ones if it is new.
        workers: A number of local processes, by default one per core, or another pool.
        progress: Called often, on this thread, with the stages "scanning", "grouping",
            "describing" and "tiling". If it raises, the run stops and keeps its work.
    """
    pool = LocalPool(workers) if workers is None or isinstance(workers, int) else workers
    report = progress or silently
    with catalogue.writer_lock():
        scanned = folders_to_scan(catalogue, folders)
        recipe, left_out = _choose_recipe(catalogue, descriptors)
        pool.require(partial(prepare, recipe))
        for seen in accumulate(count for folder in scanned for count in scan(catalogue, folder)):
            report(Progress("scanning", seen, None))

        # No spool on a cluster: the pixels would have to cross the network twice.
        spool_bytes = spool.MAX_BYTES if isinstance(pool, LocalPool) else 0
        with closing(spool.Spool(catalogue.folder, spool_bytes)) as kept_pixels:
            work = Work(catalogue, recipe, kept_pixels)
            added, removed, orphaned = _process_backlog(work, partial(_run, pool, work, report))
        return IndexReport(
            added=added,
            unchanged=max(0, count_ranked(catalogue, scanned) - added),
            removed=removed,
            described=work.described,
            skipped=[
                one for one in catalogue.skipped() if any(map(one.path.is_relative_to, scanned))
            ],
            offline=offline_roots(catalogue),
            left_out=left_out,
            orphaned=orphaned,
            other_files=catalogue.other_files(scanned),
        )


def _choose_recipe(
    catalogue: Catalogue, asked: Sequence[str] | None
) -> tuple[Recipe, dict[str, str]]:
    """Resolve the descriptors of a run, and record them as held by the collection.

    Returns the recipe of those that are available, and for each of the others the reason.
    """
    held = catalogue.descriptor_sources()
    sources = (
        (held or list(registry.DEFAULT_DESCRIPTORS))
        if asked is None
        else registry.normalise_sources(asked)
    )
    if not sources:
        raise DescriptorError("name at least one descriptor")
    by_name: dict[str, str] = {}
    left_out = {}
    for source in sources:
        descriptor = None
        try:
            if asked is not None:
                registry.approve(source)
            descriptor = registry.find_recorded(source)
            if descriptor.prepare is not None:
                descriptor.prepare()
        except DescriptorError as error:
            if descriptor is None and asked is not None:
                raise  # A mistyped name must not become part of the collection.
            left_out[source] = str(error)
            continue
        if by_name.setdefault(descriptor.name, source) != source:
            raise DescriptorError(f"{source}: {by_name[descriptor.name]} has the same name")
    # A descriptor's file may have moved, so a new source replaces an old one of the same name.
    names = catalogue.setting("descriptor_names", {})
    kept = [source for source in held if by_name.get(names.get(source), source) == source]
    others = [one for one in held_descriptors(catalogue) if one.name not in by_name]
    facets_of([*others, *map(registry.find_descriptor, by_name.values())])  # Refuses a clash.
    with catalogue.writing() as transaction:
        write_setting(transaction, "descriptors", list(dict.fromkeys([*kept, *sources])))
        write_setting(
            transaction, "descriptor_names", names | {s: name for name, s in by_name.items()}
        )
    return Recipe.of(by_name.values()), left_out


def _process_backlog(work: Work, run: Callable[..., int]) -> tuple[int, int, list[OrphanedLabel]]:
    """Do the work after the scan. Returns the report's `added`, `removed` and `orphaned`."""
    run(group_jobs(work), "grouping")
    with work.database.writing() as transaction:
        requeue_failures(transaction, work.recipe.digest)
        requeue_outdated(transaction)
        if not is_dirty(transaction):  # A root may be back that was read at another depth.
            settle_bit_depth(transaction)
        if dirty := is_dirty(transaction):
            relabel_folders(transaction)
    intake = Intake(work)
    done = removed = 0
    orphaned: list[OrphanedLabel] = []
    if dirty:
        # A file waits for a later round when the collection's bit depth is not settled yet, when a
        # copy of it is being described, or when a better map of its material has failed.
        jobs = intake.file_jobs()
        while True:
            done = run(jobs, "describing", done)
            intake.settle_bit_depth()
            if not (jobs := intake.file_jobs()).total:
                break
        with work.database.writing() as transaction:
            removed, orphaned = remove_gone_files(transaction)
    run(value_jobs(work), "describing", done)
    run(tile_jobs(work), "tiling")
    return len(intake.added), removed, orphaned


def _run(
    pool: Pool,
    work: Work,
    report: OnProgress,
    jobs: Backlog[Job],
    stage: str,
    before: int = 0,
) -> int:
    """Run jobs on the pool, committing their writes about once a second.

    Progress is reported under `stage`, counting on from `before`. Returns the new count.
    """
    if not jobs.total:
        return before
    due = time.monotonic() + _COMMIT_SECONDS
    try:
        with closing(run_jobs(pool, jobs.items, jobs.total)) as steps:
            for finished in steps:
                if work.queued >= _WRITES_PER_COMMIT or time.monotonic() >= due:
                    work.commit()
                    due = time.monotonic() + _COMMIT_SECONDS
                report(Progress(stage, before + finished, before + jobs.total))
    finally:
        work.commit()  # Also after Ctrl-C.
    return before + jobs.total
