"""A parallel map over threads, with BLAS and OpenMP limited to one core in each."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

from threadpoolctl import threadpool_limits

from graindex.core.progress import OnProgress, Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

FILES_AT_ONCE = min(os.cpu_count() or 1, 8)
"""The number of threads for work that decodes images, capped because each may take much memory."""

_NAME = "graindex-core"
_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside the block.

    The limit is process-wide, so callers are counted and the last one to leave lifts it.
    """
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def cores_are_busy() -> bool:
    """Whether the caller runs inside `in_threads`, and so should start no threads of its own."""
    return threading.current_thread().name.startswith(_NAME)


def in_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str = "",
    progress: OnProgress | None = None,
    *,
    threads: int | None = None,
) -> list[Result]:
    """Apply `work` to each item in a thread pool, and return the results in the items' order.

    Args:
        stage: The name under which `progress` is told of each result, on the calling thread.
        threads: By default one per core.
    """
    # OpenMP's limit, unlike that of BLAS, must be set in each thread.
    keep_to_one_core = partial(threadpool_limits, 1, "openmp")
    pool, results = ThreadPoolExecutor(threads or os.cpu_count(), _NAME, keep_to_one_core), []
    with one_blas_thread():
        try:
            for result in pool.map(work, items):
                results.append(result)
                if progress:
                    progress(Progress(stage, len(results), len(items)))
        finally:
            pool.shutdown(cancel_futures=True)
    return results
