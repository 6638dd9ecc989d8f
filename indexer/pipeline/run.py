"""Indexes folders: survey the disk, describe what is new, settle what left, then cut tiles.

Each step finds its work in the catalogue and commits as it goes, so a run may end at any moment
and the next one carries on from there.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, func, select, update

from graindex.core.errors import DescriptorError
from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress, Progress, silently
from graindex.indexer.catalogue import schema
from graindex.indexer.catalogue.database import read_setting, write_setting
from graindex.indexer.catalogue.reader import Catalogue, Skipped
from graindex.indexer.catalogue.schema import State, files, roots
from graindex.indexer.catalogue.sql import among, as_path, below
from graindex.indexer.descriptors.base import registry
from graindex.indexer.pipeline import spool
from graindex.indexer.pipeline.completion import missing_tiles, missing_values
from graindex.indexer.pipeline.extraction import Recipe, prepare
from graindex.indexer.pipeline.intake import Intake
from graindex.indexer.pipeline.processes import LocalPool
from graindex.indexer.pipeline.removal import settle
from graindex.indexer.pipeline.survey import choose_tops, relabel_folders, survey
from graindex.indexer.pipeline.work import Batch, Work
from graindex.indexer.pipeline.workers import Pool, run_jobs

_COMMIT_SECONDS = 1.0
_WRITES_PER_COMMIT = 600


@dataclass(frozen=True)
class IndexReport:
    """What a run did. Counts are of ranked files, so a material counts once.

    Attributes:
        added: files that are new or changed at their path. A move is one added and one removed.
        described: images that had to be decoded and described.
        skipped: what is left out below the folders of this run, whenever it was first tried.
        offline: the roots that are missing or empty. Their entries are kept.
        left_out: descriptors that could not be had, with the reason. A later run adds them.
    """

    added: int
    unchanged: int
    removed: int
    described: int
    skipped: list[Skipped]
    offline: list[Path]
    left_out: dict[str, str]


def index_folders(
    catalogue: Catalogue,
    folders: Sequence[AnyPath] = (),
    *,
    descriptors: Sequence[str] | None = None,
    workers: int | Pool | None = None,
    progress: OnProgress | None = None,
) -> IndexReport:
    """Bring the catalogue up to date with folders; without any, with all its roots.

    Args:
        descriptors: the sources to compute, which the collection holds from then on. By default
            those it was asked for before, and the built-in ones if it is new.
        workers: a number of local processes, by default one per core, or another pool.
        progress: called often, on this thread, with the stages "scanning", "describing" and
            "tiling". If it raises, the run stops and keeps its work.
    """
    pool = LocalPool(workers) if workers is None or isinstance(workers, int) else workers
    report = progress or silently
    with catalogue.writer_lock():
        tops = choose_tops(catalogue, folders)
        recipe, left_out = _choose_recipe(catalogue, descriptors)
        pool.require(partial(prepare, recipe))
        for seen in accumulate(count for top in tops for count in survey(catalogue, top)):
            report(Progress("scanning", seen, None))

        # Pixels are not sent to and from other machines.
        spool_bytes = spool.MAX_BYTES if isinstance(pool, LocalPool) else 0
        with closing(spool.Spool(catalogue.folder, spool_bytes)) as kept_pixels:
            work = Work(catalogue, recipe, kept_pixels)
            added, removed = _do_all(work, partial(_run, pool, work, report))
        return IndexReport(
            added=added,
            unchanged=max(0, _count_ranked(catalogue, tops) - added),
            removed=removed,
            described=work.described,
            skipped=[one for one in catalogue.skipped() if any(map(one.path.is_relative_to, tops))],
            offline=_offline_roots(catalogue),
            left_out=left_out,
        )


def _choose_recipe(
    catalogue: Catalogue, asked: Sequence[str] | None
) -> tuple[Recipe, dict[str, str]]:
    """The descriptors that can be computed now, and why the others cannot."""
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
                raise  # a mistyped name must not become part of the collection
            left_out[source] = str(error)
            continue
        if by_name.setdefault(descriptor.name, source) != source:
            raise DescriptorError(f"{source}: {by_name[descriptor.name]} has the same name")
    # A descriptor's file may have moved: the source that was given last holds the name.
    names = catalogue.setting("descriptor_names", {})
    kept = [source for source in held if by_name.get(names.get(source), source) == source]
    with catalogue.writing() as connection:
        write_setting(connection, "descriptors", list(dict.fromkeys([*kept, *sources])))
        write_setting(
            connection, "descriptor_names", names | {s: name for name, s in by_name.items()}
        )
    return Recipe.of(by_name.values()), left_out


def _do_all(work: Work, run: Callable[..., int]) -> tuple[int, int]:
    """Whatever the catalogue shows to be unfinished. Gives the files added and removed."""
    with work.database.writing() as connection:
        _retry_failures(connection, work.recipe)
        if unsettled := read_setting(connection, "unsettled"):
            relabel_folders(connection)
    intake = Intake(work)
    done = removed = 0
    if unsettled:
        # A file waits for a later round when its folder's bit depth is not known yet, when a copy
        # of it is being described, or when a better map of its material has failed.
        while True:
            run(intake.bit_depths(), None)
            if not (batch := intake.new_files()).total:
                break
            done = run(batch, "describing", done)
        with work.database.writing() as connection:
            removed = settle(connection)
    run(missing_values(work), "describing", done)
    run(missing_tiles(work), "tiling")
    return intake.added, removed


def _retry_failures(connection: Connection, recipe: Recipe) -> None:
    """Make pending again the files whose failure may have been cured."""
    is_new_recipe = read_setting(connection, "recipe") != recipe.digest
    write_setting(connection, "recipe", recipe.digest)
    failed = select(files.c.id, files.c.path, files.c.state).where(files.c.cause.is_not(None))
    cured = [
        id_
        for id_, path, state in connection.execute(failed)
        if state != State.GONE
        and (is_new_recipe or state == State.UNREADABLE)
        and os.access(path, os.R_OK)
    ]
    if cured:
        again = update(files).where(among(files.c.id, cured))
        connection.execute(again.values(state=State.PENDING, cause=None))
        write_setting(connection, "unsettled", True)


def _run(
    pool: Pool,
    work: Work,
    report: OnProgress,
    batch: Batch,
    stage: str | None,
    before: int = 0,
) -> int:
    """Run a batch, committing as it goes. Gives the count of its stage so far."""
    if not batch.total:
        return before
    due = time.monotonic() + _COMMIT_SECONDS
    try:
        with closing(run_jobs(pool, batch.jobs, batch.total)) as steps:
            for finished in steps:
                if work.queued >= _WRITES_PER_COMMIT or time.monotonic() >= due:
                    work.commit()
                    due = time.monotonic() + _COMMIT_SECONDS
                if stage:
                    report(Progress(stage, before + finished, before + batch.total))
    finally:
        work.commit()  # also after Ctrl-C
    return before + batch.total


def _count_ranked(catalogue: Catalogue, tops: list[Path]) -> int:
    """As all files less the others, so that no row is read for a ranked one."""
    others = select(files.c.path).where(files.c.state.in_(set(State) - {State.RANKED}))
    other_paths = others.cte().prefix_with("MATERIALIZED").c.path
    with catalogue.reading() as connection:

        def count(paths: ColumnElement[bytes]) -> int:
            queries = (select(func.count()).where(below(paths, top)) for top in tops)
            return sum(connection.execute(query).scalar_one() for query in queries)

        return count(files.c.path) - count(other_paths)


def _offline_roots(catalogue: Catalogue) -> list[Path]:
    query = select(roots.c.path).join(schema.folders).where(~roots.c.online).distinct()
    with catalogue.reading() as connection:
        return sorted(map(as_path, connection.scalars(query)))
