"""Run the steps of indexing in order: scan, intake, removal and completion.

Each step finds its work in the catalogue and commits as it goes, so a run may end at any moment
and the next one carries on from there.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Literal

from graindex.core.errors import CollectionError, DescriptorError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress, Progress, silently
from graindex.indexer.catalogue.database import write_setting
from graindex.indexer.catalogue.info import count_clips, count_other_files, without_region
from graindex.indexer.catalogue.labels.carrying import OrphanedLabel
from graindex.indexer.catalogue.reader import Catalogue, Skipped
from graindex.indexer.catalogue.region import IndexedRegion
from graindex.indexer.catalogue.stored_values import held_descriptors
from graindex.indexer.catalogue.writing.backlog import Backlog
from graindex.indexer.catalogue.writing.files import count_ranked, is_dirty, requeue_failures
from graindex.indexer.catalogue.writing.folders import relabel_folders
from graindex.indexer.catalogue.writing.rereading import requeue_outdated, settle_bit_depth
from graindex.indexer.catalogue.writing.roots import offline_roots
from graindex.indexer.catalogue.writing.scope import replace_region, set_videos
from graindex.indexer.descriptors.base import registry
from graindex.indexer.descriptors.base.declaration import Descriptor, facets_of
from graindex.indexer.pipeline import spool
from graindex.indexer.pipeline.completion import tile_jobs, value_jobs
from graindex.indexer.pipeline.extraction import Recipe, prepare
from graindex.indexer.pipeline.grouping import group_jobs
from graindex.indexer.pipeline.intake import Intake
from graindex.indexer.pipeline.preparation import Preparation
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
        unread_clips: How many of the `other_files` are clips, which `videos` would index.
        region: The name of the learnt region by which the images are described, if any.
        without_region: The files below the folders of this run in which it was not found. They
            are described whole.
        tuning_lapsed: The run changed a collection whose tuning no longer fits its descriptors or
            its region, so search is untuned.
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
    unread_clips: int
    region: str | None
    without_region: list[Path]
    tuning_lapsed: bool = False


def index_folders(
    catalogue: Catalogue,
    folders: Sequence[AnyPath] = (),
    *,
    descriptors: Sequence[str] | None = None,
    add: Sequence[str] = (),
    videos: bool | None = None,
    region: IndexedRegion | Literal[False] | None = None,
    workers: int | Pool | None = None,
    progress: OnProgress | None = None,
) -> IndexReport:
    """Bring the catalogue up to date with some folders, or by default with all its roots.

    Args:
        descriptors: The names or `.py` files of those to compute, which the collection holds from
            then on. By default those it already holds, or the built-in ones if it is new.
        add: More descriptors, to compute beside those.
        videos: Whether to index the shots of clips from now on. By default as before.
        region: The part of each image to describe from now on, or False for all of it. By default
            as before. A change applies to all roots.
        workers: A number of local processes, by default one per core, or another pool.
        progress: Called often, on this thread, with the stages "scanning", "grouping",
            "describing", "completing" and "tiling", and those of a `Preparation`. If it raises,
            the run stops and keeps its work.
    """
    pool = LocalPool(workers) if workers is None or isinstance(workers, int) else workers
    report = progress or silently
    with catalogue.writer_lock(), ExitStack() as stack:
        new_region = region or None
        changes_region = region is not None and (
            (new_region and new_region.named) != catalogue.region_name()
        )
        scanned = folders_to_scan(catalogue, folders, with_roots=changes_region or not folders)
        sources, named = _sources(catalogue, descriptors, add)
        found, unknown = _find(sources, named)
        preparation = stack.enter_context(closing(Preparation(found, report)))
        preparation.start()
        usable = {
            source: one for source, one in found.items() if source not in preparation.left_out
        }
        _record(catalogue, sources, usable)
        if videos is not None:
            with catalogue.writing() as transaction:
                set_videos(transaction, videos)
        for seen in accumulate(count for folder in scanned for count in scan(catalogue, folder)):
            report(Progress("scanning", seen, None))
        if changes_region:
            _change_region(catalogue, new_region)

        # No spool on a cluster: the pixels would have to cross the network twice.
        spool_bytes = spool.MAX_BYTES if isinstance(pool, LocalPool) else 0
        kept_pixels = stack.enter_context(closing(spool.Spool(catalogue.folder, spool_bytes)))
        work = Work(catalogue, Recipe.of(preparation.ready), kept_pixels)
        added, removed, orphaned = _take_in(pool, work, report, Recipe.of(usable).digest)
        _complete(pool, work, report)
        if preparation.pending:
            preparation.wait(preparation.pending)
            work.use(Recipe.of(preparation.ready))
            _complete(pool, work, report)
        others = count_other_files(catalogue, scanned)
        return IndexReport(
            added=added,
            unchanged=max(0, count_ranked(catalogue, scanned) - added),
            removed=removed,
            described=len(work.described),
            skipped=[one for one in catalogue.skipped() if _is_in(scanned, one.path)],
            offline=offline_roots(catalogue),
            left_out=unknown | preparation.left_out,
            orphaned=orphaned,
            other_files=others,
            unread_clips=count_clips(others),
            region=work.region.name if work.region else None,
            without_region=[path for path in without_region(catalogue) if _is_in(scanned, path)],
        )


def _is_in(folders: Sequence[Path], path: Path) -> bool:
    return any(map(path.is_relative_to, folders))


def _change_region(catalogue: Catalogue, region: IndexedRegion | None) -> None:
    """Have every image described again, by another region or whole. All roots must be scanned.

    Raises:
        CollectionError: A root is offline, so that its images would be lost.
    """
    if offline := offline_roots(catalogue):
        raise CollectionError(
            f"{offline[0]}: is offline, and a change of region describes every image again; "
            "connect it or forget it first"
        )
    with catalogue.writing() as transaction:
        replace_region(transaction, region)


def _sources(
    catalogue: Catalogue, descriptors: Sequence[str] | None, add: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The sources of a run's descriptors, and those of them that the user has just named."""
    named = registry.normalise_sources([*(descriptors or ()), *add])
    held, names = catalogue.descriptor_sources(), catalogue.descriptor_names()
    for own in held:
        if (name := names.get(own)) != own and name in set(named) & {*registry.DEFAULT_DESCRIPTORS}:
            raise DescriptorError(f"{name}: this collection's {own} has that name; rename it first")
    if descriptors is None:
        usual = held or [one.name for one in registry.default_descriptors()]
        return list(dict.fromkeys([*usual, *named])), named
    if not named:
        raise DescriptorError("name at least one descriptor")
    return named, named


def _find(
    sources: Sequence[str], named: Sequence[str]
) -> tuple[dict[str, Descriptor], dict[str, str]]:
    """By source, the descriptors that can be loaded, and for each of the others the reason."""
    found, unknown = {}, {}
    for source in sources:
        try:
            if source in named:
                registry.approve(source)
            found[source] = registry.find_recorded(source)
        except DescriptorError as error:
            if source in named:
                raise  # A mistyped name must not become part of the collection.
            unknown[source] = str(error)
    return found, unknown


def _record(catalogue: Catalogue, sources: Sequence[str], usable: Mapping[str, Descriptor]) -> None:
    """Add some sources to those that the collection holds.

    Raises:
        DescriptorError: Two descriptors, or two of their facets, have the same name.
    """
    by_name: dict[str, str] = {}
    for source, descriptor in usable.items():
        if by_name.setdefault(descriptor.name, source) != source:
            raise DescriptorError(f"{source}: {by_name[descriptor.name]} has the same name")
    names, held = catalogue.descriptor_names(), catalogue.descriptor_sources()
    # A descriptor's file may have moved, so a new source replaces an old one of the same name.
    kept = [source for source in held if by_name.get(names.get(source, ""), source) == source]
    others = [one for one in held_descriptors(catalogue) if one.name not in by_name]
    facets_of([*others, *usable.values()])  # Raises if two facets have one name.
    with catalogue.writing() as transaction:
        write_setting(transaction, "descriptors", list(dict.fromkeys([*kept, *sources])))
        write_setting(
            transaction, "descriptor_names", names | {s: name for name, s in by_name.items()}
        )


def _take_in(
    pool: Pool, work: Work, report: OnProgress, final_digest: str
) -> tuple[int, int, list[OrphanedLabel]]:
    """Make the scanned files searchable. Returns the report's `added`, `removed` and `orphaned`.

    Args:
        final_digest: That of the recipe which the run will have once its downloads are done.
    """
    pool.require(partial(prepare, work.early_recipe))
    run = partial(_run, pool, work, report)
    run(group_jobs(work), "grouping")
    with work.database.writing() as transaction:
        requeue_failures(transaction, final_digest)
        requeue_outdated(transaction)
        if not is_dirty(transaction):  # A root may be back that was read at another depth.
            settle_bit_depth(transaction)
        if dirty := is_dirty(transaction):
            relabel_folders(transaction)
    # A remote worker may still have to download a later descriptor's weights.
    intake = Intake(work, all_at_once=isinstance(pool, LocalPool))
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
    return len(intake.added), removed, orphaned


def _complete(pool: Pool, work: Work, report: OnProgress) -> None:
    """Give the stored images the values and the tiles that they lack."""
    pool.require(partial(prepare, work.recipe))
    _run(pool, work, report, value_jobs(work), "completing")
    _run(pool, work, report, tile_jobs(work), "tiling")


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
