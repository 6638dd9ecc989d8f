"""Adds folders to a collection or drops them, and then saves its search index for the next search.

Both functions take a `compact` callback that calls `IndexCache.compact`. It is a callback so that a
run that changes nothing imports neither FAISS nor the ranking.
"""

import os
from collections.abc import Callable, Iterable
from typing import Literal

from graindex.core.files import AnyPath
from graindex.core.progress import OnProgress
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.catalogue.region import IndexedRegion
from graindex.indexer.descriptors.base.registry import Names, normalise_sources
from graindex.indexer.pipeline.pools import open_pool
from graindex.indexer.pipeline.removal import forget_root
from graindex.indexer.pipeline.run import IndexReport, index_folders


def update_collection(
    catalogue: Catalogue,
    compact: Callable[[], None],
    folders: AnyPath | Iterable[AnyPath],
    descriptors: Names | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: OnProgress | None = None,
    add: Names = (),
    videos: bool | None = None,
    region: IndexedRegion | Literal[False] | None = None,
) -> IndexReport:
    """Index folders, and compact if anything changed. The options are `Collection.index`'s."""
    with catalogue.writer_lock(), open_pool(workers, scheduler) as pool:
        report = index_folders(
            catalogue,
            [folders] if isinstance(folders, str | os.PathLike) else list(folders),
            descriptors=None if descriptors is None else normalise_sources(descriptors),
            add=normalise_sources(add),
            videos=videos,
            region=region,
            workers=pool,
            progress=progress,
        )
        if catalogue.setting("compacted") != catalogue.cache_state():
            compact()
            catalogue.set_setting("compacted", catalogue.cache_state())
    return report


def forget_folder(catalogue: Catalogue, compact: Callable[[], None], root: AnyPath) -> int:
    """Drop an indexed folder from the collection, and return the number of files dropped."""
    with catalogue.writer_lock():
        dropped = forget_root(catalogue, root)
        compact()
    return dropped
