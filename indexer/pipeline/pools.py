"""Choose where an indexing run describes its images: on this machine or on a Dask cluster."""

from contextlib import AbstractContextManager, nullcontext

from graindex.core.errors import QueryError
from graindex.indexer.pipeline.cluster import ClusterPool
from graindex.indexer.pipeline.processes import LocalPool
from graindex.indexer.pipeline.workers import Pool


def open_pool(workers: int | None, scheduler: str | None) -> AbstractContextManager[Pool]:
    """A pool of `workers` local processes, or of the workers of the Dask scheduler at an address.

    Raises:
        QueryError: Both are given.
    """
    if scheduler is None:
        return nullcontext(LocalPool(workers))
    if workers is not None:
        raise QueryError("choose either workers or a scheduler, which has its own")
    return ClusterPool(scheduler)
