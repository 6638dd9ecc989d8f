"""A parallel map over threads, with BLAS and OpenMP limited to one core in each."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain, islice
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
    """Whether the caller is a thread of a pool here, and so should start none of its own."""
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
    results = []
    with closing(_pooled(work, items, threads or os.cpu_count() or 1, len(items))) as found:
        for result in found:
            results.append(result)
            if progress:
                progress(Progress(stage, len(results), len(items)))
    return results


def each_in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`in_threads` in bounded memory: yield each result in turn, while the next few are made.

    A single item, or any number on a thread of another pool, is worked on by the caller.
    """
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2 or cores_are_busy():
        return map(work, chain(first, rest))
    return _pooled(work, chain(first, rest), FILES_AT_ONCE, ahead=FILES_AT_ONCE)


def _pooled(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """Yield each result in turn, with `ahead` more items started than the one that is awaited."""
    # OpenMP's limit, unlike that of BLAS, must be set in each thread.
    keep_to_one_core = partial(threadpool_limits, 1, "openmp")
    pool, started = ThreadPoolExecutor(threads, _NAME, keep_to_one_core), deque[Future[Result]]()
    with one_blas_thread():
        try:
            for item in items:
                started.append(pool.submit(work, item))
                if len(started) > ahead:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
