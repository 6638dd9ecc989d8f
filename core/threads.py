"""Shares work out among threads, each of which then keeps to one core."""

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
"""For work that decodes images, each of which may take much memory."""

_NAME = "graindex-core"
_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS has one limit for the whole process, so the last caller to leave lifts it."""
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
    """Whether this is a thread of `in_threads`, from which further threads would only contend."""
    return threading.current_thread().name.startswith(_NAME)


def in_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str = "",
    progress: OnProgress | None = None,
    *,
    threads: int | None = None,
) -> list[Result]:
    """The results in the order of `items`, by default from one thread per core."""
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
